"""Freeing a native constraint of its units. Importing this module imports CVXPY.

CVXPY gives each nonlinear atom variables of its own, in the units of its argument. A sum of squares
of money then puts 1e14 beside 1 in a cone, and a solver's verdict on that is worth nothing. So each
argument is divided by its size, and the atom is multiplied by as much as that took out. A rule's
own variables are measured in their typical sizes too. An atom that cannot be rescaled is refused if
its argument is large.
"""

from collections import defaultdict
from collections.abc import Mapping
from statistics import geometric_mean
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.quad_form import QuadForm

from ...base.errors import Refusal

# Atoms that grow in proportion when all of their arguments do.
_PROPORTIONAL = (
    *(cp.abs, cp.maximum, cp.minimum, cp.max, cp.min, cp.sum_largest),
    *(cp.Pnorm, cp.norm1, cp.norm_inf, cp.cummax),
    *(cp.rel_entr, cp.kl_div, GeoMean),
)
_LARGEST_ARGUMENT = 1e3  # of any other atom: at a hundred times this, some verdicts are wrong
_TRIAL_RANGE = 0.1, 0.9  # of each variable: probabilities at which every usual atom is finite
_SHARE_OF_A_TRIAL = 0.1  # a rule holds its sides well below what they are at a random point


def unit_of(constraint: Any) -> float:
    """The size of its constant side or, failing that, a little of its size at a trial point."""
    limits = [np.abs(side.value).max() for side in constraint.args if side.is_constant()]
    if any(limits):
        return float(max(limits))
    _set_a_trial_point(constraint)
    size = _size(constraint.args)
    return 1.0 if size is None else _SHARE_OF_A_TRIAL * size


def rescaled(expressions: list[Any], p: Any) -> list[Any]:
    """The same functions of `p`, with their own variables and their atoms' arguments near 1."""
    scales = _sizes_of_own_variables(expressions, p)
    for expression in expressions:
        _set_a_trial_point(expression)
    return [_rescaled(expression, scales) for expression in expressions]


def _sizes_of_own_variables(expressions: list[Any], p: Any) -> dict[int, float]:
    """By id, the size at which each balances the rest of the expressions that hold it."""
    given, ratios = {variable.id for variable in p.variables()}, defaultdict(list)
    for expression in expressions:
        own = [variable for variable in expression.variables() if variable.id not in given]
        _set_a_trial_point(expression)
        for variable in own:
            variable.project_and_assign(np.zeros(variable.shape))
        for variable in own:
            with np.errstate(all="ignore"):
                rest, before = expression.value, variable.value
                _set_a_trial_point(variable)
                ratio = np.max(abs(rest)) / np.max(abs(expression.value - rest))
            variable.value = before
            if 0 < ratio < np.inf and variable.bounds is None:  # which are in its own units
                ratios[variable.id].append(ratio)
    return {number: geometric_mean(own) for number, own in ratios.items()}


def _rescaled(expression: Any, scales: Mapping[int, float]) -> Any:
    if isinstance(expression, cp.Variable) and expression.id in scales:
        return scales[expression.id] * expression
    if expression.is_constant() or not isinstance(expression, cp.atoms.atom.Atom):
        return expression
    arguments = [_rescaled(argument, scales) for argument in expression.args]
    if isinstance(expression, _PROPORTIONAL):
        size = _size(arguments) or 1.0
        return size * expression.copy([argument / size for argument in arguments])
    if expression.is_atom_affine():
        return expression.copy(arguments)
    return _with_its_first_argument_near_one(expression, *arguments)


def _with_its_first_argument_near_one(atom: Any, first: Any, *others: Any) -> Any:
    size = _size([first]) or 1.0
    if (degree := _degree_in_its_first_argument(atom)) is not None:
        return size**degree * atom.copy([first / size, *others])
    if isinstance(atom, HuberAtom):
        return size**2 * HuberAtom(first / size, atom.M / size)
    if type(atom) is cp.log:
        return cp.log(first / size) + np.log(size)
    if isinstance(atom, cp.entr):
        return size * cp.entr(first / size) - np.log(size) * first
    if size > _LARGEST_ARGUMENT:
        raise Refusal(
            f"the argument of {type(atom).__name__} is about {size:.0e}, which is too large for a"
            f" cone solver's verdict to be trusted. Write it in units that keep it under"
            f" {_LARGEST_ARGUMENT:,.0f}."
        )
    return atom.copy([first, *others])


def _degree_in_its_first_argument(atom: Any) -> float | None:
    if isinstance(atom, Power):
        return float(atom.p.value)
    return 2.0 if isinstance(atom, cp.quad_over_lin | QuadForm) else None


def _set_a_trial_point(holder: Any) -> None:
    for variable in holder.variables():
        variable.project_and_assign(np.random.default_rng(0).uniform(*_TRIAL_RANGE, variable.shape))


def _size(expressions: list[Any]) -> float | None:
    """Their largest entry at the trial point, unless that is 0 or not finite."""
    with np.errstate(all="ignore"):
        size = max(float(abs(expression.value).max()) for expression in expressions)
    return size if 0 < size < np.inf else None
