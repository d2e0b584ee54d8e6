"""One training step, and the ways of making it faster: compiled blocks and a CUDA graph."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic

import torch
from torch import Tensor, nn

from petri_core.models.hardware import autocast, is_out_of_memory
from petri_core.training.compiling import CompiledBlocks
from petri_core.training.course import Batch, Course
from petri_core.training.optimiser import Optimiser

log = logging.getLogger(__name__)

STEPS_THAT_REPAY_A_GRAPH = 20
# Of plain steps. Compiling takes up to a minute, and early stopping halves the usual run.
SECONDS_THAT_REPAY_COMPILING = 240


class Step(Generic[Batch]):
    """Call it with a batch to train on it. It returns the loss without waiting for the device."""

    def __init__(self, course: Course[Batch], optimiser: Optimiser, device: torch.device) -> None:
        self._course, self._network, self._optimiser = course, course.network, optimiser
        self._device, self._prepare = device, course.prepare
        self._blocks: CompiledBlocks | None = None
        self._graph: tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor] | None = None

    def __call__(self, batch: Batch, rates: Tensor) -> Tensor:
        """`rates` holds one learning rate for each of the network's groups."""
        self._optimiser.rates.copy_(rates)
        if self._graph is None:
            return self._run(batch)
        graph, recorded, loss = self._graph
        for target, source in zip(recorded, _tensors(batch), strict=True):
            target.copy_(source)
        graph.replay()
        return loss

    @property
    def speed_ups(self) -> tuple[str, ...]:
        used = {"compiled blocks": self._blocks, "CUDA graph": self._graph}
        return tuple(name for name, means in used.items() if means is not None)

    def speed_up(self, sample: Batch, steps: int) -> None:
        """Take up whatever `steps` more steps will repay. The network learns nothing from this."""
        on_card = self._device.type == "cuda"
        wants_graph = on_card and steps >= STEPS_THAT_REPAY_A_GRAPH
        wants_compiling = self._course.plan.compile == "always"
        if self._course.plan.compile == "auto" and wants_graph:
            self._rehearse(sample)  # the first pass loads and chooses kernels
            wants_compiling = steps * self._rehearse(sample) > SECONDS_THAT_REPAY_COMPILING
        if wants_compiling:
            self._compile(sample)
        if wants_graph:
            self._capture(sample)

    def _run(self, batch: Batch) -> Tensor:
        loss = self._differentiate(batch)
        self._optimiser.step()
        return loss

    def _differentiate(self, batch: Batch) -> Tensor:
        self._network.zero_grad()
        with self._blocks.in_place() if self._blocks else nullcontext(), _tuned_convolutions():
            inputs, targets = self._prepare(batch)
            with autocast(self._device):
                outputs = self._network(inputs)
            loss = self._course.loss(outputs, targets)
            loss.backward()
        return loss.detach()

    def _rehearse(self, sample: Batch) -> float:
        """The seconds that a pass takes. It leaves even the batch statistics as they were."""
        with _buffers_kept(self._network):
            started = time.perf_counter()
            self._differentiate(sample).item()
            return time.perf_counter() - started

    def _compile(self, sample: Batch) -> None:
        log.info("Compiling the network's blocks, which takes about a minute.")
        try:
            self._blocks = CompiledBlocks(self._network, self._device)
            if self._device.type == "cuda":
                self._prepare = torch.compile(self._course.prepare, dynamic=False)
            self._rehearse(_cloned(sample))
            # Fused bfloat16 rounds differently, which breaks some layers of some backbones.
            gradients = [p.grad for p in self._network.parameters() if p.grad is not None]
            torch.nn.utils.get_total_norm(gradients, error_if_nonfinite=True)
        except Exception as error:  # a missing compiler surfaces as any of a dozen types
            if is_out_of_memory(error):
                raise
            log.warning("Compiling failed, so training goes on without: %s", _summary(error))
            self._blocks, self._prepare = None, self._course.prepare

    def _capture(self, sample: Batch) -> None:
        recorded, stream = _cloned(sample), torch.cuda.Stream()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream):
                self._rehearse(recorded)
                # A failed capture leaves CUDA's random generator unusable, so find out first.
                with _buffers_kept(self._network), _waiting_forbidden():
                    self._differentiate(recorded)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            log.warning("This network cannot run as a CUDA graph: %s", _summary(error))
            return
        finally:
            torch.cuda.synchronize()
            self._network.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            loss = self._run(recorded)
        self._graph = graph, _tensors(recorded), loss


def _tensors(batch: Any) -> list[Tensor]:
    return [batch] if isinstance(batch, Tensor) else [t for part in batch for t in _tensors(part)]


def _cloned(batch: Any) -> Any:
    return batch.clone() if isinstance(batch, Tensor) else type(batch)(*map(_cloned, batch))


@contextmanager
def _buffers_kept(network: nn.Module) -> Iterator[None]:
    before = [buffer.clone() for buffer in network.buffers()]
    try:
        yield
    finally:
        for buffer, value in zip(network.buffers(), before, strict=True):
            buffer.copy_(value)


@contextmanager
def _tuned_convolutions() -> Iterator[None]:
    """Timing cuDNN's kernels pays for a step, whose shapes never change, but not for scoring."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


@contextmanager
def _waiting_forbidden() -> Iterator[None]:
    """Makes an error of any operation that waits for the card, which no graph can record."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
