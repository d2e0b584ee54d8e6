from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from petri_core.prepare.geometric import find_dish
from petri_core.synthetic.plates import CLASS_NAMES, draw_empty_bench, draw_plate
from tests.prepare.real_dishes import KnownDish

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BENCH, AGAR, WALL, COLONY = (70, 72, 76), (150, 40, 45), (190, 190, 195), (240, 235, 210)


def bench(colour=BENCH):
    return np.full((480, 640, 3), colour, np.uint8)


def shape(centre, radius, *, flatten=1.0, turn=0.0, square=False):
    angle = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    unit = np.column_stack([np.cos(angle), np.sin(angle)])
    if square:
        unit = np.sign(unit) * np.abs(unit) ** 0.2
    rotation = cv2.getRotationMatrix2D((0, 0), turn, 1)[:, :2]
    return unit * (radius, radius * flatten) @ rotation + centre


def paint(rgb, outline, colour):
    cv2.fillPoly(rgb, [np.rint(outline * 16).astype(np.int32)], colour, cv2.LINE_AA, 4)


def dish_on(rgb, centre=(320, 240), radius=200, *, agar=AGAR, wall=WALL, **pose):
    paint(rgb, shape(centre, radius, **pose), wall)
    paint(rgb, shape(centre, radius * 0.95, **pose), agar)
    for spot in shape(centre, radius * 0.6, **pose)[::40]:
        paint(rgb, shape(spot, radius * 0.03), COLONY)
    return KnownDish("drawn", rgb, shape(centre, radius, **pose))


def is_found_whole(known):
    return known.is_whole_in(find_dish(known.rgb))


def test_drawn_plates_are_found_whole_with_their_colonies():
    plates = [draw_plate(seed, seed % len(CLASS_NAMES)) for seed in range(9000, 9064)]
    overlaps, whole, lost = [], [], 0
    for plate in plates:
        dish, known = find_dish(plate.rgb), KnownDish(plate.label, plate.rgb, plate.outline)
        overlaps.append(known.iou(dish))
        whole.append(known.is_whole_in(dish))
        if dish is not None:
            x, y = plate.colonies[:, :2].astype(int).T
            lost += np.count_nonzero(~dish.mask(*plate.rgb.shape[1::-1])[y, x])
    assert np.mean(whole) >= 0.93
    assert np.mean(overlaps) >= 0.92
    assert lost == 0


