import nbformat
import pytest

from jaguar_utils.book import chapters
from jaguar_utils.runtime.parallel import cores

COUNT_THREADS = """
import threading
import time

from jaguar_utils.runtime.parallel import in_parallel

def work(_):
    time.sleep(0.01)
    return threading.get_ident()

print(len(set(in_parallel(work, range(200), "Counting"))))
"""


@pytest.mark.parametrize("threads", [1, None])
def test_a_chapter_uses_its_share_of_the_cores_or_alone_all_of_them(tmp_path, threads):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(COUNT_THREADS)])
    notebook.metadata.language_info = {"name": "python"}
    file = tmp_path / "count.ipynb"
    nbformat.write(notebook, file)
    executed = chapters.execute(file, {}, chapters.results_in(tmp_path / "out", file), threads)
    [printed] = executed.cells[0].outputs
    assert int(printed.text) == (threads or cores())
