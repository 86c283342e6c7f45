"""Optima computed elsewhere: in rational arithmetic, from closed forms, or by a tight LP."""

import numpy as np
import pytest
from scipy import stats

from forestall.models import (
    BetaPrior,
    Eligibility,
    MaxRounds,
    MixturePrior,
    OverTimeAllocation,
    Signal,
    StepCap,
)
from forestall.solvers import solve

TOLERANCE = {"dp": 1e-9, "enumeration": 1e-9, "milp": 1e-6, "milp-full": 1e-6}
DROPOUT = BetaPrior(0.028, 0.35)

# alpha, beta, horizon, budget, prior_step, objective
PLAIN = [
    (0.028, 0.35, 5, 0.05, 0, 0.02137212805038341),
    (0.028, 0.35, 5, 0.1, 0, 0.022669389725121933),
    (0.028, 0.35, 5, 0.2, 0, 0.02526391307459898),
    (0.028, 0.35, 5, 0.05, 1, 0.04616214982706489),
    (0.028, 0.35, 12, 0.05, 0, 0.0327142798818314),
    (1, 1, 5, 0.1, 0, 0.08571428571428572),
    (1, 1, 5, 0.6, 0, 0.44313725490196076),
    (1, 5, 10, 0.02, 0, 0.017543511786737166),
    (0.5, 20, 12, 0.1, 0, 0.036828234571141816),
    (0.5, 20, 52, 0.1, 0, 0.08113961840332068),
    (0.1, 200, 30, 0.0001, 0, 1.947923519274522e-05),
    (2, 3, 4, 1.5, 0, 0.6428571428571429),
    (2, 3, 4, 0, 0, 0.0),
    (1, 8, 1, 0.1, 0, 0.0),
    (1, 2, 4, 0.25, 0, 0.17857142857142858),
]


def assert_solves(problem, solver, objective):
    plan = solve(problem, solver)
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(objective, rel=TOLERANCE[solver], abs=0)
    assert plan.spend.sum() <= problem.budget * (1 + 1e-12)


@pytest.mark.parametrize(
    ("solver", "case"),
    [(s, case) for case in PLAIN for s in TOLERANCE if case[2] <= 12 or s in ("dp", "milp")],
)
def test_plain(solver, case):
    alpha, beta, horizon, budget, prior_step, objective = case
    problem = OverTimeAllocation(
        prior=BetaPrior(alpha, beta), horizon=horizon, budget=budget, prior_step=prior_step
    )
    assert_solves(problem, solver, objective)


@pytest.mark.parametrize("case", PLAIN)
@pytest.mark.parametrize("make", [stats.beta, lambda a, b: MixturePrior([BetaPrior(a, b)] * 2)])
def test_quadrature_reaches_the_closed_form(make, case):
    alpha, beta, horizon, budget, prior_step, objective = case
    problem = OverTimeAllocation(
        prior=make(alpha, beta), horizon=horizon, budget=budget, prior_step=prior_step
    )
    assert_solves(problem, "dp", objective)


@pytest.mark.parametrize("solver", TOLERANCE)
@pytest.mark.parametrize(
    ("prior", "budget", "change", "objective"),
    [
        (BetaPrior(2, 9), 0.1, {"signal": Signal(noise=0.1, exponent=3)}, 0.0627380070669197),
        (DROPOUT, 0.02, {"utility": Eligibility(0.5)}, 0.008382195189503599),
        (DROPOUT, 0.02, {"signal": Signal(function=np.sqrt)}, 0.012200914189932695),
        (DROPOUT, 0.02, {"signal": Signal(power=0.5)}, 0.012200914189932695),
    ],
)
def test_noise_and_hard_integrals(solver, prior, budget, change, objective):
    problem = OverTimeAllocation(prior=prior, horizon=6, budget=budget, **change)
    assert_solves(problem, solver, objective)


@pytest.mark.parametrize("solver", ["milp", "milp-full"])
@pytest.mark.parametrize(
    ("horizon", "constraint", "objective"),
    [
        (24, StepCap(0.00625), 0.04736615891573219),
        (12, MaxRounds(1), 0.027603304734763467),
        (12, MaxRounds(2), 0.032525700265005265),
        (12, MaxRounds(3), 0.0346221209594117),
    ],
)
def test_constrained(solver, horizon, constraint, objective):
    problem = OverTimeAllocation(
        prior=BetaPrior(0.5, 20), horizon=horizon, budget=0.1, constraints=[constraint]
    )
    assert_solves(problem, solver, objective)
