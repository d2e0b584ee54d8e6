"""Commands about photos and their labels."""

import getpass
from pathlib import Path
from typing import Annotated, Literal

import typer

from petri_cli.output import AsJson, print_account, print_rows

app = typer.Typer()

Photos = Annotated[
    list[Path], typer.Argument(metavar="PHOTO...", help="Files, or folders of them.")
]
StoredPhoto = Annotated[str, typer.Argument(help="Its name, its path in the bucket, or its hash.")]


@app.command()
def add(
    area: Literal["labelled", "unlabelled", "outlines", "colonies"],
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    label: Annotated[str, typer.Option(help="The class of all these photos.")] = "",
) -> None:
    """Copy files, or a folder's contents, into the bucket."""
    from petri_core.intake.add import add_files
    from petri_core.intake.catalogue import take_in
    from petri_core.lab import open_lab
    from petri_core.reports.runs import adding_account

    lab = open_lab()
    added = add_files(lab, area, paths, label)
    print_account(adding_account(area, added, take_in(lab)))


@app.command("score")
def score_waiting(
    everything: Annotated[bool, typer.Option("--all", help="Score every photo again.")] = False,
) -> None:
    """Score the photos that are waiting under unlabelled/."""
    from petri_core.lab import open_lab
    from petri_core.scoring.round import score_round

    lab = open_lab()
    with lab.db.lock("score"):
        print_account(score_round(lab, everything))


@app.command()
def predict(photos: Photos, as_json: AsJson = False) -> None:
    """Run the champion on local photos, storing nothing."""
    from petri_core.lab import open_lab
    from petri_core.scoring import local

    columns = ["file", "label", "confidence", "needs_review", "review_reason", "problem"]
    print_rows(local.predict(open_lab(), photos), columns, as_json)


@app.command()
def crop(
    photos: Photos,
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    recipe: Literal["natural", "paper"] = "natural",
    as_json: AsJson = False,
) -> None:
    """Find the dish in local photos, and write it as a model sees it."""
    from petri_core.lab import open_lab
    from petri_core.scoring import local

    columns = ["file", "found", "box", "out", "problem"]
    print_rows(local.crop(open_lab(), photos, out, recipe), columns, as_json)


@app.command()
def correct(
    photo: StoredPhoto,
    label: str,
    new_class: Annotated[bool, typer.Option("--new-class", help="The class is a new one.")] = False,
) -> None:
    """Give a photo its right label."""
    from petri_core.intake.corrections import correct_label
    from petri_core.lab import open_lab

    print(correct_label(open_lab(), photo, label, new_class=new_class, by=getpass.getuser()))


@app.command()
def rename(
    old: str,
    new: str,
    merge: Annotated[
        bool, typer.Option("--merge", help="NEW is a class; make the two one.")
    ] = False,
) -> None:
    """Rename or merge a class, or confirm it by its own name."""
    from petri_core.intake.corrections import rename_class
    from petri_core.lab import open_lab

    print(rename_class(open_lab(), old, new, merge=merge))


@app.command()
def exclude(
    photo: StoredPhoto,
    undo: Annotated[bool, typer.Option("--undo", help="Let it back in.")] = False,
) -> None:
    """Leave a photo out of later training."""
    from petri_core.intake.corrections import set_excluded
    from petri_core.lab import open_lab

    print(set_excluded(open_lab(), photo, not undo))


@app.command()
def separate(
    photo: StoredPhoto,
    undo: Annotated[bool, typer.Option("--undo", help="Let it be joined again.")] = False,
) -> None:
    """Undo a photo's join with photos that looked like the same dish."""
    from petri_core.intake.corrections import set_apart
    from petri_core.lab import open_lab

    print(set_apart(open_lab(), photo, not undo))


@app.command()
def export(
    what: Literal["review", "predictions", "counts", "labels", "outlines"],
    out: Annotated[
        Path | None,
        typer.Option(
            help="review: .xlsx, or .json for Label Studio. outlines: a folder. "
            "The others: .xlsx or .csv."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most doubtful plates, or outlines.")] = 100,
) -> None:
    """Write plates to review, answers, counts, labels or outlines."""
    from petri_core.lab import open_lab
    from petri_core.reports import exports

    if what == "outlines":
        from petri_core.reports.outlines import export_outlines

        print(export_outlines(open_lab(), out or Path(what), limit))
    elif what == "review":
        print(exports.export_review(open_lab(), out or Path("review.xlsx"), limit))
    else:
        print(exports.export_table(open_lab(), what, out or Path(f"{what}.xlsx")))
