"""Rows that no whole plan breaks, but that tighten the relaxation."""

from collections.abc import Iterator

import numpy as np

from ....models.language.program import Row
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import FEASIBILITY
from ...features import whole_treatment_rules

_CENTS = 100  # weights are looked at to two decimal places
_ROUNDING = 1e-12  # of a weight
_LARGEST = 2.0**40  # in cents; past it, rounding could pass for a whole number


def rounded_limits(problem: OverTimeAllocation) -> Iterator[Row]:
    """With whole treatments, each limit on people or money, down to what they can add up to.

    Treatments that cost 8 and 20 cannot fill more than 308 of a cap of 310.
    """
    if not whole_treatment_rules(problem) or problem.scenarios:
        return
    decision = problem.decision
    per_person = {decision.treated: np.ones(decision.treated.size), decision.spend: decision.costs}
    for row in problem.program.rows:
        terms = row.excess.terms
        if row.equality or row.penalty is not None or not terms or terms.keys() - per_person.keys():
            continue
        first, *others = (matrix * per_person[block].ravel() for block, matrix in terms.items())
        weights = (_CENTS * sum(others, first)).tocsr()
        limits, spare = -_CENTS * row.excess.constant, np.zeros(len(row.excess))
        for at, own in enumerate(np.split(weights.data, weights.indptr[1:-1])):
            whole = own.round()
            is_whole = np.allclose(own, whole, _ROUNDING, 0) and (np.abs(own) < _LARGEST).all()
            if is_whole and (unit := np.gcd.reduce(whole.astype(np.int64))):
                noise = FEASIBILITY * max(abs(limits[at]), unit)  # a limit of 0 may be −1e-17
                most = unit * np.floor((limits[at] + noise) / unit)
                spare[at] = (limits[at] - most) / _CENTS
        if (is_cut := spare > FEASIBILITY * np.abs(row.excess.constant)).any():
            excess = (row.excess + spare)[is_cut]
            yield Row(f"_whole_{row.name}", "", excess, defining=True)
