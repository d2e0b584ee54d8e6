"""Exports photos with the dish finder's outlines, for staff to correct in labelme."""

import re
from pathlib import Path, PurePosixPath

from PIL import Image
from sqlalchemy import select

from petri_core.errors import PetriError
from petri_core.intake.catalogue import take_in
from petri_core.intake.keys import twin
from petri_core.intake.labelme import write_outline
from petri_core.intake.originals import MissingPhotoError, original_of
from petri_core.lab import Lab
from petri_core.prepare.photo import Preparer
from petri_core.progress import in_threads
from petri_core.promotion.registry import dish_finder
from petri_core.storage.tables import IN_BUCKET, Photo, Upload
from petri_core.text import counted

JPEG_START = b"\xff\xd8"


def export_outlines(lab: Lab, out: Path, limit: int) -> str:
    """Takes photos that have no outline yet, one a plate."""
    take_in(lab)
    wanted = _without_outline(lab, out, limit)
    if limit and not wanted:
        raise PetriError("Every photo has an outline, or has been exported to that folder already.")
    finder = dish_finder(lab)
    preparer = Preparer(finder.manifest.finder, finder.read)
    out.mkdir(parents=True, exist_ok=True)

    def export(upload: tuple[str, str]) -> bool:
        sha256, key = upload
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", PurePosixPath(key).stem)[:50]
        outline = out / twin(f"{name}.json", sha256)
        try:
            data = original_of(lab, sha256)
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

    written = sum(in_threads(export, wanted))
    return (
        f"Wrote {counted(written, 'outline')} to {out}. In labelme, correct each or tick its "
        f"`confirmed` flag. Then run: petri add outlines {out}"
    )


def _without_outline(lab: Lab, out: Path, limit: int) -> list[tuple[str, str]]:
    """Each photo's hash and key. Plates are in the order of hashes, which is a fair sample."""
    drawn = select(Upload.key, Upload.outline).where(IN_BUCKET, Upload.area == "outlines")
    photos = (
        select(Photo.plate, Photo.sha256, Upload.key)
        .join(Upload, Upload.sha256 == Photo.sha256)
        .where(IN_BUCKET, ~Photo.excluded)
        .order_by(Photo.plate, Upload.id.desc())
    )
    wanted: dict[str, tuple[str, str]] = {}
    with lab.db.reading() as session:
        outlines = {key: outline for key, outline in session.execute(drawn) if outline}
        outlined = {outline.get("photo") for outline in outlines.values()}
        # A photo that was saved again for labelme has another hash, but its name has the first one.
        exported = [*outlines, *(file.name for file in out.glob("*.json"))]
        marks = {PurePosixPath(name).stem.rpartition("~")[2] for name in exported}
        with session.execute(photos) as rows:
            for plate, sha256, key in rows:
                if len(wanted) == limit:
                    break
                if sha256 not in outlined and sha256[:8] not in marks:
                    wanted.setdefault(plate, (sha256, key))
    return list(wanted.values())
