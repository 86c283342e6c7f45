"""Rules bind only at the steps that a real cohort has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Flags, Ints
from ...models.language.constraint import Constraint, NativeConstraint, Rule, several
from ...models.language.relation import Relation
from ...models.language.writing import Writer
from ...models.over_time.constraints import BUILT_IN, Ramp, StepFloor
from ...models.over_time.decision import Decision
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView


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
    last_of_all = int(last_steps.max())

    def lifted(rule: Constraint) -> Constraint:
        if not isinstance(rule, (*BUILT_IN, NativeConstraint)):
            return _own_rule(rule, view, last_steps)
        if type(rule) is Ramp:
            up, down = rule.up, rule.down
            return RampUntil(up, down, last=last_of_all, name=rule.name, penalty=rule.penalty)
        if type(rule) is not StepFloor or np.size(rule.minimum) not in (1, problem.horizon):
            return rule
        labels = ({**group.labels, "group": group.name} for group in problem.all_groups)
        covered = [own.get(rule.by) == rule.group for own in labels]
        last = last_steps[covered].max() if rule.group and any(covered) else last_of_all
        exists = np.arange(1, problem.horizon + 1) <= last
        return replace(rule, minimum=(np.asarray(rule.minimum) * exists).tolist())

    return list(map(lifted, rules))


@dataclass(frozen=True)
class _Lifted(Constraint):
    """A user's rule, in whose n-th relation the entries `lifted[n]` always hold."""

    rule: Constraint
    lifted: Mapping[int, Flags]

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        for number, relation in enumerate(map(Relation.of, several(self.rule.relations(view)))):
            if number in self.lifted:
                relation = replace(relation, excess=relation.excess * ~self.lifted[number])
            yield relation


def _own_rule(rule: Constraint, view: OverTimeView, last_steps: Ints) -> Constraint:
    """A user's rule without its floors at steps past each group's last.

    An entry that also reads an earlier step stays, since it may be a total that can still be met.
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
    return _Lifted(rule, lifted, name=rule.title, penalty=rule.penalty) if lifted else rule


def _floors_past(relation: Relation, decision: Decision, last_steps: Ints) -> Flags:
    """The entries that need someone to be treated, and read only steps past the last."""
    excess, (steps, _, treatments) = relation.excess, decision.costs.shape
    exists = np.arange(1, steps + 1)[:, None] <= last_steps  # by step and group
    needs_someone = excess.constant != 0 if relation.equality else excess.constant > 0
    floors = needs_someone & excess.holds_variables() & (not relation.defining)
    for block, matrix in excess.terms.items():
        can_change = np.ones(block.size)
        if block in decision.tallies or block is decision.schedule:
            scenarios = block.size // (exists.size * treatments)
            can_change = np.tile(exists, scenarios).repeat(treatments).astype(float)
        floors &= abs(matrix) @ can_change == 0
    return np.asarray(floors)
