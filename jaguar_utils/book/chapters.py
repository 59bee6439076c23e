"""Find a chapter, check its parameters, execute it with papermill, and collect its tables."""

import ast
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from pydantic import TypeAdapter, ValidationError
from sphinx_external_toc.parsing import parse_toc_yaml

from jaguar_utils.auditing import preflight
from jaguar_utils.book import forecast, kernel
from jaguar_utils.present.templating import METADATA
from jaguar_utils.runtime import store
from jaguar_utils.runtime.errors import WORK_IS_KEPT, ChapterError, UserError, choices
from jaguar_utils.runtime.files import check_writable, project, read_text, write_together
from jaguar_utils.study.loading import STUDIES, load_study, study_file
from jaguar_utils.study.settings import Study

WOULD_BE_LOST = "is not as an earlier run left it, and would be lost. Move it, or choose another --out."


def default_study(configured: str | None = None) -> str:
    """`JAGUAR_STUDY`, which is relative to the working folder, or else the one that `_config.yml` names beside it."""
    if chosen := os.environ.get("JAGUAR_STUDY"):
        return chosen
    if configured is None:
        match yaml.safe_load(read_text(project() / "_config.yml")):
            case {"sphinx": {"config": {"jaguar_study": name}}}:
                configured = str(name)
            case _:
                configured = "demo"
    file = project() / configured
    return str(file) if file.is_file() else configured


def notebooks() -> dict[str, Path]:
    return {file.stem: file for file in sorted(project().glob("notebooks/*.ipynb"))}


def listed() -> dict[str, Path]:
    """The notebooks that are in the table of contents, in its order. A scratch copy beside them is not."""
    known = notebooks()
    pages = parse_toc_yaml(project() / "book/_toc.yml")
    names = [page.removeprefix("chapters/").removesuffix(".ipynb") for page in pages if page.startswith("chapters/")]
    return {name: known[name] for name in names if name in known}


def _folded(name: str) -> str:
    return name.casefold().replace("-", "_")


def find(chapter: str) -> Path:
    """The notebook with this name, or the only one whose name contains it. The book's own chapters come first."""
    known = notebooks()
    wanted = _folded(Path(chapter).name.removesuffix(".ipynb"))
    containing = [name for name in known if wanted in _folded(name)]
    exact = [name for name in containing if wanted == _folded(name)]
    candidates = exact or sorted(listed().keys() & containing) or containing
    if not candidates:
        raise UserError(f"There is no chapter {chapter!r}. {choices(wanted, known)}")
    if len(candidates) > 1:
        raise UserError(f"{chapter!r} fits several chapters. {choices(wanted, candidates)}")
    return known[candidates[0]]


def declared_parameters(notebook: Path) -> dict[str, Any]:
    """The names and defaults in the cell tagged `parameters`."""
    cells = nbformat.read(notebook, 4).cells
    source = next((cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())), "")
    defaults = {}
    try:
        for statement in ast.parse(source).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]):
                    defaults[name] = ast.literal_eval(statement.value)
                case _:
                    raise ValueError
    except (SyntaxError, ValueError):
        raise UserError(
            f"{notebook}: the parameters cell may hold only `name = literal` lines. "
            "A value that is computed there would not change when a parameter does."
        ) from None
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
    file = study_file(given.get("study", study))
    overrides = {name: given.get(name, value) for name, value in defaults.items() if name in Study.model_fields}
    settings = load_study(file, **overrides)
    typed = settings.model_dump(mode="json")
    values = {}
    for name, text in given.items():
        if name not in defaults:
            raise UserError(f"The chapter {notebook.stem} has no parameter {name!r}. {choices(name, defaults)}")
        values[name] = typed[name] if name in typed else _parse_like(defaults[name], name, text)
    values["study"] = file.stem if file.parent == STUDIES else str(file)
    return settings, values


def page_records(executed: NotebookNode, key: str) -> Iterator[tuple[NotebookNode, Any]]:
    """Each output of which `Page` recorded this key, with that record. The keys are `table`, `alt` and `findings`."""
    for cell in executed.cells:
        for output in cell.get("outputs", ()):
            record = output.get("metadata", {}).get(METADATA, {})
            if key in record:
                yield output, record


