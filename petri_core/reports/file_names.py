"""What staff call a photo."""

from collections.abc import Sequence

from sqlalchemy import select

from petri_core.lab import Lab
from petri_core.storage.database import chunks
from petri_core.storage.tables import Upload


def file_names(lab: Lab, hashes: Sequence[str]) -> dict[str, str]:
    """Each one's key, or its hash once that key would lead staff to another photo."""
    names = {sha256: sha256[:12] for sha256 in hashes}
    own = select(Upload.sha256, Upload.key).where(Upload.latest)
    best_last = own.order_by(Upload.removed.desc(), Upload.key.desc())
    with lab.db.reading() as session:
        for some in chunks(hashes):
            found = session.execute(best_last.where(Upload.sha256.in_(some)))
            names |= {sha256 or "": key for sha256, key in found}
    return names


def file_of(lab: Lab, sha256: str) -> str:
    return file_names(lab, [sha256])[sha256]
