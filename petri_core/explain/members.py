"""Heat maps of one classifier of a bundle, whatever its head."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load
from torch import Tensor

from petri_core.explain.maps import Heat, contributions, heat_of, scaled, trace
from petri_core.explain.methods import STAGES, MapName
from petri_core.explain.stages import find_stages, numbered
from petri_core.models.bundle import Bundle, Member
from petri_core.models.hardware import autocast
from petri_core.models.heads import Features, Scores, load_scorer
from petri_core.models.views import to_input, view
from petri_core.models.weights import load_encoder, load_head

_CPU = torch.device("cpu")
_NUDGE = 1e-4
_WAYPOINTS = 4


class MemberMaps:
    """Raises `NoMapError` for a backbone that has no grid of places."""

    def __init__(self, bundle: Bundle, member: Member) -> None:
        self.member, encoding = member, member.encoding
        self.encoder = load_encoder(encoding, bundle.read(encoding.weights)).requires_grad_(False)
        self.stages = find_stages(self.encoder, encoding.blueprint.size)
        self.head = _head(member, len(bundle.manifest.classes), bundle.read(member.head_weights))

    def maps(
        self,
        image: NDArray[np.uint8],
        classes: Collection[int] | None,
        names: Sequence[MapName],
        *,
        stage: int = 0,
        views: int | None = None,
    ) -> dict[MapName, Heat]:
        """For a prepared image: what speaks for `classes`, or else for this member's own answer.

        A map is the mean over the model's views, and over its stages unless
        `stage` names one, from 1.
        """
        encoding = self.member.encoding
        # A network's first stage sees only edges. A probe's head reads every stage itself.
        usual = self.stages if encoding.frozen else self.stages[1 - STAGES :]
        stages = [numbered(self.stages, stage)] if stage else usual
        inputs = to_input(torch.tensor(image[None]), encoding.blueprint.size)
        totals = {name: np.zeros(image.shape[:2], np.float32) for name in names}
        for index in range(views or encoding.views):
            traces = trace(stages, partial(self._target, view(inputs, index), classes))
            for name in names:
                if encoding.frozen and name == "hirescam":
                    heat = contributions(traces, len(image))
                else:
                    heat = heat_of(name, traces, len(image))
                totals[name] += _turned_back(heat[0], index)
        return {name: scaled(total) for name, total in totals.items()}

    def _target(self, inputs: Tensor, classes: Collection[int] | None) -> Tensor:
        # Through a network, activation times gradient is a small remainder, lost in bfloat16.
        with autocast(_CPU) if self.member.encoding.frozen else nullcontext():
            features = self.encoder(inputs.contiguous(memory_format=torch.channels_last))
        scores = self.head(features.float()) / self.member.temperature
        own = torch.zeros_like(scores, dtype=torch.bool)
        own[:, list(classes or [int(scores.argmax())])] = True
        return log_odds(scores, own)


def log_odds(scores: Tensor, own: Tensor) -> Tensor:
    """Of each row's `own` classes against the rest.

    A class's score alone would also light up whatever raises every class alike.
    """
    lowest = torch.finfo(scores.dtype).min
    ours, theirs = scores.masked_fill(~own, lowest), scores.masked_fill(own, lowest)
    return ours.logsumexp(dim=1) - theirs.logsumexp(dim=1)


def _turned_back(heat: Heat, index: int) -> Heat:
    upright = np.rot90(heat, -(index % 4))
    return upright[:, ::-1] if index >= 4 else upright


def _head(member: Member, classes: int, data: bytes) -> Callable[[Tensor], Tensor]:
    if member.head == "network":
        return load_head(member.encoding, classes, data).requires_grad_(False)
    if member.head == "linear":
        tensors = load(data)
        return lambda features: features @ tensors["weight"] + tensors["bias"]
    return partial(_chord, load_scorer(member, classes, data), load(data)["mean"].numpy())


def _chord(scorer: Callable[[Features], Scores], usual: Features, features: Tensor) -> Tensor:
    """An SVM's scores for one image (1, D), sloping as they do on the way from the usual plate.

    Its kernel peaks among a class's own plates, so just where it is surest it has no slope.
    """
    at = features.detach().double().numpy()
    nudges = _NUDGE * np.eye(at.shape[1] + 1, at.shape[1])
    rises = []
    for share in (np.arange(_WAYPOINTS) + 0.5) / _WAYPOINTS:
        scores = scorer((usual + share * (at - usual) + nudges)[:, None])
        rises.append(scores[:-1] - scores[-1])
    slope = torch.from_numpy(np.mean(rises, axis=0) / _NUDGE).float()
    return torch.from_numpy(scorer(at[:, None])).float() + (features - features.detach()) @ slope
