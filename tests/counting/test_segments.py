"""The segment finder on plates whose every mark is known, and what a segment looks like."""

import cv2
import numpy as np
import pytest

from petri_core.counting.cardinality import count_of
from petri_core.counting.counts import Marked
from petri_core.counting.segments import (
    BORDER,
    Segments,
    as_segment,
    find_segments,
    labelled_segments,
    marks_on,
)
from petri_core.counting.shot import Shot
from petri_core.errors import PetriError
from petri_core.prepare.dish import Dish
from petri_core.synthetic.plates import CLASS_NAMES, draw_plate

SIDE = 800
BLOOD, PALE = (130, 25, 35), (205, 200, 165)
TURNS = np.linspace(0, 2 * np.pi, 90, endpoint=False)
DISH = Dish(np.float32(0.5 + 0.49 * np.column_stack([np.cos(TURNS), np.sin(TURNS)])))
SINGLES = [(x, y, 9) for x in range(200, 601, 80) for y in (330, 400)]
PAIR = [(300, 500, 14), (322, 500, 14)]
WRITING = [[(270, 160), (330, 160), (285, 240)], [(370, 160), (370, 240), (420, 240)]]
EXTREMES = [(400, 480, 2), (520, 520, 39), (400, 735, 9)]  # tiny, a tenth of the dish, by the wall


def plate(agar=PALE, ink=(150, 110, 40), circles=(), *, clutter=True):
    rgb = np.full((SIDE, SIDE, 3), 20, np.uint8)
    cv2.circle(rgb, (400, 400), 390, agar, cv2.FILLED)
    cv2.circle(rgb, (400, 400), 370, (90, 90, 90), 3, cv2.LINE_AA)
    for x, y, radius in circles:
        cv2.circle(rgb, (x, y), radius, ink, cv2.FILLED, cv2.LINE_AA)
    light = np.linspace(0.8, 1, SIDE)[:, None, None] * rgb
    if clutter:
        cv2.ellipse(light, (400, 400), (355, 355), 0, 200, 225, (255, 255, 255), 5)
        for stroke in WRITING:
            cv2.polylines(light, [np.int32(stroke)], False, (10, 10, 10), 5)
        rows, columns = np.ogrid[:SIDE, :SIDE]
        light += 70 * np.exp(-(np.hypot(rows - 620, columns - 270)[..., None] ** 2) / 45**2)
    return np.clip(light + np.random.default_rng(0).normal(0, 2, rgb.shape), 0, 255).astype("u1")


def marks(circles):
    return np.float32(circles).reshape(-1, 3) / SIDE


def answers(*classes):
    return np.eye(7, dtype=np.float32)[list(classes)]


@pytest.mark.parametrize(("agar", "ink"), [(BLOOD, (225, 215, 195)), (PALE, (150, 110, 40))])
def test_every_cluster_is_found_and_rim_glare_and_writing_are_not(agar, ink):
    circles = SINGLES + PAIR + EXTREMES
    shot = Shot.of(plate(agar, ink, circles), DISH)

    segments = labelled_segments(Marked(shot, marks(circles)))

    assert sorted(segments.colonies) == [1] * 15 + [2]


def test_colonies_lighter_and_darker_than_one_agar_are_both_found():
    rgb = plate((140, 140, 140), (240, 240, 240), SINGLES[::2], clutter=False)
    for x, y, radius in SINGLES[1::2]:
        cv2.circle(rgb, (x, y), radius, (40, 40, 40), cv2.FILLED)

    found = find_segments(Shot.of(rgb, DISH))

    assert marks_on(found, marks(SINGLES)).tolist() == [1] * 12


def test_a_lone_pair_is_found():
    segments = labelled_segments(Marked(Shot.of(plate(circles=PAIR), DISH), marks(PAIR)))

    assert segments.colonies.tolist() == [2]


@pytest.mark.parametrize("agar", [BLOOD, PALE])
def test_an_empty_plate_counts_0(agar):
    found = find_segments(Shot.of(plate(agar), DISH))

    count = count_of(found, answers(*[1] * len(found)))

    assert (count.colonies, count.unsure) == (0, False)


def carpet():
    spots = np.random.default_rng(0).integers(20, 780, (9000, 2))
    on_agar = spots[np.hypot(*(spots - 400).T) < 365].tolist()
    return Shot.of(plate(circles=[(x, y, 5) for x, y in on_agar], clutter=False), DISH)


