"""Writes sheets in which text stays text: a class named =1+1 is never a formula."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from petri_core.reports.account import one_line


def new_sheet(book: Workbook, title: str, columns: dict[str, int]) -> Any:
    """`columns` has each header's width in characters."""
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"
    header = cells(sheet, list(columns))
    for number, (cell, width) in enumerate(zip(header, columns.values(), strict=True), 1):
        cell.font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = width
    sheet.append(header)
    return sheet


def cells(sheet: Any, values: Sequence[Any]) -> list[Any]:
    row = [WriteOnlyCell(sheet, one_line(v) if isinstance(v, str) else v) for v in values]
    for cell, value in zip(row, values, strict=True):
        if isinstance(value, str):
            cell.data_type = "s"
    return row


def saved(book: Workbook) -> bytes:
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def to_xlsx(title: str, columns: dict[str, int], rows: Iterable[Sequence[Any]]) -> bytes:
    book = Workbook(write_only=True)
    sheet = new_sheet(book, title, columns)
    count = 1
    for count, row in enumerate(rows, 2):  # noqa: B007
        sheet.append(cells(sheet, row))
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(columns))}{count}"
    return saved(book)
