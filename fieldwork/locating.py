"""Where each real person stands in a problem's states, from their records up to a step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base.arrays import Flags, Floats, Ints
from ..base.errors import InputError, unknown
from ..models.over_time.group import Group
from ..models.over_time.lattice import Lattice
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.scored import ScoreModel
from ..tables.spelling import label_key
from ..tables.table import Table
from . import scoring
from .panel import Panel
from .replanning.checks import in_shares


@dataclass(frozen=True, eq=False)
class Location:
    """Each person's place at a step. Every array goes by the panel's people.

    Attributes:
        problem: The problem whose states are meant.
        panel: The records.
        step: The step at which each person was located.
        row: Their latest row by then, or -1.
        state: Their state in `problem.lattice`, or -1 before they enter or past their horizon.
        active: Whether they have a row at that step, within their group's horizon.
        completed: Whether their group's course was over by that step.
        score: What orders people within a state, highest first. With a fitted score it is the
            log-odds of failing by the horizon, and otherwise 0.
    """

    problem: OverTimeAllocation = field(repr=False)
    panel: Panel
    step: Ints
    row: Ints
    state: Ints
    active: Flags
    completed: Flags
    score: Floats

    def chance_by_score(self, people: Ints) -> Floats:
        """A fitted score as these people's chance of failing by the horizon."""
        return np.asarray(1 / (1 + np.exp(-self.score[people])))

    def order(self, seed: int) -> Ints:
        """Everyone by falling score, with ties settled by a lottery with this `seed`.

        Tickets go in order of id to those who have a state, so neither the order of the rows nor
        anyone who enters later changes the draw.
        """
        tickets, placed = np.ones(len(self.state)), self.state >= 0
        tickets[placed] = np.random.default_rng([seed, int(self.step.max())]).random(placed.sum())
        return np.lexsort((tickets, -self.score))

    def reasons(self, people: Ints) -> list[str]:
        """What the records show of each of these `people`, who all have a state, in plain words."""
        words = np.empty(len(people), object)
        for group, at in _by_group(self.problem, self.panel, people):
            own = people[at]
            rows = self.row[own]
            if isinstance(model := group.population, ScoreModel):
                causes = scoring.causes(model, self.panel, rows, self.step[own])
                chances = self.chance_by_score(own)
                words[at] = [
                    f"score {chance:.2f}" + f", raised most by {cause}" * bool(cause)
                    for chance, cause in zip(chances.tolist(), causes, strict=True)
                ]
            elif group.chain or group.population:
                names = self.problem.lattice.labels["state"][self.state[own]]
                words[at] = [f"in the state {name}" for name in names]
            else:
                counts = zip(self.panel.count[rows], self.panel.signals_seen[rows], strict=True)
                words[at] = [f"warned at {k} of {n} step{'s' * int(n != 1)}" for k, n in counts]
        return list(words)


def panel_for(problem: OverTimeAllocation, records: Any, **columns: str | None) -> Panel:
    """Read records as a problem expects them.

    Args:
        problem: Its `columns`, which `fit` stores, name the columns that are not named here, if
            the records have them. If it has groups, a column named "group" holds them by default.
        records: A table or frame, or a `Panel`, which is read again only for other `columns`.
        **columns: Those of `Panel.of`. None, or the role's own name, stands for the default.
    """
    if isinstance(records, Panel):
        names = dict(records.names)
    else:
        records = Table.of(records)
        names = {"group": "group"} if problem.groups and "group" in records else {}
        for role, name in problem.columns.items():
            if role != "state" and name in records:
                names[role] = name
    for role, given in columns.items():
        if given is not None and (given != role or role not in names):
            names[role] = given
    if isinstance(records, Panel) and names != records.names:
        records = records.tables
    return Panel.of(records, **names)


def group_numbers(problem: OverTimeAllocation, panel: Panel) -> Ints:
    """By person, their place among the problem's groups."""
    names = [group.name for group in problem.groups]
    if not names or (len(names) == 1 and not panel.grouped):
        return np.zeros_like(panel.group)
    if not panel.grouped:
        raise InputError(f"the model has the groups {names}. Name their column, as the group.")
    places = {label_key(name): place for place, name in enumerate(names)}
    for label in panel.groups:
        if label_key(label) not in places:
            raise unknown("group", label, names)
    return np.array([places[label_key(label)] for label in panel.groups])[panel.group]


