"""One step of a real programme: timings, second runs, freed places and a past that went wrong."""

from dataclasses import replace

import numpy as np
import pytest

from forestall.fieldwork.replanning.constrained import feasible_plan
from forestall.fieldwork.replanning.deciding import decide
from forestall.fieldwork.replanning.replanner import Planner
from forestall.fieldwork.replanning.snapshot import Snapshot
from forestall.models import (
    BenefitParity,
    BetaPrior,
    Chain,
    Group,
    GroupCap,
    InputError,
    MaxRounds,
    MinBatch,
    OverTimeAllocation,
    Progress,
    Ramp,
    Refusal,
    Scenario,
    SetupCost,
    StepCap,
    StepFloor,
    Treatment,
    TreatmentCap,
    TreatmentParity,
)
from forestall.solvers import solve

GROUPS = [Group("a", 120, BetaPrior(0.5, 8)), Group("b", 80, BetaPrior(0.5, 16))]
PROBLEM = OverTimeAllocation(horizon=5, budget=30, groups=GROUPS)
TREATMENTS = [Treatment("call", 1, 0.3), Treatment("tutor", 2.5, 0.6)]


def expected_at(problem, step):
    lattice = problem.lattice
    return np.round(lattice.mass[lattice.layer(step)])


def decided(problem, step, past=(), freed=0):
    """The decision after `past`, which lists the step, count, group and number of people."""
    lattice, treated = problem.lattice, np.zeros(problem.lattice.gains.shape)
    for when, count, group, people in past:
        treated[0, lattice.index(when, count, group=group)] += people
    places = np.zeros_like(treated[:, lattice.layer(step)])
    places[0, 0] = freed
    return decide(Planner(problem), step, expected_at(problem, step), treated, places)


def random_problem(random):
    def chain():
        failure = np.sort(random.uniform(0, 0.3, 3))
        return Chain(list("xyz"), [0.6, 0.3, 0.1], failure, random.dirichlet([2] * 3, 3))

    def group(name):
        model = {"chain": chain()} if random.random() < 0.5 else {"prior": BetaPrior(0.5, 6)}
        last = int(random.integers(2, 5))
        arrivals = [50, *random.integers(0, 2, last - 1) * 20]
        return Group(name, arrivals=arrivals, horizon=last, cost=random.choice([1, 1.5]), **model)

    treatments = TREATMENTS if random.random() < 0.5 else []
    groups = [group("a"), group("b")]
    return OverTimeAllocation(horizon=4, budget=30, groups=groups, treatments=treatments)


@pytest.mark.parametrize("seed", range(15))
def test_the_price_search_begins_the_best_plan_on_the_general_model(seed):
    random = np.random.default_rng(seed)
    problem = replace(random_problem(random), ranked=False)
    step, planner = int(random.integers(1, 4)), Planner(problem, whole=False)
    layer = problem.lattice.layer(step)
    waiting = random.integers(0, 30, (4, layer.stop - layer.start)).astype(float)
    spent = random.uniform(0, 30, 4)
    chosen = planner.replan(Snapshot(step, waiting, spent))
    for people, gone, now in zip(waiting, spent, chosen, strict=True):
        start = Progress(step, people, np.zeros((len(now), layer.start)))
        best = solve(replace(problem, budget=30 - gone, progress=start))
        held = replace(problem, budget=30 - gone, progress=start, constraints=[today_is(now)])
        assert solve(held).objective == pytest.approx(best.objective, rel=1e-6)


def today_is(counts):
    def rule(view):
        lattice = view.lattice
        states = np.r_[lattice.layer(lattice.first_step)]
        for treatment, people in enumerate(counts):
            yield view.share[states + treatment * lattice.size] * lattice.mass[states] == people

    return rule


