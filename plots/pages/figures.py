"""What the template shows that a report does not hold as it stands."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator

from ...base.arrays import Floats
from ...fieldwork import Backtest, Estimate, Fit, Roster, Subgroup
from ...fieldwork.ledger.entry import DECLINED, INELIGIBLE, UNREACHABLE
from ...fieldwork.locating import group_numbers
from ...fieldwork.panel import NEVER
from ...fieldwork.replanning.loosened import Loosened
from ...studies.tradeoff.report import Frontier
from . import privacy
from .rules import describe_rules

_MOST_TICKS = 5  # so that their labels fit on a phone
_MOST_COLUMNS = 12


class Axis:
    """A scale that covers some `values`. Calling it gives a value's place, in percent."""

    def __init__(self, values: Sequence[float], log: bool = False, whole: bool = False) -> None:
        low, high = min(values), max(values)
        self._scale: Any = np.log if log else float
        if log:
            self._ends = low / 1.2, high * 1.2
            locator = LogLocator(subs=(1, 2, 5) if high < 40 * low else (1,), numticks=20)
            ticks = [t for t in locator.tick_values(low, high) if low / 1.2 <= t <= high * 1.2]
            self.ticks = ticks[:: len(ticks) // (_MOST_TICKS + 1) + 1] or [low]
        else:
            even = MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 5, 10], integer=whole)
            self.ticks = list(even.tick_values(low, high if high > low else low + 1))
            self._ends = self.ticks[0], self.ticks[-1]
            if whole:  # steps start at 1, and end where they end
                self._ends = low - 0.5, high + 0.5
                self.ticks = [tick for tick in self.ticks if low <= tick <= high]

    def __call__(self, value: float) -> float:
        low, high = map(self._scale, self._ends)
        return round(float(100 * (self._scale(value) - low) / (high - low)), 2)


def frontier_curves(study: Frontier) -> dict[str, list[tuple[float, float]]]:
    """Each family of designs, as the benefit kept and the people needed."""
    curves = {"the best lotteries": study.points, **study.rivals}
    return {
        name: [(p.utility_share or p.utility, p.sample_size) for p in curve if p.sample_size]
        for name, curve in curves.items()
    }


def large_subgroups(result: Estimate) -> dict[str, Subgroup]:
    """The largest subgroups that have enough people in each arm, in their own order."""
    groups = result.subgroups
    safe = [name for name, group in groups.items() if privacy.can_show(group.treated, group.people)]
    largest = sorted(safe, key=lambda name: -groups[name].people)[: privacy.MOST_ROWS]
    return {name: groups[name] for name in safe if name in largest}


def failures_by_step(result: Fit) -> list[list[tuple[int, float]]]:
    """The fitted and the observed rate over all groups, at each step with enough people."""
    table = result.columns()
    steps, weights = np.asarray(table["step"]), np.asarray(table["people"])
    present = np.bincount(steps, weights)
    shown = np.flatnonzero(present >= privacy.SMALLEST)
    rates = (
        np.bincount(steps, weights * np.nan_to_num(table[name]))[shown] / present[shown]
        for name in ("failure_fitted", "failure_observed")
    )
    return [list(zip(shown.tolist(), each.tolist(), strict=True)) for each in rates]


def relative_influence(result: Fit) -> dict[str, float]:
    """How far the score's strongest columns move it, with the first as 100."""
    table = result.influence()
    relative = 100 * np.asarray(table["influence"]) / (max(table["influence"]) or 1)
    return dict(zip(table["column"][:_MOST_COLUMNS], relative.tolist(), strict=False))


def helped(result: Fit) -> int:
    """How many people in the records had the help."""
    return int((result.panel.treated_at < NEVER).sum())


def reached(result: Backtest, policies: Iterable[str], budget: float) -> list[float]:
    """The failures that each of some policies reached."""
    return [result.reached(policy, budget) for policy in policies]


def reach_by_group(result: Backtest) -> list[list[list[str]]]:
    """Who has a place, fails and is reached under the plan, by each column that was asked for."""
    wanted = "default", result.middle_budget
    run = next(run for run in result.replays if (run.policy, run.budget) == wanted)
    failed = result.outcomes.failed.astype(float)
    counts = {
        "Given a place": (run.chance, "People"),
        "Failed": (failed, "People"),
        "Of those, reached": (run.chance * failed, "Failed"),
    }
    return privacy.tables_by_group({f"By {c}": by for c, by in result.labels.items()}, counts)


def places_by_group(result: Roster) -> list[list[list[str]]]:
    """Who has had a place, by group and by each label that the model's groups carry."""
    situation, panel, groups = result.situation, result.situation.panel, result.problem.groups
    entered, numbers = situation.entered, group_numbers(result.problem, panel)
    placed: Floats = (situation.history.treated_at <= result.step).astype(float)
    placed[result.listed] = 1
    groupings: dict[str, privacy.Grouping] = {"Group": (panel.group[entered], panel.groups)}
    for label in dict.fromkeys(label for group in groups for label in group.labels):
        values, codes = np.unique([g.labels.get(label, "") for g in groups], return_inverse=True)
        groupings[f"By {label}"] = codes[numbers[entered]], values.tolist()
    return privacy.tables_by_group(groupings, {"Given a place so far": (placed[entered], "People")})


def places_by_step(result: Roster) -> dict[str, int]:
    """How many have had a place at each step so far, with the latest first."""
    treated = Counter(entry.step for entry in result.ledger.entries if entry.had_treatment)
    return {f"Step {step}": treated[step] for step in range(result.step, 0, -1)}


def term_so_far(result: Roster) -> list[tuple[str, int]]:
    """Counts from the ledger, for the whole cohort."""
    entries = result.ledger.entries
    statuses = Counter(entry.status for entry in entries)
    kinds = Counter(entry.treatment for entry in entries if entry.had_treatment and entry.treatment)
    counts = {
        **{f"Given {name}": number for name, number in kinds.items()},
        "Declined": statuses[DECLINED],
        "Could not be reached": statuses[UNREACHABLE],
        "Not eligible": statuses[INELIGIBLE],
        "Drawn as controls, who get no place": sum(entry.in_control_arm for entry in entries),
        "On the waiting list": len(result.waiting_list),
        "Left out, with no record at this step": result.unseen,
    }
    return [(name, number) for name, number in counts.items() if number]


def chances_of_failing(result: Roster) -> tuple[float, float] | None:
    """The mean chance of failing before the next step, among those listed and those passed over."""
    situation = result.situation
    passed_over = np.setdiff1d(np.flatnonzero(situation.candidates), result.listed)
    if min(len(result.listed), len(passed_over)) < privacy.SMALLEST:
        return None
    chance = situation.problem.lattice.risk[situation.location.state]
    return float(chance[result.listed].mean()), float(chance[passed_over].mean())


def rules_in_words(result: Roster) -> list[str]:
    """A sentence for each constraint, which names no group of a few people."""
    situation, groups = result.situation, result.problem.all_groups
    numbers = group_numbers(result.problem, situation.panel)[situation.entered]
    sizes: Counter[str] = Counter()
    for group, size in zip(groups, np.bincount(numbers, minlength=len(groups)), strict=True):
        sizes.update(dict.fromkeys((group.name, *group.labels.values()), size))
    small = {name for name, size in sizes.items() if size < privacy.SMALLEST}
    as_written = [r.rule if isinstance(r, Loosened) else r for r in result.problem.rules]
    return describe_rules(as_written, situation.planner.scale, small)
