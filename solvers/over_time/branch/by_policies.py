"""The relaxation of branch and price: mixes of policies, in which a gate scales its group.

`treated <= M * on` lets a site that is a tenth open treat all of its riskiest people. Here it can
treat only a tenth of them: the share of the group that follows any policy but treating nobody is at
most `on`. No linear rows on that group alone can be tighter.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace

import numpy as np

from ....base.arrays import Flags, Floats
from ....base.deadline import OutOfTime, grace
from ....base.errors import Refusal
from ....models.language.affine import Affine, concatenate
from ....models.language.program import Row
from ....models.over_time.problem import OverTimeAllocation
from ...interface import Answer, Outcome, Settings
from ...lp.big_m import tightened_rows
from ..columns.generation import ColumnGeneration
from ..columns.subproblem import Policies
from .gates import Gate
from .relaxation import Point, Relaxation, Unsolved

_GATES = "_gates"
_GAP = 1e-8  # to which a node is solved: far less than the gap at which the tree drops it


class ByPolicies(Relaxation):
    """Column generation that keeps its columns from node to node.

    Args:
        problem: A problem with no scenarios.
        gates: Those of its groups that have one, by number.
        settings: The deadline.
    """

    def __init__(
        self, problem: OverTimeAllocation, gates: Mapping[int, Gate], settings: Settings
    ) -> None:
        self._generation = _GatedGeneration(problem, gates, Settings(deadline=settings.deadline))
        super().__init__(self._generation.matrices)
        self._is_integer = np.isin(self._generation.master.free_columns, self.integers)

    def solve(self, lower: Floats, upper: Floats, cutoff: float) -> Point | None:
        generation, program = self._generation, self.program
        free = generation.master.free_columns
        limits = np.array([program.lower[free], program.upper[free]])
        limits[:, self._is_integer] = lower, upper
        outcome, mix = generation.run_within(limits, cutoff), generation.mix
        if outcome == "infeasible":
            return None
        if outcome == "time_limit":
            raise OutOfTime
        if outcome != "finished" or mix is None:
            raise Unsolved
        solution = np.zeros(len(program.lower))
        solution[free] = mix.free_values
        columns = np.array([policies.columns[bundle, :-1] for policies, bundle in mix.sources])
        as_it_ended = copy(generation)
        return Point(
            objective=mix.objective,
            bound=generation.bound,
            values=solution[self.integers].clip(lower, upper),
            slack=program.limits - program.matrix @ solution - mix.weights @ columns,
            prices=mix.prices,
            answer=lambda: (as_it_ended.answer_without_gates(limits), frozenset()),
        )


class _GatedGeneration(ColumnGeneration):
    """Adds a row for each group: the share of it that is not idle is at most its gate."""

    def __init__(
        self, problem: OverTimeAllocation, gates: Mapping[int, Gate], settings: Settings
    ) -> None:
        program, groups = problem.program, range(problem.lattice.parts)
        is_open = concatenate(gates[g].is_open if g in gates else Affine.of(1.0) for g in groups)
        rows = (*tightened_rows(program), Row(_GATES, "", -is_open, defining=True))
        super().__init__(problem, settings, replace(program, rows=rows))
        self._gap, self._has_gates = _GAP, True
        self._idle = self.subproblem.following(None)

    @property
    def bound(self) -> float:
        """The latest run's lowest bound."""
        return self._bound

    def run_within(self, limits: Floats, cutoff: float) -> Outcome:
        """Run with these least and greatest values of the free variables."""
        self.master.set_free_bounds(limits)
        self.mix, self._cutoff = None, cutoff
        if not self.master.has_policies:
            return self.run()
        if not self.master.seeks_feasibility:
            if (outcome := self._converge()) != "failed":
                return outcome
            self.master.seek_feasibility_again()
        if (outcome := self._converge()) != "finished":
            return outcome
        self.master.seek_the_optimum()
        return self._converge()

    def answer_without_gates(self, limits: Floats) -> Answer:
        """The plan for fixed integers, with prices that hold on the problem's own rows alone."""
        plain = copy(self)
        plain._has_gates = False
        with grace():
            outcome = plain.run_within(limits, -np.inf)
        try:
            if outcome == "finished":
                return plain.answer(outcome)
            return replace(self.answer("finished"), prices={})
        except Refusal:  # in the name of `columns`
            raise Refusal(
                "branch cannot honour 'ranked' where binaries close groups and the order has a"
                " cost. Use milp, or set ranked to false."
            ) from None

    def _policies_at(self, charges: Floats) -> Policies:
        """Each group's best policy, unless it gains less than its gate charges for having one."""
        best = super()._policies_at(charges)
        if not self._has_gates:
            return best
        gates = np.r_[self.matrices.entries[_GATES]]
        columns = best.columns.copy()
        columns[np.arange(len(gates)), gates] = 1 / self.matrices.sizes[gates]
        is_active: Flags = columns @ charges < self._idle.columns @ charges
        lattice = self.problem.lattice
        is_kept = is_active[lattice.part[best.entries % lattice.size]]
        return replace(
            best,
            columns=np.where(is_active[:, None], columns, self._idle.columns),
            entries=best.entries[is_kept],
            people=best.people[is_kept],
        )