def entrants_by(problem: OverTimeAllocation, panel: Panel, step: int) -> tuple[Ints, int]:
    """Those who have entered by a step, by step and group; and the people in the problem's unit.

    If its amounts are shares, they are of everyone so far, with each individual counted once.
    """
    entered, groups = panel.entry <= step, len(problem.all_groups)
    cells = (panel.entry - 1) * groups + group_numbers(problem, panel)
    entrants = np.bincount(cells[entered], minlength=step * groups).reshape(step, groups)
    return entrants, panel.individuals_among(entered) if in_shares(problem) else 1


def once_each(lattice: Lattice, individual: Ints, state: Ints) -> Ints:
    """The places of those with a state. Someone in several groups stands where most is gained."""
    placed = np.flatnonzero(state >= 0)
    if np.bincount(individual[placed]).max(initial=0) <= 1:
        return placed
    gain_for_cost = (lattice.gains / lattice.costs).max(axis=0)[state[placed]]
    best_first = placed[np.argsort(-gain_for_cost, kind="stable")]
    return best_first[np.unique(individual[best_first], return_index=True)[1]]


def run_numbers(*columns: Ints | Floats) -> Ints:
    """For each place in a line, the number of the run of equal values that it lies in."""
    changes = np.any([np.diff(column, prepend=column[:1]) != 0 for column in columns], axis=0)
    return np.asarray(changes.cumsum())


def ahead_in_state(states: Ints) -> Ints:
    """For each person in a line, how many of the same state are ahead of them."""
    by_state = np.argsort(states, kind="stable")
    ahead = np.empty(len(states), np.intp)
    ahead[by_state] = np.arange(len(states)) - np.searchsorted(states[by_state], states[by_state])
    return ahead


def locate(problem: OverTimeAllocation, panel: Panel, step: int | Ints) -> Location:
    """Find each person's state at a step, from their rows up to that step and no later.

    A prior and rates read the signals; a `Chain` reads the column that names the state; a fitted
    score reads its covariates; and any other `Population` is asked, through `state_of`.

    Args:
        problem: The problem whose states are meant.
        panel: The records.
        step: One step, or one for each person.

    Raises:
        InputError: If the records lack a column that the model reads, or name a group or a state
            that it does not have.
    """
    steps = np.array(np.broadcast_to(step, len(panel.ids)))
    rows = panel.rows_at(steps)
    state, score, entered = np.full(len(rows), -1), np.zeros(len(rows)), rows >= 0
    state[entered], score[entered] = place_rows(problem, panel, rows[entered], steps[entered])
    active = (state >= 0) & (panel.step[rows] == steps)
    over = steps >= problem.lattice.last_steps[group_numbers(problem, panel)]
    return Location(problem, panel, steps, rows, state, active, over & ~active, score)


def place_rows(
    problem: OverTimeAllocation,
    panel: Panel,
    rows: Ints,
    steps: Ints,
    scores: Floats | None = None,
) -> tuple[Ints, Floats]:
    """The states and scores of some rows' people. A state is -1 past its group's horizon.

    Args:
        problem: The problem whose states are meant.
        panel: The records.
        rows: Each person's latest row at their step.
        steps: The step at which to place each.
        scores: By row of the panel, scores to use in place of a fitted model's own.
    """
    groups = group_numbers(problem, panel)[panel.person[rows]]
    placed = np.flatnonzero(steps <= problem.lattice.last_steps[groups])
    state, all_scores = np.full(len(rows), -1), np.zeros(len(rows))
    rows, steps, groups = rows[placed], steps[placed], groups[placed]
    if scores is None:
        _score_together(problem, panel, rows)

    count, latest, entry, named = np.zeros((4, len(rows)), np.intp)
    score, names = np.zeros(len(rows)), [""]
    for group, at in _by_group(problem, panel, panel.person[rows]):
        own, now, own_names = rows[at], steps[at], []
        if isinstance(model := group.population, ScoreModel):
            score[at] = scoring.log_odds(model, panel, own, now) if scores is None else scores[own]
            codes, own_names = model.band_of(score[at], now), list(model.bands)
        elif group.chain is not None:
            codes, own_names = _chain_states(problem, group, panel, own), list(group.chain.states)
        elif group.population is not None:
            codes, own_names = _asked_states(problem, group, panel, own, now)
        else:
            panel.require_signals()
            entry[at] = _entering_cohort(group, panel.entry[panel.person[own]], problem.horizon)
            count[at], latest[at] = panel.likely_count(own, now - entry[at] + 1), panel.latest[own]
        if own_names:
            named[at] = len(names) + codes
            names += own_names

    labels = np.array([steps, count, latest, groups, entry, named])
    state[placed], all_scores[placed] = _look_up(problem, labels, names), score
    return state, all_scores


