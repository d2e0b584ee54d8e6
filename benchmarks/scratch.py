"""A temporary lab for a benchmark to fill."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from petri_core.lab import Lab, open_lab


@contextmanager
def scratch_lab() -> Iterator[tuple[Lab, Path]]:
    """The lab and its bucket's folder. Never a real lab's bucket or database."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("petri_core").setLevel(logging.INFO)
    for name in [n for n in os.environ if n.startswith(("PETRI_S3_", "PETRI_DATABASE_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["PETRI_HOME"] = home
        yield open_lab(), Path(home, "bucket")


def save(rgb: NDArray[np.uint8], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path, quality=90)
    return path
