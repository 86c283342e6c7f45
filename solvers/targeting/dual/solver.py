"""Programs (2) and (3): find a few prices, and let each person's probability follow from them."""

from dataclasses import replace
from time import perf_counter

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats, Ints
from ....base.deadline import grace
from ....base.errors import Refusal
from ....models.language.affine import Affine, Block
from ....models.language.program import Program, Row
from ....models.targeting.people import MomentTerm, People
from ....models.targeting.problem import LearningTargeting
from ....models.targeting.shape import Monotone, SameInCluster
from ....models.targeting.view import TargetingView
from ...interface import Answer, Settings
from ...method import Method
from ..blocks import blocks_in_use, decision_from, is_own_variance
from .lagrangian import Lagrangian, Point
from .newton import ascend
from .ordered import OrderedLagrangian

MOST_MOMENTS = 500
MOST_ROWS_ON_P = 50
_COARSE = 1024, 16384  # the fewest and most cells in the problem whose prices start the search
_FINEST = 256  # and the fewest for each group
_COARSE_TOLERANCE = 1e-9  # that problem's prices are only a start
_OBJECTIVE = ""  # the name of the row that carries a custom objective, at the fixed price 1


def solve_dual(problem: LearningTargeting, settings: Settings) -> Answer:
    """Solve a problem whose rows are on a few moments, with at most one hard `monotone`.

    Raises:
        Refusal: A constraint or the objective is of another kind.
    """
    began = perf_counter()
    whole, monotone = problem.program, _monotone(problem)
    order_rows = [row for row in whole.rows if monotone and row.owner == monotone.title]
    rows = [row for row in whole.rows if row not in order_rows]
    variance_weight = 1.0
    if whole.objective is not None:  # everything is measured in units of the variance
        variance_weight, rest = _split_objective(whole, whole.objective)
        rows = [replace(r, penalty=r.penalty and r.penalty / variance_weight) for r in rows]
        rows.append(Row(_OBJECTIVE, "objective", rest / variance_weight))
    program = replace(whole, rows=tuple(rows), objective=None)
    _refuse_what_it_cannot_price(program)
    dual, magnitude = _lagrangian(program)
    building = perf_counter() - began

    start, coarse_p = _start(dual, settings)
    point, outcome = ascend(dual, start, settings)
    prices: dict[str, Floats] = {}
    if monotone and outcome == "finished":
        ordered = OrderedLagrangian.of(dual, monotone.ranking(program.view), monotone.title)
        point, outcome = ascend(ordered, ordered.at(point.prices, point.p), settings)
        if outcome == "infeasible":  # its proof holds only for ordered p, so there are no prices
            return Answer(None, outcome=outcome, build_seconds=building)
        prices = ordered.order_prices(point, order_rows)
    ends = np.cumsum([len(row.excess) for row in rows])
    for row, price in zip(rows, np.split(point.prices / magnitude, ends[:-1]), strict=True):
        prices[row.name] = price
    prices = {name: price * variance_weight for name, price in prices.items() if name != _OBJECTIVE}
    answer = Answer(None, prices, outcome=outcome, build_seconds=building)
    if outcome == "infeasible":
        return answer
    p = coarse_p if answer.stopped_early and coarse_p is not None else point.p
    return replace(answer, decision=decision_from(problem, p))


def is_faster_than_interior(problem: LearningTargeting) -> bool:
    """Whether its dense matrix of rows by moments is small. Parity of many groups is not."""
    program = problem.program
    on_moments = [row for row in program.rows if program.view.individual not in row.excess.terms]
    moments = {block for row in on_moments for block in row.excess.terms}
    entries = sum(len(row.excess) for row in on_moments) * sum(block.size for block in moments)
    return entries <= max(500_000, 30 * program.view.trial.size)


DUAL = Method("dual", LearningTargeting, solve_dual, worth_trying=is_faster_than_interior)


def _monotone(problem: LearningTargeting) -> Monotone | None:
    """The constraint that pooling can keep, if there is one. Any other is rows like the rest."""
    people = problem.program.view.trial
    if np.ptp(people.lower) or np.ptp(people.upper):
        return None
    pooled = (r for r in problem.rules if isinstance(r, Monotone) and r.penalty is None)
    return next((rule for rule in pooled if type(rule) in (Monotone, SameInCluster)), None)


def _split_objective(program: Program[TargetingView], objective: Affine) -> tuple[float, Affine]:
    """A custom objective as a weight on everyone's variance, and the rest.

    Eq. (3) needs that weight to be positive. Where it is 0, a trace takes its place, too small to
    matter beside the rest.
    """
    blocks_in_use(program)  # refuses an objective that is not convex
    people, weight, rest = program.view.trial, 0.0, dict(objective.terms)
    for block in filter(is_own_variance, objective.terms):
        factors = objective.terms[block].toarray()
        weight += factors.min()
        rest[block] = csr_array(factors - factors.min())
    if not weight:
        nearest_edge = min(np.min(people.lower), 1 - np.max(people.upper))
        weight = max(1e-7 * nearest_edge, 1e-10) * program.unit / people.outcome_variance
    return float(weight), Affine(rest, np.zeros(1))


