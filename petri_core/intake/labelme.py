"""labelme's JSON files: their shapes, and the dish outlines that staff draw or correct."""

import json
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from petri_core.errors import UnreadableError
from petri_core.fingerprint import fingerprint
from petri_core.intake.limits import check_size
from petri_core.prepare.dish import Dish

# labelme keeps top-level keys that it does not know, and saves points exactly as it read them.
_FINGERPRINT = "petriFingerprint"
_CONFIRMED = "confirmed"
_LABEL = "dish"
_MOST_POINTS = 32  # a regular polygon with this many covers 99.4% of its circle
_LARGEST = 10**6  # pixels; no side of a photo, and no point, is beyond this
_NO_AREA = ("point", "points", "line", "linestrip")
_SAVE_AGAIN = "Open the photo in labelme and save it again."
_DRAW_AGAIN = "Draw it again in labelme, as a polygon, a circle or a rectangle."


@dataclass(frozen=True)
class Outline:
    dish: Dish | None  # None: the file has no shapes, so the photo shows no dish
    image_path: str  # from the file's folder, with forward slashes
    size: tuple[int, int] | None  # width and height; only a file with no shapes may lack them
    by_person: bool  # False for a file of ours that nobody has changed or confirmed


def read_json(data: bytes) -> Any:
    check_size(len(data))
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(
            f"The file is not JSON ({error}). Save it again from the program that made it."
        ) from error


def shapes_of(file: dict[str, Any]) -> tuple[list[dict[str, Any]], tuple[int, int] | None]:
    """With the size of the picture that they lie on, which only a file with none may lack."""
    shapes, size = file["shapes"], _size(file)
    if shapes and size is None:
        raise UnreadableError(f"The file lacks imageWidth or imageHeight. {_SAVE_AGAIN}")
    if not all(isinstance(shape, dict) for shape in shapes):
        raise UnreadableError(f"The file's shapes are not labelme's. {_SAVE_AGAIN}")
    return shapes, size


def read_outline(data: bytes) -> Outline:
    """The main dish: the largest shape labelled `dish` or, with none so labelled, the largest."""
    match file := read_json(data):
        case {"shapes": list(), "imagePath": str(image_path)} if image_path:
            shapes, size = shapes_of(file)
        case _:
            raise UnreadableError(
                f"The file is not from labelme: it needs shapes and an imagePath. {_SAVE_AGAIN}"
            )
    dish = _main_dish(shapes, size) if shapes and size else None
    flags = file.get("flags")
    confirmed = isinstance(flags, dict) and flags.get(_CONFIRMED) is True
    return Outline(
        dish=dish,
        image_path=PureWindowsPath(image_path).as_posix(),
        size=size,
        by_person=confirmed or file.get(_FINGERPRINT) != _fingerprint(dish),
    )


def write_outline(dish: Dish | None, image_path: str, width: int, height: int) -> bytes:
    """A finder's answer, for a person to correct or to tick as confirmed."""
    shapes: list[dict[str, Any]] = []
    if dish is not None:
        points = _thinned(dish.outline.astype(np.float64) * (width, height)).round(1)
        shape = {"label": _LABEL, "points": points.tolist(), "shape_type": "polygon"}
        shapes.append(shape | {"group_id": None, "description": "", "flags": {}, "mask": None})
    file = {
        "version": "5.8.1",
        "flags": {_CONFIRMED: False},
        "shapes": shapes,
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": height,
        "imageWidth": width,
        _FINGERPRINT: _fingerprint(_main_dish(shapes, (width, height)) if shapes else None),
    }
    return json.dumps(file, indent=2).encode()


def _size(file: dict[str, Any]) -> tuple[int, int] | None:
    width, height = file.get("imageWidth"), file.get("imageHeight")
    if width is None or height is None:
        return None
    if not all(is_number(side) and side >= 1 and side % 1 == 0 for side in (width, height)):
        raise UnreadableError(f"imageWidth and imageHeight are not a photo's size. {_SAVE_AGAIN}")
    return int(width), int(height)


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= _LARGEST  # false for NaN


def _main_dish(shapes: list[Any], size: tuple[int, int]) -> Dish:
    # A stray click or a measuring line beside a good outline does no harm.
    areas = [shape for shape in shapes if shape.get("shape_type") not in _NO_AREA]
    if not areas:
        raise UnreadableError(f"The dish is marked only with points or lines. {_DRAW_AGAIN}")
    named = [shape for shape in areas if str(shape.get("label")).strip().lower() == _LABEL]
    outlines = [
        np.clip(polygon_of(shape) / size, 0, 1).astype(np.float32) for shape in named or areas
    ]
    largest = max(outlines, key=cv2.contourArea)
    if cv2.contourArea(largest) * size[0] * size[1] < 1:
        raise UnreadableError(f"The outline encloses nothing inside the photo. {_DRAW_AGAIN}")
    return Dish(largest)


def points_of(shape: dict[str, Any]) -> NDArray[np.float64]:
    listed = shape.get("points")
    if not (listed and isinstance(listed, list)) or not all(
        isinstance(point, list) and len(point) == 2 and all(map(is_number, point))
        for point in listed
    ):
        raise UnreadableError(f"A point of a shape is not a place in pixels. {_DRAW_AGAIN}")
    return np.array(listed, np.float64)


def polygon_of(shape: dict[str, Any]) -> NDArray[np.float64]:
    points = points_of(shape)
    kind = shape.get("shape_type") or "polygon"
    match kind, len(points):
        case "circle", 2:  # the centre, then a point on the edge
            angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
            radius = np.linalg.norm(points[1] - points[0])
            return np.asarray(
                points[0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
            )
        case "rectangle", 2:  # opposite corners
            (x0, y0), (x1, y1) = points
            return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        case "rectangle" | "oriented_rectangle", 4:
            return points
        case "polygon", count if count >= 3:
            return points
    raise UnreadableError(
        f"A {kind} of {len(points)} points cannot outline anything. {_DRAW_AGAIN}"
    )


def _thinned(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drop, one at a time, the point whose loss changes the area least."""
    while len(points) > _MOST_POINTS:
        back, ahead = np.roll(points, 1, axis=0) - points, np.roll(points, -1, axis=0) - points
        change = np.abs(back[:, 0] * ahead[:, 1] - back[:, 1] * ahead[:, 0])
        points = np.delete(points, change.argmin(), axis=0)
    return points


def _fingerprint(dish: Dish | None) -> str:
    # Distinct points only: labelme 5 drops a point that repeats a polygon's first.
    points = [] if dish is None else np.unique(dish.outline + 0.0, axis=0).tolist()
    return fingerprint(points)
