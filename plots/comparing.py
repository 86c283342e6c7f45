"""Several results side by side: plans, solvers' answers, and the cost of each constraint."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..base.errors import InputError
from ..models.over_time.plan import Plan
from ..solvers import Comparison, ConstraintCosts
from .canvas import BLUE, RED, draw, label_steps, panels


@draw.register(list)
@draw.register(tuple)
def _listed_plans(plans: Any, figure: Figure) -> None:
    _named_plans({f"plan {number}": plan for number, plan in enumerate(plans, 1)}, figure)


@draw.register(Mapping)
def _named_plans(plans: Any, figure: Figure) -> None:
    if not plans or not all(isinstance(plan, Plan) for plan in plans.values()):
        raise InputError("to compare, give over-time plans: a list, or a dict of them by name.")
    (ax,) = panels(figure)
    for at, (name, plan) in enumerate(plans.items()):
        steps, label = np.arange(1, len(plan.spend) + 1), f" {name}: objective {plan.objective:.4g}"
        if len(steps) * len(plans) <= 60:
            width = 0.8 / len(plans)
            ax.bar(steps - 0.4 + (at + 0.5) * width, plan.spend, width, label=label)
        else:
            ax.step(steps, plan.spend, where="mid", label=label)
    ax.set_ylabel("spend")
    ax.legend(frameon=False)
    label_steps(ax)


@draw.register
def _solvers(comparison: Comparison, figure: Figure) -> None:
    (ax,) = panels(figure)
    results = comparison.results
    seconds = [result.build_seconds + result.solve_seconds for result in results]
    colors = [BLUE if result.status == "optimal" else RED for result in results]
    bars = ax.barh([result.solver for result in results], seconds, color=colors)
    values = ("" if r.objective is None else f", {r.objective:.7g}" for r in results)
    ax.bar_label(bars, [f" {r.status}{v}" for r, v in zip(results, values, strict=True)])
    ax.set(xlabel="seconds", xlim=(0, 1.5 * max(seconds) or 1))
    ax.invert_yaxis()
    figure.suptitle(comparison.title, fontsize="medium", wrap=True)


@draw.register
def _costs(costs: ConstraintCosts, figure: Figure) -> None:
    (ax,) = panels(figure)
    known = costs.costs
    bars = ax.barh(list(known), [cost or 0.0 for cost in known.values()], color=BLUE)
    ax.bar_label(bars, [" not known" if c is None else f" {c:.4g}" for c in known.values()])
    ax.set_xlabel("how much better the objective is without it")
    ax.margins(x=0.15)
    ax.invert_yaxis()
    figure.suptitle(costs.title, fontsize="medium", wrap=True)
