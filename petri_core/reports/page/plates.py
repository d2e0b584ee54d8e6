"""Figures of the labelled plates themselves: how many, how they are prepared, what looks wrong."""

from collections import Counter
from collections.abc import Sequence

from petri_core.intake.originals import original_of
from petri_core.intake.snapshot import Example
from petri_core.prepare.photo import Preparer
from petri_core.prepare.recipes import apply_recipe
from petri_core.progress import in_threads
from petri_core.promotion.registry import champion_model
from petri_core.reports.account import Check
from petri_core.reports.checks import IN_SHEET, JOINED, KEY, POOR_PHOTOS, WRONG_LABELS
from petri_core.reports.page.blocks import Bar, Bars, Card, Figure, Gallery, Grid, Strips, drawn
from petri_core.reports.page.facts import Night
from petri_core.reports.page.mistakes import SHOWN
from petri_core.reports.page.tangles import RARE
from petri_core.reports.thumbnails import data_uri, thumbnails, to_jpeg
from petri_core.review.joining import SIZE

COLUMNS = 6
PROBLEMS = "Files with problems"
REMEDIES = {
    WRONG_LABELS: "A model that had not seen the plate prefers another class. If it is right, run "
    "correct-label in the web UI, or petri correct; giving the same label confirms it.",
    JOINED: "These seem to show one dish, so they count as one plate. If not, run petri separate.",
    POOR_PHOTOS: "Photograph these again, or leave them out with exclude-photo or petri exclude.",
}


def class_sizes(examples: Sequence[Example]) -> Counter[str]:
    """In plates."""
    return Counter(label for label, _ in sorted({(e.label, e.plate) for e in examples}))


def distribution(night: Night) -> Figure:
    sizes = class_sizes(night.snapshot.examples)
    largest = max(sizes.values())
    bars = [
        Bar(name, size / largest, f"{size:,}", "rare" if size < RARE else "")
        for name, size in sizes.most_common()
    ]
    return Figure(
        f"Labelled plates in each class. Hatched bars are rare classes, with fewer than {RARE}: "
        "models learn those less well, and their scores are rough.",
        [Bars(bars)],
    )


def preparation(night: Night) -> Figure:
    first = {example.label: example for example in reversed(night.snapshot.examples)}
    names = [name for name, _ in class_sizes(night.snapshot.examples).most_common(COLUMNS)]
    finder = night.bundle(champion_model(night.lab, "dish"))
    preparer = Preparer(finder.manifest.finder, finder.read)

    def steps(name: str) -> list[str]:
        photo, dish = preparer.locate(original_of(night.lab, first[name].sha256))
        prepared = apply_recipe("natural", photo.rgb, dish), apply_recipe("paper", photo.rgb, dish)
        return [data_uri(to_jpeg(rgb, SIZE)) for rgb in (photo.rgb, *prepared)]

    rows = zip(
        ["Raw", "Cropped", "Normalised"], zip(*in_threads(steps, names), strict=True), strict=True
    )
    return Figure(
        "One plate of each of the largest classes: as photographed, cut out, and with contrast and "
        "colour evened out. A model sees either the cropped or the normalised one. The whole dish "
        "should be there, and nothing else.",
        [Strips(names, {step: list(pictures) for step, pictures in rows})],
    )


def check_figures(night: Night) -> list[Figure]:
    found = {check.title: check for check in night.account.checks}
    return [drawn(title, _check, night, title, found.get(title)) for title in REMEDIES]


def _check(night: Night, title: str, check: Check | None) -> Figure:
    if check is None:
        trainings = (night.bundle(c.model).manifest.training for c in night.candidates if c.model)
        if title == WRONG_LABELS and not any("suspects" in training for training in trainings):
            return Figure("Not checked: that takes a probe among the candidates.")
        return Figure("None found.")
    rows = check.rows[: SHOWN // 2 if title != WRONG_LABELS else SHOWN]
    cards = []
    for photos, cells in rows:
        (jpeg,) = thumbnails(night.lab, [photos], SIZE)
        facts = dict(zip(check.header, cells, strict=True))
        file = facts.pop("Photo", "") or facts.pop("Photos")
        cards.append(Card(data_uri(jpeg), f"The dish in {file}", list(facts.items()), file))
    more = f" The first {len(rows)} are here, and up to {IN_SHEET} in {KEY}."
    return Figure(
        f"{check.found:,} found. {REMEDIES[title]}{more * (len(rows) < check.found)}",
        [Gallery(cards, wide=title == JOINED)],
    )


def problem_files(night: Night) -> list[Figure]:
    reading = "These could not be used as they are. The view photo_status lists all such files."
    return [
        Figure(reading, [Grid(table.header, table.rows, "words")], PROBLEMS)
        for table in night.account.tables
        if table.title.startswith(PROBLEMS)
    ]
