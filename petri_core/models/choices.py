"""The models that can be chosen by name. Imports no torch."""

from dataclasses import dataclass
from typing import Literal

from petri_core.models.blueprint import Blueprint
from petri_core.training.plan import FINE_TUNE, SCRATCH, Plan

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
CONVNEXT_SMALL = "convnext_small.fb_in1k"
SWIN_TINY = "swin_tiny_patch4_window7_224.ms_in1k"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A linear head on the cached features of a frozen backbone."""

    blueprint: Blueprint
    recipe: Literal["paper", "natural"] = "natural"
    pretrained: bool = True
    views: int = 1


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A network that goes through the trainer."""

    blueprint: Blueprint
    plan: Plan
    recipe: Literal["paper", "natural"] = "paper"
    pretrained: bool = True
    views: int = 8


@dataclass(frozen=True, kw_only=True)
class Svm:
    """An RBF-SVM on the features of another model's fine-tuned backbone."""

    base: str


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The mean of the night's other candidates."""


@dataclass(frozen=True, kw_only=True)
class Segmenter:
    """The YOLOv8n-seg dish finder."""

    start: Literal["pretrained", "yaml"]
    drawn_plates: int | None
    epochs: int | None
    size: int


@dataclass(frozen=True, kw_only=True)
class Density:
    """The counter that marks each colony's centre. It starts from the starter's weights."""

    steps: int | None


@dataclass(frozen=True, kw_only=True)
class Cardinality:
    """MicrobiaNet, which says how many colonies each segment holds."""

    epochs: int | None


Spec = Probe | Trained | Svm | Ensemble | Segmenter | Density | Cardinality

_CONVNEXT = Blueprint(architecture="convnext", backbone=CONVNEXT_SMALL, size=320)
_SWIN = Blueprint(architecture="swin", backbone=SWIN_TINY, size=320)
_DINOV2 = Blueprint(architecture="timm", backbone=DINOV2, size=224)

# Cheapest to score with first: a tie on validation goes to the earlier.
CLASSIFIERS: dict[str, Spec] = {
    "dinov2-probe": Probe(blueprint=_DINOV2),
    "dinov2-finetuned": Trained(blueprint=_DINOV2, plan=FINE_TUNE, recipe="natural"),
    "se-resnet50": Trained(
        blueprint=Blueprint(architecture="se-resnet50", size=320), plan=SCRATCH, pretrained=False
    ),
    "swin-tiny": Trained(blueprint=_SWIN, plan=FINE_TUNE),
    "swin-tiny-svm": Svm(base="swin-tiny"),
    "convnext-small": Trained(blueprint=_CONVNEXT, plan=FINE_TUNE),
    "convnext-small-svm": Svm(base="convnext-small"),
    "powerful-cnn": Trained(
        blueprint=Blueprint(architecture="powerful-cnn", size=320), plan=SCRATCH, pretrained=False
    ),
    "ensemble": Ensemble(),
}
WITHOUT_CARD = ["dinov2-probe"]
WITH_CARD = ["dinov2-probe", "dinov2-finetuned", "convnext-small"]
SEGMENTER = "yolov8n-seg"
COUNTERS = ["density", "microbianet"]
