"""Light, lens, sensor and the camera's own processing."""

import cv2
import numpy as np

from petri_core.synthetic.brush import Pixels
from petri_core.synthetic.spread.view import Field, View, blur, coloured, shade, shift


def photograph(view: View, picture: Field, finest: float) -> Pixels:
    """Keeps a colony of radius `finest` visible."""
    shade(picture, view.noise(view.radius * view.spread(0.5, 2)) * view.between(0, 0.12))
    exposure = view.between(0.35, 0.8) if view.chance(0.14) else view.between(0.85, 1.1)
    picture *= (exposure * view.rng.normal(1, 0.035, 3)).astype(np.float32)
    if view.chance(0.08):
        picture[..., 0] += shift(picture[..., 0], view.between(0.3, 1.2), view.angle())
        picture[..., 0] /= 2
    if view.chance(0.04):
        picture = coloured(picture.mean(axis=2) * 0.5 + picture[..., 1] * 0.5, 1)
    picture = blur(picture, view.spread(0.3, max(0.5, min(3, finest * 0.45))))

    # A small photo is enlarged for counting, with its noise and its JPEG blocks.
    coarsest = max(1, min(3.2, finest / 1.25))
    coarse = view.between(1, coarsest) if view.chance(0.38) else 1
    size = max(1, round(view.width / coarse)), max(1, round(view.height / coarse))
    picture = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.float32)
    grain = view.rng.standard_normal(picture.shape, np.float32)
    grain = grain * view.between(0.1, 0.9) + grain[..., :1]
    picture += blur(grain, view.spread(0.3, 0.9)) * view.spread(0.0015, 0.016) * exposure
    if view.chance(0.25):  # the blotches that a phone's noise reduction leaves
        blotches = view.rng.standard_normal(
            (size[1] // view.some(3, 14) + 2,) * 2 + (3,), np.float32
        )
        picture += cv2.resize(blotches, size, interpolation=cv2.INTER_CUBIC) * view.spread(
            0.002, 0.012
        )
    if view.chance(0.4):
        picture += (picture - blur(picture, view.spread(0.8, 3))) * view.spread(0.2, 1.5)
    rgb = np.clip(picture * 255 + 0.5, 0, 255).astype(np.uint8)
    if view.chance(0.65):
        quality = view.some(50, 85) if view.chance(0.35) else view.some(85, 97)
        stored = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        rgb = np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB), np.uint8)
    full = cv2.resize(rgb, (view.width, view.height), interpolation=cv2.INTER_CUBIC)
    return np.asarray(full, np.uint8)
