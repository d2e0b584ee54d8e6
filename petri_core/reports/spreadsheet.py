"""Writes sheets in which text stays text: a class named =1+1 is never a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.drawing.image import Image
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.utils.units import pixels_to_EMU

from petri_core.reports.account import one_line

PIXELS_A_CHARACTER, POINTS_A_PIXEL = 7, 0.75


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


def add_pictured_sheet(
    book: Workbook,
    title: str,
    columns: dict[str, int],
    rows: Iterable[Sequence[Any]],
    jpegs: Sequence[bytes],
) -> Any:
    """Each row begins with its picture. Cells are text, so that a label typed as 01 stays so."""
    pictures = [Image(io.BytesIO(jpeg)) for jpeg in jpegs]
    widest = max(picture.width for picture in pictures)
    sheet = new_sheet(book, title, {"dish": widest // PIXELS_A_CHARACTER + 2} | columns)
    for number, (picture, values) in enumerate(zip(pictures, rows, strict=True), 2):
        sheet.row_dimensions[number].height = picture.height * POINTS_A_PIXEL + 4
        # Tied to its cell at both corners, a picture follows its row when staff sort or filter.
        start, end = (
            AnchorMarker(0, pixels_to_EMU(x), number - 1, pixels_to_EMU(y))
            for x, y in ((0, 0), (picture.width, picture.height))
        )
        picture.anchor = TwoCellAnchor(editAs="twoCell", _from=start, to=end)
        sheet.add_image(picture)
        row = cells(sheet, [None, *values])
        for cell in row:
            cell.alignment = Alignment("left", "center", wrap_text=True)
            cell.number_format = "@" if cell.value is None else cell.number_format
        sheet.append(row)
    return sheet


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """Excel needs the byte-order mark to read UTF-8, and would run what starts like a formula."""
    text = io.StringIO()
    safe = ([_guarded(value) for value in row] for row in rows)
    csv.writer(text).writerows([header, *safe])
    return text.getvalue().encode("utf-8-sig")


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value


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
