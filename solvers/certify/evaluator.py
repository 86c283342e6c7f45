"""What the recheck needs to know of a kind of problem, and the bounds that follow from that."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...models.language.affine import Block
from ...models.language.program import Program, Row
from ...models.problem import Problem
from ...models.result import Result, RowReport
from ..interface import Answer
from .charges import Prices, charge_for, cost_row
from .evaluation import Evaluation, gross_product

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_ROUNDING_IN_A_SEARCH = 1e-9  # of the objective's size: the solvers' own tolerance
_CLEARLY_BROKEN = 1e-10  # of the priced rows' size: what a proof of infeasibility must show


@dataclass(frozen=True, eq=False)
class Proof:
    """No feasible decision costs less than `least_cost`.

    Attributes:
        kind: As in `Result.proof`.
        least_cost: The bound, which is −inf if this proves nothing.
        prices: The prices behind it, if they are not the solver's own.
    """

    kind: str | None
    least_cost: float
    prices: Prices = field(default_factory=dict)


class Evaluator(ABC, Generic[AnyProblem]):
    """One problem, as the recheck sees it. A subclass writes `evaluate` and `best_response`.

    Attributes:
        result_type: The class of the problem's results.
        decision_fields: The fields of such a result that hold its decision.
        precision: How far rounding alone can take a bound, as a share of the objective's size.
    """

    result_type: ClassVar[Any]
    decision_fields: ClassVar[tuple[str, ...]]
    precision: ClassVar[float]

    def __init__(self, problem: AnyProblem) -> None:
        self.problem = problem

    @abstractmethod
    def evaluate(self, answer: Answer) -> Evaluation:
        """The cost and every row, at an answer's decision. Raises `InputError` if malformed."""

    @abstractmethod
    def best_response(self, charges: Mapping[Block, Floats], with_objective: bool) -> float:
        """The least Σ charge · variable that any decision pays, if no row binds it.

        An objective that the program does not hold as an expression is added if `with_objective`.
        """

    @property
    def program(self) -> Program[Any]:
        """The problem's rows."""
        return self.problem.program

    @property
    def doubt(self) -> str:
        """Why the problem's own numbers are too inaccurate for any verdict, if they are."""
        return ""

    # Bounds

    def proofs(self, answer: Answer, evaluation: Evaluation | None) -> Iterator[Proof]:
        """The bounds that an answer allows, beginning with those that trust the solver least."""
        values = {} if evaluation is None else evaluation.values
        if answer.tree is not None:
            yield Proof("tree", self.least_cost_in_tree(answer.tree, values))
        if evaluation is not None:
            yield from self.proofs_by_prices(answer, evaluation)
        if answer.bound is not None and not self._overlooks_a_variable(answer.prices, values):
            yield Proof("search", self.as_objective(answer.bound))

    def proofs_by_prices(self, answer: Answer, evaluation: Evaluation) -> Iterator[Proof]:
        """The bound at the solver's prices, if it gave any."""
        if answer.prices:
            yield Proof("prices", self.least_cost(answer.prices, evaluation.values))

    def least_cost(self, prices: Prices, values: Mapping[Block, Floats], *more: Row) -> float:
        """The Lagrangian bound: the least that cost + Σ price · excess can be, with no rows.

        A feasible decision pays at most its penalties in that sum, so this holds at any prices.
        `more` rows are charged at the price 1.
        """
        program = self.program
        constant, charges = charge_for(program, prices, values, in_full=[*cost_row(program), *more])
        return constant + self.best_response(charges, with_objective=True)

    def is_disproved(self, prices: Prices) -> bool:
        """Farkas's lemma: if every decision pays for the hard rows, then none keeps them all."""
        program = self.program
        hard = [row for row in program.rows if row.penalty is None and row.name in prices]
        size = sum(np.abs(prices[row.name]) @ program.magnitude(row) for row in hard)
        if not size:
            return False
        constant, charges = charge_for(program, prices, {}, rows=hard)
        paid = constant + self.best_response(charges, with_objective=False)
        return bool(paid > _CLEARLY_BROKEN * size)

    def least_cost_in_tree(self, tree: object, values: Mapping[Block, Floats]) -> float:
        """The least bound among a search tree's leaves: inf if all are infeasible."""
        raise InputError("only an answer over time can hold a tree.")

    def rounding(self, proof: str | None, values: Mapping[Block, Floats]) -> float:
        """A gap this small counts as none, which matters where the optimum is 0."""
        objective = self.program.objective
        if objective is None:
            return 0.0
        at_hand = (gross_product(m, values[b]) for b, m in objective.terms.items() if b in values)
        size = max(self.program.least_term, float(np.nan_to_num(np.sum(list(at_hand)), posinf=0)))
        is_the_solvers = proof == "search" or bool(self.program.envelopes)  # as tangents are
        return size * max(self.precision, _ROUNDING_IN_A_SEARCH if is_the_solvers else 0.0)

    def _overlooks_a_variable(self, prices: Prices, values: Mapping[Block, Floats]) -> bool:
        """Whether, at a search's own prices, a continuous variable gains without limit.

        The solver has then lost a coefficient in its tolerances, and its bound is void.
        """
        program = self.program
        if not prices or program.natives:
            return False
        continuous = tuple(block for block in program.variables if not block.integer)
        with_integers_fixed = replace(program, variables=continuous)
        constant, _ = charge_for(with_integers_fixed, prices, values, in_full=cost_row(program))
        return constant == -np.inf

    # Results

    def evaluate_anywhere(self, random: np.random.Generator) -> Evaluation:
        """The rows at an arbitrary point, which need not be a decision."""
        program = self.program
        blocks = dict.fromkeys([*program.blocks_read, *program.variables])
        point = {b: random.random(b.size) * program.scales.get(b, 1.0) for b in blocks}
        return Evaluation.of(program, point)

    def as_objective(self, cost: float) -> float:
        """A cost as the objective that the result reports, or the other way round."""
        return 0.0 - cost if self.result_type.maximises else cost

    def reports(self, evaluation: Evaluation, prices: Prices) -> tuple[RowReport, ...]:
        """Each relation's slack, and its price if it has one."""
        program = self.program
        ranges = {row.name: row.price_range for row in program.rows}
        written = {row.name: row for row in (*program.statements, *program.left_out)}
        if prices:
            free = {row.name: np.zeros(0) for row in program.left_out}
            prices = {**prices, **free, **program.prices_of_split_relations(prices)}

        def priced(report: RowReport) -> RowReport:
            valid = np.clip(prices[report.name], *ranges.get(report.name, (-np.inf, np.inf)))
            if report.name in written:
                valid = written[report.name].in_full(valid, 0.0)
            return replace(report, price=frozen(valid + 0.0))

        return tuple(priced(r) if r.name in prices else r for r in evaluation.reports)

    def keeping_prices(self, prices: Prices) -> Mapping[str, Any]:
        """Any fields in which a result keeps the prices of all its rows, definitions included."""
        return {}

    def result(self, **fields: Any) -> Result:
        """A result for this problem, with these `fields`."""
        result: Result = self.result_type(problem=self.problem, **fields)
        return result
