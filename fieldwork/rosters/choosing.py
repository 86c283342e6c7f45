"""From how many to treat in each state to which people, with the reason for each."""

import math
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Floats, Ints
from ...models.trial.design import TrialDesign
from ..ledger import LedgerEntry
from ..ledger.entry import OFFERED, WAITING
from ..locating import ahead_in_state, run_numbers
from ..replanning.deciding import NewOffers, decide
from .situation import Situation

_WAITING_SHARE, _LEAST_WAITING = 0.25, 10  # the waiting list's length, against the step's places


@dataclass(frozen=True, eq=False)
class Listing:
    """What a chooser makes of one step: `list_by_benefit`, or a trial's `list_by_lottery`.

    Attributes:
        decision: How many are listed in each state, or why nobody can be.
        people: Those to treat, as places in the panel.
        rows: The step's offers and controls, as rows of the ledger.
        waiting_list: The next in line, likewise.
        notes: What the user should know of the choice.
        design: In a trial, the design for the whole term.
    """

    decision: NewOffers
    people: Ints
    rows: tuple[LedgerEntry, ...]
    waiting_list: tuple[LedgerEntry, ...] = ()
    notes: tuple[str, ...] = ()
    design: TrialDesign | None = None


def list_by_benefit(situation: Situation, seed: int) -> Listing:
    """Re-plan, and give each state's places to its highest scores, with ties drawn by lottery."""
    history, layer = situation.history, situation.layer
    freed = np.zeros_like(situation.treated[:, layer])
    gave_up = history.gave_up & (situation.location.state >= 0)
    for treatment, places in enumerate(freed):
        places += situation.by_state(gave_up & (history.treatment == treatment))
    waiting = situation.by_state(situation.candidates)
    decision = decide(situation.planner, situation.step, waiting, situation.treated, freed)

    line = line_up(situation, seed)
    given = _hand_out(situation, line, decision.counts)
    offers = _entries(situation, line, given, np.flatnonzero(given >= 0), OFFERED)
    waiting_list = _entries(situation, line, given, _next_in_line(situation, line, given), WAITING)
    return Listing(decision, line[given >= 0], offers, waiting_list)


def _next_in_line(situation: Situation, line: Ints, given: Ints) -> Ints:
    """The positions in the line of the waiting list. A step with no places has none."""
    places = np.count_nonzero(given >= 0) + situation.treated[:, situation.layer].sum()
    length = max(math.ceil(_WAITING_SHARE * places), _LEAST_WAITING) if places else 0
    gains = situation.problem.lattice.gains.max(axis=0)[situation.location.state[line]]
    return np.flatnonzero((given < 0) & (gains > 0))[:length]


def _entries(
    situation: Situation, line: Ints, given: Ints, positions: Ints, status: str
) -> tuple[LedgerEntry, ...]:
    """The ledger's rows for some positions in the line, whose treatments are `given`."""
    # Someone on the waiting list is shown with the treatment of the last place that was given.
    usual = given[given >= 0][-1] if (given >= 0).any() else 0
    reasons, lotteries = _explain(situation, line, given, positions)
    rows = situation.entries(
        line[positions],
        np.where(given[positions] < 0, usual, given[positions]),
        status=[status] * len(positions),
        place=range(1, len(positions) + 1),
        reason=reasons,
        lottery=lotteries,
    )
    return tuple(rows)


def _explain(
    situation: Situation, line: Ints, given: Ints, positions: Ints
) -> tuple[list[str], list[bool]]:
    """For some positions in the line: why each person is there, and whether a lottery decided."""
    location = situation.location
    # People with the same state and score stand together in the line, and are tied.
    tie = run_numbers(location.state[line], location.score[line])
    first_tied = np.searchsorted(tie, tie)
    tied = np.bincount(first_tied, minlength=len(line))[first_tied]
    places = np.bincount(first_tied[given >= 0], minlength=len(line))[first_tied]
    by_lottery = given[first_tied] != given[first_tied + tied - 1]
    handed_down = situation.history.gave_up.any()

    reasons = []
    for at, signs in zip(positions.tolist(), location.reasons(line[positions]), strict=True):
        joint = "joint " if tied[at] > 1 else ""
        rank = f"{joint}number {first_tied[at] + 1:,} of {len(line):,}"
        reason = f"{signs}; {rank} waiting, by benefit for the cost"
        if by_lottery[at] and places[at] == tied[at]:
            reason += "; a lottery among those tied chose the treatment"
        elif by_lottery[at]:
            outcome = "won" if given[at] >= 0 else "lost"
            reason += f"; {outcome} a lottery that chose {places[at]:,} of {tied[at]:,} tied"
        if handed_down and given[at] >= 0:
            reason += "; listed after others gave up places"
        reasons.append(reason)
    return reasons, by_lottery[positions].tolist()


def line_up(situation: Situation, seed: int) -> Ints:
    """The candidates by state, then by score, then as on the waiting list, then by lottery."""
    location, queue = situation.location, situation.planner.waiting_list(situation.step).order
    drawn = location.order(seed)
    drawn = drawn[situation.candidates[drawn]]
    turn_of_state = np.argsort(queue)[location.state[drawn] - situation.layer.start]
    keys = situation.history.place_in_line[drawn], -location.score[drawn], turn_of_state
    return drawn[np.lexsort(keys)]


def _hand_out(situation: Situation, line: Ints, counts: Floats) -> Ints:
    """Each one's treatment, or -1. In each state, the one that does most goes to the front."""
    layer = situation.layer
    states = situation.location.state[line] - layer.start
    people_ahead = ahead_in_state(states)
    strongest_first = np.argsort(-situation.problem.lattice.gains[:, layer], axis=0, kind="stable")
    places_so_far = np.take_along_axis(np.rint(counts), strongest_first, axis=0).cumsum(axis=0)
    kinds_used_up = (people_ahead >= places_so_far[:, states]).sum(axis=0)
    then_none = np.vstack([strongest_first, np.full(counts.shape[1], -1)])
    return np.asarray(then_none[kinds_used_up, states])
