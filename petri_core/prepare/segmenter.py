"""The YOLOv8n-seg dish segmenter. No other module imports Ultralytics."""

import logging
import os
import random
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import cv2
import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from petri_core.errors import DamagedBundleError, PetriError
from petri_core.prepare.dish import Dish

log = logging.getLogger(__name__)


@contextmanager
def _contained() -> Iterator[None]:
    """Keep Ultralytics offline and quiet, and undo what it does to the whole process."""
    environment = dict(os.environ)
    patched = [(Image, "open"), (torch, "save"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow")]
    functions = [getattr(module, name) for module, name in patched]
    threads = cv2.getNumThreads(), torch.get_num_threads()
    seeds = random.getstate(), np.random.get_state()
    with TemporaryDirectory() as settings, np.printoptions(), torch.random.fork_rng(devices=[]):
        os.environ.update(
            YOLO_CONFIG_DIR=settings,
            YOLO_OFFLINE="true",
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
        )
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            for (module, name), function in zip(patched, functions, strict=True):
                setattr(module, name, function)
            cv2.setNumThreads(threads[0])
            torch.set_num_threads(threads[1])
            random.setstate(seeds[0])
            np.random.set_state(seeds[1])


with _contained():
    from ultralytics.data import build_dataloader
    from ultralytics.models.yolo.segment import SegmentationTrainer
    from ultralytics.nn.tasks import SegmentationModel, torch_safe_load
    from ultralytics.utils import LOGGER, SETTINGS

    # Its switches are telemetry, experiment trackers and advertisements.
    SETTINGS.update({name: False for name, value in SETTINGS.items() if value is True})
    # Its own handler writes to stdout, where commands print JSON.
    LOGGER.handlers.clear()
    LOGGER.propagate = True

Photo = NDArray[np.uint8]
Example = tuple[Photo, Dish | None]

PRETRAINED_FILE = "yolov8n-seg.pt"
PRETRAINED_URL = f"https://github.com/ultralytics/assets/releases/download/v8.4.0/{PRETRAINED_FILE}"

_YAML = "yolov8n-seg.yaml"
_STRIDE = 32
_PADDING = 114  # the grey that Ultralytics' augmentation also fills with
_CONFIDENCE = 0.25  # Ultralytics' default for prediction
_BOX_SLACK = 0.01  # of the box, on each side: a box that is a little tight must not cut the dish
_EDGE_GRID = 1024  # the outline is traced at this many cells a side
_BATCH = 16
_RATE = 0.002
_RATE_FROM_PARENT = 0.0003  # one step at the full rate undoes much of what a parent knows

_RECIPE = {
    "batch": _BATCH,
    "nbs": _BATCH,  # a step for every batch: a lab has too few outlines to accumulate four
    "optimizer": "AdamW",
    "warmup_epochs": 1,
    "warmup_bias_lr": 0.0,
    "patience": 0,  # never stop early; the best epoch is kept
    "mask_ratio": 2,
    "mosaic": 0.0,  # it would teach that the edge of a neighbouring dish is a dish to find
    "close_mosaic": 0,
    "scale": 0.25,
    "translate": 0.05,
    "flipud": 0.5,
    "hsv_h": 0.5,  # agar and benches come in every hue
    "hsv_v": 0.5,
    "amp": False,  # its check downloads a model
    "deterministic": False,  # it would switch algorithms for the whole process
    "plots": False,
}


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
        return _find(self._network, _Letterbox.of(rgb, self._size))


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
    with _contained(), TemporaryDirectory(prefix="petri-segmenter-") as temporary:
        folder, seed = Path(temporary), seed % 2**31
        torch.manual_seed(seed)
        progress = _Progress.read(resume) if resume is not None else None
        if progress is None:
            if parent is not None:
                weights = _tensors(_network(parent))
            else:
                weights = _untrained() if start == "yaml" else _pretrained(weights_folder, folder)
            progress = _Progress(epochs_done=0, latest=weights, best=weights, best_score=0.0)
        if progress.epochs_done >= epochs:
            return progress.best

        _write_dataset(training, folder, size)
        checks = [(_Letterbox.of(rgb, size), dish) for rgb, dish in validation]
        rate = _RATE if parent is None else _RATE_FROM_PARENT
        overrides = {"epochs": epochs, "imgsz": size, "seed": seed, "lr0": rate}
        trainer = _Trainer(folder, overrides, progress, checks, on_checkpoint)
        trainer.run()
        return trainer.progress.best


def mask_iou(found: Dish | None, true: Dish | None) -> float:
    """Overlap over union. Where there is no dish, finding none scores 1."""
    if found is None or true is None:
        return float(found is true)
    # Stretching a photo changes no ratio of areas, so one grid serves every shape of photo.
    first, second = found.mask(512, 512), true.mask(512, 512)
    return int((first & second).sum()) / max(1, int((first | second).sum()))


@dataclass(frozen=True)
class _Letterbox:
    """A photo reduced and padded to the network's square, and the way back."""

    pixels: Photo
    corner: NDArray[np.float64]  # where the photo starts, as fractions of the square
    extent: NDArray[np.float64]  # its width and height, likewise

    @classmethod
    def of(cls, rgb: Photo, size: int) -> "_Letterbox":
        scale = size / max(rgb.shape[0], rgb.shape[1])
        height, width = max(1, round(rgb.shape[0] * scale)), max(1, round(rgb.shape[1] * scale))
        left, top = (size - width) // 2, (size - height) // 2
        pixels = np.full((size, size, 3), _PADDING, np.uint8)
        reduced = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
        pixels[top : top + height, left : left + width] = reduced
        return cls(pixels, np.array([left, top]) / size, np.array([width, height]) / size)

    def on_square(self, dish: Dish) -> NDArray[np.float64]:
        return np.clip(dish.outline * self.extent + self.corner, 0, 1)

    def on_photo(self, points: NDArray[np.float64]) -> Dish:
        return Dish(np.clip((points - self.corner) / self.extent, 0, 1).astype(np.float32))


@torch.inference_mode()
def _find(network: nn.Module, photo: _Letterbox) -> Dish | None:
    image = torch.from_numpy(photo.pixels).to(next(network.parameters()).device)
    (anchors, prototypes), _ = network(image.permute(2, 0, 1)[None] / 255)
    # Each anchor: box centre and size, confidence, then its mix of the prototype masks.
    best = anchors[0, :, anchors[0, 4].argmax()]
    if not best[4] >= _CONFIDENCE:
        return None
    logits = torch.einsum("p,phw->hw", best[5:], prototypes[0]).cpu().numpy()
    centre, extent = best[:4].reshape(2, 2).cpu().numpy() / len(photo.pixels)

    # Training says nothing about the mask outside the box, nor is there a dish on the padding.
    reach = extent * (0.5 + _BOX_SLACK)
    bounds = np.clip([centre - reach, centre + reach], photo.corner, photo.corner + photo.extent)
    (left, top), (right, bottom) = np.rint(bounds * _EDGE_GRID).astype(int)
    # Enlarging the logits, not the mask, places the edge between the mask's coarse cells.
    mask = (cv2.resize(logits, (_EDGE_GRID, _EDGE_GRID)) > 0).astype(np.uint8)
    # Ultralytics rounds its training masks outwards, by about one pixel of the network's input.
    across = 2 * round(_EDGE_GRID / len(photo.pixels)) + 1
    trim = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (across, across))
    inside = cv2.erode(mask, trim)[top:bottom, left:right]
    if not inside.any():
        return None
    contours, _ = cv2.findContours(
        inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
    )
    # Dishes are convex, so a dent is glare or writing.
    hull = cv2.convexHull(max(contours, key=cv2.contourArea)).reshape(-1, 2)
    return photo.on_photo((hull.astype(np.float64) + 0.5) / _EDGE_GRID) if len(hull) > 2 else None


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


def _write_dataset(examples: Iterable[Example], folder: Path, size: int) -> None:
    """Ultralytics' layout: a picture and a text file each, the file empty where no dish is."""
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    dishes = 0
    for index, (rgb, dish) in enumerate(examples):
        photo = _Letterbox.of(rgb, size)
        Image.fromarray(photo.pixels).save(folder / "images" / f"{index}.jpg", quality=95)
        row = "" if dish is None else "0 " + " ".join(map(str, photo.on_square(dish).flat))
        (folder / "labels" / f"{index}.txt").write_text(row)
        dishes += dish is not None
    if not dishes:
        raise PetriError("No training photo has a dish outlined. Add some with their outlines.")


@dataclass(frozen=True)
class _Progress:
    """A run so far. The optimiser is left out: its moments are back within a few steps."""

    epochs_done: int
    latest: dict[str, Tensor]
    best: dict[str, Tensor]
    best_score: float

    def write(self) -> bytes:
        return safetensors.torch.save(
            {"epochs_done": torch.tensor(self.epochs_done)}
            | {"best_score": torch.tensor(self.best_score)}
            | {f"latest.{name}": tensor for name, tensor in self.latest.items()}
            | {f"best.{name}": tensor.clone() for name, tensor in self.best.items()}
        )

    @classmethod
    def read(cls, checkpoint: bytes) -> "_Progress | None":
        try:
            saved = safetensors.torch.load(checkpoint)
            names = _network(None).state_dict()
            return cls(
                epochs_done=int(saved["epochs_done"]),
                latest={name: saved[f"latest.{name}"] for name in names},
                best={name: saved[f"best.{name}"] for name in names},
                best_score=float(saved["best_score"]),
            )
        except (safetensors.SafetensorError, KeyError):
            log.warning("The segmenter's checkpoint is damaged, so training starts again.")
            return None


class _Trainer(SegmentationTrainer):
    """Ultralytics' loop, loss and augmentation, with our weights, score and checkpoints."""

    ema: Any
    loss: Any

    def __init__(
        self,
        folder: Path,
        overrides: Mapping[str, float],
        progress: _Progress,
        checks: list[tuple[_Letterbox, Dish | None]],
        on_checkpoint: Callable[[bytes], None] | None,
    ) -> None:
        self.progress = progress
        self._images = str(folder / "images")
        self._checks = checks
        self._on_checkpoint = on_checkpoint
        threads = torch.get_num_threads()
        places = {"model": _YAML, "project": str(folder)}
        device = "" if torch.cuda.is_available() else "cpu"
        super().__init__(overrides={**_RECIPE, **overrides, **places, "device": device})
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
        scores = [mask_iou(_find(network, photo), dish) for photo, dish in self._checks]
        score = float(np.mean(scores)) if scores else 0.0
        if score >= self.progress.best_score:
            self.progress = _Progress(done, weights, weights, score)
        else:
            self.progress = _Progress(done, weights, self.progress.best, self.progress.best_score)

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
