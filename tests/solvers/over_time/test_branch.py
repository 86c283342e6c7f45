"""`branch`: its gates, its rounding, and its answers and bounds against other solvers."""

from itertools import combinations

import numpy as np
import pytest

from forestall.models import (
    BetaPrior,
    Chain,
    FundingRelease,
    Group,
    InputError,
    MaxRounds,
    OverTimeAllocation,
    Refusal,
    Rule,
    StepCap,
    StepFloor,
    Treatment,
    TreatmentParity,
    WholeTreatments,
    either,
    implies,
)
from forestall.solvers import solve
from forestall.solvers.choosing import solve_once
from forestall.solvers.interface import Settings
from forestall.solvers.lp.program import LinearProgram
from forestall.solvers.over_time.branch import solver
from forestall.solvers.over_time.branch.cuts import rounded_limits
from forestall.solvers.over_time.branch.gates import find_gates
from forestall.solvers.solving import solve_with

SITES = {"a": (700, 0.5, 20), "b": (450, 0.3, 6), "c": (330, 1, 50), "d": (210, 0.8, 15)}
STATES = ["fine", "shaky", "crisis"]
MOVES = [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]]
TREATMENTS = [Treatment("call", 1, 0.4), Treatment("visit", 2.5, 0.9)]


def sites(*rules, **changes):
    groups = [Group(name, size, BetaPrior(*prior)) for name, (size, *prior) in SITES.items()]
    fields = {"groups": groups, "horizon": 5, "budget": 200, "constraints": rules}
    return OverTimeAllocation(**fields | changes)


def clinics(random, *rules, **changes):
    groups = [
        Group(
            f"g{at}",
            chain=Chain(STATES, [0.8, 0.17, 0.03], [0.005, 0.04, random.uniform(0.1, 0.3)], MOVES),
            arrivals=[100, *random.integers(5, 30, 5).tolist()],
        )
        for at in range(3)
    ]
    fields = {"groups": groups, "horizon": 6, "budget": 80, "constraints": rules}
    return OverTimeAllocation(**fields | changes)


def on_sites(link):
    def rule(view):
        on = view.binary("on", len(view.groups))
        yield link(view, on)
        yield on.sum() <= 2

    return rule


CLOSING = {
    "a plain big-M": lambda view, on: view.by_group.treated <= view.sizes * on,
    "a huge big-M on money": lambda view, on: view.by_group.spend <= 1e9 * on,
    "implies": lambda view, on: implies(1 - on, view.by_group.treated <= 0),
    "implies an equality": lambda view, on: implies(1 - on, view.by_group.treated == 0),
    "each step": lambda view, on: [
        view.group(name).treated <= 500 * on[at] for at, name in enumerate(view.groups)
    ],
}
NOT_CLOSING = {
    "a few are still allowed": lambda view, on: view.by_group.treated <= 1 + view.sizes * on,
    "the last step stays open": lambda view, on: view.group("a").treated[:-1] <= 500 * on[0],
    "another group makes room": lambda view, on: (
        view.by_group.treated[0] <= 500 * on[0] + view.by_group.treated[1]
    ),
    "either of two binaries opens it": lambda view, on: (
        view.by_group.treated[0] <= 500 * (on[0] + on[1])
    ),
}


@pytest.mark.parametrize("name", CLOSING)
def test_a_site_is_closed_however_that_is_written(name, textbook):
    def best_with(closed):
        model = textbook(5, 200, SITES)
        return model.best([model.total("treated", group=site) <= 0 for site in closed])

    problem = sites(on_sites(CLOSING[name]))
    assert [(g.entry, g.closed_at) for g in find_gates(problem).values()] == [
        (at, 0) for at in range(4)
    ]
    plan = solve(problem)
    assert (plan.solver, plan.status) == ("branch", "optimal")
    if name == "a plain big-M":
        assert plan.objective == pytest.approx(max(map(best_with, combinations(SITES, 2))))
    assert plan.objective == pytest.approx(solve(problem, "milp").objective)


@pytest.mark.parametrize("name", NOT_CLOSING)
def test_a_binary_that_leaves_any_room_is_no_gate(name):
    assert find_gates(sites(on_sites(NOT_CLOSING[name]))) == {}


def test_a_soft_row_is_no_gate():
    assert find_gates(sites(Rule(on_sites(CLOSING["a plain big-M"])).soft(0.01))) == {}


def test_a_closed_site_has_the_price_of_its_first_treatment():
    plan = solve(sites(Rule(on_sites(CLOSING["a plain big-M"]), name="sites")), "branch")
    lattice, (closed,) = plan.problem.lattice, np.nonzero(plan.variables["on"] == 0)
    prices = next(price for price in plan.prices.values() if np.size(price) == len(SITES))
    best_gains = np.array([lattice.gain[lattice.group == site].max() for site in closed])
    assert (best_gains > plan.prices["budget"]).any()
    assert (np.asarray(prices)[closed] + plan.prices["budget"] >= best_gains * 0.999).all()


