"""Whether each answer is right, judged against all that is known of its instance.

No solver's word is taken for its own answer. The objective and the violation were recomputed from
the problem's data. The optimum has to be established apart from that: by a proved library value,
by a bound recomputed from prices, or by a built-in solver's search at its own settings.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...instances.library import OVER_TIME, Entry
from ...models.result import FEASIBILITY, OPTIMALITY, Status
from .contender import Contender
from .run import RunRecord

SOLVED = "solved"


@dataclass(frozen=True)
class Judgement:
    """A run's outcome, its objective's relative shortfall from the best known, and the reason."""

    outcome: str
    error: float | None = None
    why: str = ""


@dataclass(frozen=True)
class Evidence:
    """The best known objective of an instance, and whether it is known to be the optimum."""

    sign: int  # 1 to maximise and -1 to minimise
    best: float | None
    established: bool  # if there is no best, that the instance is infeasible

    @classmethod
    def of(cls, entry: Entry, runs: Sequence[tuple[Contender, RunRecord]]) -> "Evidence":
        """Gather the library's value and every run on the instance."""
        sign = 1 if entry.problem == OVER_TIME else -1
        found = [run.objective for _, run in runs if _is_feasible(run)]
        found += [entry.best.objective] if entry.best else []
        scores = [sign * objective for objective in found if objective is not None]
        if not scores:
            denials = (
                solver.is_trusted and run.status == Status.INFEASIBLE for solver, run in runs
            )
            return cls(sign, None, any(denials))
        # An answer at the edge of the feasibility tolerance can beat the true optimum. It must not
        # make the right answers look wrong, so the best is capped by the recomputed bounds.
        bounds = [sign * r.bound for _, r in runs if r.proof == "prices" and r.bound is not None]
        evidence = cls(sign, sign * min([max(scores), *filter(math.isfinite, bounds)]), False)
        proved = [run.objective for solver, run in runs if _proves(solver, run)]
        proved += [entry.best.objective] if entry.best and entry.best.proved else []
        errors = (evidence.shortfall(objective) for objective in proved if objective is not None)
        return cls(sign, evidence.best, any(error <= OPTIMALITY for error in errors))

    def shortfall(self, value: float) -> float:
        """Return by what share a value is worse than the best known: negative if it is better."""
        assert self.best is not None
        if not math.isfinite(value):
            return -self.sign * value
        size = max(abs(self.best), abs(value))
        return round(self.sign * (self.best - value) / size, 11) + 0.0 if size else 0.0

    def verdict(self, run: RunRecord) -> Judgement:
        """Judge one of the runs from which this evidence was gathered."""
        error = None
        if self.best is not None and run.objective is not None and _is_feasible(run):
            error = self.shortfall(run.objective)
        if run.status == "refused" or run.was_cut_short:
            return Judgement(run.status, error, run.message)
        if run.violation is not None and not _is_feasible(run):
            return Judgement("wrong", why=run.message)
        if run.objective is None:
            return self._without_decision(run)
        if error is None:
            return Judgement("wrong", why=run.message)
        bounds = (bound for bound in (run.bound, run.claimed_bound) if bound is not None)
        if any(self.shortfall(bound) > OPTIMALITY for bound in bounds):
            return Judgement(
                "wrong", error, f"its bound is false, since {self.best:.9g} is reached."
            )
        if not error <= OPTIMALITY:
            outcome = "wrong" if run.status == Status.OPTIMAL else "suboptimal"
            return Judgement(outcome, error, f"the best known objective is {self.best:.9g}.")
        if not self.established:
            return Judgement("unverified", error, "nothing proves that this is the optimum.")
        return Judgement(SOLVED, error)

    def _without_decision(self, run: RunRecord) -> Judgement:
        if run.status != Status.INFEASIBLE:
            return Judgement("failed", why=run.message or "it gave no decision.")
        if self.best is not None:
            return Judgement("wrong", why=f"it says infeasible, but {self.best:.9g} is reached.")
        if not self.established:
            return Judgement("unverified", why="nothing proves that this is infeasible.")
        return Judgement(SOLVED, why=run.message)


def _is_feasible(run: RunRecord) -> bool:
    return run.violation is not None and run.violation <= FEASIBILITY


def _proves(contender: Contender, run: RunRecord) -> bool:
    sound = run.proof == "prices" or contender.is_trusted
    return run.status == Status.OPTIMAL and sound
