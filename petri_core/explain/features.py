"""What a stored model's kernels respond to."""

import logging
from functools import partial
from typing import Any

import numpy as np
from safetensors.torch import load
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from petri_core.counting.cardinality import CardinalityCounter
from petri_core.counting.density_network import DensityNetwork
from petri_core.errors import PetriError
from petri_core.explain.count import MICROBIANET, TRAIN_ONE, newest_microbianet
from petri_core.explain.explanation import Explanation, Panel, Tile
from petri_core.explain.kernels import IMAGES, KERNELS, RATE, SIDE, excite, find_layers
from petri_core.explain.stages import NoMapError
from petri_core.lab import Lab
from petri_core.models.weights import load_encoder
from petri_core.progress import Progress
from petri_core.promotion.store import load_bundle
from petri_core.storage.tables import Model
from petri_core.text import counted

log = logging.getLogger(__name__)


class _WorkingInPlace(nn.Module):
    """The density network overwrites values that a gradient to its input needs."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, images: Tensor) -> Any:
        with saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved):
            return self.trunk(images)


def explain_kernels(lab: Lab, model: Model, steps: int, *, named: bool) -> Explanation:
    """Unless the model was `named`, the paper's own network goes before any other counter."""
    notes, panels, drawn = [], [], []
    if model.task == "count" and model.name != MICROBIANET and not named:
        if newest := newest_microbianet(lab):
            notes.append(f"The champion, {model.version}, is no MicrobiaNet. This is the newest.")
            model = newest
        else:
            notes.append(f"No MicrobiaNet is stored, so this is the champion. {TRAIN_ONE}")
    for title, network, size, remark in _networks(lab, model):
        try:
            layers, total = find_layers(network.cpu().eval(), size)
        except NoMapError as error:
            notes.append(f"{title}: {error}")
            continue
        log.info(f"Drawing {counted(len(layers), 'layer')} of {title}.")
        if remarks := f"{_coverage(len(layers), total)} {remark}".strip():
            notes.append(f"{title}: {remarks}")
        tiles = []
        for number, layer in enumerate(layers, 1):
            progress = Progress(log, f"Layer {number}: took", steps, "step")
            pictures = excite(
                network, layer, steps, lab.settings.seed, partial(progress.advance, 1)
            )
            name = layer.name.removeprefix("trunk.").removeprefix("backbone.")
            drawn.append({"network": title, "layer": name})
            tiles += [
                Tile(np.hstack(list(row)), f"Layer {number}, kernel {kernel}", file=name)
                for kernel, row in enumerate(pictures, 1)
            ]
        reading = (
            f"Each row has {IMAGES} pictures, grown from noise to excite one kernel "
            f"({counted(steps, 'step')} at rate {RATE})."
        )
        panels.append(Panel(title, reading, tiles, [str(n + 1) for n in range(IMAGES)]))
    if not panels:
        raise PetriError(" ".join(notes))
    headline = f"What the first {KERNELS} kernels of {model.version}'s layers respond to."
    record = {"model_version": model.version, "steps": steps, "layers": drawn}
    return Explanation(f"{model.version}-kernels", headline, notes, panels, record)


def _networks(lab: Lab, model: Model) -> list[tuple[str, nn.Module, int, str]]:
    """Each with its name, the size of its input, and what a reader should know of it."""
    bundle = load_bundle(lab, model)
    if counter := bundle.manifest.counter:
        weights = load(bundle.read(counter.weights))
        if counter.kind == MICROBIANET:
            return [("MicrobiaNet", CardinalityCounter(weights).network.encoder, SIDE, "")]
        return [("The density network", _WorkingInPlace(DensityNetwork.of(weights)), SIDE, "")]
    pretrained = "A probe leaves its backbone as it came, so these were not learnt from plates."
    encodings = {member.encoding.weights: member.encoding for member in bundle.manifest.members}
    return [
        (
            encoding.blueprint.backbone or encoding.blueprint.architecture,
            load_encoder(encoding, bundle.read(file)),
            encoding.blueprint.size,
            pretrained * encoding.frozen,
        )
        for file, encoding in encodings.items()
    ]


def _coverage(drawn: int, total: int) -> str:
    if total == 1:
        return (
            "Its only convolution cuts the picture into patches. The rest of a transformer has "
            "no kernels."
        )
    return f"One layer of each stage is drawn, {drawn} of {total}." if drawn < total else ""
