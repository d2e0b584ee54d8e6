"""timm backbones, with weights from the model hub or from a folder that the user names."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers.config import set_fused_attn
from torch import Tensor, nn

from petri_core.errors import PetriError
from petri_core.models import hardware

log = logging.getLogger(__name__)

_HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """Where pretrained weights come from."""

    folder: Path | None = None
    """Holds `<timm name>.safetensors`. With none, the model hub and its local cache are used."""


def create_backbone(
    name: str, size: int, pretrained: Pretrained | None, **kwargs: Any
) -> nn.Module:
    """A timm model without its classifier. With no `pretrained`, its weights are random."""
    config = _config(name)
    if pretrained is None:
        return _create(name, size, **kwargs)
    path = _locate(name, config, pretrained)
    try:
        weights = load_file(path)
        # Handing timm the tensors keeps its resizing of position embeddings and its renaming of
        # old keys, and leaves it no reason to fall back on a pickle.
        overlay = {"state_dict": dict(weights), "custom_load": False}
        if weights:
            model = _create(name, size, pretrained=True, pretrained_cfg_overlay=overlay, **kwargs)
            if _mostly_loaded(model, weights):
                return model
        cause = "it holds another model's weights"
    except (SafetensorError, OSError, RuntimeError, KeyError) as error:
        cause = str(error).partition("\n")[0]
    raise PetriError(
        f"{path} cannot be loaded as {name} ({cause}). Delete it and download it again."
    )


def _config(name: str) -> timm.models.PretrainedCfg:
    try:
        # A prefix such as "hf-hub:" would make timm fetch a configuration of someone else's.
        known = ":" not in name and timm.is_model(name)
        config = timm.get_pretrained_cfg(name) if known else None
    except RuntimeError:  # a known model with an unknown tag
        known = False
    if not known:
        stem = name.partition(".")[0]
        similar = ", ".join(timm.list_pretrained(f"{stem}*")[:3] if stem else [])
        raise PetriError(
            f"timm has no backbone called {name!r}. Choose a name from `timm.list_pretrained()`, "
            f"such as {similar or 'resnet18.a1_in1k'}."
        )
    return config or timm.models.PretrainedCfg()


def _locate(name: str, config: timm.models.PretrainedCfg, pretrained: Pretrained) -> Path:
    repository = config.hf_hub_id
    source = f"https://huggingface.co/{repository}" if repository else "its authors"
    if pretrained.folder is not None:
        path = pretrained.folder / f"{name}.safetensors"
        if not path.is_file():
            raise PetriError(f"{path} is missing. Save {_HUB_FILE} from {source} under that name.")
        return path
    remedy = f"Save {_HUB_FILE} from {source} as {name}.safetensors in the pretrained folder."
    if not repository:
        raise PetriError(f"The model hub has no weights for {name}. {remedy}")
    # The cache comes first, so a worker with no network does not wait for a time-out each night.
    cached = try_to_load_from_cache(repository, _HUB_FILE)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading the weights of %s.", name)
    try:
        return Path(hf_hub_download(repository, _HUB_FILE))
    except Exception as error:  # the hub's client lets through those of its HTTP library too
        raise PetriError(
            f"The weights of {name} could not be downloaded ({type(error).__name__}). {remedy}"
        ) from error


def _create(name: str, size: int, **kwargs: Any) -> nn.Module:
    set_fused_attn(_fused_attention_pays())
    try:
        return timm.create_model(name, num_classes=0, img_size=size, **kwargs)
    except TypeError as error:
        if "img_size" not in str(error):
            raise
    # A convolutional network takes any size, and has no such argument.
    return timm.create_model(name, num_classes=0, **kwargs)


def _fused_attention_pays() -> bool:
    """In bfloat16 on a processor without AMX, it takes twice as long as two plain products."""
    device = hardware.best_device()
    if device.type == "cpu" and hardware.has_bfloat16(device):
        return torch.cpu._is_amx_tile_supported()
    return True


def _mostly_loaded(model: nn.Module, weights: dict[str, Tensor]) -> bool:
    """With no classifier timm loads leniently, and a wrong file would leave random weights.

    It may rename or resize tensors, so they are recognised by value, and a few may differ.
    """

    def mark(tensor: Tensor) -> tuple[int, float, float]:
        low, high = torch.aminmax(tensor.detach().float())
        return tensor.numel(), low.item(), high.item()

    offered = {mark(tensor) for tensor in weights.values() if tensor.numel()}
    found = [mark(p) in offered for p in model.parameters() if p.ndim > 1]
    return sum(found) >= 0.7 * len(found)
