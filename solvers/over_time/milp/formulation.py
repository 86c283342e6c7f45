"""The MILP as rows over variables, before any modelling library sees it.

It works in shares of `mass`, never in masses, which fall far below any solver's tolerance. With x
the share given each treatment, z the share left, and w the part of a state's mass that came from
each parent:

    Σ x[a, s] + z[s] = Σ w · z[parent] + arrivals[s] / mass[s]
    spend[t] = Σ cost[a, s] · mass[s] · x[a, s]
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from ....base.arrays import Flags, Floats, Ints
from ....base.deadline import check_time
from ....base.errors import Refusal
from ....models.language.affine import Affine, Block
from ....models.language.program import Program, Row
from ....models.over_time.decision import Decision
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.view import OverTimeView
from ...lp.big_m import tightened

MOST_STATES = 250_000
_NEGLIGIBLE = 1e-11
_SECONDS_FOR_A_MOVE = 1e-6  # less than it takes to write one coefficient and hand it to a solver


@dataclass(frozen=True, eq=False)
class Submodel:
    """How much of the model to write.

    Attributes:
        least_mass: Leave out states that hold less than this share of one step's treatments.
        ranked_queues: The queues, as `lattice.queues` numbers them, that get rank binaries.
        steps: Where treatment is allowed, if not at every step.
        all_tallies: Whether every tally gets its variables, even if no row uses it.
    """

    least_mass: float = _NEGLIGIBLE
    ranked_queues: frozenset[int] = frozenset()
    steps: Flags | None = None
    all_tallies: bool = False


@dataclass(frozen=True, eq=False)
class Formulation:
    """The MILP on some of the states.

    Attributes:
        program: The problem's rows, and those that define its variables.
        states: The states of the lattice that have variables.
        share: For each treatment in turn, the share of each kept state that is given it.
        left: The share of each kept state that is still untreated.
    """

    program: Program[OverTimeView]
    states: Ints
    share: Block
    left: Block


def formulate(problem: OverTimeAllocation, submodel: Submodel) -> Formulation:
    """The problem's rows, with those that define its flows, tallies and rank order.

    Raises:
        Refusal: There are too many states, or a native constraint beside scenarios.
    """
    program, decision, lattice = problem.program, problem.decision, problem.lattice
    if program.natives and problem.scenarios:
        raise Refusal(f"milp cannot honour {program.natives[0].title!r}, native, with scenarios.")
    states = np.flatnonzero(_kept_states(problem, submodel))
    if len(states) > MOST_STATES:
        raise Refusal(
            f"milp takes up to {MOST_STATES:,} states and this has {len(states):,}."
            " Use longer steps or fewer states. With no integers and ranked set to false, dp and"
            " columns take far more."
        )
    indptr = lattice.transition.indptr
    check_time(_SECONDS_FOR_A_MOVE * (indptr[states + 1] - indptr[states]).sum())
    kept = _KeptStates(decision, states)
    assert program.objective is not None
    objective = kept.restricted(program.objective)
    rows = [tightened(row, program.variables) for row in program.rows]
    rows = [replace(row, excess=kept.restricted(row.excess)) for row in rows]

    rows.append(_definition("flow", kept.flow(decision.left), True))
    if decision.unprotected in program.blocks:
        rows.append(_definition("flow_unprotected", kept.flow(decision.unprotected), True))
    for tally in decision.tallies:
        if tally in program.blocks or submodel.all_tallies or program.natives:
            rows.append(
                _definition(f"total_{tally.name}", Affine.of(tally) - kept.tally(tally), True)
            )
    step = lattice.step[states] - 1
    if decision.rounds in program.variables and len(states):
        # Implied for whole binaries, and far tighter than the definition for fractional ones.
        is_open = Affine.of(decision.rounds)[step] * kept.most_treated
        rows.append(_definition("round_open", kept.treated - is_open))
    if submodel.steps is not None and (closed := ~submodel.steps[step]).any():
        rows.append(_definition("closed", kept.treated[closed]))
    rows += _rank_rows(kept, submodel.ranked_queues)
    whole = replace(program, rows=tuple(rows), objective=objective, on_numbers=None)
    return Formulation(whole, states, kept.share, kept.blocks[decision.left])


class _KeptStates:
    """The variables of some of the states, and expressions in them."""

    def __init__(self, decision: Decision, states: Ints) -> None:
        self.decision, self.lattice, self.states = decision, decision.lattice, states
        lattice, count = self.lattice, len(states)
        self._entries = (states + lattice.size * np.arange(lattice.treatments)[:, None]).ravel()
        labels = share_labels = self._labels()
        if lattice.treatments > 1:
            share_labels = tuple(f"{s},{name}" for name in decision.treatments for s in labels)
        scale = np.asarray(decision.share.scale)[self._entries]
        self.share = Block("share", len(scale), 0, 1, scale=scale, labels=share_labels)
        self.blocks: Mapping[Block, Block] = {
            decision.share: self.share,
            **{
                b: Block(b.name, count, 0, 1, scale=1.0, labels=labels) for b in decision.remainders
            },
        }
        self.treated = self._by_state(np.ones((lattice.treatments, count))).labelled(labels)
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
        moves = lattice.transition[states][:, states]
        inflow = diags_array(1 / mass) @ (diags_array(mass) @ moves).T
        removed = self._by_state(self.decision.remainders[remainder][:, states])
        return remaining + removed - remaining.transform(inflow) - lattice.arrivals[states] / mass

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

    def _labels(self) -> tuple[str, ...]:
        """Each state's step and labels, and then its scenario and group if there are several."""
        lattice, decision = self.lattice, self.decision
        columns = [lattice.step, *lattice.labels.values()]
        for names, number in (
            (decision.scenarios, lattice.scenario),
            (decision.groups, lattice.group),
        ):
            columns += [np.array(names)[number]] if len(names) > 1 else []
        texts = (column[self.states].astype(str).tolist() for column in columns)
        return tuple(map(",".join, zip(*texts, strict=True)))


