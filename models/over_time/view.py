"""What a constraint or an objective sees of an over-time allocation."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from ...base import fields
from ...base.arrays import frozen
from ...base.errors import InputError, unknown
from ...base.labels import Labelled
from ..language.affine import Affine, Block
from ..language.expression import Expression
from ..language.layout import Axis, Layout
from ..language.ranges import Ranges
from ..language.row import Row
from ..language.view import Limits, View
from .decision import Decision
from .limits import in_people, limits_of, population_row
from .totals import Shorthands, Totals

_ROUNDING = 1e-11  # of a fee's constant: terms that cancel it may leave this much below 0


class OverTimeView(View, Shorthands):
    """The decision, as expressions in the problem's own units.

    `spend`, `treated`, `benefit`, `present`, `left` and `failures` have an entry for each step.
    Entries count from 0, as in NumPy: `spend[0]` is `spend.at(1)`, step 1. `where` and `by` give
    the same six for some of the people, or summed in another way.

    Attributes:
        horizon: The number of steps.
        steps: The steps' numbers, from 1.
        groups: The groups' names.
        sizes: Everyone who enters each group.
        treatments: The treatments' names.
        scenarios: The scenarios' names, if there are any.
        lattice: The states.
    """

    maximises = True
    _reserved_names = "_round", "_schedule", "_worst"

    def __init__(self, decision: Decision) -> None:
        super().__init__()
        self.decision = decision
        self.lattice = decision.lattice
        self.horizon = decision.lattice.horizon
        self.steps = frozen(np.arange(1, self.horizon + 1))
        self.groups, self.sizes = decision.groups, Labelled.of(decision.sizes, decision.groups)
        self.treatments, self.scenarios = decision.treatments, decision.scenarios
        self._scenario: int | None = None

    @property
    def budget(self) -> float:
        """The whole budget."""
        if self.decision.stated_budget >= fields.LARGEST:
            raise InputError("it reads view.budget, and the problem has none. Give a budget.")
        self.record.reads_budget = True
        return self.decision.stated_budget

    def in_scenario(self, number: int) -> OverTimeView:
        """A copy whose amounts are those of the scenario with this `number`."""
        own = copy(self)
        own._scenario = number
        return own

    def where(self, **conditions: Any) -> Totals:
        """The amounts by step, for the people who meet these `conditions`. See `Totals.where`."""
        by_step = self.by("step")
        return by_step.where(**conditions) if conditions else by_step

    def by(self, *names: str) -> Totals:
        """The amounts with an entry for each value of these `names`, such as a group's label."""
        return Totals(self, self.decision, self._scenario).by(*names)

    @property
    def spend(self) -> Expression:
        """Money spent at each step. With scenarios, the schedule that they share."""
        if not self.scenarios:
            return self.where().spend
        each_step = kron(eye_array(self.horizon), np.ones((1, self.decision.costs[0].size)), "csr")
        schedule = self.read(self.decision.schedule).affine.transform(csr_array(each_step))
        return self.amount("spend", schedule, self._by_step)

    @property
    def treated(self) -> Expression:
        """People treated at each step."""
        return self.where().treated

    @property
    def benefit(self) -> Expression:
        """Utility gained by the treatments of each step."""
        return self.where().benefit

    @property
    def present(self) -> Expression:
        """People who are active and untreated at the start of each step."""
        return self.where().present

    @property
    def left(self) -> Expression:
        """Those of `present` who are not treated at that step."""
        return self.where().left

    @property
    def failures(self) -> Expression:
        """People who fail at each step, among them those for whom a treatment did not work."""
        return self.where().failures

    @property
    def by_step_and_group(self) -> Totals:
        """A table of steps by groups. With one group, just the steps."""
        return self.by("step", "group") if len(self.groups) > 1 else self.where()

    def group_number(self, name: str) -> int:
        """The place in `groups` and `sizes` of the group with this `name`."""
        if name not in self.groups:
            raise unknown("group", name, self.groups)
        return self.groups.index(name)

    def treated_in(self, step: int, count: int, group: str | None = None) -> Expression:
        """People treated at this `step` with this `count` of warnings, in one `group` or all."""
        fields.whole("count", count, most=fields.whole("step", step, least=1, most=self.horizon))
        return self.where(step=int(step), count=int(count), group=group).by().treated

    @property
    def share(self) -> Expression:
        """For each state, the share treated of `lattice.mass`; for each treatment in turn."""
        return self.read(self.decision.share)

    @property
    def rounds(self) -> Expression:
        """For each step, a binary that must be 1 if anyone is treated then."""
        decision = self.decision
        rounds = self.read(decision.rounds).affine
        if decision.past is not None:
            rounds = rounds * decision.open + self.lattice.by_cell(decision.past).any(axis=1)
        return self.amount("rounds", rounds, self._by_step)

    def charge(self, fee: Expression | float) -> None:
        """Take a `fee` besides treatments out of the budget. It must not be able to go below 0."""
        total = Expression.of(fee).sum()
        if self.numbers is None and self._can_be_negative(total.affine):
            raise InputError(
                f"a fee must not be able to go below 0, as {total.brief} can within its variables'"
                " own limits. Give them limits, or charge np.maximum(fee, 0). For a rebate, lower"
                " `cost`."
            )
        self.record.fees.append(total)

    @property
    def axes(self) -> tuple[Axis, ...]:
        labels = self.decision.step_labels, self.groups, self.treatments, self.scenarios
        return tuple(map(Axis, labels, ("step", "group", "treatment", "scenario")))

    def limits(self, block: Block) -> Limits:
        return limits_of(self.decision, block) or super().limits(block)

    def facts(self) -> list[Affine]:
        return [population_row(self.decision)]

    def in_common(self, expression: Affine, way: int) -> Affine:
        return in_people(self.decision, expression, way)

    @property
    def _by_step(self) -> Layout:
        return Layout.along(Axis(self.decision.step_labels, "step"))

    def _can_be_negative(self, fee: Affine) -> bool:
        limits = [Row("", "", relation.excess) for relation in self.record.limits]
        finite = [row.taken(np.isfinite(row.excess.constant)) for row in limits]
        return bool(Ranges(self, finite).least(fee)[0] < -_ROUNDING * abs(fee.constant[0]))
