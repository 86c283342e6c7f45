"""Certified optimization models for giving a scarce intervention to people at risk.

State a problem, and `solve` it. Every answer is rechecked from the problem's own data.

    OverTimeAllocation   when to act: waiting sharpens predictions, but loses the most vulnerable
    LearningTargeting    whom to randomize: treat those in need, and still learn the effect
    OverTimeTrial        both at once: whom to enrol, when, and at what chance of treatment

    >>> import forestall
    >>> from forestall.models import BetaPrior
    >>> term = forestall.OverTimeAllocation(prior=BetaPrior(1, 5), horizon=10, budget=0.02)
    >>> plan = forestall.solve(term)
    >>> print(plan.status, round(plan.objective, 6))
    optimal 0.017544

The rest is in six packages, each of which is imported on first use:

    models      problems, priors, constraints and results
    solvers     `solve`, `check`, `evaluate`, and the interface for your own solver
    instances   instance files, tables and generators
    studies     validation, timing, budget curves, frontiers, sweeps and benchmarks
    fieldwork   fits, rosters, simulations, backtests, lotteries and estimates
    plots       `plot(result)`
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers
    from . import fieldwork, instances, models, plots, solvers, studies
    from .instances import load
    from .models import LearningTargeting, OneTimeAllocation, OverTimeAllocation, OverTimeTrial
    from .solvers import check, solve

__version__ = "0.3.0"

__all__ = [
    "LearningTargeting",
    "OneTimeAllocation",
    "OverTimeAllocation",
    "OverTimeTrial",
    "check",
    "fieldwork",
    "instances",
    "load",
    "models",
    "plots",
    "solve",
    "solvers",
    "studies",
]

_PACKAGE_OF = {
    "LearningTargeting": "models",
    "OneTimeAllocation": "models",
    "OverTimeAllocation": "models",
    "OverTimeTrial": "models",
    "check": "solvers",
    "load": "instances",
    "solve": "solvers",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGE_OF:
        return getattr(import_module(f".{_PACKAGE_OF[name]}", __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
