"""A model's last layers as maps, on which plates that it sees as alike lie close together."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from petri_core.promotion.metrics import Floats
from petri_core.reports.page.blocks import Figure, Map, Maps, Text
from petri_core.reports.page.mistakes import Trial, varied

FEWEST = 6
# t-SNE's time grows with its points, so a night of many models gives each fewer.
POINTS_IN_ALL, FEWEST_POINTS, MOST_POINTS = 1500, 150, 500
COMPONENTS, PERPLEXITY, STEPS = 50, 30, 500
MARGIN, LABEL_ROOM = 50, 58

Layer = NDArray[np.floating]


def sample_rows(truth: Sequence[str], models: int = 1) -> list[int]:
    """Seeded, and with every plate of the rare classes."""
    most = min(max(POINTS_IN_ALL // models, FEWEST_POINTS), MOST_POINTS)
    return varied(np.random.default_rng(0).permutation(len(truth)).tolist(), truth, most)


def layer_maps(
    trial: Trial, rows: Sequence[int], layers: Mapping[str, Layer], remark: str
) -> Figure:
    """Each layer has one row for each of `rows`."""
    noun = trial.noun
    if len(rows) < FEWEST:
        return Figure(f"A map needs at least {FEWEST} {noun}s, and there are {len(rows)}.")
    numbers = np.array([trial.classes.index(trial.truth[row]) + trial.first for row in rows])
    maps = []
    for name, values in layers.items():
        flat, folded = _project(values)
        maps += [_map(f"{name} · PCA", flat, numbers), _map(f"{name} · t-SNE", folded, numbers)]
    some = f" ({len(rows)} of {len(trial.truth):,})" if len(rows) < len(trial.truth) else ""
    return Figure(
        f"Each mark is a {noun}{some}, placed near those that the model sees as alike, and each "
        "number points at its class. A class with an island of its own is easy; classes that "
        "share a cloud get mixed up. PCA keeps the large distances, t-SNE the near neighbours.",
        [
            Maps(maps, {n: trial.classes[n - trial.first] for n in sorted(set(numbers.tolist()))}),
            Text(remark),
        ],
    )


def _project(values: Layer) -> tuple[Floats, Floats]:
    # A little noise lets a model that answers everything alike be drawn too.
    x = values.astype(np.float32) + np.random.default_rng(0).normal(0, 1e-4, values.shape)
    reduced = PCA(min(COMPONENTS, *x.shape), random_state=0).fit_transform(x)
    perplexity = min(PERPLEXITY, (len(x) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=STEPS, angle=0.8, random_state=0)
    return reduced[:, :2], tsne.fit_transform(reduced)


def _map(title: str, places: Floats, numbers: NDArray[np.int64]) -> Map:
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12)
    places = MARGIN + places * (1000 - 2 * MARGIN)
    points, labels = {}, {}
    taken = np.full((1, 2), -1000.0)
    turns = np.arange(200)
    # A sunflower's spiral, nearest first: where a number may step aside to.
    aside = 18 * np.sqrt(turns + 7) * np.array([np.cos(2.4 * turns), np.sin(2.4 * turns)])
    for number in np.unique(numbers).tolist():
        own = places[numbers == number]
        points[number] = [(x, y) for x, y in own.round().astype(int).tolist()]
        middle = own[np.linalg.norm(own[:, None] - own, axis=2).sum(axis=1).argmin()]
        spots = np.clip(middle + aside.T, MARGIN / 2, 1000 - MARGIN / 2)
        free = np.abs(spots[:, None] - taken).max(axis=2).min(axis=1) >= LABEL_ROOM
        spot = spots[free.argmax()]
        taken = np.vstack([taken, spot])
        labels[number] = round(spot[0]), round(spot[1]), round(middle[0]), round(middle[1])
    return Map(title, points, labels)
