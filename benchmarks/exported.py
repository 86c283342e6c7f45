"""forestall's default solver against HiGHS, SCIP and CBC on the exported models.

Each of the others reads the MPS file that `forestall export` writes, with only the rank binaries
that the problem needs, and runs on one thread to a relative gap of 1e-6. Writing the file is off
its clock. forestall's time is the whole call, with building and the recheck. Times are CPU seconds.
"""

import re
import shutil
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import highspy
from page import cpu_seconds, parser_for, publish, table

from forestall.instances.library import matching
from forestall.models.over_time.passes import compile_passes
from forestall.solvers import solve
from forestall.solvers.over_time.export import write_model

USUAL = ["regions-50-1", "clinic-100-1", "doubts-10-1", "visits-52-1", "fees-52-1", "schools-4-1"]


def on_highs(path, seconds):
    highspy.Highs.resetGlobalScheduler(True)  # or HiGHS would not take another number of threads
    highs = highspy.Highs()
    highs.silent()
    for name, value in {"time_limit": seconds, "mip_rel_gap": 1e-6, "threads": 1}.items():
        highs.setOptionValue(name, value)
    highs.readModel(str(path))
    highs.run()
    highspy.Highs.resetGlobalScheduler(True)
    info, finished = highs.getInfo(), highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    found = info.primal_solution_status == highspy.kSolutionStatusFeasible
    return finished, -info.objective_function_value if found else None, max(info.mip_node_count, 0)


def on_scip(path, seconds):
    from pyscipopt import Model

    model = Model()
    model.hideOutput()
    model.setParams({"limits/time": seconds, "limits/gap": 1e-6})
    model.readProblem(str(path))
    model.optimize()
    finished = model.getStatus() in ("optimal", "gaplimit")
    return finished, -model.getObjVal() if model.getNSols() else None, model.getNTotalNodes()


def on_cbc(path, seconds):
    words = ["cbc", path, "seconds", str(seconds), "ratioGap", "1e-6", "increment", "0", "solve"]
    try:
        log = subprocess.run(words, capture_output=True, text=True, timeout=2 * seconds).stdout
    except subprocess.TimeoutExpired:
        return False, None, 0
    objective = re.search(r"(?:Objective value:|Optimal objective)\s+(\S+)", log)
    nodes = re.search(r"Enumerated nodes:\s+(\d+)", log)
    finished = "Optimal solution found" in log or (not nodes and "Optimal objective" in log)
    return finished, objective and -float(objective[1]), int(nodes[1]) if nodes else 0


def cell(call, best):
    """The time and nodes of a run, and how far its objective is from the best known."""
    began = cpu_seconds()
    finished, objective, nodes = call()
    words = f"{'' if finished else 'stopped at '}{cpu_seconds() - began:.2g} s"
    words += f", {nodes:,} nodes" * (nodes > 1)
    if objective is None:
        return f"{words}, no plan"
    error = objective / best - 1
    return words + f", off by {error:.0e}" * (abs(error) > 2e-6)


def row(entry, others, seconds):
    def ours():
        result = solve(entry.build(), time_limit=seconds)
        return result.status == "optimal", result.objective, result.nodes or 0

    cells = [f"`{entry.name}`", cell(ours, entry.best.objective)]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.mps"
        write_model(entry.build(), path, full=False)
        return cells + [cell(partial(run, path, seconds), entry.best.objective) for run in others]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("instances", nargs="*", default=USUAL, help="from the library")
    parser.add_argument("--time-limit", type=float, default=30)
    args = parser.parse_args()
    others = {"HiGHS": on_highs, "SCIP": find_spec("pyscipopt") and on_scip}
    others["CBC"] = shutil.which("cbc") and on_cbc
    others = {name: run for name, run in others.items() if run}
    compile_passes()
    for warm_up in "cap-8", "groups-3", "rounds-12", "batches-6":
        solve(matching(warm_up)[0].build())

    entries = (entry for pattern in args.instances for entry in matching(pattern))
    rows = (row(entry, others.values(), args.time_limit) for entry in entries)
    figures = table(["Instance", "forestall", *others], rows)
    if args.write:
        publish("exported", figures)


if __name__ == "__main__":
    main()
