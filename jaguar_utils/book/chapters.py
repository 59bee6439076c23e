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

from jaguar_utils.book import kernel
from jaguar_utils.present.templating import METADATA
from jaguar_utils.runtime.errors import ChapterError, UserError, choices
from jaguar_utils.runtime.files import project, read_text
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.runtime.results import Results
from jaguar_utils.study.loading import STUDIES, load_study, study_file
from jaguar_utils.study.settings import Study

FIGURES = "figures"  # the folder beside the book's executed chapters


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


def without_records(notebook: Path) -> NotebookNode:
    """The chapter without the cells that show its records."""
    chapter = nbformat.read(notebook, 4)
    chapter.cells = [cell for cell in chapter.cells if "recorded" not in cell.metadata.get("tags", ())]
    return chapter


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


def output_cell(title: str, output: NotebookNode) -> NotebookNode:
    """A cell that shows only this output. It has a hidden comment, since MyST-NB drops a cell with no source."""
    return nbformat.v4.new_code_cell(f"# {title}", metadata={"tags": ["remove-input"]}, outputs=[output])


def _cut_at_stop(executed: NotebookNode) -> None:
    """Remove what follows a `page.stop`. papermill takes that for a success, but leaves its traceback."""
    for index, cell in enumerate(executed.cells):
        if any(output.get("ename") == "SystemExit" for output in cell.get("outputs", ())):
            cell.outputs = [output for output in cell.outputs if output.output_type == "display_data"]
            del executed.cells[index + 1 :]


def results_in(folder: Path, notebook: Path) -> Results:
    """What earlier runs of the chapter left. If their list is missing, the executed notebook shows what that was."""
    results = Results(folder, notebook.stem)
    with suppress(OSError, ValueError, KeyError, AttributeError, nbformat.ValidationError):
        if (
            not results.list_file.exists()
            and METADATA in (earlier := nbformat.read(folder / notebook.name, 4)).metadata
        ):
            figures = [f"{FIGURES}/{file.name}" for file in folder.glob(f"{FIGURES}/{notebook.stem}-*.png")]
            results = Results(folder, notebook.stem, [notebook.name, *table_files(earlier, notebook.stem), *figures])
    results.check([notebook.name])
    return results


def save(executed: NotebookNode, results: Results, files: Mapping[str, bytes]) -> list[Path]:
    """Put the notebook and these files in the place of the chapter's earlier results."""
    executed.metadata.setdefault(METADATA, {})  # which tells it from a source notebook
    files = {f"{results.run}.ipynb": f"{nbformat.writes(executed)}\n".encode(), **files}
    for issue in results.replace(files):
        announce(str(issue))
    return [results.folder / name for name in files]


def execute(notebook: Path, values: dict[str, Any], results: Results, threads: int | None = None) -> NotebookNode:
    """Run the notebook. Only if a cell fails is it saved, to show how far it got."""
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
            [target] = save(nbformat.read(temporary, 4), results, {})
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


def table_texts(executed: NotebookNode) -> dict[str, str]:
    """Each table that the notebook has computed, as CSV, by name. Those that it shows of a record are left out."""
    return {record["table"]: record["csv"] for _, record in page_records(executed, "table") if "study" not in record}


def table_files(executed: NotebookNode, chapter: str) -> dict[str, bytes]:
    """The same, by the name of its file."""
    return {f"{chapter}.{name}.csv": text.encode() for name, text in table_texts(executed).items()}
