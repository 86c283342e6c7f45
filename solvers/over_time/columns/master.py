"""The master program: the best mix of the policies found so far."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ....base.arrays import Flags, Floats, Ints
from ....models.language.affine import Block
from ....models.over_time.lattice import Lattice
from ...interface import Outcome
from ...lp.program import LinearProgram
from .subproblem import Policies

_OPTIONS = {
    "simplex_strategy": 4,  # primal, since new columns leave the last basis feasible
    "presolve": "off",
    "simplex_scale_strategy": 0,
}
_CAREFUL_OPTIONS = {"simplex_strategy": 1, "simplex_scale_strategy": 2}  # dual, and scaled
_BALANCED = 1e-8  # a smaller gain on a variable with no limit is the rounding in the duals
_SHARE_TO_DROP, _FEWEST_TO_DROP = 0.25, 50  # fewer columns do not repay factoring the basis again
_COST_OF_A_SQUARE = 0.1  # more would bend the prices, and less would leave the bound too steep


@dataclass(frozen=True, eq=False)
class Mix:
    """A solution of the master program, in its scaled units.

    Attributes:
        objective: Its value.
        prices: The dual of each of the problem's rows.
        bundle_values: The dual of each bundle's row: what a new policy must be worth to be of use.
        free_values: The auxiliary variables, and the amounts by which soft rows are broken.
        sources: For each policy in the mix, its `Policies` and its bundle.
        weights: The share of that bundle's people who follow it.
    """

    objective: float
    prices: Floats
    bundle_values: Floats
    free_values: Floats
    sources: list[tuple[Policies, int]]
    weights: Floats

    def treated(self, lattice: Lattice, rows: int | None = None) -> Floats:
        """The people in a table of `rows` by states: by default, a row for each treatment."""
        shares: dict[Policies, Floats] = {}
        for (policies, bundle), weight in zip(self.sources, self.weights, strict=True):
            shares.setdefault(policies, np.zeros(len(policies.columns)))[bundle] = weight
        treated = np.zeros((rows or lattice.treatments) * lattice.size)
        for policies, share in shares.items():
            bundles = policies.bundle[lattice.part[policies.entries % lattice.size]]
            treated[policies.entries] += share[bundles] * policies.people
        return treated.reshape(-1, lattice.size)


class Master:
    """Maximises over mixes of policies, with one row for each bundle that sums its mix to 1.

    The columns are the free variables, then one for breaking each row while a feasible mix is
    sought, and then the policies.

    Args:
        matrices: The problem's rows, scaled.
        free: The blocks that the policy does not determine.
        bundles: The number of bundles.
        fixed: The values of those of the free blocks that are not to be chosen.
    """

    def __init__(
        self,
        matrices: LinearProgram,
        free: list[Block],
        bundles: int,
        fixed: Mapping[Block, Floats],
    ) -> None:
        from ...lp.highs import Highs

        self.free_columns = np.r_[*(matrices.columns[block] for block in free), 0:0]
        self._bundles, self._limits, self._constant = bundles, matrices.limits, matrices.constant
        self._free_matrix = matrices.matrix[:, self.free_columns]
        self.has_free_variables: Flags = np.diff(self._free_matrix.indptr) > 0  # by row
        self._free_by_column = self._free_matrix.T
        self._free_cost = matrices.objective[:, self.free_columns].toarray()[0]
        bounds = {block: matrices.bounds(block) for block in free}
        bounds |= {b: np.tile(value / matrices.units[b], (2, 1)) for b, value in fixed.items()}
        self._free_bounds = np.hstack([np.zeros((2, 0)), *bounds.values()])
        self.is_equality = matrices.is_equality

        lower = np.r_[np.where(self.is_equality, self._limits, -np.inf), np.ones(bundles)]
        self._highs = Highs([], maximize=True, options=_OPTIONS)
        self._highs.add_rows(
            np.zeros((len(lower), 0)), lower, np.r_[self._limits, np.ones(bundles)]
        )
        least, most = self._free_bounds
        self._highs.add_columns(self._free_cost, least, most, self._padded(self._free_matrix))
        self._fixed = len(self.free_columns)  # the columns that are not policies
        self._sources: list[tuple[Policies, int]] = []
        self._idle: Ints = np.zeros(0, np.intp)
        self.seeks_feasibility = False

    @property
    def has_policies(self) -> bool:
        """Whether any policy has been offered."""
        return bool(self._sources)

    def with_limits(self, limits: Floats) -> Self:
        """A copy with these right sides, which starts from the same columns and basis."""
        twin = copy(self)
        twin._highs, twin._sources, twin._limits = self._highs.copy(), list(self._sources), limits
        lower = np.where(self.is_equality, limits, -np.inf)
        twin._highs.set_row_bounds(lower, limits, np.arange(len(limits)))
        return twin

    def seek_feasibility(self, idle: Policies) -> None:
        """Minimise by how much the rows are broken. Call this before adding any policy."""
        excess = self.excess(idle)
        has_free = self.has_free_variables
        over = np.flatnonzero((excess > 0) | has_free)
        under = np.flatnonzero(self.is_equality & ((excess < 0) | has_free))
        signs, count = np.repeat([-1.0, 1.0], [len(over), len(under)]), len(over) + len(under)
        shape = len(self._limits), count
        matrix = sparse.csr_array((signs, (np.r_[over, under], np.arange(count))), shape)
        self._highs.set_costs(0.0)
        self._highs.add_columns(np.full(count, -1.0), matrix=self._padded(matrix))
        self._fixed += count
        self.seeks_feasibility = True

    def seek_feasibility_again(self) -> None:
        """Let rows be broken once more, as when new bounds leave no feasible mix."""
        breaking = np.arange(len(self.free_columns), self._fixed)
        self._highs.set_bounds(0.0, np.inf, breaking)
        self._highs.set_costs(0.0)
        self._highs.set_costs(-1.0, breaking)
        self.seeks_feasibility = True

    def set_free_bounds(self, bounds: Floats) -> None:
        """Hold the free variables between these least and greatest values."""
        self._free_bounds = bounds
        self._highs.set_bounds(bounds[0], bounds[1], np.arange(len(self.free_columns)))

    def seek_the_optimum(self) -> None:
        """Forbid breaking any row, and maximise the problem's own objective."""
        breaking = np.arange(len(self.free_columns), self._fixed)
        self._highs.set_bounds(0.0, 0.0, breaking)
        policy_costs = [policies.columns[bundle, -1] for policies, bundle in self._sources]
        self._highs.set_costs(np.r_[self._free_cost, np.zeros(len(breaking)), policy_costs])
        self.seeks_feasibility = False

    def charges(self, prices: Floats) -> Floats:
        """What the subproblem pays for each row at these prices, and last for the objective."""
        return np.append(prices, 0.0 if self.seeks_feasibility else -1.0)

    def excess(self, policies: Policies) -> Floats:
        """By how much each row is exceeded if everyone follows these, with free variables at 0."""
        return np.asarray(policies.columns.sum(axis=0)[:-1] - self._limits)

    def worth(self, policies: Policies, prices: Floats) -> Floats:
        """Each bundle's policy's objective, less what it pays at these prices."""
        return -(policies.columns @ self.charges(prices))

    def bound(self, best: Policies, prices: Floats) -> float:
        """The Lagrangian bound at these prices, given the policies that are best at them."""
        gain = -(self._free_by_column @ prices) + (0 if self.seeks_feasibility else self._free_cost)
        end = np.where(gain > 0, self._free_bounds[1], self._free_bounds[0])
        counted = (gain != 0) & (np.isfinite(end) | (np.abs(gain) > _BALANCED))
        total = (
            self.worth(best, prices).sum() + prices @ self._limits + gain[counted] @ end[counted]
        )
        return float(total) + (0.0 if self.seeks_feasibility else self._constant)

    def smoothed_bound(self, best: Policies, prices: Floats) -> tuple[float, Floats]:
        """Nearly `bound`, but finite at any prices, and by how much each row is then exceeded.

        The free variables pay for their squares, so that they follow the prices smoothly.
        """
        gain = self._free_cost - self._free_by_column @ prices
        free = np.clip(gain / _COST_OF_A_SQUARE, *self._free_bounds)
        of_free = gain @ free - _COST_OF_A_SQUARE / 2 * free @ free
        bound = self.worth(best, prices).sum() + prices @ self._limits + of_free
        return float(bound), self.excess(best) + self._free_matrix @ free

    def add(self, policies: Policies, bundles: Ints) -> None:
        """Offer the policies of these bundles."""
        columns = policies.columns[bundles]
        matrix = np.zeros((len(bundles), len(self._limits) + self._bundles))
        matrix[:, : len(self._limits)] = columns[:, :-1]
        matrix[np.arange(len(bundles)), len(self._limits) + bundles] = 1
        self._highs.add_columns(columns[:, -1] * (not self.seeks_feasibility), matrix=matrix.T)
        self._sources += [(policies, bundle) for bundle in bundles.tolist()]
        self._idle = np.r_[self._idle, np.zeros(len(bundles), np.intp)]

    def solve(self, seconds: float) -> Mix | Outcome:
        """The best mix, or else why there is none. The master is never truly infeasible."""
        solution = self._highs.run(seconds)
        if solution.outcome == "failed":  # nearly equal columns can stall the primal simplex
            self._highs.set_options(_CAREFUL_OPTIONS)
            solution = self._highs.run(seconds)
            self._highs.set_options(_OPTIONS)
        if solution.values is None or solution.duals is None or solution.objective is None:
            return "failed" if solution.outcome in ("finished", "infeasible") else solution.outcome
        prices, bundle_values = np.split(solution.duals, [len(self._limits)])
        weights = solution.values[self._fixed :]
        used = np.flatnonzero(weights > 0)
        self._idle = np.where(weights > 0, 0, self._idle + 1)
        return Mix(
            objective=solution.objective + (0.0 if self.seeks_feasibility else self._constant),
            prices=np.where(self.is_equality, prices, np.maximum(prices, 0)),
            bundle_values=bundle_values,
            free_values=solution.values[: len(self.free_columns)],
            sources=[self._sources[at] for at in used.tolist()],
            weights=weights[used],
        )

    def drop_idle_columns(self, rounds: int) -> None:
        """Drop those that have been out of the mix for so many rounds, to keep the program small.

        Call this only after a gain, so that no cycle can arise.
        """
        stale = self._idle > rounds
        stale[: self._bundles] = False  # treating nobody keeps the mix feasible as limits tighten
        if stale.sum() > max(_SHARE_TO_DROP * len(stale), _FEWEST_TO_DROP):
            self._highs.delete_columns(self._fixed + np.flatnonzero(stale))
            self._sources = [self._sources[at] for at in np.flatnonzero(~stale).tolist()]
            self._idle = self._idle[~stale]

    def _padded(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Columns on the problem's rows, with zeros for the bundles' rows."""
        return sparse.csr_array(
            sparse.vstack([matrix, sparse.csr_array((self._bundles, matrix.shape[1]))])
        )
