"""An interrupt, a kill, a full disk, and two audits at once."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import entries
from jaguar_utils.runtime import store


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("mishap", "status", "words"),
    [(KeyboardInterrupt(), 130, "Stopped."), (OSError(errno.ENOSPC, "No space left on device"), 2, "Make room")],
)
@pytest.mark.parametrize("during", ["storing", "reporting"])
def test_earlier_results_stay_and_the_next_run_is_right(
    jaguar, manifest, tmp_path, monkeypatch, mishap, status, words, during
):
    def run(out, model):
        return jaguar("audit", manifest, "--out", tmp_path / out, "--models", model)

    run("out", "thumbnail")
    earlier, calls = contents(tmp_path / "out"), []
    owner, name = (store.np, "savez") if during == "storing" else (Path, "write_text")
    write = getattr(owner, name)

    def half_written(file, *rest, **named):
        write(file, *rest, **named)
        calls.append(file)
        if len(calls) == 2:
            file.write_bytes(file.read_bytes()[:99])
            raise mishap

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, half_written)
        ended, said = run("out", "colour-histogram")
    assert (ended, words in said, contents(tmp_path / "out")) == (status, True, earlier)
    assert not [*store.root().rglob(".*")]
    run("resumed", "colour-histogram")
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path / "another store"))
    run("afresh", "colour-histogram")
    assert contents(tmp_path / "resumed") == contents(tmp_path / "afresh")


def test_two_audits_share_one_store(manifest, tmp_path):
    command = [sys.executable, "-c", "from jaguar_utils.cli import main; main()", "audit", manifest, "--models", "sift"]
    running = [subprocess.Popen([*command, "--out", tmp_path / out], stdout=subprocess.DEVNULL) for out in "ab"]
    assert [process.wait() for process in running] == [0, 0]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


KILLED_WHILE_STORING = """
import os, signal, sys
from jaguar_utils import cli, store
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


def test_a_killed_audit_keeps_what_it_stored_and_ends_as_an_unbroken_one(jaguar, manifest, tmp_path, monkeypatch):
    words, kept = ["audit", manifest, "--models", "thumbnail", "--out"], {}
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
