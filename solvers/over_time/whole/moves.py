"""Local search under any rows.

A *move* treats one person more or fewer at a step, or shifts one treatment to another step. Each
is followed exactly, and a small program picks the best set of them that keeps the rows. With one
move in each group the effects add up exactly. At first a group may make many moves at once, which
is quicker but only approximate.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ....base.arrays import Floats, Ints
from ...interface import Settings
from .groups import GroupQueues
from .incumbent import Incumbent
from .rows import ScaledRows, run

_MOST_SHIFTS = 900  # among all groups, in one program
_OPTIONS = {"mip_max_nodes": 100, "mip_rel_gap": 1e-6}
_LEAST_GAIN = 1e-9  # in the scaled objective, or the scaled amount by which rows are broken


@dataclass(frozen=True, eq=False)
class _Candidate:
    """Schedules, as a table of open steps by groups, with what they come to in the scaled rows."""

    schedules: Ints
    objective: float
    violation: float

    def beats(self, other: "_Candidate") -> bool:
        if self.violation or other.violation:
            return not self.violation or self.violation < other.violation - _LEAST_GAIN
        return self.objective > other.objective + _LEAST_GAIN


class LocalSearch:
    """Improves schedules, first until they keep the rows and then in the objective."""

    def __init__(self, rows: ScaledRows, groups: list[GroupQueues], settings: Settings) -> None:
        self._rows, self._groups, self._settings = rows, groups, settings

    def improve(self, schedules: Ints, incumbent: Incumbent) -> None:
        """Search from these schedules, and offer each better plan to the `incumbent`."""
        current = self._evaluate(schedules)
        self._offer(current, incumbent)
        for is_exact in False, True:
            while not incumbent.is_enough:
                candidate = self._move(current, is_exact)
                incumbent.nodes += 1
                if not candidate.beats(current):
                    break
                current = candidate
                self._offer(current, incumbent)

    def offer_first_feasible(self, plans: Iterable[Ints], incumbent: Incumbent) -> None:
        """Offer the first of these plans that keeps the rows, if any does."""
        for candidate in map(self._evaluate, plans):
            if not candidate.violation:
                self._offer(candidate, incumbent)
                return

    def _offer(self, candidate: _Candidate, incumbent: Incumbent) -> None:
        if not candidate.violation and candidate.objective * self._rows.unit > incumbent.objective:
            incumbent.offer(candidate.schedules)

    def _evaluate(self, schedules: Ints) -> _Candidate:
        base = self._in_rows(schedules)
        if base is None:
            return _Candidate(schedules, -np.inf, np.inf)
        nothing = sparse.csc_array((len(base), 1))
        _, objective, violation = self._choose(base, nothing, np.zeros(1, np.intp), 0)
        return _Candidate(schedules, objective, violation)

    def _move(self, start: _Candidate, is_exact: bool) -> _Candidate:
        """The result of the best moves: one in each group if `is_exact`, and else any number."""
        base = self._in_rows(start.schedules)
        if base is None:
            return start
        steps, groups = start.schedules.shape
        singles = np.vstack([np.eye(steps, dtype=np.intp), -np.eye(steps, dtype=np.intp)])
        effects, changes = [], []
        for number, group in enumerate(self._groups):
            own = start.schedules[:, number]
            moves = np.vstack([singles, self._shifts(own)]) if is_exact else singles
            gained = group.benefits(own + moves) - group.benefits(own[None])
            is_possible = ~np.isnan(gained).any(axis=1)
            cells = slice(number, None, groups)
            effect = self._rows.people[:, cells] @ moves[is_possible].T
            effect += self._rows.benefit[:, cells] @ gained[is_possible].T
            effects.append(sparse.csc_array(effect))
            changes.append(moves[is_possible])
        group_of = np.arange(groups).repeat([len(own) for own in changes])
        if not len(group_of):
            return start
        chosen = self._choose(base, sparse.hstack(effects), group_of, 1 if is_exact else np.inf)[0]
        schedules = start.schedules.copy()
        np.add.at(schedules.T, group_of[chosen], np.vstack(changes)[chosen])
        return self._evaluate(schedules) if len(chosen) else start

    def _shifts(self, schedule: Ints) -> Ints:
        """Changes that shift one treatment to another step, the nearest steps first."""
        steps = np.arange(len(schedule))
        source, target = np.nonzero((schedule[:, None] > 0) & (steps[:, None] != steps))
        nearest = np.argsort(np.abs(source - target), kind="stable")
        chosen = nearest[: _MOST_SHIFTS // len(self._groups)]
        one_at = np.eye(len(schedule), dtype=np.intp)
        return np.asarray(one_at[target[chosen]] - one_at[source[chosen]])

    def _in_rows(self, schedules: Ints) -> Floats | None:
        """What these schedules add to each row, or None if they treat more than are there."""
        by_group = zip(self._groups, schedules.T, strict=True)
        benefits = np.column_stack([group.benefits(own[None])[0] for group, own in by_group])
        if np.isnan(benefits).any():
            return None
        rows = self._rows
        return np.asarray(rows.people @ schedules.ravel() + rows.benefit @ benefits.ravel())

    def _choose(
        self, base: Floats, effects: sparse.csc_array, group_of: Ints, most_moves: float
    ) -> tuple[Ints, float, float]:
        """The best moves, their objective and 0; or else those that break the rows least."""
        count, rows = len(group_of), self._rows
        program = rows.program(effects, base=base, options=_OPTIONS)
        in_group = sparse.csr_array((np.ones(count), (group_of, np.arange(count))))
        program.add_rows(in_group, upper=most_moves)
        solution = run(program, self._settings)
        if solution.values is not None and solution.objective is not None:
            return np.flatnonzero(solution.values[:count] > 0.5), solution.objective, 0.0

        excess = sparse.eye_array(program.shape[0], len(rows.is_equality), format="csc")
        breaking = sparse.hstack([-excess, excess[:, rows.is_equality]])
        program.set_costs(0.0)
        program.add_columns(np.full(breaking.shape[1], -1.0), matrix=breaking)
        solution = run(program, self._settings)
        if solution.values is None:
            return np.zeros(0, np.intp), -np.inf, np.inf
        violation = max(solution.values[-breaking.shape[1] :].sum(), _LEAST_GAIN)
        return np.flatnonzero(solution.values[:count] > 0.5), -np.inf, violation
