"""`jaguar run`."""

import argparse
from pathlib import Path
from typing import Annotated

import typer

CHAPTER = "A notebook's name or a unique part of it, then any of its parameters."


def command(
    words: Annotated[list[str], typer.Argument(metavar="CHAPTER [-p NAME VALUE]...", help=CHAPTER)],
    study: Annotated[str | None, typer.Option(help="A study's name or YAML file. By default, the book's.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the executed notebook and its tables.")] = Path("runs"),
    record: Annotated[bool, typer.Option("--record", help="Also replace the chapter's record in results/.")] = False,
) -> None:
    """Execute one chapter alone."""
    from jaguar_utils.book import chapters, running

    parser = argparse.ArgumentParser("jaguar run", add_help=False, allow_abbrev=False)
    parser.add_argument("chapter")
    # Typer has no option that both repeats and takes two values.
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    asked = parser.parse_args(words)
    files, summary = running.run(asked.chapter, study or chapters.default_study(), dict(asked.parameter), out, record)
    for file in files:
        print(f"Wrote {file}")
    print("Read the notebook too. It gives the limits of these tables, and explains any empty cell.")
    if summary:
        print(summary)
