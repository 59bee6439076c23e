"""Sets on which an audit once gave a wrong answer with its default settings."""

import pandas as pd
import pytest
from camera_traps import both, coat, light, own_cameras, scene, write_traps

from jaguar_utils import audit, lab


def across_encounters(study, *models):
    return audit(study, models).query("protocol == 'cross_encounter'").set_index("model")


@pytest.mark.parametrize("camera_of", [own_cameras, lambda animal, visit: animal], ids=["two cameras", "one"])
@pytest.mark.parametrize("pose", [0, 0.6], ids=["only the light changes", "the pose too"])
@pytest.mark.slow
def test_visits_to_a_fixed_camera_are_told_apart_without_dates(tmp_path, camera_of, pose):
    true = pd.read_csv(write_traps(tmp_path / "true", camera_of, pose=pose).with_name("manifest.csv"))
    study = write_traps(tmp_path / "bare", camera_of, pose=pose, drop=["encounter", "site", "date"])
    found = lab.open_photos(lab.load_study(study)).table.set_index("path").loc[true["path"]]
    for inferred, label in {"encounter": "encounter", "inferred_camera": "site"}.items():
        assert pd.factorize(found[inferred])[0].tolist() == pd.factorize(true[label])[0].tolist()


@pytest.mark.slow
def test_the_visits_of_a_much_photographed_animal_stay_whole(tmp_path):
    study = write_traps(tmp_path / "bare", own_cameras, 40, drop=["encounter", "site", "date"], animals=3)
    assert set(
        lab.open_photos(lab.load_study(study, check_masks=False, infer_sides=False)).table["encounter"].value_counts()
    ) == {2}


@pytest.mark.slow
def test_fixed_cameras_without_dates_give_the_figures_of_labelled_ones(tmp_path):
    labelled = across_encounters(write_traps(tmp_path / "true", own_cameras), coat, scene, both)
    study = write_traps(tmp_path / "bare", own_cameras, drop=["encounter", "site", "date"])
    bare = across_encounters(study, coat, scene, both)
    assert bare["bg_fg"].tolist() == pytest.approx(labelled["bg_fg"].tolist())
    assert bare["relies_on"].tolist()[:2] == labelled["relies_on"].tolist()[:2] == ["coat", "scene"]
    assert bare["scene_share_low"]["both"] > 0.05
    assert bare["flank_aware"].tolist() == ["yes", "no", "yes"]


@pytest.mark.slow
def test_where_visits_cannot_be_told_both_readings_are_given_and_no_verdict_that_needs_one(tmp_path):
    true = across_encounters(write_traps(tmp_path / "true", own_cameras, 6, 1), scene).loc["scene"]
    study = write_traps(tmp_path / "bare", own_cameras, 6, 1, drop=["encounter", "site", "date"])
    audit(study, scene, out=tmp_path / "out")
    table = across_encounters(lab.load_study(study, data=tmp_path / "out/photos.csv"), scene)  # which keeps both
    assert table.loc["scene", ["relies_on", "needs_dates"]].tolist() == ["undetermined", True]
    assert table["bg_fg"]["scene"] < true["bg_fg"] / 2
    assert table["bg_fg_by_visit"]["scene"] == pytest.approx(true["bg_fg"], rel=0.15)


@pytest.mark.slow
def test_a_camera_s_own_light_is_no_coat(tmp_path):
    study = write_traps(tmp_path / "flash", lambda animal, visit: (animal + visit // 3) % 10, 4, 1, 0, flash=0.3)
    table = audit(study, light).set_index("protocol")
    assert table["above_chance_foreground"].tolist() == [True, True, False]
    assert table["relies_on"].tolist() == ["scene", "scene", "nothing"]
    assert set(table["flank_aware"]) == {"no"}


@pytest.mark.slow
def test_dated_photos_with_no_bursts_give_results_across_encounters(tmp_path):
    study = write_traps(tmp_path / "dated", own_cameras, 3, 1, drop=["encounter", "site"])
    photos = lab.open_photos(lab.load_study(study))
    paper, across = lab.protocols(photos.table).values()
    assert (photos.encounters_from, across.name, across.chance) == ("dates", "cross_encounter", paper.chance)
