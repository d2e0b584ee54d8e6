"""Commands that count colonies."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from petri_cli.output import AsJson, print_rows
from petri_cli.photos import Photos
from petri_core.errors import PetriError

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


@app.command()
def study(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", help="Labelled as under colonies/, which is the default."
        ),
    ] = None,
    drawn: Annotated[
        int, typer.Option(min=0, max=100_000, help="Draw so many clusters instead.")
    ] = 0,
    epochs: Annotated[int | None, typer.Option(min=1, help="[default: the paper's 500]")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many splits.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Run the counting paper's studies of MicrobiaNet on segments."""
    if drawn and paths:
        raise PetriError("Give PATH or --drawn, not both.")
    from petri_core.candidates.study_sets import labs_segments, local_segments
    from petri_core.counting.studies import run_studies
    from petri_core.counting.study_rows import summarise
    from petri_core.lab import open_lab
    from petri_core.synthetic.clusters import draw_clusters

    if drawn:
        segments = draw_clusters(drawn, 0)
    else:
        segments = local_segments(paths) if paths else labs_segments(open_lab())
    rows = run_studies(segments, epochs=epochs, seeds=seeds)
    if as_json:
        print_rows(({"drawn": bool(drawn), **asdict(row)} for row in rows), [], as_json)
        return
    print(f"Validation scores on {len(segments):,} {'drawn clusters' if drawn else 'segments'}.")
    summaries = [asdict(summary) for summary in summarise(rows)]
    print_rows(summaries, list(summaries[0]), as_json)
    print("neighbouring: the share of errors that are one colony off.")
    print("paper_f1: the paper's own figure, on the MicrobIA set. It was not measured here.")
