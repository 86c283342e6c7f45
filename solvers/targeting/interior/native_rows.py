"""Native constraints as plain rows and a few norms. CVXPY writes them, and solves nothing."""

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
from .norms import LEGS, NORMS

_NAME = "_native"
_MOST_CONES = 20  # many small ones, as from an entrywise square, are better left to a conic solver


def with_natives_as_rows(problem: LearningTargeting) -> Program[TargetingView]:
    """The problem's program, with rows and variables in place of its native constraints.

    Each comparison gets a variable for its excess, and keeps its name, price and penalty as a row
    on that variable. The rest of the new rows define the excesses. Second-order cones are in the
    row and the variables named `NORMS`, which norms.py explains.

    Raises:
        Refusal: A native constraint needs other cones or many, or is soft and needs any. Or the
            problem also has integers.
    """
    program, p = problem.program, cp.Variable(len(problem.table))
    natives = native_rows(problem, p)
    curved = [native.rule for native in natives if not native.excess.is_pwl()]
    if soft := [rule for rule in curved if rule.penalty is not None]:  # no limit holds its norm
        raise _refusal(soft[0].title, "soft, and not piecewise linear")
    if program.has_integers:
        raise _refusal(program.natives[0].title, "native, beside integers")

    excesses = [cp.Variable(native.excess.size) for native in natives]
    definitions = []
    for native, excess in zip(natives, excesses, strict=True):
        difference = cp.vec(native.excess, order="C") / native.unit - excess
        definitions.append(difference == 0 if native.equality else difference <= 0)
    # The objective only makes sure that p has columns.
    data, _, _ = cp.Problem(cp.Minimize(cp.sum(p)), definitions).get_problem_data(cp.CLARABEL)
    dims = data["dims"]
    cones_begin = dims.zero + dims.nonneg
    if cones_begin + sum(dims.soc) < len(data["b"]) or len(dims.soc) > _MOST_CONES:
        title = (curved or program.natives)[0].title
        raise _refusal(title, f"native, and needs cones other than {_MOST_CONES} norms or fewer")
    matrix, first_column = csr_array(data["A"]), data[cp.settings.PARAM_PROB].var_id_to_col

    # CVXPY's columns, in terms of the view's p and a block that holds all of the others.
    is_p = np.zeros(matrix.shape[1], bool)
    is_p[first_column[p.id] :][: p.size] = True
    block, identity = Block(_NAME, int((~is_p).sum())), eye_array(len(is_p), format="csr")
    others = Affine({block: csr_array(identity[:, ~is_p])}, np.zeros(len(is_p)))
    columns = others + program.view.p.affine.transform(identity[:, is_p])

    defined = columns.transform(matrix) - data["b"]
    rows = [
        Row(f"{_NAME}.equalities", _NAME, defined[: dims.zero], equality=True),
        Row(f"{_NAME}.inequalities", _NAME, defined[dims.zero : cones_begin]),
    ]
    variables = [*program.variables, block]
    if dims.soc:
        legs, of_cones = _cones(-defined[cones_begin:], dims.soc)
        variables, rows = [*variables, legs], rows + of_cones
    for native, excess in zip(natives, excesses, strict=True):
        entries = others[first_column[excess.id] :][: excess.size] * native.unit
        rule = native.rule
        rows.append(Row(native.name, rule.title, entries, native.equality, rule.penalty))
    rows = [*program.rows, *(row for row in rows if len(row.excess))]
    return replace(program, rows=tuple(rows), natives=(), variables=tuple(variables))


def _cones(entries: Affine, sizes: list[int]) -> tuple[Block, list[Row]]:
    """Variables and rows for runs of entries, whose first is at least the norm of the others."""
    is_first = np.isin(np.arange(len(entries)), np.cumsum([0, *sizes[:-1]]))
    legs = Block(NORMS, int((~is_first).sum()))
    cone = np.arange(len(sizes)).repeat(sizes)[~is_first]
    sums = Affine.of(legs).transform(csr_array((np.ones(legs.size), (cone, np.arange(legs.size)))))
    return legs, [
        Row(LEGS, _NAME, entries[~is_first] - Affine.of(legs), equality=True),
        Row(NORMS, _NAME, sums - entries[is_first]),
    ]


def _refusal(title: str, reason: str) -> Refusal:
    return Refusal(f"interior cannot honour {title!r}: it is {reason}. Use cvxpy.")
