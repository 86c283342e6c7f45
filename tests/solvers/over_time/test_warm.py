import gc
import pickle
import weakref
from dataclasses import replace

import pytest

from forestall.models import (
    BetaPrior,
    Group,
    InputError,
    LearningTargeting,
    MaxRounds,
    OverTimeAllocation,
    OverTimeTrial,
    Ramp,
    Rule,
    Scenario,
    StepCap,
    StepFloor,
    Treatment,
)
from forestall.solvers import Settings, choosing, solve
from forestall.solvers.lp.highs import Highs
from forestall.solvers.lp.program import LinearProgram
from forestall.solvers.over_time.milp.formulation import formulate
from forestall.solvers.over_time.milp.restart import Attempt, solve_from_prices
from forestall.solvers.over_time.rare_states import COARSE, FINE
from forestall.studies import sweep

PROBLEM = OverTimeAllocation(prior=BetaPrior(0.5, 4), horizon=5, budget=0.04)
GROUPS = [Group("north", 0.6), Group("south", 0.4, BetaPrior(1, 3))]
SCENARIOS = [Scenario("mild", BetaPrior(0.5, 4)), Scenario("harsh", BetaPrior(1, 3))]
VARIANTS = [
    {"constraints": [StepCap(0.01)]},
    {"constraints": [Ramp(0.002, 0.004), StepFloor(0.001)]},
    {"constraints": [StepCap(0.005, penalty=0.3)], "ranked": False},
    {"constraints": [Rule(lambda view: view.spend.at(1) == 0.02, penalty=0.1)]},
    {"groups": GROUPS, "objective": "max-min"},
    {"scenarios": SCENARIOS},
]


def assert_same(found, wanted):
    assert found.status == wanted.status
    assert (found.objective or 0) == pytest.approx(wanted.objective or 0, rel=1e-7)


@pytest.mark.parametrize("solver", ["milp", "columns"])
@pytest.mark.parametrize("changes", VARIANTS)
def test_new_limits_need_no_solve_from_nothing(changes, solver, monkeypatch):
    problems = [replace(PROBLEM, budget=budget, **changes) for budget in (0.04, 0.06, 0.03)]
    wanted = [solve(problem, "milp-full") for problem in problems]
    first = latest = solve(problems[0], solver)
    monkeypatch.delattr(choosing, "_run_in_turn")
    for problem, plan in zip(problems, wanted, strict=True):
        assert_same(latest := solve(problem, start=latest), plan)
        assert_same(solve(problem, start=first), plan)  # which earlier uses have not spoilt
        assert (latest.solver, latest.problem) == (solver, problem)


@pytest.mark.parametrize("solver", ["auto", "columns"])
def test_a_start_from_any_other_problem_changes_no_answer(solver):
    capped = replace(PROBLEM, constraints=[StepCap(0.01)])
    problems = [
        capped,
        replace(capped, budget=1e-6),
        replace(capped, horizon=6),
        replace(capped, prior=BetaPrior(1, 2)),
        replace(capped, constraints=[StepCap([0.01, 0, 0.01, 0, 0.02])]),
        replace(capped, constraints=[Rule(lambda view: 7 * view.spend <= 0.01, name="step-cap")]),
        replace(capped, constraints=[StepFloor(0.001)]),
        replace(capped, constraints=[StepFloor(0.02)]),  # infeasible
    ]
    plans = [solve(problem, solver) for problem in problems]
    for problem, plan in zip(problems, plans, strict=True):
        for start in plans:
            assert_same(solve(problem, solver, start=start), plan)


def test_a_start_may_be_of_another_kind_of_problem():
    problems = [
        replace(PROBLEM, constraints=[StepCap(0.01)]),
        replace(PROBLEM, constraints=[MaxRounds(2)]),
        LearningTargeting(data={"risk": [0.1, 0.3, 0.5, 0.7]}, utility="risk", budget=0.4),
        OverTimeTrial(
            prior=BetaPrior(0.5, 4), horizon=5, budget=0.04, efficacy=0.3, utility_share=0.6
        ),
    ]
    results = [solve(problem) for problem in problems]
    for problem, result in zip(problems, results, strict=True):
        for start in results:
            assert_same(solve(problem, start=start), result)


def test_a_trial_keeps_its_columns_for_another_share_but_not_for_other_chances(monkeypatch):
    trial = OverTimeTrial(
        prior=BetaPrior(0.5, 4), horizon=5, budget=0.04, efficacy=0.3, utility_share=0.5
    )
    first = solve(trial)
    for changes in ({"gamma": 0.3}, {"efficacy": 0.6}, {"utility_share": 0.999}):
        assert_same(solve(replace(trial, **changes), start=first), solve(replace(trial, **changes)))
    keener = first.problem.with_changes(utility_share=0.8).with_best_benefit(
        first.problem.best_benefit
    )
    wanted = solve(keener)
    monkeypatch.delattr(choosing, "_run_in_turn")
    assert_same(solve(keener, start=first), wanted)


