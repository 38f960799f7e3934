"""The `greedy` command. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc
import json
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from greedy_core.errors import InputError

from . import ranks, registry, team, train, use
from .errors import explain
from .progress import showing_progress

app = typer.Typer(
    help="Greedy layer-wise pretraining: train a stack one layer at a time, fine-tune it, and register it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (train, use, registry, team, ranks):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("greedy-pretrain"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Options that come before a command."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit 0 on success, 2 on bad input and 1 on anything else."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    _collect_less()
    try:
        with showing_progress():
            app(arguments, prog_name="greedy")
    except Exception as error:
        message = explain(error)
        if "--json" in arguments:
            print(json.dumps({"error": message or f"Greedy failed with {type(error).__name__}. See stderr."}))
        if message is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _collect_less() -> None:
    """Imports make a million objects that all stay, and the collector would walk them again and again, and at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
