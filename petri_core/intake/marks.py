"""Files that mark each colony of one photo: YOLO's boxes, labelme's shapes and AGAR's JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from petri_core.errors import UnreadableError
from petri_core.intake import labelme
from petri_core.intake.limits import MAX_COLONIES, check_size
from petri_core.intake.tallies import TOO_MANY_WORDS
from petri_core.text import bare

NOT_COLONIES = {"dish", "plate", "petridish", "defect", "bubble", "dust", "scratch", "outlier"}
# Boxes at the photo's edge are often drawn a little beyond it.
_SLACK = 0.02
_YOLO = "A line is `class x y width height`, in fractions of the photo."

Box = tuple[float, float, float, float]
"""Its centre's x and y, its width and its height. A point has no width or height."""


@dataclass(frozen=True)
class Marks:
    count: int | None
    """None is too many."""
    boxes: list[Box] | None
    """None where the file gives a number alone."""
    frame: tuple[float, float] | None
    """The photo's width and height in the boxes' units. None where they are its pixels."""
    size: tuple[int, int] | None = None
    """Of the picture that was marked, where the file says so."""
    image_path: str = ""

    def summary(self) -> dict[str, Any]:
        """What binding it to a photo needs."""
        in_pixels = self.boxes if self.frame is None else None
        reach = np.max(in_pixels, axis=0)[:2].tolist() if in_pixels else None
        return {k: v for k, v in asdict(self).items() if k not in ("boxes", "frame")} | {
            "reach": reach
        }

    def stored(self) -> bytes:
        """The same for the same marks, in whatever order a file lists them."""
        return json.dumps({"frame": self.frame, "boxes": sorted(self.boxes or [])}).encode()


def stored_colonies(data: bytes, width: int, height: int) -> NDArray[np.float32]:
    """From what `Marks.stored` gave, to rows as `Marked` has them."""
    stored = json.loads(data)
    boxes = np.reshape(stored["boxes"], (-1, 4)) / np.tile(stored["frame"] or (width, height), 2)
    radius = (boxes[:, 2] + boxes[:, 3] * height / width) / 4
    return np.column_stack([boxes[:, :2].clip(0, 1), radius]).astype(np.float32)


def read_yolo(data: bytes) -> Marks:
    """Every class is a colony. An empty file is an empty plate, and a polygon counts as its box."""
    check_size(len(data))
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UnreadableError("It is not UTF-8 text. Save it as UTF-8.") from None
    _check_number(len(lines))
    boxes = [_yolo_box(line, number) for number, line in enumerate(lines, 1) if line.strip()]
    boxes = list(dict.fromkeys(boxes))  # some exports list a box twice
    return Marks(len(boxes), boxes, (1, 1))


def _yolo_box(line: str, number: int) -> Box:
    try:
        values = np.array(line.split()[1:], float)
    except ValueError:
        values = np.empty(0)
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if not is_polygon and len(values) not in (4, 5):  # a detector adds its confidence
        raise UnreadableError(f"Line {number} is not a YOLO box. {_YOLO}")
    if not ((values >= -_SLACK) & (values <= 1 + _SLACK)).all():
        raise UnreadableError(f"Line {number} has a number outside 0 to 1. {_YOLO}")
    x, y, width, height = _box_around(values.reshape(-1, 2)) if is_polygon else values[:4].tolist()
    return x, y, abs(width), abs(height)


def read_marks(file: Any) -> Marks:
    """From parsed JSON."""
    match file:
        case {"shapes": list()}:
            return _read_labelme(file)
        case {"colonies_number": _}:
            return _read_agar(file)
    raise UnreadableError(
        "It is not labelme's JSON (with `shapes`), AGAR's (with `colonies_number`) or MicrobIA's "
        "list of segments. Export one of those, or YOLO boxes."
    )


def _read_labelme(file: dict[str, Any]) -> Marks:
    _check_number(len(file["shapes"]))
    shapes, size = labelme.shapes_of(file)
    image_path = str(file.get("imagePath") or "")
    flags = file["flags"] if isinstance(file.get("flags"), dict) else {}
    said = [flag for flag, on in flags.items() if on] + [shape.get("label") for shape in shapes]
    if any(bare(str(word)) in TOO_MANY_WORDS for word in said):
        return Marks(None, [], size, size, image_path)
    boxes: list[Box] = []
    for shape in shapes:
        kind = shape.get("shape_type")
        if bare(str(shape.get("label"))) in NOT_COLONIES or kind in ("line", "linestrip"):
            continue
        if kind in ("point", "points"):
            boxes += [(x, y, 0.0, 0.0) for x, y in labelme.points_of(shape).tolist()]
        else:  # a mask's points are the corners of its box
            area = labelme.points_of(shape) if kind == "mask" else labelme.polygon_of(shape)
            boxes.append(_box_around(area))
    _check_number(len(boxes))
    return Marks(len(boxes), boxes, size, size, image_path)


def _read_agar(file: dict[str, Any]) -> Marks:
    count, labels = file["colonies_number"], file.get("labels") or []
    if not labelme.is_number(count) or count % 1 or count < -1 or not isinstance(labels, list):
        raise UnreadableError("colonies_number must be a count, or -1, and labels a list.")
    _check_number(max(count, len(labels)))
    if count == -1:
        return Marks(None, [], None)
    if count and not labels:
        return Marks(int(count), None, None)
    marked = [_agar_box(label, number) for number, label in enumerate(labels, 1)]
    # Defects and contamination have boxes too. The stated number tells whether they are counted.
    for left_out in ({"defect"}, {"defect", "contamination"}, set()):
        boxes = [box for kind, box in marked if kind not in left_out]
        if len(boxes) == count:
            return Marks(len(boxes), boxes, None)
    raise UnreadableError(
        f"colonies_number is {count}, but there are {len(marked)} boxes. Correct one of the two."
    )


def _agar_box(label: Any, number: int) -> tuple[str, Box]:
    keys = ("x", "y", "width", "height")
    if not (isinstance(label, dict) and all(labelme.is_number(label.get(key)) for key in keys)):
        raise UnreadableError(f"Label {number} needs numbers for x, y, width and height.")
    left, top, width, height = (float(label[key]) for key in keys)
    corners = np.array([(left, top), (left + width, top + height)])
    return bare(str(label.get("class"))), _box_around(corners)


def _box_around(points: NDArray[np.float64]) -> Box:
    low, high = points.min(axis=0), points.max(axis=0)
    x, y, width, height = np.concatenate([(low + high) / 2, high - low]).round(7).tolist()
    return x, y, width, height


def _check_number(marks: int) -> None:
    if marks > MAX_COLONIES:
        raise UnreadableError(f"It has more than {MAX_COLONIES:,} colonies. Mark it as too many.")