def test_a_start_must_be_a_result():
    with pytest.raises(InputError, match="start must be a result"):
        solve(PROBLEM, start=PROBLEM)


@pytest.mark.parametrize("solver", ["milp", "columns"])
def test_a_result_pickles_without_its_basis_and_keeps_no_earlier_result_alive(solver):
    capped = replace(PROBLEM, constraints=[StepCap(0.01)])
    first = solve(capped, solver)
    second, earlier = solve(replace(capped, budget=0.03), start=first), weakref.ref(first)
    del first
    gc.collect()
    assert earlier() is None
    copy = pickle.loads(pickle.dumps(second))
    assert copy.restart is None
    assert solve(capped, start=copy).status == "optimal"


def test_a_sweep_solves_from_nothing_only_once(monkeypatch):
    capped, limits = replace(PROBLEM, constraints=[StepCap(0.01)]), [0.008, 0.009, 0.01, 0.011]
    wanted = [solve(replace(capped, constraints=[StepCap(limit)])).objective for limit in limits]
    calls, run_in_turn = [], choosing._run_in_turn
    monkeypatch.setattr(choosing, "_run_in_turn", lambda *a: calls.append(a) or run_in_turn(*a))
    assert sweep(capped, {"step-cap.limit": limits}).objectives == pytest.approx(wanted, rel=1e-9)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"constraints": [Ramp(0.002, 0.004), StepFloor(0.001).soft(0.3)]},
        {"constraints": [lambda view: view.failures <= 0.107], "efficacy": 0.8},
        {"constraints": [StepCap(0.02)], "arrivals": [0.5, 0.2, 0.1, 0.1, 0.1]},
        {"treatments": [Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)], "ranked": False},
        {"groups": GROUPS, "objective": "max-min"},
        {"scenarios": SCENARIOS},
    ],
)
def test_the_basis_of_the_optimal_prices_is_a_few_pivots_from_the_optimum(changes):
    problem = replace(PROBLEM, budget=0.08, **changes)
    plan, formulation = solve(problem, "columns"), formulate(problem)
    program = LinearProgram(formulation.program)
    solved = solve_from_prices(formulation, program, plan.row_prices, Settings())
    assert solved.program is program  # and not the one that starts from nothing
    assert solved.scaled.objective * program.unit == pytest.approx(plan.objective, rel=1e-8)
    assert program._highs._highs.getInfo().simplex_iteration_count < len(program.limits) / 2


def test_a_long_horizon_is_solved_from_rough_prices_to_the_same_optimum():
    problem = OverTimeAllocation(
        prior=BetaPrior(0.6, 30), horizon=110, budget=0.15, constraints=[StepCap(0.004)]
    )
    assert_same(solve(problem, "milp"), solve(problem, "milp", options={"presolve": "on"}))


@pytest.mark.parametrize(
    "fields",
    [
        {"constraints": [StepCap(40)]},
        {"constraints": [StepCap(40).soft(0.01)], "treatments": [Treatment("call", 1, 0.5)]},
        {"scenarios": [Scenario("low", BetaPrior(0.5, 30)), Scenario("high", BetaPrior(1, 15))]},
    ],
    ids=["cap", "soft cap", "scenarios"],
)
def test_rarer_states_take_few_pivots_from_the_basis_without_them(fields, monkeypatch):
    problem = OverTimeAllocation(
        prior=BetaPrior(0.5, 20), horizon=30, size=5000, budget=600, **fields
    )
    rough, fine = (formulate(problem, level) for level in (COARSE, FINE))
    part = Attempt(rough, LinearProgram(rough.program).solve_relaxation(Settings()))
    pivots, run = [], Highs.run

    def counting(highs, *arguments):
        solution = run(highs, *arguments)
        pivots.append(highs._highs.getInfo().simplex_iteration_count)
        return solution

    monkeypatch.setattr(Highs, "run", counting)
    prices = part.solved.prices(problem.program.rows)
    warm = solve_from_prices(fine, LinearProgram(fine.program), prices, Settings(), part)
    cold = LinearProgram(fine.program).solve_relaxation(Settings())
    assert warm.scaled.objective == pytest.approx(cold.scaled.objective, rel=1e-9)
    assert len(pivots) == 2 and pivots[0] < pivots[1] / 10
