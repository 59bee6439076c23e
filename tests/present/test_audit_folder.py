"""An audit replaces only what an audit wrote, and finds out before it starts."""

import errno
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from helpers import ROOT, write_photos
from jaguar_utils import audit
from jaguar_utils.present import audit_folder
from jaguar_utils.runtime import files, store
from jaguar_utils.runtime.errors import UserError


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def few(tmp_path):
    return write_photos(tmp_path / "few", animals=2, encounters=2, burst=1)


@pytest.mark.parametrize("name", ["report.html", "masks.html", "diagnostics.csv"])
def test_a_user_s_file_of_the_same_name_stops_it_even_if_it_is_the_manifest(jaguar, few, name):
    file = shutil.copy(few, few.with_name(name))
    before = contents(few.parent)
    status, said = jaguar("audit", file, "--models", "thumbnail", "--out", few.parent)
    assert (status, f"{file}: is not as an audit left it" in said) == (2, True)
    with pytest.raises(UserError, match="would be lost"):
        audit(few, "thumbnail", out=few.parent)
    assert (contents(few.parent), contents(store.root())) == (before, {})


@pytest.mark.slow
def test_edits_to_an_earlier_audit_are_not_lost(few, tmp_path):
    audit(few, "thumbnail", out=(out := tmp_path / "out"))
    for name, old in (("diagnostics.csv", b"thumbnail"), ("masks.html", b"</body>"), ("report.html", b"</body>")):
        whole = (out / name).read_bytes()
        (out / name).write_bytes(whole.replace(old, b"My remark" + old))
        with pytest.raises(UserError, match=f"{name}: is not as an audit left it"):
            audit(few, "thumbnail", out=out)
        (out / name).write_bytes(whole.replace(b"\n", b"\r\n"))  # as git may check it out
    audit(few, "colour-histogram", out=out)
    assert "thumbnail" not in (out / "diagnostics.csv").read_text()


def test_a_folder_whose_report_records_no_digests_is_left_whole(few, tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/44912af/audit.tar.xz", out := tmp_path / "out")
    before = contents(out)
    with pytest.raises(UserError, match="would be lost"):
        audit(few, "colour-histogram", out=out)
    assert contents(out) == before


@pytest.mark.slow
def test_a_locked_file_leaves_the_earlier_set_whole_and_a_kill_does_not_block_the_next(few, tmp_path, monkeypatch):
    audit(few, "thumbnail", out=(out := tmp_path / "out"))
    before, rename = contents(out), Path.replace

    def locked(path, target):
        if target == out / "identities.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(Path, "replace", locked)
        audit(few, "colour-histogram", out=out)
    assert contents(out) == before

    audit(few, "colour-histogram", out=tmp_path / "other")
    # As if it were killed before the last rename.
    shutil.copy(tmp_path / "other/report.html", out / audit_folder.UNFINISHED)
    shutil.copy(tmp_path / "other/diagnostics.csv", out)
    sheet = (out / "masks.html").read_bytes()
    (out / "masks.html").write_text("my thesis")
    with pytest.raises(UserError, match="would be lost"):
        audit(few, "thumbnail", out=out)
    (out / "masks.html").write_bytes(sheet)
    audit(few, "thumbnail", out=out)
    assert contents(out) == before


@pytest.mark.parametrize("place", ["out", "store"])
@pytest.mark.parametrize(
    "command", ["audit DATA", "train DATA", "masks DATA", "export DATA", "run data", "check DATA", "split DATA"]
)
def test_a_read_only_folder_is_found_before_any_work(jaguar, few, tmp_path, monkeypatch, command, place):
    """Permissions do not stop root, so the system's answer is mocked."""
    folders = {name: tmp_path / name for name in ("out", "store")}
    for folder in folders.values():
        folder.mkdir()
    monkeypatch.setenv("JAGUAR_CACHE", str(folders["store"]))

    def temporary_file(dir):
        if dir.is_relative_to(folders[place]):
            raise OSError(errno.EROFS, "Read-only file system")
        return Mock()

    monkeypatch.setattr(files, "tempfile", Mock(TemporaryFile=temporary_file))
    out = folders["out"] / ("read.csv" if command.startswith(("check", "split")) else "")
    status, said = jaguar(*(few if word == "DATA" else word for word in command.split()), "--out", out)
    assert (status, str(folders[place]) in said, "Read-only file system" in said) == (2, True, True)
    assert ("JAGUAR_CACHE" in said, contents(folders["store"])) == (place == "store", {})
