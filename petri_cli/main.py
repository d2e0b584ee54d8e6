"""Puts the commands together. Each imports what it needs when it runs, so that help is quick."""

import logging
import sys
from typing import Annotated

import typer

from petri_cli import counting, explain, models, photos, report, services, setup, upkeep
from petri_core.errors import PetriError, explained
from petri_core.startup import collect_seldom

app = typer.Typer(
    help="Keeps a microbiology lab's plate models current.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (photos, counting, models, report, explain, services, upkeep, setup):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"petri {version('petri')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show petri's version.")
    ] = False,
) -> None:
    pass


def run() -> None:
    collect_seldom()
    for package in ("petri_core", "petri_flows"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler(sys.stderr))
        logger.setLevel(logging.INFO)
        logger.propagate = False
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        app(prog_name="petri")
    except (PetriError, OSError) as error:
        sys.exit(f"Error: {explained(error)}")
