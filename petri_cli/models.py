"""Commands about models: training them, looking at them, and choosing the champion."""

import getpass
from dataclasses import asdict
from typing import Annotated

import typer

from petri_cli.output import AsJson, print_account, print_rows
from petri_cli.photos import score_waiting
from petri_core import tasks
from petri_core.errors import PetriError

app = typer.Typer()

Task = Annotated[
    tasks.Task,
    typer.Option(help="classify labels plates; dish finds the dish; count counts colonies."),
]
Models = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME", help="Repeat it for several.")
]
Reason = Annotated[str, typer.Option(help="Why, for the history.")]


@app.command()
def retrain(
    task: Task = "classify",
    models: Models = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Do not continue from the last version.")
    ] = False,
    every_night: Annotated[
        bool, typer.Option("--every-night", help="Keep this choice of models for every night.")
    ] = False,
) -> None:
    """Run the nightly job now, and wait for it."""
    from petri_core.lab import open_lab
    from petri_flows.night import retrain_now

    print_account(retrain_now(open_lab(), task, models or [], from_scratch, every_night))


@app.command()
def crossval(
    task: Task = "classify",
    models: Models = None,
    folds: Annotated[int, typer.Option(min=2)] = 4,
    repeats: Annotated[
        int | None, typer.Option(min=1, help="[default: 8 for probes alone, else 2]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure models on repeated folds by plate, storing no model."""
    from petri_core.candidates import crossval
    from petri_core.candidates.cards import has_card
    from petri_core.candidates.lineup import choose
    from petri_core.candidates.usual import usual_models
    from petri_core.intake.catalogue import take_in
    from petri_core.lab import open_lab
    from petri_core.review.joining import join_same_dishes

    lab = open_lab()
    names = choose(lab.settings, task, models or usual_models(lab, task), card=has_card())
    take_in(lab)
    join_same_dishes(lab)
    results = crossval.crossval(lab, task, names, folds=folds, repeats=repeats)
    if all(result.problem for result in results):
        raise PetriError(" ".join(dict.fromkeys(result.problem or "" for result in results)))
    print_rows(map(asdict, results), list(asdict(results[0])), as_json)


@app.command()
def status() -> None:
    """Show the champion, the last night, and what needs a person."""
    from petri_core.lab import open_lab
    from petri_core.reports import status

    print_account(status.status(open_lab()))


@app.command("models")
def list_models(as_json: AsJson = False) -> None:
    """List the stored models, newest first."""
    from petri_core.lab import open_lab
    from petri_core.reports.status import model_rows

    rows = model_rows(open_lab())
    for row in rows:
        states = ("is_champion", "pinned", "withdrawn", "damaged")
        row["state"] = ", ".join(state.removeprefix("is_") for state in states if row[state])
    columns = [
        "version",
        "task",
        "trained_at",
        "validation",
        "held_out",
        "held_out_plates",
        "state",
    ]
    print_rows(rows, columns, as_json)


@app.command()
def promote(
    version: str,
    pin: Annotated[bool, typer.Option("--pin", help="Stop nights from replacing it.")] = False,
    reason: Reason = "",
) -> None:
    """Make a stored model the champion, without comparing it."""
    from petri_core.lab import open_lab
    from petri_core.promotion import registry

    lab = open_lab()
    print(registry.promote(lab, version, by=getpass.getuser(), reason=reason, pin=pin).reason)
    score_waiting()


@app.command()
def rollback(task: Task = "classify", reason: Reason = "") -> None:
    """Withdraw the champion, and restore and pin the one before."""
    from petri_core.lab import open_lab
    from petri_core.promotion import registry

    print(registry.rollback(open_lab(), task, by=getpass.getuser(), reason=reason).reason)
    score_waiting()


@app.command()
def pin(task: Task = "classify", reason: Reason = "") -> None:
    """Stop nights from replacing the champion."""
    _set_pin(task, True, reason)


@app.command()
def unpin(task: Task = "classify", reason: Reason = "") -> None:
    """Let nights replace the champion again."""
    _set_pin(task, False, reason)


def _set_pin(task: str, pinned: bool, reason: str) -> None:
    from petri_core.lab import open_lab
    from petri_core.promotion.registry import set_pin

    print(set_pin(open_lab(), task, pinned, by=getpass.getuser(), reason=reason).reason)
