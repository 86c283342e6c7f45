"""From prices on the rows to a charge on each variable, with nothing assumed of any variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ...base.arrays import Flags, Floats
from ...models.language.affine import Block
from ...models.language.program import Program, Row

Prices = Mapping[str, Floats]

_ROUNDING = 1e-12  # a charge this small, beside the terms that made it, is 0
_FAR = 1e3  # times a variable's value and typical size: a limit that no solver's prices allow for
_MOST_REPAIRS = 8


def cost_row(program: Program[Any]) -> list[Row]:
    """The objective as a row whose excess is to be minimised, if the program holds one."""
    if program.objective is None:
        return []
    return [Row("", "", -program.objective if program.view.maximises else program.objective)]


def charge_for(
    program: Program[Any],
    prices: Prices,
    values: Mapping[Block, Floats],
    *,
    rows: Sequence[Row] | None = None,
    in_full: Sequence[Row] = (),
) -> tuple[float, dict[Block, Floats]]:
    """Σ price · excess, minimised over the auxiliaries: a constant and a charge on each block.

    The constant is −inf if an auxiliary with no limit is left with a charge.

    Args:
        program: Says which variables are auxiliary.
        prices: By the name of the row. A row that is left out is free.
        values: The auxiliaries at some good decision, if known. They help only to mend prices.
        rows: The rows to price. By default the program's own.
        in_full: Further rows, such as the objective, that are charged at the price 1.
    """
    priced = [row for row in (program.rows if rows is None else rows) if row.name in prices]
    valid = [np.clip(prices[row.name], *row.price_range) for row in priced]
    charged = _Charged([*priced, *in_full], valid + [np.ones(1)] * len(in_full), program)

    # A solver's tolerance leaves a trace of a charge on a variable, which a far limit magnifies.
    # Any prices give a bound, so they are moved until the trace is gone.
    cleared = {block: np.zeros(block.size, bool) for block in charged.on_auxiliaries}
    mended = charged
    for _ in range(_MOST_REPAIRS):
        traces = mended.pulled_far(program.scales, values) if cleared else {}
        if not any(flags.any() for flags in traces.values()):
            break
        cleared = {block: flags | traces[block] for block, flags in cleared.items()}
        mended = mended.without_charges_on(cleared, movable=len(priced))
    else:
        mended = charged  # the charge is real
    return mended.constant + mended.on_their_limits, mended.on_the_decision


class _Charged:
    """Σ price · excess over some rows, sorted into its constant and its charges."""

    def __init__(self, rows: list[Row], prices: list[Floats], program: Program[Any]) -> None:
        self._rows, self._prices, self._program = rows, prices, program
        auxiliaries = program.variables
        self.constant = 0.0
        self.on_the_decision: dict[Block, Floats] = {}
        self.on_auxiliaries: dict[Block, Floats] = {}
        gross: dict[Block, Floats] = {}
        for row, price in zip(rows, prices, strict=True):
            self.constant += float(price @ row.excess.constant)
            for block, matrix in row.excess.terms.items():
                terms = matrix.data * price.repeat(np.diff(matrix.indptr))
                totals = self.on_auxiliaries if block in auxiliaries else self.on_the_decision
                totals[block] = totals.get(block, 0.0) + _by_column(matrix, terms)
                if block in auxiliaries:
                    gross[block] = gross.get(block, 0.0) + _by_column(matrix, np.abs(terms))
        for block, charge in self.on_auxiliaries.items():
            charge[np.abs(charge) <= _ROUNDING * gross[block]] = 0
        for curve in program.envelopes:  # whose two variables move together
            charges = (
                self.on_auxiliaries.pop(b, np.zeros(b.size)) for b in (curve.argument, curve.height)
            )
            self.constant += curve.least_paid(*charges)

    @property
    def on_their_limits(self) -> float:
        """What the auxiliaries pay, when each goes to the limit at which it pays least."""
        return float(sum(c @ _best_limit(block, c) for block, c in self.on_auxiliaries.items()))

    def pulled_far(
        self, scales: Mapping[Block, Floats], values: Mapping[Block, Floats]
    ) -> dict[Block, Flags]:
        """The auxiliaries that their charge would take far from any likely value."""
        return {
            block: np.abs(_best_limit(block, charge))
            > _FAR * (scales[block] + np.abs(values.get(block, 0.0)))
            for block, charge in self.on_auxiliaries.items()
        }

    def without_charges_on(self, chosen: Mapping[Block, Flags], movable: int) -> "_Charged":
        """The least relative change to the first so many rows' prices that clears these charges."""
        rows, prices = self._rows[:movable], np.concatenate([[], *self._prices[:movable]])
        if not prices.any():
            return self
        coefficients = sparse.vstack(
            [sparse.hstack([_coefficients(r, b)[:, f] for b, f in chosen.items()]) for r in rows]
        )
        charges = np.concatenate([self.on_auxiliaries[b][flags] for b, flags in chosen.items()])
        paid = sparse.diags_array(prices) @ coefficients  # by entry of a row, and variable
        factors = _factors_that_clear(paid, charges)
        most = np.concatenate([np.full(len(row.excess), row.price_range[1]) for row in rows])
        if (too_high := np.abs(prices * factors) > most).any():  # a penalty caps a price
            factors = _factors_that_clear(sparse.diags_array(1.0 - too_high) @ paid, charges)
        moved = prices * np.where(np.abs(factors) > _ROUNDING, factors, 0)
        by_row = np.split(moved, np.cumsum([len(row.excess) for row in rows])[:-1])
        valid = [np.clip(price, *row.price_range) for price, row in zip(by_row, rows, strict=True)]
        return _Charged(self._rows, valid + self._prices[movable:], self._program)


def _factors_that_clear(paid: Any, charges: Floats) -> Floats:
    """A factor for each row of `paid`, nearest to 1, that takes these charges off its columns."""
    from scipy.sparse.linalg import lsqr

    sizes = abs(paid).sum(axis=0) + np.abs(charges)
    sizes[sizes == 0] = 1
    equations = (paid @ sparse.diags_array(1 / sizes)).T
    factors: Floats = 1 + lsqr(equations, -charges / sizes, atol=0, btol=0, conlim=0)[0]
    return factors


def _best_limit(block: Block, charge: Floats) -> Floats:
    return np.where(charge > 0, block.lower, np.where(charge < 0, block.upper, 0.0))


def _by_column(matrix: sparse.csr_array, terms: Floats) -> Floats:
    return np.bincount(matrix.indices, terms, matrix.shape[1]).astype(float, copy=False)


def _coefficients(row: Row, block: Block) -> sparse.csr_array:
    return row.excess.terms.get(block, sparse.csr_array((len(row.excess), block.size)))
