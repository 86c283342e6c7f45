"""The page for `fit`: what the model learned from past records, and how well it matches them."""

import numpy as np

from ...fieldwork.fitting.report import Fit
from ..canvas import BLUE
from . import charts, privacy
from .page import Block, Bullets, Chart, Page, page_of
from .words import count, people, percent


@page_of.register
def _fit(result: Fit) -> Page:
    table = result.columns()
    steps, present = np.asarray(table["step"]), np.asarray(table["people"])
    failures = float(present @ np.asarray(table["failure_observed"]))
    return Page(
        "What past records say about risk",
        f"A model of risk was learned from the records of {people(result.people)} over"
        f" {result.last_step} steps, of whom {count(failures)} failed. It is used to decide whom to"
        " help, and when.",
        {
            "People": count(result.people),
            "Failed": percent(failures / result.people),
            "Steps": count(steps.max()),
        },
        {
            "What the model uses": [
                "It uses each person's warnings so far, and nothing else about them. Several kinds"
                " of model were compared on people whom they had not seen."
            ],
            "Does it match the records?": _match(result),
            "Assumptions and limits": [
                Bullets(
                    [
                        "The next cohort will behave like these people.",
                        "A risk is an average over people with similar records, and no verdict on"
                        " any one of them.",
                        "The records show who is at risk. They do not show whether help works.",
                        "People whose records stop early are taken to be like those who stayed.",
                    ]
                )
            ],
        },
    )


def _match(result: Fit) -> list[Block]:
    """The failure rate at each step, over all groups together."""
    table = result.columns()
    steps, weights = np.asarray(table["step"]), np.asarray(table["people"])
    present = np.bincount(steps, weights)
    shown = np.flatnonzero(present >= privacy.SMALLEST)
    if not len(shown):
        return []
    observed, fitted = (
        np.bincount(steps, weights * np.asarray(table[name]))[shown] / present[shown]
        for name in ("failure_observed", "failure_fitted")
    )
    figure, (ax,) = charts.blank()
    ax.plot(shown, fitted, color=BLUE, linewidth=2, label="the model")
    ax.plot(shown, observed, "o", color="black", label="what happened")
    ax.set(ylabel="share who fail", ylim=(0, 1.15 * max(observed.max(), fitted.max())))
    charts.by_step(ax)
    charts.as_percent(ax.yaxis)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return [
        Chart(figure, "Of the people present at each step, the share who fail before the next.")
    ]
