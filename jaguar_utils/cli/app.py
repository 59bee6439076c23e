"""The `jaguar` command. Each subcommand imports what it needs only when it runs, so that help comes at once."""

import io
import sys

import typer

from jaguar_utils.cli import (
    audit,
    check,
    explain,
    export,
    masks,
    models,
    new,
    run,
    simulate,
    split,
    store,
    submit,
    train,
)
from jaguar_utils.runtime.errors import exit_with_message
from jaguar_utils.runtime.parallel import sleep_when_idle

app = typer.Typer(
    help="Does an animal re-identification model read the coat or the scenery, and does it know left from right?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (check, audit, explain, export, split, new, train, run, simulate, masks, submit, models, store):
    # `run` parses its own options.
    settings = {"ignore_unknown_options": module is run}
    app.command(module.__name__.rpartition(".")[2], context_settings=settings)(module.command)


def main() -> None:
    sleep_when_idle()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal may be unable to show some characters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_with_message():
        try:
            app()
        except SystemExit as ended:  # Typer answers an interrupt with this status, and says nothing
            raise KeyboardInterrupt if ended.code == 130 else ended from None
