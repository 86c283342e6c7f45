"""Putting the Pyomo model in units of order 1, since solvers' tolerances are absolute."""

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn

from ....base.arrays import Floats
from ....base.deadline import check_time
from ....models.language.affine import Block
from .pyomo_rows import PyomoProblem

# Through Pyomo, HiGHS drops coefficients under 1e-9, and a rare state could be treated for nothing.
# So the rows that sum over states are given a largest term of this size, not of 1.
_SIZE_OF_A_TOTAL = 1e3


class ScaledModel:
    """Scales a problem's model in place, and reads and writes it in the problem's own units."""

    def __init__(self, written: PyomoProblem) -> None:
        self._written, model, program = written, written.model, written.problem.program
        self.unit = program.unit
        factor = self._factor = model.scaling_factor = pyo.Suffix(direction=pyo.Suffix.LOCAL)
        factor[model.utility] = 1 / self.unit
        for block, variables in written.variables.items():
            typical = program.scales[block] if block.scale is None else block.scale
            scale = (np.broadcast_to(typical, block.size) / written.units.get(block, 1)).tolist()
            for place, variable in variables.items():
                if scale[place] != 1 and not block.integer:
                    factor[variable] = 1 / scale[place]
        for row, violations in written.violations:
            for variable, size in zip(violations.values(), program.magnitude(row), strict=True):
                factor[variable] = 1 / float(size)
        for block in written.problem.decision.tallies:
            totals = model.component(f"total_{block.name}").values()
            for total, variable in zip(totals, written.variables[block].values(), strict=True):
                factor[total] = _SIZE_OF_A_TOTAL * factor.get(variable, 1.0) / written.units[block]
        for row in program.rows:
            sizes = program.magnitude(row).tolist()
            for place, (constraint, _) in written.constraints[row.name].items():
                factor[constraint] = 1 / sizes[place]
        for key, constraint in getattr(model, "rank_open", {}).items():
            factor[constraint] = 1 / written.data.most_share[key]
        for _, constraint in written.natives:
            factor[constraint] = 1 / self._largest_term(constraint)
        self._factor = pyo.ComponentMap(factor.items())
        check_time()
        pyo.TransformationFactory("core.scale_model").apply_to(model, rename=False)

    def values(self, block: Block) -> Floats:
        """The solution for a block's variables. One that no row uses is as near 0 as it may be."""
        variables = self._written.variables[block].values()
        found = np.array([(v.value or 0.0) / self._factor.get(v, 1.0) for v in variables])
        return np.asarray(
            np.clip(found * self._written.units.get(block, 1), block.lower, block.upper)
        )

    def set_values(self, block: Block, values: Floats) -> None:
        """Give a block's variables these values."""
        unit = self._written.units.get(block, 1)
        for place, variable in self._written.variables[block].items():
            scaled = float(values[place]) / unit * self._factor.get(variable, 1.0)
            variable.set_value(scaled, skip_validation=True)

    def prices(self, duals: Any) -> dict[str, Floats]:
        """The prices of the problem's rows, from a solver's duals by Pyomo constraint."""
        prices = {}
        for row in self._written.problem.program.rows:
            price = prices[row.name] = np.zeros(len(row.excess))
            for place, (constraint, sign) in self._written.constraints[row.name].items():
                price[place] = sign * duals.get(constraint, 0.0) * self._factor[constraint]
            price *= self.unit
        return prices

    def _largest_term(self, constraint: Any) -> float:
        """A native row's largest term or, if it is not linear, its limit."""
        terms = generate_standard_repn(constraint.body, quadratic=False)
        sizes = [constraint.lb or 0, constraint.ub or 0]
        if terms.is_linear():
            pairs = zip(terms.linear_coefs, terms.linear_vars, strict=True)
            sizes = [coefficient / self._factor.get(v, 1.0) for coefficient, v in pairs]
        return float(max(map(abs, sizes), default=0) or 1.0)
