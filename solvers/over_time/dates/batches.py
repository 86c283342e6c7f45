"""The search for least batches alone, which opens or closes one step at a time.

With no fee and no limit on their number, dates are too plentiful for `bounds` to tell sets apart.
But then only the steps with too small a batch need deciding, and a linear program shows which.
"""

from dataclasses import replace
from itertools import islice
from math import ceil
from time import perf_counter

import numpy as np

from ....base.arrays import Flags, Floats
from ....base.errors import Refusal
from ....models.over_time.constraints import MinBatch
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.view import OverTimeView
from ...certify.over_time import feasible_objective
from ...interface import Answer, Settings
from ...lp.program import LinearProgram
from ...lp.program import Solved as Relaxed
from ..milp.formulation import formulate
from .fixed import OUT_OF_ORDER, ByColumns, Solved, Stop
from .proof import Choices, OpenOrClosedTree, as_flags
from .rows import DateRows, Multipliers
from .search import Search

_OPTIONS = {"simplex_dual_edge_weight_strategy": 1}  # Devex starts sooner from a given basis
_SLIVER = 1e-9  # of a batch
_LOSS = 1e-7  # of the objective: more than this, and putting a plan in rank order has a cost
_RECHECK_SHARE = 0.25  # of the time that solving a node takes, at most


def has_only_batches(problem: OverTimeAllocation) -> bool:
    """Whether least batches are all that reads the rounds, and there is just one scenario."""
    program, rounds = problem.program, problem.decision.rounds
    assert program.objective is not None
    readers = {row.owner for row in program.rows if rounds in row.excess.terms} - {"rounds"}
    batches = {rule.title for rule in problem.rules if type(rule) is MinBatch}
    is_read_elsewhere = bool(readers - batches) or rounds in program.objective.terms
    return bool(readers) and not is_read_elsewhere and not problem.scenarios


def least_batches(problem: OverTimeAllocation) -> Floats:
    """By step, the most people that any `min-batch` asks for. It is 0 for steps in the past."""
    batches = [rule.people for rule in problem.rules if type(rule) is MinBatch]
    least = np.max([np.full(problem.horizon, people) for people in (0, *batches)], axis=0)
    return np.asarray(least * problem.decision.open)


class BatchSearch(Search[Choices]):
    """Splits a node at a step whose batch is too small, and dives from every node that it takes.

    Args:
        rows: The rows of a problem that `has_only_batches`.
        settings: The deadline, and where to report progress.
        level: The states that are rare at this level are left out.
    """

    def __init__(self, rows: DateRows, settings: Settings, level: float) -> None:
        super().__init__(rows.problem, settings)
        self._rows, self._problem = rows, rows.problem
        self._relaxation = Relaxation(rows, settings, level)
        self._least = least_batches(rows.problem)
        self._splits: dict[Choices, int] = {}
        self._multipliers: dict[Choices, Multipliers] = {}
        self._by_columns: ByColumns | None = None

    def tree(self, share: float = 1.0) -> OpenOrClosedTree:
        branches = islice(self._splits.items(), ceil(share * len(self._splits)))
        return OpenOrClosedTree(dict(branches), dict(self._multipliers))

    def _start(self) -> None:
        self._add((), np.inf)

    def _explore(self, node: Choices, bound: float) -> None:
        while (found := self._solve(node)) is not None:
            bound, values = found
            people = self._relaxation.people @ values
            distance = np.minimum(people, self._least - people)  # from nobody or a whole batch
            distance[[abs(choice) - 1 for choice in node]] = 0
            distance[distance <= _SLIVER * self._least] = 0
            if not distance.any():
                self._offer(self._as_plan(node, bound, values))
                return
            step = self._splits[node] = int(distance.argmax()) + 1
            nearer = step if 2 * people[step - 1] >= self._least[step - 1] else -step
            self._add((*node, -nearer), bound)
            node = (*node, nearer)

    def _solve(self, node: Choices) -> tuple[float, Floats] | None:
        """The node's bound and the solution behind it, unless it cannot beat the best plan."""
        began = perf_counter()
        is_open, is_closed = as_flags(node, self._problem.horizon)
        solution = self._relaxation.solve(is_open, is_closed).scaled
        self.nodes += 1
        self.seconds_to_recheck += _RECHECK_SHARE * (perf_counter() - began)
        if solution.outcome in ("infeasible", "failed"):  # HiGHS can fail on an infeasible one
            self._by_columns = self._by_columns or ByColumns(self._rows, self._settings)
            self._multipliers[node] = self._by_columns.disproof(is_open, is_closed)
            return None
        if solution.values is None or solution.duals is None or solution.objective is None:
            raise Stop("failed" if solution.outcome == "finished" else solution.outcome)
        matrices = self._relaxation.program
        self._multipliers[node] = Multipliers(matrices.prices(solution.duals, self._rows.rows))
        bound = solution.objective * matrices.unit
        return (bound, solution.values) if bound > self._cutoff else None

    def _as_plan(self, node: Choices, objective: float, solution: Floats) -> Solved:
        problem, relaxation = self._problem, self._relaxation
        is_open, is_closed = as_flags(node, problem.horizon)
        is_open |= ~is_closed & (relaxation.people @ solution > _SLIVER * self._least)

        def answer() -> Answer:
            values = relaxation.program.values(solution)
            values[problem.decision.rounds] = is_open.astype(float)
            values[relaxation.formulation.share] *= is_open[relaxation.step_of_share]
            policy, disordered = relaxation.formulation.policy(values)
            auxiliaries = {block.name: values[block] for block in problem.program.variables}
            plan = Answer(policy, self._multipliers[node].prices, auxiliaries)
            if disordered and feasible_objective(problem, plan) < objective - _LOSS * abs(
                objective
            ):
                raise Refusal(OUT_OF_ORDER)
            return plan

        return Solved(self._multipliers[node], objective, answer)


class Relaxation:
    """`milp`'s linear program, held in HiGHS. A step that is undecided takes a batch of any size.

    Attributes:
        people: Times a solution, the people treated at each step.
        step_of_share: The step, from 0, of each of the formulation's shares.
    """

    def __init__(self, rows: DateRows, settings: Settings, level: float) -> None:
        problem, decision = rows.problem, rows.problem.decision
        self.formulation = formulation = formulate(problem, level)
        links = ("rounds.definition", "_round_open")  # a closed step gets bounds in their place
        kept = tuple(row for row in formulation.program.rows if row.name not in links)
        self.program = LinearProgram(replace(formulation.program, rows=kept))
        self.people = self.program.coefficients(OverTimeView(decision).treated.affine)
        self.step_of_share = np.resize(
            problem.lattice.step[formulation.states] - 1, formulation.share.size
        )
        self._settings = Settings(options=_OPTIONS, deadline=settings.deadline)

    def solve(self, is_open: Flags, is_closed: Flags) -> Relaxed:
        """Solve from the last basis, with a whole batch at each open step and none if closed."""
        formulation, program = self.formulation, self.program
        program.set_bounds(formulation.problem.decision.rounds, is_open, is_open)
        program.set_bounds(formulation.share, 0.0, ~is_closed[self.step_of_share])
        return program.solve_relaxation(self._settings)
