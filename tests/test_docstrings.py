"""Every public name has a docstring that says what goes in and what comes out, and an example that runs."""

import ast
import contextlib
import doctest
import inspect
import re
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from tiny_backbone import save_tiny_backbone
from tiny_sam import save_tiny_sam

import jaguar_utils
from helpers import ROOT, write_photos
from jaguar_utils import lab

PUBLIC = {name: getattr(lab, name) for name in lab.__all__}
PUBLIC |= {name: getattr(jaguar_utils, name) for name in jaguar_utils.__all__}
PUBLIC["replace"] = lab.load_study("demo").replace
STUDY = """
data: photos
models: thumbnail
resamples: 200
checkpoints: {sam-vit-base: sam}
training: {backbone: ./backbone, epochs: 2, copies: 1}
"""


def written_docstring(thing):
    """From the source, since a dataclass that has none makes one up from its fields."""
    return ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]) or ""


def sections(docstring):
    return dict(re.findall(r"(?m)^(Parameters|Returns|Example):\n((?:    .*\n?)+)", docstring))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A folder with photos and a study, and the names that the examples may use. The API reference lists them."""
    folder = tmp_path_factory.mktemp("examples")
    write_photos(folder / "photos")
    save_tiny_backbone(folder / "backbone")
    save_tiny_sam(folder / "sam")
    (folder / "study.yml").write_text(STUDY)
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(folder):
        patch.setenv("JAGUAR_CACHE", str(folder / "store"))
        study = lab.load_study("study.yml")
        (model,), photos = lab.load_models(study), lab.open_photos(study)
        features = model.embed(lab.Pictures(photos, lab.variants(study)["foreground"]))
        names = {"np": np, "pd": pd, "study": study, "photos": photos, "identities": photos.identities, "model": model}
        names |= {"scores": model.score(features, features), "protocol": lab.protocols(photos.table)["cross_encounter"]}
        names |= {"frame": photos.frame(0), "split": lab.split_photos(study), "page": lab.Page(photos)}
        return folder, PUBLIC | names | {"table": jaguar_utils.audit("study.yml", "thumbnail")}


def test_a_dataclass_with_no_docstring_is_found_out():
    @dataclass
    class Bare:
        value: int

    assert Bare.__doc__ and not written_docstring(Bare)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_described(name):
    docstring, thing = written_docstring(PUBLIC[name]), PUBLIC[name]
    assert re.match(r".{10,}[.?]\n\n", docstring), "the first line is a sentence of its own"
    found = sections(docstring)
    described = re.findall(r"\w+", " ".join(re.findall(r"(?m)^    ([\w*, ]+):", found.get("Parameters", ""))))
    assert sorted(described) == sorted(inspect.signature(thing).parameters)
    assert "Returns" in found or inspect.isclass(thing) or inspect.signature(thing).return_annotation is None
    assert re.search(rf"\b{name}\b", found["Example"])
    assert re.search(rf"\b{name}\b", (ROOT / "book/guide/reference/api.md").read_text("utf-8"))


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs_and_prints_what_it_shows(name, workspace, monkeypatch):
    folder, names = workspace
    monkeypatch.chdir(folder)
    monkeypatch.setenv("JAGUAR_CACHE", str(folder / "store"))
    example = doctest.DocTestParser().get_doctest(written_docstring(PUBLIC[name]), dict(names), name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    assert (failed, attempted > 0) == (0, True)
