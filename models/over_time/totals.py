"""Amounts of money, people and utility, for any part of the population, summed in any way."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array

from ...base import fields
from ...base.arrays import Floats, Ints, frozen
from ...base.errors import InputError, unknown
from ...base.labels import Labelled
from ..language.affine import Affine, Block
from ..language.expression import Expression
from ..language.layout import Axis, Labels, Layout
from ..language.slips import PlainTable
from ..language.view import View
from .decision import Decision

EACH_STATE = "each state"  # a way to sum that keeps every state of the lattice apart


class Shorthands(ABC):
    """The common uses of `where` and `by`, which the view and its totals both have."""

    @abstractmethod
    def where(self, **conditions: Any) -> Totals:
        """The amounts for the people who meet these `conditions`."""

    @abstractmethod
    def by(self, *names: str) -> Totals:
        """The amounts with an entry for each value of these `names`."""

    @property
    def by_group(self) -> Totals:
        """Each group's totals over all steps."""
        return self.by("group")

    @property
    def by_treatment(self) -> Totals:
        """Each treatment's totals over all steps."""
        return self.by("treatment")

    @property
    def by_scenario(self) -> Totals:
        """Each scenario's totals over all steps."""
        return self.by("scenario")

    @property
    def by_state(self) -> Totals:
        """An entry for every state of `lattice`, in its order."""
        return self.by(EACH_STATE)

    def group(self, name: str) -> Totals:
        """The amounts in the group with this `name`."""
        return self.where(group=name)

    def treatment(self, name: str) -> Totals:
        """The amounts for the treatment with this `name`."""
        return self.where(treatment=name)

    def state(self, name: Any) -> Totals:
        """The amounts in the state with this `name`."""
        return self.where(state=name)

    def scenario(self, name: str) -> Totals:
        """The amounts in the scenario with this `name`."""
        return self.where(scenario=name)


