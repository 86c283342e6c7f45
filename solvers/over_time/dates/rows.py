"""What a problem's own rows say about its dates, and what prices on those rows come to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ....base.arrays import Flags, Floats, Ints
from ....models.language.affine import Affine, Block
from ....models.language.program import Row
from ....models.over_time.problem import OverTimeAllocation
from ...certify.charges import charge_for


@dataclass(frozen=True, eq=False)
class Multipliers:
    """Prices on the rows, by name.

    Attributes:
        prices: In the convention of `Result.prices`. A row that is left out is free.
        of_infeasibility: If true, the objective is left out too. A bound below 0 then proves that
            the hard rows cannot hold, by Farkas's lemma.
    """

    prices: Mapping[str, Floats]
    of_infeasibility: bool = False


@dataclass(frozen=True, eq=False)
class Payoffs:
    """The objective less the priced rows.

    Attributes:
        constant: The part that no decision changes.
        treating: By state, what the best treatment of one person adds.
        opening: By step, what making it a date adds, such as less a set-up cost at its price.
    """

    constant: float
    treating: Floats
    opening: Floats


class DateRows:
    """The rows of a problem that has `view.rounds`, as the bounds on its dates read them.

    Args:
        problem: The problem.
        values: The auxiliary variables at some plan, if one is known.

    Attributes:
        rows: The rows that take prices. The tree itself keeps the others: the definition of a
            round, and hard limits on the number of rounds.
        steps: For each of those rows, the one step on which each entry bears, or else 0.
        limits_across_steps: The most different limits in any row whose entries span steps and
            end at many different ones, as running totals do. It is 0 if there is no such row.
        dates: The block that stands for the rounds in `rows`.
        counts: The numbers of dates that a proof must cover.
    """

    def __init__(
        self, problem: OverTimeAllocation, values: Mapping[Block, Floats] | None = None
    ) -> None:
        self.problem, program = problem, problem.program
        assert program.objective is not None
        self._values = values or {}
        # `charge_for` would choose the rounds. It leaves the charge on this stand-in to the caller.
        self.dates = Block("dates", problem.horizon)
        self._objective = self._on_dates(Row("", "", -program.objective))

        most = len(problem.lattice.open_steps)
        self.limits_across_steps = 0
        self.rows: list[Row] = []
        self.steps: dict[str, Ints] = {}
        for row in program.rows:
            if (limit := self._limit_on_count(row)) is not None:
                most = min(most, limit)
            elif row.owner != "rounds":
                first, last = self._span_of_each_entry(row)
                is_one_step = (first == last) & (first >= problem.lattice.first_step)
                self.steps[row.name] = np.where(is_one_step, first, 0)
                if len(set(last[first < last].tolist())) > 2:
                    limits = len(np.unique(row.excess.constant))
                    self.limits_across_steps = max(self.limits_across_steps, limits)
                self.rows.append(self._only_if_open(self._on_dates(row)))
        rounds = problem.decision.rounds
        readers = [row.excess for row in program.rows if row.name in self.steps]
        if any(rounds in expression.terms for expression in (*readers, program.objective)):
            self.counts = range(most + 1)
        else:  # one more date can then do no harm, since it may go unused
            self.counts = range(most + 1)[-1:]

    def payoffs(self, multipliers: Multipliers) -> Payoffs:
        """Charge for the rows, and choose every auxiliary variable but the rounds as is best."""
        problem = self.problem
        rows, in_full = self.rows, [self._objective]
        if multipliers.of_infeasibility:
            rows, in_full = [row for row in self.rows if row.penalty is None], []
        charged, charges = charge_for(
            problem.program, multipliers.prices, self._values, rows=rows, in_full=in_full
        )
        opening = -charges.pop(self.dates, np.zeros(problem.horizon))
        constant, rewards = problem.decision.rewards(charges)
        return Payoffs(constant - charged, rewards.max(axis=0), opening)

    def depends_on_opening(self, row: Row) -> Flags:
        """Which entries of one of `rows` come to 0 unless their own step is a date."""
        return np.asarray((self.steps[row.name] > 0) & (row.excess.constant == 0))

    def _limit_on_count(self, row: Row) -> int | None:
        """The most dates that the row allows, if it is hard and does nothing but count them."""
        decision, excess = self.problem.decision, row.excess
        if row.penalty is not None or row.equality or len(excess) > 1:
            return None
        if excess.terms.keys() != {decision.rounds}:
            return None
        weights = excess.terms[decision.rounds].toarray()[0]
        weight = weights.max()
        if weight <= 0 or (weights != weight * decision.open).any():
            return None
        return int(np.floor(-excess.constant[0] / weight + 1e-9))

    def _span_of_each_entry(self, row: Row) -> tuple[Ints, Ints]:
        """The first and last step of each entry's tallies and rounds. Other terms are at step 0."""
        decision, horizon = self.problem.decision, self.problem.horizon
        first, last = np.full(len(row.excess), horizon + 1), np.zeros(len(row.excess), np.intp)
        for block, matrix in row.excess.terms.items():
            entry = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))[matrix.data != 0]
            step = matrix.indices[matrix.data != 0].astype(np.intp) * horizon // block.size + 1
            step *= block is decision.rounds or block in decision.tallies
            np.minimum.at(first, entry, step)
            np.maximum.at(last, entry, step)
        return first, last

    def _on_dates(self, row: Row) -> Row:
        rounds = self.problem.decision.rounds
        terms = {self.dates if b is rounds else b: m for b, m in row.excess.terms.items()}
        return replace(row, excess=Affine(terms, row.excess.constant))

    def _only_if_open(self, row: Row) -> Row:
        """Write a cap on one step, x ≤ c, as x ≤ c · round, which allows the very same plans.

        A price on the cap then pays for c only where the step is a date.
        """
        steps, constant = self.steps[row.name], row.excess.constant
        caps = np.flatnonzero((steps > 0) & (constant < 0))
        if row.equality or not len(caps):
            return row
        shape = len(constant), self.dates.size
        moved = sparse.csr_array((constant[caps], (caps, steps[caps] - 1)), shape)
        change = Affine({self.dates: moved}, -moved.sum(axis=1))
        return replace(row, excess=row.excess + change)
