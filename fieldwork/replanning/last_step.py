"""Rules bind only at the steps that a real cohort has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Flags, Ints
from ...models.language.affine import Affine, Block
from ...models.language.constraint import Constraint, NativeConstraint, Rule, several
from ...models.language.functions import Extreme
from ...models.language.relation import Relation
from ...models.language.writing import Writer
from ...models.over_time.constraints import BUILT_IN, Ramp, StepFloor
from ...models.over_time.decision import Decision
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from .loosened import Loosened


@dataclass(frozen=True, kw_only=True)
class RampUntil(Ramp):
    """A ramp over the steps up to the `last`, after which spending may stop at once."""

    last: int

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        rise = view.spend.diff() * (np.arange(2, view.horizon + 1) <= self.last)
        if self.up is not None:
            yield (rise <= self.up).named("up")
        if self.down is not None:
            yield (-rise <= self.down).named("down")


def rules_up_to_last_step(
    rules: Sequence[Constraint], problem: OverTimeAllocation, view: OverTimeView
) -> list[Constraint]:
    """The `rules`, with floors and ramps lifted from the steps that a real cohort never has.

    A horizon at which no treatment gains anything only closes the count of failures. The
    records end before it, so money that was kept for it would be lost. The `view` is the one
    that the rules are written on.
    """
    lattice = problem.lattice
    gains_at_end = (lattice.step == lattice.last_steps[lattice.group]) & lattice.gains.any(axis=0)
    ends_idle = np.bincount(lattice.group, gains_at_end, lattice.groups) == 0
    last_steps = lattice.last_steps - ends_idle

    def lifted(rule: Constraint) -> Constraint:
        if type(rule) is Ramp:
            last = int(last_steps.max())
            return RampUntil(rule.up, rule.down, last=last, name=rule.name, penalty=rule.penalty)
        if isinstance(rule, (*BUILT_IN, NativeConstraint)) and not isinstance(rule, StepFloor):
            return rule
        return _without_late_floors(rule, view, last_steps)

    return list(map(lifted, rules))


def _without_late_floors(rule: Constraint, view: OverTimeView, last_steps: Ints) -> Constraint:
    """A rule without its floors at steps past each group's last, or its ramps down to them.

    Any other entry that reads a real step stays, since it may be a total that can still be met.
    """
    lifted = {}

    def noting_floors(own: OverTimeView) -> Iterator[Relation]:
        for number, relation in enumerate(map(Relation.of, several(rule.relations(own)))):
            if (floors := _floors_past(relation, view.decision, last_steps)).any():
                lifted[number] = floors
            yield relation

    Writer(view.in_scenario(0) if view.scenarios else view).add(
        Rule(noting_floors, name=rule.title)
    )
    return Loosened.of(rule, lifted=lifted) if lifted else rule


def _floors_past(relation: Relation, decision: Decision, last_steps: Ints) -> Flags:
    """The entries that need someone to be treated past the last step, outright or as a ramp."""
    excess = relation.excess
    needs_someone = excess.constant != 0 if relation.equality else excess.constant > 0
    floors = needs_someone & excess.holds_variables()
    for block, matrix in excess.terms.items():
        floors &= abs(matrix) @ (_steps_past_last(block, decision, last_steps) <= 0) == 0
    for side in (excess, -excess) if relation.equality else (excess,):
        floors |= _ramps_past(side, decision, last_steps)
    return np.asarray(floors & (not relation.defining))


def _ramps_past(excess: Affine, decision: Decision, last_steps: Ints) -> Flags:
    """The entries that read no step before the last, and that only a later step can lower."""
    lowered_later, is_other = np.zeros((2, len(excess)), bool)
    for block, matrix in excess.terms.items():
        past = _steps_past_last(block, decision, last_steps)
        raising, lowering = matrix.maximum(0), (-matrix).maximum(0)
        if isinstance(block, Extreme) and block.name == "abs":
            is_ramp = _ramps_past(block.inner, decision, last_steps).reshape(-1, 2).any(axis=1)
            lowered_later |= raising @ is_ramp > 0
            is_other |= raising @ ~is_ramp + lowering.sum(axis=1) > 0
        else:
            lowered_later |= lowering @ (past > 0) > 0
            is_other |= raising @ (past < 0) + lowering @ (past <= 0) > 0
    return np.asarray(lowered_later & ~is_other)


def _steps_past_last(block: Block, decision: Decision, last_steps: Ints) -> Ints:
    """How far each variable's step lies past its group's last, or −1 if it is no step's total."""
    if block not in decision.tallies and block is not decision.schedule:
        return np.full(block.size, -1)
    steps, _, treatments = decision.costs.shape
    past = np.arange(1, steps + 1)[:, None] - last_steps  # by step and group
    scenarios = block.size // (past.size * treatments)
    return np.tile(past, scenarios).repeat(treatments)
