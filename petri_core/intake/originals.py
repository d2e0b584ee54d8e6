"""Gets a photo's bytes back by its hash."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from petri_core import fingerprint
from petri_core.errors import PetriError
from petri_core.intake.keys import copy_key
from petri_core.lab import Lab
from petri_core.storage.bucket import Bucket, MissingObjectError
from petri_core.storage.database import chunks
from petri_core.storage.tables import IN_BUCKET, Photo, Upload


class MissingPhotoError(PetriError):
    def __init__(self, sha256: str) -> None:
        super().__init__(
            f"The photo {sha256[:12]} is no longer in the bucket, and neither is our copy. "
            "Upload it again, or exclude it."
        )
        self.sha256 = sha256


def source_keys(session: Session, hashes: Sequence[str]) -> dict[str, list[str]]:
    """Where each photo may be found, our own copy first. Photos with no such place are left out."""
    keys = defaultdict(list)
    for some in chunks(hashes):
        for sha256 in session.scalars(
            select(Photo.sha256).where(Photo.sha256.in_(some), Photo.copied)
        ):
            keys[sha256].append(copy_key(sha256))
        present = select(Upload).where(Upload.sha256.in_(some), IN_BUCKET)
        for upload in session.scalars(present):
            keys[upload.sha256 or ""].append(upload.key)
    return dict(keys)


def original_of(lab: Lab, sha256: str) -> bytes:
    with lab.db.reading() as session:
        keys = source_keys(session, [sha256]).get(sha256, [])
    return read_original(lab.bucket, sha256, keys)


def read_original(bucket: Bucket, sha256: str, keys: Sequence[str]) -> bytes:
    for key in keys:
        with suppress(MissingObjectError):
            data = bucket.read(key)
            if fingerprint.sha256(data) == sha256:  # a camera may have reused the key just now
                return data
    raise MissingPhotoError(sha256)
