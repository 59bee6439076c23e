import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_backbone import save_tiny_backbone

from helpers import edit, photos_of, sorted_into_folders
from jaguar_utils.runtime.csv_text import to_csv, unescape

NAMES = {"cat0": "-a", "cat1": "'-0", "cat2": "=1+1", "cat3": "''@x"}


@given(st.lists(st.text("'=+-@\t0a,\"", min_size=1), min_size=1))
def test_any_text_comes_back_and_none_is_a_formula(cells):
    _, *rows = csv.reader(io.StringIO(to_csv(pd.DataFrame({"text": cells}))))
    assert not [cell for (cell,) in rows if cell.startswith(tuple("=+-@\t"))]
    assert [unescape(cell) for (cell,) in rows] == cells


@pytest.mark.slow
def test_a_trained_model_s_split_has_the_boxes_and_names_that_it_was_given(jaguar, manifest, tmp_path):
    table = pd.read_csv(manifest).replace({"identity": NAMES}).assign(bbox="-1 0 80 64")
    manifest.write_text(to_csv(table))
    options = "--backbone", save_tiny_backbone(tmp_path / "net"), "--epochs", 1, "--out", tmp_path / "model"
    assert jaguar("train", manifest, *options)[0] == 0
    found = photos_of(tmp_path / "model/split.csv")
    assert ({*found.identities}, {source.box for source in found.sources}) == ({*NAMES.values()}, {(-1, 0, 80, 64)})


def test_folders_with_such_names_survive_being_listed(jaguar, manifest, tmp_path):
    folder = sorted_into_folders(edit(manifest, lambda table: table.replace({"identity": NAMES})), tmp_path / "sorted")
    assert jaguar("check", folder, "--out", folder / "read.csv")[0] == 0
    assert {*photos_of(folder / "read.csv").identities} == {*NAMES.values()}
