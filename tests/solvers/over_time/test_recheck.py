"""Answers that once came out wrong, and the guards that now stop their kind."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, permutations

import numpy as np
import pytest

from forestall.instances import load
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Blackout,
    Group,
    InputError,
    MaxRounds,
    OverTimeAllocation,
    Refusal,
    Scenario,
    ScipyPrior,
    SetupCost,
    StepCap,
    StepFloor,
    WholeTreatments,
)
from forestall.models.over_time import passes
from forestall.solvers import Answer, constraint_costs, least_budget, solve

BASE = OverTimeAllocation(prior=BetaPrior(1, 3), horizon=4, budget=0.3)


def band(view):
    x = np.array([5, 1, 1, 1]) @ view.spend
    yield x >= 0.05
    yield x <= 0.2


@pytest.mark.parametrize("solver", ["milp", "columns"])
def test_an_expression_may_be_used_twice(solver):
    plan = solve(replace(BASE, constraints=[band]), solver)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(0.089683, abs=5e-7))
    assert np.array([5, 1, 1, 1]) @ plan.spend == pytest.approx(0.2)


@pytest.mark.parametrize("floor", [False, True])
def test_rows_that_disagree_with_plain_numbers_give_no_verdict(floor):
    runs = count(1)

    def drifting(view):
        limit = 0.01 * next(runs)
        yield view.spend >= 100 * limit if floor else view.spend <= limit

    plan = solve(replace(BASE, constraints=[drifting]))
    assert (plan.status, plan.policy) == ("inaccurate", None)
    assert "'drifting'" in plan.message


def test_a_plan_that_breaks_a_constraint_is_withheld():
    everyone = np.ones(BASE.lattice.size)
    for outcome, status in ("finished", "inaccurate"), ("time_limit", "time_limit"):
        plan = solve(BASE, lambda *_, outcome=outcome: Answer(everyone, outcome=outcome))
        assert (plan.status, plan.policy, plan.objective) == (status, None, None)


def test_a_time_limit_never_returns_a_plan_that_breaks_parity():
    priors = [(700, 0.5, 20), (450, 0.3, 6), (330, 1, 50)]
    groups = [Group(str(size), size, BetaPrior(a, b)) for size, a, b in priors]
    rules = [WholeTreatments(), BenefitParity(1e-4)]
    problem = OverTimeAllocation(groups=groups, horizon=12, budget=150, constraints=rules)
    plan = solve(problem, "milp", time_limit=1)
    assert plan.status in ("time_limit", "optimal") and plan.objective <= plan.bound
    assert np.ptp(plan.totals("group")["benefit"] / problem.sizes) <= 1e-4 * (1 + 1e-6)


def test_search_with_a_list_of_setup_costs():
    rules = [WholeTreatments(), SetupCost([0.6, 0.4]), MaxRounds(1)]
    plan = solve(replace(BASE, horizon=2, size=10, budget=2, constraints=rules), "search")
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(1 / 3))


def test_a_conflict_names_the_rank_order():
    rules = [lambda v: v.treated_in(1, 0) >= 0.001, lambda v: v.treated_in(1, 1) <= 0.001]
    plan = solve(replace(load("dropout"), constraints=rules))
    assert plan.conflict == ("lambda", "lambda 2", "ranked")


def test_dropping_a_constraint_that_is_not_there_is_an_error():
    with pytest.raises(InputError, match="Did you mean 'budget'"):
        BASE.without("budgt")


def test_the_time_limit_covers_explaining(stand_in):
    def slow(problem, settings):
        while not settings.out_of_time:
            pass
        return Answer(None, outcome="infeasible")

    stand_in("milp", slow)
    plan = solve(replace(BASE, constraints=[StepCap(0.5), StepFloor(0.2)]), "milp", time_limit=0.01)
    assert plan.conflict == ("budget", "step-cap", "step-floor", "ranked")
    assert "Time ran out" in plan.message


def test_a_users_verdict_of_infeasible_must_be_confirmed():
    def gives_up(problem, settings):
        return Answer(None, outcome="infeasible")

    assert solve(BASE, gives_up).status == "inaccurate"
    assert solve(replace(BASE, constraints=[StepFloor(0.2)]), gives_up).status == "infeasible"


def test_a_users_prices_may_be_those_of_a_result():
    problem = replace(BASE, constraints=[StepCap(0.1)])
    plan = solve(problem)
    assert solve(problem, lambda *_: Answer(plan.policy, plan.prices)).status == "optimal"
    with pytest.raises(InputError, match="'step-cap' must be 4 numbers"):
        solve(problem, lambda *_: Answer(plan.policy, {"step-cap": [1, 2]}))


def test_ctrl_c_returns_the_best_plan_so_far(ctrl_c):
    seen = []

    def progress(objective, bound):
        seen.append(objective)
        if len(seen) == 5:
            ctrl_c()

    problem = replace(BASE, prior=BetaPrior(0.5, 20), horizon=20, constraints=[StepCap(0.02)])
    plan = solve(problem, "columns", progress=progress)
    assert plan.status == "interrupted"
    assert seen[-1] * (1 - 1e-9) <= plan.objective < solve(problem).objective <= plan.bound


def test_the_order_of_constraints_does_not_matter_and_the_view_is_unchanged():
    def fee(view):
        view.charge(0.01 * view.rounds.sum())
        yield view.variable("spare", lower=0) <= 1

    plans = [
        solve(replace(BASE, constraints=rules), "milp")
        for rules in permutations([fee, SetupCost(0.02), MaxRounds(2)])
    ]
    assert [plan.objective for plan in plans] == pytest.approx([plans[0].objective] * 6)
    record = plans[0].problem.program.view.record
    assert not (record.variables or record.fees or record.blocks_read)


def test_nothing_that_a_problem_or_a_plan_holds_can_be_changed():
    parameters = {"c": 0.2}
    problem = replace(BASE, prior=ScipyPrior("triang", parameters), constraints=[band])
    parameters["c"] = 0.9
    assert problem.prior.parameters == {"c": 0.2}
    plan, view = solve(problem), problem.program.view
    (matrix,) = problem.program.rows[1].excess.terms.values()
    lattice = problem.lattice
    arrays = [matrix.data, matrix.indices, view.steps, view.sizes, view.spend.affine.constant]
    arrays += [lattice.transition.data, lattice.mass, lattice.gain, lattice.count, problem.costs]
    arrays += [plan.policy, plan.treated, plan.constraints[0].slack]
    assert not [array for array in arrays if array.flags.writeable]
    with pytest.raises(TypeError):
        problem.prior.parameters["c"] = 1


def test_one_problem_can_be_solved_in_many_threads():
    problem = replace(BASE, horizon=10, constraints=[StepCap(0.04)])
    with ThreadPoolExecutor(4) as pool:
        plans = list(pool.map(lambda solver: solve(problem, solver), ["milp", "columns"] * 6))
    assert [plan.objective for plan in plans] == pytest.approx([plans[0].objective] * 12)


def test_the_compiled_passes_give_the_same_digits(monkeypatch):
    policies = []
    for spent in -np.inf, np.inf:
        monkeypatch.setattr(passes, "_seconds_spent", spent)
        plan = solve(replace(BASE, horizon=200, prior=BetaPrior(0.5, 20)))
        policies.append((plan.policy.tobytes(), plan.objective, plan.bound))
    assert policies[0] == policies[1]


@pytest.mark.parametrize(
    "nothing",
    [
        lambda x: 0.1 * 3 * x - 0.3 * x,
        lambda x: np.concatenate([-x - [0.1, 0.2, 0.3, 0.7], x + [0.1, 0.2, 0.3, 0.7]]).sum(),  # noqa: RUF005
        lambda x: (x - x.mean()) @ np.full(4, 1e9 / 3),
        lambda x: np.array([0.1, 0.2, -0.3]) @ (x.sum() * np.ones(3)),
    ],
)
def test_terms_that_cancel_but_for_rounding_constrain_nothing(nothing):
    plan = solve(replace(BASE, constraints=[lambda view: nothing(view.spend) == 0]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(solve(BASE).objective))


def test_a_rule_that_reads_the_budget_keeps_its_meaning_when_the_budget_is_dropped():
    def fifth(view):
        yield view.spend[2] >= 0.2 * view.budget

    problem = replace(BASE, constraints=[fifth])
    assert constraint_costs(solve(problem)).costs["budget"] > 0
    assert solve(replace(problem, constraints=[fifth, Blackout([3])])).conflict == (
        "fifth",
        "blackout",
    )
    with pytest.raises(Refusal, match="'fifth'"):
        least_budget(problem, 0.1)


def test_ctrl_c_in_an_earlier_solve_gives_no_plan(stand_in):
    def interrupted(problem, settings):
        return Answer(np.zeros(problem.lattice.size), outcome="interrupted")

    stand_in("dp", interrupted)
    scenarios = [Scenario("a"), Scenario("b", BetaPrior(1, 9))]
    problem = replace(BASE, scenarios=scenarios, objective="worst-share")
    plan = solve(problem)
    assert (plan.status, plan.policy, plan.problem) == ("interrupted", None, problem)


def test_a_built_in_objective_is_never_called_unbounded(stand_in):
    stand_in("columns", lambda *_: Answer(None, outcome="unbounded"))
    plan = solve(replace(BASE, objective="max-min"))
    assert (plan.status, plan.solver) == ("optimal", "milp")
