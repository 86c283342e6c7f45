"""The budget curve above its slope, the marginal value of budget."""

import numpy as np
from matplotlib.figure import Figure

from ..studies.budget.curve import BudgetCurve
from .canvas import BLUE, ORANGE, draw, panels


@draw.register
def _(curve: BudgetCurve, figure: Figure) -> None:
    axes = panels(figure, rows=1 + curve.traced)
    budgets, own = curve.budgets, curve.problem.budget
    # Nothing is known between samples, so no line joins them.
    style = "o" if not curve.traced else ".-" if len(budgets) <= 60 else "-"
    axes[0].plot(budgets, curve.utilities, style, color=BLUE)
    axes[0].set_ylabel("optimal utility")
    axes[0].set_title(curve.title + " (sampled)" * (not curve.traced), fontsize="medium")
    if own <= budgets[-1] and np.isfinite(curve.utility(own)):
        axes[0].plot(own, curve.utility(own), "o", color=ORANGE, label="this instance's budget")
        axes[0].legend(loc="lower right", frameon=False)
    if curve.traced:
        figure.set_figheight(max(figure.get_figheight(), 5.2))
        axes[1].sharex(axes[0])
        axes[1].step(budgets, np.r_[curve.marginals[:-1], curve.marginals[-2:][0]], where="post")
        axes[1].set_ylabel("marginal value of budget")
        axes[1].set_ylim(bottom=0)
    axes[-1].set_xlabel("budget")
