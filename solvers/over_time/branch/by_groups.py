"""A bound from each group's own integer program, with prices on the rows that groups share.

One tree must try every group's choices beside every other's, so its size is the product of theirs.
Apart, the sizes only add. Any prices give a bound. They are found as in column generation, but
held in a box around the best so far, since each round is dear and must not be wasted.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ....base.arrays import Flags, Floats, Ints
from ...interface import Settings
from .places import SEVERAL, groups_of_columns, shared_by_each_row
from .relaxation import ByStates
from .tree import Search

_OPTIONS = {"mip_pscost_minreliable": 0, "mip_max_nodes": 5_000}  # no strong branching
_BOX, _LEAST_BOX = 0.05, 0.01  # how far a price may move in a round: of itself, and of the highest
_PRECISION = 0.05  # of the gap: what all the groups' programs together may leave open
_WORTHWHILE = 0.2  # of the gap: what the next round must be able to close
_MOST_ROUNDS = 20  # a backstop: the rule above usually ends them first


class _Group:
    """Some columns of the MILP, with the rows that hold no others.

    Attributes:
        columns: Their numbers.
        plans: For each solution found, its terms in the shared rows and last in the objective.
    """

    def __init__(self, relaxation: ByStates, columns: Ints, rows: Flags, shared: Flags) -> None:
        from ...lp.highs import WITHOUT_HEURISTICS, Highs

        program, integers = relaxation.program, relaxation.integers
        limits = np.array([program.lower, program.upper])
        limits[:, integers] = relaxation.lower, relaxation.upper
        self.columns, self.limits = columns, limits[:, columns]
        self.effects = sparse.vstack([program.matrix[shared], program.objective], "csr")[:, columns]
        self.plans: list[Floats] = []
        self._latest: Floats | None = None
        self._highs = Highs(
            np.zeros(len(columns)),
            self.limits[0],
            self.limits[1],
            program.matrix[rows][:, columns],
            np.where(program.is_equality, program.limits, -np.inf)[rows],
            program.limits[rows],
            integer=np.isin(columns, integers),
            maximize=True,
            options=WITHOUT_HEURISTICS | _OPTIONS,
        )

    def best_at(self, prices: Floats, gap: float, seconds: float) -> tuple[float, Floats] | None:
        """A bound on its objective less what it pays, and its best solution. None without both."""
        self._highs.set_costs(np.append(-prices, 1.0) @ self.effects)
        self._highs.set_options({"mip_abs_gap": gap})
        if self._latest is not None:
            self._highs.start_from(self._latest)
        found = self._highs.run(seconds, lambda values, *_: self._keep(values))
        if found.values is None or found.bound is None:
            return None
        self._keep(found.values)
        self._latest = found.values
        return found.bound, found.values

    def _keep(self, values: Floats) -> None:
        self.plans.append(self.effects @ values)


class GroupsApart:
    """The MILP cut into groups. The last holds the variables that belong to none, and no rows."""

    def __init__(self, search: Search, relaxation: ByStates) -> None:
        self._search, self._relaxation, self._program = search, relaxation, relaxation.program
        count = relaxation.formulation.problem.lattice.groups
        of_columns = groups_of_columns(relaxation)
        of_columns[of_columns < 0] = SEVERAL
        of_rows = shared_by_each_row(self._program.matrix, of_columns)
        self._shared = of_rows < 0
        self._groups = [
            _Group(relaxation, np.flatnonzero(of_columns == own), of_rows == number, self._shared)
            for number, own in enumerate([*range(count), SEVERAL])
            if own == SEVERAL or own in of_columns
        ]

    def bounds(self, prices: Floats, bound: float, settings: Settings) -> Iterator[float]:
        """Ever lower bounds, from the relaxation's prices and bound. It offers what it finds."""
        search, best_prices = self._search, self._valid(prices[self._shared])
        prices = best_prices
        for _ in range(_MOST_ROUNDS):
            gap = bound - search.objective if search.best else abs(bound) * _PRECISION
            if (found := self._bound_at(prices, _PRECISION * gap, settings)) is None:
                return
            if found < bound:
                bound, best_prices = found, prices
                yield bound
            if bound <= search.cutoff or (step := self._next(best_prices, settings)) is None:
                return
            lowest, prices = step
            if bound - lowest < _WORTHWHILE * min(gap, bound - search.objective):
                return

    def _bound_at(self, prices: Floats, gap: float, settings: Settings) -> float | None:
        program = self._program
        bound = program.constant + prices @ program.limits[self._shared]
        solution = np.zeros(len(program.lower))
        groups = [group for group in self._groups if len(group.columns)]
        for done, group in enumerate(groups):
            seconds = settings.seconds_left / (len(groups) - done)
            if (best := group.best_at(prices, gap / len(groups), seconds)) is None:
                return None
            bound, solution[group.columns] = bound + best[0], best[1]
        self._search.offer(solution[self._relaxation.integers].round())
        return float(bound)

    def _next(self, centre: Floats, settings: Settings) -> tuple[float, Floats] | None:
        """The lowest bound in the box that the known plans leave possible, and its prices.

        It is the best mix of those plans, where room in a row can be bought at the top of the box
        and sold at the bottom.
        """
        from ...lp.highs import Highs

        *groups, rest = self._groups
        reach = _BOX * np.abs(centre) + _LEAST_BOX * np.abs(centre).max(initial=0.0)
        limits, plans = self._program.limits[self._shared], [np.array(g.plans).T for g in groups]
        effects = sparse.hstack([rest.effects, sparse.csr_array(np.hstack(plans))], "csr")
        owner = np.arange(len(groups)).repeat([len(group.plans) for group in groups])
        room, weights = sparse.eye_array(len(limits)), len(owner)
        lower, upper = np.hstack([rest.limits, np.tile([[0.0], [1.0]], weights)])
        cost = effects[[-1]].toarray()[0]
        master = Highs(cost, lower, upper, effects[:-1], limits, limits, maximize=True)
        master.add_columns(-(centre + reach), matrix=-room)
        master.add_columns(self._valid(centre - reach), matrix=room)
        places = owner, len(rest.columns) + np.arange(weights)
        master.add_rows(sparse.csr_array((np.ones(weights), places)), 1, 1)
        mix = master.run(settings.seconds_left)
        if mix.duals is None or mix.objective is None:
            return None
        return mix.objective + self._program.constant, self._valid(mix.duals[: len(limits)])

    def _valid(self, prices: Floats) -> Floats:
        return np.where(self._program.is_equality[self._shared], prices, prices.clip(0))
