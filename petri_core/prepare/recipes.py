"""The two ways of turning a photo and its dish into a model's square input."""

from typing import Literal, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish, fill_polygon

Image = NDArray[np.uint8]

WHITE = 255
GREY = 128
_MASK_OVERSAMPLING = 4


def apply_recipe(
    name: Literal["paper", "natural"], rgb: Image, dish: Dish | None, size: int = 320
) -> Image:
    """The prepared (size, size, 3) RGB image. With no dish, the whole frame is used."""
    if name == "natural":
        return cut_out(rgb, dish, size, GREY)
    if name == "paper":
        return normalise(cut_out(rgb, dish, size, WHITE))
    raise ValueError(f"There is no recipe {name!r}; choose 'natural' or 'paper'.")


def cut_out(rgb: Image, dish: Dish | None, size: int, fill: int | tuple[int, int, int]) -> Image:
    """The paper's stage 1: the dish's box as a square, and `fill` outside its outline."""
    if dish is None:
        return _resize(rgb, size)
    height, width = rgb.shape[:2]
    x0, y0, x1, y1 = dish.box(width, height)
    outline = (dish.outline * (width, height) - (x0, y0)) / (x1 - x0, y1 - y0)
    return _fill_outside(_resize(rgb[y0:y1, x0:x1], size), outline, fill)


def normalise(rgb: Image) -> Image:
    """The paper's stage 2, on a square cut-out."""
    balanced = balance_grey_world(equalise_lightness(refine_to_circle(rgb)))
    return cast(Image, cv2.fastNlMeansDenoisingColored(balanced, None, 4, 4, 7, 21))


def refine_to_circle(rgb: Image) -> Image:
    """Crop to the strongest Hough circle, grown by 6%, on grey; with none, change nothing."""
    size = rgb.shape[0]
    blurred = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (11, 11), 2)
    circles = cv2.HoughCircles(
        blurred,
        cv2.HOUGH_GRADIENT,
        dp=1.2,
        minDist=size,
        param1=70,
        param2=35,
        minRadius=int(0.28 * size),
        maxRadius=int(0.62 * size),
    )
    if circles is None:
        return rgb
    x, y, radius = circles[0, 0]
    turn = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    disc = np.column_stack([np.cos(turn), np.sin(turn)]) * 1.06 * radius + (x + 0.5, y + 0.5)
    return cut_out(rgb, Dish(np.clip(disc / size, 0, 1).astype(np.float32)), size, GREY)


def equalise_lightness(rgb: Image) -> Image:
    """CLAHE on L* alone, so that hues stay."""
    lightness, a, b = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB))
    # A CLAHE object keeps buffers, so threads must not share one.
    lightness = cv2.createCLAHE(clipLimit=2.0, tileGridSize=(8, 8)).apply(lightness)
    return cast(Image, cv2.cvtColor(cv2.merge([lightness, a, b]), cv2.COLOR_LAB2RGB))


def balance_grey_world(rgb: Image) -> Image:
    """Scale the channels to one mean, taken over pixels that are neither black nor white."""
    total = rgb[..., 0].astype(np.uint16) + rgb[..., 1] + rgb[..., 2]
    usable = (total > 3 * 10) & (total < 3 * 245)
    if not usable.any():
        return rgb
    means = np.array(cv2.mean(rgb, usable.view(np.uint8))[:3])
    gains = np.divide(means.mean(), means, out=np.ones(3), where=means > 0)
    table = np.clip(np.arange(256)[:, None, None] * gains, 0, 255).astype(np.uint8)
    return cast(Image, cv2.LUT(rgb, table))


def _resize(rgb: Image, size: int) -> Image:
    height, width = rgb.shape[:2]
    if min(height, width) >= size:
        return cast(Image, cv2.resize(rgb, (size, size), interpolation=cv2.INTER_AREA))
    # INTER_AREA stops averaging as soon as either axis grows, so shrink first.
    if max(height, width) > size:
        shrunk = (min(width, size), min(height, size))
        rgb = cast(Image, cv2.resize(rgb, shrunk, interpolation=cv2.INTER_AREA))
    return cast(Image, cv2.resize(rgb, (size, size), interpolation=cv2.INTER_LINEAR))


def _fill_outside(
    square: Image, outline: NDArray[np.floating], fill: int | tuple[int, int, int]
) -> Image:
    size = square.shape[0]
    fine = size * _MASK_OVERSAMPLING
    mask = fill_polygon(outline * fine, fine, fine)
    while mask.shape[0] > size:
        mask = cast(Image, cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    cover = mask.astype(np.float32) / 255
    background = np.tile(np.full((size, 3), fill, np.uint8), (size, 1, 1))
    return cast(Image, cv2.blendLinear(square, background, cover, 1 - cover))
