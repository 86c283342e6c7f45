from dataclasses import replace

import pytest

from forestall.models import BetaPrior, OverTimeAllocation, Ramp, Rule, StepCap, StepFloor
from forestall.solvers import Settings, solve
from forestall.solvers.over_time import warm

PROBLEM = OverTimeAllocation(prior=BetaPrior(0.5, 4), horizon=5, budget=0.5)
RULES = [
    [StepCap(0.01)],
    [Ramp(0.002, 0.004), StepFloor(0.001)],
    [StepCap(0.005, penalty=0.3)],
    [Rule(lambda view: view.spend.at(1) == 0.02, penalty=0.1)],
]


@pytest.mark.parametrize("ranked", [True, False])
@pytest.mark.parametrize("rules", RULES)
def test_each_plan_is_that_of_solve_with_no_help_from_it(rules, ranked, monkeypatch):
    problem = replace(PROBLEM, constraints=rules, ranked=ranked)
    monkeypatch.delattr(warm, "solve_with")
    starts = warm.WarmStarts(Settings())
    for budget in (0.5, 0.001, 0.03):
        found, wanted = (how(replace(problem, budget=budget)) for how in (starts.solve, solve))
        assert found.status == wanted.status
        assert (found.objective or 0) == pytest.approx(wanted.objective or 0, rel=1e-7)


def test_a_problem_with_other_terms_is_still_solved_rightly():
    starts = warm.WarmStarts(Settings())
    for weight in (1, 7):
        changed = replace(PROBLEM, constraints=[lambda view, w=weight: w * view.spend <= 0.01])
        assert starts.solve(changed).objective == pytest.approx(solve(changed).objective, rel=1e-7)
