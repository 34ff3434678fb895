"""The `labkit` command: its subcommands, and errors without tracebacks."""

import io
import sys
from importlib import import_module

import click

from labkit.errors import LabkitError

COMMANDS = ["lab", "demo", "serve", "agent", "undo", "audit", "fetch", "doctor", "html", "record"]

cli = click.Group(
    "labkit",
    commands=[getattr(import_module(f"labkit.cli.{name}"), name) for name in COMMANDS],
    help="A lab on KV caching and context engineering. Start with: labkit lab",
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe may not take Chinese
    try:
        cli()
    except (LabkitError, OSError) as error:
        from labkit.cli.session.console import printable

        sys.exit(printable(f"Error: {error}"))  # it may quote a server or a file
