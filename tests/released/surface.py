"""Describe the public surface of whichever `jaguar_utils` is installed, in the form of `843fc51/surface.json`."""

import ast
import inspect
import json
import re

import numpy as np
from released.cases import PLACEHOLDER, succeed

import jaguar_utils
from jaguar_utils import lab

COMMANDS = (
    "check",
    "audit",
    "export",
    "split",
    "new",
    "train",
    "run",
    "simulate",
    "masks",
    "submit",
    "models",
    "store",
)
# What the released notebooks, guide and docstrings use or name. A study's settings are recorded with their defaults.
USED = {
    "study": "has_controls replace",
    "simulation": "replace",
    "training": "completed summary replace",
    "photos": (
        "study manifest table identities notes simulated has_pixels has_backgrounds has_plates inferred_encounters "
        "inferred_sides frame find segmented"
    ),
    "photos with plates": "plates",
    "manifest": "excluded",
    "frame": "rgb mask masked",
    "pictures": "photos digests",
    "page": "photos say conclude stop figure table published",
    "estimate": "value low high columns",
    "model": "name kind unit baseline embed score",
    "protocol": "name exclude chance queries flanks same_flank cross_flank opposite_flank",
    "donors": "own stranger near",
    "permutation_test": "observed null excess above_chance",
    "occlusion": "frame score falls area on_animal regions_on_animal",
    "spearman": "rho p low high draws degenerate",
    "inpainter": "name costly",
    "segmenter": "name prompt segment",
    "split": "known validation test notes sizes leaky",
    "run": "history validation_map model untrained",
    "records": "about verdicts identities runs",
}
PHOTO_COLUMNS = (
    "path identity mask side encounter site date bbox split name mask_source flags mask_agreement blank_background "
    "side_source encounter_source side_flag copy_of"
)


