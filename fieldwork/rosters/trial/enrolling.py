"""One step of a trial over time: re-plan, draw the lottery, and write both arms as ledger rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.errors import InputError, Refusal
from ....models.trial.design import TrialDesign
from ....models.trial.problem import OverTimeTrial
from ...ledger import Ledger, LedgerEntry
from ...ledger.entry import CONTROL, OFFERED
from ...locating import locate
from ...panel import Panel
from ...replanning.deciding import NewOffers, spent
from ..choosing import line_up
from ..history import Directory
from ..report import Roster
from ..situation import Situation
from .drawing import Drawn, draw_clusters, draw_people
from .planning import TrialPlanner

_NOBODY = Drawn(np.zeros(0, np.intp), np.zeros(0), np.zeros(0, bool))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialRoster(Roster):
    """A `Roster` whose people won a trial's lottery. It has no waiting list.

    Attributes:
        controls: Those who were drawn to go without, as rows of the ledger.
        design: The design for the whole term, sized to the cohort.
    """

    controls: tuple[LedgerEntry, ...]
    design: TrialDesign

    @property
    def title(self) -> str:
        return f"{super().title}, with {len(self.controls):,} drawn as controls"

    def facts(self) -> Mapping[str, object]:
        facts = dict(super().facts())
        del facts["places decided by lottery"]
        in_all = sum(entry.in_control_arm for entry in self.ledger.entries)
        trial = {
            "controls so far": f"{in_all:,}, who go without help and are never listed",
            "benefit to keep": f"{self.design.problem.utility_share:.0%} of a plan's with no trial",
            "seed": facts.pop("seed for ties"),
        }
        words = {name: facts.pop(name) for name in ("warning", "note")}
        return facts | trial | words

    def fields(self) -> Mapping[str, object]:
        return {**super().fields(), "controls": len(self.controls)}


def check_trial_options(
    trial: OverTimeTrial | None,
    step: int,
    ledger: object,
    caution: float | None,
) -> None:
    """Refuse those of `roster`'s options that cannot suit a trial."""
    if trial and caution:
        raise Refusal("a trial over time cannot honour 'caution'.")
    if trial and ledger is None and step > 1:
        raise InputError(
            "a trial needs its ledger, since only that says who the controls are. If this is the"
            " first roster of the term, give Ledger()."
        )


def in_control_clusters(panel: Panel, step: int, past: Ledger, cluster: str | None) -> list[str]:
    """The ids in clusters that a trial drew as controls, for a later roster that is no trial.

    Raises:
        InputError: If the ledger has clusters and their column is not named, or the reverse.
    """
    drawn = [entry for entry in past.enrolled if entry.cluster]
    if cluster is None:
        if drawn:
            raise InputError(
                "this term's lottery drew clusters, and those drawn as controls must go without."
                " Name their column as cluster again."
            )
        return []
    if not drawn:
        raise InputError("cluster is for a trial's lottery, and this instance is no trial.")
    controls = {entry.cluster for entry in drawn if entry.in_control_arm}
    codes, labels = panel.labels(cluster)
    is_control = np.array([label.casefold() in controls for label in labels])
    people = np.unique(panel.person[is_control[codes] & (panel.step <= step)])
    return [panel.ids[person] for person in people.tolist()]


def trial_roster(
    trial: OverTimeTrial,
    situation: Situation,
    past: Ledger,
    seed: int,
    cluster: str | None,
    notes: tuple[str, ...],
) -> TrialRoster:
    """Enrol and draw this step's people.

    Args:
        trial: The instance as it was written.
        situation: How the cohort stands, under the instance's `allocation`.
        past: The ledger before this run.
        seed: Of the lottery.
        cluster: The records' column of classes or households to draw whole, if any.
        notes: What the user should know about the past.
    """
    _check_clusters_alike(past, cluster)
    step, location, layer = situation.step, situation.location, situation.layer
    own = {"utility_share": trial.utility_share, "gamma": trial.gamma, "constraints": trial.rules}
    for_cohort = OverTimeTrial.of(situation.problem, efficacy=situation.problem.efficacy, **own)
    planner = TrialPlanner(for_cohort, situation.planner.scale, one_chance=cluster is not None)
    line, design = line_up(situation, seed), planner.design
    states = location.state[line] - layer.start
    clusters = _clusters_of(situation, line, cluster)

    drawn, obstacle = _NOBODY, None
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
            before = {e.cluster: (e.chance or 0.0, not e.in_control_arm) for e in past.enrolled}
            drawn = draw_clusters(plan, states, clusters, before, rng)
        treated = (
            situation.by_state(line[drawn.places[drawn.treated]]) + situation.treated[0, layer]
        )
        if plan.strained or plan.floors.unmet(treated).any():
            notes += (
                "a constraint cannot be met by those waiting, and is kept as nearly as can be",
            )

    entries = _entries(situation, design, line, drawn, clusters)
    listed = line[drawn.places[drawn.treated]]
    counts, after = situation.by_state(listed)[None], situation.treated.copy()
    after[:, layer] += counts
    spent_before = spent(situation.planner, situation.treated)
    return TrialRoster(
        situation=situation,
        decision=NewOffers(
            counts, obstacle, spent_before, spent(situation.planner, after) - spent_before
        ),
        listed=listed,
        offers=tuple(entry for entry in entries if not entry.in_control_arm),
        controls=tuple(entry for entry in entries if entry.in_control_arm),
        waiting_list=(),
        ledger=past.with_run(step, entries, seed=str(seed)),
        seed=seed,
        planned_for=float(trial.sizes.sum() * planner.scale),
        notes=notes,
        design=design,
    )


def _check_clusters_alike(past: Ledger, cluster: str | None) -> None:
    if not past.enrolled or any(entry.cluster for entry in past.enrolled) == (cluster is not None):
        return
    if cluster is None:
        raise InputError("this term's lottery draws clusters. Name their column as cluster again.")
    raise InputError("this term's lottery has drawn people one by one, so it can take no cluster.")


def _clusters_of(situation: Situation, line: Ints, cluster: str | None) -> list[str]:
    if cluster is None:
        return [""] * len(line)
    panel, rows = situation.panel, situation.location.row[line]
    codes, labels = panel.labels(cluster)
    clusters = [labels[code].casefold() for code in codes[rows]]  # the same at every run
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
    panel, location, lattice = situation.panel, situation.location, situation.problem.lattice
    people = line[drawn.places]
    states, scores = location.state[people], location.score[people]
    by_state = design.problem.decision.outcomes.failure[states]
    columns: dict[str, Any] = {
        "risk": lattice.risk[states],
        "benefit": lattice.gain[states],
        "chance": drawn.chances,
        "prediction": np.where(
            scores != 0, 1 / (1 + np.exp(-scores)), by_state
        ),  # a score is finer
    }
    columns = {name: column.tolist() for name, column in columns.items()}
    groups, places = panel.groups if panel.grouped else ("",), drawn.treated.cumsum().tolist()
    entries = []
    for at, (person, signs) in enumerate(zip(people, location.reasons(people), strict=True)):
        won = bool(drawn.treated[at])
        outcome = "won" if won else "lost"
        entry = LedgerEntry(
            OFFERED if won else CONTROL,
            situation.step,
            id=panel.ids[person],
            group=groups[panel.group[person]],
            place=places[at] if won else None,
            reason=f"{signs}; {outcome} the trial's lottery at a chance of {drawn.chances[at]:.0%}",
            lottery=True,
            cluster=clusters[drawn.places[at]],
            **{name: column[at] for name, column in columns.items()},
        )
        entries.append(entry)
    return entries
