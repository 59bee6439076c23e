"""Find the package's steps, reduce what each gives to a few numbers, and compare those with `recorded.json`.

Processors round differently, so arrays are compared within a tolerance. A random projection of the difference between
two arrays is about as large as the difference's norm. So a few projections show how far an array has moved.
"""

import gc
import json
import math
import os
import pkgutil
import re
import sys
import tempfile
import threading
import zlib
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import torch

import jaguar_utils
from jaguar_utils.runtime.store import Step

RECORDED = Path(__file__).with_name("recorded.json")
PACKAGE = Path(jaguar_utils.__file__).parent
PROJECTIONS = 4


def find_steps():
    """Every `Step` that the package makes when it is imported, including those inside records and closures."""
    for module in pkgutil.walk_packages(jaguar_utils.__path__, "jaguar_utils."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    return sorted((found for found in gc.get_objects() if type(found) is Step), key=lambda step: step.name)


def file_of(step):
    """Where the step's version is written: where its name is, or else where steps are given computed names."""
    sources = {file: file.read_text(encoding="utf-8") for file in sorted(PACKAGE.rglob("*.py"))}
    for pattern in (rf'Step\(\s*"{re.escape(step.name)}"', r"Step\(\s*\w"):
        if files := [file for file, text in sources.items() if re.search(pattern, text)]:
            return " or ".join(file.relative_to(PACKAGE.parent).as_posix() for file in files)
    return PACKAGE.name


def fingerprint(value):
    """A checksum of a text. Of an array: its shape, its norm, and its projections as shares of the norm."""
    if isinstance(value, str):
        return f"{zlib.crc32(value.encode()):08x}"
    array = np.asarray(value, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError("a sample must give finite numbers")
    flat, rng = array.ravel(), np.random.default_rng(0)
    norm = float(np.linalg.norm(flat))
    projections = [flat @ rng.uniform(-(3**0.5), 3**0.5, flat.size) / (norm or 1) for _ in range(PROJECTIONS)]
    return ["x".join(map(str, array.shape)), float(f"{norm:.7g}"), *(round(float(one), 6) for one in projections)]


def distance(old, new):
    """About the norm of the difference between two arrays, over their own norm. Infinite for another shape or text."""
    if old == new:
        return 0.0
    if isinstance(old, str) or isinstance(new, str) or old[0] != new[0]:
        return math.inf
    before, after = (norm * np.array(projections) for _, norm, *projections in (old, new))
    return max(abs(old[1] - new[1]), float(np.sqrt(np.mean((before - after) ** 2)))) / max(old[1], new[1])


@contextmanager
def same_on_every_processor():
    """Stop OpenCV and torchvision from choosing their methods by the processor. They would differ by grey levels."""

    def start_thread(*_):
        cv2.ipp.setUseIPP(False)  # each thread has its own setting
        sys.setprofile(None)

    optimised, profile = cv2.useOptimized(), threading.getprofile()
    cv2.setUseOptimized(False)
    threading.setprofile(start_thread)
    try:
        with mock.patch("torch.backends.cpu.get_cpu_capability", lambda: "AVX2"):
            yield
    finally:
        threading.setprofile(profile)
        cv2.setUseOptimized(optimised)


@contextmanager
def scratch_folder():
    """With an empty store in it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, JAGUAR_CACHE=f"{folder}/store"),
        torch.random.fork_rng(devices=[]),
    ):
        gc.freeze()  # loading a network collects garbage, which would otherwise take longer than the tiny network
        try:
            yield Path(folder)
        finally:
            gc.unfreeze()


def run_sample(step, sample):
    """The step's entry for `recorded.json`, and the tolerance of each of its parts."""
    parts, tolerances = {}, {}
    with scratch_folder() as folder, same_on_every_processor():
        for name, value, *own in sample.run(folder):
            assert name not in parts, f"the sample of {step.name!r} has two parts called {name!r}"
            parts[name], tolerances[name] = fingerprint(value), own[0] if own else sample.tolerance
    # Without what follows a plus, as in 2.1.0+cpu, which differs between installations of one release.
    libraries = {name: metadata.version(name).partition("+")[0] for name in sorted(step.libraries)}
    return {"version": step.version, "libraries": libraries, "parts": parts}, tolerances


def changed_parts(old, new, tolerances):
    """The parts that both entries have and that differ by more than their tolerance, in words."""
    shared = [name for name in new["parts"] if name in old["parts"]]
    moved = {name: distance(old["parts"][name], new["parts"][name]) for name in shared}
    return [
        name if math.isinf(size) else f"{name} (by {size:.2g}, and {tolerances[name]:g} is allowed)"
        for name, size in moved.items()
        if size > tolerances[name]
    ]


def changed_libraries(old, new):
    return [name for name, version in new["libraries"].items() if old["libraries"].get(name, version) != version]


def why_not_to_record(step, old, new, tolerances):
    """Why recording `new` would let users' stores serve an outdated result. Empty if it would not."""
    if old is None or new["version"] > old["version"]:
        return ""
    fix = f"Raise the version of {step.name!r} in {file_of(step)}"
    if new["version"] < old["version"]:
        return f"The version of {step.name!r} fell from {old['version']} to {new['version']}. {fix}, to a new number."
    if not (changed := changed_parts(old, new, tolerances)) or changed_libraries(old, new):
        return ""
    return (
        f"The result of {step.name!r} changed, but its version is still {step.version}. {fix}, then run `make golden`. "
        f"If you changed only its sample, delete its entry from {RECORDED.name} instead. Changed: {'; '.join(changed)}."
    )


def why_out_of_date(step, old, new, tolerances):
    """Why the recorded entry does not describe the step, and what to do. Empty if it does."""
    if why := why_not_to_record(step, old, new, tolerances):
        return why
    if old is None or old["version"] != new["version"]:
        return f"Version {step.version} of {step.name!r} is not recorded. Run `make golden`."
    if changed_parts(old, new, tolerances):
        libraries = ", ".join(changed_libraries(old, new))
        return f"The result of {step.name!r} changed, and so did the version of {libraries}. Run `make golden`."
    if others := sorted(old["parts"].keys() ^ new["parts"].keys()):
        return f"The sample of {step.name!r} gained or lost these parts: {', '.join(others)}. Run `make golden`."
    return ""


def read_recorded(file=RECORDED):
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}


def write_recorded(entries, file=RECORDED):
    """One line a part, so that a diff shows which parts changed."""
    text = json.dumps(dict(sorted(entries.items())), indent=1)
    text = re.sub(r"\[[^\]]*\]", lambda found: json.dumps(json.loads(found[0])), text)
    file.write_text(text + "\n", encoding="utf-8")
