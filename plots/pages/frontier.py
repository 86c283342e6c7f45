"""The page for `frontier`: what it costs in help to learn whether the help works."""

from matplotlib.figure import Figure

from ...base.words import amount, count, people, percent, sentence
from ...studies.tradeoff.report import BEST_FOR_SAMPLE, NINETY, UNIFORM, Frontier, FrontierPoint
from ..canvas import BLUE, GREEN, ORANGE
from . import charts
from .page import Bullets, Chart, Page, TextTable, page_of

_TITLE = "Helping those most in need, and learning whether it works"
_DESIGNS = {
    UNIFORM: ("The same chance for everyone", "s", GREEN),
    NINETY: ("Keeping 90% of the benefit", "o", ORANGE),
    BEST_FOR_SAMPLE: ("The best for the people available", "*", "black"),
}


@page_of.register
def _frontier(study: Frontier) -> Page:
    if not study.points:
        return Page(_TITLE, "No lottery was found that keeps all of the rules.", {}, {})
    marks = {name: p for name, p in study.marks.items() if name in _DESIGNS and p.sample_size}
    test = study.analysis
    clusters = (
        f"People are drawn together by {study.cluster}. Outcomes within one are taken to have a"
        f" correlation of {amount(study.icc or 0)}, and the people needed allow for that."
    )
    return Page(
        _TITLE,
        "Giving every place to those most in need does the most good now, but leaves nobody like"
        " them to compare with. A lottery that favours them keeps most of that good, and can show"
        f" whether the programme works. {_finding(marks)}",
        {f"People needed: {_DESIGNS[n][0].lower()}": _needed(p) for n, p in marks.items()},
        {
            "The trade-off": [
                Chart(
                    _curve(study, marks),
                    "Each point of the line is the lottery that needs the fewest people for that"
                    " much benefit.",
                ),
                _table(study, marks),
                "The benefit is the need that is reached, as a share of what giving every place to"
                " those most in need would reach.",
            ],
            "Who goes without": [
                "Under any lottery here, some people in high need get no place, and some in lower"
                " need get one. The number of places stays within the same budget. The benefit"
                " given up is the price of knowing whether the programme works."
            ],
            "Assumptions": [
                Bullets(
                    [
                        f"The true effect is {amount(study.effect or 0)}, in its own units."
                        " An effect half as large would take about four times as many people.",
                        f"With the people shown, the trial has a chance of {percent(test.power)} of"
                        " detecting that effect, and a chance of"
                        f" {percent(test.significance)} of reporting one where there is none.",
                        "The score that measures need is right on average, and the outcome varies"
                        " no more than was stated.",
                        clusters if study.cluster else None,
                        "Everyone's outcome is recorded, and one person's place does not affect"
                        " another's outcome.",
                        "The same chance for everyone is shown for comparison. It ignores any rules"
                        " that the other lotteries keep.",
                    ]
                )
            ],
        },
        warnings=[sentence(study.message)],
    )


def _finding(marks: dict[str, FrontierPoint]) -> str:
    if UNIFORM not in marks or NINETY not in marks:
        return ""
    return (
        f"Keeping 90% of the benefit takes {people(marks[NINETY].sample_size or 0)}. An equal"
        f" lottery takes {_needed(marks[UNIFORM])}, and keeps {_benefit(marks[UNIFORM])}."
    )


def _needed(point: FrontierPoint) -> str:
    clusters = f" in {count(point.clusters)} clusters" if point.clusters else ""
    return count(point.sample_size or 0) + clusters


def _height(point: FrontierPoint) -> float:
    return point.utility if point.utility_share is None else point.utility_share


def _benefit(point: FrontierPoint) -> str:
    return amount(point.utility) if point.utility_share is None else percent(point.utility_share)


def _curve(study: Frontier, marks: dict[str, FrontierPoint]) -> Figure:
    figure, (ax,) = charts.blank(3.6)
    curve = [point for point in study.points if point.sample_size]
    ax.plot([p.sample_size for p in curve], list(map(_height, curve)), color=BLUE, linewidth=2)
    for name, point in marks.items():
        label, marker, colour = _DESIGNS[name]
        ax.plot(point.sample_size, _height(point), marker, color=colour, markersize=9, label=label)
    ax.set(xlabel="people needed in the trial", ylabel="benefit kept")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if study.points[0].utility_share is not None:
        charts.as_percent(ax.yaxis)
    if marks:
        ax.legend(frameon=False, loc="lower right")
    return figure


def _table(study: Frontier, marks: dict[str, FrontierPoint]) -> TextTable:
    points = list(marks.values())
    smallest = f"Smallest effect that {people(study.people or 0)} can show"
    return TextTable(
        {
            "Lottery": [_DESIGNS[name][0] for name in marks],
            "Benefit kept": list(map(_benefit, points)),
            "People needed": list(map(_needed, points)),
            smallest: [amount(point.detectable_effect or 0) for point in points],
        }
    )
