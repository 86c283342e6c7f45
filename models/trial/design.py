"""The result of a trial over time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...base.report import Columns, records
from ..result import Result
from .problem import OverTimeTrial

_NEGLIGIBLE = 1e-9  # of everyone enrolled: a solver's rounding, which tables leave out


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialDesign(Result):
    """Who is enrolled in each state, and at what chance. It has every field of `Result`.

    Its `objective` is the variance of the estimated number of failures prevented, plus any
    penalties. Arrays go by the states of `problem.lattice`, and are None if there is no design.

    Attributes:
        problem: The problem that was solved.
        enrolment: The fraction enrolled of those who are waiting in each state.
        chances: Their chance of treatment.
        waiting: The people who reach each state without having been enrolled.
        fees: What constraints take from the budget besides treatments.
    """

    problem: OverTimeTrial
    enrolment: Floats | None = None
    chances: Floats | None = None
    waiting: Floats | None = None
    fees: float = 0.0

    @cached_property
    def enrolled(self) -> Floats:
        """People enrolled in each state."""
        if self.enrolment is None or self.waiting is None:
            raise InputError(f"there is no design: the status is {self.status}. {self.message}")
        return frozen(self.enrolment * self.waiting)

    @cached_property
    def treated(self) -> Floats:
        """People treated in each state."""
        return frozen(np.asarray(self.enrolled * np.asarray(self.chances), float))

    @cached_property
    def controls(self) -> Floats:
        """People drawn as controls in each state. They go without help."""
        return frozen(self.enrolled - self.treated)

    @property
    def spend(self) -> Floats:
        """Money spent at each step."""
        lattice = self.problem.lattice
        return np.asarray(lattice.by_cell(self.treated * lattice.cost).sum(axis=1))

    @property
    def benefit(self) -> float:
        """The utility gained."""
        return float(self.treated @ self.problem.lattice.gain)

    @property
    def benefit_lost(self) -> float:
        """How much less utility is gained than by the best plan with no trial."""
        return (self.problem.best_benefit or 0.0) - self.benefit

    @property
    def utility_share(self) -> float | None:
        """`benefit`, as a share of that of the best plan with no trial. None if that is 0."""
        best = self.problem.best_benefit
        return self.benefit / best if best else None

    @property
    def prevented(self) -> float:
        """The failures that the treatments prevent, if the efficacy is as given."""
        return float(self.treated @ self.problem.decision.outcomes.effect)

    @property
    def variance(self) -> float:
        """The variance of the estimate of `prevented`."""
        each = self.problem.decision.outcomes.variance(np.asarray(self.chances))
        return float(self.enrolled @ each)

    @property
    def standard_error(self) -> float | None:
        """The square root of `variance`. None unless the problem's amounts are in people."""
        return math.sqrt(self.variance) if self.problem.decision.in_people else None

    def states(self) -> Columns:
        """Each state in which anyone is enrolled."""
        problem, lattice = self.problem, self.problem.lattice
        state = np.flatnonzero(self.enrolled > _NEGLIGIBLE * self.enrolled.sum())
        groups = [problem.decision.groups[number] for number in lattice.group[state]]
        return {
            "step": lattice.step[state],
            **({"group": groups} if problem.groups else {}),
            **{name: label[state] for name, label in lattice.labels.items()},
            "waiting": np.asarray(self.waiting)[state],
            "enrolled": self.enrolled[state],
            "chance": np.asarray(self.chances)[state],
            "treated": self.treated[state],
            "failure": problem.decision.outcomes.failure[state],
            "gain": lattice.gain[state],
        }

    @property
    def title(self) -> str:
        return f"Trial over time: {self.problem.summary}"

    def facts(self) -> Mapping[str, object]:
        if self.enrolment is None:
            return super().facts()
        share = self.utility_share
        kept = "" if share is None else f", {share:.1%} of the best plan's with no trial"
        return {
            **super().facts(),
            "spent": float(self.spend.sum()) + self.fees,
            "treated": float(self.treated.sum()),
            "controls": f"{self.controls.sum():,.7g}, who go without help",
            "benefit": f"{self.benefit:,.7g}{kept}",
            "benefit lost": self.benefit_lost,
            "failures prevented": self.prevented,
            "its standard error": self.standard_error,
        }

    def tables(self) -> Mapping[str, Columns]:
        columns = self.columns()
        busy = np.flatnonzero(columns.get("enrolled", [])).tolist()
        shown = {name: [column[at] for at in busy] for name, column in columns.items()}
        return {"Steps at which anyone is enrolled": shown, **super().tables()}

    def columns(self) -> Columns:
        if self.enrolment is None:
            return {}
        problem, lattice = self.problem, self.problem.lattice
        counted = self.enrolled > _NEGLIGIBLE * self.enrolled.sum()
        amounts = {
            "enrolled": self.enrolled,
            "treated": self.treated,
            "controls": self.controls,
            "spend": self.treated * lattice.cost,
            "benefit": self.treated * lattice.gain,
        }
        return {
            "step": np.arange(1, problem.horizon + 1).repeat(lattice.groups),
            **({"group": problem.decision.groups * problem.horizon} if problem.groups else {}),
            **{name: lattice.by_cell(each * counted).ravel() for name, each in amounts.items()},
        }

    def fields(self) -> Mapping[str, object]:
        problem, decided = self.problem, self.enrolment is not None
        names = "spend benefit benefit_lost utility_share prevented variance standard_error"
        return {
            "problem": "over-time-trial",
            **super().fields(),
            "budget": problem.budget if problem.has_budget else None,
            "prior_step": problem.prior_step,
            "best_benefit": problem.best_benefit,
            "fees": self.fees,
            **{name: getattr(self, name) if decided else None for name in names.split()},
            "treated": float(self.treated.sum()) if decided else None,
            "controls": float(self.controls.sum()) if decided else None,
            "states": records(self.states()) if decided else None,
        }
