"""A chapter's record: keeping it, showing it, and recomputing it."""

import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from jaguar_utils import lab
from jaguar_utils.book import publishing
from jaguar_utils.present import recomputed, records

pytestmark = pytest.mark.usefixtures("no_kernel")

PARAMETERS = 'models = "thumbnail, sift"\nshift = 0.0\nword = "coat"\nanimals = 600'
CHAPTER = """
import pandas as pd
from jaguar_utils import lab

for record in lab.records("mine"):
    lab.Page(record).table(record.tables["scores"], "scores", "Recorded.")
    lab.Page(record.only("sift")).conclude("<Found>.", headline="Does it?")

names = lab.load_study(study, models=models).models
page = lab.Page(lab.recorded_results(), label="Made up")
rows = [(name, "paper", 0.1 * len(name) + shift, 25.5 + shift, word, animals) for name in names]
page.table(pd.DataFrame(rows, columns=["model", "protocol", "map", "large", "word", "n"]), "scores", "Scores.")
page.attach(pd.DataFrame({"axis": ["raw"], "rho": [len(names) / 10]}), "overall", "Over the models.")
page.table(pd.DataFrame({"photo": ["a.jpg"], "identity": ["cat"]}), "worst", "The data set's own labels.")
"""


@pytest.fixture
def run(write_chapter, jaguar, tmp_path, monkeypatch):
    """Records a made-up chapter under `tigers`. Runs it again, and gives `recorded.csv` and what was printed."""
    shipped = lab.recorded_results()
    monkeypatch.setattr(lab, "recorded_results", lambda: shipped)
    monkeypatch.setattr(records, "RESULTS", tmp_path / "results")
    for step in ("auditing.preflight.require", "book.forecast.announce_chapter"):  # the tigers are not downloaded
        monkeypatch.setattr(f"jaguar_utils.{step}", lambda *_: None)
    write_chapter(PARAMETERS, CHAPTER)

    def again(*words, study="tigers"):
        status, printed = jaguar("run", "mine", "--study", study, *words)
        assert status == 0, printed
        file = Path("runs/recorded.csv")
        return pd.read_csv(file) if file.exists() else None, printed

    assert again("--record")[0] is None
    return again


def misses(table):
    return sorted(set(table.query("status == 'miss'")["quantity"]))


def test_a_record_keeps_the_tables_that_name_no_photo_and_says_how_it_was_made(run):
    folder = records.RESULTS / "tigers"
    assert sorted(file.name for file in folder.iterdir()) == ["about.json", "mine.overall.csv", "mine.scores.csv"]
    about = json.loads((folder / "about.json").read_bytes())
    assert about["chapters"]["mine"]["command"] == "jaguar run mine --study tigers"
    assert "ATRW" in about["credit"]


def test_the_same_run_matches_and_a_changed_record_misses(run):
    table, printed = run()
    assert list(table) == ["quantity", "model", "recorded", "recomputed", "status"]
    assert (table["status"].tolist(), "tigers: match" in printed) == (["match"] * 11, True)
    assert sorted(file.name for file in Path("runs").glob("*.csv")) == [
        *("mine.overall.csv", "mine.recorded.csv", "mine.scores.csv", "mine.worst.csv", "recorded.csv")
    ]

    file = records.RESULTS / "tigers/mine.scores.csv"
    file.write_text(file.read_text().replace("sift,paper,0.4,", "sift,paper,0.42,"))
    table, printed = run()
    assert table.query("status == 'miss'").iloc[:, :4].to_numpy().tolist() == [["map (scores)", "sift", "0.42", "0.4"]]
    assert "tigers: miss" in printed
    assert "map (scores) of sift: 0.42 in the record, and 0.4 now" in printed


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("shift", 0.01, []),
        ("shift", -0.011, ["map (scores)"]),
        ("shift", 0.3, ["large (scores)", "map (scores)"]),
        ("word", "scene", ["word (scores)"]),
        ("word", "", ["word (scores)"]),
        ("animals", 601, ["n (scores)"]),
    ],
)
def test_numbers_have_a_tolerance_and_words_and_counts_have_none(run, name, value, expected):
    assert misses(run("-p", name, value)[0]) == expected


