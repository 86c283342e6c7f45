"""The result of an over-time allocation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import fields
from ..arrays import Floats, Ints, frozen
from ..errors import InputError
from ..report import Columns, records
from ..result import Result
from .lattice import ORDER_TOLERANCE
from .problem import OverTimeAllocation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Result):
    """Who is treated in each state. Everything else is a view of that."""

    maximises = True

    problem: OverTimeAllocation
    policy: Floats | None = None  # in each state of `problem.grid`, the fraction treated
    present: Floats | None = None  # the people who reach each state under that policy
    fees: float = 0.0  # what set-up costs and the like take from the budget

    @cached_property
    def treated(self) -> Floats:
        """People treated in each state."""
        policy, present = self._decision
        return frozen(policy * present)

    @cached_property
    def spend(self) -> Floats:
        """Money spent on treatments at each step."""
        return frozen(np.asarray(self.by_step_and_group("spend").sum(axis=1)))

    @property
    def outlay(self) -> float:
        """All that is taken from the budget: treatments, fees and any earlier steps."""
        return float(self.spend.sum()) + self.fees + self.problem.spent_before

    def by_step_and_group(self, amount: str) -> Floats:
        """ "spend", "treated" or "benefit", as a table of steps by groups."""
        lattice = self.problem.lattice
        weights: dict[str, Any] = {"spend": lattice.cost, "treated": 1, "benefit": lattice.gain}
        return lattice.by_cell(self.treated * weights[fields.choice("amount", amount, weights)])

    @property
    def thresholds(self) -> Ints | dict[str, Ints] | None:
        """q(t), the least count treated at each step; by name if there are groups.

        Where nobody is treated it is one above the highest count present. It is None unless the
        plan treats by rank.
        """
        if self._cuts is None:
            return None
        by_name = {group.name: self._cuts[0][:, g] for g, group in enumerate(self.problem.groups)}
        return by_name or self._cuts[0][:, 0]

    @property
    def split_step(self) -> int | None:
        """t̂, if exactly one state is treated in part."""
        return None if self._split is None else int(self.problem.grid.step[self._split])

    @property
    def rho(self) -> float | None:
        """ρ, the fraction of that state that is left untreated."""
        return None if self._split is None else float(1 - self._decision[0][self._split])

    def states(self) -> Columns:
        """Each state in which anyone is treated."""
        grid, lattice = self.problem.grid, self.problem.lattice
        at = np.flatnonzero(self.treated)
        policy, present = self._decision
        return {
            "step": grid.step[at],
            **self._group_column(grid.group[at]),
            "count": grid.count[at],
            **({"latest": grid.latest[at]} if grid.memory else {}),
            "present": present[at],
            "treated": self.treated[at],
            "fraction": policy[at],
            "risk": lattice.risk[at],
            "gain": lattice.gain[at],
        }

    @property
    def title(self) -> str:
        problem = self.problem
        timing = "fitted rates" if problem.grid.memory else f"prior at step {problem.prior_step}"
        return (
            f"Over-time allocation: horizon {problem.horizon}, budget {problem.budget:,.7g},"
            f" size {problem.sizes.sum():,.7g}, {timing}"
        )

    def facts(self) -> Mapping[str, object]:
        if self.policy is None:
            return super().facts()
        split = (
            self.split_step and f"step {self.split_step}, with ρ = {self.rho:.7g} left untreated"
        )
        return {
            **super().facts(),
            "spent": self.outlay,
            "fees in it": self.fees or None,
            "note": "the budget covers everyone" if self.problem.covers_everyone else None,
            "split state": split,
        }

    def tables(self) -> Mapping[str, Columns]:
        columns, caption = self.columns(), "By step"
        if columns and self.problem.costs.size > 24:
            busy = np.flatnonzero(self.by_step_and_group("treated")).tolist()
            columns = {name: [column[at] for at in busy] for name, column in columns.items()}
            caption = "Steps at which anyone is treated"
        return {caption: columns, **super().tables()}

    def columns(self) -> Columns:
        if self.policy is None:
            return {}
        steps, groups = np.indices(self.problem.costs.shape).reshape(2, -1)
        names = ("spend", "treated", "benefit")
        cuts = zip(("threshold", "share_at_threshold"), self._cuts or (), strict=False)
        return {
            "step": steps + 1,
            **self._group_column(groups),
            **{name: self.by_step_and_group(name).ravel() for name in names},
            **{name: table.ravel() for name, table in cuts},
        }

    def fields(self) -> Mapping[str, object]:
        names = ("spend", "thresholds", "split_step", "rho")
        decided = self.policy is not None
        return {
            "problem": "over-time",
            **super().fields(),
            "budget": self.problem.budget,
            "prior_step": self.problem.prior_step,
            "fees": self.fees,
            **{name: getattr(self, name) if decided else None for name in names},
            "states": records(self.states()) if decided else None,
        }

    @property
    def _decision(self) -> tuple[Floats, Floats]:
        if self.policy is None or self.present is None:
            raise InputError(f"there is no plan: the status is {self.status}. {self.message}")
        return self.policy, self.present

    @cached_property
    def _split(self) -> int | None:
        policy, present = self._decision
        partial = np.flatnonzero((present > 0) & (policy > 0) & (policy < 1))
        return int(partial[0]) if len(partial) == 1 else None

    @cached_property
    def _cuts(self) -> tuple[Ints, Floats] | None:
        """By step and group, the threshold and the fraction treated at it."""
        grid, (policy, present) = self.problem.grid, self._decision
        treated = self.treated
        if grid.memory or self.problem.lattice.disorder(policy, present) > ORDER_TOLERANCE:
            return None
        lowest = np.full(grid.horizon * grid.groups, grid.horizon + 1)
        above = np.zeros_like(lowest)
        np.minimum.at(lowest, grid.cell[treated > 0], grid.count[treated > 0])
        np.maximum.at(above, grid.cell[present > 0], grid.count[present > 0] + 1)
        threshold = np.minimum(lowest, above)
        at = (treated > 0) & (grid.count == threshold[grid.cell])
        share = np.full(len(threshold), np.nan)
        share[grid.cell[at]] = policy[at]
        return frozen(threshold.reshape(-1, grid.groups)), share

    def _group_column(self, numbers: Ints) -> Columns:
        names = [group.name for group in self.problem.groups]
        return {"group": [names[number] for number in numbers]} if names else {}
