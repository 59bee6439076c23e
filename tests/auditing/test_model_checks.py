from dataclasses import replace
from types import SimpleNamespace

import pytest

from jaguar_utils import lab
from jaguar_utils.auditing.model_checks import training_overlap


@pytest.mark.parametrize(
    ("study", "entry", "name", "warned"),
    [
        ("tigers", "megadescriptor-t", "megadescriptor-t", True),
        ("nyala", "best=megadescriptor-l-384", "best", True),
        ("nyala", "resnet18", "resnet18", False),
        ("demo", "megadescriptor-t", "megadescriptor-t", False),
    ],
)
def test_megadescriptor_is_not_tested_by_the_sets_that_it_learned_from(study, entry, name, warned):
    photos = SimpleNamespace(study=lab.load_study(study, models=entry))
    (thumbnail,) = lab.load_models(lab.load_study("demo", models="thumbnail"))
    model = replace(thumbnail, name=name)
    assert [issue.kind for issue in training_overlap(photos, model)] == ["trained_on_set"] * warned
    assert len(lab.training_overlap_notes(photos, model)) == warned
