"""The champions on files outside the bucket. Nothing is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from petri_core.errors import UnreadableError
from petri_core.intake.classes import ClassNames
from petri_core.lab import Lab
from petri_core.models.bundle import Recipe
from petri_core.models.heads import Features
from petri_core.prepare.photo import PreparedPhoto, Preparer, to_png
from petri_core.progress import in_threads
from petri_core.promotion.registry import champion_model, dish_finder
from petri_core.promotion.store import load_bundle
from petri_core.scoring.answers import answer
from petri_core.scoring.batch import review_threshold
from petri_core.scoring.classifier import Classifier, Extractor
from petri_core.scoring.files import photos_in, read_photo, write_beside
from petri_core.storage.database import chunks

BATCH = 64
CROP_SIZE = 320


@dataclass(frozen=True)
class _LocalPhoto:
    path: Path
    prepared: dict[Recipe, PreparedPhoto]
    problem: str | None = None


def predict(lab: Lab, paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
    """A row for each photo. One that cannot be read has a `problem` and no label."""
    files = photos_in(paths)
    bundle = load_bundle(lab, model := champion_model(lab, "classify"))
    classifier = Classifier(bundle)
    with lab.db.reading() as session:
        names = ClassNames(session)
    preparer = Preparer(bundle.manifest.finder, bundle.read)
    enough = review_threshold(lab, model, bundle)
    for batch in _prepared(files, preparer, classifier.recipes):
        readable = [photo for photo in batch if not photo.problem]
        rows = iter(classifier.opinions(partial(_features, readable)) if readable else ())
        for photo in batch:
            row: dict[str, Any] = {"file": str(photo.path), "label": None, "confidence": None}
            row |= {
                "needs_review": True,
                "review_reason": None,
                "probabilities": None,
                "novelty": None,
            }
            if not photo.problem:
                given = answer(
                    next(rows), names, photo.prepared[classifier.recipes[0]].flaws, enough
                )
                row |= vars(given) | {"needs_review": given.review_reason is not None}
            yield row | {"model_version": model.version, "problem": photo.problem}


def crop(
    lab: Lab, paths: Sequence[Path], out: Path, recipe_name: Literal["paper", "natural"]
) -> Iterator[dict[str, Any]]:
    """Writes each prepared dish under `out`, never over a file that is there."""
    files = photos_in(paths, leaving_out=out)
    bundle = dish_finder(lab)
    recipe = Recipe(name=recipe_name, size=CROP_SIZE, finder=bundle.manifest.finder)
    out.mkdir(parents=True, exist_ok=True)
    for batch in _prepared(files, Preparer(recipe.finder, bundle.read), [recipe]):
        for photo in batch:
            row: dict[str, Any] = {
                "file": str(photo.path),
                "found": False,
                "box": None,
                "out": None,
            }
            if prepared := photo.prepared.get(recipe):
                dish, size = prepared.dish, (prepared.width, prepared.height)
                written = write_beside(out / f"{photo.path.stem}.png", to_png(prepared.image))
                box = dish.box(*size) if dish else (0, 0, *size)
                row |= {"found": dish is not None, "box": list(box), "out": str(written)}
            yield row | {"problem": photo.problem}


def _prepared(
    files: Sequence[Path], preparer: Preparer, recipes: Sequence[Recipe]
) -> Iterator[list[_LocalPhoto]]:
    def prepare(path: Path) -> _LocalPhoto:
        try:
            data = read_photo(path)
            return _LocalPhoto(path, {recipe: preparer.prepare(data, recipe) for recipe in recipes})
        except UnreadableError as error:
            return _LocalPhoto(path, {}, str(error))

    return (in_threads(prepare, batch) for batch in chunks(files, BATCH))


def _features(photos: Sequence[_LocalPhoto], extractor: Extractor) -> Features:
    return extractor.sparingly(
        np.stack([p.prepared[extractor.encoding.recipe].image for p in photos])
    )
