"""`enumeration`: Algorithms 1 and 2, mended. It tries every candidate and uses no price.

Under Theorem 5.1, each step either treats the highest count present, so that q(t) stays, or treats
nobody, so that q(t) rises. A sequence q is thus T bits, and Algorithm 2 runs once on each, sharing
prefixes. Algorithm 1's two trajectories for a split step t̂ are both among them: ρ = 1 has bit t̂
off, and ρ = 0 has it on and the next set bit off, since that count has then already been treated.
The candidates that this leaves out are duplicates, which split a state that nobody is in.

It needs four changes to the printed lines: q(t) may reach T + 1 (line 2); the spending at step 1 is
counted in full (line 4); ΔE may be 0 (line 7); and ρ may be 0 or 1 (line 8).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.errors import Refusal
from ....models.over_time.lattice import Lattice
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.theorem import outside_theorem, require_paper_model
from ...interface import Answer, Settings
from ...method import Method

MOST_STEPS = 24
_BATCH = 2**12  # prefixes simulated together, few enough to stay in cache


@dataclass(frozen=True)
class _Candidate:
    utility: float
    bits: int  # the sequence with ρ = 1; step 1 is its highest bit
    split: int = 0  # the state that is treated in part
    share: float = 0.0  # 1 − ρ


def solve_enumeration(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """The paper's own problem, under the assumptions of Theorem 5.1."""
    require_theorem(problem)
    return Answer(best_threshold_policy(problem))


ENUMERATION = Method("enumeration", OverTimeAllocation, solve_enumeration)


def require_theorem(problem: OverTimeAllocation) -> None:
    """Refuse what Theorem 5.1 does not cover, and horizons that would take too long."""
    require_paper_model(problem, "enumeration", "Use dp or milp.")
    if problem.horizon > MOST_STEPS:
        raise Refusal(
            f"enumeration stops at a horizon of {MOST_STEPS}. Use dp for {problem.horizon}."
        )
    if needed := outside_theorem(problem):
        raise Refusal(f"enumeration needs {needed}, as in Theorem 5.1. Use dp or milp.")


def best_threshold_policy(problem: OverTimeAllocation) -> Floats:
    """The best policy of Theorem 5.1's form for one group at one cost, whatever the utility."""
    lattice = problem.lattice
    people = problem.budget / problem.costs[0, 0]
    best = max(_candidates(lattice, people), key=lambda candidate: candidate.utility)
    treats = (best.bits >> np.arange(lattice.horizon)[::-1]) & 1
    thresholds = 1 + np.cumsum(1 - treats)
    policy: Floats = (lattice.count >= thresholds[lattice.step - 1]).astype(float)
    policy[best.split] = max(policy[best.split], best.share)
    return policy


def _candidates(lattice: Lattice, budget: float) -> Iterator[_Candidate]:
    """The best whole sequence, then the best that is split at each step. Ties go to the first."""
    horizon, first = lattice.horizon, lattice.arrivals[:2]
    totals = _trajectories(lattice)
    within = totals[0] <= budget
    whole = int(np.where(within, totals[1], -np.inf).argmax())
    yield _Candidate(totals[1, whole], whole)

    half = 2 ** (horizon - 1)  # q(1) = 0: the split state is count 0, and ρ = 0 treats everyone
    everyone = np.array([[first.sum()], [first @ lattice.gain[:2]]])
    if everyone[0, 0] <= budget:
        yield _Candidate(everyone[1, 0], half, 0, 1.0)
    elif len(least := half + np.flatnonzero(within[half:])):
        yield _best_mix(least, totals[:, least], everyone, budget)

    without_top_bit = np.zeros(1, dtype=np.intp)
    for step in range(horizon, 0, -1):
        later = len(without_top_bit)
        fits = within.reshape(-1, 2, later)
        straddling = fits[:, 0] & ~fits[:, 1].take(without_top_bit, axis=1)
        prefix, suffix = np.divmod(np.flatnonzero(straddling), later)
        if len(prefix):
            least = prefix * 2 * later + suffix
            most = least - suffix + later + without_top_bit[suffix]
            best = _best_mix(least, totals[:, least], totals[:, most], budget)
            count = step - (best.bits // later).bit_count()
            yield replace(best, split=int(lattice.index(step, count)))
        without_top_bit = np.r_[without_top_bit, np.arange(later * (step > 1))]


def _best_mix(bits: Ints, least: Floats, most: Floats, budget: float) -> _Candidate:
    """Lines 7 to 11: of pairs of totals that straddle the budget, the best mix that spends it."""
    share = (budget - least[0]) / (most[0] - least[0])
    utility = least[1] + share * (most[1] - least[1])
    best = utility.argmax()
    return _Candidate(utility[best], int(bits[best]), share=share[best])


def _trajectories(lattice: Lattice) -> Floats:
    """Algorithm 2: the spending and the utility of every sequence, by its bits."""
    horizon = lattice.horizon
    moves = lattice.transition.data.reshape(-1, 2).T  # to the same count, and to one more
    # Each step reuses its own two tables, since asking for fresh memory takes longer than the sums.
    room = [np.zeros((2, step + 2, min(2**step, 2 * _BATCH))) for step in range(horizon)]

    def simulate(step: int, present: Floats, top: Ints, so_far: Floats, out: Floats) -> None:
        """`present` is a table of counts by prefixes, and `top` the highest count of each."""
        if len(top) > _BATCH:
            halves = (np.split(array, 2, axis=-1) for array in (present, top, so_far, out))
            for half in zip(*halves, strict=True):
                simulate(step, *half)
            return
        layer, prefixes = lattice.layer(step), np.arange(len(top))
        treated = present[top, prefixes]
        totals = so_far.repeat(2, axis=1)
        totals[:, 1::2] += treated, treated * lattice.gain[layer][top]
        if step == horizon:
            out[:] = totals
            return
        left, following = room[step][0, :-1], room[step][1]
        left[:, ::2] = left[:, 1::2] = present
        left[top, 2 * prefixes + 1] = following[-1] = 0
        stay, rise = moves[:, layer, None]
        np.multiply(left, stay, out=following[:-1])
        following[1:] += np.multiply(left, rise, out=left)
        simulate(step + 1, following, np.stack([top + 1, top], axis=1).ravel(), totals, out)

    every = np.empty((2, 2**horizon))
    simulate(1, lattice.arrivals[:2, None], np.ones(1, dtype=np.intp), np.zeros((2, 1)), every)
    return every
