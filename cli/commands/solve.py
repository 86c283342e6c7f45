"""Solve an instance, and recheck the answer from its own data."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...base.report import Report
from ...instances.files import load, locate
from ...instances.policy_files import save_policy
from ...models import Design, InputError, LearningTargeting, OverTimeAllocation, Plan
from ...solvers import Settings, constraint_costs, evaluate, least_budget, solve
from ...solvers.parts import progress_lines
from .. import options
from ..solver_options import add_solver, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add_solver(parser)
    parser.add_argument("--costs", action="store_true", help="add what each constraint costs")
    parser.add_argument(
        "--reach", type=float, metavar="UTILITY", help="find the least budget that reaches this"
    )
    parser.add_argument(
        "--truth", metavar="INSTANCE", help="show what the plan achieves if this one holds instead"
    )
    options.add_out(parser, "each step's spending, or the input rows with their probabilities")
    parser.add_argument(
        "--index", action="store_true", help="with --out, write each state's index instead"
    )
    options.add_plot(parser)
    parser.add_argument(
        "--policy-out", type=Path, metavar="FILE", help="save a design's prices, for `apply`"
    )


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args, *[locate(args.truth)] if args.truth else [])
    if args.policy_out and not isinstance(problem, LearningTargeting):
        raise InputError("--policy-out is for learning and targeting. Over time, use `roster`.")
    if args.truth and (args.costs or not isinstance(problem, OverTimeAllocation)):
        raise InputError("--truth is for an over-time instance, without --costs.")
    if args.index and (args.truth or not args.out or not isinstance(problem, OverTimeAllocation)):
        raise InputError("--index is for an over-time instance, with --out and without --truth.")
    truth: Any = args.truth and load(args.truth)
    settings = settings_of(args)
    clock = Settings(**settings)
    result: Plan | Design
    with progress_lines() as progress:
        if args.reach is not None:
            result = least_budget(problem, args.reach, args.solver, **settings)
        else:
            result = solve(problem, args.solver, **settings, progress=progress)
    if truth and isinstance(result, Plan) and result.policy is not None:
        result = evaluate(truth, plan=result)
    if args.policy_out and isinstance(result, Design) and result.succeeded:
        save_policy(result.policy(), args.policy_out)
    if args.index and isinstance(result, Plan) and result.policy is not None:
        options.write_out([result.indices()], args)
        args.out = None
    options.write_outputs(result, args)
    if not args.costs or result.status == "interrupted":
        return result
    return constraint_costs(result, **settings, deadline=clock.deadline)
