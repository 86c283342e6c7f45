"""Draw who is treated, by a seeded lottery, and list each person's probability and result."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...base.errors import InputError
from ...base.report import Report
from ...fieldwork.assignment.assign import assign
from ...fieldwork.assignment.ids import id_column
from ...fieldwork.assignment.lottery import METHODS
from ...fieldwork.assignment.odds import Unsolved
from ...instances.documents import Problem
from ...models.targeting.problem import LearningTargeting
from ...tables.files import is_table, read_table
from ...tables.formats.arrow import is_id_name
from ...tables.table import Table
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "instance", metavar="SOURCE", help="a targeting instance, or a table with probabilities"
    )
    options.add_out(parser, "the draw", required=True)
    options.add_reading(parser)
    options.add_seed(parser, default=None)
    add = parser.add_argument
    add("--lottery", choices=METHODS, default=METHODS[0], help="(default: %(default)s)")
    add("--strata", nargs="+", action="extend", metavar="COLUMN", help="fix each group's total too")
    add("--order", metavar="COLUMN", help="balance the arms along a score, such as risk")
    add("--cluster", metavar="COLUMN", help="draw whole classes, households or the like")
    add("--id", metavar="COLUMN", help="what tells people apart (default: id)")
    add(
        "--earlier",
        type=Path,
        nargs="*",
        action="extend",
        metavar="FILE",
        help="every earlier draw of the programme, to carry over what they left of their budgets",
    )

    columns = parser.add_argument_group("the list holds the id and the columns that the draw used")
    add = columns.add_mutually_exclusive_group().add_argument
    add("--keep", nargs="+", action="extend", metavar="COLUMN", help="and these")
    add("--keep-all", action="store_true", help="and every other column of the input")

    add = parser.add_argument_group("if the source is a table").add_argument
    add("--probability", metavar="COLUMN", help="its probabilities (default: probability)")
    add("--budget", type=float, metavar="SHARE", help="the share never to exceed")
    add("--budget-people", type=float, metavar="N", help="the same, as a number of people")
    add("--cost", metavar="COLUMN", help="its costs, if the budget is a share of their total")


def run(args: Namespace) -> Report:
    source = _source(args)
    if args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists, and may hold an earlier draw. --force replaces it.")
    try:
        drawn = assign(
            source,
            seed=args.seed,
            method=args.lottery,
            strata=args.strata,
            order=args.order,
            cluster=args.cluster,
            probability=args.probability,
            budget=args.budget,
            budget_people=args.budget_people,
            cost=args.cost,
            earlier=None if args.earlier is None else list(map(read_table, args.earlier)),
            id=args.id,
            keep=_kept(source, args),
        )
    except Unsolved as error:
        return error.design
    return options.write_outputs(drawn, args, overwrite=args.force)


def _kept(source: Table | Problem, args: Namespace) -> list[str] | None:
    """The columns that --keep names and, with no id, the first that is named like `student_id`."""
    people = source.table if isinstance(source, LearningTargeting) else source
    if args.keep_all or not isinstance(people, Table):
        return None
    like_ids = [] if id_column(people, args.id) else list(filter(is_id_name, people.names))
    return [*(args.keep or ()), *like_ids[:1]]


def _source(args: Namespace) -> Table | Problem:
    earlier = args.earlier or ()
    if is_table(args.instance):
        options.check_outputs(args, [Path(args.instance), *earlier])
        return read_table(args.instance, **options.reading(args, Path(args.instance)))
    return options.load_instance(args, *earlier)
