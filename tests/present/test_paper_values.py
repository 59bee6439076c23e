from dataclasses import replace

import pandas as pd
import pytest

from helpers import photos_of, write_photos
from jaguar_utils import lab
from jaguar_utils.present.paper_values import compare, why_context


@pytest.fixture
def the_paper_s(tmp_path):
    photos = photos_of(write_photos(tmp_path / "photos", animals=2, encounters=1))
    table = pd.DataFrame({"identity": [f"j{n % 31}" for n in range(1895)], "origin": ""})
    return replace(photos, study=lab.load_study("paper"), table=table)


def test_values_match_within_their_tolerance_and_miss_outside_it(the_paper_s):
    values = {
        "rho": 0.407,
        "rho_low": 0.36,
        "models": 14,
        "lowest_model": "miewid-msv2",
        "p": None,
        "mirror_models": 14,
    }
    verdicts = compare(the_paper_s, values)["verdict"].tolist()
    assert verdicts == ["match (±0.1)", "miss (±0.1)", "miss", "match", "", "context"]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda p: replace(p, study=lab.load_study("paper", compare_to_paper=False)), "context_other_study"),
        (lambda p: replace(p, study=lab.load_study("paper", checkpoints={"sam3": "."})), "context_local_weights"),
        (lambda p: replace(p, study=lab.load_study("paper", models="resnet50,.")), "context_local_weights"),
        (lambda p: replace(p, study=lab.load_study("paper", inpainter=".")), "context_local_weights"),
        (lambda p: replace(p, study=lab.load_study("paper", models="best.pth:resnet50")), "context_local_weights"),
        (lambda p: replace(p, table=p.table[1:]), "context_other_labels"),
        (lambda p: replace(p, table=p.table.replace("j0", "j1")), "context_other_labels"),
        (lambda p: replace(p, table=p.table.assign(origin="simulated")), "context_simulated"),
        (
            lambda p: replace(p, table=p.table[99:], manifest=replace(p.manifest, excluded_labelled=99)),
            "context_excluded",
        ),
    ],
)
def test_otherwise_even_an_equal_value_is_context(the_paper_s, change, kind):
    assert compare(change(the_paper_s), {"rho": 0.307})["verdict"].tolist() == ["context"]
    assert why_context(change(the_paper_s)).kind == kind


def test_tiers_are_thirds_whatever_the_order_of_the_rows():
    identities = [*"aaaa", *"bbb", *"cc", *"dd", *"ee", "f", "g"]
    expected = dict(zip("abcdefg", ["head"] * 3 + ["middle"] * 2 + ["tail"] * 2, strict=True))
    assert lab.frequency_tiers(identities).to_dict() == lab.frequency_tiers(identities[::-1]).to_dict() == expected