def test_other_models_are_compared_one_by_one_and_never_as_a_group(run):
    table, _ = run("-p", "models", "sift, vlad, resnet18")
    assert (set(table["model"]), len(table), misses(table)) == ({"sift"}, 5, [])
    table, printed = run("-p", "models", "vlad")
    assert (len(table), "Nothing could be compared" in printed) == (0, True)


def test_a_table_that_is_no_longer_written_is_a_miss_also_for_one_model(run, write_chapter):
    write_chapter(PARAMETERS, "pass")
    assert run("-p", "models", "sift")[0]["status"].tolist() == ["miss"] * 5


def compared(chapter, change, **settings):
    """`recorded.csv`, when the tigers' own record of this chapter is changed and taken for a new run."""
    study = lab.load_study("tigers", **settings)
    record = records.record_of(study, chapter)
    tables = {name: table.copy() for name, table in record.tables.items()}
    change(tables)
    return recomputed.compare(record, tables, study)


def test_a_count_of_identities_is_compared():
    def change(tables):
        tables["tiers"]["identities"] += 1

    assert misses(compared("data", change)) == [f"identities (tiers, {tier})" for tier in ("head", "middle", "tail")]


def test_for_one_model_an_emptied_table_and_a_filled_blank_are_misses():
    def change(tables):
        tables.update({name: table.query("model == 'resnet50'") for name, table in tables.items()})
        tables["cmc"] = tables["cmc"].head(0)
        tables["protocols"] = tables["protocols"].fillna({"bg_fg_corrected": 7})

    assert misses(compared("frozen_sweep", change, models="resnet50")) == [
        *("bg_fg_corrected (diagnostics, cross_site)", "bg_fg_corrected (protocols, cross_site)"),
        *("cmc_1 (cmc)", "cmc_10 (cmc)", "cmc_5 (cmc)"),
    ]


def test_for_one_method_the_rows_of_its_seeds_are_missed_too():
    table = compared("mitigation", lambda tables: tables.pop("verdicts"), methods="recommended")
    assert set(table.query("status == 'miss'")["model"]) == {f"recommended, seed {seed}" for seed in range(3)}


def test_controls_that_a_model_lacks_in_the_record_are_no_misses():
    def change(tables):
        tables["similarity"] = tables["similarity"].fillna({"mirror_calibrated_silhouette": 0.5})

    assert misses(compared("laterality", change, models="sift")) == []


def test_a_record_is_made_only_with_the_study_s_own_settings(run, jaguar):
    assert jaguar("run", "mine", "--study", "tigers", "--record", "-p", "shift", 1)[0] == 2
    assert misses(run()[0]) == []


def test_a_record_that_no_longer_fits_its_chapter_can_be_made_again(run, write_chapter):
    file = write_chapter(PARAMETERS, 'raise KeyError("a new column")', CHAPTER.replace('"overall"', '"renamed"'))
    notebook = nbformat.read(file, 4)
    notebook.cells[2].metadata.tags = ["recorded"]
    nbformat.write(notebook, file)
    run("--record")
    assert list(lab.records("mine")[0].tables) == ["scores", "renamed"]
    assert not (records.RESULTS / "tigers/mine.overall.csv").exists()


def test_other_photos_under_the_same_name_have_no_record_and_cannot_make_one(run, jaguar, manifest):
    assert run()[0] is not None
    (study := manifest.with_name("tigers.yml")).write_text("name: tigers\ndata: manifest.csv")
    assert run(study=study)[0] is None
    assert jaguar("run", "mine", "--study", study, "--record")[0] == 2


def test_the_front_page_gives_a_recorded_answer_with_the_command_for_its_model(run):
    run()
    html = publishing.headlines({"mine": nbformat.read("runs/mine.ipynb", 4)})
    for part in ("Does it?", "&lt;Found&gt;.", "<code>jaguar run mine --study tigers -p models sift</code>"):
        assert part in html
