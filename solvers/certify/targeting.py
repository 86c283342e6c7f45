"""Learning and targeting, as the recheck sees it.

With every row replaced by a charge, the best response is Eq. (3) for each person.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...base import fields
from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...models.language.affine import Block
from ...models.result import RowReport
from ...models.targeting.design import Design
from ...models.targeting.limits import hard_limits
from ...models.targeting.people import dot, pick
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.response import derivatives
from ..interface import Answer
from ..targeting.blocks import blocks_in_use
from .charges import Prices
from .evaluation import Evaluation
from .evaluator import Evaluator


class DesignEvaluator(Evaluator[LearningTargeting]):
    """The decision is each person's probability of treatment."""

    result_type = Design
    decision_fields = ("probabilities",)
    precision = 1e-9

    def __init__(self, problem: LearningTargeting) -> None:
        super().__init__(problem)
        self._near: Floats | None = None  # the p last evaluated, where a best response starts
        self._response: tuple[Mapping[Block, Floats], float, Floats] | None = None  # the latest

    def evaluate(self, answer: Answer) -> Evaluation:
        problem = self.problem
        everyone = _checked(answer.decision, len(problem.table))
        evaluation = self._rows_at(everyone[self.program.view.interval.rows], answer.auxiliaries)
        if self.program.natives:
            from ..targeting.natives import with_natives  # which imports CVXPY

            evaluation = with_natives(problem, everyone, evaluation)
        evaluation = _with_limits(problem, everyone, evaluation)
        return replace(evaluation, decision={"probabilities": everyone})

    def best_response(self, charges: Mapping[Block, Floats], with_objective: bool) -> float:
        variance_weight = float(with_objective and self.program.objective is None)
        people = self.program.view.people(list(charges))
        start = np.full(people.size, 0.5) if self._near is None else self._near
        start = start.clip(people.lower, people.upper)
        p = people.respond(list(charges.values()), start, variance_weight)
        variance, moments = people.measure(p)
        self._response = charges, variance_weight, p
        return float(variance_weight * variance + sum(map(dot, charges.values(), moments)))

    def evaluate_anywhere(self, random: np.random.Generator) -> Evaluation:
        program, people = self.program, self.program.view.trial
        own = {b.name: random.uniform(0, 2, b.size) * program.scales[b] for b in program.variables}
        return self._rows_at(random.uniform(people.lower, people.upper, people.size), own)

    def reports(self, evaluation: Evaluation, prices: Prices) -> tuple[RowReport, ...]:
        """A limit on each person also has a price: for loosening it for everyone at once."""
        reports = {report.name: report for report in super().reports(evaluation, prices)}
        limits = hard_limits(self.problem.constraints)
        if limits and prices:
            interval, pressure = self.program.view.interval, self._pressure()
            for limit in limits:
                lower, upper = limit.bounds(self.problem.table)
                is_floor = pick(lower, interval.rows) == pick(interval.lower, interval.rows)
                is_cap = pick(upper, interval.rows) == pick(interval.upper, interval.rows)
                report = reports[limit.title]
                if report.slack[0] > 0 or np.any(is_floor | is_cap):
                    held_by_it = np.where(pressure > 0, is_floor, is_cap)
                    price = frozen(np.array([np.abs(pressure[held_by_it]).sum()]))
                    reports[limit.title] = replace(report, price=price)
        return tuple(reports.values())

    def _rows_at(self, p: Floats, auxiliaries: Mapping[str, Floats]) -> Evaluation:
        """The cost and the program's rows, at these probabilities for the people in the trial."""
        program, view, self._near = self.program, self.program.view, p
        read = dict.fromkeys([*blocks_in_use(program), *program.blocks_read])
        blocks = [block for block in read if block is not view.individual]
        with np.errstate(divide="ignore", invalid="ignore"):  # a user's p may be 0 or 1
            variance, moments = view.people(blocks).measure(p)
            values = {view.individual: p, **dict(zip(blocks, moments, strict=True))}
            evaluation = Evaluation.of(program, values, auxiliaries, variance)
        return replace(evaluation, cost=np.inf) if np.isnan(evaluation.cost) else evaluation

    def _pressure(self) -> Floats:
        """What a unit more of p would cost, for each person whom a bound holds in the response."""
        assert self._response is not None
        charges, variance_weight, p = self._response
        people = self.program.view.people(list(charges))
        a0, a1, charge = people.charges_on_people([*charges.values()], variance_weight)
        slope, _ = derivatives(a0, a1, charge, p)
        return np.asarray(people.weight * slope * ((p <= people.lower) | (p >= people.upper)))


def _checked(decision: Floats | None, size: int) -> Floats:
    p = fields.array("probabilities", decision)
    if p.shape != (size,):
        raise InputError(f"give one probability for each of the {size:,} rows, not {p.size:,}.")
    if not 0 <= p.min() <= p.max() <= 1:
        row = int(np.argmin((p >= 0) & (p <= 1)))
        raise InputError(f"probabilities lie from 0 to 1, but number {row + 1} is {p[row]:g}.")
    return frozen(p)


def _with_limits(problem: LearningTargeting, p: Floats, evaluation: Evaluation) -> Evaluation:
    """Add gamma and the limits on each person, which are not rows of the program."""
    in_trial, gamma = p[problem.program.view.interval.rows], problem.gamma
    past_gamma = max(gamma - in_trial.min(), in_trial.max() - 1 + gamma, 0.0)
    reports, violations = list(evaluation.reports), {"gamma": past_gamma / (gamma or 1)}
    for limit in hard_limits(problem.constraints):
        lower, upper = limit.bounds(problem.table)
        slack = np.minimum(p - lower, upper - p).min(keepdims=True)
        violations[limit.title] = max(-slack[0], 0.0)
        reports.append(RowReport(limit.title, limit.title, frozen(slack), None))
    return replace(evaluation.with_violations(violations), reports=tuple(reports))
