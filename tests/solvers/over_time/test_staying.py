"""Treatments after which people stay, against independent values and plain accounting."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from forestall.fieldwork import backtest, roster
from forestall.instances import load, save, synthetic_panel
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    InputError,
    MaxRounds,
    OverTimeAllocation,
    OverTimeTrial,
    Population,
    Refusal,
    Scenario,
    StepCap,
    Treatment,
    WholeTreatments,
)
from forestall.solvers import Answer, Settings, check, evaluate, solve, to_pyomo
from forestall.solvers.certify.recheck import certify
from forestall.solvers.over_time.columns import descent
from forestall.solvers.over_time.milp.restart import prices_by_descent
from forestall.studies import budget_curve, prove, timing


def engagement(name, size, start, untreated, called):
    chain = Chain(["lapsed", "engaged"], start, transition=untreated, reward=[0, 1])
    return Group(name, size, chain=chain, treatments=[Treatment("call", transition=called)])


CALLS = OverTimeAllocation(
    horizon=12,
    constraints=[StepCap(100)],
    groups=[
        engagement("a", 600, [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.1, 0.9]]),
        engagement("b", 400, [0.2, 0.8], [[0.98, 0.02], [0.1, 0.9]], [[0.8, 0.2], [0.02, 0.98]]),
    ],
)
MOVES = np.array([[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]])
CALLED = np.array([[0.95, 0.05, 0], [0.5, 0.45, 0.05], [0.1, 0.45, 0.45]])
VISITED = np.array([[0.98, 0.02, 0], [0.8, 0.2, 0], [0.5, 0.4, 0.1]])
CHAIN = Chain(["fine", "shaky", "crisis"], [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], MOVES)
CARE = OverTimeAllocation(
    chain=CHAIN,
    size=1000,
    horizon=8,
    treatments=[Treatment("call", 1, transition=CALLED), Treatment("visit", 4, transition=VISITED)],
    constraints=[StepCap(60)],
)
REFERENCE = [(CALLS, 973.4370772321), (CARE, 17.5685838124)]
MIXED = replace(
    CARE,
    chain=replace(CHAIN, reward=[0.05, 0.02, -0.1]),
    size=None,
    arrivals=[500, 0, 300, 0, 200, 0, 0, 0],
    discount=0.9,
    budget=300,
    treatments=[
        Treatment("call", 1, [1, 0.8, 0.5], transition=CALLED),
        Treatment("cure", 3, 0.7),
        Treatment("watch", 1.5, failure=[0, 0.01, 0.1]),
    ],
)


@pytest.mark.parametrize("solver", ["columns", "milp", "milp-full"])
@pytest.mark.parametrize(("problem", "optimum"), REFERENCE)
def test_reference_values(problem, optimum, solver):
    plan = solve(problem, solver)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(optimum, rel=1e-8))
    assert "no budget" in str(plan) and plan.to_dict()["budget"] is None
    assert "budget" not in plan.prices


@pytest.mark.parametrize("problem", [CALLS, CARE, MIXED])
def test_it_is_saved_and_pickled_whole(problem, tmp_path):
    save(problem, tmp_path / "problem.toml")
    assert load(tmp_path / "problem.toml") == problem == pickle.loads(pickle.dumps(problem))


def accounts(policy):
    """By step in MIXED: those present, failures, and discounted rewards less failures."""
    reward, risk, watched = MIXED.chain.reward, CHAIN.failure, np.array([0, 0.01, 0.1])
    here, gone, rows = np.zeros(3), np.zeros(3), []  # `gone` were not cured, and have left
    for step, (call, cure, watch) in enumerate(policy.reshape(3, 8, 3).swapaxes(0, 1)):
        here = here + MIXED.arrivals[step] * CHAIN.start
        earned = (here + gone) @ reward
        helped, gone = here * call * [1, 0.8, 0.5], gone + here * cure * 0.3
        as_usual = here * (1 - cure - watch) - helped
        failing = ((as_usual + helped + gone) @ risk + here * watch @ watched) * (step < 7)
        rows.append((here.sum(), failing, 0.9**step * (earned - failing)))
        surviving = as_usual * (1 - risk) + here * watch * (1 - watched)
        here, gone = surviving @ MOVES + helped * (1 - risk) @ CALLED, gone * (1 - risk) @ MOVES
    return np.transpose(rows)


@pytest.mark.parametrize("seed", range(3))
def test_the_objective_is_the_gain_in_rewards_less_failures(seed):
    policy = np.random.default_rng(seed).dirichlet(np.ones(4), 24).T[:3]
    plan = evaluate(MIXED.without("budget", "step-cap"), policy=policy)
    (present, failures, value), untreated = accounts(policy), accounts(0 * policy)[2]
    assert plan.by_step_and_group("present")[:, 0] == pytest.approx(present)
    assert plan.totals("step")["failures"] == pytest.approx(failures)
    assert plan.baseline == pytest.approx(untreated.sum())
    assert plan.objective == pytest.approx(value.sum() - untreated.sum())


def test_dp_takes_a_budget_alone():
    problem = MIXED.without("step-cap")
    plan = solve(problem, "dp")
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(solve(problem, "columns").objective, rel=1e-9)


def test_every_form_of_a_transition_is_the_same_treatment(tmp_path):
    named = {
        a: dict(zip(CHAIN.states, row, strict=True))
        for a, row in zip(CHAIN.states, CALLED, strict=True)
    }
    for form in named, sparse.coo_array(CALLED), [CALLED.tolist()] * 7, [named] * 8:
        call = Treatment("call", 1, transition=form)
        save(replace(CARE, treatments=[call, CARE.treatments[1]]), tmp_path / "care.toml")
        assert solve(load(tmp_path / "care.toml")).objective == pytest.approx(REFERENCE[1][1])


@pytest.mark.parametrize("states", [[2, 0, 1], [0, 1, 2], [1, 2, 3], ["a", "b", "c"]])
def test_a_treatment_reads_a_default_index_as_its_chain_does(states, tmp_path):
    def stated(form):
        chain = Chain(states, form(CHAIN.start), form(CHAIN.failure), form(MOVES))
        call = Treatment("call", 1, form([1, 0.8, 0.5]), form(CALLED), form([0, 0.01, 0.1]))
        return replace(CARE, chain=chain, treatments=[call])

    problem = stated(lambda given: (pd.Series if np.ndim(given) == 1 else pd.DataFrame)(given))
    save(problem, tmp_path / "care.toml")
    for read in problem, load(tmp_path / "care.toml"):
        assert solve(read).objective == pytest.approx(solve(stated(np.array)).objective)


@pytest.mark.filterwarnings("error")
def test_numpy_numbers_in_a_treatment_are_saved(tmp_path):
    moves = [list(row) for row in np.eye(3, dtype=int)]
    problem = replace(CARE, **with_call(cost=np.float32(2), transition=moves, failure=np.int64(0)))
    save(problem, tmp_path / "care.toml")
    assert load(tmp_path / "care.toml") == problem


class Care(Population):
    def start(self):
        return dict(enumerate(CHAIN.start))

    def failure(self, step, state):
        return CHAIN.failure[state]

    def moves(self, step, state):
        return dict(enumerate(MOVES[state]))

    def reward(self, step, state):
        return MIXED.chain.reward[state]


def test_a_population_is_the_chain_that_it_describes():
    treatments = [
        Treatment("call", 1, {0: 1, 1: 0.8, 2: 0.5}, lambda _, s: dict(enumerate(CALLED[s]))),
        MIXED.treatments[1],
        Treatment("watch", 1.5, failure=lambda _, state: [0, 0.01, 0.1][state]),
    ]
    problem = replace(MIXED, chain=None, population=Care(), treatments=treatments)
    assert solve(problem).objective == pytest.approx(solve(MIXED).objective)


def test_a_state_that_only_a_treatment_reaches():
    class Idle(Population):
        def start(self):
            return {0: 1}

        def moves(self, step, level):
            return {max(level - 1, 0): 1}

        def reward(self, step, level):
            return level

    boost = Treatment("boost", transition=lambda step, level: {2: 1})
    plan = solve(OverTimeAllocation(population=Idle(), horizon=5, budget=2, treatments=[boost]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(2 + 1 + 2 + 1))


def test_groups_that_share_no_limit_gain_what_each_gains_alone():
    groups = [
        replace(CALLS.groups[0], horizon=4),
        Group("prior", 100, BetaPrior(1, 5)),
        Group("care", 10, chain=CHAIN, treatments=[Treatment("call", transition=[CALLED] * 5)]),
        Group("cured", 10, chain=CHAIN),
        CALLS.groups[1],
    ]
    together = OverTimeAllocation(groups=groups, horizon=6, treatments=[Treatment("call")])
    alone = [solve(replace(together, groups=[group])).objective for group in groups]
    assert solve(together).totals("group")["benefit"] == pytest.approx(alone)


def test_a_scenario_may_doubt_the_treatment():
    useless = Scenario("useless", treatments=[Treatment("call", transition=MOVES)])
    problem = replace(CARE, scenarios=[Scenario("as hoped"), useless])
    assert solve(problem.in_scenario("as hoped")).objective == pytest.approx(REFERENCE[1][1])
    assert problem.in_scenario("useless").lattice.gains[0] == pytest.approx(0, abs=1e-15)


def with_call(**fields):
    return {"treatments": [Treatment("call", **fields)]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_call(transition=np.eye(2)), "transition of 'call' has 2 rows. Give 3"),
        (with_call(transition=0.9 * CALLED), "'call' from 'fine' sums to 0.9"),
        (with_call(transition={"fin": {"fine": 1}}), "Did you mean 'fine'"),
        (with_call(transition=[CALLED] * 2), "given for 2 steps, and this horizon needs 7"),
        (with_call(failure=[0, 0, 2]), "'crisis', must be at least 0 and at most 1"),
        (with_call(failure={"fine": 0}), "a chance for every state"),
        (with_call(transition=lambda step, state: {}), "For a chain, give numbers"),
        (
            {"size": None, "groups": [Group("a", 1, **with_call(transition=[CALLED] * 2))]},
            "group 'a': for 'call', the transition is given for 2 steps",
        ),
        (
            {"size": None, "treatments": (), "groups": [CALLS.groups[0], Group("c", 1)]},
            "group 'c' does not give the treatment 'call'",
        ),
        ({"chain": None, "prior": BetaPrior(1, 1)}, "needs a chain or a Population"),
        ({"chain": None, "population": Care()}, r"functions of \(step, state\)"),
        ({"chain": replace(CHAIN, reward=[[1, 2, 3]] * 7)}, "reward is given for 7 steps"),
    ],
)
def test_a_malformed_treatment_names_the_entry(change, message):
    with pytest.raises(InputError, match=message):
        replace(CARE, **change)


@pytest.mark.parametrize("field", ["failure", "efficacy", "start", "reward"])
def test_a_set_is_not_numbers_by_state(field):
    holder = CHAIN if field in ("start", "reward") else CARE.treatments[0]
    with pytest.raises(InputError, match=f"{field} must be a list. A set has no order"):
        replace(holder, **{field: {0.5, 0.3, 0.2}})


@pytest.mark.parametrize("objective", ["total", "max-min"])
def test_many_groups_are_bundled_at_no_loss(objective):
    random, groups = np.random.default_rng(0), []
    for number in range(70):
        rises, falls, lift = random.uniform(0.05, 0.45, 3)
        untreated = np.array([[1 - rises, rises], [falls, 1 - falls]])
        called = untreated + lift * np.array([[-1, 1], [0, 0]])
        groups.append(engagement(str(number), 1 + number % 3, [0.5, 0.5], untreated, called))
    problem = replace(
        CALLS, groups=groups, horizon=6, constraints=[StepCap(12)], objective=objective
    )
    plan = solve(problem, "columns")
    assert (plan.status, plan.proof) == ("optimal", "prices")
    assert plan.objective == pytest.approx(solve(problem, "milp").objective, rel=1e-7)


@pytest.mark.parametrize(
    "rule",
    [StepCap(60), StepCap(60).soft(0.01), lambda view: view.treated == 60],
    ids=["hard", "soft", "equality"],
)
def test_a_descent_comes_near_the_best_prices_and_milp_ends_at_them(rule, monkeypatch):
    crowd = [Group(str(n), chain=CHAIN, arrivals=[50 + n, *[n % 5] * 19]) for n in range(17)]
    problem = replace(CARE, chain=None, size=None, groups=crowd, horizon=20, constraints=[rule])
    plan, optimum = solve(problem, "milp"), solve(problem, "columns").objective
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(optimum, rel=1e-7))
    monkeypatch.setattr(descent, "_STATES_FOR_A_PASS", 1)  # as many passes as a large model gets
    prices = prices_by_descent(problem, Settings())
    bound = certify(problem, Answer(plan.policy, prices)).bound
    assert optimum * (1 - 1e-7) <= bound <= 1.01 * optimum


def test_a_limit_on_failures_is_agreed_by_every_solver():
    free = solve(MIXED).totals()["failures"][0]
    rules = [*MIXED.rules, lambda view: view.failures.sum() <= free - 0.2]
    results = check(replace(MIXED, constraints=rules)).results
    assert {plan.solver for plan in results} == {"columns", "milp", "milp-full"}
    for plan in results:
        assert (plan.status, plan.objective) == ("optimal", pytest.approx(results[0].objective))
        assert plan.totals()["failures"][0] == pytest.approx(free - 0.2)


def test_the_export_and_the_budget_curve():
    from pyomo.environ import SolverFactory, value

    model = to_pyomo(CARE)
    SolverFactory("highs").solve(model)
    assert value(model.utility) == pytest.approx(REFERENCE[1][1], rel=1e-6)
    assert budget_curve(CARE).utility(90) == pytest.approx(
        solve(replace(CARE, budget=90)).objective
    )


@pytest.mark.parametrize("solver", ["columns", "milp"])
def test_the_index_is_what_one_more_treatment_is_worth(solver):
    plan = solve(MIXED, solver)
    is_reached, best = plan.present > 0, np.maximum(plan.index.max(axis=0), 0)
    assert (plan.index - best)[(plan.policy > 1e-6) & is_reached] == pytest.approx(0, abs=1e-7)
    assert best[(plan.policy.sum(axis=0) < 1 - 1e-6) & is_reached] == pytest.approx(0, abs=1e-7)

    # Make one person more be called in a state that the plan passes over.
    state = np.flatnonzero(is_reached & ~plan.policy.any(axis=0))[0]
    forced = [
        *MIXED.rules,
        lambda view: view.where(treatment="call").by("each state").treated[state] >= 0.01,
    ]
    loss = solve(replace(MIXED, constraints=forced)).objective - plan.objective
    assert loss / 0.01 == pytest.approx(plan.index[0, state], rel=1e-4)


@pytest.mark.parametrize("change", [{"constraints": [MaxRounds(2)]}, {"ranked": True}])
def test_prices_that_hold_integers_fixed_give_no_index(change):
    with pytest.raises(Refusal, match="index cannot honour integers"):
        solve(replace(CALLS, horizon=4, **change)).indices()


def test_timing_counts_each_person_once():
    assert timing(CALLS).eligible.active == pytest.approx(1000)


def test_no_report_makes_up_a_budget_that_was_left_out():
    once = OverTimeAllocation(prior=BetaPrior(1, 5), size=50, horizon=3, constraints=[StepCap(5)])
    panel = {"id": range(50), "step": [1] * 50, "signal": [0, 1] * 25, "failed": [0] * 50}
    sampled = budget_curve(replace(once, constraints=[MaxRounds(1)]), points=3)
    assert sampled.budgets.tolist() == [0, 25, 50]
    trial = solve(OverTimeTrial.of(once, efficacy=0.5))
    for report in timing(once), budget_curve(once), sampled, roster(once, panel), trial:
        assert report.to_dict().get("budget") is None
        assert not re.search(r"e\+(99|100)|000,000|covers everyone", str(report))
    assert "e+100" not in str(trial.problem.algebra())
    with pytest.raises(InputError, match="needs a budget"):
        backtest(once, synthetic_panel(50, 3))


def test_the_command_writes_the_index(cli, tmp_path):
    save(CALLS, tmp_path / "calls.toml")
    assert cli("solve", tmp_path / "calls.toml", "--index", "--out", tmp_path / "i.csv").status == 0
    lines = (tmp_path / "i.csv").read_text("utf-8-sig").splitlines()
    assert lines[0].endswith("index") and len(lines) == 1 + 12 * 2 * 2


@pytest.mark.parametrize(
    "method",
    [
        lambda: solve(replace(CARE, constraints=[MaxRounds(2)]), "dates"),
        lambda: solve(replace(CALLS, constraints=[WholeTreatments()]), "whole"),
        lambda: solve(replace(CALLS, constraints=[WholeTreatments()]), "search"),
        lambda: solve(CALLS.without("step-cap"), "enumeration"),
        lambda: prove(CALLS),
        lambda: OverTimeTrial.of(CALLS, efficacy=0.5),
        lambda: roster(CALLS, {"id": [1], "step": [1], "state": ["lapsed"], "group": ["a"]}),
        lambda: backtest(CALLS, {"id": [1], "step": [1], "state": ["lapsed"], "group": ["a"]}),
    ],
)
def test_what_treats_each_person_once_refuses_by_name(method):
    with pytest.raises(Refusal, match="'call'"):
        method()
