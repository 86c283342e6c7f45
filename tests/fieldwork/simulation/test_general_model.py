"""Simulation beyond the paper's model, against individuals and against large-population values."""

import random as plain_random
from dataclasses import replace

import numpy as np
import pytest

from forestall.fieldwork import simulate
from forestall.models import (
    BetaPrior,
    Chain,
    DiscretePrior,
    Group,
    InputError,
    OverTimeAllocation,
    Population,
    Rates,
    Refusal,
    Scenario,
    Signal,
    StepCap,
    Treatment,
    TreatmentCap,
    TreatmentParity,
)
from forestall.solvers import evaluate, solve

STATES = ["fine", "shaky", "crisis"]
MOVES = [[0.8, 0.18, 0.02], [0.3, 0.5, 0.2], [0.05, 0.35, 0.6]]
CHAIN = Chain(STATES, [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], MOVES)
HARSHER = Chain(STATES, [0.6, 0.3, 0.1], [0.01, 0.1, 0.4], MOVES)
TREATMENTS = [Treatment("call", 1, 0.3), Treatment("tutor", 3, 0.8)]
ARRIVALS = [0.5, 0.2, 0, 0.3, 0]
GENERAL = OverTimeAllocation(
    chain=CHAIN, arrivals=ARRIVALS, treatments=TREATMENTS, horizon=5, budget=0.4
)
PRIOR = OverTimeAllocation(prior=BetaPrior(0.5, 6), horizon=5, budget=0.2)
SCENARIOS = [
    Scenario("mild", prior=BetaPrior(2, 60), weight=3),
    Scenario("harsh", prior=BetaPrior(0.5, 3)),
]
LARGE = {"size": 1_000_000, "cohorts": 20}


class Streak(Population):
    def start(self):
        return {0: 0.9, 1: 0.1}

    def failure(self, step, absences):
        return 0.02 + 0.1 * absences

    def moves(self, step, absences):
        return {0: 0.7, absences + 1: 0.3}


def failures_prevented(draw, rule, money):
    """One cohort of 40 individuals in HARSHER. Each life is drawn first, as if untreated."""
    lives = []
    for entry in [1] * 20 + [2] * 8 + [4] * 12:
        state, seen, fails = draw.choices(range(3), HARSHER.start)[0], {}, False
        for step in range(entry, 6):
            seen[step] = state
            if fails := step < 5 and draw.random() < HARSHER.failure[state]:
                break
            state = draw.choices(range(3), MOVES[state])[0]
        lives.append((seen, fails))
    prevented = 0
    for step in range(1, 6):
        for state in (2, 1, 0):
            treatment = rule.get((step, state))
            for life in [life for life in lives if life[0].get(step) == state]:
                if treatment and money >= treatment.cost:
                    money -= treatment.cost
                    prevented += life[1] and draw.random() < treatment.efficacy
                    lives = [other for other in lives if other is not life]
    return prevented


def test_counts_agree_with_individuals_on_a_chain_with_arrivals_and_two_treatments():
    call, tutor = TREATMENTS
    rule = {(1, 2): tutor, (2, 2): tutor, (3, 1): call, (4, 2): call, (4, 1): call}
    policy = np.zeros((2, 15))
    for (step, state), treatment in rule.items():
        policy[TREATMENTS.index(treatment), 3 * (step - 1) + state] = 1
    plan = evaluate(replace(GENERAL, budget=5, ranked=False), policy=policy)
    result = simulate(
        GENERAL, size=40, cohorts=3000, plan=plan, truth=replace(GENERAL, chain=HARSHER)
    )
    draw = plain_random.Random(0)
    prevented = np.array([failures_prevented(draw, rule, 16) for _ in range(3000)])
    outcome = result.outcomes["fixed_plan"]
    assert outcome.spent.max() == 16 and (outcome.spent == 16).mean() > 0.3  # the money runs out
    error = 4 * ((prevented.var() + outcome.utility.var()) / 3000) ** 0.5
    assert outcome.utility.mean() == pytest.approx(prevented.mean(), abs=error)


