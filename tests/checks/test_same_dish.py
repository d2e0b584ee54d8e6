from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks.retakes import BLANK, RIGS, look_of, on_rig, photograph, resaved
from benchmarks.same_dish import chained, groups_of, tally
from petri_core.checks import same_dish
from petri_core.checks.same_dish import LENGTH, SIZE, find_matches, signature
from petri_core.prepare.recipes import GREY
from petri_core.synthetic.looks import LOOKS

GOLD = LOOKS[6]


@cache
def dish(plate, shot=0):
    return photograph(plate, GOLD, shot)


def turned(image, degrees, shift=(0, 0)):
    view = cv2.getRotationMatrix2D(((SIZE - 1) / 2,) * 2, degrees, 1)
    view[:, 2] += shift
    return cv2.warpAffine(image, view, (SIZE, SIZE), borderValue=(GREY,) * 3)


def matches(images, new=None, asked=None):
    def fetch(rows):
        if asked is not None:
            asked.extend(rows)
        return np.array([images[row] for row in rows])

    signatures = np.array([signature(image) for image in images])
    return find_matches(signatures, range(len(images)) if new is None else new, fetch)


def pairs(images, new=None):
    return [(row, other) for row, other, _ in matches(images, new)]


@pytest.mark.parametrize("degrees", [0, 3, 47, 90, 180, 291])
def test_a_dish_is_known_again_at_any_angle_moved_and_resaved(degrees):
    again = resaved(turned(dish(1), degrees, (5, -4)), 60)
    assert pairs([dish(0), dish(1), dish(2), again], new=[3]) == [(3, 1)]


def test_most_dishes_are_known_again_on_another_bench_in_other_light():
    plates = [plate for plate in range(0, 80, 2) if look_of(plate) is not BLANK]
    images = [photograph(plate, look_of(plate), shot) for shot in (0, 1) for plate in plates]
    result = tally(groups_of(images), plates * 2)
    assert result.one_sitting[0] >= 0.7 * len(plates)
    assert result.wrong[0] == 0


def test_a_dish_is_known_again_once_its_colonies_have_grown():
    rng = np.random.default_rng(0)
    places = rng.uniform(-60, 60, (40, 2)) + SIZE / 2

    def on_day(radius, colonies):
        image = np.full((4 * SIZE, 4 * SIZE, 3), GREY, np.uint8)
        cv2.circle(image, (2 * SIZE, 2 * SIZE), 2 * SIZE, (150, 40, 40), -1)
        for x, y in 4 * places[:colonies]:
            cv2.circle(image, (int(x), int(y)), round(4 * radius), (230, 220, 190), -1)
        return cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA)

    assert pairs([on_day(1.8, 34), turned(on_day(2.6, 40), 130)], new=[1]) == [(1, 0)]


@pytest.mark.parametrize("rig", ["glare", "grid", "bench", "name"])
def test_blank_plates_from_one_rig_stay_apart(rig):
    assert matches([on_rig(rig, plate, BLANK) for plate in range(10)]) == []


@pytest.mark.parametrize("rig", RIGS)
def test_grown_plates_show_which_marks_are_the_rigs_so_bare_ones_stay_apart(rig):
    looks = [replace(GOLD, count=(count, count)) for count in (0, 0, 0, 1, 2, 4, 6, 8, 12, 16, 24)]
    assert matches([on_rig(rig, plate, look) for plate, look in enumerate(looks)]) == []


@pytest.mark.parametrize("rig", ["glare", "bench", "name"])
def test_a_dish_turned_on_its_rig_is_known_again(rig):
    images = [on_rig(rig, plate, GOLD) for plate in range(4)] + [on_rig(rig, 2, GOLD, turn=2.0)]
    assert pairs(images, new=[4]) == [(4, 2)]


def test_a_pattern_on_a_crowd_of_unturned_photos_is_taken_for_the_rig(monkeypatch):
    images = [resaved(dish(1), quality) for quality in range(70, 94)]
    assert matches(images, new=[0])
    monkeypatch.setattr(same_dish, "_CROWD", 4)
    assert matches(images, new=[0]) == []


def test_old_photos_are_not_matched_with_one_another():
    images = [dish(0), turned(dish(0), 70), dish(1)]
    assert pairs(images, new=[2]) == []
    assert pairs(images, new=[0]) == [(0, 1)]


def test_many_photos_of_a_dish_chain_into_one_group_and_no_pair_is_given_twice():
    found = matches([turned(dish(3), degrees) for degrees in range(0, 360, 20)])
    assert len(set(chained(found, 18))) == 1
    assert len({frozenset(match[:2]) for match in found}) == len(found)
    assert all(row != other and 0 < strength <= 1 for row, other, strength in found)


def test_only_photos_that_need_a_close_look_are_fetched():
    asked = []
    matches([*map(dish, range(12)), turned(dish(5), 200)], new=[12], asked=asked)
    assert {5, 12} <= set(asked)
    assert len(asked) <= 6


@pytest.mark.parametrize("level", [0, GREY, 255])
def test_featureless_images_have_a_signature_and_match_nothing(level):
    flat = np.full((SIZE, SIZE, 3), level, np.uint8)
    stored = signature(flat)
    assert (stored.shape, stored.dtype) == ((LENGTH,), np.float16)
    assert np.isfinite(stored).all()
    assert matches([flat, flat, dish(0)]) == []


def test_with_nothing_new_or_nothing_else_there_are_no_matches():
    assert find_matches(np.empty((0, 0), np.float16), [], lambda rows: pytest.fail("fetched")) == []
    assert matches([dish(0)]) == []


def test_an_image_or_signature_of_another_size_is_refused():
    with pytest.raises(ValueError, match="224×224"):
        signature(np.zeros((320, 320, 3), np.uint8))
    with pytest.raises(ValueError, match=f"{LENGTH} long"):
        find_matches(np.zeros((2, 64), np.float16), [0], lambda rows: pytest.fail("fetched"))
