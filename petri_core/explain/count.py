"""How a plate came by its count."""

import logging
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from petri_core.counting.cardinality import CLASSES, CardinalityCounter
from petri_core.counting.overlay import EDGE, overlay
from petri_core.counting.segments import Found, find_segments
from petri_core.errors import PetriError
from petri_core.explain.explanation import Explanation, Panel, Picture, Tile, chance, review_notes
from petri_core.explain.glow import LEGEND, glowing
from petri_core.explain.methods import METHODS, MapName
from petri_core.explain.segments import segment_maps
from petri_core.explain.subjects import Subject
from petri_core.lab import Lab
from petri_core.progress import Progress
from petri_core.promotion.registry import stored_models
from petri_core.promotion.store import load_bundle
from petri_core.scoring.counter import Counted, PlateCounter
from petri_core.storage.tables import Model
from petri_core.text import counted

log = logging.getLogger(__name__)

MICROBIANET = "microbianet"
TRAIN_ONE = (
    "To train one, add marked plates under colonies/ and run "
    "`petri retrain --task count --model microbianet`."
)
_RINGS = "A blue ring is one colony. A yellow ring is a cluster, with its number of colonies."


def newest_microbianet(lab: Lab) -> Model | None:
    return next((m for m in stored_models(lab, "count") if m.name == MICROBIANET), None)


def explain_count(
    lab: Lab, model: Model, subject: Subject, names: Sequence[MapName], *, of_class: str, stage: int
) -> Explanation:
    """The count is `model`'s. The maps are too if it is a MicrobiaNet, or else the newest one's."""
    asked = _class_index(of_class) if of_class.strip() else None
    counter = PlateCounter(load_bundle(lab, model))
    result = counter.count(subject.data)
    headline = f"{model.version} {_finding(result)} on {subject.name}."
    notes = review_notes(result.review_reason)
    record: dict[str, Any] = {
        "file": subject.name,
        "count": result.count.colonies,
        "too_many": result.count.too_many,
        "needs_review": bool(result.review_reason),
        "review_reason": result.review_reason,
        "model_version": model.version,
        "maps_version": None,
        "segments": [],
    }
    plates = [Tile(overlay(result.shot, result.count), model.version)]
    panels = []
    mapped = model if model.name == MICROBIANET else newest_microbianet(lab)
    whole = f"{model.version} counts the whole dish at once, so it has no segments to map."
    if mapped is None:
        notes.append(f"{whole} That takes a MicrobiaNet, and none is stored. {TRAIN_ONE}")
    else:
        if mapped is not model:
            counter = PlateCounter(load_bundle(lab, mapped))
            result = counter.count(subject.data)
            notes.append(
                f"{whole} The maps are from {mapped.version}, the newest MicrobiaNet, which "
                f"{_finding(result)}."
            )
            plates.append(Tile(overlay(result.shot, result.count), mapped.version))
        assert isinstance(counter.counter, CardinalityCounter)
        found = find_segments(result.shot)
        panel, rows = _segments(counter.counter, found, names, asked, stage)
        record |= {"maps_version": mapped.version, "segments": rows}
        plates += [Tile(_numbered(found), "The segments' numbers")] if rows else []
        panels.append(panel)
    panels.insert(0, Panel("What was counted", _RINGS, plates))
    return Explanation(f"{subject.stem}-count", headline, notes, panels, record)


def _finding(result: Counted) -> str:
    number = result.count.colonies
    if number is None:
        return "finds too many colonies to count"
    return f"counts {number:,} {'colony' if number == 1 else 'colonies'}"


def _class_index(text: str) -> int:
    for index, name in enumerate(CLASSES):
        if text.strip().lower() in (name, str(index)):
            return index
    raise PetriError(
        f"MicrobiaNet has no class {text.strip()}. Give outlier, or 1 to {len(CLASSES) - 1}."
    )


def _segments(
    counter: CardinalityCounter,
    found: Found,
    names: Sequence[MapName],
    asked: int | None,
    stage: int,
) -> tuple[Panel, list[dict[str, Any]]]:
    if not len(found):
        return Panel("Each segment", "No growth was found, so there is nothing to map.", []), []
    probabilities = counter.probabilities(found.images)
    said = probabilities.argmax(axis=1)
    targets = said if asked is None else np.full_like(said, asked)
    progress = Progress(log, "Mapped", len(found), "segment")
    tiles, rows = [], []
    for row, heats in enumerate(segment_maps(counter.network, found.images, targets, names, stage)):
        image, sure = found.images[row], float(probabilities[row].max())
        strip = np.hstack([image, *(glowing(image, heat) for heat in heats)])
        tiles.append(Tile(strip, f"Segment {row + 1}", {CLASSES[said[row]]: chance(sure)}))
        x, y, radius = (round(value, 5) for value in found.places[row].tolist())
        rows.append(
            {"segment": row + 1, "x": x, "y": y, "radius": radius}
            | {"label": CLASSES[said[row]], "confidence": round(sure, 6)}
        )
        progress.advance(1)
    target = "its own answer" if asked is None else f"the class {CLASSES[asked]}"
    reading = (
        f"{counted(len(rows), 'segment')}, least sure first, each mapped for {target}. {LEGEND}"
    )
    order = np.argsort(probabilities.max(axis=1), kind="stable")
    columns = ["Segment", *(METHODS[name].title for name in names)]
    return Panel("Each segment", reading, [tiles[row] for row in order], columns), rows


def _numbered(found: Found) -> Picture:
    canvas = found.close_up.rgb.copy()
    size = len(canvas) / (1600 if len(found) < 150 else 2600)
    for number, (x, y, radius) in enumerate(found.close_up.to_pixels(found.places).tolist(), 1):
        place = round(x + 0.7 * radius), round(y - 0.7 * radius)
        for dx, dy, colour in (
            *((x, y, EDGE) for x in (-1, 1) for y in (-1, 1)),
            (0, 0, (255,) * 3),
        ):
            at = place[0] + dx, place[1] + dy
            cv2.putText(
                canvas, str(number), at, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA
            )
    return canvas
