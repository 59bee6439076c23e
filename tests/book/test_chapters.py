"""Each chapter, run alone by `jaguar run`."""

import json
import re
from types import SimpleNamespace

import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from released.cases import moved_tables

from helpers import ROOT, blank_backgrounds, body, edit, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.book.chapters import declared_parameters

pytestmark = pytest.mark.usefixtures("no_kernel")

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
TRAINING = ("mitigation", "rare_animals")
RELEASED_TABLES = json.loads((ROOT / "tests/released/44912af/tables.json").read_bytes())
RELEASED_TABLES = {
    chapter: {name: columns for (now, name), columns in moved_tables(RELEASED_TABLES).items() if now == chapter}
    for chapter in (file.stem for file in NOTEBOOKS)
}
SIMULATED_ONLY = {"scene_dial", "flank_dial", "errors"}  # test_own_chapters.py checks these
every_chapter = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda file: file.stem)

# For each table: how many models and protocols it has, and its columns that the audit has too. A `*` adds the interval.
SHARED = {
    "data.protocols": (5, 3, "n_queries n_identities chance_map"),
    "inpainting.margins": (2, 1, "kind map_inpainted*"),
    "frozen_sweep.variants": (
        5, 1, "kind map_full* map_silhouette* map_bg_silhouette* map_inpainted* map_foreground* bg_fg* bg_sil_fg*"
    ),
    "frozen_sweep.without_bursts": (
        5, 1, "kind map_full* map_silhouette* map_bg_silhouette* map_inpainted* map_foreground* bg_fg*"
    ),
    "frozen_sweep.cmc": (5, 1, "kind cmc_1 cmc_5 cmc_10"),
    "frozen_sweep.corrected": (5, 1, "kind null_foreground null_inpainted bg_fg* bg_fg_corrected*"),
    "frozen_sweep.protocols": (
        5, 3, "kind chance_map map_full* map_silhouette* map_bg_silhouette* map_foreground* map_inpainted* bg_fg* "
        "bg_fg_corrected* n_identities above_chance_foreground above_chance_inpainted",
    ),
    "newcomers.costs": (5, 1, "kind newcomer_auroc* baks* baus* known_as_new*"),
    "newcomers.thresholds": (5, 1, "kind newcomer_threshold"),
    "laterality.similarity": (
        5, 1, "kind score mirror_similarity* mirror_calibrated* mirror_calibrated_silhouette* danger_rate"
    ),
    "laterality.queries": (5, 3, "kind chance_map map_foreground above_chance_foreground mirror_query_ratio*"),
    "laterality.flanks": (
        5, 1, "kind map_same_flank* map_cross_flank* map_opposite_flank* "
        "chance_same_flank chance_cross_flank chance_opposite_flank",
    ),
    "statistics.axes": (5, 1, "kind score bg_fg* mirror_similarity* mirror_calibrated*"),
    "inpainting.order": (2, 1, "kind bg_fg*"),
    "inpainting.controls": (2, 1, "kind chance_map map_inpainted* map_mosaic* above_chance_inpainted"),
    "inpainting.agreement": (2, 1, "kind"),
    "bursts.parts": (5, 1, "kind bg_fg*"),
    "bursts.shortcut": (5, 2, "kind cmc_1_full cmc_1 chance_cmc_1"),
    "verdict.swap": (2, 3, "kind swap_gap* scene_follow_rate* animal_follow_rate*"),
    "verdict.relies_on": (5, 3, "kind n_identities scene_share* pattern_share* relies_on"),
    "verdict.flank_aware": (5, 3, "kind n_identities flip_cost* flank_aware"),
    "verdict.verdicts": (5, 1, "kind scene_share* pattern_share* outline_share* flip_cost* relies_on flank_aware"),
    "validity.predictors": (5, 1, "kind bg_fg"),
    "validity.mirrors": (2, 1, "kind mirror_calibrated* mirror_calibrated_silhouette*"),
}  # fmt: skip
# Where a table names a quantity otherwise: the rows that are meant, its name there, and the audit's name.
RENAMED = {
    "inpainting.margins": ("background == 'margin 5'", {"map": "map_inpainted"}),
    "inpainting.order": ("", {"telea": "bg_fg"}),
    "bursts.parts": ("", {"sum": "bg_fg"}),
    "bursts.shortcut": (
        "fill == 'black'",
        {"top_whole": "cmc_1_full", "top_animal": "cmc_1", "chance": "chance_cmc_1"},
    ),
    "validity.predictors": ("bg_fg.notna()", {"scene_share": "without bursts", "n_sharing_sites": "also without"}),
}
ACROSS_ENCOUNTERS = ("frozen_sweep.without_bursts", "newcomers.costs", "newcomers.thresholds", "verdict.verdicts")
# The first three are the audit's own tables, which a test below compares whole.
NOT_COMPARED = ("diagnostics", "identities", "comparisons", "shares")