def _refuse_what_it_cannot_price(program: Program[TargetingView]) -> None:
    def refuse(name: str, reason: str) -> Refusal:
        return Refusal(f"dual cannot honour {name!r}: {reason}. Use the solver interior or cvxpy.")

    moments, on_p = set[Block](), 0
    for row in program.rows:
        moments |= row.excess.terms.keys() - {program.view.individual}
        on_p += len(row.excess) * (program.view.individual in row.excess.terms)
        if on_p > MOST_ROWS_ON_P:
            raise refuse(row.owner, f"it takes the rows on p past {MOST_ROWS_ON_P}")
        if sum(block.size for block in moments) > MOST_MOMENTS:
            raise refuse(row.owner, f"it takes the number of moments past {MOST_MOMENTS}")


def _lagrangian(program: Program[TargetingView]) -> tuple[Lagrangian, Floats]:
    """The dual with its rows freed of their units, and the unit of each."""
    view, rows = program.view, program.rows
    blocks = [block for block in blocks_in_use(program) if block is not view.individual]
    people = view.people(blocks)
    matrix = np.block([[_dense(row, block) for block in blocks] for row in rows])
    scales = np.concatenate([np.atleast_1d(block.scale) for block in blocks])  # type: ignore[arg-type]

    # A row on each person's p is a moment of its own.
    on_p = [view.individual in row.excess.terms for row in rows]
    if any(on_p):
        chosen = [row for row, used in zip(rows, on_p, strict=True) if used]
        factors = np.vstack([_dense(row, view.individual) for row in chosen])
        places = np.repeat(on_p, [len(row.excess) for row in rows]).nonzero()[0]
        matrix = np.hstack([matrix, np.arange(len(matrix))[:, None] == places])
        scales = np.concatenate([scales, np.abs(factors).sum(axis=1)])
        own = tuple(MomentTerm(factor / people.weight) for factor in factors)
        people = replace(people, terms=people.terms + own)

    constant = np.concatenate([row.excess.constant for row in rows])
    magnitude = (np.abs(matrix) * scales).max(axis=1)
    magnitude = np.where(magnitude > 0, magnitude, np.abs(constant) + (constant == 0))
    ranges = [(1.0, 1.0) if row.name == _OBJECTIVE else row.price_range for row in rows]
    least, most = np.repeat(ranges, [len(row.excess) for row in rows], axis=0).T * magnitude
    matrix, constant = matrix / magnitude[:, None], constant / magnitude
    people = people.smoothed(people.outcome_variance)
    return Lagrangian(people, matrix, constant, least, most, scales), magnitude


def _dense(row: Row, block: Block) -> Floats:
    matrix = row.excess.terms.get(block)
    return np.zeros((len(row.excess), block.size)) if matrix is None else matrix.toarray()


def _start(dual: Lagrangian, settings: Settings) -> tuple[Point, Floats | None]:
    """The prices of a coarse version of the problem, in which similar people are one, and its p.

    A cell's moments are those of its people, so that p is a design to fall back on.
    """
    free = np.clip(0.0, dual.least, dual.most)
    if (cells := _cells(dual.people)) is not None:
        people, places = dual.people.merged(cells)
        coarse = replace(dual, people=people)
        with grace():
            point, outcome = ascend(coarse, coarse.at(free, None), settings, _COARSE_TOLERANCE)
        coarse_p = point.p[places][cells]
        start = dual.at(point.prices, coarse_p)
        if outcome == "finished" or dual.proves_infeasible(start):
            return start, coarse_p
    return dual.at(free, None), None


def _cells(people: People) -> Ints | None:
    """Each person's cell, by group and by band of each number; None if there are too many."""
    most = people.size // 4
    groups = {id(t.codes): t for t in people.terms if t.codes is not None}.values()
    scores = [trait for trait in people.traits() if trait.dtype.kind == "f"]
    count = int(np.prod([float(term.size) for term in groups]))
    wanted = float(np.clip(people.size / 24, *_COARSE))
    bands = round(max(wanted / count, _FINEST) ** (1 / max(len(scores), 1)))
    if count * bands ** len(scores) > most:
        return None
    cells = np.zeros(people.size, np.intp)
    for term in groups:
        cells = cells * term.size + term.codes  # type: ignore[operator]
    for score in scores:
        if (width := (score.max() - (lowest := score.min())) * (1 + 1e-9)) > 0:
            cells *= bands
            cells += ((score - lowest) * (bands / width)).astype(np.intp)
    return cells
