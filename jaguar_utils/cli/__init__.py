"""The `jaguar` command: one file for each subcommand."""

from jaguar_utils.cli.app import main

__all__ = ["main"]
