"""Modules to safetensors files, and a bundle's files back to modules."""

from collections.abc import Mapping

from safetensors.torch import load, save
from torch import Tensor, nn

from petri_core.models.architectures import build_network
from petri_core.models.bundle import Encoding
from petri_core.models.frozen import frozen_encoder


def to_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


def load_encoder(encoding: Encoding, data: bytes) -> nn.Module:
    if encoding.frozen:
        encoder: nn.Module = frozen_encoder(encoding.blueprint, None)
    else:
        encoder = build_network(encoding.blueprint, 2, None).encoder
    encoder.load_state_dict(load(data))
    return encoder.eval()


def load_head(encoding: Encoding, classes: int, data: bytes) -> nn.Module:
    head = build_network(encoding.blueprint, classes, None).head
    head.load_state_dict(load(data))
    return head.eval()
