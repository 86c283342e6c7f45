"""The problem that a plain description stands for, made through the public classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .... import models
from ....base.arrays import Ints
from ....models import OverTimeAllocation
from ....models.over_time.constraints import BUILT_IN
from ....models.over_time.priors import PRIORS
from .history import PersonHistory
from .priors import Description
from .users import TwoLooks, users_constraint, users_objective


def build_problem(instance: Description, histories: list[PersonHistory]) -> OverTimeAllocation:
    """The problem. The histories say how many people are in each state, if there is `progress`."""
    fields = {key: value for key, value in instance.items() if key != "progress"}
    problem = OverTimeAllocation(**_arguments(fields))
    if "progress" not in instance:
        return problem
    lattice, step = problem.lattice, instance["progress"]["step"]
    people = np.zeros(lattice.size)
    np.add.at(people, states_of(problem, histories), [history.people for history in histories])
    layer = lattice.layer(step)
    shares = np.take(instance["progress"]["treated"], lattice.step[: layer.start] - 1)
    treated = np.tile(people[: layer.start] * shares, (lattice.treatments, 1))
    progress = models.Progress(step, people[layer], lattice.as_policy(treated))
    return replace(problem, progress=progress)


def states_of(problem: OverTimeAllocation, histories: list[PersonHistory]) -> Ints:
    """For each history, the number of the problem's state that holds it."""
    defaults = {"count": 0, "latest": 0, "entry": 1, "state": ""}
    labels = {
        name: [h.labels.get(name, unused) for h in histories] for name, unused in defaults.items()
    }
    places = {name: [getattr(h, name) for h in histories] for name in ("step", "group", "scenario")}
    return np.asarray(problem.lattice.index(**places, **labels))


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
    "chain": lambda fields: models.Chain(**fields),
    "population": lambda fields: TwoLooks(**fields),
    "utility": _utility,
    "treatments": lambda treatments: [models.Treatment(**fields) for fields in treatments],
    "scenarios": lambda scenarios: [models.Scenario(**_arguments(s)) for s in scenarios],
    "groups": lambda groups: [models.Group(**_arguments(group)) for group in groups],
    "constraints": lambda rules: [_constraint(rule) for rule in rules],
    "objective": _objective,
}
