"""The page for `backtest`: whom each way of choosing would have reached in a past cohort."""

from ...base.report import records
from ...base.words import count, listed, people, percent
from ...fieldwork.backtesting.report import Backtest
from . import charts, privacy
from .page import Block, Bullets, Chart, Page, TextTable, page_of
from .rules import UNLIKE

_POLICIES = {
    "default": "This plan",
    "act_at_once": "The highest risks, all at the start",
    "top_each_step": "The highest risks at each step",
    "random": "A lottery at the start",
}


@page_of.register
def _backtest(result: Backtest) -> Page:
    budgets = sorted(result.timings)
    budget = budgets[len(budgets) // 2]  # the one that the page dwells on
    reached = _reached(result, "default", budget)
    low, high = result.interval("default", budget)
    return Page(
        "Whom would the programme have reached?",
        f"The plan was learned from past records and replayed on another {people(result.people)},"
        f" of whom {count(result.failures)} failed. With places for {percent(budget)} of the"
        f" cohort, it would have reached {count(reached)} of those before they failed. In cohorts"
        f" like this one, expect {count(low)} to {count(high)} on average (a 95% interval).",
        {
            "People": count(result.people),
            "Failed": count(result.failures),
            f"Reached, with places for {percent(budget)}": count(reached),
        },
        {
            "Against other ways to choose": _rivals(result, budget),
            "With more or fewer places": _budgets(result, budgets),
            "Who is reached, by group": _by_group(result, budget),
            "Assumptions and limits": [Bullets(_limits(result))],
        },
        warnings=[UNLIKE if any("unlike" in warning for warning in result.warnings) else None],
    )


def _reached(result: Backtest, policy: str, budget: float) -> float:
    runs = (run for run in result.replays if (run.policy, run.budget) == (policy, budget))
    return float(next(runs).prevented.sum())


def _rivals(result: Backtest, budget: float) -> list[Block]:
    figure = charts.bars(
        list(_POLICIES.values()),
        [round(_reached(result, policy, budget)) for policy in _POLICIES],
        "people reached before they failed",
    )
    rivals = list(_POLICIES)[1:]
    leads = [result.lead(rival, budget) for rival in rivals]
    columns = {
        "Against": [_POLICIES[rival] for rival in rivals],
        "Extra people reached": [count(lead) for lead, _, _ in leads],
        "95% interval": [f"{count(low)} to {count(high)}" for _, low, high in leads],
        "This plan is": [
            "better" if low > 0 else "worse" if high < 0 else "not clearly different"
            for _, low, high in leads
        ],
    }
    caption = f"Each way has places for {percent(budget)} of the same people."
    return [Chart(figure, caption), TextTable(columns)]


def _budgets(result: Backtest, budgets: list[float]) -> list[Block]:
    if len(budgets) < 2:
        return []
    columns = {"Places for": list(map(percent, budgets))}
    for policy, name in _POLICIES.items():
        columns[name] = [count(_reached(result, policy, budget)) for budget in budgets]
    return ["The people reached before they failed, at each budget:", TextTable(columns)]


def _by_group(result: Backtest, budget: float) -> list[Block]:
    rows = records(result.by_group())
    rows = [row for row in rows if (row["policy"], row["budget"]) == ("default", budget)]
    tables: list[Block] = []
    for column in result.labels:
        own = [row for row in rows if row["column"] == column]
        names, (sizes, treated, failures, reached) = privacy.merge_small_groups(
            [row["group"] for row in own],
            *([row[key] for row in own] for key in ("people", "treated", "failures", "reached")),
        )
        failed = list(map(privacy.part_of, failures, sizes))
        columns = {
            f"By {column}": names,
            "People": list(map(privacy.rounded, sizes)),
            "Given a place": list(map(privacy.part_of, treated, sizes)),
            "Failed": failed,
            "Of those, reached": [
                whole if whole == privacy.HIDDEN else privacy.part_of(part, size)
                for part, size, whole in zip(reached, failures, failed, strict=True)
            ],
        }
        tables.append(TextTable(columns) if names else None)
    return [*tables, privacy.NOTE] if tables else []


def _limits(result: Backtest) -> list[str | None]:
    rules = f"Every way kept the programme's rules: {listed(result.constraints)}."
    left_early = f"Any failures of {people(result.censored)} whose records stop are not counted."
    return [
        "Reaching someone is not the same as helping them. Only a trial can show how many of these"
        " failures the help would prevent.",
        "Nobody in this cohort had the help, and every place would have been taken up.",
        "Each choice used only the records up to its own step.",
        rules if result.constraints else None,
        left_early if result.censored else None,
    ]
