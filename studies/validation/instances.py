"""A campaign's instances, and the check of one: every solver against the best of all policies."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count as counting
from typing import TypeVar

import numpy as np

from ...base import fields
from ...base.errors import Refusal
from ...instances.generators import random_over_time
from ...models import Prevention, Signal
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import OPTIMALITY, Status
from ...solvers import Settings, Solver
from ...solvers.parts import MOST_STEPS, solve_with
from ..exact import Unproved, prove
from ..exact.statement import statement_of
from ..jobs import run_campaign
from .form import (
    TIE,
    free_optimum,
    has_threshold_form,
    relative_gap,
    threshold_shortfall,
)

Outcome = TypeVar("Outcome")

MOST_INSTANCES = 1_000_000
OPTIMUM, THEOREM, EXACT = "free optimum", "Theorem 5.1", "exact proof"


@dataclass(frozen=True)
class CheckedInstance:
    """What one instance showed. A method that refused it is in neither mapping."""

    problem: OverTimeAllocation
    optimum: float
    gaps: Mapping[str, float]  # each method's relative distance from the optimum
    faults: Mapping[str, str]  # what was wrong, by method
    steps_used: int  # how many steps the optimum spends at
    waits: bool  # whether it spends after step 1
    form: str  # of the optimum found: "threshold", "tied" with a plan that has it, or "other"


def instance_numbers(count: int) -> range:
    """The numbers of a campaign's instances."""
    return range(fields.whole("count", count, least=1, most=MOST_INSTANCES))


def on_random_instances(
    function: Callable[[OverTimeAllocation], Outcome],
    draw: Callable[[tuple[int, int]], OverTimeAllocation],
    count: int,
    seed: int,
    workers: int | None,
    executor: Executor | None,
) -> Iterator[Outcome]:
    """The function of `draw((seed, number))` for each number below the count."""
    numbers, seed = instance_numbers(count), fields.whole("seed", seed)
    return run_campaign(lambda number: function(draw((seed, number))), numbers, workers, executor)


def long_instance(seed: tuple[int, int], most_steps: int) -> OverTimeAllocation:
    """A random instance that is too long to enumerate, and can be proved in exact arithmetic."""
    for attempt in counting(1):
        rng = np.random.default_rng([*seed, attempt])
        horizon = round(np.exp(rng.uniform(np.log(MOST_STEPS + 1), np.log(most_steps))))
        drawn = random_over_time((*seed, attempt), horizon=horizon, budget="share")
        noise = drawn.signal.noise if drawn.signal else 0.0
        signal = Signal(noise=noise, exponent=int(rng.integers(1, 3)))
        problem = replace(drawn, signal=signal, utility=Prevention())
        with suppress(Refusal):  # its numbers would be too long
            statement_of(problem)
            return problem
    raise AssertionError("the attempts never run out")


def check_instance(
    solvers: Mapping[str, str | Solver], problem: OverTimeAllocation
) -> CheckedInstance:
    """Set each solver, the exact proof and Theorem 5.1's form against the best of all policies."""
    best = free_optimum(problem)
    optimum, gaps, faults = best.objective or 0.0, {}, {}
    if best.status != Status.OPTIMAL:
        faults[OPTIMUM] = f"{best.status}. {best.message}"
    for name, solver in solvers.items():
        try:
            plan = solve_with(problem, solver, Settings())
        except Refusal:
            continue
        except Exception as error:  # a solver that crashes is a finding, and the rest still run
            faults[name] = f"raised {type(error).__name__}: {error}"
            continue
        if plan.objective is not None:
            gaps[name] = relative_gap(plan.objective, optimum)
        if plan.status != Status.OPTIMAL or gaps[name] > OPTIMALITY:
            reached = "no plan" if plan.objective is None else f"{plan.objective:.10g}"
            faults[name] = (
                f"{plan.status}: {reached} against {optimum:.10g}. {plan.message}".strip()
            )
    if (exact := _exact_optimum(problem, faults)) is not None:
        gaps[EXACT] = relative_gap(exact, optimum)
        if gaps[EXACT] > TIE:
            faults[EXACT] = f"the optimum is {exact:.15g}, not {optimum:.15g}."
    form = "threshold" if has_threshold_form(best) else "tied"
    # Where a plan is too long to enumerate, the certificate shows that one with the form ties.
    can_enumerate = problem.horizon <= MOST_STEPS
    if form == "tied" and can_enumerate and (shortfall := threshold_shortfall(problem)) > TIE:
        form, faults[THEOREM] = "other", f"its form loses {shortfall:.1e} of the optimum."
    used = best.spend > TIE * best.spend.sum()
    without_lattice = replace(problem)
    return CheckedInstance(
        without_lattice, optimum, gaps, faults, int(used.sum()), bool(used[1:].any()), form
    )


def _exact_optimum(problem: OverTimeAllocation, faults: dict[str, str]) -> float | None:
    try:
        return float(prove(problem).objective)
    except Unproved as error:
        faults[EXACT] = str(error)
    except Refusal:
        pass
    return None
