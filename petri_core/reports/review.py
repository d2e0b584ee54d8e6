"""The review queue, as a sheet to fill in or as tasks for Label Studio."""

import json
from collections.abc import Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from openpyxl import Workbook
from openpyxl.worksheet.datavalidation import DataValidation
from sqlalchemy import select

from petri_core.intake.catalogue import take_in
from petri_core.intake.decode import decode
from petri_core.intake.originals import original_of
from petri_core.lab import Lab
from petri_core.progress import in_threads
from petri_core.promotion.registry import champion_model
from petri_core.reports.account import one_line
from petri_core.reports.spreadsheet import add_pictured_sheet, cells, saved
from petri_core.reports.thumbnails import data_uri, thumbnails, to_jpeg
from petri_core.review.joining import SIZE
from petri_core.review.queue import Item, pick_for_review
from petri_core.storage.tables import Photo

COLUMNS = {
    "label": 24,
    "suggestion": 22,
    "confidence": 11,
    "why": 24,
    "plate": 14,
    "file": 44,
    "sha256": 12,
}
TASK_SIDE = 900
NONE_WAITING = "No scored plate is waiting for review. Add photos under unlabelled/."


def review_items(lab: Lab, limit: int) -> list[Item]:
    take_in(lab)
    champion_model(lab, "classify")
    return pick_for_review(lab, limit)


def review_sheet(lab: Lab, items: Sequence[Item]) -> bytes:
    """Only the column `label` is read back, and it starts empty."""
    rows = [(None, *_suggestion(item), item.plate_id, item.key, item.sha256) for item in items]
    book = Workbook(write_only=True)
    pictures = thumbnails(lab, [[item.sha256] for item in items], SIZE)
    sheet = add_pictured_sheet(book, "Review", COLUMNS, rows, pictures)
    classes, choices = _classes(lab), book.create_sheet("Classes")
    choices.sheet_state = "hidden"
    for name in classes:
        choices.append(cells(choices, [name]))
    dropdown = DataValidation(
        type="list",
        formula1=f"Classes!$A$1:$A${max(1, len(classes))}",
        sqref=f"B2:B{len(items) + 1}",
        allow_blank=True,
        showErrorMessage=True,
        errorStyle="warning",
        error="That is not a class yet. Keep it, as a new class?",
    )
    sheet.data_validations.append(dropdown)
    return saved(book)


def label_studio_tasks(lab: Lab, items: Sequence[Item]) -> bytes:
    """The photos are inside the tasks, so Label Studio needs no way into the bucket."""

    def task(item: Item) -> dict[str, Any]:
        rgb = decode(original_of(lab, item.sha256), TASK_SIDE).rgb
        suggestion, confidence, why = _suggestion(item)
        hint = f"Suggestion: {suggestion} ({confidence:.0%}; {why})" if suggestion else why
        image = data_uri(to_jpeg(rgb, TASK_SIDE))
        # As text, not as a prediction, which Label Studio would tick in advance.
        return {"data": {"image": image, "file": item.key, "sha256": item.sha256, "hint": hint}}

    return json.dumps(in_threads(task, items)).encode()


def label_studio_form(lab: Lab) -> str:
    choices = "".join(
        f"    <Choice value={quoteattr(one_line(name))}/>\n" for name in _classes(lab)
    )
    return (
        '<View>\n  <Image name="image" value="$image" zoom="true"/>\n'
        '  <Text name="hint" value="$hint"/>\n'
        f'  <Choices name="label" toName="image">\n{choices}  </Choices>\n</View>\n'
    )


def _suggestion(item: Item) -> tuple[str | None, float | None, str | None]:
    if item.answer is None:
        return None, None, "random check"
    return item.answer.label, round(item.answer.confidence, 2), item.answer.review_reason


def _classes(lab: Lab) -> list[str]:
    with lab.db.reading() as session:
        return sorted(filter(None, session.scalars(select(Photo.label).distinct())))
