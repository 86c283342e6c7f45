"""Inside a process that makes runs: load the libraries, start the clock, solve, and reply."""

import gc
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from time import perf_counter, process_time
from typing import Any, BinaryIO, NamedTuple

import psutil

from ...base.errors import InputError, Refusal
from ...instances.files import load
from ...instances.library import LIBRARY
from ...models import LearningTargeting, OverTimeTrial
from ...models.over_time.passes import compile_passes
from ...models.over_time.problem import OverTimeAllocation
from ...solvers import Answer, Settings, Solver, solve
from ...solvers.parts import methods_for, never
from .contender import Contender
from .isolation import STARTED, kill_with_children
from .machine import forget_peak, peak_megabytes, version_of
from .run import RunRecord, Task

# The fields of a result that go into a run's record as they are.
_COPIED = (
    "objective",
    "bound",
    "gap",
    "proof",
    "nodes",
    "message",
    "build_seconds",
    "solve_seconds",
)
_PACKAGE_OF = {"highs": "highspy", "gurobi": "gurobipy", "cplex": "cplex", "scip": "pyscipopt"}


class _Warmed(NamedTuple):
    """What was learnt of a solver while its libraries were loaded."""

    time_limit: float | None
    backend_version: str


def main() -> None:
    """Make the runs that arrive on standard input, and reply on standard output."""
    # Solvers print, so the two pipes move to where no solver will touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for standard in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, tasks), daemon=True).start()

    def reply(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    warmed: dict[object, _Warmed] = {}
    while True:
        task: Task = pickle.loads(tasks.get())
        try:
            reply(_measure(task, warmed, lambda: reply(STARTED)))
        except InputError as error:
            reply(InputError(f"{task.contender.name}: {error}"))


def _receive(requests: BinaryIO, tasks: SimpleQueue[bytes]) -> None:
    """Pass the tasks on, and end this process when its parent does, even in the middle of a run."""
    try:
        while True:
            tasks.put(pickle.load(requests))
    finally:
        kill_with_children(psutil.Process())


def _measure(task: Task, warmed: dict[object, _Warmed], starting: Callable[[], None]) -> RunRecord:
    problem = replace(task.entry.build())  # a copy, so that nothing built earlier is reused
    contender = task.contender
    use = contender.is_own or contender.solver, type(problem)
    if use not in warmed:
        limit = _warm_up(contender, problem, task.limits.seconds)
        warmed[use] = _Warmed(limit, _backend_version(contender, problem))
        gc.collect()
        gc.freeze()  # or the collector would charge its walk through the libraries to a solver
    time_limit, backend_version = warmed[use]
    gc.collect()
    forget_peak()
    baseline = peak_megabytes()
    starting()
    began, cpu_before = perf_counter(), _cpu_seconds()
    run = _attempt(contender, problem, time_limit)
    return replace(
        run,
        seconds=perf_counter() - began,
        cpu_seconds=_cpu_seconds() - cpu_before,
        peak_mb=peak_megabytes(),
        baseline_mb=baseline,
        backend_version=backend_version,
    )


def _cpu_seconds() -> float:
    """Return the CPU time of this process's threads, and of its children that have ended."""
    times = os.times()
    return process_time() + times.children_user + times.children_system


def _warm_up(contender: Contender, problem: Any, seconds: float) -> float | None:
    """Keep imports off the clock, by solving a tiny problem; a wrong setting is found here too.

    Returns the time limit to hand to the solver: none, for a backend that cannot be given one.
    """
    tiny: Any = LIBRARY["noisy-18" if _is_over_time(problem) else "people-200"].build()
    tiny = replace(tiny, horizon=3) if _is_over_time(problem) else tiny
    if isinstance(problem, OverTimeTrial):
        tiny = load("dropout-trial")
    if not isinstance(problem, LearningTargeting):
        compile_passes()  # or Numba would be loaded in the middle of some later run
    if callable(contender.solver):
        solve(tiny)
        return seconds
    automatic = [n for n, m in methods_for(type(problem)).items() if m.worth_trying is not never]
    names = automatic if contender.solver == "auto" else [contender.solver]
    for limit in (seconds, None):
        accepted = False
        for name in names:
            with suppress(Refusal):
                _solve(replace(contender, solver=name), tiny, limit)
                accepted = True
        if accepted:
            return limit
    return seconds


def _attempt(contender: Contender, problem: Any, time_limit: float | None) -> RunRecord:
    claims: list[float | None] = [None]
    if callable(contender.solver):
        contender = replace(contender, solver=_noting_its_bound(contender.solver, claims))
    try:
        result = _solve(contender, problem, time_limit)
    except Refusal as refusal:
        return RunRecord(status="refused", message=str(refusal))
    except _ClaimOfInfeasibility:
        return RunRecord(status="infeasible")
    except MemoryError as error:
        return RunRecord(status="memory_limit", message=str(error))
    except Exception as error:  # whatever a solver raises is a finding about that solver
        return RunRecord(status="failed", message=f"{type(error).__name__}: {error}")
    had_decision = result.objective is not None or result.violation > 0  # or it was withheld
    return RunRecord(
        status=str(result.status),
        violation=result.violation if had_decision else None,
        claimed_bound=claims[-1],
        **{name: getattr(result, name) for name in _COPIED},
    )


def _solve(contender: Contender, problem: Any, time_limit: float | None) -> Any:
    settings = {"backend": contender.backend, "options": contender.options}
    return solve(problem, contender.solver, time_limit=time_limit, **settings)


class _ClaimOfInfeasibility(Exception):
    """Ends a user's run before `solve` spends time on a claim that the benchmark will judge."""


def _noting_its_bound(solver: Solver, claims: list[float | None]) -> Solver:
    """Wrap a user's solver so that its bound is added to `claims`, since `solve` ignores it."""

    def watched(problem: Any, settings: Settings) -> Answer:
        answer = solver(problem, settings)
        if isinstance(answer, Answer) and answer.outcome == "infeasible":
            raise _ClaimOfInfeasibility
        if isinstance(answer, Answer) and answer.bound is not None:
            claims.append(float(answer.bound))
        return answer

    return watched


def _is_over_time(problem: object) -> bool:
    return isinstance(problem, OverTimeAllocation)


def _backend_version(contender: Contender, problem: Any) -> str:
    if contender.solver not in ("milp", "milp-full", "cvxpy"):
        return ""
    name = (contender.backend or ("highs" if _is_over_time(problem) else "clarabel")).casefold()
    package = next((package for word, package in _PACKAGE_OF.items() if word in name), name)
    number = version_of(package)
    if not number and _is_over_time(problem):  # a program, such as CBC
        from pyomo.environ import SolverFactory

        with suppress(Exception):  # not every interface of Pyomo's can tell
            number = ".".join(map(str, SolverFactory(name).version() or ()))
    return f"{name} {number}".strip()
