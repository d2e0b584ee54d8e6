from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petri_core.synthetic import scene
from petri_core.synthetic.looks import LOOKS, Agar, Look
from petri_core.synthetic.outlined import draw_outlined
from petri_core.synthetic.plates import CLASS_NAMES, class_sizes, draw_look, draw_plate, draw_plates

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

BLUE_ON_RED = Look(
    name="blue", colour=(0, 0, 255), radius=0.05, count=(8, 12), agars=(Agar((220, 0, 0), 2),)
)


@pytest.fixture
def studio(monkeypatch):
    """A black bench and a perfect camera, so that colour alone says what is where."""
    monkeypatch.setattr(scene, "draw_bench", lambda w, h, rng: np.zeros((h, w, 3), np.uint8))
    monkeypatch.setattr(scene, "expose", lambda *_: None)
    monkeypatch.setattr("petri_core.synthetic.dish._write", lambda *_: None)


def test_a_seed_gives_the_same_photo_and_another_seed_does_not():
    assert np.array_equal(draw_plate(1, 4).rgb, draw_plate(1, 4).rgb)
    assert not np.array_equal(draw_plate(1, 4).rgb, draw_plate(2, 4).rgb)


def test_two_classes_do_not_share_a_scene():
    assert not np.array_equal(draw_plate(1, 0).outline, draw_plate(1, 1).outline)


def test_the_look_has_no_say_in_the_scene():
    first, second = (draw_look(3, look, 640, 480) for look in LOOKS[:2])
    assert np.array_equal(first.outline, second.outline)
    assert np.array_equal(first.rgb[:8, :8], second.rgb[:8, :8])


@seeded
@given(st.integers(0, 2**64), st.integers(0, 15), st.integers(32, 500), st.integers(32, 500))
def test_colonies_lie_in_the_dish_and_the_dish_in_the_photo(seed, index, width, height):
    plate = draw_plate(seed, index, width=width, height=height)
    assert (plate.rgb.shape, plate.rgb.dtype) == ((height, width, 3), np.uint8)
    assert plate.label == CLASS_NAMES[index]
    assert ((plate.outline >= 0) & (plate.outline <= (width, height))).all()
    assert len(plate.colonies)
    for x, y, _ in plate.colonies.tolist():
        assert cv2.pointPolygonTest(plate.outline, (x, y), False) >= 0


@pytest.mark.usefixtures("studio")
@pytest.mark.parametrize("seed", range(12))
def test_the_listed_colonies_are_the_painted_ones(seed):
    plate = draw_look(seed, BLUE_ON_RED, 1200, 900)
    red, green, blue = plate.rgb.astype(int).transpose(2, 0, 1)
    y, x = np.indices(red.shape) + 0.5
    dish = cv2.fillPoly(np.zeros(red.shape, np.uint8), [plate.outline.astype(np.int32)], 1) > 0
    painted = dish & (blue > red) & (blue > green + 40)
    listed = np.any([np.hypot(x - cx, y - cy) < r for cx, cy, r in plate.colonies], axis=0)
    assert (painted & listed).sum() / (painted | listed).sum() > 0.85


@pytest.mark.usefixtures("studio")
@pytest.mark.parametrize("seed", range(12))
def test_the_outline_is_the_edge_of_the_painted_dish(seed):
    plate = draw_look(seed, replace(BLUE_ON_RED, count=(0, 0)), 900, 1200)
    _, parts = cv2.connectedComponents((plate.rgb.max(axis=2) > 3).astype(np.uint8))
    x, y = plate.outline.mean(axis=0).astype(int)
    painted = parts == parts[y, x]
    listed = cv2.fillPoly(np.zeros_like(parts), [plate.outline.astype(np.int32)], 1) > 0
    assert (painted & listed).sum() / (painted | listed).sum() > 0.98


def test_a_camera_sized_photo_shows_the_same_plate():
    small, large = draw_plate(5, 6), draw_plate(5, 6, width=4000, height=3000)
    np.testing.assert_allclose(large.colonies, small.colonies * 6.25, rtol=1e-4)
    reduced = cv2.resize(large.rgb, (640, 480), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(reduced, small.rgb).mean() < 6


@seeded
@given(st.integers(1, 16), st.integers(0, 10_000))
def test_class_sizes_add_up_and_leave_no_class_under_three(classes, spare):
    sizes = class_sizes(3 * classes + spare, classes)
    assert (len(sizes), sum(sizes)) == (classes, 3 * classes + spare)
    assert sizes == sorted(sizes, reverse=True)
    assert min(sizes) >= 3


def test_a_set_as_large_as_the_papers_is_about_as_imbalanced():
    sizes = class_sizes(4695, 16)
    assert sizes[0] == pytest.approx(1283, rel=0.05)
    assert sizes[-1] < 15


def test_a_set_has_the_promised_classes_and_no_photo_twice():
    plates = list(draw_plates(40, 5, seed=0, width=64, height=48))
    counts = Counter(plate.label for plate in plates)
    assert [counts[name] for name in CLASS_NAMES[:5]] == class_sizes(40, 5)
    assert len({plate.rgb.tobytes() for plate in plates}) == 40


def test_impossible_requests_say_what_is_possible():
    with pytest.raises(ValueError, match="at least 12 plates"):
        draw_plates(11, 4, seed=0)
    with pytest.raises(ValueError, match="from 1 to 16"):
        class_sizes(100, 17)
    with pytest.raises(ValueError, match="from 0 to 15"):
        draw_plate(0, -1)


def test_photos_for_a_finder_come_in_several_shapes_and_some_show_no_dish():
    examples = list(draw_outlined(100, seed=0))
    assert {np.sign(rgb.shape[0] - rgb.shape[1]) for rgb, _ in examples} == {-1, 0, 1}
    assert 0 < sum(dish is None for _, dish in examples) < 15
    assert all(0.2 < dish.outline.max() <= 1 for _, dish in examples if dish)
