"""The page for `roster`: how many have a place, how they were chosen, and what is left."""

from collections import Counter

import numpy as np

from ...base.words import amount, count, people, percent
from ...fieldwork.ledger.entry import CONTROL, CROSSOVER, DECLINED, INELIGIBLE, UNREACHABLE
from ...fieldwork.locating import group_numbers
from ...fieldwork.rosters.report import Roster
from ..canvas import BLUE, ORANGE
from . import charts, privacy
from .page import Block, Bullets, Chart, Page, TextTable, page_of
from .rules import UNLIKE, describe_rules

_TIMING = {
    "replan": "Part of the budget may be kept for people whose risk will only show later.",
    "at-once": "The budget is used as early as the rules allow.",
    "evenly": "The budget is spread evenly over the steps.",
}


@page_of.register
def _roster(result: Roster) -> Page:
    listed, waiting = len(result.listed), int(result.situation.candidates.sum())
    rules = describe_rules(result.problem.rules, result.situation.planner.scale, _small(result))
    spent = result.spent_before + result.spent_now
    blocked = result.obstacle and "Nobody could be listed, since the rules cannot all be kept."
    return Page(
        f"Who is offered a place at step {result.step}",
        f"Of the {people(waiting)} who could be offered a place at this step,"
        f" {count(listed) if listed else 'none'} {'is' if listed < 2 else 'are'} on this list."
        f" With {count(result.treated_before)} before, that uses"
        f" {amount(spent)} of a budget of {amount(result.budget)}.",
        {
            "Listed now": count(listed),
            "Given a place before": count(result.treated_before),
            "Budget left": amount(result.budget_left),
            "People on record": count(result.people),
        },
        {
            "How people were chosen": _method(result),
            "The term so far": _term(result),
            "Places by group": _by_group(result),
            "Rules": [Bullets(["The budget is never passed. Nobody has two places.", *rules])],
            "Assumptions": [Bullets(_assumptions(result))],
        },
        warnings=[blocked, UNLIKE if result.warning else None],
    )


def _small(result: Roster) -> set[str]:
    """The names and labels of the model's groups that hold too few people to be named."""
    situation, groups = result.situation, result.problem.all_groups
    numbers = group_numbers(result.problem, situation.panel)[situation.entered]
    sizes: Counter[str] = Counter()
    for group, size in zip(groups, np.bincount(numbers, minlength=len(groups)), strict=True):
        sizes.update(dict.fromkeys((group.name, *group.labels.values()), size))
    return {name for name, size in sizes.items() if size < privacy.SMALLEST}


def _method(result: Roster) -> list[Block]:
    situation = result.situation
    by_lottery = sum(bool(offer.lottery) for offer in result.offers)
    lottery = (
        f"A lottery decided {count(by_lottery)} of the places, among people whom the records could"
        f" not tell apart. It can be repeated from its seed, {result.seed}."
        if by_lottery
        else "No place on this list was decided by lottery."
    )
    passed_over = np.setdiff1d(np.flatnonzero(situation.candidates), result.listed)
    contrast = None
    if min(len(result.listed), len(passed_over)) >= privacy.SMALLEST:
        risk = situation.problem.lattice.risk[situation.location.state]
        contrast = (
            f"Without help, those listed have on average a {percent(risk[result.listed].mean())}"
            f" chance of failing before the next step, against {percent(risk[passed_over].mean())}"
            " for the others."
        )
    return [
        "Each person's risk is estimated from their records so far. Places go to those for whom"
        f" help now is expected to do the most good for its cost. {_TIMING[result.problem.timing]}"
        " Staff have the reason for each name on the list.",
        contrast,
        lottery if result.offers else None,
    ]


def _term(result: Roster) -> list[Block]:
    entries, steps = result.ledger.entries, np.arange(1, result.step + 1)
    treated = Counter(entry.step for entry in entries if entry.had_treatment)
    now = len(result.listed) * (steps == result.step)
    before = np.array([treated[step] for step in steps.tolist()]) - now
    figure, (ax,) = charts.blank(2.6)
    ax.bar(steps, before, color=BLUE, label="given a place before")
    ax.bar(steps, now, bottom=before, color=ORANGE, label="on this list")
    ax.set(ylabel="people", xlim=(0.4, max(result.step, result.problem.horizon - 1) + 0.6))
    ax.set_ylim(0, 1.08 * max((before + now).max(), 1))
    charts.by_step(ax)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)

    statuses = Counter(entry.status for entry in entries)
    kinds = Counter(entry.treatment for entry in entries if entry.had_treatment and entry.treatment)
    others = {
        **{f"Given {name}": number for name, number in kinds.items()},
        "Declined": statuses[DECLINED],
        "Could not be reached": statuses[UNREACHABLE],
        "Not eligible": statuses[INELIGIBLE],
        "Drawn as controls, who get no place": statuses[CONTROL] + statuses[CROSSOVER],
        "On the waiting list": len(result.waiting_list),
        "Left out, with no record at this step": result.unseen,
    }
    others = {name: number for name, number in others.items() if number}
    table = TextTable({"So far": list(others), "People": list(map(count, others.values()))})
    return [Chart(figure, "Places at each step."), table if others else None]


def _by_group(result: Roster) -> list[Block]:
    """A table for the groups, and one for each label that the model's groups carry."""
    situation, panel, groups = result.situation, result.situation.panel, result.problem.groups
    placed = situation.history.treated_at <= result.step
    placed[result.listed] = True
    groupings = {"Group": np.array(panel.groups)[panel.group]}
    numbers = group_numbers(result.problem, panel)
    for label in dict.fromkeys(label for group in groups for label in group.labels):
        values = [group.labels.get(label, "(blank)") for group in groups]
        groupings[f"By {label}"] = np.array(values)[numbers]
    tables: list[Block] = []
    for heading, by_person in groupings.items():
        labels, codes = np.unique(by_person, return_inverse=True)
        names, (sizes, places) = privacy.merge_small_groups(
            labels.tolist(), np.bincount(codes, situation.entered), np.bincount(codes, placed)
        )
        columns = {
            heading: names,
            "People": list(map(privacy.rounded, sizes)),
            "Given a place so far": list(map(privacy.part_of, places, sizes)),
        }
        if len(names) > 1:
            tables.append(TextTable(columns))
    return [*tables, privacy.NOTE] if tables else []


def _assumptions(result: Roster) -> list[str | None]:
    return [
        "This cohort behaves like the people whom the model describes. A risk is an average over"
        " people with similar records, and no verdict on any one of them.",
        "The help works as well as the plan assumes. Only a trial can show that it does.",
        "Everyone listed takes up their place, unless the ledger says otherwise. A place that is"
        " given up goes to the next in line.",
    ]