def expanded(columns):
    return {
        name.rstrip("*") + end for name in columns.split() for end in ("", "_low", "_high")[: 3 if "*" in name else 1]
    }


def run(jaguar, chapter, study, out, *words):
    """The tables that the chapter wrote, by name."""
    status, printed = jaguar("run", chapter, "--study", study, "--out", out, *words)
    assert status == 0, printed
    return {file.name.split(".")[1]: pd.read_csv(file) for file in out.glob(f"{chapter}.*.csv")}


def shown(executed):
    outputs = [output for cell in nbformat.read(executed, 4).cells for output in cell.get("outputs", ())]
    return " ".join(output.get("data", {}).get("text/html", output.get("text", "")) for output in outputs)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are made but not turned into pixels. The tests of the whole book and of the least data do that."""
    monkeypatch.setattr("jaguar_utils.present.page.save_figure", lambda figure, label: b"")


@pytest.fixture
def outlines(manifest):
    """Each encounter's mask lacks a corner of its own size, so that silhouettes differ and a flip changes them."""
    for number, encounter in enumerate(pd.read_csv(manifest)["encounter"].unique()):
        mask = body()
        mask[: 20 + number, : 28 + 5 * number % 23] = False
        Image.fromarray(mask).save(manifest.with_name(f"mask-{encounter}.png"))
    edit(manifest, lambda table: table.assign(mask="mask-" + table["encounter"] + ".png"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return SimpleNamespace(store=str(tmp_path_factory.mktemp("shared-store")), audit=None)


@pytest.fixture
def audited(shared, study, outlines, monkeypatch):
    """The audit of `study`, which is the same in every test. Its store is shared, so no picture is embedded twice."""
    monkeypatch.setenv("JAGUAR_CACHE", shared.store)
    if shared.audit is None:
        settings = lab.load_study(study)
        table = audit(study, settings.models, controls=True)
        without_controls = ~table["model"].map(settings.has_controls)
        table.loc[without_controls, sorted(expanded("mirror_calibrated_silhouette*"))] = np.nan
        shared.audit = table
    return shared.audit


def compare(name, table, audited):
    """Assert that every column shared with the audit is equal, and return what was compared, as in `SHARED`."""
    if name in RENAMED:
        rows, names = RENAMED[name]
        table = table.query(rows) if rows else table
        table = table.rename(columns={old + end: names[old] + end for old in names for end in ("", "_low", "_high")})
    if "pictures" in table:  # no two of these animals share a site, so those columns are empty
        table = table.query("pictures == 'whole photos'").drop(columns=table.filter(like="same_site"))
    table = table.assign(protocol=table.get("protocol", "cross_encounter" if name in ACROSS_ENCOUNTERS else "paper"))
    keys = [key for key in ("model", "protocol") if key in table]
    both = table.merge(audited, on=keys, suffixes=("", " in the audit"))
    columns = set(table) & set(audited) - set(keys)
    for column in sorted(columns):
        assert both[column].notna().any(), f"{name}: {column} is empty"
        expected = pytest.approx(both[f"{column} in the audit"].tolist(), abs=1e-5, nan_ok=True)
        assert both[column].tolist() == expected, f"{name}: {column}"
    return both["model"].nunique(), both["protocol"].nunique(), columns


@every_chapter
def test_a_chapter_is_committed_clean_and_spells_out_its_experiment(notebook):
    cells = nbformat.read(notebook, 4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert "%pip install" in cells[0].source
    calls_audit = any(re.search(r"\baudit\(", cell.source) for cell in code)
    assert calls_audit == (notebook.stem == "validity")  # where the audit itself is what is tested
    text = "\n".join(cell.source for cell in cells)
    assert "model_copy" not in text  # which checks no value
    assert [name for name in re.findall(r"\blab\.(\w+)", text) if name not in lab.__all__] == []
    assert f"chapters/{notebook.stem}\n" in (ROOT / "book/_toc.yml").read_text()


@every_chapter
def test_a_chapter_takes_a_study_a_seed_and_a_device(notebook):
    assert declared_parameters(notebook).keys() >= {"study", "seed", "device"}


@pytest.mark.slow
@pytest.mark.xdist_group("chapters")
@pytest.mark.parametrize("chapter", RELEASED_TABLES)
def test_a_chapter_writes_its_released_tables_and_agrees_with_the_audit(
    chapter, jaguar, study, audited, undrawn, tmp_path
):
    tables = run(jaguar, chapter, study, tmp_path / "out")
    assert not re.search(r"\bnan\b|Warning", shown(tmp_path / f"out/{chapter}.ipynb"))

    released = {
        name: set(kept) for name, kept in RELEASED_TABLES.get(chapter, {}).items() if name not in SIMULATED_ONLY
    }
    assert {name: columns - set(tables.get(name, ())) for name, columns in released.items()} == {
        n: set() for n in released
    }

    guide = (ROOT / "book/guide/how-to/building.md").read_text("utf-8")
    (row,) = re.findall(rf"(?m)^\| `{chapter}` \|.*\|(.*)\|$", guide)
    assert tables.keys() - {"published"} == set(re.findall(r"`(\w+)`", row))

    if chapter not in TRAINING:  # those measure other photos, and have comparisons of their own
        tables = {name: table for name, table in tables.items() if name not in NOT_COMPARED}
        compared = {f"{chapter}.{name}": compare(f"{chapter}.{name}", table, audited) for name, table in tables.items()}
        assert {name: found for name, found in compared.items() if found[2]} == {
            name: (models, protocols, expanded(columns))
            for name, (models, protocols, columns) in SHARED.items()
            if name.startswith(f"{chapter}.")
        }


@pytest.mark.slow
def test_the_verdict_s_shares_by_hand_and_its_three_tables_are_the_audit_s(jaguar, undrawn, tmp_path):
    manifest = write_photos(tmp_path / "photos", animals=6)
    (study := manifest.with_name("study.yml")).write_text("data: .\nmodels: thumbnail, sift\nresamples: 200")
    tables = run(jaguar, "verdict", study, tmp_path / "out")
    assert jaguar("audit", study, "--out", tmp_path / "audit")[0] == 0
    for name in ("diagnostics", "identities", "comparisons"):
        pd.testing.assert_frame_equal(tables[name], pd.read_csv(tmp_path / f"audit/{name}.csv"))
    by_hand = tables["shares"].drop(columns="model").set_index("quantity")
    assert len(by_hand.dropna()) == 5
    for quantity, estimate in by_hand.iterrows():
        columns = list(lab.Estimate().columns(quantity.replace(" ", "_")))
        assert estimate.tolist() == pytest.approx(tables["diagnostics"].iloc[1][columns].tolist(), abs=1e-5)


@pytest.mark.slow
def test_ssi_and_cfr_follow_from_the_top_matches_by_their_authors_formulas(jaguar, study, outlines, undrawn, tmp_path):
    table = run(jaguar, "bursts", study, tmp_path)["shortcut"]
    success = table.filter(like="top_").sub(table["chance"], axis=0).clip(lower=0)
    cfr = success[["top_whole", "top_animal"]].min(axis=1) / (1 - table["chance"])
    ssi = (success[["top_scene", "top_outline"]].max(axis=1) / success["top_whole"]).clip(upper=1)
    assert table["cfr"].tolist() == pytest.approx(cfr.tolist(), abs=1e-5)
    assert table["ssi"].dropna().tolist() == pytest.approx(ssi[table["ssi"].notna()].tolist(), abs=1e-5)
    assert table["ssi"].nunique() > 1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["arcface", "lorentz"])
def test_the_training_chapters_measure_what_train_and_audit_give(jaguar, study, outlines, undrawn, tmp_path, method):
    tables = run(jaguar, "mitigation", study, tmp_path, "-p", "methods", f"{method}:2")
    for seed in (0, 1):
        words = ["--method", method, "--tune", "head", "--seed", seed, "--out", tmp_path / str(seed)]
        assert jaguar("train", study, *words)[0] == 0
    (test_set := tmp_path / "test-set.yml").write_text("data: 0/split.csv\nresamples: 100\ninpainter: telea")
    audited = audit(test_set, [study.parent / "net", tmp_path / "0", tmp_path / "1"], controls=True)
    audited = audited.query("protocol == 'cross_encounter'")

    table = tables["methods"].merge(tables["variants"])
    names = ["map_foreground", "bg_fg", "mirror_calibrated", "mirror_calibrated_silhouette", "map_same_flank"]
    assert set(table) & set(audited) == {"model"} | expanded("* ".join([*names, "map_full", "map_inpainted*"]))
    for name in (*names, "map_full", "map_inpainted"):
        frozen, trained = audited[name].iloc[0], audited[name].iloc[1:].mean()
        assert table[name].tolist() == pytest.approx([frozen, trained], abs=1e-5), name
        if name in names:
            assert tables["differences"][name][0] == pytest.approx(trained - frozen, abs=1e-5), name
    if method == "arcface":  # the tiers are always ArcFace's
        tiers = run(jaguar, "rare_animals", study, tmp_path, "-p", "methods", "arcface:2")["tiers"]
        for name in ("cmc_1", "cmc_5", "cmc_10"):
            over_tiers = np.average(tiers[name], weights=tiers["n_identities"])
            assert over_tiers == pytest.approx(audited[name].iloc[1:].mean(), abs=1e-5), name


@pytest.mark.slow
def test_the_gain_over_sift_is_the_difference_of_two_audits(jaguar, study, outlines, undrawn, tmp_path):
    tables = run(jaguar, "mitigation", study, tmp_path, "-p", "methods", "recommended:1")
    assert jaguar("train", study, "--method", "recommended", "--out", tmp_path / "mine")[0] == 0
    (test_set := tmp_path / "test-set.yml").write_text("data: mine/split.csv\nresamples: 100\ninpainter: telea")
    ours, sift = audit(test_set, [tmp_path / "mine", "sift"]).query("protocol == 'cross_encounter'")["map_foreground"]
    row = tables["against_sift"].iloc[0]
    assert row[["map_foreground", "map_sift", "gain"]].tolist() == pytest.approx([ours, sift, ours - sift], abs=1e-5)


@pytest.mark.slow
@every_chapter
def test_a_chapter_makes_do_with_the_least_data(notebook, jaguar, manifest, tmp_path):
    """Three photos with blank backgrounds and no optional label, and one model."""
    edit(blank_backgrounds(manifest), lambda table: table.loc[[0, 1, 8], ["path", "identity", "mask"]])
    (tmp_path / "least.yml").write_text(f"data: {manifest}\nmodels: sift\nresamples: 10\nsegmenter: none")
    run(jaguar, notebook.stem, tmp_path / "least.yml", tmp_path)
    text = shown(tmp_path / notebook.name)
    caveats = ["No second opinion"] if notebook.stem == "masks" else ["cannot be measured", "only 1 "]
    caveats = ["too few", "ends here"] if notebook.stem in TRAINING else caveats
    assert [caveat for caveat in caveats if caveat.casefold() not in text.casefold()] == []
    assert not re.search(r"\bnan\b|Warning|SystemExit", text)


@pytest.mark.slow
def test_the_chapter_on_training_makes_do_with_blank_scenes_and_no_labels(jaguar, manifest, study, tmp_path):
    edit(blank_backgrounds(manifest), lambda table: table[["path", "identity", "mask"]])
    methods = "-p", "methods", "background-swap:1, lorentz:1"
    tables = run(jaguar, "mitigation", study, tmp_path, *methods)
    assert "background-swap needs" in shown(tmp_path / "mitigation.ipynb")
    assert tables["methods"]["bg_fg"].isna().tolist() == [True, True]
    tiers = run(jaguar, "rare_animals", study, tmp_path, *methods)["tiers"]
    assert tiers["tier"].tolist() == ["head", "middle", "tail"]


@pytest.mark.slow
def test_the_later_training_chapter_runs_first_on_such_photos(jaguar, manifest, study, tmp_path):
    edit(blank_backgrounds(manifest), lambda table: table[["path", "identity", "mask"]])
    tables = run(jaguar, "rare_animals", study, tmp_path)
    assert (len(tables["tiers"]), len(tables["views"])) == (3, 2)
    for rank in (1, 5):  # the best of several right answers is never further down than each alone
        assert (tables["tiers"][f"cmc_{rank}"] >= tables["tiers"][f"cmc_{rank}_one_match"] - 1e-6).all()


@pytest.mark.slow
def test_a_changed_parameter_changes_the_result(jaguar, study, undrawn, tmp_path):
    found = []
    for dilation in (0, 30):
        tables = run(jaguar, "frozen_sweep", study, tmp_path, "-p", "models", "thumbnail", "-p", "dilation", dilation)
        found.append(tables["variants"].squeeze())
    assert found[0]["model"] == "thumbnail"
    assert found[0]["map_foreground"] == found[1]["map_foreground"]
    assert found[0]["map_inpainted"] != found[1]["map_inpainted"]
