"""Why a classifier gives a photo its label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from petri_core.errors import PetriError
from petri_core.explain.explanation import Explanation, Panel, Picture, Tile, chance, review_notes
from petri_core.explain.glow import LEGEND, glowing
from petri_core.explain.maps import Heat
from petri_core.explain.members import MemberMaps
from petri_core.explain.methods import DEFAULT_MAP, METHODS, MapName
from petri_core.explain.similar import Neighbours, similar_plates
from petri_core.explain.stages import NoMapError
from petri_core.explain.subjects import Subject
from petri_core.explain.zones import ZONES, heat_shares, zones_of
from petri_core.intake.classes import ClassNames
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle, Encoding, Member, Recipe
from petri_core.models.heads import Features
from petri_core.prepare.photo import Preparer
from petri_core.promotion.store import load_bundle
from petri_core.reports.file_names import file_of
from petri_core.review.joining import dishes
from petri_core.scoring.answers import answer
from petri_core.scoring.batch import review_threshold
from petri_core.scoring.classifier import Classifier, Extractor
from petri_core.storage.tables import Model
from petri_core.text import counted, listed

TOP_CLASSES = 5
SHOWN_SIDE = 448
_HEADS = {"linear": "probe", "network": "network", "svm": "SVM"}


def explain_plate(
    lab: Lab,
    model: Model,
    subject: Subject,
    names: Sequence[MapName],
    *,
    of_class: str,
    stage: int,
    similar: int,
) -> Explanation:
    stored = load_bundle(lab, model)
    bundle = replace(stored, read=cache(stored.read))
    with lab.db.reading() as session:
        class_names = ClassNames(session)
    classes = [class_names.name(name) for name in bundle.manifest.classes]
    asked = class_names.name(of_class)
    if asked and asked not in classes:
        known = listed(sorted(set(classes)), 20)
        raise PetriError(f"{model.version} knows no class {asked}. Its classes are {known}.")

    classifier, preparer = Classifier(bundle), Preparer(bundle.manifest.finder, bundle.read)
    natural = Recipe(name="natural", size=SHOWN_SIDE, finder=bundle.manifest.finder)
    prepared = {r: preparer.prepare(subject.data, r) for r in [*classifier.recipes, natural]}
    features: dict[Encoding, Features] = {}

    def extract(extractor: Extractor) -> Features:
        image = prepared[extractor.encoding.recipe].image
        features[extractor.encoding] = extractor.sparingly(image[None])
        return features[extractor.encoding]

    (opinion,) = classifier.opinions(extract)
    enough = review_threshold(lab, model, bundle)
    given = answer(opinion, class_names, prepared[classifier.recipes[0]].flaws, enough)
    target, dish = asked or given.label, prepared[natural]
    indices = [index for index, name in enumerate(classes) if name == target]
    zones = zones_of(dish.image) if dish.dish else None

    notes = review_notes(given.review_reason)
    if enough is None:
        notes.append("This model has not yet been right on enough plates for any answer to pass.")
    panels, maps = [], []
    members = bundle.manifest.members
    for number, member in enumerate(members, 1):
        whose = _described(member, number, len(members))
        image = prepared[member.encoding.recipe].image
        # The same cut-out, only sharper. The paper's recipe crops again, so it is shown as it is.
        canvas = dish.image if member.encoding.recipe.name == "natural" else image
        tiles = [Tile(dish.image, "The dish")]
        tiles += [] if canvas is dish.image else [Tile(image, "As the model sees it")]
        try:
            heats = _heats(bundle, member, image, indices, names, stage)
        except NoMapError as error:
            heats = {}
            notes.append(f"There is no heat map{whose}. {error}")
        for name, heat in heats.items():
            tile, figures = _mapped(name, heat, canvas, zones)
            tiles.append(tile)
            maps.append({"member": number, "map": name, **figures})
        panels.append(Panel(f"What speaks for {target}{whose}", _reading(heats), tiles))
    if len(members) > 1:
        notes.append("An ensemble averages its members' answers, so each has its own maps.")

    nearest: list[dict[str, Any]] = []
    if similar:
        found = similar_plates(
            lab, model.version, bundle, subject, features, given.probabilities, similar
        )
        panel, nearest = _similar(lab, found, model.version)
        panels.append(panel)
        if found.compared < found.labelled:
            notes.append(
                f"{found.labelled - found.compared:,} of the labelled photos have no cached "
                "features, and were not compared. A retrain with dinov2-probe caches them."
            )
    ranked = sorted(given.probabilities.items(), key=lambda item: -item[1])
    record = {"file": subject.name, **vars(given), "needs_review": bool(given.review_reason)}
    record |= {"model_version": model.version, "class": target, "maps": maps, "similar": nearest}
    headline = (
        f"{model.version} labels {subject.name} as {given.label} ({chance(given.confidence)})."
    )
    shown = dict(ranked[:TOP_CLASSES]) | {target: given.probabilities[target]}
    return Explanation(subject.stem, headline, notes, panels, record, shown)


def _heats(
    bundle: Bundle,
    member: Member,
    image: Picture,
    classes: Sequence[int],
    names: Sequence[MapName],
    stage: int,
) -> dict[MapName, Heat]:
    if len(classes) == len(bundle.manifest.classes):
        raise NoMapError("All its classes have been merged, so there is nothing to tell apart.")
    return MemberMaps(bundle, member).maps(image, classes, names, stage=stage)


def _described(member: Member, number: int, members: int) -> str:
    blueprint = member.encoding.blueprint
    network = blueprint.backbone or blueprint.architecture
    return f" in member {number} ({network} {_HEADS[member.head]})" if members > 1 else ""


def _mapped(
    name: MapName, heat: Heat, canvas: Picture, zones: Picture | None
) -> tuple[Tile, dict[str, Any]]:
    facts: dict[str, str] = {}
    figures: dict[str, Any] = dict.fromkeys(["peak", *ZONES])
    if not heat.any():
        facts = {"Blank:": "no place speaks for this class"}
    else:
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        figures["peak"] = [round((float(place) + 0.5) / len(heat), 3) for place in (column, row)]
        if zones is not None:
            figures.update(zip(ZONES, heat_shares(heat, zones).round(3).tolist(), strict=True))
            facts = {"Heat on the agar": f"{figures['agar']:.0%}"}
    return Tile(glowing(canvas, heat), METHODS[name].title, facts), figures


def _reading(heats: Mapping[MapName, Heat]) -> str:
    eigen = " Eigen-CAM shows what stands out, and is the same for every class."
    others = f" Where maps disagree, trust {METHODS[DEFAULT_MAP].title}."
    return (
        LEGEND * bool(heats)
        + others * bool(set(heats) - {DEFAULT_MAP})
        + eigen * ("eigen-cam" in heats)
    )


def _similar(lab: Lab, found: Neighbours, version: str) -> tuple[Panel, list[dict[str, Any]]]:
    reading = "There is no other labelled plate."
    if found.nearest:
        some = f"{found.compared:,} of " * (found.compared < found.labelled)
        whose = found.version + ", which has them cached" * (found.version != version)
        reading = (
            f"Nearest first, among {some}{counted(found.labelled, 'labelled photo')} of other "
            f"plates, in the features of {whose}. A distance over 1 is no real likeness."
        )
    rows: list[dict[str, Any]] = [
        {"file": file_of(lab, n.sha256), **vars(n), "distance": round(n.distance, 3)}
        for n in found.nearest
    ]
    pictures = dishes(lab).images([neighbour.sha256 for neighbour in found.nearest])
    tiles = [
        Tile(picture, str(n), {"Label": r["label"], "Distance": f"{r['distance']:.2f}"}, r["file"])
        for n, (picture, r) in enumerate(zip(pictures, rows, strict=True), 1)
    ]
    return Panel("The most similar labelled plates", reading, tiles), rows
