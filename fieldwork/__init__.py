"""From records to decisions about real people, and back to estimated effects."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers
    from .assignment.assign import assign
    from .assignment.draw import Draw
    from .assignment.lottery import lottery
    from .assignment.odds import Unsolved
    from .assignment.options import TableBudget
    from .assignment.report import Assignment
    from .backtesting.backtest import backtest
    from .backtesting.report import Backtest
    from .estimation.estimate import estimate
    from .estimation.options import AnalysisPlan, TrialLayout
    from .estimation.report import Effect, Estimate, Subgroup, TakeUp, TermEstimate
    from .fitting.fit import fit
    from .fitting.report import Fit
    from .ledger import Ledger
    from .panel import Panel
    from .policy import Application, apply_policy
    from .rosters.report import Roster, TrialRoster
    from .rosters.roster import roster
    from .simulation.report import Simulation
    from .simulation.simulate import simulate

__all__ = [
    "AnalysisPlan",
    "Application",
    "Assignment",
    "Backtest",
    "Draw",
    "Effect",
    "Estimate",
    "Fit",
    "Ledger",
    "Panel",
    "Roster",
    "Simulation",
    "Subgroup",
    "TableBudget",
    "TakeUp",
    "TermEstimate",
    "TrialLayout",
    "TrialRoster",
    "Unsolved",
    "apply_policy",
    "assign",
    "backtest",
    "estimate",
    "fit",
    "lottery",
    "roster",
    "simulate",
]

# Each is imported on first use, so that a roster or a draw does not wait for the fit's libraries.
_NAMES_IN = {
    "assignment.assign": ("assign",),
    "assignment.draw": ("Draw",),
    "assignment.lottery": ("lottery",),
    "assignment.odds": ("Unsolved",),
    "assignment.options": ("TableBudget",),
    "assignment.report": ("Assignment",),
    "backtesting.backtest": ("backtest",),
    "backtesting.report": ("Backtest",),
    "estimation.estimate": ("estimate",),
    "estimation.options": ("AnalysisPlan", "TrialLayout"),
    "estimation.report": ("Effect", "Estimate", "Subgroup", "TakeUp", "TermEstimate"),
    "fitting.fit": ("fit",),
    "fitting.report": ("Fit",),
    "ledger": ("Ledger",),
    "panel": ("Panel",),
    "policy": ("Application", "apply_policy"),
    "rosters.report": ("Roster", "TrialRoster"),
    "rosters.roster": ("roster",),
    "simulation.report": ("Simulation",),
    "simulation.simulate": ("simulate",),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