def parameters(function):
    """Each as [name, kind], or as [name, kind, repr of its default]."""
    return [
        [p.name, p.kind.name.lower(), *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    """The parameters of each. An alias, which the reference leaves out, is a name other than its function's own."""
    return {
        f"{module.__name__}.{name}": parameters(getattr(module, name))
        for module in (jaguar_utils, lab)
        for name in module.__all__
        if getattr(module, name).__name__ == name
    }


def _small_study(folder):
    """The segmenter's files are empty, since it is never run."""
    (folder / "sam").mkdir(exist_ok=True)
    for name in ("config.json", "model.safetensors", "preprocessor_config.json"):
        (folder / "sam" / name).touch()
    (folder / "objects.yml").write_text(
        "extends: small.yml\nmodels: thumbnail\ncheckpoints: {sam-vit-base: sam}\n"
        "training: {backbone: trained/backbone, epochs: 1, copies: 0}"
    )
    return lab.load_study(folder / "objects.yml")


def _scores(model, photos):
    features = model.embed(lab.Pictures(photos, lab.variants(photos.study)["foreground"]))
    return model.score(features, features)


def returned_objects(folder):
    """One of each object in `USED`, made as a notebook makes it."""
    study = _small_study(folder)
    (model,), photos, split = lab.load_models(study), lab.open_photos(study), lab.split_photos(study)
    protocol = lab.protocols(photos.table)["cross_encounter"]
    lines = (folder / "photos/manifest.csv").read_text().splitlines()
    rows = [f"{lines[0]},plate", *(f"{line},0-0-0.png" for line in lines[1:])]
    (folder / "photos/plates.csv").write_text("\n".join(rows))
    return {
        "study": study,
        "simulation": lab.load_study("demo").simulation,
        "training": study.training,
        "photos": photos,
        "photos with plates": lab.open_photos(lab.load_study(folder / "small.yml", data=folder / "photos/plates.csv")),
        "manifest": photos.manifest,
        "frame": photos.frame(0),
        "pictures": lab.Pictures(photos, lambda frame: frame.rgb),
        "page": lab.Page(photos),
        "estimate": lab.Estimate(0.5, 0.4, 0.6),
        "model": model,
        "protocol": protocol,
        "donors": lab.draw_donors(protocol),
        "permutation_test": lab.permutation_test(_scores(model, photos), protocol, permutations=10),
        "occlusion": lab.occlusion_map(model, photos, 0, 1, cells=2),
        "spearman": lab.spearman_bootstrap([1, 2, 3, 4, 5, 6], [2, 1, 4, 3, 6, 5], resamples=100),
        "inpainter": lab.load_inpainter(study),
        "segmenter": lab.load_segmenter(study),
        "split": split,
        "run": lab.train(split),
        "records": lab.recorded_results(),
    }


def attributes(objects):
    """The parameters of each method in `USED`, and None for each other attribute. One that is missing is left out."""
    found = {
        f"{kind}.{name}": getattr(objects[kind], name)
        for kind, names in USED.items()
        for name in names.split()
        if hasattr(objects[kind], name)
    }
    return {name: parameters(value) if inspect.ismethod(value) else None for name, value in found.items()}


def keys(folder):
    """The columns of the tables that `lab` returns, and the keys of its dictionaries."""
    study = _small_study(folder)
    (model,), photos = lab.load_models(study), lab.open_photos(study)
    scores, identities, protocols = _scores(model, photos), photos.identities, lab.protocols(photos.table)
    strict = protocols["cross_encounter"]
    hashes = np.array([lab.perceptual_hash(photos.frame(index).rgb) for index in range(len(photos))])
    returned = {
        "photos.table": [name for name in photos.table if name in PHOTO_COLUMNS.split()],
        "protocol.flanks": strict.flanks(photos.table["side"]),
        "cmc_by_identity": lab.cmc_by_identity(scores, identities),
        "hard_cases": lab.hard_cases(scores, identities),
        "mirror_table": lab.mirror_table(scores, scores, identities),
        "near_duplicates": lab.near_duplicates([hashes], identities, 0.1),
        "planted_models": lab.planted_models(),
        "protocols": protocols,
        "data_summary": lab.data_summary(photos),
        "swap_table": lab.swap_table(scores, scores, strict, lab.draw_donors(strict)),
        "variants": lab.variants(study),
    }
    return {name: list(value) for name, value in returned.items()}


def settings(file):
    """Every setting of a study file, with those of `training` and `simulation` as `training.NAME`."""
    text = lab.load_study(file).model_dump_json().replace(file.parent.as_posix(), PLACEHOLDER)
    found = json.loads(text)
    for group in ("training", "simulation"):
        found |= {f"{group}.{name}": value for name, value in found[group].items()} if found[group] else {}
    return {name: value for name, value in found.items() if name not in ("training", "simulation") or value is None}


def default_settings(folder):
    (folder / "plain.yml").write_text("data: photos/manifest.csv")
    (folder / "dials.yml").write_text("data: photos/manifest.csv\nsimulation: {}")
    return settings(folder / "dials.yml") | settings(folder / "plain.yml")


def command(jaguar, name):
    """From its help: the number of required arguments, and each flag as [takes a value, is required, default]."""
    before, _, options = succeed(jaguar, name, "--help").partition("\nOptions:\n")
    found = {"arguments": before.count("[required]")}
    for entry in re.split(r"(?m)^  (?=-)", options)[1:]:
        words = re.split(r"  |\n", entry)[0].replace(",", " ").split()
        default = re.search(r"\[default: ([^;\]]+)", " ".join(entry.split()))
        facts = [not words[-1].startswith("-"), "required]" in entry, default and default[1]]
        found |= {word: facts for word in words if word.startswith("-")}
    return found


def listed_models(jaguar):
    """The first word of each line that has columns."""
    return re.findall(r"(?m)^([a-z][\w.-]*)  +\S", succeed(jaguar, "models"))


def notebook_parameters(file):
    cells = json.loads(file.read_bytes())["cells"]
    (source,) = ("".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ()))
    return {line.targets[0].id: ast.literal_eval(line.value) for line in ast.parse(source).body}


def documented_tables(guide):
    """The tables that each chapter writes, from the page on building the book."""
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", guide.read_text("utf-8"))
    return {chapter: re.findall(r"`(\w+)`", tables) for chapter, tables in rows}
