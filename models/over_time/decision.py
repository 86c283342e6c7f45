"""The variables of an over-time allocation, their sizes, and their values under a policy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Flags, Floats, Ints, frozen
from ..language.affine import Block, Labels
from .lattice import Lattice, untreated_fraction

_MOST_LABELS = 20_000  # a longer tally goes by position, and needs no string for each entry


@dataclass(frozen=True, eq=False)
class Decision:
    """Everything that a view is built from. Solvers read the same blocks of variables.

    `share`, `left` and `unprotected` hold shares of each state's `mass`, since masses fall far
    below any solver's tolerance. The *tallies* are totals over a cell, for each treatment. Rows
    written on tallies stay small however many states there are.

    Attributes:
        lattice: The states.
        budget: The whole budget.
        stated_budget: The same, or what it was before it was dropped.
        costs: The cost of one treatment, as a table of steps by groups by treatments.
        sizes: Everyone who enters each group.
        groups: The groups' names.
        group_labels: Each group's labels.
        treatments: The treatments' names.
        scenarios: The scenarios' names, if there are any.
        weights: Each scenario's share in a mean over them.
        past: By treatment and state, the people treated before the first step to be decided.
        in_people: Whether the sizes were given, as opposed to being 1 by default.
    """

    lattice: Lattice
    budget: float
    stated_budget: float
    costs: Floats
    sizes: Floats
    groups: tuple[str, ...]
    group_labels: Sequence[Mapping[str, str]]
    treatments: tuple[str, ...]
    scenarios: tuple[str, ...]
    weights: Floats
    past: Floats | None
    in_people: bool

    # Sizes. Each is a table of steps by parts by treatments, like a tally.

    @cached_property
    def most(self) -> Floats:
        """The most people who can be given each treatment in each cell."""
        entered = self.lattice.by_cell(self.lattice.arrivals).cumsum(axis=0)
        most: Floats = np.minimum(entered[..., None], self.budget / self._part_costs)
        return frozen(most)

    @cached_property
    def scale(self) -> Floats:
        """`most`, or the group's size where that is 0: the unit in which people are measured."""
        sizes = np.concatenate([self.sizes] * self.lattice.scenarios)[:, None]
        return frozen(np.where(self.most > 0, self.most, sizes))

    @cached_property
    def state_scale(self) -> Floats:
        """`scale`, as a table of treatments by states."""
        return frozen(self.scale.reshape(-1, len(self.treatments)).T.take(self.lattice.cell, 1))

    @cached_property
    def tally_index(self) -> Ints:
        """For each treatment and state, its entry in a tally."""
        count, cell = len(self.treatments), self.lattice.cell
        return cell[None] if count == 1 else frozen(cell * count + np.arange(count)[:, None])

    @cached_property
    def open(self) -> Floats:
        """1 for each step that is still to be decided, and 0 for those in the past."""
        return frozen(
            (np.arange(self.lattice.horizon) + 1 >= self.lattice.first_step).astype(float)
        )

    def undecided(self, tally: Block) -> Floats:
        """`open`, in the shape of a `tally`. A group that can add no more is all in the past."""
        undecided = self.open[:, None, None]
        return undecided if self.past is None else undecided * self._can_add_to[tally][:, None]

    @cached_property
    def _can_add_to(self) -> Mapping[Block, Flags]:
        """For each tally, the parts that can still add to it."""
        lattice, to_come = self.lattice, slice(self.lattice.first_step - 1, None)
        return {
            tally: lattice.by_cell(np.abs(each))[to_come].sum(axis=0) > 0
            for tally, each in self.tallies.items()
        }

    # Variables that the policy determines

    @cached_property
    def spend(self) -> Block:
        """The tally of money spent."""
        return self._tally("spend", self._part_costs)

    @cached_property
    def treated(self) -> Block:
        """The tally of people treated."""
        return self._tally("treated", 1.0)

    @cached_property
    def benefit(self) -> Block:
        """The tally of utility gained."""
        lattice = self.lattice
        largest = np.zeros((lattice.treatments, lattice.parts))
        for row, gains in zip(largest, np.abs(lattice.gains), strict=True):
            if lattice.parts == 1:
                row[0] = gains.max()
            else:
                np.maximum.at(row, lattice.part, gains)
        # Where nothing can be gained, any larger unit would drown the other parts of a total.
        least = largest[largest > 0].min() if largest.any() else 1.0
        return self._tally("benefit", np.maximum(largest, least).T)

    @cached_property
    def tallies(self) -> Mapping[Block, Floats]:
        """Each tally, with what one person adds to it by treatment and state."""
        lattice = self.lattice
        one = np.broadcast_to(1.0, lattice.gains.shape)
        return {self.spend: lattice.costs, self.treated: one, self.benefit: lattice.gains}

    @cached_property
    def share(self) -> Block:
        """For each treatment in turn, the share of each state's mass that is given it."""
        with np.errstate(divide="ignore", over="ignore"):
            scale = np.minimum(1, self.state_scale / self.lattice.mass)
        return Block("share", scale.size, 0, 1, scale=scale.ravel())

    @cached_property
    def left(self) -> Block:
        """The share of each state's mass that is there, and is not treated at that step."""
        return Block("left", self.lattice.size, 0, 1, scale=1.0)

    @cached_property
    def unprotected(self) -> Block:
        """`left`, and also those who left after a treatment that did not work, and can fail."""
        return Block("unprotected", self.lattice.size, 0, 1, scale=1.0)

    @cached_property
    def able_to_fail(self) -> Block:
        """`unprotected`, or `left` where they are equal, which saves a variable in each state."""
        return self.left if (self.remainders[self.unprotected] == 1).all() else self.unprotected

    @cached_property
    def remainders(self) -> Mapping[Block, Floats]:
        """`left` and `unprotected`, each with the part of a treated person that it loses."""
        lattice = self.lattice
        protected = lattice.efficacies.copy() if lattice.onward else lattice.efficacies
        for number, onward in lattice.onward.items():
            protected[number, onward.stays] = 1  # they go on by the treatment's own transition
        return {self.left: np.broadcast_to(1.0, protected.shape), self.unprotected: protected}

    # Auxiliary variables that every constraint shares. Their names begin with an underscore.

    @cached_property
    def rounds(self) -> Block:
        """A binary for each step, which must be 1 if anyone is treated then."""
        return Block("_round", self.lattice.horizon, 0, 1, integer=True, labels=self.step_labels)

    @cached_property
    def schedule(self) -> Block:
        """With scenarios, the money set aside for each step, group and treatment."""
        scale = (self.scale[:, : len(self.groups)] * self.costs).ravel()
        return Block("_schedule", len(scale), 0, scale=scale)

    @cached_property
    def worst(self) -> Block:
        """The objective under "max-min": the least benefit per person among the groups."""
        reach = np.asarray(self.benefit.scale).reshape(self.most.shape).max(axis=(0, 2))
        per_person = reach.reshape(-1, len(self.groups)).max(axis=0) / self.sizes
        return Block("_worst", 1, scale=float(per_person.min()))

    @cached_property
    def worst_share(self) -> Block:
        """The objective under "worst-share": the least share of a scenario's own optimum."""
        return Block("_worst", 1, scale=1.0)

    @cached_property
    def step_labels(self) -> tuple[str, ...]:
        """The steps, as labels."""
        return tuple(map(str, range(1, self.lattice.horizon + 1)))

    # Values

    def part_of(self, block: Block) -> Ints:
        """The part that each variable of a tally, or of a block by state, belongs to."""
        lattice = self.lattice
        if block in self.tallies:
            return np.arange(block.size) // lattice.treatments % lattice.parts
        return np.resize(lattice.part, block.size)

    def tally(self, people: Floats, block: Block) -> Floats:
        """One tally, given the people treated by treatment and state."""
        return self._tally_at(people, np.nonzero(people != 0), block)

    def per_person(self, block: Block) -> csr_array:
        """What one person adds to a tally or to `share`, as a matrix on treatments by states."""
        size = self.lattice.gains.size
        rows, amounts = np.arange(size), self._share_of_mass(np.ones(self.lattice.gains.shape))
        if block in self.tallies:
            rows, amounts = self.tally_index.ravel(), self.tallies[block]
        return csr_array((amounts.ravel(), (rows, np.arange(size))), (block.size, size))

    def values(
        self, policy: Floats, present: Floats, blocks: Iterable[Block]
    ) -> dict[Block, Floats]:
        """The value under a policy of each of these blocks that the policy determines."""
        lattice, treated = self.lattice, np.atleast_2d(policy) * present
        values, anyone = {}, np.divmod(np.flatnonzero(treated > 0), lattice.size)
        for block in blocks:
            if block in self.tallies:
                values[block] = self._tally_at(treated, anyone, block)
            elif block.name == "share" and block is self.share:
                values[block] = self._share_of_mass(treated).ravel()
            elif block in self.remainders:
                people = present * untreated_fraction(policy)
                if block is self.unprotected:
                    in_vain = (1 - self.remainders[block]) * treated
                    people = people + lattice.flow(in_vain.sum(axis=0))
                values[block] = self._share_of_mass(people)
        return values

    def rewards(self, charges: Mapping[Block, Floats]) -> tuple[float, Floats]:
        """Σ −charge · block, as a constant and a reward for each person treated.

        The rewards are a table of treatments by states. This is the transpose of `values`.
        """
        lattice = self.lattice
        constant, reward = 0.0, np.zeros(lattice.gains.shape)
        for block, charge in charges.items():
            if block in self.tallies:
                reward -= charge.take(self.tally_index) * self.tallies[block]
            elif block in self.remainders:
                # Everyone pays in each state that they pass, until a treatment takes them out.
                constant -= float(charge @ self._share_of_mass(lattice.untreated))
                to_come = lattice.expected_total(self._share_of_mass(charge))
                reward += self.remainders[block] * to_come
                for number, onward in lattice.onward.items():
                    reward[number] -= onward.transition @ to_come
            else:
                reward -= self._share_of_mass(charge.reshape(reward.shape))
        return constant, reward

    @cached_property
    def _part_costs(self) -> Floats:
        return np.concatenate([self.costs] * self.lattice.scenarios, axis=1)

    @cached_property
    def _tally_labels(self) -> Labels:
        if self.most.size > _MOST_LABELS:
            return None
        axes = [names for names in (self.scenarios, self.groups, self.treatments) if len(names) > 1]
        return tuple(map(",".join, product(self.step_labels, *axes)))

    def _tally(self, name: str, unit: Floats | float) -> Block:
        scale = (self.scale * unit).ravel()
        return Block(name, scale.size, scale=scale, labels=self._tally_labels)

    def _tally_at(self, people: Floats, places: tuple[Ints, ...], block: Block) -> Floats:
        amounts = people[places] * self.tallies[block][places]
        return np.bincount(self.tally_index[places], amounts, block.size).astype(float, copy=False)

    def _share_of_mass(self, people: Floats) -> Floats:
        mass = self.lattice.mass
        return np.divide(people, mass, out=np.zeros(people.shape), where=mass > 1e-300)
