"""The starter counter on drawn plates that it has not seen, and on real ones."""

import cv2
import numpy as np
import pytest
from safetensors.torch import load

from petri_core.counting import starter
from petri_core.counting.density import DensityCounter
from petri_core.counting.density_maps import distinct, read_maps
from petri_core.counting.density_network import DensityNetwork
from petri_core.counting.density_survey import Survey, survey
from petri_core.counting.shot import Shot
from petri_core.intake.decode import decode
from petri_core.prepare.dish import Dish
from petri_core.prepare.geometric import find_dish
from petri_core.progress import in_threads
from petri_core.synthetic.spread.plates import draw_spread, draw_window


@pytest.fixture(scope="module")
def counter():
    return DensityCounter(load(starter.weights()))


@pytest.fixture(scope="module")
def network():
    return DensityNetwork.of(load(starter.weights())).eval()


def shot_of(plate):
    return Shot.of(plate.rgb, Dish(plate.outline / len(plate.rgb)))


def real_shot(path):
    data = path.read_bytes()
    return Shot.of(decode(data).rgb, find_dish(decode(data, 600).rgb))


def test_each_mark_lies_on_a_colony_and_has_its_size(counter):
    plate = draw_spread(1, 40, side=400, size=0.03, clean=True)
    count = counter.count(shot_of(plate))
    marks = count.marks[:, :3] * 400
    away = np.linalg.norm(marks[:, None, :2] - plate.colonies[None, :, :2], axis=2)
    nearest = plate.colonies[away.argmin(axis=1)]
    assert abs(count.colonies - 40) <= 1
    assert not count.unsure
    assert np.median(away.min(axis=1)) < 1
    assert np.median(marks[:, 2] / nearest[:, 2]) == pytest.approx(1, abs=0.15)


def test_seven_hundred_distinct_colonies_are_counted(counter):
    count = counter.count(shot_of(draw_spread(2, 700, side=900, size=0.011, clean=True)))
    assert count.colonies == pytest.approx(700, rel=0.05)


def test_colonies_a_tenth_of_the_dish_across_are_no_lawn(counter):
    plate = draw_spread(3, 20, side=400, size=0.1, clean=True)
    assert counter.count(shot_of(plate)).colonies == pytest.approx(len(plate.colonies), abs=2)


def test_only_tiny_colonies_pay_for_a_closer_look(counter, network):
    tiny = survey(network, shot_of(draw_spread(4, 60, side=1100, size=0.003, clean=True)))
    usual = survey(network, shot_of(draw_spread(4, 60, side=400, clean=True)))
    assert len(tiny.scales) > len(usual.scales) == 1
    assert counter.judge(tiny, 1).colonies == pytest.approx(60, abs=5)


def test_an_empty_plate_is_zero(counter):
    plates = [draw_spread(seed, 0, side=400, clean=True) for seed in range(3)]
    counts = [counter.count(shot_of(plate)) for plate in plates]
    assert [(count.colonies, count.unsure) for count in counts] == [(0, False)] * 3


def test_writing_is_not_counted(counter):
    plate = draw_spread(0, 0, side=400, clean=True)
    cv2.putText(
        plate.rgb, "E. coli 10-3", (70, 200), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (20, 20, 60), 2
    )
    assert counter.count(shot_of(plate)).colonies == 0


def test_a_lawn_is_too_many(counter):
    plates = [draw_spread(seed, None, side=400, clean=True) for seed in range(3)]
    assert all(counter.count(shot_of(plate)).too_many for plate in plates)


def test_nothing_outside_the_dish_is_counted_unless_there_is_no_dish(counter):
    plate = draw_spread(5, 30, side=256, size=0.035, clean=True)
    pair = np.hstack([plate.rgb, plate.rgb])
    one = counter.count(Shot.of(pair, Dish(plate.outline / np.float32([512, 256]))))
    assert one.marks[:, 0].max() < 0.5
    assert counter.count(Shot.of(pair, None)).colonies == pytest.approx(2 * one.colonies, abs=2)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 1), (17, 33)])
def test_a_photo_of_any_shape_gets_an_answer(counter, shape):
    assert counter.count(Shot.of(np.full((*shape, 3), 120, np.uint8), None)).colonies == 0


def test_tiles_leave_no_seam(network):
    rgb = draw_spread(6, 300, side=700, clean=True).rgb[100:600]
    everywhere = np.ones(rgb.shape[:2], bool)
    whole, tiled = (read_maps(network, rgb, tile).peaks(everywhere) for tile in (704, 256))
    whole, tiled = whole[whole[:, 3] > 0.6], tiled[tiled[:, 3] > 0.5]
    away = np.linalg.norm(whole[:, None, :2] - tiled[None, :, :2], axis=2)
    assert len(whole) > 150
    assert ((away < 1.5).sum(axis=1) == 1).all()


def test_threads_get_the_answers_of_one(counter):
    shots = [shot_of(draw_spread(seed, 20, side=200, size=0.04, clean=True)) for seed in range(4)]
    for alone, beside in zip(
        map(counter.count, shots), in_threads(counter.count, shots), strict=True
    ):
        np.testing.assert_allclose(alone.marks, beside.marks, atol=0.01)


def test_a_small_colony_on_a_large_one_is_kept_and_a_second_peak_is_not():
    peaks = np.float32([(50, 50, 40, 0.9), (60, 50, 4, 0.8), (50, 60, 38, 0.7)])
    np.testing.assert_array_equal(distinct(peaks), peaks[:2])


@pytest.mark.parametrize(
    ("heights", "confluent", "unsure"),
    [([0.9] * 50, 0, False), ([0.9] * 30 + [0.42] * 20, 0, True), ([0.9] * 50, 0.1, True)],
)
def test_faint_peaks_or_a_confluent_patch_make_a_count_unsure(counter, heights, confluent, unsure):
    peaks = np.float32([(n / 50, 0.5, 0.005, height) for n, height in enumerate(heights)])
    count = counter.judge(Survey(peaks, confluent, (1024,)), 1)
    assert (count.colonies, count.unsure) == (50, unsure)


@pytest.mark.parametrize(
    ("rows", "radius", "count"),
    [(26, 0.01, 676), (26, 0.02, None), (20, 0.02, 400), (50, 0.004, None)],
)
def test_hundreds_are_too_many_when_most_touch_and_thousands_always(counter, rows, radius, count):
    peaks = np.float32([(x / 30, y / 30, radius, 0.9) for x in range(rows) for y in range(rows)])
    assert counter.judge(Survey(peaks, 0, (1024,)), 1).colonies == count


def test_a_drawing_follows_from_its_seed():
    first, again, other = (draw_window(seed, 96) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.rgb, again.rgb)
    assert not np.array_equal(first.rgb, other.rgb)


def test_real_plates_are_counted_within_the_target(counter, real_plates):
    errors = [
        counter.count(real_shot(boxes.with_suffix(".jpg"))).colonies
        - len(boxes.read_text().splitlines())
        for boxes in (real_plates / "agar-sample").glob("*.txt")
    ]
    assert np.abs(errors).mean() <= 8


def test_real_swarms_are_too_many(counter, real_plates):
    swarms = sorted((real_plates / "proteus-swarm-strains").rglob("*.jpg"))[::11]
    assert [counter.count(real_shot(path)).too_many for path in swarms] == [True] * 6


def test_a_real_uncountable_plate_is_too_many(counter, real_plates):
    assert counter.count(real_shot(real_plates / "agar-sample/1399.jpg")).too_many
