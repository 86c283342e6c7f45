"""`check`: every independent method that applies, side by side."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from ..base.arrays import FrozenMapping
from ..base.deadline import OutOfTime
from ..base.errors import Refusal
from ..base.report import Columns, Report
from ..models.problem import Problem, require_problem
from ..models.result import Result, Status
from .agreement import disproves, same_answer
from .choosing import Unprepared, prepared
from .features import features_of
from .interface import Settings
from .registry import methods_for
from .solving import solve_with

_SHARE_OF_TIME = 0.5  # of what is left, for each method but the last


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """The results of several solvers on one problem.

    Attributes:
        results: One for each solver that could honour the problem.
        refusals: Why each of the others could not, by its name.
    """

    results: tuple[Result, ...]
    refusals: Mapping[str, str]

    @property
    def agree(self) -> bool | None:
        """Whether the methods reach one answer. None unless two do, or two are at odds.

        One that ends with a gap, or runs out of time, is at odds with another only if either beats
        the other's bound.
        """
        pairs = list(combinations(self.results, 2))
        if not all(_are_compatible(*pair) for pair in pairs):
            return False
        return any(_confirm_each_other(*pair) for pair in pairs) or None

    @property
    def succeeded(self) -> bool:
        return self.agree is not False and all(result.succeeded for result in self.results)

    @property
    def title(self) -> str:
        return self.results[0].title

    def facts(self) -> Mapping[str, object]:
        notes = {result.solver: result.message for result in self.results if result.message}
        alone = "no two solvers reach a proof" if self.results[1:] else "only one solver applies"
        return {"agree": alone if self.agree is None else self.agree, **notes}

    def tables(self) -> Mapping[str, Columns]:
        names = ("solver", "status", "objective", "bound")
        return {
            "Solvers": {
                **{name: [getattr(result, name) for result in self.results] for name in names},
                "gap": ["-" if r.gap is None else f"{r.gap:.1e}" for r in self.results],
                "seconds": [round(r.build_seconds + r.solve_seconds, 3) for r in self.results],
            },
            "Not run": {"solver": list(self.refusals), "why": list(self.refusals.values())},
        }

    def fields(self) -> Mapping[str, object]:
        return {"agree": self.agree, "results": self.results, "refusals": self.refusals}


def _confirm_each_other(one: Result, other: Result) -> bool:
    """A verdict from a solve that had to come first is one method's, however often it is given."""
    has_an_answer = one.objective is not None or one.status == Status.INFEASIBLE
    is_finished = one.status != Status.TIME_LIMIT
    return has_an_answer and is_finished and one.solver != other.solver and same_answer(one, other)


def _are_compatible(one: Result, other: Result) -> bool:
    if {Status.FEASIBLE, Status.TIME_LIMIT} & {one.status, other.status}:
        return not (disproves(one, other) or disproves(other, one))
    return same_answer(one, other)


def check(problem: Problem, *, time_limit: float | None = None) -> Comparison:
    """Solve with each independent method that can honour the problem, and compare the answers.

    Args:
        problem: The problem to solve.
        time_limit: Seconds for the whole call, shared among the methods. By default no limit.

    Returns:
        A `Comparison`, whose `agree` says whether every status and objective is the same.

    Raises:
        Refusal: No method can honour the problem.

    Example:
        >>> from forestall.instances import load
        >>> check(load("dropout")).agree
        True
    """
    settings, methods = Settings(time_limit), methods_for(type(require_problem(problem)))
    results, refusals = [], {}
    with suppress(Unprepared, OutOfTime), settings.giving_up_late():
        # Each solver then reports either of those as its status.
        problem = prepared(problem, settings)
        features = features_of(problem)
        for name, method in methods.items():
            if obstacle := method.obstacle(features, settings):
                refusals[name] = obstacle
            elif not method.worth_checking(problem):
                refusals[name] = f"{name} would be far slower here. To run it, name it in solve."
    names = [name for name in methods if name not in refusals]
    for name in names:
        try:
            own = settings if name == names[-1] else settings.with_share_of_time(_SHARE_OF_TIME)
            results.append(solve_with(problem, name, own))
        except Refusal as refusal:
            refusals[name] = str(refusal)
    if not results:
        raise Refusal(" ".join(refusals.values()))
    return Comparison(tuple(results), FrozenMapping(refusals))
