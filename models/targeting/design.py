"""The answer to a targeting problem: each person's probability of treatment."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..report import Columns
from ..result import Result, Status
from .columns import with_probabilities
from .policy import Policy
from .population import dot
from .problem import LearningTargeting


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Result):
    """Probabilities in the order of the table's rows, or None if there is no feasible answer.

    The objective is the variance of the efficient estimator, times the number in the trial.
    """

    problem: LearningTargeting
    probabilities: Floats | None = None
    charges: Mapping[str, Floats] | None = None  # what the prices come to, on each of the moments

    @property
    def title(self) -> str:
        return f"Learning and targeting for {len(self.problem.table):,} people"

    @cached_property
    def spend(self) -> float | None:
        """The expected spend, in the budget's units: with equal costs, the share treated."""
        if self.probabilities is None:
            return None
        spends = self.problem.weights * self.problem.costs
        return dot(spends, self.probabilities) / (float(np.mean(spends)) * len(self.problem.table))

    @cached_property
    def utility(self) -> float | None:
        """E[u p]."""
        if self.probabilities is None:
            return None
        return dot(self.problem.weights * self.problem.utilities, self.probabilities)

    @property
    def utility_share(self) -> float | None:
        """The utility, as a share of need-based targeting's."""
        most = self.problem.need_based_utility
        return None if self.utility is None or most <= 0 else self.utility / most

    @property
    def trial_share(self) -> float:
        """The share of people who are randomized, as opposed to being held at 0 or 1."""
        return self.problem.program.view.trial_share

    def policy(self) -> Policy:
        """The prices as a rule that gives a probability to people who were not in the table."""
        if self.status is not Status.OPTIMAL or self.charges is None:
            raise InputError(f"only an optimal design has a policy, and this one is {self.status}.")
        return Policy.of(self.problem, self.charges)

    def facts(self) -> Mapping[str, object]:
        return {
            **super().facts(),
            "budget spent": self.spend,
            "utility": self.utility,
            "of need-based": self.utility_share,
            "share randomized": self.trial_share if self.trial_share < 1 else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        return {**super().tables(), "Probability by utility": self._by_utility()}

    def fields(self) -> Mapping[str, object]:
        names = ("spend", "utility", "utility_share", "trial_share")
        return {
            **super().fields(),
            "people": len(self.problem.table),
            **{name: getattr(self, name) for name in names},
            "min_utility": self.problem.target,
        }

    def columns(self) -> Columns:
        """The input rows as typed, with each one's `probability`."""
        if self.probabilities is None:
            return {}
        return with_probabilities(self.problem.table, self.probabilities).columns

    def _by_utility(self) -> Columns:
        if self.probabilities is None:
            return {}
        p = self.probabilities
        utility, weights = np.broadcast_arrays(self.problem.utilities, self.problem.weights, p)[:2]
        fifth = np.quantile(utility, [0.2, 0.4, 0.6, 0.8], method="lower").searchsorted(utility)
        bands = [rows for at in range(5) if len(rows := np.flatnonzero(fifth == at))]
        return {
            "utility from": [utility[rows].min() for rows in bands],
            "to": [utility[rows].max() for rows in bands],
            "rows": [len(rows) for rows in bands],
            "least p": [p[rows].min() for rows in bands],
            "mean p": [np.average(p[rows], weights=weights[rows]) for rows in bands],
            "most p": [p[rows].max() for rows in bands],
        }
