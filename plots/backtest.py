"""What each policy of a backtest prevented, beside what it promised."""

import numpy as np
from matplotlib.figure import Figure

from ..fieldwork.backtesting.report import Backtest
from .canvas import BLUE, GREY, ORANGE, draw, panels

_MOST_PANELS = 4


@draw.register
def _backtest(result: Backtest, figure: Figure) -> None:
    """A panel for each budget, or for some that are evenly spread among many."""
    budgets = list(result.timings)
    budgets = budgets[:: int(np.ceil(len(budgets) / _MOST_PANELS))]
    names = [policy.replace("_", " ") for policy in result.policies]
    for ax, budget in zip(panels(figure, 1, len(budgets)), budgets, strict=True):
        runs = [run for run in result.replays if run.budget == budget]
        ax.barh(names, [run.prevented.sum() for run in runs], color=BLUE, label="prevented")
        lows, highs = zip(*(result.interval(run.policy, budget) for run in runs), strict=True)
        ax.hlines(names, lows, highs, color=GREY, label="95% interval")
        promises = [np.nan if run.promised is None else run.promised for run in runs]
        ax.plot(promises, names, "D", color=ORANGE, label="promised")
        ax.set(title=f"budget {100 * budget:.3g}%", xlabel="failures")
        ax.tick_params(labelleft=budget == budgets[0])
        ax.invert_yaxis()
    handles = ax.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(result.title)
