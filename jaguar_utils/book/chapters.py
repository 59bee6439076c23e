"""Find a chapter, execute it with papermill, and collect its tables."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from sphinx_external_toc.parsing import parse_toc_yaml
from traitlets import default

from jaguar_utils import needs, paths, store
from jaguar_utils.book.parameters import resolve
from jaguar_utils.errors import ChapterError, UserError, choices
from jaguar_utils.present import METADATA

# By itself, glibc hands each large array back to the system, and the next layer or picture must fault it in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20)}


class ThisInterpreter(AsyncKernelManager):
    """Starts the running Python, whichever environment the user's `python3` kernel points at."""

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**{"env": KEEP_MEMORY | dict(os.environ)} | options)

    @default("kernel_spec_manager")
    def _no_installed_kernels(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])

    @default("transport_encryption")
    def _encrypted_where_possible(self) -> str:
        return "auto" if zmq.has("curve") else "disabled"


def notebooks() -> dict[str, Path]:
    return {file.stem: file for file in sorted((paths.project() / "notebooks").glob("*.ipynb"))}


def listed() -> dict[str, Path]:
    """The notebooks that are in the table of contents, in its order. A scratch copy beside them is not."""
    known, pages = notebooks(), parse_toc_yaml(paths.project() / "book" / "_toc.yml")
    names = (page.removeprefix("chapters/").removesuffix(".ipynb") for page in pages if page.startswith("chapters/"))
    return {name: known[name] for name in names if name in known}


def find(chapter: str) -> Path:
    """The notebook with this name, or the only one whose name holds it. The book's own chapters come first."""

    def plain(name: str) -> str:
        return name.casefold().replace("-", "_")

    known, wanted = notebooks(), plain(Path(chapter).name.removesuffix(".ipynb"))
    holding = [name for name in known if wanted in plain(name)]
    found = [name for name in holding if plain(name) == wanted] or sorted(listed().keys() & holding) or holding
    if len(found) != 1:
        problem = f"{chapter!r} fits several chapters." if found else f"There is no chapter {chapter!r}."
        raise UserError(f"{problem} {choices(wanted, found or known)}")
    return known[found[0]]


def marked_outputs(executed: nbformat.NotebookNode, key: str) -> Iterator[tuple[Any, Mapping[str, str]]]:
    """Each cell that showed a table or a figure through `Page`, with what `Page` recorded of it."""
    for cell in executed.cells:
        for output in cell.get("outputs", ()):
            if key in (record := output.get("metadata", {}).get(METADATA, {})):
                yield cell, record


def _up_to_any_stop(executed: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Without what follows a `page.stop`. papermill takes that for a success, but leaves its traceback."""
    for index, cell in enumerate(executed.cells):
        if any(output.get("ename") == "SystemExit" for output in cell.get("outputs", ())):
            cell.outputs = [output for output in cell.outputs if output.output_type == "display_data"]
            executed.cells = executed.cells[: index + 1]
            break
    return executed


def execute(notebook: Path, values: Mapping[str, Any], target: Path) -> nbformat.NotebookNode:
    """Run the notebook into `target`. If a cell fails, `target` shows how far it got."""
    with store.replacing(target) as temporary:
        try:
            executed = papermill.execute_notebook(
                # papermill fills in {placeholders} in paths.
                *(str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, temporary)),
                parameters=dict(values),
                kernel_name="python3",
                kernel_manager_class=ThisInterpreter,
                # Stopping a kernel interrupts it first, which it may log as an error. A cell's errors come another way.
                extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                progress_bar=False,
                stderr_file=sys.stderr,
                request_save_on_cell_execute=False,
            )
            nbformat.write(_up_to_any_stop(executed), temporary)
            return executed
        except papermill.PapermillExecutionError as error:
            failure: Exception = UserError(error.evalue)
            if error.ename != UserError.__name__:
                where = f"The chapter {notebook.stem} failed in cell In [{error.exec_count}]"
                failure = ChapterError(f"{where}: {error.ename}: {error.evalue}\nThe traceback is in {target}.")
        except DeadKernelError:
            raise ChapterError(f"The chapter {notebook.stem} lost its kernel, perhaps for want of memory.") from None
    raise failure


def _table_files(executed: nbformat.NotebookNode, target: Path) -> dict[Path, str]:
    return {
        target.with_suffix(f".{record['table']}.csv"): record["csv"] for _, record in marked_outputs(executed, "table")
    }


def run(chapter: str, study: str, given: Mapping[str, str], out: Path) -> list[Path]:
    """Execute one chapter into `out`, and return the notebook and the tables that were written."""
    notebook = find(chapter)
    settings, values = resolve(notebook, study, given)
    needs.require(settings, ["Photos", "Checkpoints"])  # the chapter itself checks whatever else it uses
    target = out / notebook.name
    earlier = nbformat.read(target, 4) if target.exists() else None
    if earlier and "papermill" not in earlier.metadata:
        raise UserError(f"{target} is not the result of an earlier run, and would be lost. Choose another --out.")
    try:
        tables = _table_files(execute(notebook, values, target), target)
    finally:
        # An earlier run's tables go when its notebook does, and an interrupt leaves both.
        if earlier and nbformat.read(target, 4) != earlier:
            for stale in _table_files(earlier, target):
                stale.unlink(missing_ok=True)
    store.write_together(tables)
    return [target, *tables]
