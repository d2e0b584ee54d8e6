"""Temporary labs of either set-up, and drawn photos to fill them with."""

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.scratch import save, scratch_lab
from petri_core.lab import Lab, open_lab
from petri_core.progress import cores, in_threads
from petri_core.settings import home
from petri_core.synthetic.plates import CLASS_NAMES, class_sizes, draw_plate
from tests.support.cluster import Cluster
from tests.support.servers import Minio, Postgres

# Drawing takes longer than most of what is measured, so the photos outlive a run.
DRAWN = Path(tempfile.gettempdir(), f"petri-bench-{os.getuid()}")
SMALL, LARGE = (640, 480), (4000, 3000)


@contextmanager
def lab_of(set_up: str, settings: str = "") -> Iterator[Lab]:
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ))
        stack.enter_context(scratch_lab())
        logging.getLogger("petri_core").setLevel(logging.WARNING)
        if set_up == "served":
            os.environ.update(stack.enter_context(closing(Postgres())).new_database())
            os.environ.update(stack.enter_context(closing(Minio())).new_bucket())
        (home() / "petri.toml").write_text(f"report = false\n{settings}")
        yield open_lab()


@contextmanager
def cluster() -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as prefect:
        yield prefect


def drawn(total: int, classes: int, seed: int, size: tuple[int, int] = SMALL) -> dict[str, Path]:
    """By `class/name.jpg`, with a long tail of rare classes. A larger set holds the smaller."""
    sizes = class_sizes(total, classes) if total >= 3 * classes else _even(total, classes)
    wanted = [
        (seed * 10**6 + n, kind, size) for kind, many in enumerate(sizes) for n in range(many)
    ]
    with ProcessPoolExecutor(cores()) as pool:
        paths = list(pool.map(_draw, wanted, chunksize=8))
    return {f"{path.parent.name}/{path.name}": path for path in paths}


def _even(total: int, classes: int) -> list[int]:
    return np.bincount(np.arange(total) % classes).tolist()


def _draw(which: tuple[int, int, tuple[int, int]]) -> Path:
    seed, kind, (width, height) = which
    path = DRAWN / f"{width}x{height}" / CLASS_NAMES[kind] / f"{seed}.jpg"
    if not path.exists():
        plate = draw_plate(seed, kind, width=width, height=height)
        save(plate.rgb, path.with_suffix(".part.jpg")).rename(path)
    return path


def upload(lab: Lab, area: str, photos: Mapping[str, Path]) -> None:
    in_threads(lambda name: lab.bucket.write(f"{area}/{name}", photos[name].read_bytes()), photos)


def upload_copies(lab: Lab, area: str, originals: list[bytes], total: int) -> None:
    """A decoder stops at a picture's end, so a number after it makes another photo of it."""

    def write(number: int) -> None:
        data = originals[number % len(originals)] + str(number).encode()
        lab.bucket.write(f"{area}/{number // 1000}/{number}.jpg", data)

    in_threads(write, range(total))
