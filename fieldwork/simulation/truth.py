"""The people as they really are: the models that cohorts are drawn from."""

from dataclasses import replace

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from ...models.over_time.group import RISK_MODELS, Group
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.signal import Signal
from ...models.over_time.treatment import Treatment

_OF_THE_PEOPLE = (*RISK_MODELS, "signal", "efficacy")


def true_problems(
    problem: OverTimeAllocation, truth: OverTimeAllocation
) -> list[OverTimeAllocation]:
    """The problem with the truth's people: once, or once for each of the truth's scenarios."""
    models = [truth.in_scenario(scenario.name) for scenario in truth.scenarios] or [truth]
    return [_with_true_people(problem, model) for model in models]


def scenario_weights(truth: OverTimeAllocation) -> Floats:
    """The share of each of `true_problems`."""
    weights = np.array([scenario.weight for scenario in truth.scenarios] or [1.0])
    return np.asarray(weights / weights.sum())


def cohorts_in_each(truth: OverTimeAllocation, count: int, random: np.random.Generator) -> Ints:
    """Each scenario's share of the cohorts, rounded at random so that means stay unbiased."""
    if not truth.scenarios:
        return np.array([count])
    so_far = np.floor(scenario_weights(truth).cumsum()[:-1] * count + random.random())
    return np.asarray(np.diff(so_far, prepend=0, append=count), np.intp)


def _with_true_people(problem: OverTimeAllocation, truth: OverTimeAllocation) -> OverTimeAllocation:
    """The problem's sizes, costs, aims and rules, with the truth's risks, signals and effects."""
    true_groups = {group.name: group for group in truth.all_groups}
    _check_names("groups", list(true_groups) * bool(truth.groups), problem.decision.groups)
    _check_names("treatments", [own.name for own in truth.treatments], problem.decision.treatments)

    def corrected(group: Group) -> Group:
        true = true_groups[group.name if truth.groups else "all"]
        real = {own.name: own for own in true.treatments if truth.treatments}
        treatments = [replace(real.get(own.name, own), cost=own.cost) for own in group.treatments]
        changes = {name: getattr(true, name) for name in _OF_THE_PEOPLE}
        return replace(group, **changes, treatments=treatments)

    real = replace(
        problem,
        groups=[corrected(group) for group in problem.all_groups],
        prior_step=truth.prior_step,
        signal=Signal(),
        treatments=[Treatment(own.name) for own in problem.treatments],  # each group has its own
        **dict.fromkeys((*RISK_MODELS, "size", "arrivals")),  # type: ignore[arg-type]
    )
    # The planner's ranks say nothing about states of another kind.
    same_kind = real.lattice.labels.keys() == problem.lattice.labels.keys()
    return real if same_kind else real.with_changes(ranked=False)


def _check_names(what: str, true: list[str], own: tuple[str, ...]) -> None:
    if true and sorted(true) != sorted(own):
        raise InputError(
            f"truth has the {what} {true} and the instance {list(own)}. Give the same, or none."
        )
