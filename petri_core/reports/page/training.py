"""How a model's training went: its curves, and the size of its filters."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from safetensors.numpy import load

from petri_core.models.bundle import Bundle
from petri_core.reports.page.blocks import Figure, Plot, Plots
from petri_core.reports.page.facts import in_order
from petri_core.reports.page.plots import BLUE, COLOURS, DASHES, GREY, ORANGE, chart, finished
from petri_core.training.progress import MACRO_F1

# The layers that the classification paper draws, one in each stage.
PAPER_LAYERS = (
    r"trunk\.(4|7|10|13)\.residual\.2\.weight",
    r"trunk\.layer\d\.0\.conv3\.weight",
    r".*\.stages\.\d\.blocks\.0\.conv_dw\.weight",
    r".*\.layers\.\d\.blocks\.0\.attn\.qkv\.weight",
)
# For other backbones, the first of these that fits, at four depths.
OTHER_LAYERS = (r".*\.attn\.qkv\.weight", r".*conv.*\.weight", r".*\.weight")
STAGES = 4


def curves(bundle: Bundle) -> Figure:
    training, members = bundle.manifest.training, bundle.manifest.members
    if not (history := training.get("history")):
        if len(members) > 1:
            return Figure("None: an ensemble is not trained. It averages other candidates.")
        if members:
            return Figure("None: this kind of model is fitted in one step, not in rounds.")
        return Figure("None: this model keeps no record of its rounds of training.")
    best = training.get("best_epoch")
    losses = {"training_loss": "Training", "validation_loss": "Validation"}
    plots = [_curve(history, losses, "Loss (lower is better)", best)]
    score = f"Validation {training.get('score_name', MACRO_F1)}"
    plots.append(
        _curve(history, {"score" if "score" in history[0] else "macro_f1": score}, score, best)
    )
    return Figure(
        "Loss is how wrong the model is, after each round through the training plates. It should "
        "fall and level off. If it rises on validation plates, the model has begun to learn by "
        "heart; the dotted line marks the round that was kept.",
        [Plots([plot for plot in plots if plot])],
    )


def _curve(
    history: Sequence[Mapping[str, Any]], names: Mapping[str, str], axis: str, best: int | None
) -> Plot | None:
    lines = {
        name: [epoch[key] for epoch in history]
        for key, name in names.items()
        if all(epoch.get(key) is not None for epoch in history)
    }
    if not lines:
        return None
    with chart("Round of training (epoch)", axis) as axes:
        for (name, values), style, colour in zip(
            lines.items(), ("o-", "s--"), (BLUE, ORANGE), strict=False
        ):
            size = 3 * (len(values) <= 60)
            axes.plot(range(1, len(values) + 1), values, style, ms=size, color=colour, label=name)
        if best:
            axes.axvline(best, linestyle=":", color=GREY, label="Round kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ends = (f"{name} from {v[0]:.3g} to {v[-1]:.3g}" for name, v in lines.items())
        return finished(axes, f"{axis} over {len(history)} rounds: {', '.join(ends)}.")


def filter_norms(bundle: Bundle) -> Figure:
    member, *others = bundle.manifest.members
    if others:
        return Figure("None: an ensemble has no filters but those of its members.")
    norms = stage_norms(load(bundle.read(member.encoding.weights)))
    with chart("Filters, from the weakest to the strongest (%)", "Strength (L2 norm)") as axes:
        for stage, values in enumerate(norms):
            shares = np.linspace(0, 100, 101)
            style = DASHES[stage % len(DASHES)]
            line = np.percentile(values, shares)
            axes.plot(shares, line, style, color=COLOURS[stage], label=f"Stage {stage + 1}")
        axes.set_ylim(bottom=0)
        means = ", ".join(f"{values.mean():.2f}" for values in norms)
        plot = finished(axes, f"The mean strength of the filters, stage by stage: {means}.")
    frozen = " This backbone is frozen, so they are as it came." if member.encoding.frozen else ""
    return Figure(
        "The strength of the pattern detectors in one layer of each stage, from fine detail "
        f"(stage 1) to whole shapes. A line that lies at zero means dead filters.{frozen}",
        [Plots([plot])],
    )


def stage_norms(weights: Mapping[str, Any]) -> list[Any]:
    """For each stage, the L2 norm of each filter of one layer."""
    names = in_order(name for name, tensor in weights.items() if tensor.ndim > 1)
    matches = (
        [name for name in names if re.fullmatch(pattern, name)]
        for pattern in (*PAPER_LAYERS, *OTHER_LAYERS)
    )
    layers = next(filter(None, matches))
    firsts = [part[0] for part in np.array_split(np.array(layers), STAGES) if len(part)]
    return [
        np.linalg.norm(weights[name].reshape(len(weights[name]), -1), axis=1) for name in firsts
    ]
