"""One step of a trial over time: re-plan, draw the lottery, and write both arms as ledger rows."""

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.errors import InputError
from ....models.trial.design import TrialDesign
from ....models.trial.problem import OverTimeTrial
from ....models.trial.view import TrialView
from ...ledger import Ledger, LedgerEntry
from ...ledger.entry import BY_TRIAL, CONTROL, OFFERED, TREATMENT
from ...ledger.ids import loose_ids
from ...locating import locate
from ...panel import Panel
from ...replanning.deciding import NewOffers
from ...replanning.last_step import rules_up_to_last_step
from ..choosing import Listing, line_up
from ..history import Directory
from ..situation import Situation
from .drawing import NOBODY, Drawn, draw_clusters, draw_people
from .planning import TrialPlanner


def check_clusters(past: Ledger, cluster: str | None, in_trial: bool) -> None:
    """Refuse to name no column of clusters in a term that drew them, or one in any other."""
    drew_clusters = any(entry.cluster for entry in past.enrolled)
    if drew_clusters and cluster is None:
        raise InputError(
            "this term's lottery drew clusters, and those drawn as controls must go without."
            " Name their column as cluster again."
        )
    if cluster is not None and not drew_clusters and (past.enrolled or not in_trial):
        raise InputError("cluster is for a trial that has not begun to draw people one by one.")


def in_control_clusters(panel: Panel, step: int, past: Ledger, cluster: str) -> list[str]:
    """The ids in clusters that a trial drew as controls, for a later roster that is no trial."""
    controls = set(loose_ids(entry.cluster for entry in past.enrolled if entry.in_control_arm))
    codes, labels = panel.labels(cluster)
    is_control = np.array([key in controls for key in loose_ids(labels)])
    people = np.unique(panel.person[is_control[codes] & (panel.step <= step)])
    return [panel.ids[person] for person in people.tolist()]


def list_by_lottery(
    trial: OverTimeTrial, past: Ledger, cluster: str | None, situation: Situation, seed: int
) -> Listing:
    """A trial's chooser: enrol this step's people, and list those who win the draw.

    Args:
        trial: The instance as it was written.
        past: The ledger before this run.
        cluster: The records' column of classes or households to draw whole, if any.
        situation: How the cohort stands, under the instance's `allocation`.
        seed: Of the lottery.
    """
    step, location, layer = situation.step, situation.location, situation.layer
    own = {"utility_share": trial.utility_share, "gamma": trial.gamma, "constraints": trial.rules}
    for_cohort = OverTimeTrial.of(situation.problem, efficacy=situation.problem.efficacy, **own)
    if trial.rules:
        view = TrialView(for_cohort.decision)
        rules = rules_up_to_last_step(trial.rules, situation.problem, view)
        for_cohort = for_cohort.with_changes(constraints=rules)
    planner = TrialPlanner(for_cohort, situation.planner.scale, one_chance=cluster is not None)
    line, design = line_up(situation, seed), planner.design
    states = location.state[line] - layer.start
    clusters = _clusters_of(situation, line, cluster, past)

    drawn, obstacle, notes = NOBODY, None, tuple[str, ...]()
    if design.enrolment is None:
        obstacle = design.message
    elif any(entry.step == step for entry in past.enrolled):
        notes += ("this step's lottery was drawn already. Places given up go to later steps",)
    elif plan := planner.plan(
        step, situation.by_state(line), situation.treated[0], _controls_by_state(situation, past)
    ):
        rng = np.random.default_rng([seed, step, past.runs, 1])  # apart from the line's lottery
        if cluster is None:
            drawn = draw_people(plan, states, for_cohort.lattice.group[layer], trial.gamma, rng)
        else:
            arms = {e.cluster: (e.chance or 0.0, not e.in_control_arm) for e in past.enrolled}
            drawn = draw_clusters(plan, states, clusters, arms, rng)
        treated = (
            situation.by_state(line[drawn.places[drawn.treated]]) + situation.treated[0, layer]
        )
        if plan.strained or plan.floors.unmet(treated).any():
            notes += (
                "a constraint cannot be met by those waiting, and is kept as nearly as can be",
            )

    listed = line[drawn.places[drawn.treated]]
    decision = NewOffers(situation.by_state(listed)[None], obstacle)
    rows = _entries(situation, design, line, drawn, clusters)
    return Listing(decision, listed, tuple(rows), notes=notes, design=design)


def _clusters_of(situation: Situation, line: Ints, cluster: str | None, past: Ledger) -> list[str]:
    """Each one's cluster, as the ledger spelt it when it was drawn."""
    if cluster is None:
        return [""] * len(line)
    panel, rows = situation.panel, situation.location.row[line]
    codes, labels = panel.labels(cluster)
    drawn = [entry.cluster for entry in past.enrolled]
    spellings = dict(zip(loose_ids(drawn), drawn, strict=True))
    names = [
        label and spellings.setdefault(key, label.casefold())
        for label, key in zip(labels, loose_ids(labels), strict=True)
    ]
    clusters = [names[code] for code in codes[rows]]
    if "" in clusters:
        raise panel.fault(cluster, int(rows[clusters.index("")]), "is blank")
    return clusters


def _controls_by_state(situation: Situation, past: Ledger) -> Floats:
    panel, directory = situation.panel, Directory(situation.panel)
    drawn_at = np.full(len(panel.ids), situation.step)
    controls = [e for e in past.enrolled if e.in_control_arm and e.id in directory]
    people = np.array([directory.find(entry.id, entry.group) for entry in controls], np.intp)
    drawn_at[people] = [entry.step or 0 for entry in controls]
    states = locate(situation.problem, panel, drawn_at).state[people] if controls else people
    return np.bincount(states[states >= 0], minlength=situation.problem.lattice.size).astype(float)


def _entries(
    situation: Situation, design: TrialDesign, line: Ints, drawn: Drawn, clusters: list[str]
) -> list[LedgerEntry]:
    """The ledger's rows for both arms, in the order of the line."""
    location, people, won = situation.location, line[drawn.places], drawn.treated.tolist()
    is_scored = location.score[people] != 0  # a score is finer than a state
    by_state = design.problem.decision.outcomes.failure[location.state[people]]
    predictions = np.where(is_scored, location.chance_by_score(people), by_state)
    reasons = [
        f"{signs}; {'won' if has_won else 'lost'} {BY_TRIAL} at a chance of {chance:.0%}"
        for signs, has_won, chance in zip(location.reasons(people), won, drawn.chances, strict=True)
    ]
    return situation.entries(
        people,
        np.zeros(len(people), np.intp),
        status=[OFFERED if has_won else CONTROL for has_won in won],
        arm=[TREATMENT if has_won else CONTROL for has_won in won],
        chance=drawn.chances.tolist(),
        stratum=[str(number + 1) for number in drawn.strata.tolist()],
        cluster=[clusters[place] for place in drawn.places.tolist()],
        place=[place or None for place in (drawn.treated.cumsum() * drawn.treated).tolist()],
        reason=reasons,
        lottery=[True] * len(people),
        prediction=predictions.tolist(),
    )
