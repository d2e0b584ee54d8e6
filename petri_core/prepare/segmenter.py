"""The YOLOv8n-seg dish segmenter. No other module imports Ultralytics."""

import logging
import time
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from petri_core.errors import DamagedBundleError, PetriError
from petri_core.prepare.dish import Dish, mask_iou
from petri_core.prepare.segmenter_containment import contained
from petri_core.prepare.segmenter_outline import Letterbox, Photo, find
from petri_core.prepare.segmenter_training import (
    RATE,
    RATE_FROM_PARENT,
    RECIPE,
    Checkpoint,
    Example,
    write_dataset,
)

log = logging.getLogger(__name__)


with contained():
    from ultralytics.data import build_dataloader
    from ultralytics.models.yolo.segment import SegmentationTrainer
    from ultralytics.nn.tasks import SegmentationModel, torch_safe_load
    from ultralytics.utils import LOGGER, SETTINGS

    # Its switches are telemetry, experiment trackers and advertisements.
    SETTINGS.update({name: False for name, value in SETTINGS.items() if value is True})
    # Its own handler writes to stdout, where commands print JSON.
    LOGGER.handlers.clear()
    LOGGER.propagate = True

PRETRAINED_FILE = "yolov8n-seg.pt"
PRETRAINED_URL = f"https://github.com/ultralytics/assets/releases/download/v8.4.0/{PRETRAINED_FILE}"

_YAML = "yolov8n-seg.yaml"
_STRIDE = 32


class Segmenter:
    """A trained dish finder. It runs on the CPU, so that every worker crops a photo alike."""

    def __init__(self, tensors: Mapping[str, Tensor], size: int) -> None:
        _check_size(size)
        self._size = size
        self._network = _network(tensors).eval().fuse(verbose=False)
        # The head caches its anchors on first use. After that, threads only read.
        self.find_dish(np.zeros((size, size, 3), np.uint8))

    def find_dish(self, rgb: Photo) -> Dish | None:
        """The dish that the network is surest of, if any."""
        return find(self._network, Letterbox.of(rgb, self._size))


def train_segmenter(
    training: Iterable[Example],
    validation: Iterable[Example],
    *,
    epochs: int,
    size: int,
    seed: int,
    start: Literal["pretrained", "yaml"],
    weights_folder: Path | None,
    parent: Mapping[str, Tensor] | None = None,
    resume: bytes | None = None,
    on_checkpoint: Callable[[bytes], None] | None = None,
) -> dict[str, Tensor]:
    """Train, and return the weights of the epoch with the best validation mask IoU.

    With no validation photos, that is the last epoch. Photos are read once, one at a time.
    `parent` takes the place of `start`. To resume, call again with the same arguments and the
    last bytes that `on_checkpoint` was given.
    """
    _check_size(size)
    if epochs < 1:
        raise PetriError(f"The segmenter cannot train for {epochs} epochs. Ask for at least 1.")
    with contained(), TemporaryDirectory(prefix="petri-segmenter-") as temporary:
        folder, seed = Path(temporary), seed % 2**31
        progress = None if resume is None else Checkpoint.read(resume, _network(None).state_dict())
        torch.manual_seed(seed)
        if progress is None:
            if parent is not None:
                weights = _tensors(_network(parent))
            else:
                weights = _untrained() if start == "yaml" else _pretrained(weights_folder, folder)
            progress = Checkpoint(epochs_done=0, latest=weights, best=weights, best_score=0.0)
        if progress.epochs_done >= epochs:
            return progress.best

        write_dataset(training, folder, size)
        checks = [(Letterbox.of(rgb, size), dish) for rgb, dish in validation]
        rate = RATE if parent is None else RATE_FROM_PARENT
        overrides = {"epochs": epochs, "imgsz": size, "seed": seed, "lr0": rate}
        trainer = _Trainer(folder, overrides, progress, checks, on_checkpoint)
        trainer.run()
        return trainer.progress.best


def _check_size(size: int) -> None:
    if size < 2 * _STRIDE or size % _STRIDE:
        raise PetriError(
            f"The segmenter cannot work at {size} px. "
            f"Choose a multiple of {_STRIDE} from {2 * _STRIDE} up, such as 320."
        )


def _network(tensors: Mapping[str, Tensor] | None) -> Any:
    network = SegmentationModel(_YAML, nc=1, verbose=False)
    if tensors is not None:
        try:
            network.load_state_dict(tensors)
        except RuntimeError as error:
            raise DamagedBundleError(
                "These weights are not a YOLOv8n-seg dish segmenter's. Train it again from scratch."
            ) from error
    return network


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }


def _untrained() -> dict[str, Tensor]:
    """Random weights whose first layer answers to edges and is blind to flat colour.

    Left as Ultralytics starts it, that layer mostly reports the colours of bench and agar, and
    for hundreds of steps the network learns only to put one box in the middle of every photo.
    """
    tensors = _tensors(_network(None))
    filters = tensors["model.0.conv.weight"]
    filters -= filters.mean(dim=(2, 3), keepdim=True)
    filters *= 8  # edges are faint, and batch normalisation's epsilon would drown them
    return tensors


