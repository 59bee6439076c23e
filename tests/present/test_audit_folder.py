"""An audit replaces all that the last one wrote, sets edits aside, and touches nothing else."""

import errno
import shutil
from pathlib import Path

import pytest

from helpers import ROOT, edit, write_photos
from jaguar_utils import audit
from jaguar_utils.present import thesis
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import UserError


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def few(tmp_path):
    return write_photos(tmp_path / "few", animals=2, encounters=2, burst=1)


@pytest.mark.parametrize("name", ["report.html", "references.bib", "diagnostics.csv"])
def test_a_user_s_file_of_the_same_name_stops_it_even_if_it_is_the_manifest(jaguar, few, name):
    file = shutil.copy(few, few.with_name(name))
    before = contents(few.parent)
    status, said = jaguar("audit", file, "--models", "thumbnail", "--out", few.parent)
    assert (status, name in said) == (2, True)
    with pytest.raises(UserError, match="would be lost"):
        audit(few, "thumbnail", out=few.parent)
    assert (contents(few.parent), contents(store.root())) == (before, {})


@pytest.mark.slow
def test_with_the_report_gone_edits_are_set_aside_and_nothing_else_of_the_earlier_audit_stays(few, tmp_path):
    audit(few, "thumbnail,colour-histogram", out=(out := tmp_path / "out"))
    assert {name for name in contents(out) if "/" in name} <= set(thesis.NAMES)
    (out / "report.html").unlink()
    (out / "my-masks").mkdir()
    edits = {"diagnostics.csv": b"mine", "tables/comparisons_paper.tex": b"mine too"}
    theirs = {"my-masks/1.png": b"painted", "tables/my_own.tex": b"mine"}
    for name, content in (edits | theirs).items():
        (out / name).write_bytes(content)
    audit(few, "thumbnail", out=out)
    audit(few, "thumbnail", out=tmp_path / "fresh")
    aside = {f"earlier/audit-1/{name}": content for name, content in edits.items()}
    assert contents(out) == contents(tmp_path / "fresh") | aside | theirs


@pytest.mark.slow
def test_the_files_of_an_audit_that_left_no_list_are_all_set_aside(few, tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/843fc51/audit.tar.xz", tmp_path)
    out = tmp_path / "audit"
    (out / "report.html").unlink()
    before = contents(out)
    audit(few, "colour-histogram", out=out)
    audit(few, "colour-histogram", out=tmp_path / "fresh")
    fresh = contents(tmp_path / "fresh")
    aside = {f"earlier/audit-1/{name}": content for name, content in before.items() if content != fresh.get(name)}
    assert contents(out) == fresh | aside


@pytest.mark.slow
def test_a_list_of_photos_that_is_the_user_s_stays_where_it_is(few, tmp_path):
    own = shutil.copy(few, few.with_name("photos.csv"))
    audit(few, "thumbnail", out=tmp_path / "out")
    corrected = edit(tmp_path / "out/photos.csv", lambda table: table.assign(remark="checked"))
    for data, file in ((few, corrected), (corrected, corrected), (own, own), (few, own)):
        before = file.read_bytes()
        audit(data, "thumbnail", out=file.parent)
        assert (file.read_bytes(), {*map(str, file.parent.glob("photos?*.csv"))}) == (
            before,
            {str(file.with_name("photos-2.csv"))},
        )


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

    real_touch = Path.touch

    def touch(file, **options):
        if file.is_relative_to(folders[place]):
            raise OSError(errno.EROFS, "Read-only file system")
        real_touch(file, **options)

    monkeypatch.setattr(Path, "touch", touch)
    out = folders["out"] / ("read.csv" if command.startswith(("check", "split")) else "")
    status, said = jaguar(*(few if word == "DATA" else word for word in command.split()), "--out", out)
    assert (status, str(folders[place]) in said, "Read-only file system" in said) == (2, True, True)
    assert ("JAGUAR_CACHE" in said, contents(folders["store"])) == (place == "store", {})