def _cut_at_stop(executed: NotebookNode) -> None:
    """Remove what follows a `page.stop`. papermill takes that for a success, but leaves its traceback."""
    for index, cell in enumerate(executed.cells):
        if any(output.get("ename") == "SystemExit" for output in cell.get("outputs", ())):
            cell.outputs = [output for output in cell.outputs if output.output_type == "display_data"]
            del executed.cells[index + 1 :]


def _cells_digest(executed: NotebookNode) -> str:
    return store.digest([cell.source for cell in executed.cells])


def _signed(executed: NotebookNode) -> str:
    """The notebook's file, with a digest of its cells, so that a later run can tell whether the user has edited it."""
    executed.metadata[METADATA] = {"cells": _cells_digest(executed)}
    return nbformat.writes(executed) + "\n"


def execute(notebook: Path, values: dict[str, Any], target: Path, threads: int | None = None) -> NotebookNode:
    """Run the notebook. Only if a cell fails is it written to `target`, which then shows how far it got."""
    with tempfile.TemporaryDirectory() as scratch:
        temporary = Path(scratch, "executed.ipynb")
        try:
            executed = papermill.execute_notebook(
                str(notebook).replace("{", "{{").replace("}", "}}"),  # papermill fills in {placeholders} in a path
                temporary,
                parameters=values,
                kernel_name="python3",
                kernel_manager_class=kernel.manager_class(threads),
                extra_arguments=list(kernel.ARGUMENTS),
                progress_bar=False,
                stderr_file=sys.stderr,
                request_save_on_cell_execute=False,
            )
        except papermill.PapermillExecutionError as error:
            write_together({target: _signed(nbformat.read(temporary, 4))})
            if error.ename == UserError.__name__:
                raise UserError(error.evalue) from None
            raise ChapterError(
                f"The chapter {notebook.stem} failed in cell In [{error.exec_count}]: {error.ename}: {error.evalue}\n"
                f"The traceback is in {target}."
            ) from None
        except DeadKernelError:
            raise ChapterError(f"The chapter {notebook.stem} lost its kernel. It may have run out of memory.") from None
    _cut_at_stop(executed)
    return executed


def _tables(executed: NotebookNode, target: Path) -> dict[Path, str]:
    """The text of each table that the notebook shows, by its file beside `target`."""
    records = page_records(executed, "table")
    return {target.with_suffix(f".{record['table']}.csv"): record["csv"] for _, record in records}


def _earlier_tables(target: Path) -> dict[Path, str]:
    """The tables in the notebook that an earlier run left at `target`. Any other file there is an error."""
    if not target.exists():
        return {}
    with suppress(OSError, ValueError, AttributeError, KeyError, nbformat.ValidationError):
        executed = nbformat.read(target, 4)
        if executed.metadata[METADATA]["cells"] == _cells_digest(executed):
            return _tables(executed, target)
    raise UserError(f"{target} {WOULD_BE_LOST}")


def _unedited(tables: dict[Path, str]) -> set[Path]:
    """The files that hold exactly these tables, whatever their line endings."""
    return {
        file
        for file, text in tables.items()
        if file.is_file() and file.read_bytes().splitlines() == text.encode().splitlines()
    }


def run(chapter: str, study: str, given: Mapping[str, str], out: Path) -> list[Path]:
    """Execute one chapter into `out`, and return the notebook and the tables that were written.

    An earlier run's tables are replaced or removed, but never a file that the user has written or edited.
    """
    notebook = find(chapter)
    settings, values = resolve_parameters(notebook, study, given)
    check_writable(out)
    preflight.require(settings, "photos", "checkpoints")  # the chapter itself checks whatever else it uses
    forecast.announce_chapter(settings, notebook)
    target = out / notebook.name
    earlier = _earlier_tables(target)
    try:
        executed = execute(notebook, values, target)
    except (UserError, ChapterError):
        if _earlier_tables(target) != earlier:  # the notebook shows the failure in their place
            for file in _unedited(earlier):
                file.unlink()
        raise
    tables = _tables(executed, target)
    replaceable = _unedited(earlier) | _unedited(tables)
    for file in tables:
        if file.exists() and file not in replaceable:
            raise UserError(f"{file} {WOULD_BE_LOST} {WORK_IS_KEPT}")
    write_together(tables | {target: _signed(executed)})
    for file in replaceable - tables.keys():
        file.unlink()
    return [target, *tables]