def _kept_states(problem: OverTimeAllocation, submodel: Submodel) -> Flags:
    """The states worth a variable. The recheck covers the whole lattice, and guards the rest."""
    program, decision, lattice = problem.program, problem.decision, problem.lattice
    by_state = [block for block in program.blocks if block.name in ("share", "left", "unprotected")]
    by_state = [block for block in by_state if block not in program.variables]
    least = min(submodel.least_mass, _NEGLIGIBLE) if by_state else submodel.least_mass
    kept = lattice.mass > least * decision.state_scale.min(axis=0)
    needs_all = bool(program.natives)
    assert program.objective is not None
    for row in (*program.rows, Row("", "", program.objective)):
        for block in row.excess.terms.keys() & set(by_state):
            weight = abs(row.excess.terms[block]).T @ (1 / program.magnitude(row))
            needs_all |= bool(
                (weight.reshape(-1, lattice.size)[:, ~kept] > 100 * _NEGLIGIBLE).any()
            )
    if submodel.steps is not None and not by_state:
        kept &= lattice.step <= np.flatnonzero(submodel.steps)[-1] + 1
    return lattice.mass > 1e-300 if needs_all else kept


def _rank_rows(kept: _KeptStates, ranked_queues: frozenset[int]) -> Iterator[Row]:
    """A binary between each two ranks of a queue: to treat the lower, empty the higher."""
    queues = kept.lattice.queues
    queue, place = queues.queue[kept.states], queues.place[kept.states]
    chosen = np.flatnonzero(np.isin(queue, list(ranked_queues)))
    if not len(chosen):
        return
    keys = queue[chosen] * (place.max() + 1) + place[chosen]
    _, first_state, level = np.unique(keys, return_index=True, return_inverse=True)
    # Levels are numbered queue by queue, from the front. Each but the front gets a binary.
    level_queue = queue[chosen][first_state]
    has_binary = np.r_[False, level_queue[1:] == level_queue[:-1], False]
    binary = has_binary.cumsum() - 1
    if not has_binary.any():
        return
    labels = kept.treated[chosen[first_state[has_binary[:-1]]]].labels
    reached = Affine.of(Block("reached", len(labels or ()), 0, 1, integer=True, labels=labels))
    lower, higher = has_binary[level], has_binary[level + 1]
    is_open = reached[binary[level[lower]]] * kept.most_treated[chosen[lower]]
    yield _definition("rank_open", kept.treated[chosen[lower]] - is_open)
    left = Affine.of(kept.blocks[kept.decision.left])
    yield _definition("rank_clear", left[chosen[higher]] + reached[binary[level[higher] + 1]] - 1)
    if len(chained := binary[:-1][has_binary[:-1] & has_binary[1:]]):
        yield _definition("rank_chain", reached[chained + 1] - reached[chained])


def _definition(name: str, excess: Affine, equality: bool = False) -> Row:
    return Row(f"_{name}", "", excess, equality, defining=True)