def _look_up(problem: OverTimeAllocation, labels: Ints, names: list[str]) -> Ints:
    """The state with each column of labels. Many people share one, so each is found once."""
    if not labels.size:
        return np.zeros(0, np.intp)
    as_one = np.ravel_multi_index(tuple(labels), labels.max(axis=1) + 1)
    _, examples, which = np.unique(as_one, return_index=True, return_inverse=True)
    step, count, latest, group, entry, named = labels[:, examples]
    state = np.array(names)[named]
    found: Ints = problem.lattice.index(step, count, latest, group, entry=entry, state=state)
    return found[which]


def _by_group(
    problem: OverTimeAllocation, panel: Panel, people: Ints
) -> Iterator[tuple[Group, Ints]]:
    """Each group that any of these people are in, with their places among them."""
    numbers = group_numbers(problem, panel)[people]
    parts = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    return ((group, at) for group, at in zip(problem.all_groups, parts, strict=False) if len(at))


def _score_together(problem: OverTimeAllocation, panel: Panel, rows: Ints) -> None:
    """Groups that were fitted together share their terms, so one pass over the panel serves all."""
    models = [g.population for g in problem.all_groups if isinstance(g.population, ScoreModel)]
    if len(models) > 1 and models[0].terms == models[-1].terms:
        scoring.term_sums(models[0].terms, panel, rows)


def _entering_cohort(group: Group, entry: Ints, horizon: int) -> Ints:
    """The step from which each person's signals are counted.

    A prior has states for each step at which it expects entrants. Someone who enters at another
    joins the last cohort before them, as if the signals in between were blank.
    """
    if group.prior is None:
        return np.ones_like(entry)
    expected = 1 + np.flatnonzero(group.entrants(horizon))
    return np.asarray(expected[np.maximum(np.searchsorted(expected, entry, "right") - 1, 0)])


def _chain_states(problem: OverTimeAllocation, group: Group, panel: Panel, rows: Ints) -> Ints:
    """The latest state on record, or for someone with none, the likeliest state of an entrant."""
    assert group.chain is not None
    column, states = problem.columns.get("state", "state"), group.chain.states
    if not all(column in table for table in panel.tables):
        raise InputError(
            f"a chain needs a column {column!r} that names each person's state at each step:"
            f" {', '.join(states)}. For another column, give the instance"
            ' columns = { state = "..." }.'
        )
    codes, labels = panel.labels(column)
    filled = np.array([bool(label) for label in labels])[codes]
    latest = np.maximum.accumulate(np.where(filled, np.arange(len(codes)), -1))[rows]
    known = latest >= panel.first_row[panel.person[rows]]
    places = {label_key(name): place for place, name in enumerate(states)}
    found = np.array([places.get(label_key(label), -1) for label in labels])[codes[latest]]
    if (wrong := known & (found < 0)).any():
        reason = f"is none of the chain's states: {', '.join(states)}"
        raise panel.fault(column, latest[wrong.argmax()], reason)
    return np.where(known, found, np.atleast_2d(group.chain.start)[0].argmax())


def _asked_states(
    problem: OverTimeAllocation, group: Group, panel: Panel, rows: Ints, steps: Ints
) -> tuple[Ints, list[str]]:
    """Ask a user's population, once for each distinct history. A blank or a gap is NaN."""
    assert group.population is not None
    values = panel.numbers(problem.columns.get("state", panel.names["signal"]))
    answers: dict[tuple[int, bytes], int] = {}
    names: list[str] = []
    codes = []
    for row, step in zip(rows.tolist(), steps.tolist(), strict=True):
        own = slice(panel.first_row[panel.person[row]], row + 1)
        entry = panel.step[own.start]
        signals = np.full(step - entry + 1, np.nan)
        signals[panel.step[own] - entry] = values[own]
        if (key := (step, signals.tobytes())) not in answers:
            answers[key] = len(names)
            given = [int(x) if x.is_integer() else x for x in signals.tolist()]
            names.append(str(group.population.state_of(step, given)))
        codes.append(answers[key])
    return np.array(codes), names
