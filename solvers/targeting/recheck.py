"""The recheck: a targeting answer's objective, rows and bound, from the problem's own data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...models.language.affine import Affine, Block
from ...models.language.program import Program, Row
from ...models.result import RowReport, Status
from ...models.targeting.design import Design
from ...models.targeting.limits import hard_limits
from ...models.targeting.people import dot, pick
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.response import derivatives
from ...models.targeting.view import TargetingView
from ..certify.audit import Audit, price_rows, verdict, without_decision
from ..interface import Answer
from .blocks import blocks_in_use
from .cuts import NativeCut

_ROUNDING = 1e-9  # of a custom objective's largest term, since its optimum may be 0


def recheck(problem: LearningTargeting, answer: Answer, solver: str) -> Design:
    """Turn what a solver claims into a result. Nothing but the decision is taken on trust."""
    design = Design(problem=problem, solver=solver, status=without_decision(answer))
    program = problem.program
    if program.is_linear and answer.prices:
        answer = replace(answer, bound=None)  # prices can prove this one, so only prices count
    if answer.decision is None:
        if answer.outcome == "infeasible" and (doubt := _doubt_infeasible(program, answer)):
            return replace(design, status=Status.INACCURATE, message=doubt)
        proof = None if answer.bound is None else "search"
        return replace(design, bound=answer.bound, proof=proof, message=answer.message)

    everyone = _checked(answer.decision, len(problem.table))
    p = everyone[program.view.interval.rows]
    with np.errstate(divide="ignore", invalid="ignore"):  # a user's p may be 0 or 1
        objective, audit = _evaluate(program, p, answer)
    if program.natives:
        from .natives import audit_natives

        audit = audit_natives(problem, everyone, answer, audit)

    # A solver that gave up may still have gone far enough for its prices to settle the matter.
    may_be_infeasible = audit.broken and not (audit.miswritten or program.variables)
    if may_be_infeasible and answer.prices and _hard_rows_cost(program, answer, audit, p) > 1e-9:
        return replace(design, status=Status.INFEASIBLE)

    pressure = None
    if answer.prices:
        dual = _Dual.at(program, answer.prices, audit.values, p, with_objective=True)
        design = replace(design, bound=dual.value, proof="prices")
        pressure = dual.pressure() if hard_limits(problem.constraints) else None
    if answer.bound is not None and (design.bound is None or answer.bound > design.bound):
        design = replace(design, bound=answer.bound, proof="search")
    audit = _with_limits(problem, everyone, pressure, audit)
    design = replace(design, probabilities=everyone, objective=objective + audit.penalty)
    noise = 0.0 if program.objective is None else _ROUNDING * program.unit
    return verdict(design, audit, answer, noise)


def bound_with_cut(problem: LearningTargeting, answer: Answer, cut: NativeCut) -> float:
    """The bound from an answer's prices, with a solver's cut in place of the native constraints."""
    program, view = problem.program, problem.program.view
    line = Affine({view.individual: csr_array(cut.slopes[None])}, np.array([cut.constant]))
    program = replace(program, rows=(*program.rows, Row("", "", line)))
    values = {block: answer.auxiliaries[block.name] for block in program.variables}
    prices, start = {**answer.prices, "": np.ones(1)}, np.full(view.trial.size, 0.5)
    return _Dual.at(program, prices, values, start, with_objective=True).value


@dataclass(frozen=True, eq=False)
class _Dual:
    """The inner minimum of program (2) at some prices, which no feasible design can beat."""

    value: float
    p: Floats  # the probabilities that reach it
    program: Program[TargetingView]
    charges: Mapping[Block, Floats]
    variance_weight: float

    @classmethod
    def at(
        cls,
        program: Program[TargetingView],
        prices: Mapping[str, Floats],
        values: Mapping[Block, Floats],
        start: Floats,
        *,
        with_objective: bool,
    ) -> "_Dual":
        variance_weight = float(with_objective and program.objective is None)
        priced = program
        if program.objective is not None:  # it is charged like a row whose price is 1
            goal = Row("objective", "objective", program.objective)
            priced = replace(program, rows=(*program.rows, goal), objective=None)
            prices = {**prices, goal.name: np.array([float(with_objective)])}
        constant, charges = price_rows(priced, prices, values)
        people = program.view.people(list(charges))
        start = start.clip(people.lower, people.upper)
        p = people.respond(list(charges.values()), start, variance_weight)
        variance, moments = people.measure(p)
        value = constant + variance_weight * variance + sum(map(dot, charges.values(), moments))
        return cls(value, p, program, charges, variance_weight)

    def pressure(self) -> Floats:
        """What a unit more of p would cost, for each person who is held at a bound."""
        people, p = self.program.view.people(list(self.charges)), self.p
        factor, charge = people.charges_on_people([*self.charges.values()], self.variance_weight)
        slope, _ = derivatives(factor * people.a0, factor * people.a1, charge, p)
        return people.weight * slope * ((p <= people.lower) | (p >= people.upper))


def _evaluate(program: Program[TargetingView], p: Floats, answer: Answer) -> tuple[float, Audit]:
    """The objective before penalties, and every row, at these probabilities for the trial."""
    blocks = [block for block in blocks_in_use(program) if block is not program.view.individual]
    objective, moments = program.view.people(blocks).measure(p)
    values = {program.view.individual: p, **dict(zip(blocks, moments, strict=True))}
    audit = Audit.of(program, values, answer)
    if program.objective is not None:
        objective = float(program.objective.value(audit.values)[0])
    # The audit forgives a soft row that is off by a solver's tolerance. At a steep penalty even
    # that much is a real cost.
    penalties = {row.name: row.penalty for row in program.rows if row.penalty}
    slacks = ((penalties[r.name], r.slack) for r in audit.reports if r.name in penalties)
    in_full = -float(sum(penalty * slack.clip(None, 0).sum() for penalty, slack in slacks))
    if in_full - audit.penalty > 1e-7 * abs(objective):
        audit = replace(audit, penalty=in_full)
    return np.inf if np.isnan(objective) else objective, audit


def _doubt_infeasible(program: Program[TargetingView], answer: Answer) -> str:
    """Why a verdict of infeasible cannot be believed, or nothing if it can.

    The rows must be what the constraints say, which is tried at an arbitrary point. Any prices must
    be a proof by Farkas's lemma: even the cheapest design at them breaks a hard row.
    """
    random, people = np.random.default_rng(0), program.view.trial
    p = random.uniform(people.lower, people.upper, people.size)
    variables = {
        b.name: random.uniform(0, 2, b.size) * program.scales[b] for b in program.variables
    }
    _, audit = _evaluate(program, p, Answer(None, auxiliaries=variables))
    if audit.miswritten:
        return audit.complaint
    if answer.prices and program.is_linear and not _hard_rows_cost(program, answer, audit, p) > 0:
        return "the solver called it infeasible, but its prices do not prove that."
    return ""


def _hard_rows_cost(
    program: Program[TargetingView], answer: Answer, audit: Audit, start: Floats
) -> float:
    """The least that any design pays for the hard rows, relative to their size, at these prices.

    A design that keeps those rows pays nothing. So if this is above 0, there is none.
    """
    hard = [row for row in program.rows if row.penalty is None and row.name in answer.prices]
    prices = {row.name: answer.prices[row.name] for row in hard}
    size = sum(dot(np.abs(prices[row.name]), program.magnitude(row)) for row in hard)
    return _Dual.at(program, prices, audit.values, start, with_objective=False).value / (size or 1)


def _checked(decision: Floats, size: int) -> Floats:
    try:
        p = np.array(decision, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"probabilities must be numbers: {error}.") from error
    if p.shape != (size,):
        raise InputError(f"give one probability for each of the {size:,} rows, not {p.size:,}.")
    if not 0 <= p.min() <= p.max() <= 1:
        row = int(np.argmin((p >= 0) & (p <= 1)))
        raise InputError(f"probabilities lie from 0 to 1, but number {row + 1} is {p[row]:g}.")
    return frozen(p)


def _with_limits(
    problem: LearningTargeting, p: Floats, pressure: Floats | None, audit: Audit
) -> Audit:
    """Add gamma and the limits on each person, which are not rows of the program.

    A limit's price is for loosening it for everyone in the trial at once.
    """
    interval, gamma = problem.program.view.interval, problem.gamma
    rows, reports = interval.rows, list(audit.reports)
    past_gamma = max(gamma - p[rows].min(), p[rows].max() - 1 + gamma, 0.0)
    violations = {"gamma": past_gamma / (gamma or 1)}
    for limit in hard_limits(problem.constraints):
        lower, upper = limit.bounds(problem.table)
        slack = np.minimum(p - lower, upper - p).min(keepdims=True)
        violations[limit.title] = max(-slack[0], 0.0)
        is_floor = pick(lower, rows) == pick(interval.lower, rows)
        is_cap = pick(upper, rows) == pick(interval.upper, rows)
        price = None
        if pressure is not None and (slack[0] > 0 or np.any(is_floor | is_cap)):
            held_by_it = np.where(pressure > 0, is_floor, is_cap)
            price = frozen(np.array([np.abs(pressure[held_by_it]).sum()]))
        reports.append(RowReport(limit.title, limit.title, frozen(slack), price))
    return replace(audit, reports=tuple(reports), violations={**audit.violations, **violations})
