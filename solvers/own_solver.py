"""Taking an answer from a user's own solver, of which only the decision and the prices count."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from ..base import fields
from ..base.arrays import Floats
from ..base.errors import InputError, Refusal, unknown
from ..models.over_time.problem import OverTimeAllocation
from ..models.problem import Problem
from .interface import Answer, Outcome, Settings, Solver


def name_of(solver: str | Solver) -> str:
    """What a result calls this solver."""
    return solver if isinstance(solver, str) else getattr(solver, "__name__", type(solver).__name__)


def checked_answer(solver: Solver, problem: Problem, settings: Settings) -> Answer:
    """Run the solver, check the form of what it returns, and drop what cannot be rechecked."""
    if isinstance(problem, OverTimeAllocation) and (natives := problem.program.natives):
        raise Refusal(f"only milp-full can recheck the native constraint {natives[0].title!r}.")
    answer = solver(problem, settings)
    if not isinstance(answer, Answer):
        raise InputError(f"a solver must return an Answer, not {type(answer).__name__}.")
    for name, given in (("prices", answer.prices), ("auxiliaries", answer.auxiliaries)):
        if not isinstance(given, Mapping):
            raise InputError(
                f"an answer's {name} go by name in a dict, not a {type(given).__name__}."
            )
    if answer.outcome not in get_args(Outcome):
        raise unknown("outcome", answer.outcome, get_args(Outcome))
    prices = _as_arrays(answer.prices, problem)
    return replace(answer, prices=prices, bound=None, native_violations={}, restart=None)


def _as_arrays(prices: Mapping[str, Any], problem: Problem) -> dict[str, Floats]:
    """Prices for the rows that have one, where a single number stands for every entry."""
    arrays = {}
    for row in problem.program.rows:
        if row.name in prices:
            given = fields.array(f"the prices of {row.name!r}", prices[row.name]).ravel()
            entries = len(row.excess)
            if row.places is not None and len(given) == len(row.as_written) != entries:
                given = given[row.places]  # it has the whole relation, as `Result.prices` does
            if len(given) not in (1, entries) or not (np.abs(given) <= fields.LARGEST).all():
                raise InputError(
                    f"the prices of {row.name!r} must be {len(row.as_written)} numbers, or one,"
                    f" each finite and at most {fields.LARGEST:g} in size."
                )
            arrays[row.name] = np.resize(given, entries)
    return arrays
