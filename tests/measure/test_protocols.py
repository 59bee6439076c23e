import numpy as np
import pandas as pd
import pytest

from helpers import sklearn_map
from jaguar_utils import identity_balanced_map
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.retrieval import chance_precision


@pytest.fixture(params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def case(request):
    rng = np.random.default_rng(request.param)
    choices = {"identity": "abcd", "encounter": ["", *"12345"], "site": ["", *"xyz"], "side": ["", "left", "right"]}
    return pd.DataFrame({name: rng.choice(list(of), 40) for name, of in choices.items()}), rng.random((40, 40))


def apart(values, query, other):
    return "" not in (values[query], values[other]) and values[query] != values[other]


@pytest.mark.parametrize(
    ("name", "column"), [("paper", None), ("cross_encounter", "encounter"), ("cross_site", "site")]
)
def test_each_rule_equals_its_sentence(case, name, column):
    labels, scores = case
    who, side, protocol = list(labels["identity"]), list(labels["side"]), protocols(labels)[name]

    def leaves(q, g):
        return column is not None and who[q] == who[g] and not apart(labels[column], q, g)

    rules = [
        (protocol.exclude, leaves),
        (protocol.same_flank(side), lambda q, g: leaves(q, g) or side[g] != side[q] or side[g] == ""),
        (protocol.cross_flank(side), lambda q, g: leaves(q, g) or (who[q] == who[g] and not apart(side, q, g))),
        (protocol.opposite_flank(side), lambda q, g: leaves(q, g) or not apart(side, q, g)),
    ]
    for exclude, sentence in rules:
        assert identity_balanced_map(scores, who, exclude) == pytest.approx(sklearn_map(scores, who, sentence))


def test_seeing_only_which_way_an_animal_faces_is_under_chance_across_flanks_and_at_chance_opposite():
    labels = pd.DataFrame({"identity": np.arange(400) // 8, "encounter": "", "site": ""})
    who, side = labels["identity"], np.arange(400) % 2
    scores = np.equal.outer(side, side) + np.random.default_rng(0).random((400, 400))
    rules = protocols(labels)["paper"].flanks(side)
    ratio = {n: identity_balanced_map(scores, who, r) / chance_precision(who, r).mean() for n, r in rules.items()}
    assert ratio["cross_flank"] < 0.5
    assert ratio["opposite_flank"] == pytest.approx(1, abs=0.15)


def test_a_protocol_that_the_labels_cannot_give_is_absent():
    labels = pd.DataFrame({"identity": list("aabb"), "encounter": list("1122"), "site": ""})
    assert list(protocols(labels)) == ["paper"]


def test_another_animal_of_the_encounter_stays_and_is_counted():
    labels = pd.DataFrame({"identity": list("aabb"), "encounter": list("1213"), "site": ""})
    protocol = protocols(labels)["cross_encounter"]
    assert not protocol.exclude[0][2]
    assert protocol.crowded_queries == 2


def test_chance_for_five_animals_of_four_photos():
    labels = pd.DataFrame({"identity": list("abcde") * 4, "encounter": "", "site": ""})
    rng = np.random.default_rng(0)
    guessed = np.mean([identity_balanced_map(rng.random((20, 20)), labels["identity"]) for _ in range(300)])
    assert protocols(labels)["paper"].chance == pytest.approx(0.277, abs=5e-4)
    assert guessed == pytest.approx(0.277, abs=0.01)
