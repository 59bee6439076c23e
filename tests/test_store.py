import ast
import gc

import numpy as np
import pytest

from jaguar_utils import store


def test_keys_tell_apart_what_has_the_same_bytes():
    zeros = np.zeros(4, np.uint8)
    parts = [(zeros,), (zeros.reshape(2, 2),), (zeros.view(np.int8),), ("ab", "c"), ("a", "bc"), (1,), ("1",)]
    assert len({store.digest(*part) for part in parts}) == len(parts)


@pytest.mark.parametrize("kept", [0, 20, -5])
def test_a_damaged_entry_is_computed_again(kept):
    store.put("step", "key", {"value": np.arange(3)})
    file = store.location("step", "key")
    file.write_bytes(file.read_bytes()[:kept])
    assert store.fetch("step", "key", lambda: {"value": np.arange(2)})["value"].tolist() == [0, 1]
    assert store.fetch("step", "key", pytest.fail)["value"].tolist() == [0, 1]


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path):
    file = tmp_path / "result.csv"
    file.write_text("old")
    with pytest.raises(KeyboardInterrupt), store.replacing(file) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(found.name, found.read_text()) for found in tmp_path.iterdir()] == [("result.csv", "old")]


def test_a_step_s_key_follows_its_code_and_not_its_comments(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "__file__", str(tmp_path / "store.py"))
    keys = []
    for code in ("x = 1", "x  =  1  # one", "x = 2"):
        (tmp_path / "step.py").write_text(code)
        keys.append(store.code_digest.__wrapped__("step.py"))
    assert keys[0] == keys[1] != keys[2]


def test_code_is_digested_while_something_else_parses():
    """A collection in the middle of a parse is where another thread gets in."""
    meddling = [lambda *_: ast.literal_eval("(1, 2)")]
    gc.callbacks.extend(meddling)
    try:
        found = store.code_digest.__wrapped__("cli.py")
    finally:
        gc.callbacks.remove(*meddling)
    assert (found, gc.isenabled()) == (store.code_digest("cli.py"), True)
