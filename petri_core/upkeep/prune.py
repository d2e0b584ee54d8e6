"""Deletes what no night will need again, so that storage grows only with photos and champions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice

from sqlalchemy import ColumnElement, delete, exists, func, or_, select, update
from sqlalchemy.orm import InstrumentedAttribute

from petri_core.errors import DamagedBundleError
from petri_core.lab import Lab
from petri_core.models.bundle import Encoding
from petri_core.progress import in_threads
from petri_core.promotion.store import load_bundle
from petri_core.reports.page.shelf import FOLDER, WORKINGS, old_reports, workings_key
from petri_core.review.joining import dishes
from petri_core.scoring.counts import TO_RECOUNT
from petri_core.storage.database import CHUNK
from petri_core.storage.marker import check_marker
from petri_core.storage.tables import (
    Champion,
    ColonyCount,
    Decision,
    Evaluation,
    Feature,
    Model,
    Photo,
    Prediction,
    Prepared,
    Upload,
    now,
)
from petri_core.tasks import TASKS

# Otherwise SQLAlchemy fetches the key of every row that it deletes.
_NONE_LOADED = {"synchronize_session": False}


@dataclass(frozen=True)
class Pruned:
    models: list[str]
    files: int
    features: int


def prune(lab: Lab) -> Pruned | None:
    """None when a night or a backup is under way, either of which may be using anything."""
    with ExitStack() as stack:
        stack.enter_context(lab.db.lock("pruning"))
        locks = ["tidy", *(f"retrain-{task}" for task in TASKS)]
        if not all(stack.enter_context(lab.db.lock(name, wait=False)) for name in locks):
            return None
        with lab.db.lock("intake"):
            check_marker(lab)
        # Records go first: a kill then leaves files that the next run deletes, and no broken model.
        dropped, kept, in_use = _retire_models(lab)
        encodings = _encodings(lab, in_use)
        with lab.db.writing() as session:
            unused = or_(
                Feature.encoder.not_in([encoding.key for encoding in encodings]),
                ~_is_cached(lab, Feature.sha256),
            )
            features = session.scalar(select(func.count()).where(unused)) or 0
            session.execute(delete(Feature).where(unused), execution_options=_NONE_LOADED)
        folders = {model.folder for model in kept}
        snapshots = _snapshots(lab, kept)
        files = _delete(lab, "system/models", lambda key: key.rpartition("/")[0] not in folders)
        files += _delete(lab, "system/snapshots", lambda key: key.split("/")[2] not in snapshots)
        recipes = {encoding.recipe.key for encoding in encodings} | {dishes(lab).recipe.key}
        files += _prune_prepared(lab, recipes) + _prune_reports(lab, kept)
    return Pruned(dropped, files, features)


def _retire_models(lab: Lab) -> tuple[list[str], list[Model], list[Model]]:
    """The versions dropped now, the models kept, and those of them that the next night may use."""
    oldest = now() - timedelta(days=lab.settings.keep_days)
    with lab.db.writing() as session:
        models = session.scalars(select(Model).where(~Model.pruned).order_by(Model.number)).all()
        champions = set(session.scalars(select(Champion.version)))
        newest = {model.name: model.version for model in models}
        in_use = champions | set(newest.values())
        in_use |= {
            source for model in models if model.version in in_use for source in model.sources
        }
        ever_champion = select(Decision.version).union(select(Decision.previous_version))
        protected = in_use | set(session.scalars(ever_champion))
        for model in models:
            if model.version not in protected and model.trained_at < oldest:
                answers = select(Prediction.id).where(Prediction.version == model.version)
                model.pruned = session.scalar(answers.limit(1)) is None
        # Scores stay for good. Each photo's answer is read only from a model's newest evaluation.
        latest = select(func.max(Evaluation.id)).group_by(Evaluation.version)
        gone = select(Model.version).where(Model.pruned)
        stale = Evaluation.id.not_in(latest) | Evaluation.version.in_(gone)
        session.execute(update(Evaluation).where(stale).values(answers=[], confidences=[]))
    kept = [model for model in models if not model.pruned]
    dropped = [model.version for model in models if model.pruned]
    return dropped, kept, [model for model in kept if model.version in in_use]


def _encodings(lab: Lab, models: Sequence[Model]) -> set[Encoding]:
    encodings = set()
    for model in models:
        with suppress(DamagedBundleError):
            encodings |= {member.encoding for member in load_bundle(lab, model).manifest.members}
    return encodings


def _snapshots(lab: Lab, kept: Sequence[Model]) -> set[str | None]:
    """Those of the kept models, and of the models that they were continued from."""
    with lab.db.reading() as session:
        models = {model.version: model for model in session.scalars(select(Model))}
    snapshots = set()
    for model in kept:
        snapshots.add(model.snapshot)
        while model.parent:
            model = models[model.parent]
        snapshots.add(model.snapshot)
    return snapshots


def _is_cached(lab: Lab, sha256: InstrumentedAttribute[str]) -> ColumnElement[bool]:
    """Labelled photos, and young ones, which a rollback may score after they are cleared.

    Not by NOT IN: once its list outgrows work_mem, PostgreSQL reads the list again for each row.
    """
    oldest = now() - timedelta(days=max(lab.settings.keep_days, lab.settings.rescore_days))
    wanted = Photo.label.is_not(None) | (Photo.first_seen_at >= oldest)
    return exists().where(Photo.sha256 == sha256, wanted)


def _prune_prepared(lab: Lab, recipes: set[str]) -> int:
    with lab.db.writing() as session:
        unwanted = Prepared.recipe.not_in(recipes) | ~_is_cached(lab, Prepared.sha256)
        session.execute(delete(Prepared).where(unwanted), execution_options=_NONE_LOADED)
    rows = select(Prepared.recipe, Prepared.sha256).where(Prepared.recipe.in_(recipes))
    deleted = 0
    for keys in _listed(lab, "system/prepared"):
        images = {key: _recipe_and_photo(key) for key in keys}
        hashes = [sha256 for _, sha256 in images.values()]
        with lab.db.reading() as session:
            kept = set(map(tuple, session.execute(rows.where(Prepared.sha256.in_(hashes)))))
        deleted += len(in_threads(lab.bucket.delete, (k for k in keys if images[k] not in kept)))
    return deleted


def _recipe_and_photo(key: str) -> tuple[str, str]:
    *_, recipe, _, name = key.split("/")
    return recipe, name.removesuffix(".png")


def _prune_reports(lab: Lab, kept: Sequence[Model]) -> int:
    old = old_reports(lab, now() - timedelta(days=lab.settings.keep_days))
    workings = set(map(workings_key, kept))
    files = _delete(lab, FOLDER, lambda key: key in old)
    return files + _delete(lab, WORKINGS, lambda key: key not in workings) + _prune_pictures(lab)


def _prune_pictures(lab: Lab) -> int:
    """Explanations, and the overlays of counts. One that still waits for review stays."""
    oldest = str((now() - timedelta(days=lab.settings.keep_days)).date())
    waiting = select(ColonyCount.overlay).join(Upload, Upload.count_id == ColonyCount.id)
    with lab.db.reading() as session:
        needed = set(session.scalars(waiting.where(TO_RECOUNT)))

    def is_old(key: str) -> bool:
        _, _, day, *picture = key.split("/")
        return bool(picture) and day < oldest and key not in needed

    return sum(_delete(lab, f"reports/{folder}", is_old) for folder in ("counts", "explained"))


def _delete(lab: Lab, folder: str, is_unwanted: Callable[[str], bool]) -> int:
    batches = (filter(is_unwanted, keys) for keys in _listed(lab, folder))
    return sum(len(in_threads(lab.bucket.delete, keys)) for keys in batches)


def _listed(lab: Lab, folder: str) -> Iterator[list[str]]:
    """Its keys, some at a time."""
    entries = lab.bucket.entries(folder)
    while keys := [entry.key for entry in islice(entries, CHUNK)]:
        yield keys
