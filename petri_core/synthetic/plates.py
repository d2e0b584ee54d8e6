"""Seeded photos of drawn plates, each with its true label, outline and colonies."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.prepare.dish import Dish
from petri_core.synthetic import scene
from petri_core.synthetic.dish import draw_dish
from petri_core.synthetic.looks import LOOKS, Look

CLASS_NAMES: tuple[str, ...] = tuple(look.name for look in LOOKS)

_FEWEST = 3  # one plate each to train on, hold out and validate
_FALL = 0.72  # of 16 classes the first gets 28% of the plates; the paper's largest has 27%


@dataclass(frozen=True)
class DrawnPlate:
    """Positions are in pixels from the photo's top left corner, and lie inside the photo."""

    rgb: NDArray[np.uint8]  # (H, W, 3)
    label: str
    outline: NDArray[np.float32]  # (N, 2), the outside of the dish's wall
    colonies: NDArray[np.float32]  # (M, 3): x, y, radius; streaks and swarms are not among them

    @property
    def dish(self) -> Dish:
        return Dish((self.outline / self.rgb.shape[1::-1]).astype(np.float32))


def draw_plate(seed: int, class_index: int, *, width: int = 640, height: int = 480) -> DrawnPlate:
    """One plate of the class `CLASS_NAMES[class_index]`."""
    if not 0 <= class_index < len(LOOKS):
        raise ValueError(f"class_index must be from 0 to {len(LOOKS) - 1}, not {class_index}")
    # The class is part of the seed, or plates of two classes would share a bench and a pose.
    return draw_look(seed * len(LOOKS) + class_index, LOOKS[class_index], width, height)


def draw_look(seed: int, look: Look, width: int, height: int, *, held: bool = False) -> DrawnPlate:
    """One plate of any look. The look has no say in the framing, bench or light.

    A `held` dish sits in the round well of a colony counter's stage.
    """
    scene_rng, dish_rng = np.random.default_rng(seed).spawn(2)
    square = scene_rng.random() < 0.1
    pose = scene.choose_pose(width, height, square=square, rng=scene_rng)
    dish = draw_dish(look, max(8, round(2 * pose.radius)), square=square, rng=dish_rng)
    rgb = scene.draw_bench(width, height, scene_rng)
    if held:
        scene.draw_holder(rgb, pose, scene_rng)
    scene.set_down(rgb, dish, pose, scene_rng)
    scene.expose(rgb, pose, scene_rng)

    frame = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    _, outline = cv2.intersectConvexConvex(pose.points(dish.outline).astype(np.float32), frame)
    colonies = pose.circles(dish.colonies).astype(np.float32)
    in_frame = ((colonies[:, :2] >= 0) & (colonies[:, :2] < frame[2])).all(axis=1)
    return DrawnPlate(
        rgb=rgb,
        label=look.name,
        outline=np.clip(outline.reshape(-1, 2), 0, frame[2]).astype(np.float32),
        colonies=colonies[in_frame],
    )


def draw_empty_bench(seed: int, *, width: int = 640, height: int = 480) -> NDArray[np.uint8]:
    """A photo with no dish in it."""
    rng = np.random.default_rng(seed)
    rgb = scene.draw_bench(width, height, rng)
    scene.expose(rgb, scene.choose_pose(width, height, square=False, rng=rng), rng)
    return rgb


def class_sizes(total: int, classes: int) -> list[int]:
    """Share `total` plates among classes, largest first, with a long tail of rare ones."""
    if not 1 <= classes <= len(LOOKS):
        raise ValueError(f"classes must be from 1 to {len(LOOKS)}, not {classes}")
    spare = total - _FEWEST * classes
    if spare < 0:
        raise ValueError(f"{classes} classes need at least {_FEWEST * classes} plates, not {total}")
    weights = _FALL ** np.arange(classes)
    sizes = np.floor(spare * weights / weights.sum()).astype(int)
    sizes[: spare - sizes.sum()] += 1
    return [_FEWEST + int(size) for size in sizes]


def draw_plates(total: int, classes: int, seed: int, **size: int) -> Iterator[DrawnPlate]:
    """An imbalanced set in shuffled order. `size` is `width` and `height`, as for `draw_plate`."""
    rng = np.random.default_rng(seed)
    indices = rng.permutation(np.repeat(np.arange(classes), class_sizes(total, classes)))
    return (draw_plate(int(rng.integers(2**62)), int(index), **size) for index in indices)
