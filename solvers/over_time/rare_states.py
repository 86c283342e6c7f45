"""The one rule for leaving out rare states. The recheck covers them all, so it risks nothing.

At long horizons most states hold next to nobody. A state is *rare* at a level if it holds less than
that share of the most people who could be treated at its step.
"""

import numpy as np

from ...base.arrays import Flags, Ints
from ...base.errors import Refusal
from ...models.language.program import Row
from ...models.over_time.decision import Decision
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation

ROUGH = 0.03  # for a quick solve, whose prices are only a start
COARSE = 1e-4  # for a first solve, whose prices then tell whether the rest matter
FINE = 1e-7  # the rest seldom move the objective by as much as the gap that counts as optimal
NEGLIGIBLE = 1e-11  # below any solver's tolerance, so these never get a variable
LOST_IN_ROUNDING = 1e-14  # these cannot change a sum

MOST_STATES = 250_000  # that get variables in one program
_WORTH_LEAVING_OUT = 10_000  # states, below which a pass is too quick for it to pay
_REACHABLE = 1e-300  # people; a share of any fewer would overflow


def common_states(decision: Decision, level: float) -> Flags:
    """Which states are not rare at this level."""
    return np.asarray(decision.lattice.mass > level * decision.state_scale.min(axis=0))


def states_for_a_program(problem: OverTimeAllocation, level: float) -> Ints:
    """The states that get variables in a MILP. Raises `Refusal` if there are too many."""
    states = np.flatnonzero(worth_a_variable(problem, level))
    if len(states) > MOST_STATES:
        remedy = "Use longer steps or fewer states."
        if problem.program.has_integers:
            remedy += " Other solvers take far more, but with no integers."
        raise Refusal(
            f"milp takes up to {MOST_STATES:,} states and this has {len(states):,}. {remedy}"
        )
    return states


def worth_a_variable(problem: OverTimeAllocation, level: float) -> Flags:
    """The common states, or all if a row gives a rare one any weight."""
    program, decision, lattice = problem.program, problem.decision, problem.lattice
    by_state = set(program.blocks) & {decision.share, *decision.remainders}
    if not (by_state or program.natives):
        return common_states(decision, level)
    kept, needs_all = common_states(decision, min(level, NEGLIGIBLE)), bool(program.natives)
    assert program.objective is not None
    for row in (*program.rows, Row("", "", program.objective)):
        for block in row.excess.terms.keys() & by_state:
            weights = abs(row.excess.terms[block]).T @ (1 / program.magnitude(row))
            on_rare_states = weights.reshape(-1, lattice.size)[:, ~kept]
            needs_all |= bool((on_rare_states > 100 * NEGLIGIBLE).any())
    return lattice.mass > _REACHABLE if needs_all else kept


def without_rare_states(
    problem: OverTimeAllocation, level: float = LOST_IN_ROUNDING
) -> tuple[Lattice, Flags | None]:
    """The graph to search for a price on, and which states it keeps if not all."""
    lattice = problem.lattice
    if lattice.size > _WORTH_LEAVING_OUT:
        is_kept = common_states(problem.decision, level)
        if 0 < np.count_nonzero(is_kept) < lattice.size / 2:
            return lattice.restricted_to(is_kept), is_kept
    return lattice, None