def _pretrained(weights_folder: Path | None, scratch: Path) -> dict[str, Tensor]:
    """The makers' weights, with a fresh class branch: theirs is for COCO's 80 classes."""
    remedy = (
        f"Put {PRETRAINED_URL} in {weights_folder or 'a weights folder named in the settings'}, "
        "or set the segmenter to start from its YAML."
    )
    file = (weights_folder or scratch) / PRETRAINED_FILE
    if not file.is_file():
        file = scratch / PRETRAINED_FILE
        try:
            with urllib.request.urlopen(PRETRAINED_URL, timeout=30) as response:
                file.write_bytes(response.read())
        except (OSError, HTTPException) as error:
            raise PetriError(f"Could not download {PRETRAINED_FILE} ({error}). {remedy}") from error

    fresh = _tensors(_network(None))
    try:
        # The file is a pickle. Restricted loading builds known layers and runs nothing else.
        checkpoint, _ = torch_safe_load(file.resolve(), safe_only=True)
        theirs = (checkpoint.get("ema") or checkpoint["model"]).float().state_dict()
        shared = {name: theirs[name] for name in fresh if not name.startswith("model.22.cv3.")}
        return _tensors(_network(fresh | shared))
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise PetriError(f"{file} is damaged, or is not YOLOv8n-seg. {remedy}") from error


class _Trainer(SegmentationTrainer):
    """Ultralytics' loop, loss and augmentation, with our weights, score and checkpoints."""

    ema: Any
    loss: Any

    def __init__(
        self,
        folder: Path,
        overrides: Mapping[str, float],
        progress: Checkpoint,
        checks: list[tuple[Letterbox, Dish | None]],
        on_checkpoint: Callable[[bytes], None] | None,
    ) -> None:
        self.progress = progress
        self._images = str(folder / "images")
        self._checks = checks
        self._on_checkpoint = on_checkpoint
        threads = torch.get_num_threads()
        places = {"model": _YAML, "project": str(folder)}
        device = "" if torch.cuda.is_available() else "cpu"
        super().__init__(overrides={**RECIPE, **overrides, **places, "device": device})
        # It has just chosen its own count from the host's cores, whatever our share of them is.
        torch.set_num_threads(threads)

    def run(self) -> None:
        cv2.setNumThreads(0)  # OpenCV's threads do not survive the fork of the loader's workers
        try:
            self.train()  # type: ignore[no-untyped-call]
        except torch.OutOfMemoryError as error:
            raise PetriError(
                "The GPU ran out of memory for the segmenter. Free it, or choose a smaller size."
            ) from error
        finally:
            if loader := getattr(self, "train_loader", None):
                loader.close()

    def get_dataset(self) -> dict[str, Any]:
        # Reading this from a YAML file would download a font.
        classes = {"names": {0: "dish"}, "nc": 1, "channels": 3}
        return {"train": self._images, "val": self._images, **classes}

    def get_dataloader(
        self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train"
    ) -> Any:
        if mode == "train":
            return super().get_dataloader(dataset_path, batch_size, rank, mode)
        # The loop insists on a validation loader, which `validate` does not use.
        return build_dataloader(self.train_loader.dataset, batch_size, workers=0)

    def setup_model(self) -> None:
        self.model = _network(self.progress.latest)

    def resume_training(self, ckpt: object) -> None:
        self.start_epoch = self.progress.epochs_done

    def run_callbacks(self, event: str) -> None:
        """All of them report to outside services."""

    def validate(self) -> tuple[dict[str, float], float]:
        """Score the epoch by mask IoU, as the gate will; mAP is soon 1 and tells nothing apart."""
        network = self.ema.ema.eval()
        weights, done = _tensors(network), self.epoch + 1
        if not all(tensor.isfinite().all() for tensor in (self.loss, *weights.values())):
            raise PetriError(
                f"The segmenter's training broke down (NaN) in epoch {done}. "
                "Check the outlines, and train it again from scratch."
            )
        scores = [mask_iou(find(network, photo), dish) for photo, dish in self._checks]
        score = float(np.mean(scores)) if scores else 0.0
        if score >= self.progress.best_score:
            self.progress = Checkpoint(done, weights, weights, score)
        else:
            self.progress = Checkpoint(done, weights, self.progress.best, self.progress.best_score)

        pace = (time.time() - self.train_time_start) / (done - self.start_epoch)
        result = f"validation IoU {score:.3f}" if scores else "nothing to validate on"
        left = pace * (self.epochs - done)
        log.info("Segmenter epoch %d of %d: %s, %.0f s left", done, self.epochs, result, left)
        return {}, score

    def save_model(self) -> bool:
        if self._on_checkpoint is not None:
            self._on_checkpoint(self.progress.write())
        return True

    def final_eval(self) -> None:
        """It would load the pickles that `save_model` no longer writes."""
