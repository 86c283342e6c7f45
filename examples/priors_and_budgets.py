"""How the prior and the budget move the best time to act.

These are the effects that Figures 1 and 2 of "The Hidden Cost of Waiting for Accurate Predictions"
show. Its text does not give their parameters, so this is no reproduction of them.

    python examples/priors_and_budgets.py [FOLDER]
"""

from argparse import ArgumentParser
from pathlib import Path

from matplotlib.figure import Figure

from forestall.models import BetaPrior, OverTimeAllocation
from forestall.plots import draw_schedule
from forestall.plots.canvas import panels
from forestall.solvers import solve

HORIZON = 8
FIGURES = {
    "priors": (
        "With more people near zero risk, more of the budget waits",
        [(BetaPrior(1, 8), 0.1), (BetaPrior(1, 30), 0.1), (BetaPrior(0.2, 8), 0.1)],
    ),
    "budgets": (
        "Only a small budget is worth holding back",
        [(BetaPrior(1, 8), 0.1), (BetaPrior(1, 8), 0.01), (BetaPrior(1, 8), 0.002)],
    ),
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (effect, cases) in FIGURES.items():
        figure = Figure(figsize=(11, 3.4), dpi=130, layout="constrained")
        figure.suptitle(f"{effect} (prior at step 0)")
        for ax, (prior, budget) in zip(panels(figure, columns=3), cases, strict=True):
            plan = solve(OverTimeAllocation(prior=prior, horizon=HORIZON, budget=budget))
            label = f"Beta({prior.alpha:g}, {prior.beta:g}), budget {budget:g}"
            draw_schedule(plan, ax)
            ax.set_title(label, fontsize="medium")
            print(
                f"{label}: mean step of spending {plan.spend @ range(1, HORIZON + 1) / budget:.2f}"
            )
        figure.savefig(folder / f"{name}.png")


if __name__ == "__main__":
    parser = ArgumentParser(description="Draw priors.png and budgets.png.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="where to put them")
    main(parser.parse_args().folder)
