"""The one path from stored images to features, over the eight views of a dish."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from petri_core.errors import PetriError
from petri_core.models.hardware import autocast, is_out_of_memory
from petri_core.models.network import Network

log = logging.getLogger(__name__)

VIEWS = 8
# A card needs large batches to be busy; a processor is fastest while a batch fits its cache.
_CARD_BATCH, _PIXELS_A_THREAD = 128, 2 * 224**2


def to_input(images: Tensor, size: int) -> Tensor:
    """uint8 (N, H, W, 3) to float (N, 3, size, size) in 0..1, laid out channels last."""
    batch = images.permute(0, 3, 1, 2).float() / 255
    if batch.shape[2:] != (size, size):
        batch = F.interpolate(batch, (size, size), mode="bilinear", antialias=True).clamp(0, 1)
    return batch.contiguous(memory_format=torch.channels_last)


def view(batch: Tensor, index: int) -> Tensor:
    """Views 0 to 3 are quarter turns, starting with none; 4 to 7 are those of the mirror image."""
    if not 0 <= index < VIEWS:
        raise ValueError(f"A view is numbered 0 to {VIEWS - 1}, not {index}.")
    if index >= 4:
        batch = batch.flip(3)
    return batch.rot90(index % 4, (2, 3)) if index % 4 else batch


def encode(
    encoder: nn.Module, images: NDArray[np.uint8], size: int, views: int, device: torch.device
) -> NDArray[np.float32]:
    """Features (N, views, D) of images (N, H, W, 3). Leaves `encoder` on `device`, in eval mode."""
    if not 1 <= views <= VIEWS:
        raise ValueError(f"There are 1 to {VIEWS} views, not {views}.")
    if len(images) == 0:
        # Only a pass through the encoder tells how wide its features are.
        return encode(encoder, np.zeros((1, size, size, 3), np.uint8), size, views, device)[:0]
    fitting = max(2, torch.get_num_threads()) * _PIXELS_A_THREAD // size**2
    batch = _CARD_BATCH if device.type == "cuda" else min(max(fitting, 2), _CARD_BATCH)
    while True:
        try:
            return _encode(encoder.to(device).eval(), images, size, views, device, batch)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if batch == 1:
                raise PetriError(
                    f"The {device.type} device has too little free memory to score one photo at "
                    f"{size} px. Stop other programs that use it, or choose a smaller model."
                ) from error
        batch //= 2
        log.warning("Out of memory; going on with %d images at a time.", batch)


def logits_of(
    network: Network, images: NDArray[np.uint8], size: int, device: torch.device
) -> Tensor:
    """(N, classes) on the processor, from one view. Leaves `network` on `device`, in eval mode."""
    features = torch.from_numpy(encode(network.encoder, images, size, 1, device)[:, 0])
    with torch.no_grad():
        logits: Tensor = network.head.to(device).eval()(features.to(device))
    return logits.cpu()


def _encode(
    encoder: nn.Module,
    images: NDArray[np.uint8],
    size: int,
    views: int,
    device: torch.device,
    batch: int,
) -> NDArray[np.float32]:
    photos = max(1, batch // views)
    features = []
    with torch.inference_mode():
        for start in range(0, len(images), photos):
            inputs = to_input(upload(images[start : start + photos], device), size)
            seen = torch.cat([view(inputs, index) for index in range(views)])
            seen = seen.contiguous(memory_format=torch.channels_last)
            with autocast(device):
                rows = torch.cat([encoder(part) for part in seen.split(batch)])
            # Kept on the device: fetching each batch would stop the host from working ahead.
            features.append(rows.float().unflatten(0, (views, -1)).transpose(0, 1))
        return torch.cat(features).contiguous().cpu().numpy()


def upload(images: NDArray[np.uint8], device: torch.device) -> Tensor:
    """Copy an array, which may be a read-only memory map, to the device without waiting."""
    staged = torch.empty(images.shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.copyto(staged.numpy(), images)
    return staged.to(device, non_blocking=True)
