from unittest.mock import DEFAULT, Mock

import numpy as np
import pytest

from jaguar_utils.runtime import store
from jaguar_utils.runtime.files import replacing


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


def test_two_writers_of_one_file_at_once_leave_a_whole_one(tmp_path):
    file = tmp_path / "entry.txt"
    with replacing(file) as first:
        first.write_text("the first writer's")
        with replacing(file) as second:
            second.write_text("the second's")
        assert file.read_text() == "the second's"
    assert file.read_text() == "the first writer's"


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path):
    file = tmp_path / "result.csv"
    file.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(found.name, found.read_text()) for found in tmp_path.iterdir()] == [("result.csv", "old")]


def test_a_step_s_key_follows_its_name_version_libraries_and_inputs():
    steps = [store.Step("a", 1), store.Step("b", 1), store.Step("a", 2), store.Step("a", 1, ("numpy",))]
    assert len({step.key(given) for step in steps for given in (0, 1)}) == 8
    assert steps[0].key(0) == store.Step("a", 1).key(0)


def test_an_entry_is_not_lost_when_python_fails_to_parse_its_header(monkeypatch):
    store.put("step", "key", {"value": np.arange(3)})
    monkeypatch.setattr(np, "load", Mock(wraps=np.load, side_effect=[SystemError, DEFAULT]))
    assert store.fetch("step", "key", pytest.fail)["value"].tolist() == [0, 1, 2]
