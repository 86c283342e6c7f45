"""CBC, through its program `cbc`."""

import re

import numpy as np

from ....base.errors import InputError
from ...interface import Outcome
from ..highs import Solution, finite_bound
from .job import Job, stopped
from .programs import LONGEST_LIMIT, as_arguments, run_program

DEFAULTS = {
    "primalTolerance": 1e-9,
    "dualTolerance": 1e-9,
    "integerTolerance": 1e-9,
    "increment": 0,
}
# By how the first line of its solution file begins.
_OUTCOMES: dict[str, Outcome] = {
    "Optimal": "finished",
    "Infeasible": "infeasible",
    "Integer infeasible": "infeasible",
    "Unbounded": "unbounded",
    "Stopped on time": "time_limit",
}
_REJECTION = re.compile(
    r"^(No match for|Multiple matches|Short match|String of|<Possible options|.* was provided).*",
    re.MULTILINE,
)
_ROUNDING = 5e-4  # of the bound, which it prints to three decimals


def solve(job: Job) -> Solution:
    """Solve. An option is one of the program's, such as `ratioGap`."""
    summary, numbers = job.path.with_name("summary.txt"), job.path.with_name("numbers.bin")
    limit = {"timeMode": "elapsed", "seconds": min(job.seconds_left, LONGEST_LIMIT)}
    options = as_arguments({**DEFAULTS, **limit, **job.options}, "-")
    # The text file gives the status, but only eight digits. The binary file has them all.
    outputs = ["-solution", summary.name, "-saveSolution", numbers.name]
    log = run_program(["cbc", job.path.name, *options, "-solve", *outputs], job)
    if rejection := _REJECTION.search(log):
        raise InputError(f"CBC does not accept its options: {rejection[0].strip()}")
    # Two counts of four bytes; then the objective, rows, duals, columns and reduced costs.
    ends = np.cumsum([1, job.rows, job.rows, job.columns, job.columns])
    if not numbers.exists() or numbers.stat().st_size != 8 + 8 * ends[-1]:
        outcome = job.outcome_without_a_status
        return Solution(outcome, message=stopped("CBC", outcome, log.strip().rpartition("\n")[2]))
    _, _, duals, values, _ = np.split(np.fromfile(numbers, offset=8), ends[:-1])

    with summary.open() as lines:
        status, _, reached = lines.readline().rpartition(" - objective value ")
    outcome = next((o for start, o in _OUTCOMES.items() if status.startswith(start)), "failed")
    # When time runs out in preprocessing, CBC says that the model is infeasible.
    if outcome != "finished" and not job.seconds_left:
        outcome = "time_limit"
    message = stopped("CBC", outcome, status.lower())
    if not job.integer:
        if outcome != "finished":
            return Solution(outcome, message=message)
        return Solution(outcome, values, duals, float(reached), float(reached))

    found = status.startswith(("Optimal", "Stopped")) and "no integer solution" not in status
    objective = float(reached) if found else None
    if (bound := _number_after("Lower bound:", log)) is not None:
        bound -= _ROUNDING
    elif status == "Optimal" and objective is not None:
        bound = objective
    if bound is not None and objective is not None:
        # It skips every node that cannot beat the best solution by the increment.
        increments = re.findall(r"^increment was changed from \S+ to (\S+)", log, re.MULTILINE)
        bound = min(bound, objective - float(increments[-1] if increments else 0))
    nodes = int(_number_after("Enumerated nodes:", log) or 0)
    return Solution(outcome, values if found else None, None, objective, bound, nodes, message)


def _number_after(label: str, log: str) -> float | None:
    match = re.search(rf"^{label}\s+(-?[\d.]+)$", log, re.MULTILINE)
    return finite_bound(float(match[1])) if match else None
