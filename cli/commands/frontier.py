"""Trace the trade-off between targeting and learning, in utility and in people needed."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ...base.report import Report
from ...models.targeting.problem import LearningTargeting
from ...studies.tradeoff.analysis import ESTIMATORS
from ...studies.tradeoff.frontier import frontier
from .. import options
from ..report_option import add_report, write_report

_PASSED_ON = (
    "effect estimator baseline significance power sample_size cluster icc cluster_size"
    " budget_people solver time_limit"
)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument("--points", type=int, default=20, help="designs to solve (default: 20)")
    parser.add_argument(
        "--effect",
        type=float,
        help="to detect, in the outcome's units (default: a tenth of its standard deviation)",
    )
    parser.add_argument("--estimator", default="aipw", help=f"one of {', '.join(ESTIMATORS)}")
    parser.add_argument(
        "--baseline", metavar="COLUMN", help="for hajek: the predicted outcome without treatment"
    )
    parser.add_argument(
        "--significance", type=float, default=0.05, help="two-sided (default: 0.05)"
    )
    parser.add_argument("--power", type=float, default=0.8, help="(default: 0.8)")
    parser.add_argument(
        "--sample-size", type=int, metavar="N", help="find the best targeting that N people allow"
    )
    parser.add_argument("--cluster", metavar="COLUMN", help="randomize these groups whole")
    parser.add_argument("--icc", type=float, help="the outcome's correlation within a cluster")
    parser.add_argument(
        "--cluster-size", type=float, metavar="N", help="over time: the people in a cluster"
    )
    parser.add_argument(
        "--budget-people", type=float, metavar="N", help="over time: the places for one cohort"
    )
    parser.add_argument(
        "--solver", default="auto", help="one of auto, dual, interior, prices, cvxpy"
    )
    options.add_time_limit(parser)
    options.add_out(parser, "the points")
    options.add_plot(parser)
    add_report(parser)


def run(args: Namespace) -> Report:
    problem: Any = options.load_instance(args)
    chosen = {name: getattr(args, name) for name in _PASSED_ON.split()}
    study = frontier(problem, args.points, **chosen)
    write_report(
        study, args, problem.table.source if isinstance(problem, LearningTargeting) else None
    )
    return options.write_outputs(study, args)
