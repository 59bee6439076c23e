"""Find a chapter, check its parameters, execute it with papermill, and collect its tables."""

import ast
import os
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from pydantic import TypeAdapter, ValidationError
from sphinx_external_toc.parsing import parse_toc_yaml
from traitlets import default

from jaguar_utils.auditing import preflight
from jaguar_utils.book import forecast
from jaguar_utils.present.templating import METADATA
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import WORK_IS_KEPT, ChapterError, UserError, choices
from jaguar_utils.runtime.files import check_writable, project, read_text, write_together
from jaguar_utils.study.loading import STUDIES, load_study, study_file
from jaguar_utils.study.settings import Study

# By itself, glibc hands each large array back to the system, and the next layer or picture must fault it in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20)}
WOULD_BE_LOST = "is not as an earlier run left it, and would be lost. Move it, or choose another --out."
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "NUMBA_NUM_THREADS")


def default_study(configured: str | None = None) -> str:
    """`JAGUAR_STUDY`, which is relative to the working folder, or else the one that `_config.yml` names beside it."""
    if chosen := os.environ.get("JAGUAR_STUDY"):
        return chosen
    folder = project()
    if configured is None:
        sphinx = yaml.safe_load(read_text(folder / "_config.yml")).get("sphinx") or {}
        configured = str((sphinx.get("config") or {}).get("jaguar_study", "demo"))
    return str(folder / configured) if (folder / configured).is_file() else configured


def declared_parameters(notebook: Path) -> dict[str, Any]:
    """The names and defaults in the cell tagged `parameters`."""
    cells = [cell for cell in nbformat.read(notebook, 4).cells if "parameters" in cell.metadata.get("tags", ())]
    defaults = {}
    try:
        for statement in ast.parse(cells[0].source if cells else "").body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    defaults[name] = ast.literal_eval(value)
                case _:
                    raise ValueError(ast.unparse(statement))
    except (SyntaxError, ValueError):
        why = "A value that is computed there would not change when a parameter does"
        raise UserError(f"{notebook}: the parameters cell may hold only `name = literal` lines. {why}.") from None
    if "study" not in defaults:
        raise UserError(f'{notebook}: needs a cell tagged `parameters` with the line `study = "demo"`.')
    return defaults


def _parse_like(default: Any, name: str, text: str) -> Any:
    """A parameter of the chapter's own takes the type of its default."""
    try:
        value = text if isinstance(default, str | int | float) else yaml.safe_load(text)
        return value if default is None else TypeAdapter(type(default)).validate_python(value)
    except (ValidationError, yaml.YAMLError):
        raise UserError(f"Parameter: {name} is {text!r}, but it should be a value like {default!r}.") from None


def resolve_parameters(notebook: Path, study: str, given: Mapping[str, str]) -> tuple[Study, dict[str, Any]]:
    """The study as this chapter will see it, and the typed values to inject."""
    defaults = declared_parameters(notebook)
    for name in given.keys() - defaults.keys():
        raise UserError(f"The chapter {notebook.stem} has no parameter {name!r}. {choices(name, defaults)}")
    file = study_file(given.get("study", study))
    overrides = {name: given.get(name, value) for name, value in defaults.items() if name in Study.model_fields}
    settings = load_study(file, **overrides)
    typed = settings.model_dump(mode="json")
    values = {
        name: typed[name] if name in typed else _parse_like(defaults[name], name, text) for name, text in given.items()
    }
    return settings, values | {"study": file.stem if file.parent == STUDIES else str(file)}


class ThisInterpreter(AsyncKernelManager):
    """Starts the running Python, whichever environment the user's `python3` kernel points at."""

    threads: int | None = None  # two kernels that each used every core would spend half their time waiting

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        limits = dict.fromkeys(THREAD_LIMITS, str(self.threads)) if self.threads else {}
        await super().start_kernel(**{"env": KEEP_MEMORY | limits | dict(os.environ)} | options)

    @default("kernel_spec_manager")
    def _no_installed_kernels(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])

    @default("transport_encryption")
    def _encrypted_where_possible(self) -> str:
        return "auto" if zmq.has("curve") else "disabled"


def notebooks() -> dict[str, Path]:
    return {file.stem: file for file in sorted((project() / "notebooks").glob("*.ipynb"))}


def listed() -> dict[str, Path]:
    """The notebooks that are in the table of contents, in its order. A scratch copy beside them is not."""
    known, pages = notebooks(), parse_toc_yaml(project() / "book" / "_toc.yml")
    names = (page.removeprefix("chapters/").removesuffix(".ipynb") for page in pages if page.startswith("chapters/"))
    return {name: known[name] for name in names if name in known}


def _continuation(notebook: Path) -> str | None:
    """A chapter that was split names its second part in its metadata. `run` gives the tables of both."""
    return nbformat.read(notebook, 4).metadata.get(METADATA, {}).get("continued_in")


def find(chapter: str) -> Path:
    """The notebook with this name, or the only one whose name contains it. The book's own chapters come first."""

    def plain(name: str) -> str:
        return name.casefold().replace("-", "_")

    known, wanted = notebooks(), plain(Path(chapter).name.removesuffix(".ipynb"))
    matching = [name for name in known if wanted in plain(name)]
    in_book = sorted(listed().keys() & matching)
    second_parts = {_continuation(known[name]) for name in listed()}
    exact, first_parts = [n for n in matching if plain(n) == wanted], [n for n in in_book if n not in second_parts]
    found = exact or first_parts or in_book or matching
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


