"""A run's state as bytes that any worker can go on from: safetensors, and no pickles."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor

from petri_core.training.plan import Regime
from petri_core.training.progress import Epoch

log = logging.getLogger(__name__)

_FORMAT = 1
_RECORD = "record"
_WORK_PER_CHECKPOINT = 9  # seconds of training to one of checkpointing


@dataclass(frozen=True)
class Checkpoint:
    history: list[Epoch]
    tensors: dict[str, Tensor]


def fingerprint(
    plan: Regime, settings: Sequence[object], arrays: Iterable[NDArray[np.generic]]
) -> str:
    """Tells one run from another. Compiling is left out: it suits one worker and not the next."""
    described = [_FORMAT, asdict(replace(plan, compile="auto")), *settings]
    digest = hashlib.sha256(json.dumps(described).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def pack(run: str, checkpoint: Checkpoint) -> bytes:
    record = json.dumps({"run": run, "history": [asdict(epoch) for epoch in checkpoint.history]})
    tensors = {name: tensor.contiguous().cpu() for name, tensor in checkpoint.tensors.items()}
    tensors[_RECORD] = torch.frombuffer(bytearray(record.encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def unpack(run: str, data: bytes, expected: Mapping[str, Tensor]) -> Checkpoint | None:
    """None, and a line in the log, unless `data` is of this run and has the `expected` tensors."""
    try:
        tensors = safetensors.torch.load(data)
        record = json.loads(tensors.pop(_RECORD).numpy().tobytes())
        same_run = record["run"] == run
        history = [Epoch(**epoch) for epoch in record["history"]]
    except (SafetensorError, KeyError, TypeError, ValueError):
        log.warning("The checkpoint cannot be read; starting afresh.")
        return None
    if not same_run or _shapes(tensors) != _shapes(expected):
        log.warning("The checkpoint is of other photos, settings or layers; starting afresh.")
        return None
    return Checkpoint(history, tensors)


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


class Pace:
    """Lets a checkpoint through when enough training has passed to pay for the one before."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._due = clock()

    def offer(self, save: Callable[[], None]) -> None:
        started = self._clock()
        if started >= self._due:
            save()
            ended = self._clock()
            self._due = ended + _WORK_PER_CHECKPOINT * (ended - started)
