"""Compare re-planning with a fixed plan and other policies, on the same simulated cohorts."""

from argparse import ArgumentParser, Namespace

from ...base.report import Report
from ...fieldwork.replanning.checks import over_time
from ...fieldwork.simulation.simulate import simulate
from ...instances.files import inputs_of, load
from .. import options
from ..replanning_options import add_caution


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add = parser.add_argument
    add("--size", type=int, metavar="PEOPLE", help="of a cohort (default: the instance's, or 1000)")
    add("--cohorts", type=int, metavar="N", help="(default: 1000, or fewer under constraints)")
    add("--truth", metavar="INSTANCE", help="the real risks and signals, if the planner is wrong")
    add_caution(parser)
    options.add_seed(parser)
    options.add_out(parser)
    options.add_plot(parser)


def run(args: Namespace) -> Report:
    truth = None if args.truth is None else over_time(args.truth, load(args.truth), may_stay=True)
    others = [] if truth is None else inputs_of(args.truth, truth)
    problem = over_time(args.instance, options.load_instance(args, *others), may_stay=True)
    result = simulate(
        problem,
        size=args.size,
        cohorts=args.cohorts,
        truth=truth,
        caution=args.caution,
        seed=args.seed,
    )
    return options.write_outputs(result, args)
