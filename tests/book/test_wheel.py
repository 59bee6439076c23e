import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from helpers import ROOT


@pytest.mark.slow
def test_the_wheel_carries_the_book_and_runs_a_chapter_outside_the_checkout(study, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    shipped = tmp_path / "site/jaguar_utils/_project"
    sources = [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("book/*.*"), *ROOT.glob("book/guide/**/*.*")]
    sources += ROOT.glob("results/*/*")
    for source in (*sources, ROOT / "book/_static/book.css", ROOT / "_config.yml", ROOT / "data_manifest.csv"):
        assert (shipped / source.relative_to(ROOT)).read_bytes() == source.read_bytes()
    assert not (shipped / "book/chapters").exists()

    code = "from jaguar_utils import cli; from jaguar_utils.runtime.files import project; print(project()); cli.main()"
    command = [sys.executable, "-c", code, "run", "data", "--study", study]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.splitlines()[0] == str(shipped)
    assert (tmp_path / "runs/data.summary.csv").exists()
