from dataclasses import replace

import numpy as np
import pytest

from forestall.fieldwork import Panel, fit
from forestall.fieldwork.locating import locate, panel_for
from forestall.instances import synthetic_marks
from forestall.models import BetaPrior, Chain, Group, InputError, OverTimeAllocation, Population

PRIOR = OverTimeAllocation(prior=BetaPrior(1, 5), horizon=5, budget=0.1)
CHAIN = Chain(["fine", "shaky"], [0.8, 0.2], [0.01, 0.2], [[0.9, 0.1], [0.4, 0.6]])


def records(column, **histories):
    """Each history maps its steps to a value."""
    rows = [(id, step, x) for id, history in histories.items() for step, x in history.items()]
    return dict(zip(("id", "step", column), map(list, zip(*rows, strict=True)), strict=True))


def labels(problem, location, name):
    return problem.lattice.labels[name][location.state[location.state >= 0]].tolist()


SIGNALS = records(
    "signal", a={1: 1, 2: 0, 3: 1}, b={1: 1, 3: None}, c={3: 1, 4: 0}, d={1: 0}, e={4: 1}
)


def test_a_prior_counts_warnings_and_fills_in_those_not_seen():
    location = locate(PRIOR, Panel.of(SIGNALS), 3)
    assert location.active.tolist() == [True, True, True, False, False]
    assert labels(PRIOR, location, "count") == [2, 2, 2, 0]
    assert location.reasons(np.arange(2)) == ["warned at 2 of 3 steps", "warned at 1 of 1 step"]


def test_a_late_entrant_joins_the_cohort_that_the_problem_expects():
    problem = replace(PRIOR, arrivals=[0.8, 0, 0.2, 0, 0])
    location = locate(problem, Panel.of(SIGNALS), 4)
    assert labels(problem, location, "entry") == [1, 1, 3, 1, 3]
    assert labels(problem, location, "count")[2] == 1


def test_a_chain_reads_the_latest_state_on_record():
    problem = OverTimeAllocation(chain=CHAIN, horizon=4, budget=0.1, columns={"state": "status"})
    table = records(
        "status", a={1: "fine", 2: " Shaky"}, b={1: "shaky", 2: ""}, c={2: None, 3: "?"}
    )
    assert labels(problem, locate(problem, Panel.of(table), 2), "state") == ["shaky"] * 2 + ["fine"]
    with pytest.raises(InputError, match=r"holds '\?', which is none of the chain's states"):
        locate(problem, Panel.of(table), 3)
    with pytest.raises(InputError, match="needs a column 'state'"):
        locate(replace(problem, columns={}), Panel.of(table), 1)


def test_a_users_population_is_asked_with_the_signals_so_far():
    class Streak(Population):
        def start(self):
            return {0: 0.9, 1: 0.1}

        def failure(self, step, streak):
            return 0.1 * streak

        def moves(self, step, streak):
            return {0: 0.7, streak + 1: 0.3}

        def state_of(self, step, signals):
            asked.append(signals)
            return next((n for n, x in enumerate(signals[::-1]) if x != 1), len(signals))

    asked, problem = [], OverTimeAllocation(population=Streak(), horizon=5, budget=0.1)
    table = records("signal", a={1: 0, 2: 1, 3: 1, 4: 0}, b={1: 1, 3: 1}, c={3: 1})
    assert labels(problem, locate(problem, Panel.of(table), 3), "state") == ["2", "1", "1"]
    assert str(asked) == "[[0, 1, 1], [1, nan, 1], [1]]"


def test_each_group_has_its_own_model_and_its_own_end():
    groups = [Group("long", 1, prior=BetaPrior(1, 5)), Group("short", 1, chain=CHAIN, horizon=3)]
    problem = OverTimeAllocation(groups=groups, horizon=5, budget=0.1, columns={"group": "course"})
    table = records("signal", a={1: 1, 2: 1, 3: 1, 4: 0}, b={1: 0, 2: 0})
    table |= {"course": ["long"] * 4 + ["Short"] * 2, "state": [None] * 4 + ["fine", "shaky"]}
    panel = panel_for(problem, table)
    second, third, fourth = (locate(problem, panel, step) for step in (2, 3, 4))
    assert second.reasons(np.arange(2)) == ["warned at 2 of 2 steps", "in the state shaky"]
    assert third.completed.tolist() == fourth.completed.tolist() == [False, True]
    assert fourth.state[1] == -1


def test_a_reason_names_what_raises_the_score():
    past = synthetic_marks().without("signal")
    problem = fit(past, covariates=["mark"]).problem(budget=0.1, timing="replan")
    with pytest.raises(InputError, match="the records lack 'mark'"):
        locate(problem, Panel.of(SIGNALS), 1)
    table = records("mark", a={1: 20, 2: 15}, b={1: 90, 2: 90}, c={1: 10, 2: 85})
    location = locate(problem, Panel.of(table), 2)
    poor, good = location.reasons(np.arange(2))
    assert location.order(0).tolist() == [0, 2, 1]
    assert poor.startswith("score 0.") and poor.endswith(", raised most by mark (15)")
    assert good.startswith("score 0.") and "raised" not in good
