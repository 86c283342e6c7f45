"""The problem that a plain description stands for, made through the public classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .... import models
from ....models import OverTimeAllocation
from ....models.over_time.constraints import BUILT_IN
from ....models.over_time.priors import PRIORS
from .histories import History
from .priors import Description
from .users import users_constraint, users_objective


def build_problem(instance: Description, histories: list[History]) -> OverTimeAllocation:
    """The problem. The histories say how many people are in each state, if there is `progress`."""
    fields = {key: value for key, value in instance.items() if key != "progress"}
    problem = OverTimeAllocation(**_arguments(fields))
    if "progress" not in instance:
        return problem
    step, treated_shares = instance["progress"]["step"], instance["progress"]["treated"]
    people = np.zeros(problem.grid.size)
    for history in histories:
        if history.step <= step:
            share = 1 if history.step == step else treated_shares[history.step - 1]
            people[state_of(problem, history)] += history.people * share
    layer = problem.grid.layer(step)
    return replace(problem, progress=models.Progress(step, people[layer], people[: layer.start]))


def state_of(problem: OverTimeAllocation, history: History) -> int:
    """The number of the problem's state that holds a history."""
    labels = history.labels
    return int(
        problem.grid.index(history.step, labels["count"], labels.get("latest", 0), history.group)
    )


def _arguments(fields: Description) -> dict[str, Any]:
    return {key: _READERS.get(key, _as_given)(value) for key, value in fields.items()}


def _as_given(value: Any) -> Any:
    return value


def _of_kind(classes: Any, fields: Description) -> Any:
    (cls,) = (cls for cls in classes if cls.kind == fields["kind"])
    return cls(**_arguments({key: value for key, value in fields.items() if key != "kind"}))


def _utility(fields: Description) -> Any:
    return fields["function"] if "function" in fields else models.Eligibility(fields["threshold"])


def _constraint(rule: Description) -> Any:
    if (own := users_constraint(rule)) is None:
        return _of_kind(BUILT_IN, rule)
    return own.soft(rule["penalty"]) if "penalty" in rule else own


def _objective(objective: str | Description) -> Any:
    return objective if isinstance(objective, str) else partial(users_objective, objective)


_READERS: dict[str, Callable[[Any], Any]] = {
    "prior": partial(_of_kind, PRIORS),
    "components": lambda priors: [_of_kind(PRIORS, prior) for prior in priors],
    "signal": lambda fields: models.Signal(**fields),
    "rates": lambda fields: models.Rates(**fields),
    "utility": _utility,
    "groups": lambda groups: [models.Group(**_arguments(group)) for group in groups],
    "constraints": lambda rules: [_constraint(rule) for rule in rules],
    "objective": _objective,
}
