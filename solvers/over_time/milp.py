"""`milp`: choose each step's spending in Pyomo, and let it go to the highest counts first.

The rank binaries rarely matter and cost a great deal. So the model is solved without them, and they
are added only at the steps where its solution breaks the order. `milp-full` has them all at once.
"""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..interface import Answer, Settings
from .certify import certify
from .formulation import Formulation, formulate

if TYPE_CHECKING:
    from .pyomo_model import PyomoModel


def solve_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any constraints, with rank binaries only where they are needed."""
    return _solve(problem, settings, set())


def solve_full_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any constraints, with a rank binary on every state."""
    return _solve(problem, settings, set(_ranked_cells(problem)))


def to_pyomo(problem: OverTimeAllocation, ranks: bool = True) -> Any:
    """The whole MILP as a `ConcreteModel`, in the problem's own units."""
    from .pyomo_model import PyomoModel

    formulation = formulate(problem, _ranked_cells(problem) if ranks else (), totals=True)
    return PyomoModel(formulation, natural=True).model


def _ranked_cells(problem: OverTimeAllocation) -> range:
    return range(problem.costs.size if problem.ranked else 0)


def _solve(problem: OverTimeAllocation, settings: Settings, ordered: set[int]) -> Answer:
    from .pyomo_model import PyomoModel

    deadline = None if settings.time_limit is None else perf_counter() + settings.time_limit
    building = 0.0
    while True:
        began = perf_counter()
        formulation = formulate(problem, ordered)
        model = PyomoModel(formulation)
        building += perf_counter() - began
        answer = replace(_run(problem, model, settings, deadline), build_seconds=building)
        if answer.decision is None:
            return _fallback(problem, answer)
        share, left = _shares(problem, formulation, model)
        treated, untreated = problem.lattice.mass * share, problem.lattice.mass * left
        if problem.ranked:
            policy = problem.lattice.by_rank(problem.lattice.by_cell(treated))
        else:
            policy = np.divide(share, share + left, out=np.zeros_like(share), where=share > 0)
        answer = _with_policy(problem, formulation, model, answer, policy)
        passing = problem.lattice.out_of_order(treated, untreated)
        broken = set(problem.grid.cell[passing > 1e-10 * treated.sum()].tolist()) - ordered
        if not problem.ranked or not broken or answer.outcome != "finished":
            return answer
        if certify(problem, answer, "milp").status == Status.OPTIMAL:  # the disorder was a tie
            return answer
        ordered = ordered | broken


def _run(
    problem: OverTimeAllocation, model: PyomoModel, settings: Settings, deadline: float | None
) -> Answer:
    """Solve; then, if there are integers, fix them and solve again for prices and clean values."""
    from .backends import run

    integers = model.integers
    seconds = None if deadline is None else max(deadline - perf_counter(), 1e-3)
    first = last = run(model.model, settings, seconds, bool(integers))
    finite = first.bound is not None and np.isfinite(first.bound)
    bound = first.bound * model.objective_unit if finite and first.bound is not None else None
    if not first.found:
        return Answer(None, bound=bound, outcome=first.outcome, message=first.message)
    if integers:
        model.fix_integers()
        last = run(model.model, settings, None, integer=False)
    return Answer(
        np.empty(0),
        prices=model.prices(last.duals, (row.name for row in problem.program.rows))
        if last.duals
        else {},
        auxiliaries={block.name: model.value(block) for block in problem.program.variables},
        bound=bound if integers or problem.program.natives else None,
        outcome=first.outcome,
        integers_fixed=bool(integers),
        message=first.message,
    )


def _shares(problem: OverTimeAllocation, formulation: Formulation, model: PyomoModel) -> Floats:
    """The shares treated and left, on the whole grid, without the solver's noise."""
    shares = np.zeros((2, problem.grid.size))
    for row, block in enumerate((formulation.share, formulation.left)):
        value = model.value(block)
        shares[row, formulation.states] = np.where(
            value > 1e-12 * np.asarray(block.scale), value, 0
        )
    return shares


def _with_policy(
    problem: OverTimeAllocation,
    formulation: Formulation,
    model: PyomoModel,
    answer: Answer,
    policy: Floats,
) -> Answer:
    """Attach the policy. Only Pyomo can evaluate native constraints, so its roll-out is loaded."""
    if problem.program.natives:
        view, present = problem.program.view, problem.lattice.present(policy)
        values = view.values(present * policy)
        values[formulation.share] = values[view.share_block][formulation.states]
        values[formulation.left] = (present * (1 - policy))[
            formulation.states
        ] / problem.lattice.mass[formulation.states]
        for block, value in values.items():
            model.set_value(block, value)
    return replace(answer, decision=policy, native_violations=model.native_violations())


def _fallback(problem: OverTimeAllocation, answer: Answer) -> Answer:
    """Out of time with no plan: treating nobody is one, if the constraints allow it."""
    idle = replace(answer, decision=np.zeros(problem.grid.size))
    if answer.outcome == "time_limit" and not problem.program.natives:
        return idle if certify(problem, idle, "milp").status != Status.INACCURATE else answer
    return answer
