"""The fixture `no_kernel`, for the tests that execute chapters."""

import warnings

import pytest
from nbformat.v4 import new_output
from papermill.engines import NBClientEngine


@pytest.fixture
def no_kernel(monkeypatch):
    """papermill runs the cells in this process, which has imported the libraries already. All else is as usual.

    As in a kernel, what a cell displays, warns of or raises becomes its output.
    """
    outputs = []

    def display(data, raw, metadata=None):
        outputs.append(new_output("display_data", data, metadata=metadata or {}))

    def execute(manager, kernel_name, **_):
        names = {"__name__": "__main__"}
        for number, cell in enumerate((cell for cell in manager.nb.cells if cell.cell_type == "code"), start=1):
            failure = None
            with warnings.catch_warnings(record=True) as warned:
                try:
                    exec(compile(cell.source, f"In [{number}]", "exec"), names)
                except (Exception, SystemExit) as error:
                    failure = new_output("error", ename=type(error).__name__, evalue=str(error), traceback=[])
            outputs.extend(new_output("stream", name="stderr", text=f"Warning: {each.message}") for each in warned)
            cell.execution_count, cell.outputs = number, [*outputs, *filter(None, [failure])]
            outputs.clear()
            if failure:
                return

    for module in ("page", "umap_explorer"):
        monkeypatch.setattr(f"jaguar_utils.present.{module}.display", display)
    monkeypatch.setattr(NBClientEngine, "execute_managed_notebook", execute)
