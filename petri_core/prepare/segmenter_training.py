"""The segmenter's recipe, the files that it trains on, and its checkpoints."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from petri_core.errors import PetriError
from petri_core.prepare.dish import Dish
from petri_core.prepare.segmenter_outline import Letterbox, Photo

log = logging.getLogger(__name__)

Example = tuple[Photo, Dish | None]

_BATCH = 16
RATE = 0.002
RATE_FROM_PARENT = 0.0003  # one step at the full rate undoes much of what a parent knows

RECIPE = {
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


def write_dataset(examples: Iterable[Example], folder: Path, size: int) -> None:
    """Ultralytics' layout: a picture and a text file each, the file empty where no dish is."""
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    dishes = 0
    for index, (rgb, dish) in enumerate(examples):
        photo = Letterbox.of(rgb, size)
        Image.fromarray(photo.pixels).save(folder / "images" / f"{index}.jpg", quality=95)
        row = "" if dish is None else "0 " + " ".join(map(str, photo.on_square(dish).flat))
        (folder / "labels" / f"{index}.txt").write_text(row)
        dishes += dish is not None
    if not dishes:
        raise PetriError("No training photo has a dish outlined. Add some with their outlines.")


@dataclass(frozen=True)
class Checkpoint:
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
    def read(cls, checkpoint: bytes, names: Collection[str]) -> "Checkpoint | None":
        """`names` are those of the network's tensors."""
        try:
            saved = safetensors.torch.load(checkpoint)
            return cls(
                epochs_done=int(saved["epochs_done"]),
                latest={name: saved[f"latest.{name}"] for name in names},
                best={name: saved[f"best.{name}"] for name in names},
                best_score=float(saved["best_score"]),
            )
        except (safetensors.SafetensorError, KeyError):
            log.warning("The segmenter's checkpoint is damaged, so training starts again.")
            return None
