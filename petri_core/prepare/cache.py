"""Prepared images, kept in the bucket by photo and recipe."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from petri_core.intake.originals import MissingPhotoError, read_original, source_keys
from petri_core.lab import Lab
from petri_core.models.bundle import Files, Recipe
from petri_core.prepare.photo import Preparer, prepare_to_store
from petri_core.progress import Progress, in_a_process, in_threads
from petri_core.storage.bucket import MissingObjectError
from petri_core.storage.database import chunks
from petri_core.storage.tables import Prepared

log = logging.getLogger(__name__)

BATCH = 128
IN_MEMORY_BYTES = 2**29
# Photos. Starting a process takes as long as preparing ten.
WORTH_PROCESSES = 128

Work = Callable[[bytes], tuple[bytes, list[str], list[float]]]


class PreparedCache:
    def __init__(self, lab: Lab, recipe: Recipe, files: Files) -> None:
        """`files` has the weights of the recipe's dish finder."""
        self._lab, self.recipe, self._files = lab, recipe, files
        self._asked = 0
        self._just_stored: dict[str, bytes] = {}
        """The last batch's files, which scoring asks for straight away."""

    @cached_property
    def _preparer(self) -> Preparer:
        return Preparer(self.recipe.finder, self._files)

    def fill(self, hashes: Sequence[str], backlog: int = 0) -> dict[str, list[str]]:
        """Prepares what is not yet there. Returns each photo's flaws.

        A photo that has left the bucket unprepared is left out. `backlog` is how many
        photos are to be prepared in all, where these are only some.
        """
        found = self._flaws(hashes)
        missing = [sha256 for sha256 in dict.fromkeys(hashes) if sha256 not in found]
        progress = Progress(log, "Prepared", len(missing), "photo")
        self._asked = max(self._asked + len(missing), backlog)
        for batch in chunks(missing, BATCH):
            found |= self._prepare(batch)
            progress.advance(len(batch))
        return found

    def _flaws(self, hashes: Sequence[str]) -> dict[str, list[str]]:
        rows = select(Prepared.sha256, Prepared.flaws).where(Prepared.recipe == self.recipe.key)
        with self._lab.db.reading() as session:
            return {
                sha256: found
                for some in chunks(hashes)
                for sha256, found in session.execute(rows.where(Prepared.sha256.in_(some)))
            }

    def images(self, hashes: Sequence[str]) -> NDArray[np.uint8]:
        """(photos, size, size, 3). A large set is a memory map of a temporary file."""
        shape = (len(hashes), self.recipe.size, self.recipe.size, 3)
        if np.prod(shape) <= IN_MEMORY_BYTES:
            images = np.empty(shape, np.uint8)
        else:
            with tempfile.TemporaryFile() as file:
                images = np.memmap(file, np.uint8, "w+", shape=shape)
        for rows in chunks(range(len(hashes)), BATCH):
            stored = in_threads(self._load, [hashes[row] for row in rows])
            absent = [hashes[row] for row, image in zip(rows, stored, strict=True) if image is None]
            self._prepare(absent)
            for row, image in zip(rows, stored, strict=True):
                image = self._load(hashes[row]) if image is None else image
                if image is None:
                    raise MissingPhotoError(hashes[row])
                images[row] = image
        return images

    def _prepare(self, hashes: Sequence[str]) -> dict[str, list[str]]:
        if not hashes:
            return {}
        with self._lab.db.reading() as session:
            sources = source_keys(session, hashes)
        work: Work = partial(prepare_to_store, self._preparer, self.recipe)
        # The geometric finder is many small steps, during which threads would wait for each other.
        if self._asked >= WORTH_PROCESSES and not self.recipe.finder.weights:
            work = in_a_process(work)
        self._just_stored.clear()
        prepare = partial(self._prepare_one, work)
        rows = {row.sha256: row for row in in_threads(prepare, sources.items()) if row}
        with self._lab.db.writing() as session:
            session.add_all(rows[sha256] for sha256 in rows.keys() - self._flaws(hashes).keys())
        return {sha256: row.flaws for sha256, row in rows.items()}

    def _prepare_one(self, work: Work, source: tuple[str, Sequence[str]]) -> Prepared | None:
        try:
            png, flaws, colour = work(read_original(self._lab.bucket, *source))
        except MissingPhotoError:
            return None
        self._lab.bucket.write(self._key(source[0]), png)
        self._just_stored[source[0]] = png
        return Prepared(recipe=self.recipe.key, sha256=source[0], flaws=flaws, colour=colour)

    def _load(self, sha256: str) -> NDArray[np.uint8] | None:
        """None when it is missing or damaged, so that it is prepared again."""
        with suppress(MissingObjectError):
            data = self._just_stored.pop(sha256, b"") or self._lab.bucket.read(self._key(sha256))
            if data:
                image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
                return cast(NDArray[np.uint8] | None, image)
        return None

    def _key(self, sha256: str) -> str:
        return f"system/prepared/{self.recipe.key}/{sha256[:2]}/{sha256}.png"
