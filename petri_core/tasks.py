"""The three things that models do. They share the registry, the gate and the reports."""

from dataclasses import dataclass
from typing import Literal, get_args

from petri_core.counting import starter

Task = Literal["classify", "dish", "count"]
TASKS: tuple[Task, ...] = get_args(Task)
# The first champions of the tasks that need no labels to start.
BUILT_IN = {"dish": "geometric-1", "count": starter.VERSION}


@dataclass(frozen=True)
class Metric:
    key: str
    """As the view `model_scores` has it."""
    name: str
    sign: int = 1
    """-1 where lower is better."""


METRICS = {
    "classify": Metric("macro_f1", "macro F1"),
    "dish": Metric("mask_iou", "mask IoU"),
    "count": Metric("mean_absolute_error", "mean absolute error", -1),
}