def open_sites(random):
    fees, least = random.uniform(0, 60, 4), random.integers(0, 5)

    def rule(view):
        on = view.binary("on", 4)
        yield view.by_group.treated <= view.sizes * on
        yield on.sum() >= least
        view.charge(fees @ on)

    return rule


def nobody_or_many(random):
    least = random.uniform(20, 120)
    return lambda view: either(view.by_group.treated <= 0, view.by_group.treated >= least)


def never_twice(random):
    def rule(view):
        on = view.binary("on", view.horizon)
        yield view.spend <= view.budget * on
        yield on[1:] + on[:-1] <= 1

    return rule


def shifts(random):
    each, fee = random.uniform(5, 30), random.uniform(0, 8)

    def rule(view):
        staff = view.variable("staff", view.horizon, lower=0, integer=True)
        yield view.treated <= each * staff
        view.charge(fee * staff.sum())

    return rule


def other_rules(random):
    rules = [
        StepCap(random.uniform(20, 80)),
        StepFloor(random.uniform(5, 50)),
        TreatmentParity(random.uniform(0.05, 0.3)),
        Rule(lambda view: view.failures <= 60, name="failures"),
    ]
    chosen = [rule for rule in rules if random.random() < 0.4]
    return [rule.soft(random.uniform(0, 0.3)) if random.random() < 0.4 else rule for rule in chosen]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("integers", [open_sites, nobody_or_many, never_twice, shifts])
def test_it_agrees_with_milp(integers, seed):
    random = np.random.default_rng(seed)
    changes = {"ranked": False, "objective": "max-min" if seed % 4 == 3 else "total"}
    changes |= {"treatments": TREATMENTS} if seed % 3 == 2 else {}
    problem = sites(integers(random), *other_rules(random), **changes)
    plan, expected = (solve_once(problem, name, Settings()) for name in ("branch", "milp"))
    if integers is shifts and plan.status == "feasible":  # general integers can stall it
        assert plan.objective <= expected.objective * (1 + 1e-6) <= plan.bound * (1 + 1e-6)
        return
    assert plan.status == expected.status
    if expected.objective is not None:
        assert plan.objective == pytest.approx(expected.objective, rel=1e-6, abs=1e-9)


def test_binaries_that_only_record_the_policy_need_no_branch():
    def thresholds(view):
        reached = view.binary("reached", view.lattice.size)
        yield view.by_state.treated <= view.lattice.mass * reached
        low = np.flatnonzero(view.lattice.count < view.lattice.step)
        yield reached[low] <= reached[low + 1]

    fields = {"prior": BetaPrior(0.5, 20), "horizon": 10, "budget": 0.1}
    plan = solve(OverTimeAllocation(**fields, constraints=[thresholds]), "branch")
    assert plan.objective == pytest.approx(solve(OverTimeAllocation(**fields)).objective)
    assert plan.nodes == 2  # the root, and then the same with its integers fixed


def uptime(view):
    for name in view.groups:
        on = view.binary(f"on {name}", view.horizon)
        yield view.group(name).treated <= 25 * on
        yield on[2:] >= on.diff()[:-1]
        view.charge(3 * on.sum())


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_NODES", 1)
    monkeypatch.setattr(solver, "_SHRINKING", 0.0)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    "seed, rules, changes",
    [
        (0, [], {}),
        (1, [StepCap(30)], {}),
        (2, [StepFloor(8).soft(0.05)], {}),
        (3, [], {"objective": "max-min"}),
    ],
)
def test_the_groups_apart_bound_the_optimum_closely(seed, rules, changes):
    problem = clinics(np.random.default_rng(seed), uptime, *rules, **changes)
    bounds = []
    settings = Settings(progress=lambda _, bound: bounds.append(bound))
    plan, best = solve_with(problem, "branch", settings), solve(problem, "milp").objective
    assert plan.objective <= best * (1 + 1e-6)
    assert min(bounds) >= best * (1 - 1e-9)
    assert plan.bound - best <= (bounds[0] - best) / 2


@pytest.mark.usefixtures("impatient")
def test_a_gap_that_is_left_goes_to_milp():
    rules = WholeTreatments(), StepCap(21.3)
    problem = clinics(np.random.default_rng(0), *rules, treatments=TREATMENTS, budget=40)
    alone, plan = solve(problem, "branch"), solve(problem, time_limit=0.5)
    assert (alone.status, plan.tried[0]) == ("feasible", "branch")
    assert alone.gap < 0.03
    assert plan.objective is None or plan.objective <= alone.bound


def test_a_search_that_is_cut_short_keeps_its_plan_and_a_true_bound(monkeypatch):
    problem, reports = clinics(np.random.default_rng(0), uptime), []

    def watch(objective, bound):
        reports.append(objective)
        if objective is not None:
            monkeypatch.setattr("forestall.base.deadline.perf_counter", lambda: 1e12)

    plan = solve_with(problem, "branch", Settings(1000, progress=watch))
    monkeypatch.undo()
    assert (plan.status, plan.objective) == ("time_limit", pytest.approx(reports[-1]))
    assert plan.objective <= solve(problem, "milp").objective * (1 + 1e-9) < plan.bound


