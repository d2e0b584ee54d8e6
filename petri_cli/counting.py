"""Commands that count colonies."""

from pathlib import Path
from typing import Annotated

import typer

from petri_cli.output import AsJson, print_rows
from petri_cli.photos import Photos

app = typer.Typer()


@app.command()
def count(
    photos: Photos,
    overlay: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each photo there, with what was counted marked."),
    ] = None,
    version: Annotated[
        str, typer.Option(help="A stored counter, as `petri models` lists it. [default: champion]")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Count the colonies on local photos, storing nothing. It needs no labels."""
    from petri_core.lab import open_lab
    from petri_core.scoring import local_counts

    rows = local_counts.count(open_lab(), photos, overlay, version)
    if not as_json:
        rows = (row | {"count": "too many"} if row["too_many"] else row for row in rows)
    columns = ["file", "count", "needs_review", "review_reason", "overlay", "problem"]
    print_rows(rows, columns, as_json)