MIXED = [
    Group("chain", arrivals=[0.2, 0.1, 0.1], chain=CHAIN, horizon=3, cost=2),
    Group("prior", arrivals=[0, 0.2, 0.1, 0, 0], prior=BetaPrior(0.5, 6), efficacy=0.7),
    Group("own", 0.3, population=Streak()),
]


@pytest.mark.parametrize(
    "problem",
    [
        GENERAL,
        replace(PRIOR, arrivals=ARRIVALS),
        replace(PRIOR, arrivals=[0, 0, 0.6, 0.4, 0], treatments=TREATMENTS, ranked=False),
        replace(PRIOR, prior=None, population=Streak()),
        OverTimeAllocation(groups=MIXED, horizon=5, budget=0.3, discount=0.95),
    ],
    ids=["chain", "late entrants", "nobody at first", "own population", "mixed groups"],
)
def test_large_cohorts_reach_the_optimum(problem):
    result, optimum = simulate(problem, **LARGE), 1e6 * solve(problem).objective
    assert result.bound == pytest.approx(optimum)
    for name in ("replanned", "fixed_plan"):
        assert result.means[name] == pytest.approx(optimum, rel=4e-3)
    assert result.means["random"] < optimum and result.means["one_time"] < optimum * 1.004
    assert all(o.spent.max() <= result.budget for o in list(result.outcomes.values())[:4])
    assert result.means.get("full_knowledge", np.inf) > optimum


def test_constraints_on_labels_and_treatments_hold_in_whole_people():
    groups = [
        Group(name, arrivals=[size, 0, size / 2, 0], chain=chain, labels={"site": site})
        for name, size, chain, site in [
            ("a", 60, CHAIN, "east"),
            ("b", 40, HARSHER, "east"),
            ("c", 80, CHAIN, "west"),
        ]
    ]
    rules = [TreatmentParity(0.03, by="site"), TreatmentCap("tutor", 31), StepCap(25)]
    problem = OverTimeAllocation(
        groups=groups, treatments=TREATMENTS, horizon=4, budget=60, constraints=rules, ranked=False
    )
    result = simulate(problem, cohorts=10)
    assert not any(outcome.broken.any() for outcome in result.outcomes.values())
    assert result.means["replanned"] == pytest.approx(result.bound, rel=0.06)


@pytest.mark.parametrize(
    ("planned", "truth"),
    [
        (GENERAL, replace(GENERAL, chain=HARSHER)),
        (PRIOR, replace(PRIOR, prior=BetaPrior(1, 4), efficacy=0.6)),
        (PRIOR, replace(PRIOR, prior=None, chain=HARSHER)),
        (replace(PRIOR, prior=None, scenarios=SCENARIOS), PRIOR),
    ],
    ids=["chain", "prior", "other states", "scenarios"],
)
def test_a_plan_under_another_truth_matches_its_evaluation(planned, truth):
    plan = solve(planned)
    result = simulate(truth, plan=plan, **LARGE)
    expected = 1e6 * evaluate(truth, plan=plan).objective
    assert result.means["fixed_plan"] == pytest.approx(expected, rel=5e-3)
    assert result.promised == pytest.approx(1e6 * plan.objective)
    assert result.outcomes["fixed_plan"].spent.max() <= result.budget


def test_a_planner_who_cannot_place_people_follows_its_schedule():
    truth = replace(PRIOR, prior=None, chain=HARSHER)
    result = simulate(PRIOR, truth=truth, **LARGE)
    assert list(result.outcomes) == ["fixed_plan", "random"]
    expected = 1e6 * evaluate(truth, spend=solve(PRIOR).spend).objective
    assert result.means["fixed_plan"] == pytest.approx(expected, rel=5e-3)


