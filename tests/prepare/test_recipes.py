import cv2
import numpy as np
import pytest

from petri_core.prepare.dish import Dish
from petri_core.prepare.recipes import (
    apply_recipe,
    balance_grey_world,
    cut_out,
    equalise_lightness,
    refine_to_circle,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RED, GREEN = (170, 60, 50), (0, 255, 0)
TURN = np.linspace(0, 2 * np.pi, 120, endpoint=False)
CIRCLE = np.column_stack([np.cos(TURN), np.sin(TURN)]) * 200 + (500, 250)
DISH = Dish((CIRCLE / (800, 600)).astype(np.float32))


def red_dish_on_green():
    rgb = np.full((600, 800, 3), GREEN, np.uint8)
    return cv2.circle(rgb, (500, 250), 204, RED, -1)


def test_a_dish_gives_its_box_and_mask_at_any_resolution():
    assert DISH.box(800, 600) == (300, 50, 700, 450)
    assert DISH.box(80, 60) == (30, 5, 70, 45)
    y, x = np.nonzero(DISH.mask(400, 300))
    assert len(x) == pytest.approx(np.pi * 100**2, rel=0.02)
    assert (x.mean() + 0.5, y.mean() + 0.5) == pytest.approx((250, 125), abs=0.3)


def test_a_box_is_never_empty():
    assert Dish(np.ones((3, 2), np.float32)).box(10, 10) == (9, 9, 10, 10)


def test_natural_keeps_the_colour_and_shows_nothing_of_the_bench():
    prepared = apply_recipe("natural", red_dish_on_green(), DISH, 96)
    for y, x in [(48, 48), (48, 1), (1, 48), (48, 94), (94, 48)]:
        assert tuple(prepared[y, x]) == RED
    assert (prepared[:10, :10] == 128).all()
    assert prepared[..., 1].max() == 128


def test_the_edge_of_a_cut_out_is_antialiased():
    cover = cut_out(np.full((600, 800, 3), 255, np.uint8), DISH, 64, 0)[..., 0]
    assert np.count_nonzero((cover > 20) & (cover < 235)) > 100
    assert cover.mean() / 255 == pytest.approx(np.pi / 4, abs=0.01)


@pytest.mark.parametrize("height", [20, 700])
def test_fine_stripes_are_averaged_rather_than_aliased(height):
    stripes = np.zeros((height, 1000, 3), np.uint8)
    stripes[:, ::2] = 255
    assert np.ptp(cut_out(stripes, None, 64, 0)) < 25


def test_with_no_dish_the_whole_frame_is_used():
    prepared = apply_recipe("natural", red_dish_on_green(), None, 80)
    assert tuple(prepared[0, 0]) == tuple(prepared[-1, -1]) == GREEN
    assert tuple(prepared[33, 50]) == RED


def test_paper_removes_the_agars_colour_and_the_bench():
    prepared = apply_recipe("paper", red_dish_on_green(), DISH, 320)
    assert np.ptp(prepared[160, 160]) < np.ptp(RED) / 3
    other_bench = red_dish_on_green()
    other_bench[other_bench[..., 1] == 255] = 0
    np.testing.assert_array_equal(apply_recipe("paper", other_bench, DISH, 320), prepared)


def test_paper_smooths_faint_noise():
    noisy = np.random.default_rng(0).normal(128, 1.5, (320, 320, 3)).astype(np.uint8)
    undenoised = balance_grey_world(equalise_lightness(noisy))
    assert apply_recipe("paper", noisy, None, 320).std() < undenoised.std() / 2


def test_the_hough_circle_is_grown_by_6_percent_and_set_on_grey():
    rgb = cv2.circle(np.full((320, 320, 3), 255, np.uint8), (140, 170), 110, RED, -1)
    refined = refine_to_circle(rgb)
    assert tuple(refined[0, 0]) == (128, 128, 128)
    assert (refined[160, :, 1] < 100).sum() == pytest.approx(320 / 1.06, abs=6)


def test_with_no_hough_circle_the_image_passes_through():
    ramp = np.dstack([np.tile(np.arange(200, dtype=np.uint8), (200, 1))] * 3)
    np.testing.assert_array_equal(refine_to_circle(ramp), ramp)


def test_clahe_raises_contrast_and_leaves_chroma():
    rgb = (np.random.default_rng(0).integers(0, 20, (320, 320, 1)) + RED).astype(np.uint8)
    before, after = (cv2.cvtColor(x, cv2.COLOR_RGB2LAB) for x in (rgb, equalise_lightness(rgb)))
    assert after[..., 0].std() > 1.5 * before[..., 0].std()
    assert np.abs(after[..., 1:].astype(int) - before[..., 1:]).max() <= 2


def test_grey_world_takes_its_means_from_pixels_that_are_neither_black_nor_white():
    rgb = np.array([[(160, 80, 60), (255, 255, 255), (9, 0, 0)]], np.uint8)
    assert balance_grey_world(rgb)[0, 0] == pytest.approx((100, 100, 100), abs=1)


@pytest.mark.parametrize("name", ["paper", "natural"])
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (255, 0, 0)])
@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (240, 320)])
def test_flat_frames_of_any_size_stay_flat(name, colour, shape):
    rgb = np.full((*shape, 3), colour, np.uint8)
    prepared = apply_recipe(name, rgb, None, 64)
    assert (prepared == prepared[0, 0]).all()
    assert prepared.dtype == np.uint8
    assert prepared.shape == apply_recipe(name, rgb, DISH, 64).shape == (64, 64, 3)


def test_an_unknown_recipe_is_refused_with_the_known_names():
    with pytest.raises(ValueError, match="'natural' or 'paper'"):
        apply_recipe("vivid", red_dish_on_green(), DISH, 64)
