"""Which device to compute on, and in which precision."""

from functools import cache

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the silicon has it. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device) -> torch.autocast:
    # A CUDA graph must record each cast of a weight, so none may come from autocast's cache.
    return torch.autocast(
        device.type, torch.bfloat16, enabled=has_bfloat16(device), cache_enabled=False
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Only torch's own CUDA allocator raises a type of its own; the others say it in words."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    signs = ("out of memory", "can't allocate memory", "bad_alloc", "_ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
