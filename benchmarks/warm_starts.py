"""One limit swept over 200 values: forestall, against the same LP kept in highspy.

highspy changes one right side and solves from its last basis, with no recheck. Each of forestall's
points is a whole problem, whose rows are written and whose answer is rechecked.
"""

from time import process_time

import highspy
import numpy as np
from page import figure, parser_for, publish, table
from untuned_rival import Allocation

from forestall.instances import variant
from forestall.models import BetaPrior, Group, OverTimeAllocation, StepCap
from forestall.solvers import solve
from forestall.studies import sweep

POINTS, REPEATS, HORIZON = 200, 3, 52


def capped(groups, seed):
    random = np.random.default_rng(seed)
    cohorts = [
        Group(
            f"g{n}",
            int(random.integers(200, 1200)),
            BetaPrior(*random.uniform([0.3, 20], [0.9, 60])),
        )
        for n in range(groups)
    ]
    budget = 0.15 * sum(cohort.size for cohort in cohorts)
    return OverTimeAllocation(
        groups=cohorts, horizon=HORIZON, budget=budget, constraints=[StepCap(budget / 15)]
    )


def by_sweep(problem, path, values):
    return sweep(problem, {path: values}).objectives


def from_nothing(problem, path, values):
    return [solve(variant(problem, {path: value})).objective for value in values]


def by_highspy(problem, path, values):
    """Right sides are linear in the swept value, so two builds give them all."""
    highspy.Highs.resetGlobalScheduler(True)
    unit = min(1.0, problem.program.unit / 1000)
    highs, other = (Allocation(variant(problem, {path: v})).to_highs(unit) for v in values[[0, -1]])
    first, last = (np.array(own.getLp().row_upper_) for own in (highs, other))
    rows, objectives = np.flatnonzero(first != last), []
    for limits in np.linspace(first[rows], last[rows], len(values)):
        highs.changeRowsBounds(len(rows), rows, np.full(len(rows), -np.inf), limits)
        highs.run()
        objectives.append(unit * highs.getObjectiveValue())
    return objectives


def timed(how, repeats, *arguments):
    seconds = []
    for _ in range(repeats):
        began, objectives = process_time(), how(*arguments)
        seconds.append(process_time() - began)
    return min(seconds), objectives


def rows(seed):
    for groups in 1, 10:
        problem = capped(groups, seed)
        for path, middle in ("budget", problem.budget), ("step-cap.limit", problem.budget / 15):
            case = problem, path, middle * np.linspace(0.5, 1.5, POINTS)
            cold, wanted = timed(from_nothing, 1, *case)
            (warm, found), (theirs, also) = (
                timed(f, REPEATS, *case) for f in (by_sweep, by_highspy)
            )
            np.testing.assert_allclose([found, also], [wanted, wanted], rtol=1e-6)
            yield groups, f"`{path}`", *map(figure, (warm, cold, theirs))


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    heading = ["Groups", "Limit", "`sweep`, s", "`solve` with no start, s", "Warm highspy, s"]
    text = table(heading, rows(args.seed))
    if args.write:
        publish("warm_starts", text)
