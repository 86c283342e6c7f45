"""The answer to a targeting problem: each person's probability of treatment."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from ...base.report import Columns
from ..result import Result, Status
from .columns import with_probabilities
from .people import dot
from .policy import Policy
from .problem import LearningTargeting


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Result):
    """The answer to a `LearningTargeting`, with the status, bound and prices of any `Result`.

    `to_frame()` gives the input rows with a `probability` column.

    Attributes:
        problem: The problem that it answers.
        probabilities: Each person's chance of treatment, in the order of the table's rows. None if
            no feasible design was found.
    """

    problem: LearningTargeting
    probabilities: Floats | None = None

    @property
    def title(self) -> str:
        return f"Learning and targeting for {len(self.problem.table):,} people"

    @cached_property
    def variance(self) -> float | None:
        """The efficient estimator's variance, times the number of people in the trial.

        It is the objective, but for any penalty, unless the problem has an objective of its own.
        """
        if self.probabilities is None:
            return None
        view = self.problem.program.view
        with np.errstate(divide="ignore", invalid="ignore"):  # a user's p may be 0 or 1
            variance, _ = view.trial.measure(self.probabilities[view.interval.rows])
        return np.inf if np.isnan(variance) else variance

    @property
    def expected_treated(self) -> float | None:
        """The number of people treated, on average over lotteries."""
        return None if self.probabilities is None else dot(self.problem.counts, self.probabilities)

    @cached_property
    def spend(self) -> float | None:
        """The expected spend, as a share of the cost of treating everyone."""
        if self.probabilities is None:
            return None
        spends = self.problem.weights * self.problem.costs
        return dot(spends, self.probabilities) / (float(np.mean(spends)) * len(self.problem.table))

    @cached_property
    def utility(self) -> float | None:
        """E[u p]: the expected utility for each person in the table."""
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
        """The prices as a rule that gives a probability to people who were not in the table.

        Raises:
            InputError: The design is not optimal, or its solver gave no prices.
            Refusal: A constraint or the objective is written on this table's own rows.
        """
        if self.status is not Status.OPTIMAL:
            raise InputError(f"only an optimal design has a policy, and this one is {self.status}.")
        if "budget" not in self.row_prices:
            raise InputError("a policy needs prices, and this solver gave none. Use auto.")
        return Policy.of(self.problem, self.row_prices)

    def facts(self) -> Mapping[str, object]:
        in_people = self.problem.budget_people is not None
        return {
            **super().facts(),
            "variance": None if self.problem.objective is None else self.variance,
            "budget spent": self.expected_treated if in_people else self.spend,
            "utility": self.utility,
            "of need-based": self.utility_share,
            "share randomized": self.trial_share if self.trial_share < 1 else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        return {**super().tables(), "Probability by utility": self._by_utility()}

    def fields(self) -> Mapping[str, object]:
        names = ("variance", "spend", "expected_treated", "utility", "utility_share", "trial_share")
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
        quintile = np.quantile(utility, [0.2, 0.4, 0.6, 0.8], method="lower").searchsorted(utility)
        bands = [np.flatnonzero(quintile == number) for number in range(5)]
        bands = [rows for rows in bands if len(rows)]
        return {
            "utility from": [utility[rows].min() for rows in bands],
            "to": [utility[rows].max() for rows in bands],
            "rows": [len(rows) for rows in bands],
            "least p": [p[rows].min() for rows in bands],
            "mean p": [np.average(p[rows], weights=weights[rows]) for rows in bands],
            "most p": [p[rows].max() for rows in bands],
        }
