"""The counting paper's six class activation maps by name, and other defaults. Imports no torch."""

from dataclasses import dataclass
from typing import Literal

MapName = Literal["grad-cam", "grad-cam++", "hirescam", "xgrad-cam", "eigen-cam", "eigengrad-cam"]
MapChoice = Literal[MapName, "all"]


@dataclass(frozen=True)
class Method:
    title: str
    library_class: str
    """Its name in `pytorch_grad_cam`."""


METHODS: dict[MapName, Method] = {
    "grad-cam": Method("Grad-CAM", "GradCAM"),
    "grad-cam++": Method("Grad-CAM++", "GradCAMPlusPlus"),
    "hirescam": Method("HiResCAM", "HiResCAM"),
    "xgrad-cam": Method("XGrad-CAM", "XGradCAM"),
    "eigen-cam": Method("Eigen-CAM", "EigenCAM"),
    "eigengrad-cam": Method("EigenGrad-CAM", "EigenGradCAM"),
}
# The one that finds a known patch for every kind of model; see benchmarks/explain.py.
DEFAULT_MAP: MapName = "hirescam"
STAGES = 4
SIMILAR = 6
KERNEL_STEPS = 512


def chosen(choice: MapChoice) -> list[MapName]:
    return list(METHODS) if choice == "all" else [choice]
