"""`check`: every independent method that applies, side by side."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from math import isclose

from ..base.arrays import FrozenMapping
from ..base.deadline import OutOfTime
from ..base.errors import Refusal
from ..base.report import Columns, Report
from ..models.over_time.plan import Plan
from ..models.result import OPTIMALITY, Result, Status
from ..models.trial.design import TrialDesign
from .interface import Settings
from .over_time.certify import ROUNDING
from .registry import Problem, family_of
from .solving import Unprepared, prepared, solve_with
from .trial.certify import NOISE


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
        """Whether all have the same status and objective. None where only one solver applies."""
        pairs = list(combinations(self.results, 2))
        return all(same_answer(*pair) for pair in pairs) if pairs else None

    @property
    def succeeded(self) -> bool:
        return self.agree is not False and all(r.status == Status.OPTIMAL for r in self.results)

    @property
    def title(self) -> str:
        return self.results[0].title

    def facts(self) -> Mapping[str, object]:
        notes = {result.solver: result.message for result in self.results if result.message}
        return {"agree": "only one solver applies" if self.agree is None else self.agree, **notes}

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


def same_answer(one: Result, other: Result) -> bool:
    """Whether two results have the same status and, to the solvers' tolerance, objective."""
    if one.objective is None or other.objective is None:
        return one.status == other.status
    rounding = ROUNDING * one.problem.program.unit if isinstance(one, Plan) else 0.0
    if isinstance(one, TrialDesign):
        rounding = NOISE * one.problem.program.unit
    close = isclose(one.objective, other.objective, rel_tol=OPTIMALITY, abs_tol=rounding)
    return one.status == other.status and close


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
    settings, family = Settings(time_limit), family_of(problem)
    # The method that takes everything is the slowest, so it runs last, with all the time left.
    names = sorted(family.witnesses, key=lambda name: name == family.automatic[-1])
    results: dict[str, Result] = {}
    refusals = {}
    with suppress(Unprepared, OutOfTime), settings.giving_up_late():
        # Each solver then reports either of those as its status.
        problem = prepared(problem, settings)
        for name, is_quick in family.worth_checking.items():
            if not is_quick(problem):
                refusals[name] = f"{name} would be far slower here. To run it, name it in solve."
    for name in [name for name in names if name not in refusals]:
        try:
            own = settings if name == names[-1] else settings.with_share_of_time(0.5)
            results[name] = solve_with(problem, name, own)
        except Refusal as refusal:
            refusals[name] = str(refusal)
    if not results:
        raise Refusal(" ".join(refusals.values()))
    return Comparison(
        tuple(results[n] for n in family.witnesses if n in results), FrozenMapping(refusals)
    )
