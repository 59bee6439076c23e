"""`jaguar run`, on notebooks of a line or two. The tests without `no_kernel` start a real one."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest

from jaguar_utils.book import build, chapters, running
from jaguar_utils.book.chapters import declared_parameters, resolve_parameters
from jaguar_utils.curation.opening import open_photos
from jaguar_utils.runtime import devices
from jaguar_utils.runtime.errors import ChapterError, UserError

TABLE = """
import pandas as pd
from jaguar_utils import lab

lab.Page(lab.open_photos(lab.load_study(study))).table(pd.DataFrame({{"label": [label]}}), "{}", "A table.")
"""


@pytest.fixture
def plain_study(manifest):
    (file := manifest.with_name("plain.yml")).write_text(
        "data: manifest.csv\nmodels: thumbnail\nsegment_sample: 0\nmethods: []"
    )
    return file


def test_a_chapter_s_own_parameters_take_the_type_of_their_defaults(write_chapter):
    notebook = write_chapter('flip = True\nshare = 0.5\nlabel = "a"')
    values = resolve_parameters(notebook, "demo", {"flip": "false", "share": "1", "label": "007"})[1]
    assert values == {"study": "demo", "flip": False, "share": 1.0, "label": "007"}
    with pytest.raises(UserError, match="share is 'half'"):
        resolve_parameters(notebook, "demo", {"share": "half"})


def test_a_value_worked_out_in_the_parameters_cell_is_refused(write_chapter):
    with pytest.raises(UserError, match="literal"):
        declared_parameters(write_chapter("size = 2\narea = size * size"))


def test_a_chapter_runs_in_this_interpreter_whatever_python3_means_and_may_stop_early(
    write_chapter, jaguar, tmp_path, monkeypatch
):
    (tmp_path / "kernels/python3").mkdir(parents=True)
    other = {"argv": ["no-such-python"], "language": "python", "display_name": "another"}
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps(other))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    write_chapter('label = ""', "import jaguar_utils", "print(label)", "raise SystemExit(0)", "1 / 0")
    assert jaguar("run", "mine", "-p", "label", 'a"\\b')[0] == 0
    *_, printing, stopping = nbformat.read("runs/mine.ipynb", 4).cells
    assert printing.outputs[0].text == 'a"\\b\n'
    assert (stopping.source, stopping.outputs) == ("raise SystemExit(0)", [])


def test_a_kernel_has_no_sphinx_and_any_mistake_of_the_user_s_in_it_exits_2_with_its_message(write_chapter, jaguar):
    importing = "import sys\nfrom jaguar_utils.runtime.errors import UnknownModelError"
    write_chapter("", importing, "assert 'sphinx' not in sys.modules", "raise UnknownModelError('Row 7 is wrong.')")
    status, printed = jaguar("run", "mine")
    assert (status, "Row 7 is wrong." in printed, "Traceback" in printed) == (2, True, False)


def test_a_copy_of_a_chapter_can_be_run_and_does_not_hide_the_original(project):
    shutil.copy("notebooks/frozen_sweep.ipynb", "notebooks/frozen_sweep-Copy1.ipynb")
    found = [chapters.find(name).stem for name in ("sweep", "frozen_sweep-Copy1", "copy1")]
    assert found == ["frozen_sweep", "frozen_sweep-Copy1", "frozen_sweep-Copy1"]


def test_earlier_tables_outlast_an_interrupt_and_not_a_failed_run(
    write_chapter, jaguar, plain_study, monkeypatch, no_kernel
):
    write_chapter('label = "a"', TABLE.format("one"))
    assert jaguar("run", "mine", "--study", plain_study)[0] == 0
    before = {file: file.read_bytes() for file in Path("runs").iterdir()}
    assert Path("runs/mine.one.csv") in before
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("papermill.execute_notebook", Mock(side_effect=KeyboardInterrupt))
        running.run("mine", str(plain_study), {}, Path("runs"))
    assert {file: file.read_bytes() for file in Path("runs").iterdir()} == before
    plain_study.with_name("mask.png").unlink()
    assert jaguar("run", "mine", "--study", plain_study)[0] == 2
    assert not list(Path("runs").glob("*.csv"))


def test_a_run_replaces_and_removes_only_its_own_tables(write_chapter, jaguar, plain_study, no_kernel):
    write_chapter('label = "a"', TABLE.format("one"))
    Path("runs").mkdir()
    (theirs := Path("runs/mine.one.csv")).write_text("my own")
    status, said = jaguar("run", "mine", "--study", plain_study)
    assert (status, "would be lost" in said, [*Path("runs").iterdir()]) == (2, True, [theirs])
    theirs.unlink()
    assert [jaguar("run", "mine", "--study", plain_study, "-p", "label", label)[0] for label in "ab"] == [0, 0]
    theirs.write_text("edited")
    write_chapter('label = "a"', TABLE.format("two"))
    (notebook := Path("runs/mine.ipynb")).write_text(notebook.read_text().replace("# mine", "# My remarks"))
    assert jaguar("run", "mine", "--study", plain_study)[0] == 0
    assert sorted(file.name for file in Path("runs").glob("mine.*")) == ["mine.ipynb", "mine.two.csv"]
    assert Path("runs/earlier/mine-1/mine.one.csv").read_text() == "edited"
    assert "My remarks" in Path("runs/earlier/mine-1/mine.ipynb").read_text()


def test_without_its_list_an_earlier_run_is_known_by_its_notebook(write_chapter, jaguar, plain_study, no_kernel):
    for table in ("one", "two"):
        write_chapter('label = "a"', TABLE.format(table))
        assert jaguar("run", "mine", "--study", plain_study)[0] == 0
        Path("runs/.mine-files").unlink()
    assert {file.as_posix() for file in Path("runs").rglob("*.csv")} == {
        "runs/mine.two.csv",
        "runs/earlier/mine-1/mine.one.csv",
    }


def test_a_run_removes_the_table_that_its_chapter_no_longer_shows(write_chapter, jaguar, plain_study, no_kernel):
    for table in ("one", "two"):
        write_chapter('label = "a"', TABLE.format(table))
        assert jaguar("run", "mine", "--study", plain_study)[0] == 0
    assert [file.name for file in Path("runs").glob("*.csv")] == ["mine.two.csv"]


def test_the_build_s_own_process_holds_no_network_while_chapters_run(project, plain_study, monkeypatch):
    def opened(study):
        with devices.keep_loaded("segmenter", object):
            return open_photos(study)

    def execute(*_):
        raise ChapterError(len(devices._loaded))

    monkeypatch.setattr(build, "open_photos", opened)
    monkeypatch.setattr(chapters, "execute", execute)
    with pytest.raises(ChapterError, match="0"):
        build.execute_all(plain_study, project / "book/chapters")


def test_a_run_never_overwrites_a_source_notebook(project, jaguar):
    before = (project / "notebooks/data.ipynb").read_bytes()
    assert jaguar("run", "data", "--out", "notebooks")[0] == 2
    assert (project / "notebooks/data.ipynb").read_bytes() == before
