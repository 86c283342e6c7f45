"""The cookbook's recipes against the same models with hand-written big-Ms, variables and tangents.

Each figure is the median CPU time of `solve`, building and recheck included, with the two forms
taken in turn.
"""

from dataclasses import replace
from statistics import median
from time import process_time

import numpy as np
from page import figure, parser_for, publish, table

from forestall.models import (
    BetaPrior,
    Group,
    LearningTargeting,
    OverTimeAllocation,
    Scenario,
    implies,
)
from forestall.solvers import solve

REPEATS = 21
TANGENTS = 1500  # over three decades, which brings a fixed grid to within 1e-6 of the optimum


def never_twice(view, by_hand):
    on = view.binary("on", view.steps)
    yield view.spend <= view.budget * on if by_hand else implies(1 - on, view.spend <= 0)
    yield on[1:] + on[:-1] <= 1


def up_time(view, by_hand):
    on = view.binary("on", view.steps)
    if by_hand:
        yield from (view.treated >= 20 * on, view.treated <= view.budget * on)
    else:
        yield from (implies(on, view.treated >= 20), implies(1 - on, view.treated <= 0))
    for later in (1, 2, 3):
        yield on[later:] >= on.diff(prepend=0)[:-later]


def open_sites(view, by_hand):
    opened, treated = view.binary("opened", view.groups), view.by_group.treated
    view.charge(10 * opened.sum())
    yield treated <= view.budget * opened if by_hand else implies(1 - opened, treated <= 0)


def smooth(view, by_hand):
    if not by_hand:
        return abs(view.spend.diff()).sum() <= 25
    change = view.variable("change", view.horizon - 1)
    return change >= view.spend.diff(), change >= -view.spend.diff(), change.sum() <= 25


def chance(view, by_hand):
    safe, failures = view.binary("safe", view.scenarios), view.by("scenario", "step").failures
    yield failures <= 28 + 1000 * (1 - safe) if by_hand else implies(safe, failures <= 28)
    yield safe.mean() >= 0.75


def nash(view, by_hand):
    benefit = view.by_group.benefit
    if not by_hand:
        return np.log(benefit).sum()
    height, points = view.variable("height", view.groups), np.geomspace(0.15, 150, TANGENTS)
    yield height[:, None] <= np.log(points) - 1 + benefit[:, None] / points
    return height.sum()


def worse_outcome(view, by_hand):
    first, second = view.variance(), view.variance(a0="other", a1=0.3)
    if not by_hand:
        return np.maximum(first, second)
    worst = view.variable("worst")
    yield from (first <= worst, second <= worst)
    return worst


def cases(horizon, sites, people):
    """Each recipe, the problem that it is tried on, and whether it is the objective."""
    term = OverTimeAllocation(prior=BetaPrior(0.5, 12), horizon=horizon, size=1000, budget=150)
    groups = [Group(f"site {n}", 1000 / sites, BetaPrior(0.5, 8 + n)) for n in range(sites)]
    grouped = replace(term, size=None, groups=groups)
    priors = [Scenario(f"beta {b}", BetaPrior(0.5, b)) for b in range(6, 38, 4)]
    risk = np.linspace(0.05, 0.95, people)
    data = {"risk": risk, "other": 0.4 * (1 - risk)}
    trial = LearningTargeting(data=data, utility="risk", budget=0.4, utility_share=0.7)
    yield from ((never_twice, term, False), (up_time, term, False), (smooth, term, False))
    yield from ((open_sites, grouped, False), (nash, grouped, True))
    yield from ((chance, replace(term, scenarios=priors), False), (worse_outcome, trial, True))


def timed(recipe, problem, is_objective, by_hand):
    def rule(view):
        return recipe(view, by_hand)

    began = process_time()
    result = solve(
        replace(problem, **{"objective": rule} if is_objective else {"constraints": [rule]})
    )
    return process_time() - began, result


def row(small, large):
    """At each size, the times of the recipe and of the model by hand; then their difference."""
    cells = [f"`{small[0].__name__}`"]
    for case in small, large:
        runs = [[timed(*case, by_hand) for by_hand in (False, True)] for _ in range(REPEATS)]
        cells += [figure(1000 * median(run[side][0] for run in runs)) for side in (0, 1)]
        (_, own), (_, by_hand) = runs[0]
        assert own.status == "optimal", own
    return [*cells, f"{abs(by_hand.objective / own.objective - 1):.0e}"]


def main():
    args = parser_for(__doc__).parse_args()
    heading = ["Recipe", "Small, ms", "By hand", "Large, ms", "By hand", "Objectives differ by"]
    figures = table(heading, map(row, cases(8, 3, 200), cases(20, 10, 20_000)))
    if args.write:
        publish("recipes", figures)


if __name__ == "__main__":
    main()
