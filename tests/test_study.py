import pytest

from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import load_study

CLEAN = "data: cats/manifest.csv\nmodels: [sift, resnet18]\nseed: 10\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **overrides):
        (tmp_path / "lynx.yml").write_text(text, encoding=encoding)
        return load_study(tmp_path / "lynx.yml", **overrides)

    return load


def test_a_few_lines_make_a_study(load, tmp_path):
    study = load(CLEAN)
    assert (study.name, study.data, study.models) == ("lynx", tmp_path / "cats/manifest.csv", ("sift", "resnet18"))
    assert (study.name, load_study().name) == ("lynx", "demo")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (
            "Data: cats\\manifest.csv\nModels: sift, resnet18\nSeed: 010\nsplit:\nInpainter: Patches\nversion: 1",
            "utf-8",
        ),
    ],
)
def test_it_reads_the_same_however_it_was_typed(load, text, encoding):
    assert load(text, encoding) == load(CLEAN)


def test_the_costly_controls_are_for_all_models_unless_the_study_names_some(load):
    some = f"{CLEAN}control_models: sift"
    studies = load(CLEAN), load(some), load(some, models="resnet18")
    assert [study.has_controls("resnet18") for study in studies] == [True, False, True]
    assert load(some).has_controls("sift")


def test_a_name_stays_text(load):
    assert [load(f"{CLEAN}name: {name}").name for name in ("no", "007", "1e3")] == ["no", "007", "1e3"]


def test_an_override_changes_one_setting_and_none_changes_nothing(load):
    assert load(CLEAN, seed=0, models=None) == load(CLEAN.replace("10", "0"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "dilaton: 3", "Did you mean 'dilation'"),
        (CLEAN + "seed: 2", "line 4: 'seed' is given twice"),
        (CLEAN + "dilation: -1", "dilation is '-1'"),
        (CLEAN + "inpainter: flux", "must be telea"),
        (CLEAN + "version: 2", "version 2"),
        (CLEAN + "simulation: {scene: 2}", "simulation.scene"),
        (CLEAN + "control_models: resnet81", "not in `models`. Did you mean 'resnet18'"),
        (CLEAN + "device: gpu", "auto, cpu, cuda"),
        (CLEAN.replace("resnet18", "sift"), "only once"),
        ("seed: 1", "'data' is missing"),
        ("data: [", "line 1"),
        ("", "YAML file of `name: value` lines"),
    ],
)
def test_a_wrong_study_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(UserError, match=rf"lynx\.yml.*{message}"):
        load(text)


def test_a_study_extends_another_and_each_keeps_its_own_paths(load, tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/cats.yml").write_text("extends: paper\ndata: photos\nCheckpoints: {FLUX_Fill: flux}")
    study, paper = load("extends: base/cats.yml\nmasks: fixed\nequalise: Yes"), load_study("paper")
    assert (study.data, study.masks) == (tmp_path / "base/photos", tmp_path / "fixed")
    assert (study.name, study.equalise, study.checkpoints) == ("lynx", True, {"flux-fill": tmp_path / "base/flux"})
    assert (study.models, study.note, study.credit, study.competition) == (paper.models, paper.note, "", None)
    assert (len(paper.models), paper.competition, "reconstruction" in paper.note) == (15, "jaguar-re-id", True)


def test_other_photos_and_models_shed_what_was_said_of_the_old_ones(load):
    study = load(f"extends: demo\n{CLEAN}")
    assert (study.simulation, study.control_models, study.species) == (None, None, "jaguar")
    with pytest.raises(UserError, match="extends itself"):
        load("extends: lynx.yml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exclude: " + "[" * 700, "nested too deeply"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nexclude: [*b, *b]", "lists within lists"),
        ("banner_bottom: 60", "a share of the photo's height up to 40%"),
        ("seed: !!python/object/apply:os.mkdir [ran]", "seed is"),
    ],
)
def test_a_study_is_only_ever_data(tmp_path, monkeypatch, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "odd.yml").write_text(f"data: .\n{text}")
    with pytest.raises(UserError, match=message):
        load_study("odd.yml")
    assert not (tmp_path / "ran").exists()


def test_a_changed_setting_is_typed_and_the_original_is_left_alone():
    study = load_study("demo")
    changed = study.replace(dilation="10", simulation=study.simulation.replace(scene=0.4), inpainter="Telea")
    assert (changed.dilation, changed.simulation.scene, changed.inpainter) == (10, 0.4, "telea")
    assert changed.replace(dilation=5, simulation=study.simulation, inpainter="patches") == study == load_study("demo")
    assert study.replace(models="sift").has_controls("sift") and not study.has_controls("sift")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dilaton": 10}, "Did you mean 'dilation'"),
        ({"dilation": -1}, "dilation is -1"),
        ({"segmenter": "sam"}, "must be sam2.1-hiera-tiny, sam-vit-base, sam3 or none"),
        ({"simulation": {"scen": 1}}, "Did you mean 'scene'"),
        ({"training": {"epoch": 1}}, "Did you mean 'epochs'"),
    ],
)
def test_a_wrong_change_of_a_setting_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        load_study("demo").replace(**change)


def test_a_checkpoint_under_the_home_folder_is_found_when_given_from_python(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load_study("demo", checkpoints={"sam3": "~/sam"}).checkpoints == {"sam3": tmp_path / "sam"}
