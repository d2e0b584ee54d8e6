"""What a key in the bucket says about its file."""

import re
import unicodedata
from pathlib import PurePosixPath

AREAS = ("labelled", "unlabelled", "outlines", "colonies")
SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".json")
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r"}
# What lies beside the boxes in a YOLO export, and says nothing of any one photo.
_YOLO_EXTRAS = re.compile(
    r"(classes|readme.*|train|val|valid)\.txt|notes\.json|.*\.(ya?ml|names|labels|data|cache|md)"
)
_TWIN_MARK = re.compile(r"~[0-9a-f]{8}(?=(\.[^./]*)?$)")


def is_litter(path: str) -> bool:
    """Whether it is one of the files that operating systems and editors leave behind."""
    if path.startswith("colonies/") and _YOLO_EXTRAS.fullmatch(path.rpartition("/")[2].lower()):
        return True
    return any(
        part.startswith((".", "~$")) or part.endswith("_$folder$") or part.lower() in LITTER
        for part in path.split("/")
    )


def kind_of(key: str) -> str:
    """Whatever is no sheet, outline or file of marks is tried as a photo, by its content."""
    suffix = PurePosixPath(key).suffix.lower()
    if key.startswith("outlines/"):
        return "outline" if suffix == ".json" else "photo"
    if key.startswith("colonies/") and suffix in (".txt", ".json"):
        return "marks"
    return "sheet" if suffix in SHEETS else "photo"


def twin(key: str, digest: str) -> str:
    """The key for a file whose own key already holds other bytes."""
    path = PurePosixPath(key)
    return str(path.with_name(f"{path.stem}~{digest[:8]}{path.suffix}"))


def original(key: str) -> str:
    """The key that a twin was meant to have."""
    return _TWIN_MARK.sub("", key)


def comparable(key: str) -> str:
    """The same for keys that a person, or a Mac's disk, would take for the same."""
    return unicodedata.normalize("NFC", key).casefold()


def copy_key(sha256: str) -> str:
    """Where our own copy of a labelled photo lies."""
    return f"system/photos/{sha256[:2]}/{sha256}"
