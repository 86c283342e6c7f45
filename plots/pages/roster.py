"""The page for `roster`: how many have a place, how they were chosen, and what is left."""

from collections import Counter

import numpy as np

from ...fieldwork.rosters.report import Roster
from ...models.ledger.entry import CONTROL, CROSSOVER, DECLINED, INELIGIBLE, UNREACHABLE
from ..canvas import BLUE, ORANGE
from . import charts, privacy
from .page import Block, Bullets, Cells, Chart, Page, page_of
from .rules import describe_rules
from .words import amount, count, people, percent, sentence


@page_of.register
def _roster(result: Roster) -> Page:
    listed, waiting = len(result.listed), int(result.situation.candidates.sum())
    rules = describe_rules(result.problem.rules, result.situation.planner.scale)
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
        warnings=[blocked, sentence(result.warning or "")],
    )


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
        " help now is expected to do the most good for its cost. Part of the budget may be kept for"
        " people whose risk will only show later. Staff have the reason for each name on the list.",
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
    others = {
        "Declined": statuses[DECLINED],
        "Could not be reached": statuses[UNREACHABLE],
        "Not eligible": statuses[INELIGIBLE],
        "Drawn as controls, who get no place": statuses[CONTROL] + statuses[CROSSOVER],
        "On the waiting list": len(result.waiting_list),
        "Left out, with no record at this step": result.unseen,
    }
    others = {name: number for name, number in others.items() if number}
    table = Cells({"Others": list(others), "People": list(map(count, others.values()))})
    return [Chart(figure, "Places at each step."), table if others else None]


def _by_group(result: Roster) -> list[Block]:
    situation, panel = result.situation, result.situation.panel
    placed = situation.history.treated_at <= result.step
    placed[result.listed] = True
    names, (sizes, places) = privacy.merge_small_groups(
        panel.groups,
        np.bincount(panel.group, situation.entered),
        np.bincount(panel.group, placed),
    )
    if len(names) < 2:
        return []
    columns = {
        "Group": names,
        "People": list(map(privacy.rounded, sizes)),
        "Given a place so far": list(map(privacy.part_of, places, sizes)),
    }
    return [Cells(columns), privacy.NOTE]


def _assumptions(result: Roster) -> list[str | None]:
    return [
        "This cohort behaves like the people whom the model describes. A risk is an average over"
        " people with similar records, and no verdict on any one of them.",
        "The help works as well as the plan assumes. Only a trial can show that it does.",
        "Everyone listed takes up their place, unless the ledger says otherwise. A place that is"
        " given up goes to the next in line.",
    ]
