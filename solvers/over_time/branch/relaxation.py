"""What a search asks of a relaxation, and the relaxation that has a variable for each state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.deadline import OutOfTime, grace
from ....models.language.affine import Block
from ....models.over_time.problem import OverTimeAllocation
from ...interface import Answer, Settings
from ...lp.program import UNPERTURBED, LinearProgram, Solved
from ..milp.formulation import formulate
from ..milp.restart import basis_at, prices_by_descent
from .cuts import rounded_limits

# A node whose bound falls this far below the best plan is given up. If it is infeasible, the dual
# simplex method can take a thousand slow pivots more to prove that.
_FAR_BELOW = 1.0
# For each row: a solve from nothing takes about one pivot, and a node seldom a twentieth of one.
_PIVOTS_FOR_A_NODE = 0.1
_FEW_ROWS = 1_000  # with fewer, even a solve from nothing is quick
_TRACE = 1e-13  # in an integer that is fixed


@dataclass(frozen=True, eq=False)
class Point:
    """The optimum of a relaxation, in the scaled units of its `LinearProgram`.

    Attributes:
        objective: Its value.
        bound: What nothing within the same limits can beat.
        values: The integer variables, which may be fractions here.
        slack: How far each row is from its limit.
        prices: Each row's dual.
        answer: Builds its plan, if the integers were fixed, and says in which queues that had
            to be put in rank order.
    """

    objective: float
    bound: float
    values: Floats
    slack: Floats
    prices: Floats
    answer: Callable[[], tuple[Answer, frozenset[int]]]


class Unsolved(Exception):
    """A relaxation is unbounded, or rounding defeated its solver. That proves nothing."""


class Relaxation(ABC):
    """A problem whose integers may be fractions, within limits that change from solve to solve.

    Attributes:
        program: Its rows, scaled.
        integers: The columns of the integer variables.
        lower: Their own least values.
        upper: Their own greatest values.
    """

    def __init__(self, program: LinearProgram) -> None:
        self.program = program
        self._blocks = [block for block in program.columns if block.integer]
        self.integers: Ints = np.r_[*(program.columns[block] for block in self._blocks), 0:0]
        self.lower = np.ceil(program.lower[self.integers])
        self.upper = np.floor(program.upper[self.integers])

    def limits_at(self, values: Mapping[Block, Floats]) -> Floats:
        """The integers' least and greatest values, with these blocks fixed."""
        given = np.concatenate([values.get(b, np.full(b.size, np.nan)) for b in self._blocks])
        fixed = given.round().clip(self.lower, self.upper)
        return np.where(np.isnan(given), [self.lower, self.upper], fixed)

    @abstractmethod
    def solve(self, lower: Floats, upper: Floats, cutoff: float) -> Point | None:
        """The optimum with the integers between these limits, or None if it is infeasible.

        It may stop short once its bound is down to the `cutoff`, and give None if far below that.

        Raises:
            OutOfTime: The deadline passed.
            Unsolved: There is no optimum, and no proof that it is infeasible.
        """


class ByStates(Relaxation):
    """`milp`'s linear program, solved each time from the last basis.

    Args:
        problem: The problem.
        settings: The deadline.
        ranked: The queues that get rank binaries.

    Attributes:
        formulation: Its rows and variables.
    """

    def __init__(
        self, problem: OverTimeAllocation, settings: Settings, ranked: frozenset[int]
    ) -> None:
        self.formulation = formulate(problem, ranked=ranked)
        program = self.formulation.program
        self._rows = replace(program, rows=(*program.rows, *rounded_limits(problem)))
        super().__init__(LinearProgram(self._rows))
        if prices := prices_by_descent(problem, settings):
            self.program.start_at_prices(prices, basis_at(self.formulation, prices))
        self._settings = Settings(deadline=settings.deadline)
        self._pivots: list[int] = []  # of each solve, and first of the root

    @property
    def gains_little_from_its_basis(self) -> bool:
        """Whether the nodes have taken a whole solve's pivots more than nodes should."""
        of_nodes, rows = self._pivots[1:], max(len(self.program.limits), _FEW_ROWS)
        return sum(of_nodes) > rows * (1 + _PIVOTS_FOR_A_NODE * len(of_nodes))

    def solve(self, lower: Floats, upper: Floats, cutoff: float) -> Point | None:
        program = self.program
        hopeless = cutoff - _FAR_BELOW * (1 + abs(cutoff))
        solved = self._solved_within(program, lower, upper, hopeless)
        self._pivots.append(program.pivots)
        if solved.scaled.bound is not None and solved.scaled.bound < hopeless:
            return None
        if solved.outcome == "failed":  # the last basis may be to blame
            solved = self._solved_within(LinearProgram(self._rows), lower, upper)
        found = solved.scaled
        if found.outcome == "infeasible":
            return None
        if found.outcome == "time_limit":
            raise OutOfTime
        if found.values is None or found.duals is None or found.objective is None:
            raise Unsolved
        values = found.values[self.integers].clip(lower, upper)
        return Point(
            objective=found.objective,
            bound=found.objective,
            values=values,
            slack=program.limits - program.matrix @ found.values[: len(program.lower)],
            prices=found.duals,
            answer=lambda: self._answer(solved, values),
        )

    def _solved_within(
        self, program: LinearProgram, lower: Floats, upper: Floats, hopeless: float = -np.inf
    ) -> Solved:
        first = 0
        for block in self._blocks:
            own = slice(first, first := first + block.size)
            program.set_bounds(block, lower[own], upper[own])
        options = UNPERTURBED | ({"objective_bound": hopeless} if hopeless > -np.inf else {})
        return program.solve_relaxation(replace(self._settings, options=options))

    def _answer(self, solved: Solved, whole: Floats) -> tuple[Answer, frozenset[int]]:
        """The plan. If an old basis has left a trace of its tolerance, it is solved afresh."""
        assert solved.scaled.values is not None
        if np.abs(solved.scaled.values[self.integers] - whole).max(initial=0.0) > _TRACE:
            with grace():
                afresh = self._solved_within(LinearProgram(self._rows), whole, whole)
            solved = afresh if afresh.outcome == "finished" else solved
        assert solved.values is not None
        policy, disordered = self.formulation.policy(solved.values, self.program.has_integers)
        return solved.answer(policy, self.formulation.problem.program), disordered
