import cv2
import numpy as np
import pytest

from benchmarks.photo_quality import darkened, defocused, overexposed, shaken
from benchmarks.real_photos import real_photos
from benchmarks.retakes import look_of
from petri_core.checks.quality import flaws
from petri_core.intake.decode import decode
from petri_core.prepare.dish import Dish
from petri_core.prepare.geometric import find_dish
from petri_core.prepare.photo import FINDING_SIDE
from petri_core.synthetic.brush import ring
from petri_core.synthetic.plates import draw_look

DISH = Dish((ring(96) * (250 / 800, 250 / 600) + 0.5).astype(np.float32))
HARMS = [
    (defocused, "blurred"),
    (shaken, "blurred"),
    (darkened, "dark"),
    (overexposed, "blown_out"),
]
STRAW, BLACK, WHITE = (200, 176, 118), (8, 8, 8), (255, 255, 255)


def plain(agar, bench, colonies=None, glare=0):
    rgb = np.full((600, 800, 3), bench, np.uint8)
    cv2.circle(rgb, (400, 300), 250, agar, -1, cv2.LINE_AA)
    cv2.circle(rgb, (400, 300), 246, (110, 110, 110), 2, cv2.LINE_AA)
    for x, y in np.random.default_rng(0).integers(-150, 150, (20 if colonies else 0, 2)).tolist():
        cv2.circle(rgb, (400 + x, 300 + y), 6, colonies, -1, cv2.LINE_AA)
    cv2.circle(rgb, (340, 260), glare, WHITE, -1, cv2.LINE_AA)
    return rgb


@pytest.fixture(scope="module")
def drawn():
    plates = [draw_look(seed, look_of(3 * seed), 800, 600) for seed in range(25)]
    return [(plate.rgb, Dish(plate.outline / np.float32((800, 600)))) for plate in plates]


@pytest.fixture(scope="module")
def real(real_plates):
    paths = [photo.path for photo in real_photos(real_plates)][::8]
    photos = [decode(path.read_bytes(), FINDING_SIDE).rgb for path in paths]
    return [(rgb, find_dish(rgb)) for rgb in photos]


@pytest.mark.parametrize(
    "rgb",
    [
        pytest.param(plain(STRAW, BLACK), id="blank"),
        pytest.param(plain((95, 6, 10), BLACK), id="blood agar"),
        pytest.param(plain((14, 14, 16), BLACK, colonies=(230, 230, 220)), id="dark field"),
        pytest.param(plain((235, 220, 190), WHITE, colonies=STRAW), id="white scanner"),
        pytest.param(plain(STRAW, BLACK, glare=80), id="glare spot"),
    ],
)
def test_a_usable_photo_has_no_flaws(rgb):
    assert flaws(rgb, DISH) == []


@pytest.mark.parametrize("photos", ["drawn", "real"])
def test_photos_as_they_come_are_rarely_flagged(photos, request):
    found = [flaws(rgb, dish) for rgb, dish in request.getfixturevalue(photos)]
    assert sum(map(bool, found)) <= 0.05 * len(found)


@pytest.mark.parametrize("photos", ["drawn", "real"])
@pytest.mark.parametrize(("spoil", "flaw"), HARMS)
def test_spoilt_copies_are_flagged_for_what_spoilt_them(photos, spoil, flaw, request):
    rng = np.random.default_rng(0)
    sample = request.getfixturevalue(photos)[::2]
    caught = [flaw in flaws(spoil(rgb, dish, rng), dish) for rgb, dish in sample]
    assert np.mean(caught) >= 0.75


def test_a_sharp_bench_does_not_hide_a_blurred_dish():
    rgb = defocused(plain(STRAW, BLACK, colonies=WHITE), DISH, np.random.default_rng(0))
    rgb[20:580:20, :120] = rgb[:, :120:20] = 255
    assert flaws(rgb, DISH) == ["blurred"]


def test_with_no_dish_the_whole_frame_is_judged():
    rgb = plain(STRAW, (90, 90, 90), colonies=WHITE)
    assert flaws(rgb, None) == []
    assert flaws(rgb // 8, None) == ["dark"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (40, 30)])
def test_a_tiny_photo_is_judged_too(shape):
    assert flaws(np.zeros((*shape, 3), np.uint8), DISH) == ["dark"]
    assert "blown_out" in flaws(np.full((*shape, 3), 255, np.uint8), DISH)
