import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from petri_core.checks.entanglement import diagnose


def diagnosed(strength=1.0, **classes):
    """Each class is a cloud: its size, and its centre. The model gives each plate one vote."""
    random = np.random.default_rng(0)
    labels = [name for name, (size, _) in classes.items() for _ in range(size)]
    features = random.normal(size=(len(labels), 8))
    features[:, :2] += [classes[name][1] for name in labels]
    answers = cross_val_predict(LogisticRegression(C=strength), features, labels, cv=4).tolist()
    return diagnose(labels, answers, list(map(str, range(len(labels)))), features)


def causes(diagnosis):
    return {(pair.mistaken, pair.taken_for): pair.cause for pair in diagnosis.pairs}


def test_alike_classes_are_entangled_and_a_rare_but_distinct_one_is_not():
    found = diagnosed(a=(90, (0, 0)), twin=(60, (0.7, 0)), far=(90, (9, 0)), rare=(6, (0, 9)))
    assert causes(found) == {("twin", "a"): "likeness"}
    assert found.merges == [["a", "twin"]]
    assert found.score < 0.85
    assert found.merged_score == found.pairs[0].merged_score == pytest.approx(1)


def test_a_class_that_is_only_outnumbered_is_told_apart_once_both_are_as_many():
    found = diagnosed(0.02, common=(300, (0, 0)), rare=(12, (5, 3)), far=(40, (-9, 0)))
    assert causes(found) == {("rare", "common"): "rarity"}
    assert found.pairs[0].share > 0.5 > 0.1 > found.pairs[0].balanced
    assert (found.merges, found.merged_score) == ([], found.score)


def test_a_rare_class_that_is_also_alike_is_entangled_unless_it_is_too_small_to_tell():
    found = diagnosed(a=(200, (0, 0)), twin=(20, (0, 0)), b=(200, (9, 0)), few=(5, (9, 0)))
    assert causes(found) == {("twin", "a"): "likeness", ("few", "b"): "rarity"}


def test_a_chain_of_neighbours_is_one_group_but_two_classes_are_always_left():
    chain = {name: (80, (step, 0)) for step, name in enumerate(("three", "four", "five"))}
    assert diagnosed(one=(80, (0, 9)), **chain).merges == [["five", "four", "three"]]
    assert [len(group) for group in diagnosed(**chain).merges] == [2]
    both = diagnosed(a=(50, (0, 0)), b=(50, (0, 0)))
    assert (len(both.entangled), both.merges, both.pairs[0].merged_score) == (1, [], None)


def test_a_model_that_misses_a_plain_difference_is_blamed_itself():
    labels, features = ["a"] * 20 + ["b"] * 20, np.repeat([[0.0], [1.0]], 20, axis=0)
    found = diagnose(labels, ["a"] * 40, list(map(str, range(40))), features)
    assert causes(found) == {("b", "a"): "neither"}


def test_classes_that_the_model_mostly_tells_apart_are_not_entangled_by_a_poorer_refit():
    labels, noise = ["a"] * 60 + ["b"] * 60, np.random.default_rng(0).normal(size=(120, 8))
    found = diagnose(labels, ["a"] * 73 + ["b"] * 47, list(map(str, range(120))), noise)
    assert (found.pairs[0].balanced > 0.3, found.entangled) == (True, [])


def test_photos_of_one_plate_count_once_and_cannot_vouch_for_each_other():
    plates = np.repeat(np.arange(40), 5)
    features = np.random.default_rng(0).normal(size=(40, 200))[plates]
    labels, names = ["ab"[plate % 2] for plate in plates], list(map(str, plates))
    (pair,) = diagnose(labels, ["a"] * 200, names, features).pairs
    assert (pair.plates, pair.cause) == ((20, 20), "likeness")
    one_wrong_plate = ["a"] * 10 + labels[10:20]
    assert diagnose(labels[:20], one_wrong_plate, names[:20], features[:20]).pairs == []