@pytest.mark.parametrize("seed", range(12))
def test_a_whole_term_keeps_every_rule_and_a_second_run_adds_nobody(seed):
    random = np.random.default_rng(seed)
    problem = replace(random_problem(random), ranked=bool(seed % 2))
    name = problem.decision.treatments[-1]
    rules = [[], [StepCap(11.5), GroupCap("a", 12)], [TreatmentCap(name, 14.2), StepCap(11.5)]]
    problem = replace(problem, constraints=rules[seed % 3])
    planner, lattice = Planner(problem), problem.lattice
    treated = np.zeros(lattice.gains.shape)
    for step in range(1, 5):
        layer = lattice.layer(step)
        waiting = random.poisson(lattice.mass[layer] * 0.8 + 0.2).astype(float)
        none_freed = np.zeros_like(treated[:, layer])
        counts = decide(planner, step, waiting, treated, none_freed).counts
        assert (counts == counts.round()).all() and counts.min(initial=0) >= 0
        left, treated[:, layer] = waiting - counts.sum(axis=0), counts
        assert left.min(initial=0) >= 0
        assert not decide(planner, step, left, treated, none_freed).counts.any()
        queue, rank = lattice.queues.queue[layer], lattice.rank[layer]
        for state in np.flatnonzero(counts.any(axis=0) & problem.ranked):
            assert not left[(queue == queue[state]) & (rank > rank[state])].any()
    spend = treated * lattice.costs
    assert 10 < spend.sum() <= 30
    if seed % 3:
        assert lattice.by_cell(spend).sum(axis=1).max() <= 11.5
        assert (
            lattice.by_cell(spend)[:, 0].sum() <= 12 if seed % 3 == 1 else spend[-1].sum() <= 14.2
        )


@pytest.mark.parametrize("rules", [[], [StepCap(40)], [MaxRounds(4)]], ids=["price", "lp", "milp"])
@pytest.mark.parametrize(("timing", "people"), [("at-once", 24), ("evenly", 8)])
def test_the_timing_sets_what_a_step_spends(rules, timing, people):
    problem = replace(PROBLEM, timing=timing, constraints=rules)
    assert decided(problem, 2, [(1, 1, 0, 6)]).counts.sum() == people
    assert decided(problem, 2, [(1, 1, 0, 6), (2, 0, 1, 3)]).counts.sum() == people - 3


def test_an_even_share_gives_way_to_a_floor():
    problem = replace(PROBLEM, timing="evenly", constraints=[StepFloor([12, 0, 0, 0, 0])])
    assert decided(problem, 1).counts.sum() >= 12


def test_scenarios_spend_their_schedule():
    scenarios = [Scenario("mild", BetaPrior(2, 60)), Scenario("harsh", BetaPrior(0.5, 5))]
    problem = OverTimeAllocation(horizon=5, size=500, budget=100, scenarios=scenarios)
    planner, spent = Planner(problem), [0.0]
    for step in range(1, 6):
        snapshot = Snapshot(step, expected_at(planner.problem, step)[None], np.array(spent[-1:]))
        spent.append(spent[-1] + planner.replan(snapshot).sum())
    assert spent[1:] == pytest.approx(np.floor(solve(problem).spend.cumsum() + 1e-6))


@pytest.mark.parametrize("rules", [[], [StepCap(40)]], ids=["price", "lp"])
def test_freed_places_are_filled_now(rules):
    problem = replace(PROBLEM, cost=[5, 1, 1, 1, 1], budget=30, constraints=rules)
    assert decided(problem, 1).counts.sum() == 0  # waiting is cheaper
    assert decided(problem, 1, freed=2).counts.sum() == 2
    assert decided(problem, 1, freed=9).counts.sum() == 6


def test_freed_places_stop_at_a_cap():
    problem = replace(PROBLEM, constraints=[StepCap(5)])
    assert decided(problem, 2, [(2, 1, 0, 3)], freed=4).counts.sum() == 2


@pytest.mark.parametrize(
    ("rules", "past"),
    [
        ([StepFloor(4)], []),
        ([MinBatch(5)], [(1, 1, 0, 2)]),
        ([StepCap(8)], [(1, 0, 0, 15)]),
        ([Ramp(down=2)], [(2, 0, 0, 20)]),
        ([Ramp(up=2), StepFloor([0, 0, 6, 0, 0])], []),
        ([SetupCost(2)], [(1, 1, 0, 2)]),
    ],
    ids=["floor", "batch", "cap", "ramp down", "ramp up", "fee"],
)
def test_a_past_that_broke_a_rule_does_not_block_later_steps(rules, past):
    decision = decided(replace(PROBLEM, constraints=rules), 3, past)
    assert decision.obstacle is None and decision.counts.any()
    fees = 2 * (len(past) + 1) * isinstance(rules[0], SetupCost)
    assert sum(people for *_, people in past) + decision.counts.sum() + fees <= 30


