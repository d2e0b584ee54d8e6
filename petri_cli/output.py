"""Rows on stdout, as a table or as one JSON array."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from petri_core.errors import PetriError
from petri_core.reports.account import Account, aligned, figure

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON array.")]


def print_rows(rows: Iterable[dict[str, Any]], columns: Sequence[str], as_json: bool) -> None:
    """JSON has every field. A table has those of `columns` that are not empty throughout."""
    rows = list(rows)
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    shown = [column for column in columns if any(row[column] is not None for row in rows)]
    print(aligned(shown, [[_cell(row[column]) for column in shown] for row in rows]))


def print_account(account: Account) -> None:
    if account.failed:
        raise PetriError(account.headline)
    print(account.text())


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return figure(value) if isinstance(value, float) or value is None else str(value)
