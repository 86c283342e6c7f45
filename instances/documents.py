"""Problems as the plain tables of an instance file, and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..base.errors import InputError
from ..base.fields import choice
from ..models.over_time import constraints as over_time
from ..models.over_time.chain import Chain
from ..models.over_time.group import Group
from ..models.over_time.population import Population
from ..models.over_time.priors import PRIORS
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.rates import Rates
from ..models.over_time.scenario import Scenario
from ..models.over_time.scored import ScoreModel
from ..models.over_time.signal import Signal
from ..models.over_time.treatment import Treatment
from ..models.over_time.utilities import UTILITIES
from ..models.targeting import constraints as targeting
from ..models.targeting.problem import LearningTargeting
from ..models.targeting.variance import VARIANCE_BOUNDS
from ..models.trial.problem import OverTimeTrial
from .schema import Reader, build, check_version, each, fields_of, keyed, of_constraint, of_kind

FORMAT_VERSION = 2
POPULATIONS: tuple[type[Population], ...] = (ScoreModel,)

Instance = OverTimeAllocation | LearningTargeting | OverTimeTrial  # what a file can hold

_PROBLEMS: dict[str, type[Instance]] = {
    "over-time": OverTimeAllocation,
    "learning-targeting": LearningTargeting,
    "over-time-trial": OverTimeTrial,
}


def from_document(document: Mapping[str, Any], read_data: Reader) -> Instance:
    """The problem that a parsed file describes. `read_data` turns its `data` into a table."""
    table = keyed(document)
    version = table.pop("version", 1)
    check_version(version, FORMAT_VERSION)
    if "problem" not in table:
        raise InputError(
            'problem is missing. Add problem = "over-time", "learning-targeting" or'
            ' "over-time-trial".'
        )
    cls = _PROBLEMS[choice("problem", table.pop("problem"), _PROBLEMS)]
    problem: Instance = build(cls, table, {**field_readers(cls), "data": read_data})
    return _from_version_1(problem) if version == 1 else problem


def _from_version_1(problem: Instance) -> Instance:
    """In version 1, a chain is ranked unless the file says otherwise.

    A file with rewards or with treatments that keep people is newer, whatever its version says.
    """
    if isinstance(problem, LearningTargeting) or problem.ranked != "auto":
        return problem
    people = problem.allocation if isinstance(problem, OverTimeTrial) else problem
    if any(group.counts_outcomes for group in people.all_groups):
        return problem
    scenarios_groups = (group for scenario in problem.scenarios for group in scenario.groups)
    holders: list[Any] = [problem, *problem.groups, *problem.scenarios, *scenarios_groups]
    return replace(problem, ranked=True) if any(own.chain for own in holders) else problem


def field_readers(cls: type) -> dict[str, Reader]:
    """For one class of problem, the readers of the fields that are tables, by name."""
    if issubclass(cls, OverTimeAllocation | OverTimeTrial):
        return {**_OVER_TIME_READERS, "constraints": each(of_constraint(over_time.BUILT_IN))}
    return {
        "variance": of_kind(VARIANCE_BOUNDS),
        "constraints": each(of_constraint(targeting.BUILT_IN)),
    }


def to_document(problem: Instance, data: str | None = None) -> dict[str, Any]:
    """The table to write for a problem, with `data` as the name of its data file."""
    name = next((name for name, cls in _PROBLEMS.items() if isinstance(problem, cls)), None)
    if name is None:
        raise InputError(f"an instance file holds a problem, not a {type(problem).__name__}.")
    written = fields_of(problem, skip="data")
    if isinstance(problem, OverTimeAllocation | OverTimeTrial) and problem.uses_a_prior:
        written["prior_step"] = problem.prior_step  # it can double the answer, so it is always said
    if isinstance(problem, OverTimeTrial):
        written["utility_share"] = problem.utility_share  # what the trial costs is always said too
    return {
        "version": FORMAT_VERSION,
        "problem": name,
        **({"data": data} if data else {}),
        **written,
    }


def _reader_of(cls: type) -> Reader:
    return lambda given: build(cls, given, _OVER_TIME_READERS)


# A problem, its groups and its scenarios share these keys.
_OVER_TIME_READERS: dict[str, Reader] = {
    "prior": of_kind(PRIORS),
    "population": of_kind(POPULATIONS, Population, "forestall.populations"),
    "utility": of_kind(UTILITIES),
    "signal": _reader_of(Signal),
    "rates": _reader_of(Rates),
    "chain": _reader_of(Chain),
    "groups": each(_reader_of(Group)),
    "treatments": each(_reader_of(Treatment)),
    "scenarios": each(_reader_of(Scenario)),
}
