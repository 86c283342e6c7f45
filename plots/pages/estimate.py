"""The page for `estimate`: whether the programme worked, and how sure that is."""

import math

from ...base.words import count, listed, people, percent, span, to_precision
from ...fieldwork.estimation.report import Estimate, Interval
from . import charts, privacy
from .page import Block, Bullets, Chart, Page, TextTable, page_of

_MOST_SUBGROUPS = 20


@page_of.register
def _estimate(result: Estimate) -> Page:
    level = percent(result.confidence)
    error, interval = result.standard_error, span(result.interval, result.standard_error)
    direction = "raised" if result.effect > 0 else "lowered"
    return Page(
        "Did the programme work?",
        f"The best estimate is that the offer of a place {direction} “{result.outcome}” by"
        f" {to_precision(abs(result.effect), error)} on average. The {level} interval runs from"
        f" {interval}. {verdict(result.interval)}",
        {
            f"Effect on {result.outcome}": to_precision(result.effect, error),
            f"{level} interval": interval,
            "People in the lottery": count(result.people),
        },
        {
            "The effect": _effect(result),
            "Those who took up the offer": _take_up(result),
            f"By {result.subgroup_column}": _subgroups(result),
            "How it was measured": _method(result),
            "Assumptions and limits": [Bullets(_limits(result))],
        },
    )


def verdict(interval: Interval) -> str:
    """What an effect's interval settles."""
    if interval[0] <= 0 <= interval[1]:
        return "That includes no effect at all, so the trial does not settle whether it works."
    return "That excludes zero, so chance alone is an unlikely explanation."


def _effect(result: Estimate) -> list[Block]:
    shown = {f"{result.subgroup_column}: {name}": result.subgroups[name] for name in _shown(result)}
    figure = charts.intervals(
        ["Everyone", *shown],
        [result.effect, *(group.effect for group in shown.values())],
        [result.interval, *(group.interval for group in shown.values())],
        f"change in {result.outcome}",
    )
    caption = (
        f"A dot is an estimate, and its bar the {percent(result.confidence)} interval. The dashed"
        " line is no effect."
    )
    treated, untreated = (
        to_precision(mean, result.standard_error)
        for mean in (result.mean_treated, result.mean_untreated)
    )
    means = (
        f"The average of “{result.outcome}” is estimated at {treated} with the"
        f" offer, and {untreated} without it."
    )
    return [
        Chart(figure, caption),
        means if privacy.can_show(result.treated, result.people) else None,
    ]


def _take_up(result: Estimate) -> list[Block]:
    if not (found := result.take_up):
        return []
    rates = (
        f"The programme reached {percent(found.rate_if_offered)} of those offered a place, and"
        f" {percent(found.rate_if_not)} of the others."
    )
    if math.isinf(found.interval[0]):
        return [f"{rates} That differs too little to show its effect on those who took part."]
    return [
        f"{rates} For those who took part because of the offer, the effect is estimated at"
        f" {to_precision(found.effect, found.standard_error)}, with an interval from"
        f" {span(found.interval, found.standard_error)}. This assumes that"
        " an offer does nothing for someone who turns it down."
    ]


def _shown(result: Estimate) -> list[str]:
    """The largest subgroups that have enough people in each arm, in their own order."""
    groups = result.subgroups
    safe = [name for name, group in groups.items() if privacy.can_show(group.treated, group.people)]
    largest = sorted(safe, key=lambda name: -groups[name].people)[:_MOST_SUBGROUPS]
    return [name for name in safe if name in largest]


def _subgroups(result: Estimate) -> list[Block]:
    if result.subgroup_p_value is None:
        return []
    if math.isnan(result.subgroup_p_value):
        finding = "There are too few people to test whether the effect differs by group."
    elif result.subgroup_p_value < 1 - result.confidence:
        finding = "The effect differs between these groups by more than chance would explain."
    else:
        finding = "The differences between these groups are no more than chance could explain."
    groups = [result.subgroups[name] for name in _shown(result)]
    columns = {
        "Group": _shown(result),
        "People": [privacy.rounded(group.people) for group in groups],
        "Effect": [to_precision(group.effect, group.standard_error) for group in groups],
        "Interval": [span(group.interval, group.standard_error) for group in groups],
    }
    note = f"Sizes are rounded to the nearest {privacy.ROUNDING}."
    if len(groups) < len(result.subgroups):
        note = (
            "The smallest groups are not shown, nor any with fewer than"
            f" {privacy.SMALLEST} people on one side of the lottery."
        )
    return [finding, TextTable(columns) if groups else None, note]


def _method(result: Estimate) -> list[Block]:
    words = (
        f"A lottery offered a place to {count(result.treated)} of {people(result.people)}. They are"
        " compared with the rest, allowing for each person's chance in the draw."
    )
    if result.clusters:
        words += (
            f" People were drawn together by {result.cluster}, in {count(result.clusters)}"
            " clusters, and the interval allows for that."
        )
    if result.covariates:
        words += f" The comparison is adjusted for {listed(result.covariates)}."
    return [words]


def _limits(result: Estimate) -> list[str | None]:
    left_out = result.never_treated + result.always_treated + result.below_min_probability
    missing = None
    if result.missing:
        missing = f"The outcome is missing for {people(result.missing)}, taken to be at random."
    if result.missing and result.missing_bounds:
        bounds = span(result.missing_bounds, result.standard_error)
        missing = f"{missing} If not, the effect could be anywhere from {bounds}."
    others = "people in other clusters" if result.clusters else "anyone else"
    return [
        "The main figure is the effect of being offered a place, whether or not it was taken up.",
        "It is an average. Some people may have gained more, and some less or nothing.",
        f"One person's place did not affect the outcome of {others}.",
        f"It says nothing of the {people(left_out)} whose place was hardly left to chance."
        if left_out
        else None,
        missing,
    ]
