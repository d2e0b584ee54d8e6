"""The labelled plates that lie nearest to a photo in a model's features."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load
from sqlalchemy import LargeBinary, func, select

from petri_core.errors import DamagedBundleError
from petri_core.explain.subjects import Subject
from petri_core.fingerprint import sha256
from petri_core.intake.classes import ClassNames
from petri_core.lab import Lab
from petri_core.models.bundle import Bundle, Encoding, Member
from petri_core.models.heads import Features
from petri_core.prepare.photo import Preparer
from petri_core.promotion.registry import stored_models
from petri_core.promotion.store import load_bundle
from petri_core.scoring.classifier import Extractor
from petri_core.scoring.features import StoredPhotos
from petri_core.storage.tables import Feature, Photo

# Photos with no cached features cost a pass through the network each.
MOST_COMPUTED = 32
BATCH = 512
_LABELLED = Photo.copied & Photo.label.is_not(None)


@dataclass(frozen=True)
class Neighbour:
    sha256: str
    label: str
    distance: float
    """On the scale of novelty: plates more than 1 apart are unfamiliar to each other."""


@dataclass(frozen=True)
class Neighbours:
    nearest: list[Neighbour]
    version: str
    """The model whose features were compared."""
    compared: int
    labelled: int
    """The labelled photos of other plates, of which `compared` were looked at."""


@dataclass(frozen=True)
class _Space:
    """One member's features, and the labelled photos that have them cached."""

    version: str
    bundle: Bundle
    member: Member
    cached: set[str]


def similar_plates(
    lab: Lab,
    version: str,
    bundle: Bundle,
    subject: Subject,
    known: Mapping[Encoding, Features],
    chances: Mapping[str, float],
    most: int,
) -> Neighbours:
    """One photo a plate, and none of the subject's own. `known` has the subject's features."""
    others = _labelled_elsewhere(lab, sha256(subject.data))
    if not others:
        return Neighbours([], version, 0, 0)
    space = _best_space(lab, version, bundle, others)
    encoding, read = space.member.encoding, space.bundle.read
    extractor = Extractor(encoding, read)
    if (own := known.get(encoding)) is None:
        prepared = Preparer(space.bundle.manifest.finder, read).prepare(
            subject.data, encoding.recipe
        )
        own = extractor(prepared.image[None])
    reference = load(read(space.member.reference))
    width = len(reference["scale"])

    def distances(rows: NDArray[Any]) -> list[float]:
        apart = rows[:, :width].astype(np.float32)
        apart -= own[0, 0, :width].astype(np.float32)
        apart /= reference["scale"]
        mean_square = np.einsum("ij,ij->i", apart, apart) / width
        return list((np.sqrt(mean_square) / reference["limit"][0]).tolist())

    found: dict[str, float] = {}
    for hashes, rows in _cached(lab, extractor, width):
        found.update(zip(hashes, distances(rows), strict=True))
    # The likeliest classes first, as that is where the nearest plates mostly are.
    missing = sorted(others.keys() - found.keys(), key=lambda s: (-chances.get(others[s][0], 0), s))
    if missing:
        cache = StoredPhotos(lab, read).prepared(encoding.recipe)
        hashes = list(cache.fill(missing[:MOST_COMPUTED]))
        computed = extractor(cache.images(hashes), None if encoding.frozen else 1)
        found.update(zip(hashes, distances(computed[:, 0]), strict=True))
    compared = sorted(found.keys() & others.keys(), key=lambda s: (found[s], s))
    by_plate: dict[str, Neighbour] = {}
    for photo in compared:
        if len(by_plate) == most:
            break
        label, plate = others[photo]
        by_plate.setdefault(plate, Neighbour(photo, label, found[photo]))
    return Neighbours(list(by_plate.values()), space.version, len(compared), len(others))


def _labelled_elsewhere(lab: Lab, photo: str) -> dict[str, tuple[str, str]]:
    """Each one's class and plate."""
    with lab.db.reading() as session:
        own_plate = session.scalar(select(Photo.plate).where(Photo.sha256 == photo))
        rows = session.execute(
            select(Photo.sha256, Photo.label, Photo.plate).where(_LABELLED)
        ).all()
        names = ClassNames(session)
    classes = {label: names.name(label or "") for label in {label for _, label, _ in rows}}
    return {sha: (classes[label], plate) for sha, label, plate in rows if plate != own_plate}


def _best_space(lab: Lab, version: str, bundle: Bundle, others: Mapping[str, object]) -> _Space:
    """The model's own, unless it would leave out photos that a stored probe has the features of.

    A fine-tuned network's features change each night, so only held-out photos have them cached.
    """

    def spaces(version: str, bundle: Bundle, members: Sequence[Member]) -> Iterator[_Space]:
        for member in members:
            cached = select(Feature.sha256).where(Feature.encoder == member.encoding.key)
            with lab.db.reading() as session:
                yield _Space(version, bundle, member, others.keys() & set(session.scalars(cached)))

    def left_out(space: _Space) -> int:
        return max(0, len(others) - len(space.cached) - MOST_COMPUTED)

    best = min(spaces(version, bundle, bundle.manifest.members), key=left_out)
    newest = {model.name: model for model in reversed(stored_models(lab, "classify"))}
    for model in newest.values():
        if left_out(best) > len(others) / 10:
            with suppress(DamagedBundleError):
                other = load_bundle(lab, model)
                probes = [member for member in other.manifest.members if member.encoding.frozen]
                best = min([best, *spaces(model.version, other, probes)], key=left_out)
    return best


def _cached(lab: Lab, extractor: Extractor, width: int) -> Iterator[tuple[list[str], NDArray[Any]]]:
    """In batches, since all would take a gigabyte. The database cuts each row to what is used."""
    length = width * np.dtype(extractor.dtype).itemsize
    leading = func.substr(Feature.values, 1, length, type_=LargeBinary)
    query = select(Feature.sha256, leading).where(
        _LABELLED, Feature.encoder == extractor.encoding.key, Photo.sha256 == Feature.sha256
    )
    with lab.db.reading() as session:
        for rows in session.execute(query, execution_options={"yield_per": BATCH}).partitions():
            values = np.frombuffer(b"".join(row[1] for row in rows), extractor.dtype)
            yield [row[0] for row in rows], values.reshape(len(rows), width)
