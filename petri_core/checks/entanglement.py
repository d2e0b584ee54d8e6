"""Which classes a model mixes up, why, and what merging them would score.

The counting paper tells likeness from rarity by cutting every class down to the smallest and
training again. Here that is done for each pair that is mixed up, with a linear fit on features.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from petri_core.models.familiarity import spread_of
from petri_core.promotion.metrics import macro_f1, plate_weights

# A pair is mixed up when this share of one class, and more than one plate, is called the other.
MIXED_SHARE = 0.2
# It is alike when this share is still wrong after balancing, where guessing gets a half wrong.
ALIKE_SHARE = 0.15
# With fewer plates of each, even distinct classes may not be learnt, so likeness cannot be shown.
FEWEST, MOST = 8, 80
OUTNUMBERED = 1.5
DRAWS, FOLDS = 5, 4
MOST_PAIRS = 20
# Relative to the features' total variance.
PENALTY = 0.1

Cause = Literal["likeness", "rarity", "neither"]


@dataclass(frozen=True)
class Pair:
    mistaken: str
    taken_for: str
    share: float
    """Of the plates of `mistaken`, those that were answered `taken_for`."""
    plates: tuple[int, int]
    """How many each class has."""
    between: float
    """The share that the model itself gets wrong between the two, each class counting alike."""
    balanced: float | None
    """The same for a fit on as many plates of each. None with too few."""
    merged_score: float | None
    """Macro F1 with these two taken as one. None if there is no third class."""

    @property
    def cause(self) -> Cause:
        if self.balanced is None:
            return "rarity"
        error = min(self.balanced, self.between)
        # Distinct classes are got wrong too while they are small: 1 time in 5 with 8 plates each.
        if error >= max(ALIKE_SHARE, min(self.plates) ** -0.5):
            return "likeness"
        if error >= ALIKE_SHARE:
            return "rarity"
        return "rarity" if max(self.plates) >= OUTNUMBERED * min(self.plates) else "neither"


@dataclass(frozen=True)
class Diagnosis:
    pairs: list[Pair]
    """Those that are mixed up, the worst first."""
    merges: list[list[str]]
    """Groups of entangled classes. At least two classes are always left."""
    score: float
    merged_score: float
    """Macro F1 of the same answers, with each group taken as one class."""

    @property
    def entangled(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.cause == "likeness"]


def diagnose(
    labels: Sequence[str],
    answers: Sequence[str],
    plates: Sequence[str],
    features: NDArray[np.floating],
) -> Diagnosis:
    """One entry for each photo. No answer or feature may come from a fit on its plate's label."""
    weights = plate_weights(plates)
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    called: dict[tuple[str, str], float] = defaultdict(float)
    for row, (label, answer, plate) in enumerate(zip(labels, answers, plates, strict=True)):
        rows[label][plate].append(row)
        called[label, answer] += weights[row]
    shares = {pair: wrong / len(rows[pair[0]]) for pair, wrong in called.items() if wrong > 1.001}
    worse_ways = [
        max(pair, pair[::-1], key=lambda way: shares.get(way, 0))
        for pair in combinations(sorted(rows), 2)
    ]
    mixed = [way for way in worse_ways if shares.get(way, 0) >= MIXED_SHARE]
    mixed.sort(key=lambda way: -shares[way])

    def score(whole: dict[str, str]) -> float:
        true, said = ([whole.get(name, name) for name in names] for names in (labels, answers))
        return macro_f1(true, said, weights)

    def lost(one: str, other: str) -> float:
        return float(called[one, other] / (called[one, other] + called[one, one] or 1))

    pairs = [
        Pair(
            one,
            other,
            float(shares[one, other]),
            (len(rows[one]), len(rows[other])),
            (lost(one, other) + lost(other, one)) / 2,
            _balanced_error(features, rows[one], rows[other]),
            score({one: other}) if len(rows) > 2 else None,
        )
        for one, other in mixed[:MOST_PAIRS]
    ]
    whole = _wholes(pairs, sorted(rows))
    groups = [name for name, parts in Counter(whole.values()).items() if parts > 1]
    merges = [[name for name in whole if whole[name] == group] for group in groups]
    return Diagnosis(pairs, merges, score({}), score(whole))


def _balanced_error(
    features: NDArray[np.floating], one: dict[str, list[int]], other: dict[str, list[int]]
) -> float | None:
    """Each class is given as the rows of each of its plates."""
    # A plate that changed class between photos would be on both sides of a fold.
    sides = [[a[plate] for plate in a if plate not in b] for a, b in ((one, other), (other, one))]
    each = min(*map(len, sides), MOST)
    if each < FEWEST:
        return None
    random = np.random.default_rng(0)
    wrong = 0
    for _ in range(DRAWS):
        drawn = [
            [random.choice(side[plate]) for plate in random.permutation(len(side))[:each]]
            for side in sides
        ]
        x = features[np.array(drawn)].astype(np.float32)  # (2, each, width)
        x /= spread_of(np.concatenate(x)) * np.sqrt(x.shape[2])
        for fit, test in KFold(FOLDS).split(range(each)):
            ridge = Ridge(PENALTY).fit(np.concatenate(x[:, fit]), np.repeat([-1, 1], len(fit)))
            wrong += np.sum(ridge.predict(x[0, test]) >= 0) + np.sum(ridge.predict(x[1, test]) < 0)
    return float(wrong / (DRAWS * 2 * each))


def _wholes(pairs: Sequence[Pair], classes: Sequence[str]) -> dict[str, str]:
    """For each class, one member of its group. The most alike are joined first."""
    whole = {name: name for name in classes}
    for pair in sorted(pairs, key=lambda pair: -(pair.balanced or 0)):
        if pair.cause == "likeness" and len(set(whole.values())) > 2:
            old, new = whole[pair.mistaken], whole[pair.taken_for]
            whole = {name: new if group == old else group for name, group in whole.items()}
    return whole
