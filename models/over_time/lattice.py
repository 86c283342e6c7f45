"""The layered graph of states that solvers, views, re-planning and simulation all read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ...base.arrays import Flags, Floats, FrozenMapping, Ints, frozen, frozen_matrix
from ...base.errors import InputError, Refusal
from .passes import Edges, backward, forward
from .queues import Queues
from .states import Onward, StateLabels, step_starts


@dataclass(frozen=True, eq=False)
class Lattice:
    """Every state that a person can be in, numbered step by step. It knows nothing of priors.

    A *part* is one group in one scenario, and a *cell* is one part at one step. A *policy* is the
    fraction treated of those present in each state: one array, or with several treatments a row
    for each.

    Attributes:
        horizon: The number of steps.
        groups: The number of groups.
        scenarios: The number of scenarios, which is 1 if the problem has none.
        step: Each state's step, from 1.
        part: Each state's part: its scenario's number times `groups`, plus its group's number.
        rank: Within a queue, a ranked problem treats higher ranks first.
        labels: What tells a cell's states apart: any of "entry", "count", "latest" and "state".
        transition: The chance that an untreated person survives into each state of the next step.
        risk: The chance that an untreated person fails at this step.
        arrivals: The people who enter in each state.
        efficacies: By treatment and state, the chance that the treatment works.
        gains: By treatment and state, the utility of treating one person.
        costs: By treatment and state, the cost of treating one person.
        last_steps: Each group's own horizon.
        first_step: The first step that is still to be decided.
        error: How far off the integrals behind these numbers may be.
        onward: By number, the treatments after which people stay, with their efficacy allowed for.
            Every other treatment removes whoever is given it.
        baseline: In each state, a person's rewards less failures to come if nobody is treated.
            None where failures are all that count, and everyone who is treated leaves.
    """

    horizon: int
    groups: int
    scenarios: int
    step: Ints
    part: Ints
    rank: Ints
    labels: StateLabels
    transition: csr_array
    risk: Floats
    arrivals: Floats
    efficacies: Floats
    gains: Floats
    costs: Floats
    last_steps: Ints
    first_step: int = 1
    error: float = 0.0
    onward: Mapping[int, Onward] = field(default_factory=FrozenMapping)
    baseline: Floats | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", FrozenMapping(self.labels))
        object.__setattr__(self, "onward", FrozenMapping(self.onward))
        for matrix in self.ways:
            frozen_matrix(matrix)
        of_the_treated = (array for own in self.onward.values() for array in (own.risk, own.stays))
        for value in (*vars(self).values(), *self.labels.values(), *of_the_treated):
            if isinstance(value, np.ndarray):
                frozen(value)

    # Numbering

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.step)

    @property
    def treatments(self) -> int:
        """The number of treatments."""
        return len(self.gains)

    @property
    def parts(self) -> int:
        """The number of groups times the number of scenarios."""
        return self.groups * self.scenarios

    @property
    def open_steps(self) -> range:
        """The steps that are still to be decided."""
        return range(self.first_step, self.horizon + 1)

    @cached_property
    def starts(self) -> Ints:
        """The first state of each step, and then the number of states."""
        return frozen(step_starts(self.step, self.horizon))

    def layer(self, step: int) -> slice:
        """The states of one step."""
        return slice(int(self.starts[step - 1]), int(self.starts[step]))

    @cached_property
    def group(self) -> Ints:
        """Each state's group number."""
        return frozen(self.part % self.groups) if self.scenarios > 1 else self.part

    @cached_property
    def scenario(self) -> Ints:
        """Each state's scenario number."""
        return frozen(self.part // self.groups)

    @cached_property
    def cell(self) -> Ints:
        """Each state's place in a flattened table of steps by parts."""
        return frozen((self.step - 1) * self.parts + self.part if self.parts > 1 else self.step - 1)

    @property
    def count(self) -> Ints:
        """Each state's number of warnings, k, where the population counts them."""
        if "count" not in self.labels:
            raise Refusal("this population has named states, and no counts of warnings.")
        return self.labels["count"]

    def index(
        self,
        step: ArrayLike,
        count: ArrayLike = 0,
        latest: ArrayLike = 0,
        group: ArrayLike = 0,
        *,
        entry: ArrayLike = 1,
        state: ArrayLike = "",
        scenario: ArrayLike = 0,
    ) -> Any:
        """The number of the state with this step, group number, scenario number and labels.

        Each may be an array. A label that the group's states do not have is ignored.
        """
        given = {"count": count, "latest": latest, "entry": entry, "state": state}
        part = np.multiply(scenario, self.groups) + group
        key, known = np.subtract(step, 1) * self.parts + part, self.cell
        fits: Any = True
        for name, (codes, values) in self.label_codes.items():
            code = _places_in(values, given[name])
            for absent in {"-1", ""}.intersection(values):
                lacking = np.unique(self.part[codes == values.index(absent)])
                code = np.where(np.isin(part, lacking), values.index(absent), code)
            key, known = key * len(values) + code, known * len(values) + codes
            fits = fits & (code >= 0)
        order = np.argsort(known, kind="stable")
        found = order[np.minimum(np.searchsorted(known, key, sorter=order), self.size - 1)]
        if not np.all(fits := fits & (known[found] == key)):
            first = int(np.argmin(fits))
            asked = {"step": step, **{name: given[name] for name in self.labels}}
            words = (f"{n} {np.broadcast_to(v, fits.shape).flat[first]}" for n, v in asked.items())
            raise InputError(f"the model has no state with {', '.join(words)}.")
        return found

    @cached_property
    def label_codes(self) -> Mapping[str, tuple[Ints, tuple[str, ...]]]:
        """For each label, every state's place among its values, and those values as text."""
        coded = {}
        for name, label in self.labels.items():
            listed = label.tolist()
            values = dict.fromkeys(listed if label.dtype == object else sorted(set(listed)))
            places = {value: place for place, value in enumerate(values)}
            codes = np.fromiter(map(places.__getitem__, listed), np.intp, len(listed))
            coded[name] = frozen(codes), tuple(map(str, values))
        return FrozenMapping(coded)

    def by_cell(self, amounts: Floats) -> Floats:
        """Amounts by state, or by treatment and state, totalled into a table of steps by parts."""
        by_state = amounts if amounts.ndim == 1 else amounts.sum(axis=0)
        held = np.flatnonzero(by_state != 0)
        totals = np.bincount(self.cell[held], by_state[held], self.horizon * self.parts)
        return totals.reshape(self.horizon, self.parts).astype(float, copy=False)

    # What each state holds

    @property
    def gain(self) -> Floats:
        """`gains`, in the shape of a policy."""
        return self.as_policy(self.gains)

    @property
    def cost(self) -> Floats:
        """`costs`, in the shape of a policy."""
        return self.as_policy(self.costs)

    def as_policy(self, by_treatment: Floats) -> Floats:
        """A table of treatments by states, as just its one row if there is only one treatment."""
        return by_treatment[0] if self.treatments == 1 else by_treatment

    @cached_property
    def failure(self) -> Floats:
        """`risk`, but 0 at each group's last step, when a failure no longer counts."""
        return frozen(self.risk * (self.step < self.last_steps[self.group]))

    @cached_property
    def treated_failure(self) -> Floats:
        """By treatment and state, the chance of failing at this step for one who stays after it."""
        table = np.zeros(self.gains.shape)
        for number, onward in self.onward.items():
            table[number] = onward.risk
        return frozen(table)

    @cached_property
    def untreated(self) -> Floats:
        """Who would be in each state if nobody were treated."""
        return frozen(self.flow(self.arrivals))

    @cached_property
    def mass(self) -> Floats:
        """A bound on who can be in each state. If treatments remove people, it is `untreated`."""
        if not self.onward:
            return self.untreated
        likeliest = reduce(lambda one, other: one.maximum(other), self.ways)
        edges, everyone = Edges.of([likeliest], self.starts), np.ones(self.size)
        entered = self.by_cell(self.arrivals).cumsum(axis=0).ravel()[self.cell]
        mass = self.arrivals.copy()
        for step in self.open_steps:
            here = mass[self.layer(step)]
            np.minimum(here, entered[self.layer(step)], out=here)
            forward(edges, mass, everyone, range(step, step + 1))
        return frozen(mass)

    def moves(self, step: int) -> csr_array:
        """The part of `transition` that leads from one step's states to the next step's."""
        return self.transition[self.layer(step), self.layer(step + 1)]

    def restricted_to(self, kept: Flags) -> "Lattice":
        """The graph of these states alone. Whoever would move to another drops out."""
        states = np.flatnonzero(kept)
        by_state = ("step", "part", "rank", "risk", "arrivals", "efficacies", "gains", "costs")
        return replace(
            self,
            **{name: getattr(self, name).take(states, axis=-1) for name in by_state},
            labels={name: label[states] for name, label in self.labels.items()},
            transition=self.transition[states][:, states],
            onward={number: own.restricted_to(states) for number, own in self.onward.items()},
            baseline=None if self.baseline is None else self.baseline[states],
        )

    # The two passes. Each takes one array by state, or a row of them for each of several cases.

    @cached_property
    def edges(self) -> Edges:
        """`transition`, as the passes read it."""
        return Edges.of([self.transition], self.starts)

    @cached_property
    def _all_edges(self) -> Edges:
        """The same for all the `ways`."""
        return Edges.of(self.ways, self.starts) if self.onward else self.edges

    @property
    def ways(self) -> list[csr_array]:
        """`transition`, and then that of each treatment in `onward`."""
        return [self.transition, *(own.transition for own in self.onward.values())]

    @cached_property
    def _keeping(self) -> list[int]:
        """The numbers of the treatments in `onward`."""
        return list(self.onward)

    def _going_on(self, policy: Floats) -> Floats:
        """For each of `ways` in turn, the fraction of each state that a policy sends on by it."""
        left = untreated_fraction(policy)
        if not self._keeping:
            return left
        return np.concatenate([left, *np.atleast_2d(policy)[self._keeping]])

    def flow(self, entering: Floats, staying: Floats | None = None) -> Floats:
        """Who is in each state, if these enter and this fraction of each state goes on."""
        staying = np.ones(self.size) if staying is None else staying
        present = np.empty(max(entering.shape, staying.shape, key=len))
        present[...] = entering
        return forward(self.edges, present, staying, self.open_steps)

    def best_values(self, reward: Floats) -> tuple[Floats, Floats]:
        """Optimal stopping: V = max(reward, E[next V]) in each state, and E[next V]."""
        return backward(self.edges, reward, None, self.open_steps)

    def expected_total(self, reward: Floats, staying: Floats | None = None) -> Floats:
        """What one person collects from each state on, if this fraction of each state goes on."""
        staying = np.ones(self.size) if staying is None else staying
        return backward(self.edges, reward, staying, self.open_steps)[0]

    def present(self, policy: Floats) -> Floats:
        """Who is in each state under a policy."""
        going_on = self._going_on(policy)
        return forward(self._all_edges, self.arrivals.copy(), going_on, self.open_steps)

    def present_after(self, treated: Floats) -> Floats:
        """Who is in each state, if these people are treated, by treatment and state."""
        total = treated.sum(axis=0)
        returning = sum(treated[number] @ own.transition for number, own in self.onward.items())
        return np.asarray(self.flow(self.arrivals + returning - total) + total)

    def collected(self, policy: Floats, rewards: Floats) -> Floats:
        """What one person collects from each state on by a policy, if treating pays `rewards`."""
        paid = policy * rewards
        now = paid[0] if len(paid) == 1 else paid.sum(axis=0)
        return backward(self._all_edges, now, self._going_on(policy), self.open_steps)[0]

    def advantages(self, rewards: Floats) -> tuple[Floats, Floats]:
        """The best that one person can do, where `rewards` pays by treatment and state.

        Returns each state's value, and by treatment and state how much better it is to give that
        treatment now than to wait, if the best is done from the next step on.
        """
        value, later = self._at_best(rewards)
        advantages = rewards - later[: self.size]
        for way, number in enumerate(self._keeping, 1):
            advantages[number] += later[way * self.size : (way + 1) * self.size]
        return value, advantages

    def best_total(self, reward: Floats) -> float:
        """The most that any policy collects, if treating one person pays `reward`."""
        return float(self.arrivals @ self._at_best(np.atleast_2d(reward))[0])

    def _at_best(self, rewards: Floats) -> tuple[Floats, Floats]:
        """Each state's value, and for each of the `ways` in turn the value of going on by it."""
        if keeping := self._keeping:
            leaving = np.delete(rewards, keeping, axis=0).max(axis=0, initial=-np.inf)
            by_way = np.concatenate([leaving, *rewards[keeping]])
        else:
            by_way = rewards[0] if len(rewards) == 1 else rewards.max(axis=0)
        return backward(self._all_edges, by_way, None, self.open_steps)

    def roll_out(self, decide: Callable[[slice, Floats], ArrayLike]) -> Floats:
        """The policy that `decide(states, present)` gives, one step after another."""
        policy, going_on = np.zeros(self.gains.shape), np.zeros((len(self.ways), self.size))
        present = self.arrivals.copy()
        for step in self.open_steps:
            states = self.layer(step)
            if states.stop > states.start:
                policy[:, states] = decide(states, present[states])
                going_on[:, states] = self._going_on(policy[:, states]).reshape(len(going_on), -1)
                forward(self._all_edges, present, going_on.ravel(), range(step, step + 1))
        return self.as_policy(policy)

    # Rank order

    @cached_property
    def queues(self) -> Queues:
        """The order that a ranked problem keeps: within each cell and entering cohort."""
        if "entry" not in self.labels:
            return Queues(self.cell, self.rank)
        cohorts = self.cell * (self.horizon + 2) + self.labels["entry"] + 1
        return Queues(np.unique(cohorts, return_inverse=True)[1], self.rank)

    @cached_property
    def cell_queues(self) -> Queues:
        """One strict order for each cell: by rank, and where that does not decide, by gain."""
        queues = self.queues
        if set(self.labels) <= {"count", "latest"}:
            return queues
        return queues.merged(self.cell, self.gains.max(axis=0))

    @cached_property
    def strongest_first(self) -> Ints:
        """The treatments' numbers, from the one that does the most for a person."""
        return frozen(np.argsort(-(self.gains @ self.mass), kind="stable"))

    def by_rank(self, people: Floats) -> Floats:
        """The policy that treats up to `people[step − 1, part]`, highest ranks first.

        With several treatments, `people` has a third axis, and the one that does the most for a
        person goes to the front of the queue.
        """
        return self.serve(people, dict.fromkeys(self.strongest_first.tolist(), self.cell_queues))

    def serve(self, people: Floats, queues: Mapping[int, Queues]) -> Floats:
        """Like `by_rank`, where each treatment in turn has its own order in each cell."""
        places = np.reshape(people, (self.horizon * self.parts, self.treatments))

        def decide(states: slice, present: Floats) -> Floats:
            fractions, unserved = np.empty((self.treatments, len(present))), np.ones(len(present))
            for treatment, order in queues.items():
                served = order.fractions(states, present * unserved, places[:, treatment])
                fractions[treatment] = served * unserved
                unserved -= fractions[treatment]
            return fractions

        return self.roll_out(decide)

    def disorder(self, policy: Floats, present: Floats) -> float:
        """The share of those treated who go ahead of someone of higher rank."""
        left = present * untreated_fraction(policy)
        treated = present * (policy if policy.ndim == 1 else policy.sum(axis=0))
        passing = self.queues.out_of_order(treated, left).sum()
        return float(passing / treated.sum()) if passing else 0.0


def untreated_fraction(policy: Floats) -> Floats:
    """The fraction of each state that a policy leaves, free of the rounding in a sum."""
    if policy.ndim == 1 or len(policy) == 1:
        return 1.0 - policy.reshape(-1)
    left = 1.0 - policy.sum(axis=0)
    return np.where(left < 1e-14, 0.0, left)


def _places_in(values: tuple[str, ...], given: ArrayLike) -> Ints:
    """Each given label's place among the values, or −1."""
    places = {value: place for place, value in enumerate(values)}
    distinct, which = np.unique(given, return_inverse=True)
    return np.asarray(np.array([places.get(str(value), -1) for value in distinct], np.intp)[which])
