"""Features of the photos in the bucket, cached in the database by photo and encoding."""

import logging
from collections.abc import Sequence

import numpy as np
from sqlalchemy import select

from petri_core.errors import PetriError
from petri_core.intake.keys import copy_key
from petri_core.intake.originals import MissingPhotoError, original_of, read_original
from petri_core.lab import Lab
from petri_core.models.bundle import Files, Recipe
from petri_core.models.heads import Features
from petri_core.prepare.cache import PreparedCache
from petri_core.progress import Progress
from petri_core.scoring.classifier import Extractor
from petri_core.storage.database import chunks
from petri_core.storage.tables import Feature

log = logging.getLogger(__name__)

BATCH = 128


class StoredPhotos:
    """The bucket's photos as a model sees them. `files` has the dish finder's weights."""

    def __init__(self, lab: Lab, files: Files, *, cache_trained: bool = True) -> None:
        self._lab, self._files, self._cache_trained = lab, files, cache_trained
        self._caches: dict[Recipe, PreparedCache] = {}

    def original(self, sha256: str) -> bytes:
        return original_of(self._lab, sha256)

    def copy(self, sha256: str) -> bytes:
        """Our copy of a plate's marks."""
        try:
            return read_original(self._lab.bucket, sha256, [copy_key(sha256)])
        except MissingPhotoError:
            raise PetriError(
                f"{copy_key(sha256)}, our copy of a plate's marks, is missing or damaged. "
                "`petri restore --files-only` puts it back, as does uploading the marks again."
            ) from None

    def prepared(self, recipe: Recipe) -> PreparedCache:
        if recipe not in self._caches:
            self._caches[recipe] = PreparedCache(self._lab, recipe, self._files)
        return self._caches[recipe]

    def compute(self, hashes: Sequence[str], extractor: Extractor) -> Features:
        """Neither reads the cache of features nor fills it."""
        return extractor(self.prepared(extractor.encoding.recipe).images(hashes))

    def features(self, hashes: Sequence[str], extractor: Extractor) -> Features:
        """(photos, views, width). Worth caching for labelled photos, which come back each night."""
        encoding = extractor.encoding
        if not (encoding.frozen or self._cache_trained):
            return extractor.sparingly(self.prepared(encoding.recipe).images(hashes))
        key = encoding.key
        views = 1 if encoding.frozen else encoding.views
        features: Features | None = None
        progress = Progress(log, "Have the features of", len(hashes), "photo")
        for rows in chunks(range(len(hashes)), BATCH):
            batch = [hashes[row] for row in rows]
            stored = self._stored(key, batch)
            if missing := [sha256 for sha256 in batch if sha256 not in stored]:
                computed = self.compute(missing, extractor)
                new = {sha256: row.tobytes() for sha256, row in zip(missing, computed, strict=True)}
                with self._lab.db.writing() as session:
                    for sha256 in new.keys() - self._stored(key, missing).keys():
                        session.add(Feature(encoder=key, sha256=sha256, values=new[sha256]))
                stored |= new
            values = np.frombuffer(b"".join(stored[sha256] for sha256 in batch), extractor.dtype)
            block = values.reshape(len(batch), views, -1)
            if features is None:
                features = np.empty((len(hashes), *block.shape[1:]), extractor.dtype)
            features[rows[0] : rows[-1] + 1] = block
            progress.advance(len(batch))
        return self.compute([], extractor) if features is None else features

    def _stored(self, key: str, hashes: Sequence[str]) -> dict[str, bytes]:
        rows = select(Feature.sha256, Feature.values).where(Feature.encoder == key)
        with self._lab.db.reading() as session:
            return {
                sha: values
                for sha, values in session.execute(rows.where(Feature.sha256.in_(hashes)))
            }
