"""A program written against the guide of 843fc51 keeps working. Anything may be added, if it is optional."""

import shutil
from importlib import import_module

import pytest
from released import surface
from released.cases import FIRST, MERGED, OF_OLD_RECORDS, SECOND, recorded_surface, unpack

from helpers import ROOT

RELEASED = recorded_surface()
# The changelog says what to write in place of each.
REMOVED = ("dot_plot", "grouped_line_plot", "histogram", "histograms", "line_plot", "scatter_plot")
NEW_DEFAULTS = {"inpainter": "patches", "banner_top": "auto", "banner_bottom": "auto"}
FUNCTIONS = {name: old for name, old in RELEASED["functions"].items() if name.rpartition(".")[2] not in REMOVED}


def breaks(found, released):
    """The ways in which a call that fits the `released` parameters may fail, or mean something else, with `found`."""
    by_name = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(found)}
    problems = []
    for place, (name, kind, *default) in enumerate(released):
        if kind.startswith("var_"):
            if kind not in [other for _, other, *_ in found]:
                problems.append(f"*{name} is gone")
        elif name not in by_name:
            problems.append(f"{name} is gone")
        else:
            new_place, new_kind, new_default = by_name[name]
            if new_kind not in (kind, "positional_or_keyword") or (kind != "keyword_only" and new_place != place):
                problems.append(f"{name} has moved")
            if default and new_default != default:
                problems.append(f"{name} had the default {default[0]}")
    known = [name for name, *_ in released]
    added = [name for name, kind, *default in found if name not in known and not default and "var_" not in kind]
    return problems + [f"{name} is new and required" for name in added]


def assert_calls_fit(found, released):
    assert [name for name in released if name not in found] == []
    problems = {
        name: ["it is no method"] if found[name] is None else breaks(found[name], old)
        for name, old in released.items()
        if old is not None
    }
    assert {name: listed for name, listed in problems.items() if listed} == {}


def among(found, released):
    return {name: found[name] for name in released if name in found}


@pytest.mark.parametrize("module", ["jaguar_utils", "jaguar_utils.lab"])
def test_every_name_is_still_exported(module):
    names = {full.rpartition(".")[2] for full in FUNCTIONS if full.rpartition(".")[0] == module}
    imported = {}
    exec(f"from {module} import *", imported)
    assert names & set(import_module(module).__all__) & imported.keys() == names != set()


def test_functions_and_classes_take_the_same_arguments():
    assert_calls_fit(surface.public_names(), FUNCTIONS)


def test_returned_objects_keep_their_attributes_methods_and_columns(tmp_path):
    found = surface.attributes(surface.returned_objects(unpack(tmp_path, SECOND / "trained.tar.xz")))
    assert_calls_fit(found, RELEASED["attributes"])
    assert [name for name, old in RELEASED["attributes"].items() if old is None and found[name] is not None] == []
    keys = surface.keys(tmp_path)
    assert [(name, key) for name, old in RELEASED["keys"].items() for key in old if key not in keys[name]] == []


def test_settings_keep_their_defaults(tmp_path):
    assert among(surface.default_settings(tmp_path), RELEASED["defaults"]) == RELEASED["defaults"] | NEW_DEFAULTS


def test_a_study_with_every_setting_opens_with_the_same_values(tmp_path):
    found = surface.settings(shutil.copyfile(FIRST / "every-setting.yml", unpack(tmp_path) / "every-setting.yml"))
    assert among(found, RELEASED["every-setting.yml"]) == RELEASED["every-setting.yml"]


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_takes_the_same_arguments_and_flags(jaguar, name):
    found, released = surface.command(jaguar, name), dict(RELEASED["commands"][name])
    assert found.pop("arguments") == released.pop("arguments")
    assert released.keys() - found.keys() == set()
    for flag, (takes_value, required, default) in found.items():
        took_value, was_required, old_default = released.get(flag, (takes_value, False, None))
        assert takes_value == took_value, flag
        assert was_required or not required, flag
        assert old_default in (None, default), flag


def test_every_model_is_still_listed(jaguar):
    assert set(RELEASED["listed"]["models"]) - set(surface.listed_models(jaguar)) == set()


@pytest.mark.parametrize("chapter", sorted(RELEASED["notebooks"].keys() - {*MERGED, *OF_OLD_RECORDS}))
def test_a_chapter_keeps_its_parameters(chapter):
    released = RELEASED["notebooks"][chapter]
    if chapter == "inpainting":  # it has taken in `fills`, and that chapter's default
        released = released | {"models": None}
    assert among(surface.notebook_parameters(ROOT / f"notebooks/{chapter}.ipynb"), released) == released
