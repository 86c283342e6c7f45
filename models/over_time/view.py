"""What a constraint sees of an over-time allocation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from .. import fields
from ..affine import Affine, Block, Relation
from ..arrays import Flags, Floats
from ..constraint import Rule, View
from ..errors import InputError, unknown
from ..program import Program

if TYPE_CHECKING:
    from .problem import OverTimeAllocation

BUILT_IN_NAMES = ("budget", "max-min", "rounds", "ranked")


@dataclass(frozen=True)
class Totals:
    """Money spent, people treated and utility gained, by step or by group."""

    spend: Affine
    treated: Affine
    benefit: Affine


class OverTimeView(View):
    """The decision. Entries count from 0, as in NumPy: `spend[0]` is `spend.at(1)`, step 1."""

    def __init__(self, problem: OverTimeAllocation) -> None:
        super().__init__()
        self.problem, self.lattice, self.grid = problem, problem.lattice, problem.grid
        self.horizon, self.budget, self.sizes = problem.horizon, problem.budget, problem.sizes
        self.steps = np.arange(1, self.horizon + 1)
        self.groups = tuple(group.name for group in problem.population)
        self.fees = Affine.of(0.0)
        self.round_block: Block | None = None

        # The most people that one step can treat in each group sets the scale of every variable.
        waiting = self.lattice.arrivals.reshape(-1, len(self.groups)).sum(axis=0)
        self.most = np.minimum(waiting, self.budget / problem.costs)
        self.typical = np.where(self.most > 0, self.most, self.sizes)
        gain = np.abs(self.lattice.gain).reshape(-1, len(self.groups)).max(axis=0)
        gain = np.where(gain > 0, gain, gain.max() or 1.0)
        self._reach = self.typical.max(axis=0) * gain
        self.tallies: dict[Block, Floats | float] = {  # each is a total of people times a weight
            self._tally("spend", problem.costs): self.lattice.cost,
            self._tally("treated", 1.0): 1.0,
            self._tally("benefit", gain): self.lattice.gain,
        }

    @cached_property
    def spend(self) -> Affine:
        """Money spent at each step."""
        return self._by_step(0)

    @cached_property
    def treated(self) -> Affine:
        """People treated at each step."""
        return self._by_step(1)

    @cached_property
    def benefit(self) -> Affine:
        """Utility gained by the treatments of each step."""
        return self._by_step(2)

    @cached_property
    def by_group(self) -> Totals:
        """Each group's totals over all steps."""
        summing = np.tile(np.eye(len(self.groups)), self.horizon)
        return self._totals(lambda cells: cells.transform(summing, self.groups))

    @cached_property
    def by_step_and_group(self) -> Totals:
        """Every step of every group, step by step."""
        return self._totals(lambda cells: cells)

    def group(self, name: str) -> Totals:
        """One group's amounts at each step."""
        part = slice(self.group_number(name), None, len(self.groups))
        return self._totals(lambda cells: cells[part].labelled(self.steps))

    def group_number(self, name: str) -> int:
        """A group's place in `groups` and `sizes`."""
        if name not in self.groups:
            raise unknown("group", name, self.groups)
        return self.groups.index(name)

    @cached_property
    def share_block(self) -> Block:
        """The variables behind `share`, and so behind every other entry."""
        with np.errstate(divide="ignore", over="ignore"):
            scale = np.minimum(1, self.typical.ravel()[self.grid.cell] / self.lattice.mass)
        return Block("share", self.grid.size, 0, 1, scale=scale)

    @cached_property
    def share(self) -> Affine:
        """For each state of `grid`, the share treated of `lattice.mass`."""
        return Affine.of(self.share_block)

    def treated_in(self, step: int, count: int, group: str | None = None) -> Affine:
        """People treated at this step with this many warnings, in one group or in all."""
        fields.whole("count", count, most=fields.whole("step", step, least=1, most=self.horizon))
        chosen: Flags = (self.grid.step == step) & (self.grid.count == count)
        if group is not None:
            chosen &= self.grid.group == self.group_number(group)
        return self.share[chosen] @ self.lattice.mass[chosen]

    @cached_property
    def rounds(self) -> Affine:
        """For each step, a binary that must be 1 if anyone is treated then."""
        chosen = self.binary("round", self.horizon)
        self.round_block = self.variables[-1]
        held = self.lattice.by_cell(self.past).any(axis=1)
        return (chosen * self.open + held).labelled(self.steps)

    def charge(self, fee: Affine | float) -> None:
        """Take something besides treatments out of the budget."""
        total = Affine.of(fee).sum()
        signed = (
            m.min() < 0 or (b.lower < 0 and b not in self.tallies) for b, m in total.terms.items()
        )
        if total.constant[0] < 0 or any(signed):
            raise InputError("a fee must not be able to go below 0. For a rebate, lower `cost`.")
        self.fees = self.fees + total

    @cached_property
    def open(self) -> Floats:
        """1 for each step that is still to be decided, and 0 for those in the past."""
        return (self.steps >= self.lattice.first_step).astype(float)

    @cached_property
    def past(self) -> Floats:
        """People already treated in each state."""
        past = np.zeros(self.grid.size)
        if progress := self.problem.progress:
            past[: len(progress.treated)] = progress.treated
        return past

    @cached_property
    def objective(self) -> Affine:
        """What is maximised, before penalties."""
        if self.problem.objective == "total":
            return self.benefit.sum()
        self.variables.append(Block("_worst", 1, scale=float((self._reach / self.sizes).min())))
        return Affine.of(self.variables[-1])

    @property
    def unit(self) -> float:
        """The most that one step's treatments in one group could add to the objective."""
        return float((self._reach / (1 if self.problem.objective == "total" else self.sizes)).max())

    def values(self, treated: Floats) -> dict[Block, Floats]:
        """The view's variables, given the people treated in each state, or several such columns."""
        values = {
            block: self.lattice.by_cell((treated.T * weight).T).reshape(-1, *treated.shape[1:])
            for block, weight in self.tallies.items()
        }
        if "share_block" in vars(self):
            mass = self.lattice.mass
            values[self.share_block] = (treated.T / np.where(mass > 0, mass, 1)).T
        if self.problem.objective == "max-min" and treated.ndim == 1:
            (worst,) = self.objective.terms
            values[worst] = (self.by_group.benefit.value(values) / self.sizes).min(keepdims=True)
        return values

    def _tally(self, name: str, unit: Floats | float) -> Block:
        steps = map(str, self.steps.tolist())
        many = len(self.groups) > 1
        labels = tuple(f"{t},{g}" for t in steps for g in self.groups) if many else tuple(steps)
        return Block(name, len(labels), scale=(self.typical * unit).ravel(), labels=labels)

    def _cells(self, which: int) -> Affine:
        block, weight = list(self.tallies.items())[which]
        if self.problem.progress is None:
            return Affine.of(block)
        past = self.lattice.by_cell(self.past * weight).ravel()
        return Affine.of(block) * self.open.repeat(len(self.groups)) + past

    def _by_step(self, which: int) -> Affine:
        cells, count = self._cells(which), len(self.groups)
        if count == 1:
            return cells
        places = np.arange(len(cells))
        summing = csr_array((np.ones(len(cells)), (places // count, places)))
        return cells.transform(summing).labelled(self.steps)

    def _totals(self, arrange: Callable[[Affine], Affine]) -> Totals:
        return Totals(*(arrange(self._cells(which)) for which in range(3)))


def write_program(problem: OverTimeAllocation) -> Program[OverTimeView]:
    """The problem's rows. The budget is written last, once every fee is known, and listed first."""
    built_in = [
        Rule(_rounds, name="rounds"),
        Rule(_max_min, name="max-min"),
        Rule(_budget, name="budget"),
    ]
    program = Program.of(OverTimeView(problem), [*problem.rules, *built_in])
    rows = sorted(program.rows, key=lambda row: row.owner != "budget")
    if problem.progress:  # what is already done cannot be held against the plan
        rows = [kept for row in rows if len((kept := row.where_decided()).excess)]
    return replace(program, rows=tuple(rows))


def _budget(view: OverTimeView) -> Relation:
    return view.spend.sum() + view.fees <= view.budget


def _max_min(view: OverTimeView) -> Iterator[Relation]:
    if view.problem.objective == "max-min":
        yield view.by_group.benefit / view.sizes >= view.objective


def _rounds(view: OverTimeView) -> Iterator[Relation]:
    if view.round_block is not None:
        most = np.minimum(view.most.sum(axis=1), view.budget / view.problem.costs.min(axis=1))
        yield (view.treated * view.open <= most * view.open * view.rounds).as_definition()
