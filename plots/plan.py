"""A plan as in the paper's Figure 1: spending in bars, and the threshold q(t) as a curve."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..models.over_time.plan import Plan
from .canvas import BLUE, GREY, ORANGE, draw, label_steps, panels

_MOST_PANELS = 4
_MOST_LINES = 6


@draw.register
def _(plan: Plan, figure: Figure) -> None:
    groups = len(plan.problem.all_groups)
    if plan.problem.scenarios:
        _draw_scenarios(plan, *panels(figure))
    elif groups > _MOST_PANELS:
        _draw_bars(panels(figure)[0], plan, slice(None))
    else:
        figure.set_figheight(max(figure.get_figheight(), 2.4 * groups))
        for number, ax in enumerate(panels(figure, rows=groups)):
            draw_schedule(plan, ax, number)
    figure.suptitle(plan.title, fontsize="medium", wrap=True)


def draw_schedule(plan: Plan, ax: Any, group: int = 0) -> None:
    """Draw one group's spending and thresholds. A filled circle marks the split step, t̂.

    Args:
        plan: A plan that has a decision.
        ax: The Matplotlib axes to draw on.
        group: The group's number, counted from 0.
    """
    _draw_bars(ax, plan, slice(group, group + 1))
    thresholds, name = plan.thresholds, plan.problem.all_groups[group].name
    if plan.problem.groups:
        ax.set_title(name, fontsize="medium", loc="left")
    if thresholds is None:
        return
    q = thresholds[name] if isinstance(thresholds, dict) else thresholds
    q = q[: plan.problem.all_groups[group].horizon]
    curve = ax.twinx()
    marker = "o" if len(q) <= 30 else None
    curve.plot(np.arange(1, len(q) + 1), q, color=ORANGE, marker=marker, markerfacecolor="white")
    if plan.split_step is not None and not plan.problem.groups:
        curve.plot(plan.split_step, q[plan.split_step - 1], "o", color=ORANGE, markersize=9)
    curve.set_ylabel("threshold q(t), in warnings", color=ORANGE)
    curve.set_ylim(bottom=-0.03 * max(q.max(), 1))
    curve.yaxis.set_major_locator(MaxNLocator(integer=True))
    curve.spines["top"].set_visible(False)


def _draw_bars(ax: Any, plan: Plan, groups: slice) -> None:
    """Some groups' spending, stacked by treatment."""
    spend = np.reshape(
        plan.totals("step", "group", "treatment")["spend"], plan.problem.treatment_costs.shape
    )
    spend = spend[:, groups].sum(axis=1)
    steps, below = np.arange(1, len(spend) + 1), spend.cumsum(axis=1) - spend
    names, width = plan.problem.decision.treatments, 0.8 if len(steps) <= 60 else 1
    for at, name in enumerate(names):
        color = None if names[1:] else BLUE
        ax.bar(steps, spend[:, at], width, bottom=below[:, at], color=color, label=f" {name}")
    if names[1:]:
        ax.legend(frameon=False)
    ax.set_ylabel("spend", color="black" if names[1:] else BLUE)
    label_steps(ax)


def _draw_scenarios(plan: Plan, ax: Any) -> None:
    """The shared schedule, and what each scenario would spend of it."""
    names, steps = plan.problem.decision.scenarios, np.arange(1, plan.problem.horizon + 1)
    ax.bar(steps, plan.spend, color=GREY, alpha=0.35, label="schedule")
    if len(names) <= _MOST_LINES:
        spends = np.reshape(plan.totals("scenario", "step")["spend"], (len(names), -1))
        for name, spend in zip(names, spends, strict=True):
            ax.plot(steps, spend, marker=".", label=f"spent if {name}")
    ax.set_ylabel("spend")
    ax.legend(frameon=False)
    label_steps(ax)