def test_a_planner_with_a_prior_tells_entering_cohorts_apart_in_a_world_of_rates():
    tables = [[[[chance] * 2] * (t + 1) for t in range(1, 5)] for chance in (0.1, 0.3)]
    problem = replace(PRIOR, arrivals=ARRIVALS)
    truth = replace(problem, prior=None, rates=Rates(0.3, *tables))
    alike = replace(problem, prior=DiscretePrior([0.1], [1]), prior_step=1)
    alike = replace(alike, signal=Signal(noise=0.25))  # a warning comes with chance 0.3
    means = [simulate(problem, truth=own, **LARGE).means for own in (truth, alike)]
    for name in ("replanned", "fixed_plan", "one_time"):
        assert means[0][name] == pytest.approx(means[1][name], rel=5e-3)


@pytest.mark.parametrize("objective", ["total", "worst-share"])
def test_scenarios_follow_their_shared_schedule(objective):
    problem = replace(PRIOR, prior=None, scenarios=SCENARIOS, objective=objective)
    result, plan = simulate(problem, **LARGE), solve(problem)
    table = result.by_scenario()
    assert (table["scenario"], table["cohorts"]) == (["mild", "harsh"], [15, 5])
    for name in ("replanned", "fixed_plan"):
        assert table[name] == pytest.approx(1e6 * plan.totals("scenario")["benefit"], rel=5e-3)
    assert result.means["replanned"] == pytest.approx(result.promised, rel=5e-3)
    assert result.promised <= result.bound * (1 + 1e-9)
    assert "harsh" in str(result) and result.to_dict()["scenarios"][1]["cohorts"] == 5


def test_a_custom_objective_is_what_is_scored():
    def early_counts_double(view):
        return view.benefit.sum() + view.benefit[0]

    problem = replace(PRIOR, horizon=4, objective=early_counts_double)
    truth = replace(problem, efficacy=0.5)
    result = simulate(problem, truth=truth, size=1_000_000, cohorts=4)
    assert result.means["replanned"] == pytest.approx(solve(truth).objective, rel=5e-3)


def test_a_broken_soft_rule_lowers_the_utility_by_its_penalty():
    problem = replace(PRIOR, horizon=2, prior=DiscretePrior([0.5], [1]), prior_step=1, size=100)
    soft = replace(problem, budget=30, constraints=[StepCap(10).soft(0.1)])
    # Each of 30 treatments gains 0.5, and 20 of them pass the cap.
    assert simulate(soft, cohorts=2).means["replanned"] == pytest.approx(30 * 0.5 - 20 * 0.1)


def test_full_knowledge_counts_efficacy_and_discount():
    prior = DiscretePrior([0.1, 0.5], [3, 1])
    problem = replace(
        PRIOR, prior=prior, horizon=3, budget=0.1, cost=[10, 1, 1], efficacy=0.6, discount=0.9
    )
    means = simulate(replace(problem, budget=0.05, prior_step=1), size=10_000, cohorts=20).means
    assert means["full_knowledge"] == pytest.approx(500 * 0.5 * 0.6 * 0.9)


def test_full_knowledge_picks_the_treatment_and_waits_for_late_entrants():
    problem = OverTimeAllocation(
        prior=DiscretePrior([0.5], [1]),
        prior_step=1,
        arrivals=[100, 100, 0],
        treatments=TREATMENTS,
        horizon=3,
        budget=350,
    )
    # A tutor for each of the first, who fail with chance 0.75, and 50 calls for the others.
    expected = 100 * 0.75 * 0.8 + 50 * 0.5 * 0.3
    assert simulate(problem, cohorts=2).means["full_knowledge"] == pytest.approx(expected)


def test_what_cannot_be_simulated_is_named():
    def few_failures(view):
        return view.failures.sum() <= 0.9

    with pytest.raises(Refusal, match="'few_failures'"):
        simulate(replace(PRIOR, constraints=[few_failures]))
    with pytest.raises(InputError, match="truth has the treatments"):
        simulate(PRIOR, truth=GENERAL)
    with pytest.raises(InputError, match="the plan is for the treatments"):
        simulate(PRIOR, plan=solve(GENERAL))
