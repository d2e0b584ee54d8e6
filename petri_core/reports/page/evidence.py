"""Where a classifier looks. It is worked out once for each model, and kept in the bucket."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass

from petri_core.reports.page.blocks import Card, Figure, Gallery, Text
from petri_core.reports.page.facts import Night
from petri_core.reports.page.shelf import workings_key
from petri_core.reports.thumbnails import data_uri, to_jpeg
from petri_core.review.joining import SIZE
from petri_core.storage.bucket import MissingObjectError
from petri_core.storage.tables import Model


@dataclass(frozen=True)
class _Gaze:
    sentence: str
    off_agar: float
    misplaced: bool
    cards: list[Card]


def evidence(night: Night, model: Model, misplaced: dict[str, float]) -> Figure:
    """If it is misplaced, adds the model's share of evidence off the agar to `misplaced`."""
    if not (gaze := _stored(night, model)):
        if model.version not in [m.version for m in (night.challenger, night.champion) if m]:
            return Figure("Worked out only for the champion and the challenger, since it is slow.")
        if not any(candidate.trained_now for candidate in night.candidates):
            return Figure("Not yet worked out. The next retrain that trains a model does so.")
        gaze = _measure(night, model)
        night.lab.bucket.write(workings_key(model), json.dumps(asdict(gaze)).encode())
    if gaze.misplaced:
        misplaced[model.version] = gaze.off_agar
    return Figure(
        "The glow marks what led the model to its answer. It should lie on the growth. Labs write "
        "the answer on their plates, so a glow on the rim or outside the dish is a bad sign.",
        [Text(gaze.sentence, "warning" if gaze.misplaced else "plain"), Gallery(gaze.cards)],
    )


def _stored(night: Night, model: Model) -> _Gaze | None:
    """Under today's class names."""
    with suppress(MissingObjectError, ValueError):
        stored = json.loads(night.lab.bucket.read(workings_key(model)))
        cards = []
        for card in stored["cards"]:
            (_, label), (_, off_agar) = card["facts"]
            cards.append(_card(card["picture"], night.names.name(label), off_agar, card["file"]))
        return _Gaze(**stored | {"cards": cards})
    return None


def _card(picture: str, label: str, off_agar: str, file: str) -> Card:
    facts = [("Label", label), ("Off the agar", off_agar)]
    return Card(picture, f"A plate labelled {label}, under its heat map", facts, file)


def _measure(night: Night, model: Model) -> _Gaze:
    import torch

    from petri_core.explain.evidence import where_evidence_lies

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as for the rest of the report
    try:
        found = where_evidence_lies(night.lab, model, night.held_out)
    finally:
        torch.set_num_threads(threads)
    cards = [
        _card(
            data_uri(to_jpeg(seen.picture, SIZE)),
            seen.example.label,
            f"{seen.off_agar:.0%}",
            night.file(seen.example),
        )
        for seen in found.examples
    ]
    return _Gaze(found.sentence, 1 - found.agar, found.misplaced, cards)
