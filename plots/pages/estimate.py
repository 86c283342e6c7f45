"""The page for `estimate`: whether the programme worked, and how sure that is."""

from ...fieldwork.estimation.report import Estimate
from . import charts
from .page import Bullets, Chart, Page, page_of
from .privacy import SMALLEST
from .words import amount, count, listed, people, percent


@page_of.register
def _estimate(result: Estimate) -> Page:
    low, high = result.interval
    level, untreated = percent(result.confidence), result.people - result.treated
    direction = "raised" if result.effect > 0 else "lowered"
    verdict = (
        "That range includes no effect at all, so the trial does not settle whether it works."
        if low <= 0 <= high
        else "That range excludes zero, so chance alone is an unlikely explanation."
    )
    means = (
        f"The average of {result.outcome} is estimated at {amount(result.mean_treated)} with the"
        f" programme, and {amount(result.mean_untreated)} without it."
    )
    adjusted = f"The comparison is adjusted for {listed(result.covariates)}."
    return Page(
        "Did the programme work?",
        f"The best estimate is that the programme {direction} {result.outcome} by"
        f" {amount(abs(result.effect))} on average. The {level} interval runs from {amount(low)} to"
        f" {amount(high)}. {verdict}",
        {
            f"Effect on {result.outcome}": amount(result.effect),
            f"{level} interval": f"{amount(low)} to {amount(high)}",
            "People in the lottery": count(result.people),
        },
        {
            "The effect": [
                Chart(
                    charts.intervals(
                        ["Everyone in the lottery"],
                        [result.effect],
                        [result.interval],
                        f"change in {result.outcome}",
                    ),
                    f"The dot is the estimate, and the bar its {level} interval. The dashed line"
                    " is no effect.",
                ),
                means if min(result.treated, untreated) >= SMALLEST else None,
            ],
            "How it was measured": [
                f"A lottery gave a place to {count(result.treated)} of {people(result.people)}."
                " They are compared with the rest, allowing for each person's chance in the draw.",
                adjusted if result.covariates else None,
            ],
            "Assumptions and limits": [Bullets(_limits(result))],
        },
    )


def _limits(result: Estimate) -> list[str | None]:
    certain = result.never_treated + result.always_treated
    missing = None
    if result.missing:
        missing = f"The outcome is missing for {people(result.missing)}, taken to be at random."
    if result.missing and result.missing_bounds:
        low, high = map(amount, result.missing_bounds)
        missing = f"{missing} If it is not, the effect could be anywhere from {low} to {high}."
    return [
        "This is the effect of being offered a place, whether or not it was taken up.",
        "It is an average. Some people may have gained more, and some less or nothing.",
        "The lottery was followed, and one person's place did not affect another's outcome.",
        f"It says nothing of the {people(certain)} whom no lottery decided." if certain else None,
        missing,
    ]
