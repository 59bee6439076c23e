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
    labels["encounter"] = (labels["encounter"] + labels["site"]).where(labels["encounter"] != "", "")  # at one site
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


def test_no_protocol_lets_a_match_in_that_a_looser_one_leaves_out(case):
    labels, _ = case
    labels["name"] = labels.index.astype(str)
    labels["copy_of"] = np.where(labels.index % 10 == 9, "0", "")
    labels["site"] = [f"{site}{row % 7}" if site else "" for row, site in enumerate(labels["site"])]
    found = protocols(labels)
    paper, encounters, sites = (np.asarray(protocol.exclude) for protocol in found.values())
    known = (labels["encounter"] != "").to_numpy()
    assert encounters[paper].all() and sites[paper].all()
    assert sites[encounters & np.outer(known, known)].all()


def test_facing_cameras_are_one_site_for_the_animal_that_they_both_saw():
    labels = pd.DataFrame({"identity": list("aaaabb"), "encounter": list("112345"), "site": list("xyyzxy")})
    left_in = ~np.asarray(protocols(labels)["cross_site"].exclude)
    assert left_in[:4, :4].astype(int).tolist() == [[0, 0, 0, 1]] * 3 + [[1, 1, 1, 0]]
    assert left_in[4, 5]


@pytest.mark.parametrize("name", ["cross_encounter", "cross_site"])
def test_the_animals_that_may_have_a_match_of_one_flank(case, name):
    labels = case[0].assign(identity=np.arange(40) // 3)
    protocol, who, side = protocols(labels)[name], labels["identity"], labels["side"]
    pairs = np.argwhere(~np.asarray(protocol.exclude))
    expected = {who[q] for q, g in pairs if who[q] == who[g] and not apart(side, q, g)}
    assert protocol.same_flank_animals(side) == len(expected)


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
