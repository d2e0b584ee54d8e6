"""Small pictures of dishes, for sheets and artifacts."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from petri_core.lab import Lab
from petri_core.review.joining import dishes


def thumbnails(lab: Lab, groups: Sequence[Sequence[str]], side: int) -> list[bytes]:
    """A JPEG for each group of photos, with its dishes side by side."""
    cache = dishes(lab)
    strips = (np.hstack(list(cache.images(group))) for group in groups)
    return [to_jpeg(strip, side) for strip in strips]


def to_jpeg(rgb: NDArray[np.uint8], height: int | None = None) -> bytes:
    image, data = Image.fromarray(rgb), io.BytesIO()
    image.thumbnail((image.width, height or image.height))
    image.save(data, "JPEG", quality=85)
    return data.getvalue()


def data_uri(image: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
