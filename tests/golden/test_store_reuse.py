"""The store is keyed on what a step is given and on its version, and not on the package's source."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from golden.fill_store import prepare
from golden.fingerprints import PACKAGE

from jaguar_utils.runtime import store

SUBFOLDERS = {
    *("detections", "digests", "features", "figures", "fills", "frame-stats", "frames", "layouts", "masks", "matches"),
    *("shapes", "simulated", "overviews", "thumbnails", "trained", "untrained", "views", "vocabularies"),
    *("appearance", "blurs", "facing", "light", "tokens", "weights"),
}


def stored_files():
    """Each file with what changes when it is written again."""
    found = {file.relative_to(store.root()): file.stat() for file in store.root().rglob("*") if file.is_file()}
    return {file: (status.st_ino, status.st_mtime_ns) for file, status in found.items()}


def fill_store(package, inputs):
    """Run the work with this copy of the package, and return the names of its models."""
    path = os.pathsep.join(map(str, (package.parent, Path(__file__).parents[1])))
    command = [sys.executable, "-P", "-m", "golden.fill_store", inputs]
    ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    said = json.loads(ended.stdout.splitlines()[-1])
    assert Path(said["package"]) == package
    return said["models"]


def rewrite(file, pattern, replacement):
    text, found = re.subn(pattern, replacement, file.read_text(encoding="utf-8"), flags=re.MULTILINE)
    assert found == 1
    file.write_text(text, encoding="utf-8")


@pytest.mark.slow
def test_a_statement_in_every_module_recomputes_nothing_and_a_new_version_only_its_own_step(tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    prepare(inputs)
    fill_store(PACKAGE, inputs)
    before = stored_files()
    assert {file.parts[0] for file in before} == SUBFOLDERS

    copy = shutil.copytree(PACKAGE, tmp_path / "copy" / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    copy.with_name("book").symlink_to(PACKAGE.with_name("book"))
    for file in copy.rglob("*.py"):
        with file.open("a", encoding="utf-8") as module:
            module.write("\nADDED = 1\n")
    record = '"added": NetworkSpec("a new network", "some/where", "MIT", Recipe("timm", "resnet34")),'
    rewrite(copy / "models/registry.py", r"^MODELS\b.*\{$", rf"\g<0>\n    {record}")
    assert "added" in fill_store(copy, inputs)
    assert stored_files() == before

    rewrite(copy / "imaging/diffusion.py", r'Step\("diffusion", \d+', r"\g<0> + 1")
    fill_store(copy, inputs)
    assert [file.parts[0] for file, _ in stored_files().items() - before.items()] == ["fills"]
