"""Exports photos with the dish finder's outlines, for staff to correct in labelme."""

import re
from pathlib import Path, PurePosixPath

from PIL import Image
from sqlalchemy import select

from petri_core.errors import PetriError
from petri_core.intake.catalogue import take_in
from petri_core.intake.keys import twin
from petri_core.intake.labelme import write_outline
from petri_core.intake.originals import MissingPhotoError
from petri_core.lab import Lab
from petri_core.prepare.photo import Preparer
from petri_core.progress import in_threads
from petri_core.promotion.registry import champion_model
from petri_core.promotion.store import load_bundle
from petri_core.scoring.features import StoredPhotos
from petri_core.storage.tables import IN_BUCKET, Photo, Upload
from petri_core.text import counted

JPEG_START = b"\xff\xd8"


def export_outlines(lab: Lab, out: Path, limit: int) -> str:
    """Takes photos that have no outline yet, one a plate."""
    take_in(lab)
    finder = load_bundle(lab, champion_model(lab, "dish"))
    preparer, photos = Preparer(finder.manifest.finder, finder.read), StoredPhotos(lab, finder.read)
    present = select(Upload, Photo.plate).where(IN_BUCKET)
    with lab.db.reading() as session:
        rows = session.execute(present.outerjoin(Photo, Photo.sha256 == Upload.sha256)).all()
    outlined = {upload.outline.get("photo") for upload, _ in rows if upload.outline}
    # A photo that was saved again for labelme has another hash, but its name has the first one.
    exported = [upload.key for upload, _ in rows if upload.outline] + [
        f.name for f in out.glob("*.json")
    ]
    marks = {PurePosixPath(name).stem.rpartition("~")[2] for name in exported}
    wanted = {
        plate: upload
        for upload, plate in rows
        if plate and upload.sha256 not in outlined and (upload.sha256 or "")[:8] not in marks
    }
    if not wanted:
        raise PetriError("Every photo has an outline, or has been exported to that folder already.")
    out.mkdir(parents=True, exist_ok=True)

    def export(upload: Upload) -> bool:
        sha256 = upload.sha256 or ""
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", PurePosixPath(upload.key).stem)[:50]
        outline = out / twin(f"{name}.json", sha256)
        try:
            data = photos.original(sha256)
        except MissingPhotoError:
            return False
        photo, dish = preparer.locate(data)
        file, size = outline.with_suffix(".jpg"), (photo.width, photo.height)
        if data.startswith(JPEG_START):
            file.write_bytes(data)
        else:  # labelme cannot open HEIC, among others
            Image.fromarray(photo.rgb).save(file, quality=95)
            size = photo.rgb.shape[1], photo.rgb.shape[0]
        outline.write_bytes(write_outline(dish, file.name, *size))
        return True

    # In the order of hashes, which is a fair sample.
    written = sum(in_threads(export, [wanted[plate] for plate in sorted(wanted)[:limit]]))
    return (
        f"Wrote {counted(written, 'outline')} to {out}. In labelme, correct each or tick its "
        f"`confirmed` flag. Then run: petri add outlines {out}"
    )
