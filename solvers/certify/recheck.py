"""`certify`: turn what a solver claims into a result, from the problem's own data.

1. Evaluate the decision: its objective, and every row, both as built and on plain numbers.
2. Bound the optimum. At any prices, the best response to their charges is a bound.
3. Call it optimal only if the rows hold and the bound meets the objective.

So a solver may cut corners, such as leaving out rare states, at no risk. Here everything is a cost
to be minimised: an objective that is maximised has its sign turned.
"""

from dataclasses import replace
from typing import Any, overload

import numpy as np

from ...base.arrays import FrozenMapping
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.problem import Problem, require_problem
from ...models.result import OPTIMALITY, Result, Status
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...models.trial.design import TrialDesign
from ...models.trial.problem import OverTimeTrial
from ..interface import Answer
from .evaluation import Evaluation
from .evaluator import Evaluator, Proof
from .over_time import PlanEvaluator
from .targeting import DesignEvaluator
from .trial import TrialEvaluator

_EVALUATORS: dict[type, type[Evaluator[Any]]] = {
    OverTimeAllocation: PlanEvaluator,
    LearningTargeting: DesignEvaluator,
    OverTimeTrial: TrialEvaluator,
}
_NO_PROOF = Proof(None, -np.inf)


def evaluator_of(problem: object) -> Evaluator[Any]:
    """What the recheck needs to know of this problem. Raises `InputError` if it is not one."""
    given = require_problem(problem)
    return next(own(given) for kind, own in _EVALUATORS.items() if isinstance(given, kind))


@overload
def certify(problem: OverTimeAllocation, answer: Answer, solver: str = ...) -> Plan: ...
@overload
def certify(problem: LearningTargeting, answer: Answer, solver: str = ...) -> Design: ...
@overload
def certify(problem: OverTimeTrial, answer: Answer, solver: str = ...) -> TrialDesign: ...
@overload
def certify(problem: Problem, answer: Answer, solver: str = ...) -> Result: ...
def certify(problem: Problem, answer: Answer, solver: str = "") -> Result:
    """The result of this `solver`'s answer. It may hold a decision that breaks a constraint."""
    evaluator = evaluator_of(problem)
    if answer.decision is None:
        return _without_a_decision(evaluator, answer, solver)
    evaluation = evaluator.evaluate(answer)
    # A solver that gave up may still have gone far enough for its prices to settle the matter.
    if evaluation.broken and not evaluation.miswritten and evaluator.is_disproved(answer.prices):
        return evaluator.result(solver=solver, status=Status.INFEASIBLE, proof="prices")

    proof = _best_proof(evaluator, answer, evaluation)
    result = evaluator.result(
        solver=solver,
        status=Status.FEASIBLE,
        objective=evaluator.as_objective(evaluation.cost),
        bound=evaluator.as_objective(proof.least_cost) if proof.kind else None,
        proof=proof.kind,
        penalty=evaluation.penalty,
        violation=max(evaluation.violations.values(), default=0.0),
        constraints=evaluator.reports(evaluation, proof.prices or answer.prices),
        row_prices=FrozenMapping(proof.prices or answer.prices),
        variables=evaluation.variables,
        layouts=FrozenMapping((b.name, b.layout) for b in evaluator.program.named_variables),
        integers_fixed=answer.integers_fixed,
        **evaluation.decision,
        **evaluator.keeping_prices(proof.prices or answer.prices),
    )
    status, message = _verdict(result, evaluation, answer)
    if status in (Status.OPTIMAL, Status.FEASIBLE) and evaluator.doubt:
        status, message = Status.INACCURATE, evaluator.doubt
    return replace(result, status=status, message=message)


def _best_proof(evaluator: Evaluator[Any], answer: Answer, evaluation: Evaluation) -> Proof:
    """The tightest of the bounds. Each is worked out only while the gap is open."""
    best = _NO_PROOF
    for proof in evaluator.proofs(answer, evaluation):
        gap = evaluation.cost - proof.least_cost
        if abs(gap) <= evaluator.rounding(proof.kind, evaluation.values):
            return replace(proof, least_cost=evaluation.cost)
        if np.isfinite(proof.least_cost) and gap <= OPTIMALITY * abs(proof.least_cost):
            return proof
        if best.least_cost < proof.least_cost < np.inf:
            best = replace(proof, prices={})  # prices that leave a gap are not this decision's
    return best


def _verdict(result: Result, evaluation: Evaluation, answer: Answer) -> tuple[Status, str]:
    """The status and the reason for it, once the objective and the bound have been recomputed."""
    message = answer.message
    if evaluation.broken:
        return Status.INACCURATE, evaluation.complaint
    if result.gap is not None and result.gap <= OPTIMALITY:
        return Status.OPTIMAL, ""
    if answer.stopped_early:
        return Status(answer.outcome), message
    if answer.outcome == "failed":
        return Status.INACCURATE, message or "the solver failed on a feasible problem."
    if answer.integers_fixed and (result.bound is None or result.short_of_its_bound):
        return Status.FEASIBLE, message or "the search stopped before it closed the gap."
    if answer.prices or answer.bound is not None:
        unproved = "the decision is feasible, but the solver's proof does not close the gap."
        return Status.INACCURATE, message or unproved
    return Status.FEASIBLE, message


def _without_a_decision(evaluator: Evaluator[Any], answer: Answer, solver: str) -> Result:
    if answer.outcome == "infeasible":
        if doubt := _doubt_infeasible(evaluator, answer):
            return evaluator.result(solver=solver, status=Status.INACCURATE, message=doubt)
        kind = "tree" if answer.tree is not None else "prices" if answer.prices else "search"
        return evaluator.result(
            solver=solver, status=Status.INFEASIBLE, proof=kind, message=answer.message
        )
    if not answer.stopped_early:
        return evaluator.result(solver=solver, status=Status.INACCURATE, message=answer.message)
    proof = max([_NO_PROOF, *evaluator.proofs(answer, None)], key=lambda own: own.least_cost)
    is_bounded = bool(np.isfinite(proof.least_cost))
    return evaluator.result(
        solver=solver,
        status=Status(answer.outcome),
        bound=evaluator.as_objective(proof.least_cost) if is_bounded else None,
        proof=proof.kind if is_bounded else None,
        message=answer.message,
    )


def _doubt_infeasible(evaluator: Evaluator[Any], answer: Answer) -> str:
    """Why a verdict of infeasible cannot be believed, or nothing if it can.

    It rests on the rows, so they are compared with plain numbers at an arbitrary point. Any prices
    or tree that come with it must prove it.
    """
    evaluation = evaluator.evaluate_anywhere(np.random.default_rng(0))
    if evaluation.miswritten:
        return evaluation.complaint
    if answer.tree is not None:
        if evaluator.least_cost_in_tree(answer.tree, {}) < np.inf:
            return "the solver found no plan, but its tree does not prove that there is none."
    elif answer.prices and not evaluator.is_disproved(answer.prices):
        return "the solver called it infeasible, but its prices do not prove that."
    return ""
