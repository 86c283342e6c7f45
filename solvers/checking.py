"""`check`: every independent method that applies, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import isclose

from ..models.errors import Refusal
from ..models.over_time.plan import Plan
from ..models.report import Columns, Report
from ..models.result import OPTIMALITY, Result, Status
from .over_time.certify import ROUNDING
from .registry import Problem, family_of
from .solving import solve


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """The results of several solvers on one problem, and why the others stood aside."""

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
    rounding = ROUNDING * one.problem.program.view.unit if isinstance(one, Plan) else 0.0
    close = isclose(one.objective, other.objective, rel_tol=OPTIMALITY, abs_tol=rounding)
    return one.status == other.status and close


def check(problem: Problem, *, time_limit: float | None = None) -> Comparison:
    """Solve with each method that can honour the problem. The time limit is for each."""
    results: list[Result] = []
    refusals = {}
    for name in family_of(problem).witnesses:
        try:
            results.append(solve(problem, name, time_limit=time_limit))
        except Refusal as refusal:
            refusals[name] = str(refusal)
    if not results:
        raise Refusal(" ".join(refusals.values()))
    return Comparison(tuple(results), refusals)
