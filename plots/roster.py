"""The view of a roster."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..base.report import printable, records
from ..fieldwork.rosters.report import Roster
from .canvas import BLUE, GREY, ORANGE, draw, panels

_MOST_LABELS = 25


@draw.register
def _roster(result: Roster, figure: Figure) -> None:
    """Who is waiting in each state, who of them is listed, and what a treatment there is worth."""
    table = result.by_state()
    people, benefit = panels(figure, 1, 2)
    places = np.arange(len(table["waiting"]))
    people.barh(places, table["waiting"], color=GREY, alpha=0.35, label="waiting")
    people.barh(places, table["listed"], color=BLUE, label="listed")
    benefit.barh(places, table["benefit"], color=ORANGE)
    shown = slice(None, None, len(places) // _MOST_LABELS + 1)
    people.set_yticks(places[shown], [_in_words(state) for state in records(table)[shown]])
    people.set(xlabel="people")
    people.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    benefit.set(xlabel="benefit of one treatment now", yticks=[])
    for ax in (people, benefit):
        ax.set_ylim(max(len(places), 1) - 0.5, -0.5)
    people.legend(frameon=False)
    figure.suptitle(result.title)


def _in_words(state: dict[str, object]) -> str:
    """A row of `Roster.by_state`, such as "law, 2 warnings, warned now"."""
    words = [state.get("group"), state.get("state")]
    if (warnings := state.get("warnings")) is not None:
        words.append(f"{warnings} {'warning' if warnings == 1 else 'warnings'}")
    if state.get("latest"):
        words.append("warned now")
    if state.get("entry") not in (None, 1):
        words.append(f"entered at step {state['entry']}")
    return printable(", ".join(str(word) for word in words if word))