def test_rounds_beside_running_totals():
    problem = sites(MaxRounds(2), FundingRelease([50, 0, 100, 0, 50]))
    assert solve(problem, "branch").objective == pytest.approx(solve(problem, "dates").objective)


@pytest.mark.parametrize("seed", range(4))
def test_it_keeps_an_order_that_goes_against_the_gains(seed):
    failure = np.random.default_rng(seed).uniform([0.2, 0.01, 0.1], [0.4, 0.03, 0.2])
    chain = Chain(STATES, [0.5, 0.3, 0.2], failure, MOVES)
    fields = {"chain": chain, "size": 200, "horizon": 5, "budget": 70, "constraints": [StepCap(45)]}
    problem = OverTimeAllocation(**fields, ranked=True)
    plan = solve(problem)
    assert (plan.solver, plan.status) == ("branch", "optimal")
    assert plan.objective == pytest.approx(solve(problem, "milp-full").objective)
    assert plan.objective < 0.99 * solve(OverTimeAllocation(**fields, ranked=False)).objective


def test_a_limit_on_whole_treatments_comes_down_to_what_they_can_cost():
    treatments = [Treatment("call", 0.8, 0.4), Treatment("visit", 2, 0.9)]
    caps = StepCap([3.1, 3.2, 0.3, 0.8 * 3, 7]), StepCap(5, name="soft").soft(1)
    problem = sites(WholeTreatments(), *caps, treatments=treatments, ranked=False, budget=12)
    (cut,) = rounded_limits(problem)
    assert -cut.excess.constant == pytest.approx([2.8, 0, 6.8])
    assert list(rounded_limits(sites(*caps, treatments=treatments))) == []


def test_a_limit_that_rounding_took_below_zero_is_not_cut_further():
    def used_up(limit):
        rules = WholeTreatments(), lambda view: view.spend[0] <= limit
        return sites(*rules, treatments=TREATMENTS, budget=10, horizon=3)

    plan = solve(used_up(0.3 - (0.1 + 0.2)), "branch")
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(solve(used_up(0), "milp").objective)


def test_a_fee_in_an_objective_is_refused_and_not_lost():
    def objective(view):
        view.charge(50 * view.binary("on", 4).sum())
        return view.benefit.sum()

    with pytest.raises(InputError, match="objective cannot charge a fee"):
        solve(sites(objective=objective))


def test_gates_beside_an_order_with_a_cost_go_to_milp():
    chain = Chain(STATES, [0.5, 0.3, 0.2], [0.3, 0.01, 0.1], MOVES)
    groups = [Group(name, 100, chain=chain) for name in "abc"]
    problem = sites(on_sites(CLOSING["implies"]), groups=groups, budget=40, ranked=True)
    with pytest.raises(Refusal, match=r"^branch cannot honour 'ranked'"):
        solve(problem, "branch")
    assert solve(problem).tried == ("milp",)


def test_the_integers_of_a_start_are_the_first_plan():
    problem = clinics(np.random.default_rng(0), uptime)
    start = solve(problem, "milp")
    settings = Settings(start=start, any_feasible=True)
    assert solve_with(problem, "branch", settings).objective == pytest.approx(start.objective)


def test_it_needs_integers():
    with pytest.raises(Refusal, match="branch needs integer variables"):
        solve(sites(StepCap(50)), "branch")


@pytest.mark.parametrize(
    "rounds, releases, first",
    [(2, [100, 0, 0, 0] * 2, "dates"), (2, 25, "branch"), (5, [100, 0, 0, 0] * 2, "branch")],
)
def test_running_totals_go_to_dates_only_with_few_dates_and_releases(rounds, releases, first):
    problem = sites(MaxRounds(rounds), FundingRelease(releases), horizon=8)
    assert solve_once(problem, "auto", Settings(any_feasible=True)).tried == (first,)


def test_slow_nodes_leave_the_search_to_milp(monkeypatch):
    def never_twice(view):
        yield (view.spend[1:] <= 0) | (view.spend[:-1] <= 0)

    problem = OverTimeAllocation(
        prior=BetaPrior(0.5, 20), horizon=20, size=1000, budget=150, constraints=[never_twice]
    )
    patient = solve(problem)
    monkeypatch.setattr(LinearProgram, "pivots", 10_000)
    hasty = solve(problem)
    assert (patient.solver, hasty.solver, hasty.status) == ("branch", "milp", "optimal")
    assert hasty.objective == pytest.approx(patient.objective, rel=1e-6)


@pytest.mark.parametrize("name", ["_round", "_worst", "_schedule"])
def test_a_variable_may_have_the_name_of_one_that_the_problem_adds(name):
    def staff(view):
        people = view.variable(name, 4, lower=0)
        yield view.treated <= people
        yield people.sum() <= 30

    fields = {"prior": BetaPrior(0.5, 12), "horizon": 4, "size": 1000, "objective": "max-min"}
    plan = solve(OverTimeAllocation(**fields, budget=60, constraints=[staff, MaxRounds(2)]))
    plain = solve(OverTimeAllocation(**fields, budget=30, constraints=[MaxRounds(2)]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(plain.objective, rel=1e-6))
