"""`Results` replaces a run's files whole, and loses none of the user's at whatever moment it is stopped."""

import errno
import itertools
import shutil
from pathlib import Path

import pytest

from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.results import Results

OLD = {"a.csv": b"old\n", "b.csv": b"old\n", "more/c.tex": b"old\n", "more/d.tex": b"old\n"}
NEW = {"a.csv": b"new\n", "b.csv": b"new\n", "e.csv": b"new\n"}
THEIRS = {"b.csv": b"edited", "more/d.tex": b"edited too", "notes.txt": b"mine"}


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


@pytest.fixture
def used(tmp_path):
    Results(folder := tmp_path / "out", "run").replace(OLD)
    for name, content in THEIRS.items():
        (folder / name).write_bytes(content)
    (folder / "a.csv").write_bytes(b"old\r\n")  # as git may check it out
    return folder


def test_edits_are_set_aside_and_the_rest_is_replaced(used):
    [moved] = Results(used, "run").replace(NEW)
    assert (moved.kind, moved.values["names"]) == ("files_set_aside", ["b.csv", "more/d.tex"])
    aside = {f"earlier/run-1/{name}": THEIRS[name] for name in moved.values["names"]}
    assert contents(used) == NEW | aside | {"notes.txt": b"mine"}
    assert Results(used, "run").replace(NEW) == []


def test_a_file_that_no_run_wrote_stops_it(used):
    before = contents(used)
    with pytest.raises(UserError, match="would be lost"):
        Results(used, "run").replace({"notes.txt": b"new"})
    assert contents(used) == before


def test_a_kill_at_any_step_loses_nothing_and_the_next_run_leaves_only_its_own_files(used, tmp_path, monkeypatch):
    """What a kill would leave is copied before each change to the disk."""
    states = []

    def after_a_copy(change):
        def changed(*arguments, **options):
            states.append(shutil.copytree(used, tmp_path / str(len(states))))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "write_bytes"):
            patch.setattr(Path, name, after_a_copy(getattr(Path, name)))
        Results(used, "run").replace(NEW)
    assert len(states) > 10
    for folder in states:
        Results(folder, "run").replace({"a.csv": b"last"})
        left = contents(folder)
        assert set(left.values()) == {b"last", *THEIRS.values()}
        assert {name for name in left if not name.startswith("earlier/")} == {"a.csv", "notes.txt"}


@pytest.mark.parametrize(("method", "call"), list(itertools.product(["write_bytes", "replace"], [0, 2, 5])))
def test_a_full_disk_or_a_locked_file_changes_nothing(used, monkeypatch, method, call):
    before, calls, real = contents(used), itertools.count(), getattr(Path, method)

    def failing(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Path, method, failing)
    with pytest.raises(OSError, match="No space"):
        Results(used, "run").replace(NEW)
    assert contents(used) == before
