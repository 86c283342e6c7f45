"""Solve an instance at every point of a grid of its fields, into one table and one plot."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...base.errors import InputError
from ...base.report import Report
from ...instances.typed import typed_values
from ...studies.sweeping import sweep
from ...tables.files import read_table
from .. import job_options, options, solver_options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="FIELD=VALUES",
        help="such as budget=0.05,0.1 or prior.alpha=0.1:1:0.1 (first:last:step) or"
        " step-cap.limit=0.001:0.1:x10; repeat it for a grid",
    )
    options.add_reading(parser)
    solver_options.add_solver(parser)
    job_options.add_jobs(parser)
    options.add_out(parser, "a row for each point")
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    grid = _grid(args.vary)
    files = [Path(str(name)) for name in grid.get("data", ())]
    problem = options.load_instance(args, *files)
    options.check_out_early(args, "status", "objective", "message")
    if files:
        grid["data"] = [read_table(file, **options.reading(args, file)) for file in files]
    settings = solver_options.settings_of(args)
    with job_options.open_executor(args) as executor:
        swept = sweep(
            problem, grid, args.solver, workers=args.workers, executor=executor, **settings
        )
    return options.write_outputs(swept, args)


def _grid(given: list[str]) -> dict[str, list[Any]]:
    grid = {}
    for text in given:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--vary takes FIELD=VALUES, such as budget=0.05,0.1, not {text!r}.")
        if name in grid:
            raise InputError(f"{name} is varied twice. List its values together: {name}=1,2,3.")
        grid[name] = typed_values(values)
    return grid
