"""The MILP as rows over variables, before any modelling library sees it.

It works in shares of `mass`, never in masses, which fall far below any solver's tolerance. With x
the share given each treatment, z the share left, and w the part of a state's mass that came from
each parent, untreated or after a treatment that keeps people:

    Σ x[a, s] + z[s] = Σ w · z[parent] + Σ wₐ · x[a, parent] + arrivals[s] / mass[s]
    spend[t] = Σ cost[a, s] · mass[s] · x[a, s]
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from ....base.arrays import Flags, Floats, Ints
from ....base.deadline import check_time
from ....models.language.affine import Affine, Block
from ....models.language.program import Program, Row
from ....models.over_time.decision import Decision
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.view import OverTimeView
from ...lp.big_m import tightened_rows
from ..rare_states import NEGLIGIBLE, states_for_a_program
from ..reading import read_policy


@dataclass(frozen=True, eq=False)
class Formulation:
    """The MILP on some of the states.

    Attributes:
        problem: The problem that it states.
        program: The problem's rows, and those that define its variables.
        states: The states of the lattice that have variables.
        share: For each treatment in turn, the share of each kept state that is given it.
        left: The share of each kept state that is still untreated.
    """

    problem: OverTimeAllocation
    program: Program[OverTimeView]
    states: Ints
    share: Block
    left: Block

    def beyond(self, part: "Formulation") -> tuple[dict[Block, Flags], dict[str, Flags]]:
        """The variables and the rows of the states that a formulation on fewer leaves out."""
        is_new = ~np.isin(self.states, part.states)
        by_state = set(self.program.blocks) - set(part.program.blocks)
        columns = {block: np.resize(is_new, block.size) for block in by_state}
        return columns, {"_flow": is_new, "_flow_unprotected": is_new}

    def policy(
        self, values: Mapping[Block, Floats], integer: bool = False
    ) -> tuple[Floats, frozenset[int]]:
        """`read_policy`, given the value of each block."""
        return read_policy(
            self.problem, self.states, values[self.share], values[self.left], integer
        )


def formulate(
    problem: OverTimeAllocation, level: float = NEGLIGIBLE, ranked: frozenset[int] = frozenset()
) -> Formulation:
    """The problem's rows, with those that define its flows, tallies and rank order.

    Args:
        problem: The problem.
        level: The states that are rare at this level are left out.
        ranked: The queues, as `lattice.queues` numbers them, that get rank binaries.

    Raises:
        Refusal: There are too many states.
    """
    program, decision, lattice = problem.program, problem.decision, problem.lattice
    states = states_for_a_program(problem, level)
    check_time()
    kept = _KeptStates(decision, states)
    assert program.objective is not None
    objective = kept.restricted(program.objective)
    rows = tightened_rows(program)
    rows = [replace(row, excess=kept.restricted(row.excess)) for row in rows]

    rows.append(_definition("flow", kept.flow(decision.left), True))
    if decision.unprotected in program.blocks:
        rows.append(_definition("flow_unprotected", kept.flow(decision.unprotected), True))
    for tally in decision.tallies:
        if tally in program.blocks:
            rows.append(
                _definition(f"total_{tally.name}", Affine.of(tally) - kept.tally(tally), True)
            )
    step = lattice.step[states] - 1
    if decision.rounds in program.variables and len(states):
        # Implied for whole binaries, and far tighter than the definition for fractional ones.
        is_open = Affine.of(decision.rounds)[step] * kept.most_treated
        rows.append(_definition("round_open", kept.treated - is_open))
    rows += _rank_rows(kept, ranked)
    whole = replace(program, rows=tuple(rows), objective=objective, on_numbers=None)
    return Formulation(problem, whole, states, kept.share, kept.blocks[decision.left])


class _KeptStates:
    """The variables of some of the states, and expressions in them."""

    def __init__(self, decision: Decision, states: Ints) -> None:
        self.decision, self.lattice, self.states = decision, decision.lattice, states
        lattice, count = self.lattice, len(states)
        self._entries = (states + lattice.size * np.arange(lattice.treatments)[:, None]).ravel()
        scale = np.asarray(decision.share.scale)[self._entries]
        self.share = Block("share", len(scale), 0, 1, scale=scale)
        self.blocks: Mapping[Block, Block] = {
            decision.share: self.share,
            **{b: Block(b.name, count, 0, 1, scale=1.0) for b in decision.remainders},
        }
        self.treated = self._by_state(np.ones((lattice.treatments, count)))
        self.most_treated = scale.reshape(lattice.treatments, count).max(axis=0)

    def restricted(self, expression: Affine) -> Affine:
        """An expression without its terms in the other states."""
        terms = dict(expression.terms)
        for block in self.blocks.keys() & terms.keys():
            columns = self._entries if block is self.decision.share else self.states
            terms[self.blocks[block]] = terms.pop(block)[:, columns]
        return replace(expression, terms=terms)

    def flow(self, remainder: Block) -> Affine:
        """What leaves each state less what reaches it, for `left` or `unprotected`."""
        lattice, states = self.lattice, self.states
        mass, remaining = lattice.mass[states], Affine.of(self.blocks[remainder])

        def arriving(going_on: Affine, transition: csr_array) -> Affine:
            people_moving = diags_array(mass) @ transition[states][:, states]
            return going_on.transform(diags_array(1 / mass) @ people_moving.T)

        inflow = arriving(remaining, lattice.transition) + lattice.arrivals[states] / mass
        for number, onward in lattice.onward.items():
            given = Affine.of(self.share)[number * len(states) : (number + 1) * len(states)]
            inflow = inflow + arriving(given, onward.transition)
        return remaining + self._by_state(self.decision.remainders[remainder][:, states]) - inflow

    def tally(self, block: Block) -> Affine:
        """One tally, in terms of the shares treated."""
        decision, states = self.decision, self.states
        amounts = (decision.tallies[block][:, states] * self.lattice.mass[states]).ravel()
        places = decision.tally_index[:, states].ravel(), np.arange(self.share.size)
        matrix = csr_array((amounts, places), (block.size, self.share.size))
        return Affine({self.share: matrix}, np.zeros(block.size))

    def _by_state(self, weights: Floats) -> Affine:
        """In each state, the weighted sum of the shares given each treatment."""
        count, columns = len(self.states), np.arange(self.share.size)
        places = columns % max(count, 1), columns
        matrix = csr_array((weights.ravel(), places), (count, self.share.size))
        return Affine({self.share: matrix}, np.zeros(count))


def _rank_rows(kept: _KeptStates, ranked_queues: frozenset[int]) -> Iterator[Row]:
    """A binary between each two ranks of a queue: to treat the lower, empty the higher.

    A *level* is the states of one rank in one queue. Levels are numbered queue by queue, from the
    front, and each but the front has a binary that says whether the treatments reach it.
    """
    queues = kept.lattice.queues
    queue, place = queues.queue[kept.states], queues.place[kept.states]
    states = np.flatnonzero(np.isin(queue, list(ranked_queues)))
    if not len(states):
        return
    queue_and_place = queue[states] * (place.max() + 1) + place[states]
    _, first_state, level = np.unique(queue_and_place, return_index=True, return_inverse=True)
    queue_of_level = queue[states][first_state]
    follows_another = np.r_[False, queue_of_level[1:] == queue_of_level[:-1], False]
    if not follows_another.any():
        return
    reached = Affine.of(Block("reached", int(follows_another.sum()), 0, 1, integer=True))
    binary_of_level = follows_another.cumsum() - 1

    is_behind = follows_another[level]
    behind, is_reached = states[is_behind], reached[binary_of_level[level[is_behind]]]
    yield _definition("rank_open", kept.treated[behind] - is_reached * kept.most_treated[behind])

    is_ahead = follows_another[level + 1]
    ahead, next_is_reached = states[is_ahead], reached[binary_of_level[level[is_ahead] + 1]]
    left = Affine.of(kept.blocks[kept.decision.left])
    yield _definition("rank_clear", left[ahead] + next_is_reached - 1)

    in_the_middle = binary_of_level[:-1][follows_another[:-1] & follows_another[1:]]
    if len(in_the_middle):
        yield _definition("rank_chain", reached[in_the_middle + 1] - reached[in_the_middle])


def _definition(name: str, excess: Affine, equality: bool = False) -> Row:
    return Row(f"_{name}", "", excess, equality, defining=True)