@dataclass(frozen=True, eq=False)
class Totals(Shorthands):
    """What the plan does for some of the people, as arrays with an entry for each step.

    `where` narrows the people, and `by` changes what the entries stand for. With scenarios, each
    amount is that of the scenario in hand within a constraint, and the weighted mean within an
    objective, unless a scenario is named.
    """

    _view: View
    _decision: Decision
    _scenario: int | None  # the scenario for which a constraint is being written
    _axes: tuple[str, ...] = ("step",)
    _conditions: tuple[tuple[str, Any], ...] = ()

    def where(self, **conditions: Any) -> Totals:
        """The same amounts for fewer people.

        Args:
            conditions: Any of `step`, `group`, `treatment` and `scenario`; a label of the states
                (`state`, `count`, `latest`, `entry`); or a label of the groups. Each takes one
                value or a list of them: `where(group="north", state=["shaky", "crisis"])`.
        """
        given = ((name, value) for name, value in conditions.items() if value is not None)
        return replace(self, _conditions=(*self._conditions, *given))

    def by(self, *names: str) -> Totals:
        """The same amounts, with an entry for each value of anything that `where` takes.

        With several `names` there is an axis for each, and with none a single total.
        """
        if not all(isinstance(name, str) for name in names):
            raise InputError('by takes each name apart, as in by("step", "group").')
        return replace(self, _axes=names)

    @property
    def spend(self) -> Expression:
        """Money spent on treatments."""
        return self._amount("spend", self._tallied(self._decision.spend))

    @property
    def treated(self) -> Expression:
        """People treated."""
        return self._amount("treated", self._tallied(self._decision.treated))

    @property
    def benefit(self) -> Expression:
        """Utility gained, counted at the step of the treatment."""
        return self._amount("benefit", self._tallied(self._decision.benefit))

    @property
    def left(self) -> Expression:
        """People who are active and untreated once the step's treatments have been given."""
        return self._amount("left", self._remaining(self._decision.left, 1.0))

    @property
    def present(self) -> Expression:
        """People who are active and untreated at the start of the step."""
        left = self._remaining(self._decision.left, 1.0)
        return self._amount(
            "present", left + self._tallied(self._decision.treated, with_past=False)
        )

    @property
    def failures(self) -> Expression:
        """People who fail at the step, among them those for whom a treatment did not work."""
        decision, lattice = self._decision, self._decision.lattice
        failures = self._remaining(decision.able_to_fail, lattice.failure)
        if lattice.onward:
            entry, weight = self._layout(by_state=True)
            of_the_treated = weight * lattice.mass * lattice.treated_failure
            failures += self._total(decision.share, entry, of_the_treated)
        return self._amount("failures", failures)

    @property
    def size(self) -> Floats:
        """The people who enter, as plain numbers."""
        decision = self._decision
        if self._needs_states or "step" in self._names:
            return self._in_shape(self._plain(decision.lattice.arrivals))
        entry, weight = self._layout(by_state=False, of_people=True)
        sizes = np.tile(decision.sizes, decision.lattice.scenarios)[:, None]
        return self._in_shape(self._summed(entry[:1, :, :1], weight[:1, :, :1] * sizes))

    @property
    def baseline_failures(self) -> Floats:
        """The people who would fail if nobody were treated, as plain numbers."""
        lattice = self._decision.lattice
        return self._in_shape(self._plain(lattice.untreated * lattice.failure))

    @property
    def labels(self) -> Labels:
        """What each entry stands for, row by row."""
        return self._arrangement.labels

    def __eq__(self, other: object) -> NoReturn:
        raise InputError("pick one of the amounts to compare, such as .spend or .treated.")

    __le__ = __ge__ = __eq__

    # From variables to entries

    @cached_property
    def _arrangement(self) -> Layout:
        if EACH_STATE in self._axes:
            return Layout.plain(self._length)
        layout = Layout.along(*(Axis(self._values(name), name) for name in self._axes))
        return replace(layout, may_be_flat=len(self._axes) > 1)

    def _in_shape(self, entries: Floats) -> Floats:
        shaped = frozen(entries.reshape(self._arrangement.shape or 1))
        return shaped.view(PlainTable) if shaped.ndim > 1 else Labelled.of(shaped, self.labels)

    def _amount(self, name: str, meaning: Affine) -> Expression:
        among = tuple(f"{key}={_in_words(value)}" for key, value in self._conditions)
        is_total = not self._axes and "step" not in self._names
        return self._view.amount(
            f"total {name}" if is_total else name, meaning, self._arrangement, among
        )

    def _tallied(self, block: Block, with_past: bool = True) -> Affine:
        decision = self._decision
        past = decision.past if with_past else None
        if self._needs_states:
            entry, weight = self._layout(by_state=True)
            weight = weight * decision.tallies[block]
            total = self._total(decision.share, entry, weight * decision.lattice.mass)
        else:
            entry, weight = self._layout(by_state=False)
            total = self._total(block, entry, weight * decision.undecided(block))
            past = None if past is None else decision.tally(past, block).reshape(weight.shape)
        return total if past is None else total + self._summed(entry, weight * past)

    def _remaining(self, block: Block, per_person: Floats | float) -> Affine:
        entry, weight = self._layout(by_state=True, of_people=True)
        return self._total(block, entry[0], weight[0] * self._decision.lattice.mass * per_person)

    def _plain(self, by_state: Floats) -> Floats:
        entry, weight = self._layout(by_state=True, of_people=True)
        return self._summed(entry[0], weight[0] * by_state)

    def _total(self, block: Block, entry: Ints, weight: Floats) -> Affine:
        """Add weight · variable into its entry, for each variable of a block."""
        view = self._view
        view.record.blocks_read[block] = None
        if view.numbers is not None:
            amounts = weight * view.numbers[block].reshape(weight.shape)
            return Affine({}, self._summed(entry, amounts))
        used = np.flatnonzero(weight)
        entries, weights, shape = (
            entry.ravel()[used],
            weight.ravel()[used],
            (self._length, block.size),
        )
        if (entries[1:] >= entries[:-1]).all():  # as by step, where no sorting is needed
            matrix = csr_array(
                (weights, used, entries.searchsorted(np.arange(shape[0] + 1))), shape
            )
        else:
            matrix = csr_array((weights, (entries, used)), shape)
        return Affine({block: matrix}, np.zeros(self._length))

    def _summed(self, entry: Ints, amounts: Floats) -> Floats:
        return np.bincount(entry.ravel(), amounts.ravel(), self._length).astype(float, copy=False)

    def _layout(self, by_state: bool, of_people: bool = False) -> tuple[Ints, Floats]:
        """The entry that each variable goes to, and its weight: 0 if it is not among the people.

        Both are tables of treatments by states, or else of steps by parts by treatments.
        """
        decision, lattice = self._decision, self._decision.lattice
        if of_people and "treatment" in self._names:
            raise InputError("only spend, treated and benefit can be told apart by treatment.")
        shape = lattice.gains.shape if by_state else decision.most.shape
        entry: Any = 0
        for name in self._axes:
            codes = self._codes(name, by_state)
            entry = codes if name == EACH_STATE else entry * len(self._values(name)) + codes
        weight: Any = 1.0
        for name, wanted in self._conditions:
            weight = weight * np.isin(self._codes(name, by_state), self._chosen(name, wanted))
        if "scenario" in self._names:
            self._view.record.names_scenario = True
        elif decision.scenarios:
            weights = decision.weights
            if self._scenario is not None:
                self._view.record.reads_scenario = True
                weights = (np.arange(len(weights)) == self._scenario) * 1.0
            weight = weight * weights[self._codes("scenario", by_state)]
        return np.full(shape, entry), np.full(shape, weight)

    # The names that people can be told apart by

    @property
    def _names(self) -> set[str]:
        return {*self._axes, *dict(self._conditions)}

    @property
    def _needs_states(self) -> bool:
        return bool(self._names & {EACH_STATE, *self._decision.lattice.labels})

    @property
    def _length(self) -> int:
        if EACH_STATE in self._axes:
            return self._decision.lattice.size
        return math.prod(len(self._values(name)) for name in self._axes)

    def _values(self, name: str) -> tuple[str, ...]:
        """Every value that a name takes, in the order of the entries."""
        decision = self._decision
        fixed = {
            "step": decision.step_labels,
            "group": decision.groups,
            "treatment": decision.treatments,
            "scenario": decision.scenarios,
        }
        if fixed.get(name):
            return fixed[name]
        if name in decision.lattice.labels:
            return decision.lattice.label_codes[name][1]
        known = dict.fromkeys(label for labels in decision.group_labels for label in labels)
        if name not in known:
            choices = [*filter(fixed.get, fixed), *decision.lattice.labels, *known]
            raise unknown("way to tell people apart", name, choices)
        for group, labels in zip(decision.groups, decision.group_labels, strict=True):
            if name not in labels:
                raise InputError(f"group {group!r} has no label {name!r}, which other groups have.")
        return tuple(dict.fromkeys(labels[name] for labels in decision.group_labels))

    def _codes(self, name: str, by_state: bool) -> Any:
        """Each variable's place among `_values(name)`, in a shape that broadcasts over them."""
        decision, lattice = self._decision, self._decision.lattice
        if name == EACH_STATE:
            return np.arange(lattice.size)
        values = self._values(name)
        if name in lattice.labels:
            return lattice.label_codes[name][0]
        if name == "step":
            return lattice.step - 1 if by_state else np.arange(lattice.horizon)[:, None, None]
        if name == "treatment":
            numbers = np.arange(lattice.treatments)
            return numbers[:, None] if by_state else numbers
        scenario, group = np.divmod(np.arange(lattice.parts), lattice.groups)
        by_part = scenario if name == "scenario" else group
        if name not in ("scenario", "group"):
            places = {value: place for place, value in enumerate(values)}
            by_part = np.array([places[own[name]] for own in decision.group_labels])[group]
        return by_part[lattice.part] if by_state else by_part[:, None]

    def _chosen(self, name: str, wanted: Any) -> list[int]:
        values = self._values(name)
        several = fields.is_list(wanted) and str(wanted) not in values  # a state may be a tuple
        if several and not len(wanted):
            raise InputError(f"{name} is an empty list, which picks out nobody.")
        for value in wanted if several else [wanted]:
            if str(value) not in values:
                raise unknown(name, value, values)
        return [values.index(str(value)) for value in (wanted if several else [wanted])]


def _in_words(wanted: Any) -> str:
    return "|".join(map(str, wanted)) if fields.is_list(wanted) else str(wanted)
