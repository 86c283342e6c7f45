"""GLPK, through its program `glpsol`."""

import re

import numpy as np

from ....base.errors import InputError
from ...interface import Outcome
from ..highs import Solution
from .job import Job, stopped
from .programs import LONGEST_LIMIT, as_arguments, run_program

# By words in its log. The first that is there counts, since a relaxation reports before a search.
_OUTCOMES: dict[str, Outcome] = {
    "TIME LIMIT EXCEEDED": "time_limit",
    "INTEGER OPTIMAL SOLUTION FOUND": "finished",
    "RELATIVE MIP GAP TOLERANCE REACHED": "finished",
    "HAS NO INTEGER FEASIBLE SOLUTION": "infeasible",
    "HAS NO PRIMAL FEASIBLE SOLUTION": "infeasible",
    "HAS NO FEASIBLE SOLUTION": "infeasible",
    "HAS NO DUAL FEASIBLE SOLUTION": "unbounded",
    "HAS UNBOUNDED": "unbounded",
}
_REJECTION = re.compile(
    r"^(Invalid .*|Only one input problem file.*|No .* specified)$", re.MULTILINE
)
# Such as "+  141: mip =   4.935020560e+02 >=   4.200379359e+02  14.9% (14; 1)", which ends in the
# nodes that are open and done.
_PROGRESS = re.compile(r"^\+ *\d+: .* >= +(-?\d\S+)?.*\(\d+; (\d+)\)$", re.MULTILINE)
_ROUNDING_UP = 0.3  # it takes only whole seconds, and must end within the grace to write its plan


def solve(job: Job) -> Solution:
    """Solve. An option is one of the program's, such as `mipgap`."""
    written = job.path.with_name("solution.txt")
    seconds = max(int(min(job.seconds_left, LONGEST_LIMIT) + _ROUNDING_UP), 1)
    options = as_arguments({"tmlim": seconds, **job.options}, "--")
    command = ["glpsol", "--freemps", job.path.name, *options, "--write", written.name]
    log = run_program(command, job)
    if rejection := _REJECTION.search(log):
        raise InputError(f"GLPK does not accept its options: {rejection[0]}")
    outcome = next(
        (o for words, o in _OUTCOMES.items() if words in log), job.outcome_without_a_status
    )

    # The file has a line "s KIND ROWS COLUMNS STATUS… OBJECTIVE", then "i …" for each row and
    # "j …" for each column. A linear program's lines end in the value and the dual.
    text = written.read_text() if written.exists() else ""
    lines = [line.split() for line in text.splitlines()] if text.endswith("e o f\n") else []
    summary = next((line for line in lines if line[0] == "s"), [])
    found = summary[4:-1] in (["o"], ["f"], ["f", "f"])
    values = duals = objective = bound = None
    if found:
        objective = float(summary[-1])
        values = np.array([line[-1 if job.integer else -2] for line in lines if line[0] == "j"])
        values = values.astype(float)
    if found and not job.integer:
        duals = np.array([line[-1] for line in lines if line[0] == "i"], dtype=float)
        return Solution("finished", values, duals, objective, objective)

    progress = _PROGRESS.findall(log)
    if summary[4:-1] == ["o"]:
        bound = objective
    elif bounds := [float(bound) for bound, _ in progress if bound]:
        bound = bounds[-1]
    nodes = int(progress[-1][1]) if progress else 0
    complaints = re.findall(r"^(?:glp_|Error|Assertion).*", log, re.MULTILINE) or ["no result"]
    message = stopped("GLPK", outcome, complaints[-1])
    return Solution(outcome, values, None, objective, bound, nodes, message)
