"""Sheets, as people save them, to rows of file, label or count, and plate id."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from typing import Any

from petri_core.errors import UnreadableError
from petri_core.intake.label_studio import read_annotations
from petri_core.intake.limits import check_size
from petri_core.intake.microbia import ListedSegment
from petri_core.text import tidy

MAX_NAME = 255
HEADER_WITHIN = 50
HEADER_BYTES = 100_000
# Headers without case, spaces or punctuation. Where a sheet has several, the earlier one counts.
HEADERS = {
    "file": "file filename filepath objectkey imagefile imagename imagepath image photo path",
    "label": "label class classname classlabel",
    "plate_id": "plateid",
    "sha256": "sha256",
}
COUNT_HEADERS = HEADERS | {
    "label": "count colonycount colonies coloniesnumber numberofcolonies cfu cfucount counts"
}
# The labels of the rows that a list of segments is stored as. Cells are trimmed, so none is these.
SEGMENT_ROW, MASK_ROW = " segment ", " mask"
_GUARD = re.compile(r"^'(?=[=+\-@])")
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
# Taken for an id, one of these would make a single plate of all that have none.
NO_ID = {"-", "--", "–", "?", "n/a", "na", "none", "null", "unknown"}
SAVE_AS = 'Save it as "CSV UTF-8" or xlsx.'
EXCEL_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


Headers = dict[str, str]


@dataclass(frozen=True)
class Row:
    place: str
    file: str
    label: str | None
    """None where the sheet has no such column, as is `plate_id`."""
    plate_id: str | None
    sha256: str = ""


def read_sheet(name: str, data: bytes) -> list[Row]:
    """Every row that names a file. All cells stay text, as typed."""
    check_size(len(data))
    if name.lower().endswith(".json"):
        return [
            _row(place, file, label, None, sha)
            for place, file, label, sha in read_annotations(data)
        ]
    headers = COUNT_HEADERS if name.startswith("colonies/") else HEADERS
    read = _read_workbook if name.lower().endswith(("xlsx", "xlsm")) else _read_text
    if (rows := read(data, headers)) is None:
        value = headers["label"].split()[0]
        raise UnreadableError(
            f"It has no header row with a column `file` and a column `{value}` or `plate_id`."
        )
    return rows


def segment_rows(segments: Iterable[ListedSegment]) -> list[Row]:
    """A row for each picture and one for its mask, so that both bind as any row does."""
    rows = []
    for segment in segments:
        labels = {segment.picture: f"{SEGMENT_ROW}{segment.colonies}", segment.mask: MASK_ROW}
        for file, label in labels.items():
            if file is not None:
                rows.append(replace(_row(segment.place, file, None, None, ""), label=label))
    return rows


def _read_text(data: bytes, headers: Headers) -> list[Row] | None:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableError(f"It is not UTF-8 text. {SAVE_AS}") from None
    if "\0" in text:
        raise UnreadableError(f"It is not UTF-8 text. {SAVE_AS}")
    for delimiter in ",;\t|":
        top = text[:HEADER_BYTES].splitlines()[:HEADER_WITHIN]
        cells = (next(csv.reader([line], delimiter=delimiter), []) for line in top)
        if not any(_columns(row, headers) for row in cells):
            continue
        # Strict, or an unclosed quotation mark would swallow every later row in silence.
        lines = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            return _read_table(lines, headers, "row", ragged=False)
        except csv.Error as error:
            raise UnreadableError(
                f"A quotation mark is out of place at or before line {lines.line_num} ({error}). "
                f"{SAVE_AS}"
            ) from None
    return None


def _read_workbook(data: bytes, headers: Headers) -> list[Row] | None:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(sum(m.file_size for m in archive.filelist if m.filename.endswith(".xml")))
            tab_files = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
            merged = any(b"mergeCell " in archive.read(name) for name in tab_files)
        # The quick way of reading does not know of merged cells.
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=not merged, data_only=True)
        tabs: list[Any] = [tab for tab in book.worksheets if tab.sheet_state == "visible"]
        tables = []
        for tab in tabs:
            if merged:
                _fill_merged(tab)
            else:
                tab.reset_dimensions()  # some programs record a wrong extent
            cells = ([_as_shown(cell) for cell in row] for row in tab.iter_rows())
            place = f"{tab.title}, row" if len(tabs) > 1 else "row"
            tables.append(_read_table(cells, headers, place, ragged=True))
    except (UnreadableError, MemoryError):
        raise
    except Exception:  # openpyxl lets through whatever its zip and XML readers raise
        raise UnreadableError(
            f"It is not an xlsx workbook, or it is damaged or has a password. {SAVE_AS}"
        ) from None
    found = [table for table in tables if table is not None]
    return [row for table in found for row in table] if found else None


def _fill_merged(tab: Any) -> None:
    """A label or an id that is merged down over several rows is that of them all."""
    for span in list(tab.merged_cells.ranges):
        first = tab.cell(span.min_row, span.min_col)
        tab.unmerge_cells(span.coord)
        for row in range(span.min_row + 1, span.max_row + 1):
            tab.cell(row, span.min_col, first.value).number_format = first.number_format


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if value != int(value):
            return f"{value:.15g}"
        padded = re.fullmatch("0+", cell.number_format or "")  # the format 000 shows 7 as 007
        return str(int(value)).zfill(padded.end() if padded else 0)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _read_table(
    lines: Iterable[Sequence[str]], headers: Headers, place: str, *, ragged: bool
) -> list[Row] | None:
    """`ragged` allows cells beyond the header. In a CSV they mean that a row has shifted."""
    numbered = enumerate(lines, 1)
    for number, header in numbered:
        if _columns(header, headers):
            return list(_rows(numbered, header, headers, place, ragged))
        if number == HEADER_WITHIN:
            break
    return None


def _columns(header: Sequence[str], headers: Headers) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    columns = {}
    for column, spellings in headers.items():
        if found := next((name for name in spellings.split() if name in names), None):
            columns[column] = names.index(found)
    if "file" not in columns or not columns.keys() & {"label", "plate_id"}:
        return {}
    for index in columns.values():
        if names.count(names[index]) > 1:
            raise UnreadableError(f"It has two columns named `{header[index]}`. Keep one.")
    return columns


def _rows(
    numbered: Iterator[tuple[int, Sequence[str]]],
    header: Sequence[str],
    headers: Headers,
    place: str,
    ragged: bool,
) -> Iterator[Row]:
    columns = _columns(header, headers)
    for number, cells in numbered:
        where = f"{place} {number}"
        if len(cells) > 1 and (again := _columns(cells, headers)):  # files that were joined
            header, columns = cells, again
            continue
        raw = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        file = raw["file"].strip()
        if not file and not raw.get("label", "").strip():
            continue
        if not ragged and any(cell.strip() for cell in cells[len(header) :]):
            raise UnreadableError(
                f"There are more cells in {where} than in the header. "
                "Put quotation marks around text that holds the separator."
            )
        yield _row(where, file, raw.get("label"), raw.get("plate_id"), raw.get("sha256", ""))


def _row(where: str, file: str, label: str | None, plate_id: str | None, sha256: str) -> Row:
    # A CSV that is safe to open has an apostrophe before what would be a formula.
    label, plate_id = (cell and _GUARD.sub("", tidy(cell)) for cell in (label, plate_id))
    if plate_id and plate_id.casefold() in NO_ID:
        plate_id = ""
    values = [value for value in (label, plate_id, sha256) if value]
    for value in values:
        if value in EXCEL_ERRORS:
            raise UnreadableError(f"A formula in {where} gives {value}. Mend or clear it.")
        if len(value) > MAX_NAME:
            raise UnreadableError(f"A cell in {where} is above {MAX_NAME} characters.")
    if _NOT_TEXT.search("".join([file, *values])):
        raise UnreadableError(f"A cell in {where} holds characters that are not text.")
    return Row(where, file, label, plate_id, sha256.strip())
