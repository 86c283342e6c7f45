"""An over-time allocation, as the recheck sees it.

A policy is evaluated by one forward pass. With every row replaced by a charge, each person's
problem is a small dynamic program, so the best response is one backward pass.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping, frozen
from ...base.deadline import GRACE
from ...base.errors import InputError
from ...models.language.affine import Block
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import accuracy_note
from ...models.over_time.queues import ORDER_TOLERANCE
from ..interface import Answer
from ..over_time.dates.proof import bound_of_tree
from ..over_time.pricing.scope import budget_left
from ..over_time.pricing.search import find_price
from ..over_time.rare_states import without_rare_states
from .charges import Prices, charge_for, cost_row
from .evaluation import SURELY_BROKEN, Evaluation
from .evaluator import Evaluator, Proof

_MANY_MOVES = 1_000_000  # past this, a search for the budget's price could outlast the grace
_OVER_ONE = 1e-12  # by which the fractions of a state may sum to more than 1, through rounding


class PlanEvaluator(Evaluator[OverTimeAllocation]):
    """The decision is a policy: the fraction treated in each state."""

    result_type = Plan
    decision_fields = ("policy", "present", "schedule")
    precision = 1e-12

    def evaluate(self, answer: Answer) -> Evaluation:
        problem, lattice, program = self.problem, self.problem.lattice, self.program
        policy = self._checked(answer.decision)
        present = lattice.present(policy)
        values = problem.decision.values(policy, present, program.blocks_read)
        values |= _worst_of(problem, values)
        evaluation = self._tidied(values, policy * present, answer.auxiliaries)
        others = dict(answer.native_violations)
        passing = lattice.disorder(policy, present) if problem.imposes_order else 0.0
        if passing > ORDER_TOLERANCE:
            others["ranked"] = max(passing, SURELY_BROKEN)
        decision = {
            "policy": frozen(policy),
            "present": frozen(present),
            "fees": float(program.fees.value(evaluation.values).max()),
        }
        if problem.scenarios:
            schedule = evaluation.values[problem.decision.schedule] + 0.0
            decision["schedule"] = frozen(schedule.reshape(problem.treatment_costs.shape))
        return replace(evaluation.with_violations(others), decision=decision)

    def best_response(self, charges: Mapping[Block, Floats], with_objective: bool) -> float:
        constant, reward = self.problem.decision.rewards(charges)
        return -(constant + self.problem.lattice.best_total(reward))

    def keeping_prices(self, prices: Prices) -> Mapping[str, Any]:
        rows = (row for row in self.program.rows if row.name in prices)
        valid = ((row.name, frozen(np.clip(prices[row.name], *row.price_range))) for row in rows)
        return {"all_prices": FrozenMapping(valid)}

    @property
    def doubt(self) -> str:
        return accuracy_note(self.problem.lattice.error) or ""

    def least_cost_in_tree(self, tree: object, values: Mapping[Block, Floats]) -> float:
        return -bound_of_tree(self.problem, tree, values)

    def proofs_by_prices(self, answer: Answer, evaluation: Evaluation) -> Iterator[Proof]:
        """The solver's prices; and then the budget's best, which also bounds a plan with none."""
        for proof in super().proofs_by_prices(answer, evaluation):
            yield proof
            if answer.stopped_early and np.isfinite(proof.least_cost):
                return
        is_hurried = answer.stopped_early and self.problem.lattice.transition.nnz > _MANY_MOVES
        deadline = perf_counter() + GRACE / 2 if is_hurried else None
        if prices := self._with_best_budget_price(answer.prices, evaluation.values, deadline):
            least_cost = self.least_cost(prices, evaluation.values)
            yield Proof("prices", least_cost, {} if evaluation.broken else prices)

    def _checked(self, given: Floats | None) -> Floats:
        lattice, policy = self.problem.lattice, fields.array("a policy", given)
        if policy.shape == lattice.gain.shape:
            treated = np.atleast_2d(policy).sum(axis=0)
            if policy.min() >= 0 and treated.max() <= 1 + _OVER_ONE:
                return policy
        each = " for each treatment, summing to at most 1" if lattice.treatments > 1 else ""
        raise InputError(f"a policy must hold {lattice.size} fractions, one for each state{each}.")

    def _tidied(
        self, values: dict[Block, Floats], treated: Floats, auxiliaries: Mapping[str, Floats]
    ) -> Evaluation:
        """Evaluate without any round at which nobody is treated, or money that nobody spends.

        A solver may leave those in. They stay only if the plan does worse without them.
        """
        program, least = self.program, _least_rounds_and_schedule(self.problem, treated)
        as_given = Evaluation.of(program, values, auxiliaries)
        if program.natives or all((as_given.values[b] == v).all() for b, v in least.items()):
            return as_given
        for others in (auxiliaries, {}):
            tidy = Evaluation.of(program, values | least, others)
            is_as_good = tidy.cost <= as_given.cost + self.rounding("prices", tidy.values)
            if not tidy.broken and (as_given.broken or is_as_good):
                return tidy
        return as_given

    def _with_best_budget_price(
        self, prices: Prices, values: Mapping[Block, Floats], deadline: float | None
    ) -> Prices:
        """The other prices as they are, and the budget's that gives the best bound with them.

        There are none if the others leave a variable free to gain without limit.
        """
        problem, lattice, program = self.problem, self.problem.lattice, self.program
        weights = problem.decision.weights
        others = {name: price for name, price in prices.items() if name != "budget"}
        others.pop("schedule.definition", None)
        rows = {row.name: len(row.excess) for row in program.rows}
        for name in rows.keys() & {"max-min", "worst-share"}:
            others.setdefault(name, np.full(rows[name], 1 / rows[name]))
        constant, charges = charge_for(program, others, values, in_full=cost_row(program))
        if constant == -np.inf and not prices:
            return {}
        gains = problem.decision.rewards(charges)[1]
        # With scenarios, each pays the price on its own weighted share of the schedule.
        costs = lattice.costs * weights[lattice.scenario] if problem.scenarios else lattice.costs
        kept, is_kept = without_rare_states(problem)
        if is_kept is not None:
            gains, costs = gains[:, is_kept], costs[:, is_kept]
        priced = replace(kept, gains=gains, costs=costs)
        price = find_price(priced, budget_left(problem), deadline).price
        entries = rows.get("budget", 1)
        others["budget"] = np.full(entries, price / entries)
        if problem.scenarios:
            others["schedule.definition"] = price * weights.repeat(problem.treatment_costs.size)
        return others


def feasible_objective(problem: OverTimeAllocation, answer: Answer) -> float:
    """An answer's objective, or −inf if it has no plan or breaks a hard constraint."""
    if answer.decision is None:
        return -np.inf
    evaluation = PlanEvaluator(problem).evaluate(answer)
    return -np.inf if evaluation.broken else -evaluation.cost


def _worst_of(problem: OverTimeAllocation, values: dict[Block, Floats]) -> dict[Block, Floats]:
    """The value of the variable that stands for the worst-off group or scenario."""
    program = problem.program
    for row in program.rows:
        if row.owner in ("max-min", "worst-share") and program.objective is not None:
            (worst,) = program.objective.terms
            return {worst: -row.excess.value({**values, worst: np.zeros(1)}).max(keepdims=True)}
    return {}


def _least_rounds_and_schedule(problem: OverTimeAllocation, treated: Floats) -> dict[Block, Floats]:
    """The smallest values of the shared auxiliaries that these treatments allow."""
    lattice, decision, least = problem.lattice, problem.decision, {}
    if decision.rounds in problem.program.variables:
        least[decision.rounds] = lattice.by_cell(treated).any(axis=1).astype(float)
    if problem.scenarios:
        spend = decision.tally(np.atleast_2d(treated), decision.spend)
        spend = spend.reshape(lattice.horizon, lattice.scenarios, -1)
        least[decision.schedule] = spend.max(axis=1).ravel()
    return least
