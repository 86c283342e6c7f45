"""What a warm start can use: any prices, and the basis if only the limits have changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats
from ...models.language.affine import Affine, Block
from ...models.language.program import Program
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from ...models.problem import Problem
from ...models.trial.problem import OverTimeTrial
from ..interface import Restart

_MOST_RESCALING = 8.0  # past this factor, the first problem's units no longer suit the tolerances


@dataclass(frozen=True, eq=False)
class NewLimits(Restart):
    """A solved linear program, which can be solved again with other right sides.

    Attributes:
        problem: The problem that its matrices were built from.
    """

    problem: OverTimeAllocation | OverTimeTrial

    def fits(self, problem: Problem) -> bool:
        first = self.problem
        if not isinstance(problem, type(first)):
            return False
        if not same_states(first.lattice, problem.lattice):
            return False
        rescaling = np.abs(np.log(problem.decision.scale / first.decision.scale)).max()
        return rescaling <= np.log(_MOST_RESCALING) and _same_terms(first.program, problem.program)


def fitting_prices(program: Program[Any], prices: Mapping[str, Floats]) -> dict[str, Floats]:
    """Valid prices for every row, from another problem's. They are 0 where none has its size."""
    fitting = {}
    for row in program.rows:
        given, length = prices.get(row.name, np.zeros(0)), len(row.excess)
        fitting[row.name] = np.clip(
            given if len(given) == length else np.zeros(length), *row.price_range
        )
    return fitting


def same_states(one: Lattice, other: Lattice) -> bool:
    """Whether every policy treats the same people in both, for the same gain and cost."""
    if one is other:
        return True
    numbers = ("horizon", "groups", "scenarios", "first_step")
    arrays = ("step", "part", "arrivals", "gains", "costs", "efficacies")
    return (
        all(np.array_equal(getattr(one, n), getattr(other, n)) for n in (*numbers, *arrays))
        and _same_matrix(one.transition, other.transition)
        and one.onward.keys() == other.onward.keys()
        and all(
            _same_matrix(w.transition, other.onward[n].transition) for n, w in one.onward.items()
        )
    )


def _same_terms(one: Program[Any], other: Program[Any]) -> bool:
    """Whether two programs have the same variables and objective, and rows but for constants."""
    assert one.objective is not None and other.objective is not None
    if not other.is_linear or _outline(one) != _outline(other):
        return False
    pairs = [(a.excess, b.excess) for a, b in zip(one.rows, other.rows, strict=True)]
    return one.objective.constant[0] == other.objective.constant[0] and all(
        _same_coefficients(*pair) for pair in [(one.objective, other.objective), *pairs]
    )


def _outline(program: Program[Any]) -> list[object]:
    rows = [(row.name, len(row.excess), row.equality, row.penalty) for row in program.rows]
    return [*rows, *map(_declaration, program.variables)]


def _declaration(block: Block) -> tuple[object, ...]:
    return block.name, block.size, block.lower, block.upper, block.integer


def _same_coefficients(one: Affine, other: Affine) -> bool:
    names = [[block.name for block in expression.terms] for expression in (one, other)]
    return names[0] == names[1] and all(map(_same_matrix, one.terms.values(), other.terms.values()))


def _same_matrix(one: csr_array, other: csr_array) -> bool:
    parts = ("indptr", "indices", "data")
    return all(np.array_equal(getattr(one, part), getattr(other, part)) for part in parts)
