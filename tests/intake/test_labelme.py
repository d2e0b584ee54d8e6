import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petri_core.errors import UnreadableError
from petri_core.intake.labelme import read_outline, write_outline
from petri_core.prepare.dish import Dish

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
sides = st.integers(200, 6000)
TRIANGLE = [[100, 100], [300, 100], [200, 250]]


@st.composite
def dishes(draw):
    """Ellipses traced with many points, some of them cut by the frame."""
    centre = [draw(st.floats(0.3, 0.7)) for _ in "xy"]
    radii = [draw(st.floats(0.15, 0.5)) for _ in "xy"]
    angles = np.linspace(0, 2 * np.pi, draw(st.integers(8, 300)), endpoint=False)
    points = centre + np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    return Dish(points.clip(0, 1).astype(np.float32))


def shape(points, kind="polygon", label="dish"):
    return {"label": label, "points": points, "shape_type": kind}


def labelme_file(*shapes, **changes):
    file = {"shapes": shapes, "imagePath": "a.jpg", "imageWidth": 400, "imageHeight": 300}
    return json.dumps(file | changes).encode()


def saved_again(file):
    """What labelme's save does to a file: a new version, the photo embedded, the path respelt."""
    changes = {"version": "6.3.1", "imageData": "AAAA", "imagePath": "..\\" + file["imagePath"]}
    return json.dumps(file | changes, sort_keys=True).encode()


@pytest.mark.parametrize(
    ("drawn", "box", "area"),
    [
        (shape(TRIANGLE), (100, 100, 300, 250), 15_000),
        ({"label": "plate", "points": TRIANGLE}, (100, 100, 300, 250), 15_000),
        (shape([[200, 150], [260, 230]], "circle"), (100, 50, 300, 250), math.pi * 100**2),
        (shape([[300, 250], [100, 50]], "rectangle"), (100, 50, 300, 250), 40_000),
        (shape([[-50, -50], [200, 900]], "rectangle"), (0, 0, 200, 300), 60_000),
        (shape([[0, 150], [200, 0], [0, 0]]), (0, 0, 200, 150), 15_000),
        (
            shape([[200, 50], [300, 150], [200, 250], [100, 150]], "oriented_rectangle"),
            (100, 50, 300, 250),
            20_000,
        ),
    ],
)
def test_each_kind_of_shape_gives_its_place_and_area(drawn, box, area):
    outline = read_outline(labelme_file(drawn))
    assert outline.size == (400, 300)
    assert outline.by_person
    assert outline.dish.box(400, 300) == box
    assert cv2.contourArea(outline.dish.outline) * 400 * 300 == pytest.approx(area, rel=0.002)


def test_the_main_dish_is_the_largest_shape_called_dish():
    tray = shape([[0, 0], [400, 300]], "rectangle", label="tray")
    neighbour = shape([[0, 0], [40, 40]], "rectangle")
    click = shape([[5, 5]], "point")
    outline = read_outline(labelme_file(tray, neighbour, click, shape(TRIANGLE, label="Dish ")))
    assert outline.dish.box(400, 300) == (100, 100, 300, 250)


def test_a_file_with_no_shapes_says_that_there_is_no_dish():
    outline = read_outline(b'{"shapes": [], "imagePath": "bench.jpg"}')
    assert (outline.dish, outline.size, outline.by_person) == (None, None, True)


def test_a_file_from_windows_is_read():
    data = b"\xef\xbb\xbf" + labelme_file(shape(TRIANGLE), imagePath="..\\photos\\é.jpg")
    assert read_outline(data).image_path == "../photos/é.jpg"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff\xd8\xff\xe0 a photo", "not JSON"),
        (b"[]", "not from labelme"),
        (b'{"images": [], "annotations": []}', "not from labelme"),
        (labelme_file(imagePath=""), "not from labelme"),
        (labelme_file("dish"), "not labelme's"),
        (labelme_file(shape(TRIANGLE), imageWidth=None), "lacks imageWidth"),
        (labelme_file(shape(TRIANGLE), imageHeight=0), "not a photo's size"),
        (labelme_file(shape(TRIANGLE), imageHeight="300"), "not a photo's size"),
        (labelme_file(shape(TRIANGLE[:2])), "polygon of 2 points"),
        (labelme_file(shape(TRIANGLE, "circle")), "circle of 3 points"),
        (labelme_file(shape(TRIANGLE[:2], "mask")), "mask of 2 points"),
        (labelme_file(shape(TRIANGLE, "linestrip")), "points or lines"),
        (labelme_file(shape([*TRIANGLE, [math.nan, 1]])), "not a place"),
        (labelme_file(shape([*TRIANGLE, [10**400, 1]])), "not a place"),
        (labelme_file(shape([[9, 9], [9, 9]], "circle")), "encloses nothing"),
        (labelme_file(shape([[500, 0], [600, 90]], "rectangle")), "encloses nothing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause_and_a_remedy(data, cause):
    with pytest.raises(UnreadableError, match=f"{cause}.* again"):
        read_outline(data)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=8,
)


@settings(seeded, max_examples=300)
@given(st.data(), anything)
def test_any_value_in_any_field_gives_a_usable_outline_or_a_refusal(data, value):
    file = json.loads(
        write_outline(read_outline(labelme_file(shape(TRIANGLE))).dish, "a", 400, 300)
    )
    drawn = file["shapes"][0]
    places = [(part, key) for part in (file, drawn) for key in part]
    part, key = data.draw(st.sampled_from([*places, (drawn["points"], 0), (drawn["points"][1], 0)]))
    part[key] = value
    try:
        dish = read_outline(json.dumps(file).encode()).dish
    except UnreadableError:
        return
    assert dish is None or ((dish.outline >= 0) & (dish.outline <= 1)).all()


@seeded
@given(dishes(), sides, sides)
def test_an_exported_outline_keeps_its_shape_in_few_points(dish, width, height):
    outline = read_outline(write_outline(dish, "a.jpg", width, height))
    before, after = dish.mask(500, 500), outline.dish.mask(500, 500)
    assert (before & after).sum() / (before | after).sum() > 0.985
    assert len(outline.dish.outline) <= 32
    assert (outline.image_path, outline.size) == ("a.jpg", (width, height))


@seeded
@given(st.none() | dishes(), sides, sides)
def test_an_exported_outline_is_nobodys_until_it_is_confirmed(dish, width, height):
    data = write_outline(dish, "a.jpg", width, height)
    file = json.loads(data)
    assert not read_outline(data).by_person
    assert not read_outline(saved_again(file)).by_person
    assert file["flags"] == {"confirmed": False}
    assert read_outline(saved_again(file | {"flags": {"confirmed": True}})).by_person


@seeded
@given(dishes(), sides, sides, st.sampled_from(["move", "redraw", "delete"]))
def test_a_corrected_outline_is_a_persons(dish, width, height, correction):
    file = json.loads(write_outline(dish, "a.jpg", width, height))
    if correction == "move":
        file["shapes"][0]["points"][0][0] -= 0.5
    else:
        file["shapes"] = [shape([[90, 90], [90, 150]], "circle")] if correction == "redraw" else []
    assert read_outline(saved_again(file)).by_person


def test_outlining_a_dish_that_the_finder_missed_is_a_persons_work():
    file = json.loads(write_outline(None, "a.jpg", 400, 300))
    assert read_outline(saved_again(file | {"shapes": [shape(TRIANGLE)]})).by_person
