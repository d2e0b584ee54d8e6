"""The scores of champions and challengers over the nights."""

import numpy as np
from matplotlib.ticker import MaxNLocator
from sqlalchemy import select

from petri_core.reports.page.blocks import Figure, Plot, Plots
from petri_core.reports.page.facts import Night
from petri_core.reports.page.plots import BLUE, GREY, ORANGE, chart, finished
from petri_core.storage.tables import Decision
from petri_core.tasks import METRICS
from petri_core.text import counted

NIGHTS = 90


def history_plot(night: Night, kind: str = "svg") -> Plot | None:
    gated = select(Decision).where(Decision.task == night.task, Decision.comparison.is_not(None))
    with night.lab.db.reading() as session:
        decisions = session.scalars(gated.order_by(Decision.id.desc()).limit(NIGHTS)).all()[::-1]
    if len(decisions) < 2:
        return None
    ours, theirs = (
        np.array([decision.numbers.get(who, np.nan) for decision in decisions])
        for who in ("challenger", "champion")
    )
    won = np.array([decision.action == "promoted" for decision in decisions])
    x, in_use, metric = np.arange(len(won)), np.where(won, ours, theirs), METRICS[night.task].name
    days = [f"{d.decided_at.astimezone(night.lab.settings.zone()):%d %b}" for d in decisions]
    with chart("Retrains", metric[0].upper() + metric[1:]) as axes:
        axes.plot(x, in_use, ".-", color=GREY, label="Model in use")
        for rows, mark, colour, name in (
            (won, "*", BLUE, "Challenger, promoted"),
            (~won, "x", ORANGE, "Challenger, not promoted"),
        ):
            if rows.any():
                axes.plot(
                    x[rows], ours[rows], mark, ms=11 - 4 * (mark == "x"), c=colour, label=name
                )
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.xaxis.set_major_formatter(lambda at, _: days[int(at)] if at in x else "")
        last = "" if np.isnan(in_use[-1]) else f" The model in use is now at {in_use[-1]:.3f}."
        alt = f"The {metric} of {len(won)} retrains, with {counted(won.sum(), 'promotion')}.{last}"
        return finished(axes, alt, kind)


def history(night: Night) -> Figure:
    if not (plot := history_plot(night)):
        return Figure("This appears once two retrains have had a challenger to judge.")
    return Figure(
        "Each retrain that had a challenger, on that night's held-out plates. Those grow as you "
        "label, so the line can move the wrong way when harder plates arrive, with the same model.",
        [Plots([plot])],
    )
