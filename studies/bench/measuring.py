"""Inside a run's own process: load the libraries, start the clock, solve, and write the record."""

import gc
import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import psutil

from ...base.errors import InputError, Refusal
from ...instances.files import load
from ...instances.library import LIBRARY
from ...models import LearningTargeting, OverTimeTrial
from ...models.over_time.passes import compile_passes
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.interface import Answer, Settings, Solver
from ...solvers.registry import family_of
from ...solvers.solving import solve
from .contender import Contender
from .isolation import BAD_INPUT, RECORD, STARTED, TASK, kill_with_children
from .machine import peak_megabytes, version_of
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
_STEPS_TO_COMPILE = 20  # past it a solve may load Numba, which is then done off the clock


def main() -> None:
    """Do the task in the folder that the command line names."""
    folder = Path(sys.argv[1])
    threading.Thread(target=_end_with_parent, daemon=True).start()
    task: Task = pickle.loads((folder / TASK).read_bytes())
    try:
        run = _measure(task, folder)
    except InputError as error:
        (folder / BAD_INPUT).write_text(f"{task.contender.name}: {error}", encoding="utf-8")
    else:
        (folder / RECORD).write_text(json.dumps(asdict(run)), encoding="utf-8")
    os._exit(0)  # a solver's stray threads must not hold the run open


def _end_with_parent() -> None:
    """End when the parent does. It never writes to this pipe, so a read returns only then."""
    os.read(sys.stdin.fileno(), 1)
    kill_with_children(psutil.Process())


def _measure(task: Task, folder: Path) -> RunRecord:
    problem = replace(task.entry.build())  # a copy, so that nothing built earlier is reused
    contender = task.contender
    time_limit = _warm_up(contender, problem, task.limits.seconds)
    backend_version, baseline = _backend_version(contender, problem), peak_megabytes()
    gc.collect()  # or the first run of the collector would charge the imports to the solver
    (folder / STARTED).touch()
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
    if not isinstance(problem, LearningTargeting) and problem.horizon > _STEPS_TO_COMPILE:
        compile_passes()
    if callable(contender.solver):
        solve(tiny)
        return seconds
    names = family_of(problem).automatic if contender.solver == "auto" else [contender.solver]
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
