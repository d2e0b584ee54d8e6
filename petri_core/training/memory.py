"""What fits in memory, judged before it is asked for."""

import math
from pathlib import Path

import torch
from torch import Tensor

from petri_core.models.hardware import autocast
from petri_core.models.network import Trainable

SMALLEST_BATCH = 2  # batch normalisation needs two images
_IMAGE_SHARE = 0.25
_ACTIVATION_SHARE = 0.6
_CONTROL_GROUP = Path("/sys/fs/cgroup")


def can_hold(needed_bytes: int, device: torch.device) -> bool:
    """Whether to keep all training images on the card. A processor reads them where they are."""
    if device.type != "cuda":
        return False
    return needed_bytes <= _IMAGE_SHARE * torch.cuda.mem_get_info(device)[0]


def affordable_batch(network: Trainable, size: int, batch: int, device: torch.device) -> int:
    """A full card raises an error that can be caught, but Linux kills a process that overreaches.

    So on a processor, halve `batch` until what the backward pass keeps would fit.
    """
    if device.type != "cpu":
        return batch
    # Two sizes of batch, so that the weights, which are kept too, cancel out.
    an_image = _kept_bytes(network, size, 2) - _kept_bytes(network, size, 1)
    room = _ACTIVATION_SHARE * free_host_bytes()
    while batch > SMALLEST_BATCH and batch * an_image > room:
        batch = max(SMALLEST_BATCH, batch // 2)
    return batch


def free_host_bytes() -> float:
    """The lesser of what the machine and this container have left. Infinite where neither says."""
    free = math.inf
    try:
        free = _field(Path("/proc/meminfo"), "MemAvailable:") * 1024
        limit = int((_CONTROL_GROUP / "memory.max").read_text())
        return min(free, limit - _field(_CONTROL_GROUP / "memory.stat", "anon"))
    except (OSError, ValueError):  # not Linux, or no limit
        return free


def _field(path: Path, name: str) -> int:
    words = path.read_text().split()
    return int(words[words.index(name) + 1])


def _kept_bytes(network: Trainable, size: int, batch: int) -> int:
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    images = torch.zeros(batch, 3, size, size)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda t: t), autocast(images.device):
        network.eval()(images)
    return sum(kept.values())
