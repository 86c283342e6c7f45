"""Run solvers on instances, under limits of time and memory, and judge every answer.

--force also makes every run afresh, and lets --export replace files.
"""

import hashlib
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...base.errors import InputError
from ...base.report import Report
from ...studies.bench import benchmark, export_instances, list_instances
from ...studies.bench.contender import USUAL
from ...studies.bench.run import CLOCKS
from ...studies.bench.running import MEMORY_LIMIT, SHIFT, TIME_LIMIT
from .. import job_options, options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "instances",
        nargs="*",
        metavar="INSTANCE",
        help="TOML files, bundled names, or from the library: names, series, tiers (tiny, small,"
        " medium, hard, open) or all (default: tiny)",
    )
    parser.add_argument(
        "--solver",
        action="append",
        metavar="SOLVERS",
        help="such as dp,milp:cbc or milp:highs,presolve=off or mine.py:solve; may be repeated"
        f" (default: {','.join(USUAL)})",
    )
    for name, unit, usual, what in (
        ("--time-limit", "SECONDS", TIME_LIMIT, "for each run"),
        ("--memory-limit", "MB", MEMORY_LIMIT, "for each run"),
        ("--shift", "SECONDS", SHIFT, "of the geometric mean"),
    ):
        words = f"{what} (default: {usual:g})"
        parser.add_argument(name, type=float, default=usual, metavar=unit, help=words)
    words = "how often to make each run, which counts by its median time (default: 1)"
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help=words)
    words = "the time by which solvers are compared (default: wall)"
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help=words)
    job_options.add_jobs(parser, "1, so that runs do not disturb each other's clocks")
    options.add_out(parser, "a row for each run, and keep the journal FILE.jsonl to resume from")
    options.add_plot(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="only list the instances")
    instead.add_argument(
        "--export", type=Path, metavar="FOLDER", help="only write the instances, as MPS and TOML"
    )


def run(args: Namespace) -> Report:
    chosen = list_instances(args.instances or ("all" if args.list else "tiny"))
    options.check_outputs(args, chosen.inputs)
    if args.list or args.export:
        if args.plot:
            raise InputError("--plot draws runs, and --list and --export make none.")
        listed = export_instances(chosen, args.export, args.force) if args.export else chosen
        return options.write_outputs(listed, args)
    options.check_out_early(args, "instance", "solver", "outcome")
    # With no --out the journal is named for the request, and kept only until that is done.
    asked = repr([args.instances, args.solver, args.time_limit, args.memory_limit])
    request = hashlib.sha256(asked.encode()).hexdigest()[:16]
    journal = Path(f"{args.out}.jsonl" if args.out else f"forestall-bench-{request}.jsonl")
    with job_options.open_executor(args) as executor:
        result = benchmark(
            chosen,
            args.solver,
            time_limit=args.time_limit,
            memory_limit=args.memory_limit,
            repeats=args.repeats,
            clock=args.clock,
            shift=args.shift,
            journal=journal,
            force=args.force,
            workers=args.workers,
            executor=executor,
        )
    options.write_outputs(result, args)
    if not args.out:
        journal.unlink(missing_ok=True)
    return result
