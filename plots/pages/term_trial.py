"""The pages for a trial over time: its frontier, each step's roster, and its estimate."""

import math
from dataclasses import replace

from ...base.words import amount, count, people, percent, sentence
from ...fieldwork.estimation.report import Estimate, TermEstimate
from ...fieldwork.rosters.report import Roster, TrialRoster
from ...studies.tradeoff.report import OWN, FrontierPoint, TrialFrontier
from ..over_time_trial import draw_people_needed
from . import charts
from .page import Block, Bullets, Chart, Page, TextTable, page_of

_TITLE = "Helping people through the term, and learning whether it works"


@page_of.register
def _frontier(study: TrialFrontier) -> Page:
    if not study.points:
        return Page(_TITLE, "No lottery was found.", {}, {}, [sentence(study.message)])
    figure, (ax,) = charts.blank(3.6)
    draw_people_needed(study, ax)
    own, test, marks = study.marks.get(OWN), study.analysis, study.marks.values()
    table = {
        "Design": [name.capitalize() for name in study.marks],
        "Benefit kept": [percent(point.utility_share or 0) for point in marks],
        "Go without, of the cohort": [percent(point.control_share or 0) for point in marks],
        "People needed": list(map(_needed, marks)),
    }
    assumptions = [
        "The help works as well as the plan assumes. If it works half as well, about four times as"
        " many people are needed.",
        f"With the people shown, the trial has a chance of {percent(test.power)} of detecting that"
        f" effect, and a chance of {percent(test.significance)} of reporting one where there is"
        " none.",
        "The budget grows with the cohort, and each term's cohort is like the last.",
        f"People are drawn in clusters of {amount(study.cluster_size)}, whose outcomes have a"
        f" correlation of {amount(study.icc or 0)}."
        if study.cluster_size
        else None,
        "Everyone's outcome is recorded, and one person's place does not affect another's outcome.",
    ]
    return Page(
        _TITLE,
        "When someone is chosen for help, a lottery decides whether they get it. Comparing the two"
        f" sides shows whether the help works. {study.verdict}",
        {"Benefit kept": percent(own.utility_share or 0), "People needed": _needed(own)}
        if own
        else {},
        {
            "The trade-off": [
                Chart(figure, "Keeping more of the benefit leaves fewer people to compare with."),
                TextTable(table),
            ],
            "Who goes without": [_who_goes_without(own, study.people)],
            "Assumptions": [Bullets(assumptions)],
        },
        warnings=[sentence(study.message)],
    )


@page_of.register
def _roster(result: TrialRoster) -> Page:
    page, share = page_of.dispatch(Roster)(result), result.design.problem.utility_share
    method: list[Block] = [
        "Each person's risk is estimated from their records so far, and those for whom help is"
        " expected to do the most good enter a lottery, once. Each one's chance is fixed before"
        " the draw, and recorded.",
        f"At this step the lottery gave {people(len(result.offers))} a place, and drew"
        f" {count(len(result.controls))} as controls. A control goes without this help for the"
        " whole term, even if their risk rises. That is how the trial can show whether it works.",
        f"The trial is designed to keep {percent(share)} of the benefit that the same budget would"
        " bring with no trial.",
    ]
    assumptions = [
        "This cohort behaves like the people whom the model describes. If not, the trial's"
        " estimate still holds, but its precision and its cost may differ from the plan's.",
        "A place that is given up goes back to the budget for later steps.",
    ]
    own: dict[str, list[Block]] = {
        "How people were chosen": method,
        "Assumptions": [Bullets(assumptions)],
    }
    return replace(page, sections={**page.sections, **own})


@page_of.register
def _estimate(result: TermEstimate) -> Page:
    page = page_of.dispatch(Estimate)(result)
    scope = (
        "The figures are for the people who were offered a place, and say nothing of those at"
        " lower risk who never entered the lottery."
    )
    if not (result.prevented_interval and result.efficacy_interval):
        return replace(page, summary=f"{page.summary} {scope}")
    fewest, most = result.prevented_interval
    prevented = result.prevented or 0
    findings: list[Block] = [
        f"Among the {people(result.treated)} offered a place, there were an estimated"
        f" {count(abs(prevented))} {'fewer' if prevented >= 0 else 'more'} failures than there"
        f" would have been. The interval for the number prevented is {count(fewest)} to"
        f" {count(most)}."
    ]
    if prevented > 0 and math.isfinite(result.efficacy_interval[0]):
        least, highest = (percent(end).replace("-", "−") for end in result.efficacy_interval)
        findings.append(
            f"That is {percent(result.efficacy or 0)} of the failures that they would have had,"
            f" with an interval from {least} to {highest}."
        )
    return replace(
        page,
        headlines={**page.headlines, "Failures prevented": count(result.prevented or 0)},
        sections={"Failures prevented": [*findings, scope], **page.sections},
    )


def _needed(point: FrontierPoint) -> str:
    return count(point.sample_size) if point.sample_size else "no number"


def _who_goes_without(own: FrontierPoint | None, cohort: int | None) -> str:
    words = (
        "Those who lose the lottery are the controls. They are at high risk, and go without this"
        " help for the whole term. Their places go to people at lower risk, if to anyone."
    )
    if own is None:
        return words
    if not cohort:
        return f"{words} That gives up {percent(1 - (own.utility_share or 0))} of the benefit."
    return (
        f"{words} In a cohort of {count(cohort)} there are about"
        f" {count(own.go_without or 0)} of them, and {percent(1 - (own.utility_share or 0))} of the"
        " benefit is given up."
    )
