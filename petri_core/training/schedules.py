"""Learning rates as a pure function of how far the run has come. Imports no torch."""

import math

from petri_core.training.plan import Regime

FIRST_RESTART = 60
"""In epochs. Each later cycle is twice as long as the one before."""


def learning_rate(plan: Regime, peak: float, epoch: float) -> float:
    """The rate of a group with this peak, after `epoch` epochs, which need not be whole."""
    if plan.schedule == "constant":
        return peak
    if plan.schedule == "warm-restarts":
        # A plan that ends before the first restart still gets to the bottom of its cosine.
        cycle = min(FIRST_RESTART, plan.epochs)
        while epoch >= cycle:
            epoch, cycle = epoch - cycle, cycle * 2
        return _cosine(peak, plan.final_rate, epoch / cycle)
    rising = warm_up_epochs(plan)
    if epoch < rising:
        return peak * epoch / rising
    return _cosine(peak, plan.final_rate, (epoch - rising) / (plan.epochs - rising))


def warm_up_epochs(plan: Regime) -> float:
    return plan.warm_up * plan.epochs if plan.schedule == "warm-up-cosine" else 0.0


def _cosine(peak: float, final: float, done: float) -> float:
    final = min(final, peak)
    return final + (peak - final) * (1 + math.cos(math.pi * done)) / 2