def _cut_at_stop(executed: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Remove what follows a `page.stop`. papermill takes that for a success, but leaves its traceback."""
    for index, cell in enumerate(executed.cells):
        if any(output.get("ename") == "SystemExit" for output in cell.get("outputs", ())):
            cell.outputs = [output for output in cell.outputs if output.output_type == "display_data"]
            executed.cells = executed.cells[: index + 1]
            break
    return executed


def _sources(executed: nbformat.NotebookNode) -> str:
    return store.digest([cell.source for cell in executed.cells])


def _signed(executed: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Record a digest of the cells, so that a later run can tell whether the user has edited them."""
    executed.metadata.setdefault(METADATA, {})["cells"] = _sources(executed)
    return executed


def execute(
    notebook: Path, values: Mapping[str, Any], target: Path, threads: int | None = None
) -> nbformat.NotebookNode:
    """Run the notebook. Only if a cell fails is it written to `target`, which then shows how far it got."""
    with tempfile.TemporaryDirectory() as scratch:
        temporary = Path(scratch, target.name)
        try:
            executed = papermill.execute_notebook(
                # papermill fills in {placeholders} in paths.
                *(str(path).replace("{", "{{").replace("}", "}}") for path in (notebook, temporary)),
                parameters=dict(values),
                kernel_name="python3",
                kernel_manager_class=type("Kernel", (ThisInterpreter,), {"threads": threads}),
                # Stopping a kernel interrupts it first, which it may log as an error. A cell's errors come another way.
                extra_arguments=["--IPKernelApp.log_level=CRITICAL", f"--IPKernelApp.extra_extensions={__package__}"],
                progress_bar=False,
                stderr_file=sys.stderr,
                request_save_on_cell_execute=False,
            )
            return _signed(_cut_at_stop(executed))
        except papermill.PapermillExecutionError as error:
            write_together({target: nbformat.writes(_signed(nbformat.read(temporary, 4)))})
            failure: Exception = UserError(error.evalue)
            if error.ename != UserError.__name__:
                where = f"The chapter {notebook.stem} failed in cell In [{error.exec_count}]"
                failure = ChapterError(f"{where}: {error.ename}: {error.evalue}\nThe traceback is in {target}.")
        except DeadKernelError:
            raise ChapterError(f"The chapter {notebook.stem} lost its kernel. It may have run out of memory.") from None
    raise failure


def _table_files(executed: nbformat.NotebookNode, prefix: Path) -> dict[Path, str]:
    records = (record for _, record in marked_outputs(executed, "table"))
    return {prefix.with_suffix(f".{record['table']}.csv"): record["csv"] for record in records}


def _holds(file: Path, *texts: str | None) -> bool:
    known = [text.replace("\r", "").encode() for text in texts if text is not None]
    return file.is_file() and file.read_bytes().replace(b"\r", b"") in known


def _earlier_run(target: Path) -> nbformat.NotebookNode:
    with suppress(OSError, ValueError, AttributeError, nbformat.ValidationError):
        executed = nbformat.read(target, 4)
        signature = executed.metadata.get(METADATA, {}).get("cells")  # which the first release did not record
        if "papermill" in executed.metadata and signature in (None, _sources(executed)):
            return executed
    raise UserError(f"{target} {WOULD_BE_LOST}")


def run(chapter: str, study: str, given: Mapping[str, str], out: Path) -> list[Path]:
    """Execute one chapter into `out`, and return the notebooks and the tables that were written."""
    notebook = find(chapter)
    settings, values = resolve_parameters(notebook, study, given)
    check_writable(out)
    preflight.require(settings, "photos", "checkpoints")  # the chapter itself checks whatever else it uses
    forecast.announce_chapter(settings, notebook)
    parts, first = {notebook: values}, out / notebook.name
    if second := notebooks().get(_continuation(notebook) or ""):
        parts[second] = {name: value for name, value in values.items() if name in declared_parameters(second)}
    earlier = {target: _earlier_run(target) for part in parts if (target := out / part.name).exists()}
    # A notebook holds its tables, so a file is known to be ours if it is the same as one of them.
    listed = [_table_files(done, prefix) for target, done in earlier.items() for prefix in (first, target)]
    ours = {file: text for tables in listed for file, text in tables.items()}

    def remove_earlier_tables(keeping: Collection[Path] = ()) -> None:
        for file in (file for file in ours if file not in keeping and _holds(file, ours[file])):
            file.unlink()

    try:
        executed = {out / part.name: execute(part, parts[part], out / part.name) for part in parts}
    except (UserError, ChapterError):
        if any(_earlier_run(target) != done for target, done in earlier.items()):  # it now shows the failure
            remove_earlier_tables()
        raise
    tables = {file: text for done in executed.values() for file, text in _table_files(done, first).items()}
    for file in (file for file in tables if file.exists() and not _holds(file, ours.get(file), tables[file])):
        raise UserError(f"{file} {WOULD_BE_LOST} {WORK_IS_KEPT}")
    write_together(tables | {target: nbformat.writes(done) + "\n" for target, done in executed.items()})
    remove_earlier_tables(keeping=tables)
    return [*executed, *tables]