def lawn_with_clear_zones():
    zones = [(250, 300, 110), (520, 300, 90), (400, 560, 120)]
    return Shot.of(plate((200, 180, 130), (90, 70, 50), zones, clutter=False), DISH)


def streaks():
    drawn = draw_plate(2, CLASS_NAMES.index("white-streaked"))
    return Shot.of(drawn.rgb, Dish(drawn.outline / np.float32([640, 480])))


@pytest.mark.parametrize("shot", [carpet, lawn_with_clear_zones, streaks])
def test_confluent_growth_is_too_many_whatever_the_network_says(shot):
    found = find_segments(shot())

    assert count_of(found, answers(*[0] * len(found))).too_many


@pytest.fixture(scope="module")
def heap_and_singles():
    heap = [(260 + 25 * step, 500 + 10 * (step % 2), 15) for step in range(12)]
    found = find_segments(Shot.of(plate(circles=heap + SINGLES, clutter=False), DISH))
    return found, marks(heap + SINGLES)


def test_a_cluster_of_more_than_six_is_taught_as_six_and_counted_by_its_size(heap_and_singles):
    found, marked = heap_and_singles
    segments = Segments(found.images, marks_on(found, marked))

    count = count_of(found, answers(*segments.classes))

    assert (segments.colonies[0], segments.classes[0]) == (12, 6)
    assert count.colonies == pytest.approx(24, abs=2)
    assert count.unsure


def test_a_count_is_the_sum_of_its_segments_and_leaves_outliers_unmarked(heap_and_singles):
    found, marked = heap_and_singles

    count = count_of(found, answers(0, 2, *[1] * 11))

    assert (count.colonies, len(count.marks), count.unsure) == (13, 12, False)
    off = np.abs(count.marks[:, None, :3] - marked).max(axis=2).min(axis=1)
    assert off.max() < 3 / SIDE


def test_over_300_is_unsure_and_too_many_once_most_colonies_touch():
    grid = [(x, y, 4) for x in range(200, 600, 22) for y in range(200, 600, 22)]
    found = find_segments(Shot.of(plate(circles=grid, clutter=False), DISH))

    apart = count_of(found, answers(*[1] * len(found)))

    assert (apart.colonies, apart.unsure) == (19 * 19, True)
    assert count_of(found, answers(*[2] * len(found))).too_many


def test_a_network_that_is_sure_against_the_outlines_makes_the_count_unsure(heap_and_singles):
    assert count_of(heap_and_singles[0], answers(*[1] * 13)).unsure


def test_a_network_in_two_minds_makes_the_count_unsure(heap_and_singles):
    found, _ = heap_and_singles

    assert count_of(found, 0.6 * answers(0, *[1] * 12) + 0.4 * answers(0, *[2] * 12)).unsure


def test_an_unmarked_segment_is_an_outlier_and_a_stray_mark_is_nobodys(heap_and_singles):
    found, _ = heap_and_singles

    held = marks_on(found, marks([(*SINGLES[0][:2], 0), (400, 150, 0), (0, 0, 0), (800, 800, 9)]))

    assert sorted(held) == [0] * 12 + [1]


def test_an_uncountable_plate_gives_no_labels():
    assert len(labelled_segments(Marked(Shot.of(plate(), DISH), marks([]), too_many=True))) == 0


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (60, 40)])
def test_a_blank_picture_of_any_shape_with_no_dish_has_no_segments(shape):
    assert len(find_segments(Shot.of(np.zeros((*shape, 3), np.uint8), None))) == 0


def test_a_masked_crop_is_square_by_its_longer_side_with_a_fixed_border():
    long = 128 - 2 * BORDER
    mask = np.zeros((200, 300), np.uint8)
    mask[50:90, 100 : 100 + long] = 255

    image = as_segment(np.full((200, 300, 3), 77, np.uint8), mask)

    expected = np.zeros((128, 128, 3), np.uint8)
    expected[44:84, BORDER:-BORDER] = 77
    assert np.array_equal(image, expected)


def test_a_crop_with_no_mask_is_padded_and_not_stretched():
    image = as_segment(np.full((128, 256, 3), 77, np.uint8))

    assert np.flatnonzero(image[:, 0, 0]).tolist() == list(range(32, 96))


@pytest.mark.parametrize(("mask", "said"), [(np.zeros((9, 9)), "black"), (np.ones((8, 9)), "size")])
def test_a_useless_mask_is_refused(mask, said):
    with pytest.raises(PetriError, match=said):
        as_segment(np.zeros((9, 9, 3), np.uint8), mask)
