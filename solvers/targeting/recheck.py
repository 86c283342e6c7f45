"""The recheck: a targeting answer's objective, rows and bound, from the problem's own data."""

from dataclasses import replace

import numpy as np

from ...models.arrays import Floats, frozen
from ...models.errors import InputError
from ...models.result import RowReport
from ...models.targeting.design import Design
from ...models.targeting.limits import hard_limits
from ...models.targeting.population import Population, dot, pick
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.response import derivatives
from ..audit import Audit, price_rows, verdict, without_decision
from ..interface import Answer
from .blocks import blocks_in_use


def recheck(problem: LearningTargeting, answer: Answer, solver: str) -> Design:
    """Turn what a solver claims into a result. Nothing but the decision is taken on trust."""
    design = Design(problem=problem, solver=solver, status=without_decision(answer))
    program = problem.program
    if program.is_linear:
        answer = replace(answer, bound=None)  # prices can prove this one, so only prices count
    if answer.decision is None:
        proof = None if answer.bound is None else "search"
        return replace(design, bound=answer.bound, proof=proof, message=answer.message)
    everyone = _checked(answer.decision, len(problem.table))
    blocks = blocks_in_use(program)
    people, p = program.view.population(blocks), everyone[program.view.interval.rows]
    with np.errstate(divide="ignore", invalid="ignore"):  # a user's p may be 0 or 1
        variance, moments = people.measure(p)
        audit = Audit.of(program, dict(zip(blocks, moments, strict=True)), answer)
    if program.natives:
        from .natives import audit_natives

        audit = audit_natives(problem, everyone, answer, audit)

    pressure = None
    if answer.prices:
        constant, by_block = price_rows(program, answer.prices, audit.values)
        charges = {b.name: by_block.get(b, np.zeros(b.size)) for b in blocks}
        least, best = _least_cost(people, [*charges.values()], p)
        design = replace(design, bound=constant + least, proof="prices", charges=charges)
        if hard_limits(problem.constraints):
            pressure = _pressure(people, [*charges.values()], best)
    if answer.bound is not None and (design.bound is None or answer.bound > design.bound):
        design = replace(design, bound=answer.bound, proof="search")
    audit = _with_limits(problem, everyone, pressure, audit)
    if answer.outcome == "time_limit" and audit.broken:
        return replace(design, message="time ran out before a feasible design was found.")
    objective = (np.inf if np.isnan(variance) else variance) + audit.penalty
    return verdict(replace(design, probabilities=everyone, objective=objective), audit, answer)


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


def _least_cost(people: Population, charges: list[Floats], p: Floats) -> tuple[float, Floats]:
    """The inner minimum of program (2), and the probabilities that reach it."""
    best = people.respond(charges, p.clip(people.lower, people.upper))
    variance, moments = people.measure(best)
    return variance + sum(map(dot, charges, moments)), best


def _pressure(people: Population, charges: list[Floats], p: Floats) -> Floats:
    """What a unit more of p would cost, for each person who is held at a bound."""
    factor, charge = people.charges_on_people(charges, 1.0)
    slope, _ = derivatives(factor * people.a0, factor * people.a1, charge, p)
    return people.weight * slope * ((p <= people.lower) | (p >= people.upper))


def _with_limits(
    problem: LearningTargeting, p: Floats, pressure: Floats | None, audit: Audit
) -> Audit:
    """Add gamma and the limits on each person, which are not rows of the program.

    A limit's price is for loosening it for everyone in the trial at once.
    """
    interval, gamma = problem.program.view.interval, problem.gamma
    rows, reports = interval.rows, list(audit.reports)
    violations = {
        "gamma": max(gamma - p[rows].min(), p[rows].max() - 1 + gamma, 0.0) / (gamma or 1)
    }
    for limit in hard_limits(problem.constraints):
        lower, upper = limit.bounds(problem.table)
        slack = np.minimum(p - lower, upper - p).min(keepdims=True)
        violations[limit.title] = max(-slack[0], 0.0)
        price = None
        floors = pick(lower, rows) == pick(interval.lower, rows)
        caps = pick(upper, rows) == pick(interval.upper, rows)
        if pressure is not None and (slack[0] > 0 or np.any(floors | caps)):
            price = np.array([np.abs(pressure[np.where(pressure > 0, floors, caps)]).sum()])
        reports.append(RowReport(limit.title, limit.title, slack, price))
    return replace(audit, reports=tuple(reports), violations={**audit.violations, **violations})
