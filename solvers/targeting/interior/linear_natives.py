"""Piecewise-linear native constraints as plain rows. CVXPY writes them, and solves nothing."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array, eye_array

from ....base.errors import Refusal
from ....models.language.affine import Affine, Block
from ....models.language.program import Program, Row
from ....models.targeting.problem import LearningTargeting
from ....models.targeting.view import TargetingView
from ..natives import native_rows

_NAME = "_native"


def with_natives_as_rows(problem: LearningTargeting) -> Program[TargetingView]:
    """The problem's program, with rows and variables in place of its native constraints.

    Each comparison gets a variable for its excess, and keeps its name, price and penalty as a row
    on that variable. The rest of the new rows define the excesses.

    Raises:
        Refusal: A native constraint needs a cone, or the problem also has integers.
    """
    program, p = problem.program, cp.Variable(len(problem.table))
    natives = native_rows(problem, p)
    for native in natives:
        variables = native.excess.variables()
        needs_a_cone = any(v.attributes["PSD"] or v.attributes["NSD"] for v in variables)
        if needs_a_cone or not native.excess.is_pwl():
            reason = "it is native, and not piecewise linear"
            raise Refusal(f"interior cannot honour {native.rule.title!r}: {reason}. Use cvxpy.")
    if program.has_integers:
        title = program.natives[0].title
        raise Refusal(f"interior cannot honour {title!r}, a native, with integers. Use cvxpy.")

    excesses = [cp.Variable(native.excess.size) for native in natives]
    definitions = []
    for native, excess in zip(natives, excesses, strict=True):
        difference = cp.vec(native.excess, order="C") / native.unit - excess
        definitions.append(difference == 0 if native.equality else difference <= 0)
    # The objective only makes sure that p has columns.
    data, _, _ = cp.Problem(cp.Minimize(cp.sum(p)), definitions).get_problem_data(cp.CLARABEL)
    matrix, first_column = csr_array(data["A"]), data[cp.settings.PARAM_PROB].var_id_to_col

    # CVXPY's columns, in terms of the view's p and a block that holds all of the others.
    is_p = np.zeros(matrix.shape[1], bool)
    is_p[first_column[p.id] :][: p.size] = True
    block, identity = Block(_NAME, int((~is_p).sum())), eye_array(len(is_p), format="csr")
    others = Affine({block: csr_array(identity[:, ~is_p])}, np.zeros(len(is_p)))
    columns = others + program.view.p.affine.transform(identity[:, is_p])

    defined, equalities = columns.transform(matrix) - data["b"], data["dims"].zero
    rows = [
        Row(f"{_NAME}.equalities", _NAME, defined[:equalities], equality=True),
        Row(f"{_NAME}.inequalities", _NAME, defined[equalities:]),
    ]
    for native, excess in zip(natives, excesses, strict=True):
        entries = others[first_column[excess.id] :][: excess.size] * native.unit
        rule = native.rule
        rows.append(Row(native.name, rule.title, entries, native.equality, rule.penalty))
    rows = [*program.rows, *(row for row in rows if len(row.excess))]
    return replace(program, rows=tuple(rows), natives=(), variables=(*program.variables, block))
