"""The command that opens a retrain's report."""

import os
import sys
import tempfile
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from petri_cli.models import Task
from petri_core.errors import PetriError

app = typer.Typer()


@app.command()
def report(
    task: Task = "classify",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save it there, and open no browser.")
    ] = None,
) -> None:
    """Open the last retrain's report in a browser."""
    from petri_core.lab import open_lab
    from petri_core.reports.page.shelf import newest_report
    from petri_core.settings import home

    lab = open_lab()
    if (key := newest_report(lab, task)) is None:
        option = f" --task {task}" * (task != "classify")
        turn_on = "" if lab.settings.report else " with the setting `report` on"
        raise PetriError(f"There is no report yet. Run `petri retrain{option}`{turn_on}.")
    # In a container the home is read-only.
    folder = home() if out or os.access(home(), os.W_OK) else Path(tempfile.mkdtemp())
    path = (out or folder / f"report-{task}.html").absolute()
    if path.is_dir():
        path /= key.rpartition("/")[2]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lab.bucket.read(key))
    if out:
        print(f"Saved the report as {path}.")
    elif _has_screen() and webbrowser.open(path.as_uri()):
        print(f"Opened {path}.")
    else:
        print(f"There is no browser here. The report is {path}, and {key} in the bucket.")


def _has_screen() -> bool:
    """Without one, Python would start a text browser, which shows none of the figures."""
    told = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return told or sys.platform in ("darwin", "win32")
