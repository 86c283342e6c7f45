"""`dates`: its answers against independent ones, and its tree as a proof."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from forestall.models import (
    BetaPrior,
    Blackout,
    Chain,
    FundingRelease,
    Group,
    MaxRounds,
    MinBatch,
    NativeRule,
    OverTimeAllocation,
    Refusal,
    Scenario,
    SetupCost,
    StepCap,
    StepFloor,
    Treatment,
    TreatmentParity,
    WholeTreatments,
)
from forestall.models.over_time.progress import Progress
from forestall.solvers import Answer, check, solve
from forestall.solvers.interface import Settings
from forestall.solvers.over_time.dates import bounds, jumps, solver
from forestall.solvers.over_time.dates.bounds import Node, NodeBounds
from forestall.solvers.over_time.dates.jumps import Jumps
from forestall.solvers.over_time.dates.proof import NextDateTree, OpenOrClosedTree
from forestall.solvers.over_time.dates.rows import DateRows, Multipliers
from forestall.solvers.over_time.dates.solver import solve_dates
from forestall.solvers.solving import solve_with


def cohort(*rules, alpha=0.5, beta=20, horizon=12, budget=0.1, **changes):
    prior = BetaPrior(alpha, beta)
    return OverTimeAllocation(
        prior=prior, horizon=horizon, budget=budget, constraints=rules, **changes
    )


def general(*rules):
    """A chain and a prior side by side, with arrivals, two treatments and a shorter horizon."""
    moves = [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]]
    chain = Chain(["fine", "shaky", "crisis"], [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], moves)
    groups = [
        Group("chain", chain=chain, arrivals=[50, 20, 0, 20, 10, 0, 5]),
        Group("prior", prior=BetaPrior(1, 6), arrivals=[30, 0, 30, 0, 0, 0, 0], horizon=6),
    ]
    treatments = [Treatment("call", 1, 0.3), Treatment("tutor", 4, 0.9)]
    return OverTimeAllocation(
        groups=groups, treatments=treatments, horizon=7, budget=40, ranked=False, constraints=rules
    )


def under_way(problem):
    """The problem at step 3, with some people treated at step 1."""
    lattice = problem.lattice
    treated = np.zeros((lattice.treatments, lattice.layer(3).start))
    treated[0, 1] = 2
    return replace(problem, progress=Progress(3, lattice.mass[lattice.layer(3)], treated))


def claiming(answer):
    return lambda problem, settings: answer


def dates_of(plan):
    return (np.flatnonzero(plan.spend > 1e-12) + 1).tolist()


# Answers


@pytest.mark.parametrize(
    ("alpha", "beta", "horizon", "budget", "rounds", "objective", "dates"),
    [
        (0.5, 20, 52, 0.1, 8, 0.0808652765, [1, 2, 3, 4, 5, 9, 12, 14]),
        (1, 50, 52, 0.2, 6, 0.1271907463, [2, 4, 7, 10, 13, 17]),
        (0.5, 40, 104, 0.1, 6, 0.08043120633, [2, 4, 7, 10, 21, 28]),
        (0.5, 20, 104, 0.1, 8, 0.09201794031, [1, 2, 3, 4, 10, 14, 18, 28]),
    ],
)
def test_many_rounds(alpha, beta, horizon, budget, rounds, objective, dates):
    plan = solve(cohort(MaxRounds(rounds), alpha=alpha, beta=beta, horizon=horizon, budget=budget))
    assert (plan.status, plan.solver, plan.proof) == ("optimal", "dates", "tree")
    assert (plan.objective, dates_of(plan)) == (pytest.approx(objective, rel=1e-9), dates)
    assert plan.nodes > rounds


@pytest.mark.parametrize(
    ("rounds", "exact"),
    [(0, 0.0), (1, 0.027603304734763467), (2, 0.032525700265005265), (3, 0.0346221209594117)],
)
def test_few_rounds_against_exact_arithmetic(rounds, exact):
    plan = solve(cohort(MaxRounds(rounds)), "dates")
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(exact, rel=1e-12))


@pytest.mark.parametrize("seed", range(10))
def test_mixes_of_rules_against_a_textbook_model(textbook, seed):
    random = np.random.default_rng(seed)
    groups = {name: (100, random.uniform(0.4, 1.5), random.uniform(4, 15)) for name in "ab"}
    fees, batch, cap = random.uniform(0.1, 1.5, 6), random.uniform(4, 9), random.uniform(10, 15)
    model = textbook(6, 30, groups)
    is_open, spend = model.m.open, {t: model.total("spend", step=t) for t in model.steps}
    apart = model.total("treated", group="a") - model.total("treated", group="b")
    paid = sum(fee * is_open[t] for t, fee in enumerate(fees, 1))
    on_dates = [
        (MaxRounds(3), [sum(is_open.values()) <= 3]),
        (SetupCost(fees.tolist()), [model.total("spend") + paid <= 30]),
        (MinBatch(batch), [spend[t] >= batch * is_open[t] for t in model.steps]),
    ]
    linear = [
        (StepCap(cap), [spend[t] <= cap for t in model.steps]),
        (TreatmentParity(0.01), [apart <= 1, -apart <= 1]),
        (Blackout([2]), [spend[2] <= 0]),
        (StepFloor([0, 0, 0, 0, 1, 0]), [spend[5] >= 1]),
    ]
    chosen = [rule for bit, rule in enumerate(on_dates) if (seed % 7 + 1) >> bit & 1]
    chosen += [rule for rule in linear if random.random() < 0.4]
    problem = OverTimeAllocation(
        groups=[Group(name, size, BetaPrior(a, b)) for name, (size, a, b) in groups.items()],
        horizon=6,
        budget=30,
        ranked=False,
        constraints=[rule for rule, _ in chosen],
    )
    plan, best = solve(problem, "dates"), model.best(row for _, rows in chosen for row in rows)
    assert (plan.status, plan.proof) == ("optimal", "tree")
    assert plan.objective == pytest.approx(best, rel=1e-6)


def never_twice_running(view):
    yield view.rounds[1:] + view.rounds[:-1] <= 1


@pytest.mark.parametrize(
    "problem",
    [
        general(MaxRounds(2)),
        general(SetupCost(1.5), MinBatch(6)),
        general(MinBatch(8).soft(0.05), StepCap(12)),
        general(MaxRounds(1).soft(0.2), StepCap(15).soft(0.05)),
        general(never_twice_running),
        replace(general(MaxRounds(2)), objective="max-min"),
        under_way(general(MaxRounds(3), SetupCost(1))),
        under_way(general(MinBatch(9))),
        cohort(MinBatch(0.03), StepFloor([0, 0.001, 0, 0, 0.001, 0]), horizon=6),
        OverTimeAllocation(
            scenarios=[
                Scenario("mild", prior=BetaPrior(1, 20)),
                Scenario("harsh", BetaPrior(1, 4)),
            ],
            horizon=5,
            budget=0.2,
            constraints=[MaxRounds(2)],
        ),
    ],
)
def test_the_general_model_against_milp(problem):
    plan = solve(problem, "dates")
    assert (plan.status, plan.proof) == ("optimal", "tree")
    assert plan.objective == pytest.approx(solve(problem, "milp").objective, rel=1e-6)


def test_prices_hold_with_the_dates_fixed():
    problem = cohort(SetupCost(0.002))
    plan, richer = solve(problem, "dates"), solve(replace(problem, budget=0.100001), "dates")
    assert plan.integers_fixed and dates_of(plan) == dates_of(richer)
    assert plan.prices["budget"] == pytest.approx((richer.objective - plan.objective) / 1e-6)
    assert plan.fees == pytest.approx(0.002 * len(dates_of(plan)))


@pytest.mark.parametrize(
    ("rules", "conflict"),
    [
        ([MaxRounds(2), StepFloor([0.01, 0, 0.01, 0.01])], ("max-rounds", "step-floor")),
        ([MinBatch(0.04), StepFloor([0.01, 0, 0.01, 0.01])], ("budget", "min-batch", "step-floor")),
    ],
)
def test_infeasible(rules, conflict):
    plan = solve(cohort(*rules, horizon=4), "dates")
    assert (plan.status, plan.conflict) == ("infeasible", conflict)


def test_more_rounds_used_than_allowed_is_infeasible():
    assert solve(under_way(general(MaxRounds(0))), "dates").status == "infeasible"


def test_a_second_search_takes_in_rare_states_that_matter(monkeypatch):
    problem = cohort(MinBatch(0.02))
    best = solve(problem, "milp").objective
    monkeypatch.setattr(solver, "COARSE", 0.1)
    plan = solve(problem, "dates")
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(best, rel=1e-7))


def test_check_has_it_as_a_witness():
    comparison = check(cohort(MaxRounds(2), horizon=6))
    assert comparison.agree and "dates" in [result.solver for result in comparison.results]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([SetupCost(0.001), StepCap(0.02)], True),
        ([MinBatch(0.005)], True),
        ([MinBatch(0.03)], False),
        ([MaxRounds(5), FundingRelease(0.005)], False),
    ],
)
def test_when_auto_chooses_it(rules, expected):
    assert solver.is_worth_branching(cohort(*rules, horizon=52)) is expected


# Refusals


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (cohort(MaxRounds(2), WholeTreatments(), size=100, budget=10), "'whole-treatments'"),
        (cohort(MaxRounds(2), NativeRule(lambda model: [], name="mine")), "'mine'"),
        (cohort(StepCap(0.05)), "needs max-rounds"),
        (cohort(MaxRounds(2), horizon=700), "states times steps"),
    ],
)
def test_refusals_name_their_cause(problem, words):
    with pytest.raises(Refusal, match=words):
        solve(problem, "dates")


@pytest.mark.parametrize("rules", [[MaxRounds(2)], [MaxRounds(2), StepCap(1)], [MinBatch(0.04)]])
def test_an_optimum_out_of_rank_order_goes_to_branch(rules):
    problem = cohort(*rules, horizon=4, alpha=1, beta=3, efficacy=[1, 0.05])
    with pytest.raises(Refusal, match="'ranked'"):
        solve(problem, "dates")
    plan, free = solve(problem), solve(replace(problem, ranked=False), "dates")
    assert (plan.status, plan.solver) == ("optimal", "branch") and plan.objective < free.objective


# Stopping early

LONG = [cohort(rule, horizon=26) for rule in (MaxRounds(5), SetupCost(2e-4), MinBatch(0.008))]


@pytest.mark.parametrize("problem", LONG)
@pytest.mark.parametrize("grace", [1e-9, 60])
def test_ctrl_c_keeps_the_best_plan_and_a_true_bound(problem, grace, ctrl_c, monkeypatch):
    monkeypatch.setattr(solver, "GRACE", grace)
    seen = []

    def progress(objective, bound):
        seen.append((objective, bound))
        if objective is not None:
            ctrl_c()

    plan, best = solve(problem, "dates", progress=progress), solve(problem, "dates").objective
    assert plan.status == "interrupted"
    assert plan.objective == pytest.approx(seen[-1][0], rel=1e-6)
    assert plan.objective <= best * (1 + 1e-9) <= min(plan.bound, seen[-1][1])


@pytest.mark.parametrize("problem", LONG)
def test_a_deadline_keeps_a_true_bound(problem, monkeypatch):
    best, seen = solve(problem, "dates").objective, []
    monkeypatch.setattr(Settings, "seconds_left", property(lambda _: 0.0 if seen else 60.0))
    plan = solve(problem, "dates", progress=lambda *both: seen.append(both))
    assert (plan.status, len(seen)) == ("time_limit", 1)
    assert plan.objective <= best * (1 + 1e-9) <= plan.bound


@pytest.mark.parametrize("problem", LONG)
def test_any_feasible_plan_ends_the_search(problem):
    plan = solve_with(problem, "dates", Settings(any_feasible=True))
    assert plan.status == "feasible" and plan.nodes < solve(problem, "dates").nodes


# The bounds


@pytest.mark.parametrize("small_limits", [False, True])
@pytest.mark.parametrize("problem", [general(SetupCost(1)), under_way(general(SetupCost(1)))])
def test_a_node_bounds_each_of_its_sets_and_a_whole_set_exactly(problem, small_limits, monkeypatch):
    if small_limits:  # sparse matrices, and tables that are worked out again when needed
        monkeypatch.setattr(jumps, "_MOST_DENSE_ENTRIES", 0)
        monkeypatch.setattr(bounds, "_MOST_KEPT", 400)
    lattice, price = problem.lattice, 0.05
    reward = (lattice.gains - price * lattice.costs).max(axis=0)
    past = problem.decision.past
    gained, fees = (0, 0) if past is None else ((past * lattice.gains).sum(), 1)

    def on(dates):
        money = problem.budget - problem.spent_before - fees - len(dates)
        return gained + price * money + lattice.best_total(reward * np.isin(lattice.step, dates))

    pool = NodeBounds(DateRows(problem), Jumps(lattice))
    pool.add(Multipliers({"budget": np.array([price]), "setup-cost": np.array([price])}))
    for dates in combinations(lattice.open_steps, 3):
        along = [pool.of_children(Node(3, dates[:known]))[dates[known]] for known in range(3)]
        assert along[-1] == pytest.approx(on(dates), rel=1e-12)
        assert (np.diff([pool.of_counts()[3], *along]) <= 1e-12).all()


# Forged and incomplete proofs


def test_prices_for_no_dates_do_not_bound_the_sets_that_are_still_to_be_chosen():
    problem = cohort(MaxRounds(2))
    tree = NextDateTree([Multipliers({})], [], {(): Multipliers({})})
    plan = solve(problem, lambda *_: Answer(np.zeros(problem.lattice.size), tree=tree))
    assert (plan.status, plan.objective) == ("feasible", 0)
    assert plan.bound >= solve(problem).objective


def second_best(problem):
    """A feasible answer that is a little short of the best."""
    unused = dates_of(solve(problem, "dates"))[-1]
    worse = replace(problem, constraints=[*problem.rules, Blackout([unused])])
    return Answer(solve(worse, "dates").policy)


@pytest.mark.parametrize("problem", LONG)
def test_a_true_tree_proves_anyones_plan_and_no_worse_one(problem):
    answer = solve_dates(problem, Settings())
    plan = solve(problem, claiming(Answer(answer.decision, tree=answer.tree)))
    assert (plan.status, plan.proof) == ("optimal", "tree")
    worse = solve(problem, claiming(replace(second_best(problem), tree=answer.tree)))
    assert worse.status == "feasible" and worse.bound >= plan.objective * (1 - 1e-12)


@pytest.mark.parametrize("problem", LONG)
def test_an_incomplete_tree_proves_less(problem):
    answer = solve_dates(problem, Settings())
    tree = answer.tree
    if isinstance(tree, NextDateTree):
        cut = [replace(tree, branches={n for n in tree.branches if not n.dates})]
        cut += [replace(tree, branches=()), replace(tree, pool=())]
    else:
        cut = [replace(tree, branches={n: s for n, s in tree.branches.items() if len(n) < 2})]
        cut += [replace(tree, branches={}), replace(tree, multipliers={})]
    for incomplete in cut:
        plan = solve(problem, claiming(Answer(answer.decision, tree=incomplete)))
        assert plan.status == "feasible" and plan.bound > plan.objective


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("problem", LONG)
@pytest.mark.parametrize("of_infeasibility", [False, True])
def test_forged_prices_never_bound_below_the_optimum(problem, of_infeasibility):
    answer, worse = solve_dates(problem, Settings()), second_best(problem)
    best, tree = solve(problem, "dates").objective, answer.tree
    for factor in (-1, 0, 0.5, 3, np.nan, np.inf):
        prices = {name: factor * price for name, price in answer.prices.items()}
        forged = Multipliers(prices | {"max-rounds": np.full(1, -1.0)}, of_infeasibility)
        trees = [
            NextDateTree([forged], getattr(tree, "pool", ()) and tree.branches),
            OpenOrClosedTree({(): 1, (1,): 1, (-1,): 99}, {(): forged}),
        ]
        for own in trees:
            plan = solve(problem, claiming(replace(worse, tree=own)))
            assert plan.status == "feasible" and plan.bound >= best * (1 - 1e-12)


def test_the_tree_of_a_stricter_problem_proves_nothing_here():
    stricter = solve_dates(cohort(MaxRounds(2)), Settings())
    plan = solve(cohort(MaxRounds(3)), claiming(Answer(stricter.decision, tree=stricter.tree)))
    assert plan.status == "feasible" and plan.bound >= 0.0346221209594117


def test_a_tree_must_bear_out_a_claim_of_infeasibility():
    problem = cohort(MaxRounds(2))
    tree = solve_dates(problem, Settings()).tree
    assert solve(problem, claiming(Answer(None, outcome="infeasible", tree=tree))).status == (
        "inaccurate"
    )


def test_a_price_of_the_wrong_sign_cannot_make_an_empty_plan_optimal():
    # Unclipped, these prices would charge 10 for each person and give a bound of exactly 0.
    problem = cohort(StepCap(1.0), horizon=4)
    prices = {"budget": np.array([10.0]), "step-cap": np.array([0.0, 0.0, 0.0, -1.0])}
    plan = solve(problem, claiming(Answer(np.zeros(problem.lattice.size), prices)))
    assert plan.status != "optimal" and plan.objective == 0
    assert plan.bound >= solve(problem).objective * (1 - 1e-12)
