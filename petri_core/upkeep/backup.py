"""Copies a whole lab into a folder. Only what is new since the last backup there is read."""

import logging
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
        name = f"{now():%Y-%m-%dT%H%M%S.%f}Z"
        files, copied = _write_backup(lab, archive, name)
        archive.drop_old(lab.settings.backups_kept)
    with lab.db.writing() as session:
        note(session, "backup", folder=str(root))
    return Backup(root / "backups" / name, files, copied)


def _write_backup(lab: Lab, archive: Archive, name: str) -> tuple[int, int]:
    """How many files it holds, and how many of them were read for it."""
    with lab.db.lock("intake"):
        bucket_id = check_marker(lab)
    last = archive.newest()
    if last and last.bucket_id != bucket_id:
        raise PetriError(f"{archive.root} holds another lab's backups. Choose another folder.")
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
    objects, copied = _copy_objects(lab, archive, last.objects if last else {})
    settings = {k: v for k, v in written_settings().items() if not k.startswith(HOST_SETTINGS)}
    archive.store.write(f"backups/{name}/petri.toml", tomli_w.dumps(settings).encode())
    archive.finish(name, Index(HEAD, bucket_id, objects, tables))
    return len(objects), copied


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
    """It takes entries out of `before`, so that the bucket's keys are in memory only once."""
    stored, our_own = _sound_hashes(archive), _never_deleted(lab, before)
    objects, changed = {}, []
    for folder in FOLDERS:
        for entry in lab.bucket.entries(folder):
            digest, stamp = before.get(entry.key, ("", ""))
            if stamp == entry.stamp and digest in stored:
                objects[entry.key] = before.pop(entry.key)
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
    for key, was in before.items():
        if key not in objects and key.startswith(our_own) and was[0] in stored:
            log.warning(f"{key} is missing. The backup keeps it as it was.")
            objects[key] = was
    return objects, len(changed)


def _sound_hashes(archive: Archive) -> set[str]:
    """Every backup leans on the stored files, so each night a share of them is read back."""
    stored, tonight = archive.stored_hashes(), now().toordinal() % CHECK_DAYS
    for digest in [d for d in stored if int(d[:4], 16) % CHECK_DAYS == tonight]:
        try:
            archive.file(digest)
        except DamagedBackupError:
            stored.remove(digest)
    return stored


def _never_deleted(lab: Lab, before: dict[str, list[str]]) -> tuple[str, ...]:
    """The folders from which only a fault takes a file that the last backup had."""
    with lab.db.reading() as session:
        models = session.execute(select(Model.folder, Model.manifest_sha256).where(~Model.pruned))
        # With another manifest, the last backup had what a killed try left in that folder.
        bundles = [
            f"{folder}/"
            for folder, manifest in models
            if before.get(f"{folder}/{MANIFEST}", [""])[0] == manifest
        ]
    return "system/photos/", *bundles