FRAMINGS = {
    "off-centre": {"centre": (470, 170), "radius": 150},
    "tilted": {"radius": 230, "flatten": 0.6, "turn": 25},
    "square": {"radius": 190, "square": True},
    "square and turned": {"radius": 160, "square": True, "turn": 30, "flatten": 0.85},
    "square and cut by the frame": {"centre": (500, 240), "radius": 190, "square": True},
    "touching the frame": {"radius": 240},
    "showing only in the corners": {"radius": 345},
    "cut by the frame": {"centre": (540, 300), "radius": 220},
    "small in the frame": {"centre": (150, 330), "radius": 50},
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_whole_dish_is_found_however_it_is_framed(framing):
    assert is_found_whole(dish_on(bench(), **FRAMINGS[framing]))


def test_pale_agar_is_found_on_a_white_bench():
    assert is_found_whole(dish_on(bench((250,) * 3), agar=(248, 247, 240), wall=(243,) * 3))


def test_a_dish_that_differs_from_the_bench_only_in_hue_is_found():
    known = dish_on(bench((100, 120, 100)), agar=(139, 100, 100), wall=(139, 100, 100))
    assert len(set(cv2.cvtColor(known.rgb, cv2.COLOR_RGB2GRAY)[240, :180])) <= 2
    assert is_found_whole(known)


def test_the_main_dish_is_chosen_over_parts_of_its_neighbours():
    rgb = bench()
    dish_on(rgb, (-10, 150), 170)
    dish_on(rgb, (650, 330), 170)
    assert is_found_whole(dish_on(rgb, radius=150))


def test_fingers_over_the_rim_do_not_hide_the_dish():
    known = dish_on(bench(), radius=180)
    for angle in (0, 150, 180, 210):
        tip = shape((320, 240), 215)[angle]
        paint(known.rgb, shape(tip, 65, flatten=0.5, turn=angle), (220, 170, 140))
    assert is_found_whole(known)


def test_a_sheet_of_paper_under_the_dish_is_not_the_dish():
    rgb = bench()
    rgb[30:450, 100:540] = 245
    assert is_found_whole(dish_on(rgb, radius=150))


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize("radii", [[70], [165], [160, 120, 80, 40]], ids=["zone", "mould", "swarm"])
def test_bold_round_growth_is_not_taken_for_its_faint_dish(radii, square):
    known = dish_on(bench(), radius=210, agar=(76, 77, 76), wall=(84, 86, 90), square=square)
    for index, radius in enumerate(radii):
        paint(known.rgb, shape((320, 240), radius), AGAR if index % 2 else COLONY)
    assert is_found_whole(known)


def close_up_of_colonies():
    rgb = bench(AGAR)
    paint(rgb, shape((300, 220), 70), COLONY)
    paint(rgb, shape((500, 380), 30), COLONY)
    return rgb


def page_of_text():
    rgb = bench((250,) * 3)
    for line in range(14):
        cv2.putText(rgb, "Oxoid blood agar, lot 8060, good", (30, 35 + 32 * line), 0, 1, 0, 2)
    return rgb


def grey(values):
    return np.dstack([np.clip(values, 0, 255).astype(np.uint8)] * 3)


Y, X = np.mgrid[:480, :640]
GLOW = np.exp(-((X - 320) ** 2 + (Y - 240) ** 2) / 150**2)
NO_DISH = {
    "black": lambda: bench((0, 0, 0)),
    "white": lambda: bench((255, 255, 255)),
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8),
    "gradient": lambda: grey(X * 0.4),
    "vignette": lambda: grey(255 * GLOW),
    "banded glow": lambda: grey(40 * GLOW),
    "tiles": lambda: grey(220 - 120 * ((X % 200 < 5) | (Y % 200 < 5))),
    "text": page_of_text,
    "colonies": close_up_of_colonies,
}


@pytest.mark.parametrize("scene", NO_DISH)
def test_a_photo_with_no_dish_gives_none(scene):
    assert find_dish(NO_DISH[scene]()) is None


def test_empty_benches_give_none():
    assert sum(find_dish(draw_empty_bench(seed)) is not None for seed in range(30)) <= 1


@pytest.mark.parametrize("size", [(1, 1), (3, 5), (32, 32), (2, 9000), (4000, 40)])
def test_tiny_and_thin_photos_give_none(size):
    assert find_dish(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)) is None


@pytest.mark.parametrize("size", [(128, 96), (1001, 751), (4000, 3000)])
def test_the_box_does_not_depend_on_resolution(size):
    rgb = dish_on(bench(), (380, 250), 190).rgb
    dish = find_dish(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    assert dish.box(640, 480) == pytest.approx((190, 60, 570, 440), abs=8)


def test_the_outline_of_a_cut_dish_stays_in_the_frame():
    outline = find_dish(dish_on(bench(), radius=345).rgb).outline
    assert outline.dtype == np.float32
    assert (outline.min(), outline.max()) == (0, 1)


def test_threads_get_the_same_outlines_from_read_only_views():
    photos = [dish_on(bench(), radius=radius).rgb[:, ::-1] for radius in (60, 130, 220)]
    for photo in photos:
        photo.flags.writeable = False
    expected = [find_dish(photo.copy()).outline for photo in photos]
    with ThreadPoolExecutor(4) as pool:
        for dish, outline in zip(pool.map(find_dish, photos * 4), expected * 4, strict=True):
            np.testing.assert_array_equal(dish.outline, outline)
