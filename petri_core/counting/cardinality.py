"""The `microbianet` counter: a plate's count is the sum of its segments' cardinalities."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from petri_core.counting.cardinality_course import STUDIED, Cardinality, Recipe
from petri_core.counting.counts import UNCOUNTABLE, Count
from petri_core.counting.segments import MOST, SIDE, Found, Images, Segments, find_segments
from petri_core.counting.shot import Shot
from petri_core.errors import PetriError
from petri_core.models.architectures import build_network
from petri_core.models.blueprint import Blueprint
from petri_core.models.hardware import best_device
from petri_core.models.network import Network
from petri_core.models.views import logits_of
from petri_core.training.examples import Examples
from petri_core.training.loop import Outcome, teach
from petri_core.training.plan import continued

BLUEPRINT = Blueprint(architecture="microbianet", size=SIDE)
CLASSES = ("outlier", "1 colony", *(f"{number} colonies" for number in range(2, MOST + 1)))
"""A class's index is its number of colonies."""

NIGHTLY = replace(STUDIED, turned=True)
_DOUBT = 0.1  # of the count


class CardinalityCounter:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._device = best_device()
        self.network = _holding(weights).to(self._device).eval()

    def probabilities(self, images: Images) -> NDArray[np.float32]:
        """(N, 7) for segments (N, 128, 128, 3), in the order of `CLASSES`."""
        return logits_of(self.network, images, SIDE, self._device).softmax(dim=1).numpy()

    def count(self, shot: Shot) -> Count:
        found = find_segments(shot)
        return count_of(found, self.probabilities(found.images))


def count_of(found: Found, probabilities: NDArray[np.float32]) -> Count:
    """Each segment counts as its likeliest class; one of the last class, as its bulges if more."""
    classes = probabilities.argmax(axis=1)
    bulges = np.array([1 if p.is_round else len(p.lobes) for p in found.growth.clusters], int)
    colonies = np.where(classes == MOST, np.maximum(MOST, bulges), classes)
    marks = np.column_stack([found.places, colonies]).astype(np.float32)[colonies > 0]
    total = colonies.sum()
    if found.growth.lawn or (total > UNCOUNTABLE and colonies[classes > 1].sum() > total / 2):
        return Count(marks, too_many=True)
    # By the network's own odds: the errors that cancel out, and those that all lean one way.
    off = np.arange(MOST + 1) - classes[:, None]
    doubt = np.sqrt((probabilities * off**2).sum()) + abs((probabilities * off).sum())
    # A network can be sure and wrong, so the outlines get a say.
    doubt = max(doubt + (colonies - classes).sum(), abs((bulges - colonies)[classes > 0].sum()))
    unsure = found.growth.murky or total > UNCOUNTABLE or doubt > max(1, _DOUBT * total)
    return Count(marks, unsure=bool(unsure))


def train_cardinality(
    training: Segments,
    validation: Segments,
    *,
    epochs: int | None = None,
    seed: int = 0,
    parent: Mapping[str, Tensor] | None = None,
    resume: bytes | None = None,
    on_checkpoint: Callable[[bytes], None] | None = None,
    recipe: Recipe = NIGHTLY,
) -> tuple[dict[str, Tensor], Outcome]:
    """The weights for a `CardinalityCounter`. `epochs` replaces the recipe's most."""
    if not len(training):
        raise PetriError(
            "There are no segments to train on. Add marked plates or segments under colonies/."
        )
    if parent is None:
        network = new_network(training.images, len(CLASSES), seed)
    else:
        network, recipe = _holding(parent), continued(recipe)
    recipe = replace(recipe, seed=seed, epochs=recipe.epochs if epochs is None else epochs)
    examples = (as_examples(part.images, part.classes) for part in (training, validation))
    course = Cardinality(network, recipe, *examples)
    outcome = teach(course, resume=resume, on_checkpoint=on_checkpoint)
    return {name: value.cpu() for name, value in network.state_dict().items()}, outcome


def new_network(training: Images, classes: int, seed: int) -> Network:
    """Untrained, and set to normalise by the RGB mean and deviation of the `training` images."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = build_network(BLUEPRINT, classes, None)
    means, deviations = np.array([cv2.meanStdDev(image) for image in training]).swapaxes(0, 1)
    deviation = np.sqrt(np.square(deviations).mean(axis=0) + means.var(axis=0)).clip(min=1)
    for name, levels in (("mean", means.mean(axis=0)), ("std", deviation)):
        network.encoder.get_buffer(name).copy_(torch.from_numpy(levels / 255).view(1, 3, 1, 1))
    return network


def as_examples(images: Images, labels: NDArray[np.integer]) -> Examples:
    return Examples(images, labels, np.ones(len(labels)))


def _holding(weights: Mapping[str, Tensor]) -> Network:
    network = build_network(BLUEPRINT, len(CLASSES), None)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise PetriError("These are not microbianet's weights. Retrain it from scratch.") from error
    return network
