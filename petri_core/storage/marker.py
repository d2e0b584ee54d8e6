"""Ties a database to its bucket, by an id that both hold.

Without it, a lost bucket would pass for staff deleting everything, and a lost database would make
every stored model look like something to prune.
"""

import uuid

from petri_core.errors import PetriError
from petri_core.lab import Lab
from petri_core.storage.bucket import MissingObjectError
from petri_core.storage.database import note, noted

MARKER = "system/bucket-id"


def read_marker(lab: Lab) -> str | None:
    try:
        return lab.bucket.read(MARKER).decode(errors="replace")
    except MissingObjectError:
        return None


def check_marker(lab: Lab) -> str:
    """Returns the id, and makes one for a new lab. Needs the intake lock."""
    found = read_marker(lab)
    with lab.db.reading() as session:
        ours = noted(session, "bucket")
    if ours.get("restoring"):
        raise PetriError(
            "A restore has not finished. Nothing was changed. Run `petri restore` again."
        )
    if not ours and found:
        raise PetriError(
            f"The bucket {lab.bucket.address} has been in use, but the database {lab.db.address} "
            "is new. Nothing was changed. Check PETRI_DATABASE_URL, or use `petri restore`. "
            "To start again with no history, delete the bucket's system/ folder."
        )
    if not ours or (ours.get("pending") and found in (None, ours["id"])):
        # The database first, so that a kill between the two leaves no marker that it disowns.
        lab_id: str = ours.get("id") or uuid.uuid4().hex
        with lab.db.writing() as session:
            note(session, "bucket", id=lab_id, pending=True)
        if not found:
            lab.bucket.write(MARKER, lab_id.encode())
        with lab.db.writing() as session:
            note(session, "bucket", id=lab_id)
        return lab_id
    if found != ours["id"]:
        raise PetriError(
            f"The bucket {lab.bucket.address} is not the one that this database describes: "
            f"{MARKER} is {'different' if found else 'missing'}. Nothing was changed. "
            "Check the bucket's name and its disk, or use `petri restore --files-only`."
        )
    return str(found)
