import shutil

import pandas as pd
import pytest

from helpers import edit, photos_of
from jaguar_utils import audit, lab
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import study_from_data

FAULTY = [2, 3, 4, 5, 6, 7, 8, 12]


@pytest.fixture
def messy(manifest):
    folder = manifest.parent
    (folder / "0-0-0.png").unlink()
    (folder / "0-0-1.png").write_bytes((folder / "0-0-1.png").read_bytes()[:300])
    shutil.copy(folder / "0-1-0.png", folder / "1-1-0.png")

    def spoil(table):
        table = table.assign(date=[f"2024-06-{1 + n // 2:02}" for n in range(32)], encounter="")
        table.loc[3, "side"], table.loc[4, "date"], table.loc[5, "mask"] = "up there", "dusk", "[1, 2, 3"
        table.loc[6, "path"] = "."
        return table

    return edit(manifest, spoil)


def test_every_kind_of_fault_is_listed_at_once(jaguar, messy):
    status, said = jaguar("check", messy)
    causes = ["No such file", "truncated", "side is", "date is", "cut short", "not a file", "those of row 4"]
    assert status == 2
    for line, row, cause in zip(said.splitlines(), [2, 3, 5, 6, 7, 8, 12], causes, strict=False):
        assert f"row {row}: " in line
        assert cause in line
    assert said.splitlines()[7].startswith("7 faults to fix. To go on without those photos, add --skip-bad")


@pytest.mark.slow
def test_skipping_is_the_same_as_deleting_the_rows_and_is_counted(jaguar, messy, tmp_path):
    skipped = audit(messy, "thumbnail", skip_bad=True)
    assert [int(line.split()[1].strip(":")) for line in skipped.attrs["skipped"]] == FAULTY
    assert jaguar("audit", messy, "--models", "thumbnail", "--out", tmp_path / "out")[0] == 2
    assert not (tmp_path / "out").exists()
    assert jaguar("audit", messy, "--models", "thumbnail", "--out", tmp_path / "out", "--skip-bad")[0] == 0
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert ("8 faulty photos skipped" in page, "row 4: contradicts row 12" in page) == (True, True)
    split = lab.split_photos(study_from_data(messy, skip_bad=True, hold_out="photos"))
    assert sorted([*split.known.table["row"], *split.test_rows.table["row"]]) == sorted({*range(2, 34)} - {*FAULTY})
    assert split.test.table["row"].tolist() == split.test_rows.table["row"].tolist()
    edit(messy, lambda table: table.drop(index=[row - 2 for row in FAULTY]))
    pd.testing.assert_frame_equal(skipped, audit(messy, "thumbnail"))


def test_too_few_photos_is_said_beside_the_other_faults_and_cannot_be_skipped(messy):
    edit(messy, lambda table: table.head(8))
    with pytest.raises(UserError, match=r"(?s)row 2: .*of 1 identity\. Retrieval needs"):
        photos_of(messy)
    with pytest.raises(UserError, match="without the faulty photos, it has 2 labelled photos"):
        photos_of(messy, skip_bad=True)
