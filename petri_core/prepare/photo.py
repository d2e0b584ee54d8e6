"""The one preparing path: a photo's bytes to its dish and its prepared image."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.checks.quality import agar_colour, flaws
from petri_core.counting.shot import Shot
from petri_core.errors import PetriError
from petri_core.intake.decode import Decoded, decode, halvings
from petri_core.models.bundle import Files, Finder, Recipe
from petri_core.prepare import geometric
from petri_core.prepare.dish import Dish
from petri_core.prepare.recipes import apply_recipe
from petri_core.scoring.reasons import NO_DISH

# The finder sees the same picture whatever the recipe, so every model gets the same outline.
FINDING_SIDE = 600


@dataclass(frozen=True)
class PreparedPhoto:
    image: NDArray[np.uint8]
    dish: Dish | None
    width: int
    height: int
    flaws: list[str]
    """Any of no_dish, blurred, dark and blown_out."""
    colour: list[float]


class Preparer:
    """Prepares photos with one dish finder. Threads may share it."""

    def __init__(self, finder: Finder, files: Files) -> None:
        self._find_dish: Callable[[NDArray[np.uint8]], Dish | None] = geometric.find_dish
        if finder.weights and finder.size:
            from safetensors.torch import load

            from petri_core.prepare.segmenter import Segmenter

            self._find_dish = Segmenter(load(files(finder.weights)), finder.size).find_dish
        elif finder.version != geometric.VERSION:
            raise PetriError(f"The dish finder {finder.version} is from a newer petri. Upgrade.")

    def locate(self, data: bytes) -> tuple[Decoded, Dish | None]:
        photo = decode(data, FINDING_SIDE)
        return photo, self._find_dish(photo.rgb)

    def shot(self, data: bytes) -> Shot:
        """Each size that is asked for is decoded once."""
        photo, dish = self.locate(data)
        decoded = {halvings(min(photo.width, photo.height), FINDING_SIDE): photo.rgb}

        def pixels(shorter_side: int) -> NDArray[np.uint8]:
            steps = halvings(min(photo.width, photo.height), shorter_side)
            if steps not in decoded:
                decoded[steps] = decode(data, shorter_side).rgb
            return decoded[steps]

        return Shot(photo.width, photo.height, dish, pixels)

    def prepare(self, data: bytes, recipe: Recipe) -> PreparedPhoto:
        photo, dish = self.locate(data)
        found = all_flaws(photo.rgb, dish)
        colour = agar_colour(photo.rgb, dish)
        height, width = photo.rgb.shape[:2]
        x0, y0, x1, y1 = dish.box(width, height) if dish else (0, 0, width, height)
        across = min(x1 - x0, y1 - y0)
        if across < recipe.size and width < photo.width:  # a small dish needs more of the detail
            photo = decode(data, math.ceil(min(width, height) * recipe.size / across))
        image = apply_recipe(recipe.name, photo.rgb, dish, recipe.size)
        return PreparedPhoto(image, dish, photo.width, photo.height, found, colour)


def all_flaws(rgb: NDArray[np.uint8], dish: Dish | None) -> list[str]:
    """Of the photo as the finder saw it."""
    return [*flaws(rgb, dish), *([] if dish else [NO_DISH])]


def prepare_to_store(
    preparer: Preparer, recipe: Recipe, data: bytes
) -> tuple[bytes, list[str], list[float]]:
    """The prepared image as a PNG, its flaws and its colour."""
    prepared = preparer.prepare(data, recipe)
    return to_png(prepared.image), prepared.flaws, prepared.colour


def to_png(rgb: NDArray[np.uint8]) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
