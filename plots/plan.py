"""A plan as in the paper's Figure 1: spending in bars, and the threshold q(t) as a curve."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..models.over_time.plan import Plan
from .canvas import BLUE, ORANGE, draw, panels


@draw.register
def _(plan: Plan, figure: Figure) -> None:
    spend = plan.by_step_and_group("spend")
    if spend.shape[1] > 4:  # too many groups for a panel each
        (ax,) = panels(figure)
        _draw_bars(ax, spend.sum(axis=1))
    else:
        figure.set_figheight(max(figure.get_figheight(), 2.4 * spend.shape[1]))
        for number, ax in enumerate(panels(figure, rows=spend.shape[1])):
            draw_schedule(plan, ax, number)
    figure.suptitle(plan.title, fontsize="medium")


def draw_schedule(plan: Plan, ax: Any, group: int = 0) -> None:
    """One group's spending and thresholds on your own axes. A filled circle marks t̂."""
    _draw_bars(ax, plan.by_step_and_group("spend")[:, group])
    thresholds, name = plan.thresholds, plan.problem.all_groups[group].name
    if plan.problem.groups:
        ax.set_title(name, fontsize="medium", loc="left")
    if thresholds is None:
        return
    q = thresholds[name] if isinstance(thresholds, dict) else thresholds
    curve = ax.twinx()
    marker = "o" if len(q) <= 30 else None
    curve.plot(np.arange(1, len(q) + 1), q, color=ORANGE, marker=marker, markerfacecolor="white")
    if plan.split_step is not None and not plan.problem.groups:
        curve.plot(plan.split_step, q[plan.split_step - 1], "o", color=ORANGE, markersize=9)
    curve.set_ylabel("threshold q(t), in warnings", color=ORANGE)
    curve.set_ylim(bottom=-0.03 * max(q.max(), 1))
    curve.yaxis.set_major_locator(MaxNLocator(integer=True))
    curve.spines["top"].set_visible(False)


def _draw_bars(ax: Any, spend: np.ndarray) -> None:
    ax.bar(np.arange(1, len(spend) + 1), spend, color=BLUE, width=0.8 if len(spend) <= 60 else 1)
    ax.set_xlabel("step")
    ax.set_ylabel("spend", color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
