"""pandas objects in a problem's fields are matched by label, or refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forestall.models import (
    BetaPrior,
    Chain,
    DiscretePrior,
    Group,
    InputError,
    OverTimeAllocation,
    Treatment,
)
from forestall.solvers import evaluate, solve

STATES = ["fine", "shaky", "crisis"]
MOVES = [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]]
CHAIN = Chain(STATES, [0.8, 0.17, 0.03], [0.005, 0.04, 0.25], MOVES, reward=[3, 2, 0])
PROBLEM = OverTimeAllocation(chain=CHAIN, horizon=3, budget=0.1)
FRAME = pd.DataFrame(MOVES, STATES, STATES).sort_index().iloc[:, ::-1]
RISKS = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]
RISKS_BY_STEP = pd.DataFrame(RISKS, [1, 2], STATES).iloc[::-1, ::-1]


def shuffled(values, labels=STATES):
    return pd.Series(values, labels).iloc[::-1]


def test_the_fault_as_it_was_met():
    chain = replace(CHAIN, failure=pd.Series(CHAIN.failure, STATES).sort_index(), reward=None)
    problem = OverTimeAllocation(chain=chain, horizon=5, size=1000, budget=100)
    assert solve(problem).objective == pytest.approx(42.325, abs=5e-4)


@pytest.mark.parametrize(
    ("field", "labelled", "plain"),
    [
        ("start", shuffled(CHAIN.start), CHAIN.start),
        ("reward", shuffled(CHAIN.reward), CHAIN.reward),
        ("failure", [shuffled(row) for row in RISKS], RISKS),
        ("failure", RISKS_BY_STEP, RISKS),
        ("transition", FRAME, MOVES),
        ("transition", pd.DataFrame(MOVES), MOVES),
        ("transition", [FRAME, FRAME], [MOVES, MOVES]),
        ("transition", [MOVES[0], *map(shuffled, MOVES[1:])], MOVES),
    ],
)
def test_a_chain_and_a_treatment(field, labelled, plain):
    assert replace(CHAIN, **{field: labelled}) == replace(CHAIN, **{field: plain})
    if field in ("failure", "transition"):
        one, other = (
            replace(PROBLEM, treatments=[Treatment("call", **{field: given})]).lattice
            for given in (labelled, plain)
        )
        assert one.gains == pytest.approx(other.gains)


def test_fields_by_step_and_efficacy():
    steps, amounts = [1, 2, 3], [5.0, 2.0, 1.0]
    efficacy = dict(zip(STATES, RISKS[0], strict=True))
    labelled = replace(
        PROBLEM,
        arrivals=shuffled(amounts, steps),
        cost=shuffled(amounts, steps),
        efficacy=shuffled(RISKS[0]),
    )
    assert labelled == replace(PROBLEM, arrivals=amounts, cost=amounts, efficacy=efficacy)
    assert replace(PROBLEM, cost=pd.Series(amounts)).cost == tuple(amounts)


def test_a_priors_weights_follow_its_risks():
    prior = DiscretePrior(pd.Series(RISKS[0], STATES), shuffled([7, 2, 1]))
    assert prior == DiscretePrior(RISKS[0], [7, 2, 1])


def test_a_given_schedule():
    groups = [Group(name, 1, BetaPrior(1, 5)) for name in ("west", "east")]
    spend = np.array([[0.01, 0], [0.02, 0.03], [0, 0]])
    frame = pd.DataFrame(spend, [1, 2, 3], ["west", "east"]).iloc[::-1, ::-1]
    plan = evaluate(replace(PROBLEM, groups=groups), spend=frame)
    assert plan.by_step_and_group("spend") == pytest.approx(spend)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: replace(CHAIN, start=shuffled([1, 0, 0], ["a", "b", "c"])), "lacks"),
        (lambda: replace(CHAIN, transition=FRAME.rename(columns=str.upper)), "lacks"),
        (lambda: replace(CHAIN, states=set(STATES)), "no order"),
        (lambda: replace(PROBLEM, cost=shuffled([1, 2, 3])), "by label"),
        (lambda: replace(PROBLEM, arrivals=shuffled([1, 2, 3], [2, 3, 4])), "by label"),
        (lambda: replace(PROBLEM, arrivals={3, 1, 2}), "no order"),
    ],
)
def test_labels_that_do_not_match(build, message):
    with pytest.raises(InputError, match=message):
        build()
