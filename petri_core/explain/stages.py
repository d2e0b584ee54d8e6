"""The depths at which any encoder can be looked into, and how their outputs lie on the picture."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from petri_core.errors import PetriError
from petri_core.explain.methods import STAGES
from petri_core.models.frozen import DishReadout
from petri_core.text import counted


class NoMapError(PetriError):
    """This model cannot give this picture. The message says why."""


@dataclass(frozen=True)
class Stage:
    module: nn.Module
    side: int
    """Of its grid of places."""
    channels_last: bool
    cover: float = 1.0
    """The share of the picture's side that the grid spans. Unpadded kernels leave a margin."""

    def grid(self, output: Tensor) -> Tensor:
        """As (N, C, side, side). A transformer's class and register tokens have no place."""
        if output.ndim == 3:
            output = output[:, -(self.side**2) :].unflatten(1, (self.side, self.side))
        return (output.permute(0, 3, 1, 2) if self.channels_last else output).float()


def find_stages(encoder: Any, size: int) -> list[Stage]:
    """Up to four, from shallow to deep. A pass of a blank picture shows their shapes."""
    trunk = encoder.trunk
    if isinstance(trunk, DishReadout):
        modules = list(trunk.taps)
    elif isinstance(trunk, nn.Sequential) or not hasattr(trunk, "feature_info"):
        modules = [part for child in trunk.children() for part in _unstacked(child, trunk)]
    else:
        named = dict(trunk.named_modules())
        levels = getattr(trunk.feature_info, "info", trunk.feature_info)
        modules = [named[level["module"]] for level in levels if level["module"] in named]
    shapes: dict[nn.Module, torch.Size] = {}

    def measure(module: nn.Module, output: Any) -> None:
        if isinstance(output, Tensor):
            shapes[module] = output.shape

    with watching(modules, measure), torch.no_grad():
        encoder(torch.zeros(1, 3, size, size))
    found = [stage for item in shapes.items() if (stage := _stage(*item, trunk))]
    if not found:
        raise NoMapError(
            f"No stage of its backbone ({type(trunk).__name__}) gives a grid of places as its one "
            "output, and a map is drawn from that. A ResNet, ConvNeXt, ViT or Swin does."
        )
    if isinstance(trunk, DishReadout):
        return found
    if len(last_of_size := {stage.side: stage for stage in found}) > 1:
        return list(last_of_size.values())[-STAGES:]
    # A plain transformer keeps one grid. Its answer is read from the class token, so nothing
    # depends on the places that its last block puts out.
    depths = {max(0, len(found) * part // STAGES - 1) for part in range(1, STAGES)}
    return [found[depth] for depth in sorted(depths | {max(0, len(found) - 2)})]


def numbered(stages: Sequence[Stage], number: int) -> Stage:
    if not 1 <= number <= len(stages):
        raise NoMapError(f"It has {counted(len(stages), 'stage')}, so none is numbered {number}.")
    return stages[number - 1]


@contextmanager
def watching(
    modules: Sequence[nn.Module], see: Callable[[nn.Module, Any], Tensor | None]
) -> Iterator[None]:
    """`see` gets each module's output, and may replace it."""

    def hook(module: nn.Module, inputs: object, output: Any) -> Tensor | None:
        return see(module, output)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(hook))
        yield


def _unstacked(child: nn.Module, trunk: nn.Module) -> list[nn.Module]:
    is_stack = isinstance(child, nn.Sequential | nn.ModuleList)
    return list(child.children()) if is_stack and not isinstance(trunk, nn.Sequential) else [child]


def _stage(module: nn.Module, shape: torch.Size, trunk: nn.Module) -> Stage | None:
    if len(shape) == 3:
        # Some add their class token only for the last blocks.
        places = (shape[1] - extra for extra in (getattr(trunk, "num_prefix_tokens", 0), 0, 1))
        side, last = next((math.isqrt(n) for n in places if math.isqrt(n) ** 2 == n), 0), True
    elif len(shape) == 4:
        last = shape[1] == shape[2] != shape[3]
        if shape[1] == shape[2] == shape[3]:
            last = isinstance(trunk, DishReadout) or getattr(trunk, "output_fmt", "") == "NHWC"
        side = shape[2]
    else:
        return None
    return Stage(module, side, last) if side > 1 else None
