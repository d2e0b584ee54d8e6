"""Copies a whole lab into a folder. Only what is new since the last backup there is read."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import tomli_w
from filelock import FileLock
from sqlalchemy import select

from petri_core.errors import PetriError
from petri_core.fingerprint import sha256
from petri_core.intake.keys import AREAS, is_litter
from petri_core.intake.scan import BATCH
from petri_core.lab import Lab
from petri_core.models.bundle import MANIFEST
from petri_core.progress import Progress, in_threads
from petri_core.settings import home, written_settings
from petri_core.storage.bucket import BROKEN_LINK, Entry, MissingObjectError
from petri_core.storage.database import HEAD, chunks, note
from petri_core.storage.marker import check_marker
from petri_core.storage.tables import Model, Table, now
from petri_core.upkeep.archive import Archive, DamagedBackupError, Index, file_key

log = logging.getLogger(__name__)

# Left out: caches and checkpoints, which a night makes again.
FOLDERS = (*AREAS, "reports", "system/photos", "system/models", "system/snapshots")
CACHE_TABLES = {"prepared", "features", "signatures"}
CHECK_DAYS = 14
# These belong to a host, or are secret.
HOST_SETTINGS = (
    "database_url",
    "s3_",
    "server_url",
    "notify_url",
    "backup_folder",
    "weights_folder",
)


@dataclass(frozen=True)
class Backup:
    folder: Path
    files: int
    copied: int


def back_up(lab: Lab, root: Path) -> Backup:
    """The lab goes on working meanwhile. The backup holds it as it was at the start."""
    _check_destination(root)
    archive = Archive(root)
    with lab.db.lock("tidy"), FileLock(root / "petri-backups.lock"):
        with lab.db.lock("intake"):
            bucket_id = check_marker(lab)
        indexes = list(archive.readable().values())[-1:]
        if indexes and indexes[0].bucket_id != bucket_id:
            raise PetriError(f"{root} holds another lab's backups. Choose another folder.")
        name = f"{now():%Y-%m-%dT%H%M%S.%f}Z"
        # Tables first: whatever they name was stored before they named it.
        with lab.db.frozen_view() as session:
            tables = {
                table.name: archive.write_table(
                    name,
                    table.name,
                    session.execute(select(table).execution_options(yield_per=1000)).mappings(),
                )
                for table in Table.metadata.sorted_tables
                if table.name not in CACHE_TABLES
            }
        objects, copied = _copy_objects(lab, archive, indexes[0].objects if indexes else {})
        settings = {k: v for k, v in written_settings().items() if not k.startswith(HOST_SETTINGS)}
        archive.store.write(f"backups/{name}/petri.toml", tomli_w.dumps(settings).encode())
        archive.finish(name, Index(HEAD, bucket_id, objects, tables))
        _drop_old(archive, lab.settings.backups_kept)
    with lab.db.writing() as session:
        note(session, "backup", folder=str(root))
    return Backup(root / "backups" / name, len(objects), copied)


def _check_destination(root: Path) -> None:
    if root.resolve().is_relative_to((home() / "bucket").resolve()):
        raise PetriError(f"{root} is inside the bucket. Choose a folder on another disk.")
    # Old backups are deleted from these two folders, so they have to be ours.
    ours = (root / "petri-backups").exists()
    if not ours and any((root / folder).exists() for folder in ("files", "backups")):
        raise PetriError(f"{root} has files/ or backups/ of its own. Choose an empty folder.")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / "petri-backups").write_text("Backups of a petri lab. `petri restore` reads them.\n")


def _copy_objects(
    lab: Lab, archive: Archive, before: dict[str, list[str]]
) -> tuple[dict[str, list[str]], int]:
    stored = archive.stored_hashes()
    # Every backup leans on these files, so each night a share of them is read back.
    for digest in [
        d for d in stored if int(d[:4], 16) % CHECK_DAYS == now().toordinal() % CHECK_DAYS
    ]:
        try:
            archive.file(digest)
        except DamagedBackupError:
            stored.remove(digest)
    objects, changed = {}, []
    for folder in FOLDERS:
        for entry in lab.bucket.entries(folder):
            digest, stamp = before.get(entry.key, ("", ""))
            if stamp == entry.stamp and digest in stored:
                objects[entry.key] = [digest, stamp]
            elif not is_litter(entry.key) and entry.size != BROKEN_LINK:
                changed.append(entry)

    with lab.db.reading() as session:
        manifests = set(session.scalars(select(Model.manifest_sha256)))

    def is_damaged(key: str, digest: str) -> bool:
        """Our copies and weights are named by their hash, and the registry has each manifest's."""
        if key.startswith("system/models/") and key.endswith(MANIFEST):
            return digest not in manifests
        return key.startswith(("system/models/", "system/photos/")) and digest[:32] not in key

    def copy(entry: Entry) -> str | None:
        try:
            data = lab.bucket.read(entry.key)
        except MissingObjectError:
            return None  # staff deleted it just now
        digest = sha256(data)
        kept = before.get(entry.key, [""])[0]
        if kept in stored and is_damaged(entry.key, digest) and not is_damaged(entry.key, kept):
            log.warning(f"{entry.key} is damaged. The backup keeps it as it was.")
            return kept
        archive.store.write(file_key(digest), data)
        return digest

    progress = Progress(log, "Copied", len(changed), "file")
    for batch in chunks(changed, BATCH):
        for entry, copied in zip(batch, in_threads(copy, batch), strict=True):
            if copied:
                objects[entry.key] = [copied, entry.stamp]
        progress.advance(len(batch))
    return objects, len(changed)


def _drop_old(archive: Archive, kept: int) -> None:
    names = dict(list(archive.readable().items())[-kept:])
    wanted = {digest for index in names.values() for digest, _ in index.objects.values()}
    for folder in (archive.root / "backups").iterdir():
        if folder.is_dir() and folder.name not in names:  # unfinished ones too
            shutil.rmtree(folder)
    for digest in archive.stored_hashes() - wanted:
        archive.store.delete(file_key(digest))
