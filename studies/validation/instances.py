"""A campaign's instances, and the check of one: every solver against the best of all policies."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from ...base import fields
from ...base.errors import Refusal
from ...instances.generators import random_over_time
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import OPTIMALITY, Status
from ...solvers.interface import Settings, Solver
from ...solvers.solving import solve_with
from ..exact import Unproved, prove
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
    count: int,
    seed: int,
    most_steps: int,
    workers: int | None,
    executor: Executor | None,
) -> Iterator[Outcome]:
    """The function of `random_over_time((seed, number))` for each number below the count."""
    numbers = instance_numbers(count)
    job = partial(_job, function, fields.whole("seed", seed), most_steps)
    return run_campaign(job, numbers, workers, executor)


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
    if form == "tied" and (shortfall := threshold_shortfall(problem)) > TIE:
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


def _job(
    function: Callable[[OverTimeAllocation], Outcome], seed: int, most_steps: int, number: int
) -> Outcome:
    return function(random_over_time((seed, number), most_steps=most_steps))
