"""Each built-in against an independently written model, and each price against its slopes."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pytest

from forestall.base.errors import Refusal
from forestall.instances import load
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Blackout,
    Constraint,
    FundingRelease,
    Group,
    GroupCap,
    GroupFloor,
    InputError,
    MaxRounds,
    MinBatch,
    OverTimeAllocation,
    Progress,
    Ramp,
    Rule,
    Scenario,
    SetupCost,
    StepCap,
    StepFloor,
    TreatmentParity,
    WholeTreatments,
)
from forestall.solvers import check, evaluate, solve

T, BUDGET, STEPS = 6, 20, range(1, 7)
GROUPS = {"a": (100, 1, 6), "b": (60, 0.5, 12)}
TWO = OverTimeAllocation(
    groups=[Group(name, size, BetaPrior(a, b)) for name, (size, a, b) in GROUPS.items()],
    horizon=T,
    budget=BUDGET,
    ranked=False,
)
ONE = OverTimeAllocation(prior=BetaPrior(0.5, 12), size=60, horizon=T, budget=7.5, ranked=False)


def spend(book, t):
    return book.total("spend", step=t)


def gap(book, amount):
    return book.total(amount, group="a") / 100 - book.total(amount, group="b") / 60


LINEAR = [
    (StepCap(5), lambda b: [spend(b, t) <= 5 for t in STEPS]),
    (
        StepCap([2, 9, 1, 9, 9, 9]),
        lambda b: [spend(b, 1) <= 2, spend(b, 3) <= 1, *(spend(b, t) <= 9 for t in STEPS)],
    ),
    (StepFloor(1.5), lambda b: [spend(b, t) >= 1.5 for t in STEPS]),
    (
        FundingRelease(4.5),
        lambda b: [sum(spend(b, s) for s in range(1, t + 1)) <= 4.5 * t for t in STEPS],
    ),
    (Blackout([1, 3]), lambda b: [spend(b, 1) == 0, spend(b, 3) == 0]),
    (Ramp(up=1, down=2), lambda b: [(-2, spend(b, t + 1) - spend(b, t), 1) for t in STEPS[:-1]]),
    (GroupCap("a", 8), lambda b: [b.total("spend", group="a") <= 8]),
    (GroupFloor("b", 12), lambda b: [b.total("spend", group="b") >= 12]),
    (TreatmentParity(0.01), lambda b: [(-0.01, gap(b, "treated"), 0.01)]),
    (BenefitParity(0.005), lambda b: [(-0.005, gap(b, "benefit"), 0.005)]),
]
INTEGER = [
    (WholeTreatments(), lambda b: [spend(b, t) == b.m.whole[t] for t in STEPS]),
    (MaxRounds(2), lambda b: [sum(b.m.open.values()) <= 2]),
    (SetupCost(0.3), lambda b: [b.total("spend") + 0.3 * sum(b.m.open.values()) <= 7.5]),
    (MinBatch(2.5), lambda b: [spend(b, t) >= 2.5 * b.m.open[t] for t in STEPS]),
]


@pytest.mark.parametrize(
    ("base", "constraint", "rows"), [*((TWO, *c) for c in LINEAR), *((ONE, *c) for c in INTEGER)]
)
def test_against_an_independent_model(textbook, base, constraint, rows):
    book = textbook(T, base.budget, GROUPS if base is TWO else {"b": GROUPS["b"]})
    plan = solve(replace(base, constraints=[constraint]))
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(book.best(rows(book)), rel=1e-6)
    assert plan.objective < solve(base).objective * (1 - 1e-5)  # or else the rule was not tested


def test_costs_discount_and_efficacy(textbook):
    prices = [2, 1.5, 1, 1, 0.5, 0.5]
    groups = [TWO.groups[0], replace(TWO.groups[1], cost=0.4)]
    problem = replace(TWO, groups=groups, cost=prices, discount=0.9, efficacy=0.7)
    book = textbook(T, BUDGET, GROUPS, cost=lambda g, t: prices[t - 1] if g == "a" else 0.4)
    best = book.best(
        objective=sum(0.7 * 0.9 ** (t - 1) * book.total("benefit", step=t) for t in STEPS)
    )
    assert [solve(problem, s).objective for s in ("dp", "milp")] == pytest.approx(
        [best] * 2, rel=1e-6
    )


def test_max_min(textbook):
    book = textbook(T, BUDGET, GROUPS)
    rows = [book.m.worst <= book.total("benefit", group=g) / GROUPS[g][0] for g in GROUPS]
    plan = solve(replace(TWO, objective="max-min"))
    assert (plan.status, plan.proof) == ("optimal", "prices")
    assert plan.objective == pytest.approx(book.best(rows, book.m.worst), rel=1e-6)


@dataclass(frozen=True)
class Loosened(Constraint):
    inner: Constraint
    direction: np.ndarray
    by: float

    def relations(self, view):
        for relation in self.inner.relations(view):
            room = self.by * self.direction[: len(relation.excess)]
            yield replace(relation, excess=relation.excess - room)


@pytest.mark.parametrize("constraint", [constraint for constraint, _ in LINEAR])
def test_prices_lie_between_the_one_sided_slopes(constraint, rng):
    direction = rng.uniform(0.5, 1, T)
    step = 1e-5 if "parity" in constraint.kind else 1e-3
    plan = solve(replace(TWO, constraints=[constraint]))
    price = sum(row.price @ direction[: len(row.price)] for row in plan.constraints[1:])

    def slope(by):
        moved = solve(replace(TWO, constraints=[Loosened(constraint, direction, by)]))
        return np.inf if moved.status == "infeasible" else (moved.objective - plan.objective) / by

    assert 0 < slope(step) - 1e-6 <= price <= slope(-step) + 1e-6
    moved = [solve(replace(plan.problem, budget=BUDGET + by)).objective for by in (1e-3, -1e-3)]
    right, left = (np.array(moved) - plan.objective) / [1e-3, -1e-3]
    assert right - 1e-6 <= plan.prices["budget"] <= left + 1e-6


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_max_rounds_is_the_best_set_of_steps(rounds):
    problem = replace(ONE, ranked=True)
    closed = combinations(STEPS, T - rounds)
    best = max(solve(replace(problem, constraints=[Blackout(steps)])).objective for steps in closed)
    assert solve(replace(problem, constraints=[MaxRounds(rounds)])).objective == pytest.approx(
        best, rel=1e-9
    )


def test_one_round_is_the_best_one_time_allocation():
    problem = OverTimeAllocation(
        prior=BetaPrior(1, 8), horizon=20, budget=0.002, prior_step=1, constraints=[MaxRounds(1)]
    )
    plan = solve(problem)
    assert np.flatnonzero(plan.spend).tolist() == [2]
    assert plan.objective == pytest.approx(0.0019478197409231893, rel=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_exhaustive_search_agrees_under_constraints(seed):
    rng = np.random.default_rng(seed)
    library = [
        *(StepCap(3), StepFloor(1), FundingRelease(2), Blackout([2]), Ramp(1, 1), MaxRounds(2)),
        *(SetupCost(0.6), MinBatch(2), GroupCap("a", 2), GroupFloor("b", 3), TreatmentParity(0.05)),
    ]
    chosen = [library[at] for at in rng.choice(len(library), 2, replace=False)]
    chosen[0] = chosen[0].soft(0.05) if seed % 3 == 0 else chosen[0]
    groups = [Group(name, 30, BetaPrior(*rng.uniform([0.3, 3], [1, 15]))) for name in "ab"]
    problem = OverTimeAllocation(
        groups=groups,
        horizon=4,
        budget=rng.uniform(4, 8),
        objective="max-min" if seed % 5 == 0 else "total",
        constraints=[WholeTreatments(), *chosen],
    )
    comparison = check(problem)
    assert {"milp", "milp-full", "search"} <= {result.solver for result in comparison.results}
    assert comparison.agree
    exact = [result for result in comparison.results if result.solver != "whole"]
    assert all(result.status in ("optimal", "infeasible") for result in exact)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("auxiliary", [False, True])
def test_units_do_not_change_the_plan(unit, auxiliary):
    def solved(unit):
        def rule(view):
            peak = view.variable("peak") if auxiliary else 2 * unit
            yield view.spend * unit <= peak
            yield view.spend.sum() * unit + 2 * peak <= 11 * unit

        return solve(replace(ONE, constraints=[rule]))

    plain, scaled = solved(1), solved(unit)
    assert scaled.status == "optimal"
    assert scaled.spend == pytest.approx(plain.spend, abs=1e-7)
    assert scaled.prices["rule"] * unit == pytest.approx(plain.prices["rule"], abs=1e-7)


@pytest.mark.parametrize("limit", [1e-5, 1e-8])
def test_a_cap_far_below_the_budget(limit):
    problem = OverTimeAllocation(
        prior=BetaPrior(1, 5), horizon=30, budget=0.5, constraints=[StepCap(limit)]
    )
    plan = solve(problem)
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(
        solve(replace(problem, budget=30 * limit)).objective, rel=1e-6, abs=0
    )


def test_a_soft_constraint_is_broken_only_where_that_pays(textbook):
    hard = solve(replace(TWO, constraints=[StepCap(5)]))
    dearest = hard.prices["step-cap"].max()
    assert solve(
        replace(TWO, constraints=[StepCap(5).soft(2 * dearest)])
    ).objective == pytest.approx(hard.objective)
    soft = solve(replace(TWO, constraints=[StepCap(5).soft(dearest / 2)]))
    assert soft.penalty == pytest.approx(dearest / 2 * np.maximum(soft.spend - 5, 0).sum())
    assert hard.objective < soft.objective < solve(TWO).objective
    assert soft.prices["step-cap"].max() == pytest.approx(dearest / 2)


def test_a_users_own_binaries():
    def never_twice_running(view):
        on = view.binary("on", view.horizon)
        yield (view.spend <= view.budget * on).as_definition()
        yield on[1:] + on[:-1] <= 1

    plan = solve(replace(ONE, constraints=[never_twice_running]))
    allowed = [s for n in (1, 2, 3) for s in combinations(STEPS, n) if 1 not in np.diff(s)]
    best = max(
        solve(replace(ONE, constraints=[Blackout(set(STEPS) - set(s))])).objective for s in allowed
    )
    assert (plan.objective, plan.integers_fixed) == (pytest.approx(best, rel=1e-7), True)


def test_an_empty_sum_is_a_plain_truth():
    assert solve(replace(ONE, constraints=[Rule(lambda view: sum([]) <= 1)])).status == "optimal"
    assert solve(replace(ONE, constraints=[Rule(lambda view: sum([]) >= 1)])).conflict == (
        "lambda",
    )


def test_set_up_costs_are_paid_only_for_rounds_that_are_held():
    problem = replace(
        ONE, ranked=True, constraints=[WholeTreatments(), SetupCost(0.1), MaxRounds(5)]
    )
    for plan in solve(problem), evaluate(problem, spend=[2, 0, 3, 0, 0, 0]):
        held = np.count_nonzero(plan.spend)
        assert (plan.fees, plan.slacks["max-rounds"]) == pytest.approx((0.1 * held, 5 - held))


@pytest.mark.parametrize("big", [10, 1e6, 1e9, 1e13])
@pytest.mark.parametrize("inverted", [False, True])
def test_a_big_m_opens_no_loophole(big, inverted):
    def two_rounds(view):
        on = 1 - view.binary("off", T) if inverted else view.binary("on", T)
        yield (view.spend <= big * on).as_definition()
        yield on.sum() <= 2

    problem = replace(ONE, constraints=[two_rounds])
    plan, best = solve(problem), solve(replace(ONE, constraints=[MaxRounds(2)]))
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(best.objective, rel=1e-6))
    assert evaluate(problem, policy=solve(ONE).policy).status == "infeasible"


def test_a_fee_comes_out_of_the_budget_and_a_rebate_is_refused():
    def charging(fee):
        return replace(ONE, constraints=[lambda view: view.charge(fee(view)) or []])

    flat, tax = solve(charging(lambda view: 2.5)), solve(charging(lambda view: 0.5 * view.spend))
    assert [flat.objective, tax.objective] == pytest.approx(
        [solve(replace(ONE, budget=5)).objective] * 2
    )
    with pytest.raises(InputError, match="lower `cost`"):
        solve(charging(lambda view: -0.5 * view.spend))


def test_an_infinite_limit_is_no_limit():
    endless = solve(replace(ONE, constraints=[lambda view: view.spend <= [1, 1, *[np.inf] * 4]]))
    assert endless.objective == pytest.approx(
        solve(replace(ONE, constraints=[StepCap([1, 1, 9, 9, 9, 9])])).objective
    )


def test_rare_states_are_not_treated_for_nothing():
    weekly = load("weekly-cap")
    plan = solve(replace(weekly, constraints=[*weekly.constraints, Blackout(range(2, 53))]))
    assert (plan.status, plan.spend.tolist()) == ("optimal", pytest.approx([30] + [0] * 51))


def test_a_problem_too_large_for_every_solver_gives_each_ones_limit(monkeypatch):
    for module in "rare_states", "columns.choosing":
        monkeypatch.setattr(f"forestall.solvers.over_time.{module}.MOST_STATES", 5)
    monkeypatch.setattr("forestall.solvers.over_time.columns.generation.MOST_ROWS", 3)
    problem = OverTimeAllocation(
        prior=BetaPrior(1, 1), horizon=4, budget=0.5, constraints=[StepCap(0.2)]
    )
    with pytest.raises(Refusal) as refusal:
        solve(problem)
    assert str(refusal.value) == (
        "columns takes up to 3 rows and this has 5. milp takes up to 5 states and this has 14."
        " Use longer steps or fewer states."
    )


def test_a_conflict_is_found_under_worst_share_where_a_rule_reads_the_budget():
    problem = OverTimeAllocation(
        scenarios=[
            Scenario("mild", prior=BetaPrior(1, 9)),
            Scenario("harsh", prior=BetaPrior(1, 3)),
        ],
        horizon=3,
        budget=0.2,
        objective="worst-share",
        constraints=[Rule(lambda view: view.spend <= view.budget / 4, name="cap"), StepFloor(0.06)],
    )
    assert solve(problem).conflict == ("cap", "step-floor")


@pytest.mark.parametrize("constraints", [[], [StepCap(3)], [WholeTreatments()], [MaxRounds(1)]])
def test_progress_past_the_end_of_every_group_is_refused(constraints):
    groups = [
        Group(name, 100, BetaPrior(1, 5), horizon=last) for name, last in (("a", 2), ("b", 3))
    ]
    problem = OverTimeAllocation(groups=groups, horizon=5, budget=20, constraints=constraints)
    late = replace(problem, progress=Progress(4, [], np.zeros(problem.lattice.size)))
    with pytest.raises(Refusal, match="every group has ended by step 3"):
        solve(late)


def test_an_objective_with_no_limit_does_not_hide_that_the_rank_order_cannot_hold():
    problem = OverTimeAllocation(
        prior=BetaPrior(1, 3),
        horizon=3,
        budget=0.05,
        objective=lambda view: view.variable("bonus"),
        constraints=[Rule(lambda view: view.where(count=0).treated[0] >= 0.04, name="unwarned")],
    )
    assert set(solve(problem).conflict) == {"budget", "unwarned", "ranked"}
    with pytest.raises(InputError, match="no limit"):
        solve(replace(problem, ranked=False))


def test_parity_in_benefit_between_groups_that_can_gain_no_more_is_in_the_past():
    groups = [Group(name, 100, BetaPrior(1, 5), horizon=2) for name in "ab"]
    problem = OverTimeAllocation(
        groups=groups, horizon=3, budget=20, constraints=[BenefitParity(0)]
    )
    lattice = problem.lattice
    treated = 5.0 * ((lattice.group == 0) & (lattice.count == 1))[lattice.layer(1)]
    progress = Progress(2, lattice.mass[lattice.layer(2)], treated)
    assert solve(replace(problem, progress=progress)).status == "optimal"
