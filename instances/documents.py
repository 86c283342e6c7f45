"""Problems as the plain tables of an instance file, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..models.errors import InputError
from ..models.fields import choice
from ..models.over_time import constraints as over_time
from ..models.over_time.group import Group
from ..models.over_time.priors import PRIORS
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.rates import Rates
from ..models.over_time.signal import Signal
from ..models.over_time.utilities import UTILITIES
from ..models.targeting import constraints as targeting
from ..models.targeting.problem import LearningTargeting
from ..models.targeting.variance import VARIANCE_BOUNDS
from .schema import Reader, build, check_version, each, fields_of, keyed, of_constraint, of_kind

FORMAT_VERSION = 1

Problem = OverTimeAllocation | LearningTargeting

_PROBLEMS: dict[str, type[Problem]] = {
    "over-time": OverTimeAllocation,
    "learning-targeting": LearningTargeting,
}


def from_document(document: Mapping[str, Any], read_data: Reader) -> Problem:
    """The problem that a parsed file describes. `read_data` turns its `data` into a table."""
    table = keyed(document)
    check_version(table.pop("version", FORMAT_VERSION), FORMAT_VERSION)
    if "problem" not in table:
        raise InputError('problem is missing. Add problem = "over-time" or "learning-targeting".')
    cls = _PROBLEMS[choice("problem", table.pop("problem"), _PROBLEMS)]
    if cls is OverTimeAllocation:
        built_in: Iterable[type] = over_time.BUILT_IN
        readers = {"utility": of_kind(UTILITIES), "groups": each(_read_group), **_GROUP_READERS}
    else:
        built_in = targeting.BUILT_IN
        readers = {"data": read_data, "variance": of_kind(VARIANCE_BOUNDS)}
    problem: Problem = build(cls, table, {**readers, "constraints": each(of_constraint(built_in))})
    return problem


def to_document(problem: Problem, data: str | None = None) -> dict[str, Any]:
    """The table to write for a problem, with `data` as the name of its data file."""
    name = next((name for name, cls in _PROBLEMS.items() if isinstance(problem, cls)), None)
    if name is None:
        raise InputError(f"an instance file holds a problem, not a {type(problem).__name__}.")
    written = fields_of(problem, skip="data")
    if isinstance(problem, OverTimeAllocation) and problem.rates is None:
        written["prior_step"] = problem.prior_step  # it can double the answer, so it is always said
    return {
        "version": FORMAT_VERSION,
        "problem": name,
        **({"data": data} if data else {}),
        **written,
    }


def _read_group(given: object) -> Any:
    return build(Group, given, _GROUP_READERS)


_GROUP_READERS: dict[str, Reader] = {
    "prior": of_kind(PRIORS),
    "signal": lambda given: build(Signal, given, {}),
    "rates": lambda given: build(Rates, given, {}),
}
