import numpy as np
import pytest

from forestall.fieldwork import Panel, fit
from forestall.fieldwork.fitting.outcomes import Outcomes
from forestall.fieldwork.fitting.timing import HeldOut, choose_timing
from forestall.instances import synthetic_marks
from forestall.models import Chain, OverTimeAllocation

STEPS = 3


def chain(failure):
    return Chain(["low", "high"], [0.7, 0.3], failure, [[0.7, 0.3], [0.7, 0.3]])


def records(failure, size=4000):
    """People who are in the high state at random, and fail by step and state."""
    random, ids, parts = np.random.default_rng(0), np.arange(size), []
    for step in range(1, STEPS + 1):
        high = (random.random(len(ids)) < 0.3).astype(int)
        failed = random.random(len(ids)) < np.take(failure[step - 1], high)
        parts.append(np.array([ids, np.full(len(ids), step), high, failed]))
        ids = ids[~failed]
    id, step, high, failed = np.hstack(parts)
    state = np.take(["low", "high"], high)
    return Panel.of({"id": id, "step": step, "state": state, "failed": failed})


EARLY, LATE = [[0, 0.5], [0, 0.01], [0, 0.01]], [[0, 0.01], [0, 0.01], [0, 0.5]]


@pytest.mark.parametrize(
    ("model", "truth", "rule"),
    [(LATE, LATE, "replan"), (LATE, EARLY, "at-once"), (EARLY, LATE, "evenly")],
)
def test_a_model_that_misjudges_when_people_fail_loses_to_simpler_timing(model, truth, rule):
    panel = records(truth)
    problem = OverTimeAllocation(chain=chain(model), horizon=STEPS + 1, size=4000, budget=0)
    timing = choose_timing(
        [HeldOut(panel, np.ones(4000, bool), problem, None)], Outcomes(panel).failed, 0.1
    )
    assert timing.rule == rule
    assert timing.reached[rule] == max(timing.reached.values())


def test_the_choice_is_stored_in_the_problem_and_shown():
    fitted = fit(synthetic_marks(), covariates=["mark"]).with_timing(0.1)
    by_lottery = 0.1 * fitted.facts()["failures"]
    assert all(1.5 * by_lottery < reached < 120 for reached in fitted.timing.reached.values())
    assert fitted.problem(budget=30, size=300).timing == fitted.to_dict()["timing"]
    assert "among held-out people, at a budget of 10.0%" in repr(fitted)
