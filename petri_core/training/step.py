"""One training step, and the ways of making it faster: compiled blocks and a CUDA graph."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from petri_core.models.hardware import autocast, is_out_of_memory
from petri_core.models.network import Network
from petri_core.models.views import to_input
from petri_core.training.augment import augment, mix
from petri_core.training.batches import Batch
from petri_core.training.chances import Changes, Mixes
from petri_core.training.compiling import CompiledBlocks
from petri_core.training.losses import focal_loss
from petri_core.training.optimiser import Optimiser
from petri_core.training.plan import Plan

log = logging.getLogger(__name__)

STEPS_THAT_REPAY_A_GRAPH = 20
# Of plain steps. Compiling takes up to a minute, and early stopping halves the usual run.
SECONDS_THAT_REPAY_COMPILING = 240


def _prepare(images: Tensor, changes: Changes, mixes: Mixes) -> tuple[Tensor, Tensor]:
    inputs = to_input(images, images.shape[1]).contiguous()
    inputs, own_share = mix(augment(inputs, changes), mixes)
    return inputs.contiguous(memory_format=torch.channels_last), own_share


class Step:
    """Call it with a batch to train on it. It returns the loss without waiting for the device."""

    def __init__(self, network: Network, optimiser: Optimiser, plan: Plan) -> None:
        self._network, self._optimiser, self._plan = network, optimiser, plan
        self._prepare = _prepare
        self._blocks: CompiledBlocks | None = None
        self._graph: tuple[torch.cuda.CUDAGraph, Batch, Tensor] | None = None

    def __call__(self, batch: Batch) -> Tensor:
        if self._graph is None:
            return self._run(batch)
        graph, recorded, loss = self._graph
        for target, source in zip(recorded.tensors(), batch.tensors(), strict=True):
            target.copy_(source)
        graph.replay()
        return loss

    @property
    def speed_ups(self) -> tuple[str, ...]:
        used = {"compiled blocks": self._blocks, "CUDA graph": self._graph}
        return tuple(name for name, means in used.items() if means is not None)

    def speed_up(self, sample: Batch, steps: int) -> None:
        """Take up whatever `steps` more steps will repay. The network learns nothing from this."""
        on_card = sample.images.is_cuda
        wants_graph = on_card and steps >= STEPS_THAT_REPAY_A_GRAPH
        wants_compiling = self._plan.compile == "always"
        if self._plan.compile == "auto" and wants_graph:
            self._rehearse(sample)  # the first pass loads and chooses kernels
            wants_compiling = steps * self._rehearse(sample) > SECONDS_THAT_REPAY_COMPILING
        if wants_compiling:
            self._compile(sample)
        if wants_graph:
            self._capture(sample)

    def _run(self, batch: Batch) -> Tensor:
        loss = self._differentiate(batch)
        self._optimiser.step(batch.rates)
        return loss

    def _differentiate(self, batch: Batch) -> Tensor:
        self._network.zero_grad()
        with self._blocks.in_place() if self._blocks else nullcontext(), _tuned_convolutions():
            inputs, own_share = self._prepare(batch.images, batch.changes, batch.mixes)
            with autocast(inputs.device):
                logits = self._network(inputs)
            own, other = (
                focal_loss(logits, labels, self._plan.focal_gamma, self._plan.label_smoothing)
                for labels in (batch.labels, batch.labels[batch.mixes.partner])
            )
            loss = torch.lerp(other, own, own_share).mean()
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
            self._blocks = CompiledBlocks(self._network, sample.images.device)
            if sample.images.is_cuda:
                self._prepare = torch.compile(_prepare, dynamic=False)
            self._rehearse(sample.clone())
            # Fused bfloat16 rounds differently, which breaks some layers of some backbones.
            gradients = [p.grad for p in self._network.parameters() if p.grad is not None]
            torch.nn.utils.get_total_norm(gradients, error_if_nonfinite=True)
        except Exception as error:  # a missing compiler surfaces as any of a dozen types
            if is_out_of_memory(error):
                raise
            log.warning("Compiling failed, so training goes on without: %s", _summary(error))
            self._blocks, self._prepare = None, _prepare

    def _capture(self, sample: Batch) -> None:
        recorded, stream = sample.clone(), torch.cuda.Stream()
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
        self._graph = graph, recorded, loss


@contextmanager
def _buffers_kept(network: Network) -> Iterator[None]:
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
