"""Gives each plate its split, once. A pure function of the plates and the splits so far."""

from collections import Counter, defaultdict
from collections.abc import Mapping

TRAIN, VALIDATION, HELD_OUT = "train", "validation", "held_out"
# In the order in which a class's first three plates fill them.
SHARES = {TRAIN: 0.7, HELD_OUT: 0.2, VALIDATION: 0.1}
_DISTANCE_FROM_TRAIN = (TRAIN, VALIDATION, HELD_OUT).index


def assign_splits(
    plates: Mapping[str, str], labels: Mapping[str, str], splits: Mapping[str, str]
) -> dict[str, str]:
    """The split of every photo that has a label or had a split. All three are keyed by photo.

    A photo that has lost its label still binds its plate: a model may have trained on it.
    """
    split_of: dict[str, str] = {}
    for photo, split in splits.items():
        plate = plates[photo]
        split_of[plate] = min(split, split_of.get(plate, split), key=_DISTANCE_FROM_TRAIN)
    classes_of = defaultdict(set)
    for photo, label in labels.items():
        classes_of[plates[photo]].add(label)
    sizes = Counter(label for classes in classes_of.values() for label in classes)
    held: dict[str, Counter[str]] = defaultdict(Counter)

    def count(plate: str, step: int) -> None:
        for label in classes_of[plate]:
            held[label][split_of[plate]] += step

    # Plates are named by hashes, so this order is arbitrary, yet the same on every machine.
    ordered = sorted(classes_of)
    for plate in ordered:
        if plate in split_of:
            count(plate, 1)
    for plate in ordered:
        if plate not in split_of:
            rarest = min(classes_of[plate], key=lambda label: (sizes[label], label))
            split_of[plate] = _neediest(held[rarest])
            count(plate, 1)
    for label in sorted(sizes):
        if not held[label][TRAIN]:
            own = [plate for plate in ordered if label in classes_of[plate]]
            plate = min(own, key=lambda plate: _DISTANCE_FROM_TRAIN(split_of[plate]))
            count(plate, -1)
            split_of[plate] = TRAIN
            count(plate, 1)
    return {photo: split_of[plates[photo]] for photo in {*labels, *splits}}


def plates_until(held: Mapping[str, int], held_out: int) -> int:
    """How many more plates a class needs before that many of them are held out."""
    grown = Counter(held)
    while grown[HELD_OUT] < held_out:
        grown[_neediest(grown)] += 1
    return grown.total() - sum(held.values())


def _neediest(held: Counter[str]) -> str:
    for split in SHARES:
        if not held[split]:
            return split
    return max(SHARES, key=lambda split: SHARES[split] * (held.total() + 1) - held[split])
