"""Photos that a command is given, and the pictures that it writes."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from petri_core.errors import PetriError, UnreadableError
from petri_core.intake.keys import is_litter, kind_of
from petri_core.intake.limits import check_file
from petri_core.storage.bucket import files_below


def photos_in(paths: Sequence[Path], leaving_out: Path | None = None) -> list[Path]:
    """A folder gives its photos without their labels, and without the output folder inside it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        output = leaving_out.resolve() if leaving_out else None
        is_inside = output is not None and path.resolve() in output.parents
        for file in files_below(path):
            key = f"colonies/{file.relative_to(path).as_posix()}"  # which takes every kind of label
            ours = is_inside and output in file.resolve().parents
            files += [file] if kind_of(key) == "photo" and not (is_litter(key) or ours) else []
    if not any(file.exists() for file in files):
        raise PetriError(f"There is no photo at {', '.join(map(str, paths[:3]))}.")
    return files


def read_photo(path: Path) -> bytes:
    try:
        check_file(path.name, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(f"{error.strerror}.") from None


def write_beside(path: Path, data: bytes) -> Path:
    """Under a numbered name if the file is there and holds anything else."""
    names = (path if n == 1 else path.with_stem(f"{path.stem}-{n}") for n in count(1))
    free = next(name for name in names if not name.exists() or name.read_bytes() == data)
    free.parent.mkdir(parents=True, exist_ok=True)
    free.write_bytes(data)
    return free
