"""Chains, arrivals, treatments and scenarios, against independent values and simulated people."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from forestall.instances import load, save
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    GroupCap,
    InputError,
    NativeRule,
    OverTimeAllocation,
    Population,
    Refusal,
    Scenario,
    StepCap,
    StepFloor,
    Treatment,
    TreatmentCap,
    TreatmentFloor,
    TreatmentParity,
)
from forestall.solvers import check, evaluate, solve, to_pyomo
from forestall.studies import budget_curve, claims, prove, ranking, timing

MOVES = [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]]
CHAIN = Chain(["fine", "shaky", "crisis"], [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], MOVES)
ARRIVALS = [0.5, 0.2, 0, 0.2, 0.1, 0, 0, 0]
TREATMENTS = [Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)]
EVERYTHING = {"arrivals": ARRIVALS, "treatments": TREATMENTS, "constraints": [StepCap(0.08)]}
BASE = OverTimeAllocation(chain=CHAIN, horizon=8, budget=0.15)


def scenarios(*priors):
    return [Scenario(f"s{at}", prior=BetaPrior(*prior)) for at, prior in enumerate(priors)]


REFERENCE = [
    ({"chain": CHAIN, "budget": 0.15}, 0.07748932267),
    ({"chain": CHAIN, "budget": 0.15, "arrivals": ARRIVALS}, 0.0705534899),
    ({"chain": CHAIN, "budget": 0.6, "treatments": TREATMENTS}, 0.07039562203),
    ({"chain": CHAIN, "budget": 0.5, **EVERYTHING}, 0.05468010865),
    ({"prior": BetaPrior(0.5, 6), "budget": 0.15, "arrivals": ARRIVALS}, 0.07346508744),
    ({"prior": BetaPrior(0.5, 6), "budget": 0.6, "treatments": TREATMENTS}, 0.07462243787),
    ({"prior": BetaPrior(0.5, 6), "budget": 0.5, **EVERYTHING}, 0.051097933),
    (
        {
            "scenarios": scenarios((0.5, 6), (0.2, 1), (2, 60)),
            "budget": 0.15,
            "objective": "worst-share",
        },
        0.9783976893,
    ),
    (
        {
            "scenarios": scenarios((0.028, 0.35), (0.3, 5)),
            "budget": 0.05,
            "objective": "worst-share",
        },
        0.9629592726,
    ),
]


@pytest.mark.parametrize(("fields", "optimum"), REFERENCE)
def test_reference_values_from_every_solver_and_from_a_file(fields, optimum, tmp_path):
    problem = OverTimeAllocation(horizon=8, ranked=False, **fields)
    save(problem, tmp_path / "problem.toml")
    assert load(tmp_path / "problem.toml") == problem == pickle.loads(pickle.dumps(problem))
    results = check(problem).results
    assert len(results) >= 2
    for plan in results:
        assert (plan.status, plan.objective) == ("optimal", pytest.approx(optimum, rel=1e-8))
        assert "optimal" in str(plan) and plan.to_dict()["states"]


def test_the_papers_case_written_as_a_chain():
    alpha, beta, horizon = 0.028, 0.35, 5
    counts = np.arange(horizon + 1)
    failure, transition = [], []
    for step in range(1, horizon):
        a, b = alpha + counts, np.maximum(beta + 2 * step - counts, 1)
        warning = a / (a + b + 1) * (counts < horizon)
        failure.append(a / (a + b))
        transition.append(np.diag(1 - warning) + np.diag(warning[:-1], 1))
    start = np.r_[beta + 1, alpha, np.zeros(horizon - 1)] / (alpha + beta + 1)
    problem = OverTimeAllocation(
        chain=Chain(counts, start, failure, transition), horizon=horizon, budget=0.05
    )
    assert solve(problem).objective == pytest.approx(0.02137212805038341, rel=1e-10)


def test_simulated_people_are_present_and_fail_as_the_plan_says():
    efficacy = {"fine": 1, "shaky": 0.8, "crisis": 0.5}
    plan = solve(replace(BASE, budget=0.5, efficacy=efficacy, **EVERYTHING))
    rng, size, policy = np.random.default_rng(0), 400_000, plan.policy.reshape(2, 8, 3)
    state, treated = np.zeros(0, int), np.zeros(0, bool)
    present, failures = [], []
    for step in range(8):
        entering = rng.choice(3, round(size * ARRIVALS[step]), p=CHAIN.start)
        state, treated = np.r_[state, entering], np.r_[treated, entering < 0]
        present.append((~treated).sum() / size)
        draw = rng.random(len(state))
        called = ~treated & (draw < policy[0, step, state])
        tutored = ~treated & ~called & (draw < policy[:, step, state].sum(axis=0))
        works = (0.3 * called + 0.9 * tutored) * np.array([1, 0.8, 0.5])[state]
        saved = rng.random(len(state)) < works
        fails = ~saved & (rng.random(len(state)) < CHAIN.failure[state]) & (step < 7)
        failures.append(fails.sum() / size)
        state, treated = state[~saved & ~fails], (treated | called | tutored)[~saved & ~fails]
        state = (rng.random(len(state))[:, None] > np.cumsum(MOVES, axis=1)[state, :2]).sum(axis=1)
    assert plan.by_step_and_group("present")[:, 0] == pytest.approx(present, abs=2e-3)
    assert plan.totals("step")["failures"] == pytest.approx(failures, abs=7e-4)
    untreated = evaluate(plan.problem, policy=0 * plan.policy).totals()["failures"]
    assert untreated - plan.totals()["failures"] == pytest.approx(plan.objective)


def test_a_population_is_the_chain_that_it_describes():
    class ThreeStates(Population):
        def start(self):
            return dict(enumerate(CHAIN.start))

        def failure(self, step, state):
            return CHAIN.failure[state]

        def moves(self, step, state):
            return dict(enumerate(MOVES[state]))

    problem = OverTimeAllocation(population=ThreeStates(), horizon=8, budget=0.5, **EVERYTHING)
    assert solve(problem).objective == pytest.approx(0.05468010865, rel=1e-8)


def test_a_sparse_or_named_transition_is_the_same_chain(tmp_path):
    named = {
        a: dict(zip(CHAIN.states, row, strict=True))
        for a, row in zip(CHAIN.states, MOVES, strict=True)
    }
    for transition in named, sparse.coo_array(MOVES), [named] * 7:
        problem = replace(BASE, chain=replace(CHAIN, transition=transition))
        save(problem, tmp_path / "chain.toml")
        assert solve(load(tmp_path / "chain.toml")).objective == pytest.approx(0.07748932267)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transition": [MOVES[0], [0.3, 0.5, 0.15], MOVES[2]]}, "from 'shaky' sums to 0.95"),
        ({"transition": [MOVES, [MOVES[0], MOVES[1], [1, 1, 0]]]}, "at step 2 from 'crisis' sums"),
        ({"transition": MOVES[:2]}, "has 2 rows. Give 3"),
        ({"transition": [MOVES[0], [0.5, 0.5], MOVES[2]]}, "from 'shaky' has 2 entries"),
        ({"transition": [[1.1, -0.1, 0], *MOVES[1:]]}, "from 'fine', 'fine', must be"),
        ({"transition": {"fine": {"fin": 1}}}, "Did you mean 'fine'"),
        ({"transition": sparse.eye_array(4)}, r"shape \(4, 4\)"),
        ({"transition": 0.5}, "transition must be a list"),
        ({"transition": [MOVES] * 3}, "given for 3 steps, and this horizon needs 7"),
        ({"start": [80, 17, 3]}, "start, 'fine', must be at least 0 and at most 1"),
        ({"start": [0.5, 0.2, 0.2]}, "start sums to 0.9"),
        ({"failure": [0.1, "high", 0.2]}, "failure, 'shaky', must be a number"),
        ({"failure": [[0.1] * 3, [0.1] * 2]}, "failure at step 2 has 2 entries"),
        ({"failure": [0.1, np.nan, 0.2]}, "'shaky', must be finite"),
        ({"states": ["a", "b", "a"]}, "'a' comes twice"),
    ],
)
def test_a_malformed_chain_names_the_entry(change, message):
    with pytest.raises(InputError, match=message):
        replace(BASE, chain=replace(CHAIN, **change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": BetaPrior(1, 1)}, "only one of prior and chain"),
        ({"size": 5, "arrivals": ARRIVALS}, "size or arrivals"),
        ({"arrivals": [1, 1]}, "arrivals has 2 numbers. Give 8"),
        ({"arrivals": [0] * 8}, "all 0"),
        ({"efficacy": {"fine": 1, "shaky": 1}}, "no entry for the state 'crisis'"),
        ({"efficacy": [1, 1]}, "2 numbers for 3 states"),
        ({"utility": lambda t, p: p}, "no other utility"),
        ({"objective": "worst-share"}, "compares scenarios"),
        ({"objective": lambda view: view.benefit}, "one expression with one entry"),
        ({"objective": lambda view: view.variable("x")}, "objective has no limit"),
        ({"groups": [Group("a", 1, horizon=9)]}, "horizon of 9, past"),
        ({"groups": [Group("a", 1)], "constraints": [TreatmentParity(by="sex")]}, "'sex'"),
        ({"constraints": [TreatmentCap("cal", 1)], "treatments": TREATMENTS}, "mean 'call'"),
        ({"constraints": [lambda v: v.by_treatment.left <= 1]}, "told apart by treatment"),
        ({"chain": None, "prior": BetaPrior(1, 1), "horizon": 999, "arrivals": [1] * 999}, "limit"),
    ],
)
def test_fields_that_do_not_fit_together(change, message):
    with pytest.raises(InputError, match=message):
        solve(replace(BASE, **change))


def test_a_groups_own_horizon_gives_it_no_benefit_from_later_steps():
    short = OverTimeAllocation(prior=BetaPrior(1, 20), horizon=3, budget=1)
    both = replace(short, horizon=9, budget=2, groups=[Group("a", 1, horizon=3), Group("b", 1)])
    assert solve(both).totals("group")["benefit"][0] == pytest.approx(solve(short).objective)


def test_parity_by_one_label_beside_a_budget_by_another():
    groups = [
        Group(f"{course}{flag}", size, BetaPrior(1, beta), labels={"course": course, "flag": flag})
        for course, flag, size, beta in [
            ("A", 0, 80, 30),
            ("A", 1, 20, 5),
            ("B", 0, 70, 20),
            ("B", 1, 30, 9),
        ]
    ]
    rules = [TreatmentParity(0.01, by="flag"), GroupCap("A", 12, by="course")]
    plan = solve(OverTimeAllocation(groups=groups, horizon=5, budget=40, constraints=rules))
    treated = plan.by_step_and_group("treated").sum(axis=0)
    assert treated[:2].sum() == pytest.approx(12)
    assert treated[1::2].sum() / 50 - treated[::2].sum() / 150 == pytest.approx(0.01)


def test_parity_among_many_groups_is_parity_between_every_pair():
    groups = [Group(str(n), 1 + n, BetaPrior(1, 3 + 2 * n)) for n in range(14)]
    problem = OverTimeAllocation(groups=groups, horizon=4, budget=10)
    band = solve(replace(problem, constraints=[TreatmentParity(0.02)]))
    pairs = solve(
        replace(
            problem, constraints=[lambda v: (v.by_group.treated / v.sizes).differences() <= 0.02]
        )
    )
    assert band.objective == pytest.approx(pairs.objective, rel=1e-9)
    assert band.prices["treatment-parity"].sum() == pytest.approx(pairs.prices["lambda"].sum())


def test_a_floor_on_one_treatment():
    problem = replace(BASE, treatments=TREATMENTS, constraints=[TreatmentFloor("call", 0.1)])
    assert solve(problem).totals("treatment")["spend"][0] >= 0.1 - 1e-9


def test_a_custom_objective_reports_its_own_variables():
    def worst_step(view):
        least = view.variable("least")
        yield view.benefit[:3] >= least
        return least

    for plan in check(replace(BASE, objective=worst_step)).results:
        assert (plan.status, plan.proof) == ("optimal", "prices")
        assert plan.by_step_and_group("benefit")[:3, 0] == pytest.approx(plan.objective)
        assert plan.to_dict()["variables"] == {"least": [pytest.approx(plan.objective)]}
    given = evaluate(plan.problem, spend=[0.01, 0.02, 0.03, 0, 0, 0, 0, 0])
    assert given.objective == pytest.approx(given.by_step_and_group("benefit")[:3].min())
    assert (given.status, given.bound) == ("feasible", None)


class TestAnotherTruth:
    MILD, HARSH = (
        OverTimeAllocation(prior=BetaPrior(1, b), horizon=6, budget=0.1) for b in (30, 8)
    )

    def test_a_plan_is_itself_under_its_own_truth(self):
        plan = solve(replace(BASE, budget=0.5, **EVERYTHING))
        assert evaluate(plan.problem, plan=plan).objective == pytest.approx(plan.objective)

    @pytest.mark.parametrize("solver", ["dp", "milp"])
    def test_it_stops_when_the_money_runs_out(self, solver):
        planned = solve(self.MILD, solver)
        followed = evaluate(self.HARSH, plan=planned)
        assert followed.succeeded and followed.outlay == pytest.approx(0.1)
        assert np.flatnonzero(followed.spend)[-1] < np.flatnonzero(planned.spend)[-1]
        assert followed.objective <= solve(self.HARSH).objective + 1e-12

    def test_only_the_schedule_carries_over_to_other_states(self):
        planned = solve(self.MILD)
        assert evaluate(replace(BASE, horizon=6), plan=planned).spend == pytest.approx(
            planned.spend
        )

    def test_each_scenario_gains_what_the_schedule_gives_it(self):
        problem = replace(self.MILD, prior=None, scenarios=scenarios((1, 30), (1, 8)))
        plan = solve(replace(problem, objective="worst-share"))
        for row in plan.to_dict()["scenarios"]:
            alone = problem.in_scenario(row["scenario"])
            assert evaluate(alone, plan=plan).objective == pytest.approx(row["benefit"])
            assert row["own_optimum"] == pytest.approx(solve(alone).objective)
        # A variant must not inherit the optima of another budget.
        assert replace(plan.problem, budget=0.2).scenario_optima is None


@pytest.mark.parametrize(("fields", "optimum"), REFERENCE[:-1])
def test_the_budget_curve_the_export_and_timing_take_the_general_model(fields, optimum):
    problem = OverTimeAllocation(horizon=8, ranked=False, **fields)
    assert budget_curve(problem, points=12).utility(problem.budget) == pytest.approx(
        optimum, rel=1e-7
    )
    assert np.nanmax(timing(problem).utility) <= optimum + 1e-9
    model = to_pyomo(problem)
    from pyomo.environ import SolverFactory, value

    SolverFactory("highs").solve(model)
    assert value(model.utility) == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({}, "chain"),
        ({"chain": None, "prior": BetaPrior(1, 5), "arrivals": ARRIVALS}, "arrivals"),
        ({"chain": None, "prior": BetaPrior(1, 5), "treatments": TREATMENTS}, "treatments"),
        ({"chain": None, "scenarios": scenarios((1, 5), (1, 9))}, "scenarios"),
    ],
)
def test_what_needs_the_papers_assumptions_refuses_by_name(change, name):
    for method in (lambda problem: solve(problem, "enumeration"), prove, claims):
        with pytest.raises(Refusal, match=name):
            method(replace(BASE, **change))


def test_ranking_and_native_rules_refuse_what_they_cannot_take():
    with pytest.raises(Refusal, match="chain"):
        ranking(BASE)
    native = NativeRule(lambda model: model.spend[1] <= 0, name="wait")
    with pytest.raises(Refusal, match="'wait'"):
        solve(replace(BASE, scenarios=scenarios((1, 5), (1, 9)), constraints=[native]))


def test_a_groups_own_treatment_takes_what_it_leaves_out_from_the_problems():
    group = Group("a", 100, treatments=[Treatment("call", cost=2)])
    problem = replace(BASE, treatments=TREATMENTS, groups=[group])
    assert problem.all_groups[0].treatments == (Treatment("call", 2, 0.3), TREATMENTS[1])


def test_a_second_condition_narrows_the_first():
    def spare(*conditions):
        def rule(view):
            people = view.where()
            for states in conditions:
                people = people.where(state=states)
            return people.treated <= 0

        return solve(replace(BASE, ranked=False, constraints=[rule])).objective

    assert spare(["fine", "shaky"], ["shaky", "crisis"]) == pytest.approx(spare("shaky"))


def test_a_floor_is_not_met_by_money_that_a_scenario_cannot_spend():
    problem = replace(BASE, horizon=4, size=100, budget=200, constraints=[StepFloor(30)])
    assert solve(problem).status == "infeasible"
    assert solve(replace(problem, scenarios=[Scenario("only")])).status == "infeasible"


def test_the_budget_curve_of_scenarios_is_traced_from_zero():
    harsh = replace(CHAIN, start=[0.6, 0.3, 0.1], failure=[0.01, 0.08, 0.35])
    problem = replace(BASE, horizon=4, scenarios=[Scenario("a"), Scenario("b", chain=harsh)])
    curve = budget_curve(problem)
    assert curve.utility(0.013) == pytest.approx(solve(replace(problem, budget=0.013)).objective)
