"""The page for `fit`: what the model learned from past records, and how well it matches them."""

import numpy as np
from matplotlib.figure import Figure

from ...base.words import count, listed, people, percent
from ...fieldwork.fitting.report import Fit
from ...fieldwork.panel import NEVER
from ..canvas import BLUE
from . import charts, privacy
from .page import Block, Bullets, Chart, Page, TextTable, page_of
from .rules import TIMINGS

_MOST_COLUMNS = 12


@page_of.register
def _fit(result: Fit) -> Page:
    panel = result.panel
    failures = int((panel.failed & panel.untreated).sum())
    summary = (
        f"A model of risk was learned from the records of {people(result.people)} over"
        f" {result.last_step} steps, of whom {count(failures)} failed. It is used to decide whom to"
        " help, and when."
    )
    if result.auc[1] is not None:
        summary += (
            " Shown two people whom it had not seen, of whom one went on to fail, it gives that one"
            f" the higher risk {percent(result.auc[1])} of the time. Guessing would give 50%."
        )
    return Page(
        "What past records say about risk",
        summary,
        {
            "People": count(result.people),
            "Share who failed": percent(failures / result.people),
            "Steps": count(result.last_step),
        },
        {
            "What the model uses": _inputs(result),
            "Does it match the records?": [*_by_risk(result), *_by_step(result)],
            "When to act": _timing(result),
            "Assumptions and limits": [Bullets(_limits(result))],
        },
    )


def _inputs(result: Fit) -> list[Block]:
    also = f", and their {result.panel.names['group']}" if result.grouped else ""
    if result.model != "score":
        return [f"It uses each person's warnings so far{also}. It uses nothing else about them."]
    if result.own_score:
        return [
            f"It uses the office's own score, “{result.covariates[0]}”{also}, and turns it into a"
            " chance of failing. What goes into that score is not examined here."
        ]
    influence = result.influence()
    names, sizes = influence["column"][:_MOST_COLUMNS], np.asarray(influence["influence"])
    relative = 100 * sizes[:_MOST_COLUMNS] / (sizes.max() or 1)
    return [
        f"It uses these columns of a person's records{also}, and no others:"
        f" {listed(result.covariates)}. A risk at one step uses nothing that was recorded later.",
        Chart(
            charts.bars(list(names), relative, "influence, with the largest as 100"),
            "How far each column moves the risk. This shows what the model leans on, and not what"
            " causes failure.",
        ),
    ]


def _by_risk(result: Fit) -> list[Block]:
    """The share who failed in each tenth of the score."""
    if result.people < 10 * privacy.SMALLEST:
        return []
    table = result.calibration()
    figure = _comparison(table["tenth"], table["predicted"], table["observed"], "fail by the end")
    figure.axes[0].set(xlabel="tenths of the records, from the lowest risk", xticks=table["tenth"])
    caption = (
        "Each risk here comes from a model that had not seen that person. The closer the dots are"
        " to the line, the more its risks can be taken at face value."
    )
    return [Chart(figure, caption)]


def _by_step(result: Fit) -> list[Block]:
    """The failure rate at each step, over all groups together."""
    table = result.columns()
    steps, weights = np.asarray(table["step"]), np.asarray(table["people"])
    present = np.bincount(steps, weights)
    shown = np.flatnonzero(present >= privacy.SMALLEST)
    if not len(shown):
        return []
    fitted, observed = (
        np.bincount(steps, weights * np.asarray(table[name]))[shown] / present[shown]
        for name in ("failure_fitted", "failure_observed")
    )
    figure = _comparison(shown, fitted, observed, "fail at the step")
    charts.by_step(figure.axes[0])
    caption = (
        "Of the people present at each step, the share who fail before the next. These are the"
        " records that the model was learned from."
    )
    return [Chart(figure, caption)]


def _comparison(places: object, predicted: object, observed: object, event: str) -> Figure:
    figure, (ax,) = charts.blank(2.8)
    ax.plot(places, predicted, color=BLUE, linewidth=2, label="the model")
    ax.plot(places, observed, "o", color="black", label="what happened")
    ax.set(ylabel=f"share who {event}", ylim=(0, 1.12 * ax.dataLim.y1 or 1))
    charts.as_percent(ax.yaxis)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure


def _timing(result: Fit) -> list[Block]:
    if not (timing := result.timing) or not timing.reached:
        return []
    columns = {
        "Timing": [TIMINGS[rule] + " (chosen)" * (rule == timing.rule) for rule in timing.reached],
        "Reached before failing": list(map(count, timing.reached.values())),
    }
    return [
        "Waiting shows who is really at risk, but some fail meanwhile. These ways to use places for"
        f" {percent(timing.budget)} of the people were tried on people whom the model had not seen."
        " Planning afresh is kept unless a simpler way does clearly better.",
        TextTable(columns),
    ]


def _limits(result: Fit) -> list[str | None]:
    helped = int((result.panel.treated_at < NEVER).sum())
    return [
        "The next cohort will behave like these people. Each roster checks that, and says if not.",
        "A risk is an average over people with similar records, and no verdict on any one of them.",
        "The records show who is at risk. They do not show whether help works.",
        "People whose records stop early are taken to be like others with the same records.",
        f"The {people(helped)} who had help count only up to that step." if helped else None,
        "A column can stand in for a trait that it does not name. A backtest shows who is reached,"
        " group by group.",
    ]
