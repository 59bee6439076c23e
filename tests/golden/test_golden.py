"""The store reuses a step's results until its version changes. So a change of result needs a change of version."""

from dataclasses import replace

import numpy as np
import pytest
from golden import fingerprints
from golden.record import record
from golden.samples import SAMPLES, Sample, sample_for

from jaguar_utils.runtime.store import Step

STEPS = fingerprints.find_steps()
NAMES = [step.name for step in STEPS]


def why_out_of_date(step, sample, file=fingerprints.RECORDED):
    old = fingerprints.read_recorded(file).get(step.name)
    return fingerprints.why_out_of_date(step, old, *fingerprints.run_sample(step, sample))


@pytest.mark.parametrize("step", STEPS, ids=NAMES)
def test_a_step_gives_what_was_recorded_for_its_version(step):
    if why := why_out_of_date(step, sample_for(step)):
        pytest.fail(why, pytrace=False)


def test_no_two_steps_share_a_name():
    assert sorted(set(NAMES)) == NAMES


def test_every_sample_and_every_entry_has_its_step():
    assert set(SAMPLES) <= set(NAMES), "Delete the sample of a step that is gone."
    assert set(fingerprints.read_recorded()) <= set(NAMES), "A recorded step is gone. Run `make golden`."


def test_a_step_with_no_sample_is_refused():
    with pytest.raises(LookupError, match="'new' has no sample"):
        sample_for(Step("new", 1))


@pytest.mark.parametrize(("name", "file"), [("telea", "imaging/inpaint.py"), ("thumbnail", "models/registry.py")])
def test_the_file_that_holds_a_version_is_found(name, file):
    assert fingerprints.file_of(STEPS[NAMES.index(name)]) == f"jaguar_utils/{file}"


VALUES = np.random.default_rng(1).random((20, 30))


def giving(values=VALUES, text="text", **others):
    return Sample(lambda folder: {"values": values, "text": text, **others}.items(), tolerance=1e-4)


@pytest.fixture
def recorded(tmp_path):
    """A step, and a file in which its second version is recorded."""
    step, file = Step("frames", 2, ("numpy",)), tmp_path / "recorded.json"
    assert "is not recorded" in why_out_of_date(step, giving(), file)
    assert not record({step: giving()}, ["frames"], file)
    return step, file


@pytest.mark.parametrize(
    "changed",
    [giving(VALUES * 1.001), giving(VALUES[::-1]), giving(VALUES.reshape(30, 20)), giving(0 * VALUES), giving(text="")],
    ids=["scaled", "reordered", "reshaped", "blank", "text"],
)
def test_a_changed_result_fails_and_is_not_recorded_until_its_version_is_raised(recorded, changed):
    step, file = recorded
    before, why = file.read_text(), why_out_of_date(step, changed, file)
    assert "Raise the version of 'frames' in jaguar_utils/photos/decoding.py, then run `make golden`" in why
    assert (record({step: changed}, ["frames"], file), file.read_text()) == ([why], before)
    assert "fell from 2 to 1" in record({replace(step, version=1): changed}, ["frames"], file)[0]

    raised = replace(step, version=3)
    assert why_out_of_date(raised, changed, file) == "Version 3 of 'frames' is not recorded. Run `make golden`."
    assert not record({raised: changed}, ["frames"], file)
    assert not why_out_of_date(raised, changed, file)


def test_a_change_that_comes_with_another_library_version_is_recorded(recorded, monkeypatch):
    step, file = recorded
    monkeypatch.setattr(fingerprints.metadata, "version", lambda name: "0.1")
    assert not why_out_of_date(step, giving(), file)
    assert "so did the version of numpy. Run `make golden`" in why_out_of_date(step, giving(-VALUES), file)
    assert not record({step: giving(-VALUES)}, ["frames"], file)
    assert not why_out_of_date(step, giving(-VALUES), file)


def test_rounding_passes_and_a_new_part_is_recorded_beside_the_first_numbers(recorded):
    step, file = recorded
    before, rounded = fingerprints.read_recorded(file)["frames"]["parts"], VALUES * (1 + 2e-5)
    assert not why_out_of_date(step, giving(rounded), file)
    assert "gained or lost these parts: more" in why_out_of_date(step, giving(rounded, more="text"), file)
    assert not record({step: giving(rounded, more="text")}, ["frames"], file)
    assert fingerprints.read_recorded(file)["frames"]["parts"] == before | {"more": before["text"]}
