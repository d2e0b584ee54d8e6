"""Files that are refused by their name or size, without being read."""

from pathlib import PurePosixPath

from petri_core.errors import UnreadableError
from petri_core.intake.keys import kind_of
from petri_core.storage.bucket import BROKEN_LINK

MAX_BYTES = 512 * 2**20
MAX_TEXT_BYTES = 100 * 2**20
MAX_COLONIES = 20_000
CAMERA_RAW = "It is a camera RAW file. Export it as JPEG or TIFF."
# Most RAW files are TIFF inside and would open as their thumbnail, so names are checked first.
REFUSED_NAMES = {
    ".3fr .arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .raw .rw2 .srw": CAMERA_RAW,
    ".3gp .avi .m4v .mkv .mov .mp4 .webm .wmv": "It is a video. Upload a still photo instead.",
    ".7z .gz .rar .tar .tgz .zip": "It is an archive. Unpack it and upload its contents.",
    ".numbers .ods .xls .xlsb": 'It is a spreadsheet. Save it as xlsx or "CSV UTF-8".',
}


def check_file(name: str, size: int) -> None:
    suffix = PurePosixPath(name).suffix.lower()
    for suffixes, why in REFUSED_NAMES.items():
        if suffix in suffixes.split():
            raise UnreadableError(why)
    if size > MAX_BYTES:
        raise UnreadableError(f"It is above {MAX_BYTES >> 20} MB. Save a smaller copy.")
    if size == BROKEN_LINK:
        raise UnreadableError("It is a link to something that is not there. Is its disk mounted?")
    if size == 0 and (kind_of(name), suffix) != ("marks", ".txt"):  # YOLO's way to say "none"
        raise UnreadableError("The file is empty. Upload it again.")


def check_size(size: int) -> None:
    """Of a sheet or a file of marks."""
    if size > MAX_TEXT_BYTES:
        raise UnreadableError(f"It holds more than {MAX_TEXT_BYTES >> 20} MB. Split it.")
