"""An interrupt, a kill, a full disk, and two audits at once."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import entries, write_photos
from jaguar_utils import cli
from jaguar_utils.runtime import store

INTERRUPT = KeyboardInterrupt(), 130, "Stopped."
FULL_DISK = OSError(errno.ENOSPC, "No space left on device"), 2, "Make room"


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """Photos, and for each of two models the `out` and `store` of an audit that nothing disturbed."""
    folder = tmp_path_factory.mktemp("unbroken")
    manifest = write_photos(folder / "photos", animals=2, encounters=2)
    for model in ("thumbnail", "colour-histogram"):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
            patch.setenv("JAGUAR_CACHE", str(folder / model / "store"))
            words = ["jaguar", "audit", manifest, "--out", folder / model / "out", "--models", model]
            patch.setattr("sys.argv", [*map(str, words)])
            cli.main()
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("during", "mishap", "status", "words"),
    [
        ("storing", *INTERRUPT),
        ("reporting", *FULL_DISK),
        ("storing", *FULL_DISK),
        ("reporting", *INTERRUPT),
    ],
)
def test_earlier_results_stay_and_the_next_run_is_right(
    jaguar, unbroken, tmp_path, monkeypatch, during, mishap, status, words
):
    def run(out):
        manifest = unbroken / "photos/manifest.csv"
        return jaguar("audit", manifest, "--out", tmp_path / out, "--models", "colour-histogram")

    shutil.copytree(unbroken / "thumbnail", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path / "store"))
    earlier, calls = contents(tmp_path / "out"), []
    owner, name = (store.np, "savez") if during == "storing" else (Path, "write_bytes")
    write = getattr(owner, name)

    def half_written(file, *rest, **named):
        write(file, *rest, **named)
        calls.extend([file] if during == "storing" or tmp_path / "out" in file.parents else [])
        if len(calls) == 2:
            os.truncate(file, 99)
            raise mishap

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, half_written)
        ended, said = run("out")
    assert (ended, words in said, contents(tmp_path / "out")) == (status, True, earlier)
    assert not [*store.root().rglob(".*")]
    run("resumed")
    assert contents(tmp_path / "resumed") == contents(unbroken / "colour-histogram/out")


@pytest.mark.slow
def test_two_audits_share_one_store(manifest, tmp_path):
    command = [sys.executable, "-c", "from jaguar_utils.cli import main; main()", "audit", manifest, "--models", "sift"]
    running = [subprocess.Popen([*command, "--out", tmp_path / out], stdout=subprocess.DEVNULL) for out in "ab"]
    assert [process.wait() for process in running] == [0, 0]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


KILLED_WHILE_STORING = """
import os, signal, sys
from jaguar_utils import cli
from jaguar_utils.runtime import store
put, left = store.np.savez, [int(sys.argv.pop())]
def dying(file, **arrays):
    put(file, **arrays)
    left[0] -= "features" in arrays
    if not left[0]:
        file.write_bytes(file.read_bytes()[:99])
        os.kill(os.getpid(), signal.SIGKILL)
store.np.savez = dying
cli.main()
"""


@pytest.mark.slow
def test_a_killed_audit_keeps_what_it_stored_and_ends_as_an_unbroken_one(jaguar, manifest, tmp_path, monkeypatch):
    (study := manifest.with_name("study.yml")).write_text("data: .\ninfer_sides: false\ncheck_masks: false")
    words, kept = ["audit", study, "--models", "thumbnail", "--out"], {}
    for entry in (7, 40, 23):
        killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_STORING, *words, tmp_path / "out", str(entry)])
        whole = {file: time for file, time in entries("features").items() if not file.name.startswith(".")}
        assert (killed.returncode, len(whole)) == (-signal.SIGKILL, len(kept) + entry - 1)
        kept |= whole
    jaguar(*words, tmp_path / "out")
    assert kept.items() <= entries("features").items()
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path / "another store"))
    jaguar(*words, tmp_path / "unbroken")
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")
