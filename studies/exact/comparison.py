"""`check_exactly`: the solvers side by side, with the exact optimum as their judge."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isclose

from ...models.over_time.problem import OverTimeAllocation
from ...models.result import OPTIMALITY
from ...solvers import Comparison, check
from .proof import Proof, prove


@dataclass(frozen=True, eq=False, repr=False)
class ExactComparison(Comparison):
    """A comparison in which the solvers must also match a proof."""

    proof: Proof

    @property
    def agree(self) -> bool:
        exact = float(self.proof.objective)
        found = [result.objective for result in self.results]
        matched = all(x is not None and isclose(x, exact, rel_tol=OPTIMALITY) for x in found)
        return matched and super().agree is not False

    def facts(self) -> Mapping[str, object]:
        return {**super().facts(), **self.proof.facts()}

    def fields(self) -> Mapping[str, object]:
        return {**super().fields(), **self.proof.fields()}


def check_exactly(
    problem: OverTimeAllocation, *, time_limit: float | None = None
) -> ExactComparison:
    """Solve with each independent solver, as `check` does, and compare them with an exact proof.

    Args:
        problem: A problem that `prove` takes.
        time_limit: Seconds for each solver. By default there is no limit.

    Returns:
        The solvers' `results`, the `proof`, and whether they all `agree`.

    Raises:
        Refusal: If exact arithmetic does not apply, with the reason.
    """
    proof = prove(problem)
    comparison = check(problem, time_limit=time_limit)
    return ExactComparison(comparison.results, comparison.refusals, proof)
