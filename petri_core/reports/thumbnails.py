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
    images = iter(dishes(lab).images([sha256 for group in groups for sha256 in group]))
    return [to_jpeg(np.hstack([next(images) for _ in group]), side) for group in groups]


def to_jpeg(rgb: NDArray[np.uint8], height: int | None = None) -> bytes:
    image, data = Image.fromarray(rgb), io.BytesIO()
    image.thumbnail((image.width, height or image.height))
    image.save(data, "JPEG", quality=85)
    return data.getvalue()


def data_uri(image: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
