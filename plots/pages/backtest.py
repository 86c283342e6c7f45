"""The page for `backtest`: whom each way of choosing would have reached in a past cohort."""

from ...fieldwork.backtesting.report import Backtest
from . import charts
from .page import Bullets, Cells, Chart, Page, page_of
from .words import count, people, percent

_POLICIES = {
    "default": "The recommended plan",
    "act_at_once": "The highest risks, all at the start",
    "top_each_step": "The highest risks at each step",
    "random": "A lottery at the start",
}


@page_of.register
def _backtest(result: Backtest) -> Page:
    budgets = sorted({run.budget for run in result.replays})
    reached = {(run.policy, run.budget): float(run.prevented.sum()) for run in result.replays}
    policies = [policy for policy in _POLICIES if policy in result.prevented]
    names, middle = [_POLICIES[policy] for policy in policies], budgets[len(budgets) // 2]
    return Page(
        "Whom would the programme have reached?",
        f"The plan was learned from one cohort and replayed on another, of {people(result.people)},"
        f" of whom {count(result.failures)} failed. With places for {percent(middle)} of them, it"
        f" would have reached {count(reached['default', middle])} of those in time.",
        {"People": count(result.people), "Failed": count(result.failures)},
        {
            "Against other ways to choose": [
                Chart(
                    charts.bars(names, [reached[p, middle] for p in policies], "people reached"),
                    f"People reached before they failed, with places for {percent(middle)}.",
                ),
                Cells(
                    {"Places for": [percent(budget) for budget in budgets]}
                    | {_POLICIES[p]: [count(reached[p, b]) for b in budgets] for p in policies}
                ),
            ],
            "Assumptions and limits": [
                Bullets(
                    [
                        "Reaching someone is not the same as helping them. Only a trial can show"
                        " how many of these failures the help would prevent.",
                        "Each choice used only the records up to its own step.",
                    ]
                )
            ],
        },
    )
