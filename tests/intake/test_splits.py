from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from petri_core.intake.splits import HELD_OUT, TRAIN, VALIDATION, assign_splits

TOWARD_TRAIN = [TRAIN, VALIDATION, HELD_OUT].index


def grow(labels, splits=None):
    return assign_splits({photo: photo for photo in labels}, labels, splits or {})


def test_the_first_plate_trains_the_second_is_held_out_and_the_third_validates():
    labels, splits = {}, {}
    for photo in "zyx":
        labels[photo] = "coli"
        splits = grow(labels, splits)
    assert [splits[photo] for photo in "zyx"] == [TRAIN, HELD_OUT, VALIDATION]


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=40), max_size=6))
def test_no_plate_changes_sides_as_data_grows_and_each_class_keeps_its_shares(nights):
    labels, splits = {}, {}
    for night in nights:
        for label in night:
            labels[f"{len(labels) * 7919 % 1009}"] = label
        before, splits = splits, grow(labels, splits)
        assert before.items() <= splits.items()
        for label, plates in Counter(labels.values()).items():
            held = Counter(splits[photo] for photo in labels if labels[photo] == label)
            for split, share in {TRAIN: 0.7, VALIDATION: 0.1, HELD_OUT: 0.2}.items():
                assert abs(held[split] - share * plates) <= 1.11


change = st.tuples(st.integers(0, 24), st.integers(0, 14), st.sampled_from(["a", "b", "c", None]))


@settings(max_examples=300)
@given(st.lists(st.lists(change, max_size=15), max_size=8))
def test_through_joins_relabelling_and_removals_plates_only_move_toward_train(nights):
    plates, labels, splits = {}, {}, {}
    for night in nights:
        for photo, plate, label in night:
            plates[str(photo)], labels[str(photo)] = str(plate), label
        labels = {photo: label for photo, label in labels.items() if label}
        before, splits = splits, assign_splits(plates, labels, splits)
        assert all(TOWARD_TRAIN(splits[p]) <= TOWARD_TRAIN(split) for p, split in before.items())
        sides = {(plates[photo], split) for photo, split in splits.items()}
        assert len(sides) == len({plate for plate, _ in sides})
        assert {labels[p] for p in labels if splits[p] == TRAIN} == set(labels.values())
        assert assign_splits(plates, labels, splits) == splits


def test_a_deleted_photo_that_trained_keeps_its_plate_from_being_held_out():
    plates = {"old": "dish", "new": "dish", "other": "other"}
    splits = assign_splits(plates, {"new": "a", "other": "a"}, {"old": TRAIN, "other": TRAIN})
    assert splits["new"] == TRAIN