def test_a_cap_that_was_passed_is_passed_no_further():
    problem = replace(PROBLEM, constraints=[GroupCap("a", 5)])
    counts = decided(problem, 4, [(1, 1, 0, 8)]).counts[0]
    group = problem.lattice.group[problem.lattice.layer(4)]
    assert (counts[group == 0].sum(), counts[group == 1].sum()) == (0, 22)
    today = decided(replace(PROBLEM, constraints=[StepCap(5)]), 2, [(2, 0, 0, 8)])
    assert not today.counts.any() and today.obstacle is None


def test_offers_made_out_of_order_leave_the_rest_in_order_and_in_parity():
    problem = replace(PROBLEM, constraints=[BenefitParity(0.004)])
    lattice, layer = problem.lattice, problem.lattice.layer(3)
    counts = decided(problem, 3, [(3, 0, 0, 4)]).counts[0]
    left = expected_at(problem, 3) - counts
    counts_by_group = counts.reshape(-1, 2)
    for group in range(2):
        lowest = np.flatnonzero(counts_by_group[:, group]).min()
        assert not left.reshape(-1, 2)[lowest + 1 :, group].any()
    counts[0] += 4
    benefit = (counts * lattice.gain[layer]).reshape(-1, 2).sum(axis=0) / [120, 80]
    assert abs(benefit[0] - benefit[1]) <= 0.004


def test_a_floor_that_cannot_be_met_is_named():
    decision = decided(replace(PROBLEM, constraints=[StepFloor(5)]), 2, [(1, 0, 0, 20)])
    assert not decision.counts.any() and "'step-floor'" in decision.obstacle


def test_later_arrivals_stay_only_if_the_instance_is_in_people():
    people = OverTimeAllocation(prior=BetaPrior(1, 9), arrivals=[60, 0, 40, 0], horizon=4, budget=9)
    shares = replace(people, arrivals=[0.6, 0, 0.4, 0], budget=0.09)
    entered = np.array([[50], [10]])
    assert Planner.of(people, entered, 1).problem.arrivals == (50, 10, 40, 0)
    assert Planner.of(shares, entered, 60).problem.arrivals == pytest.approx((5 / 6, 1 / 6, 0, 0))


def test_a_group_with_nobody_is_refused_only_where_groups_are_compared():
    capped = Planner.of(replace(PROBLEM, constraints=[StepCap(9)]), np.array([[100, 0]]), 1)
    waiting = np.array([[0, 0, 0, 0, 40, 0, 10, 0, 5, 0.0]])
    nobody_before = tuple(np.zeros((1, 1, 2 * step + 2)) for step in (1, 2, 3))
    assert capped.replan(Snapshot(4, waiting, np.zeros(1), nobody_before)).sum() == 9
    with pytest.raises(InputError, match="nobody in group 'b'"):
        Planner.of(replace(PROBLEM, constraints=[TreatmentParity(0.1)]), np.array([[100, 0]]), 1)


def test_a_simple_timing_needs_total_utility():
    with pytest.raises(Refusal, match="timing 'evenly'"):
        Planner(replace(PROBLEM, timing="evenly", objective="max-min"))


@pytest.mark.parametrize("rule", [TreatmentParity(0.006), StepFloor(3.2), Ramp(up=2, down=3)])
def test_rounding_the_linear_program_starts_as_good_a_plan_as_the_milp(rule):
    groups = [GROUPS[0], replace(GROUPS[1], cost=1.5)]
    problem = replace(PROBLEM, groups=groups, constraints=[rule])
    planner, waiting = Planner(problem), expected_at(problem, 1)
    assert planner.rounds_a_linear_program
    counts = planner.replan(Snapshot.at_start(waiting[None]))[0]
    rest = planner.remaining(1, waiting, np.zeros((1, 0)))
    best = feasible_plan(rest, 1)
    following = feasible_plan(replace(rest, constraints=[rule, today_is(counts)]), 1)
    assert following.objective == pytest.approx(best.objective, rel=5e-3)
