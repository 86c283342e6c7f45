"""From records to decisions about real people, and back to estimated effects."""

from .assignment.assign import assign
from .assignment.draw import Draw
from .assignment.lottery import lottery
from .assignment.odds import Unsolved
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
