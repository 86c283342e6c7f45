"""Solving a Pyomo model with the backend that the user names. This package imports Pyomo.

A linear model is compiled to matrices. HiGHS takes them as they are, and each of the other five
known solvers has an adapter that reads them from an MPS file. Pyomo's own interfaces serve every
other case. They are the last choice because they disagree on statuses, bounds and time limits, and
cannot run in two threads at once.
"""

from .dispatch import run
from .job import Run

__all__ = ["Run", "run"]
