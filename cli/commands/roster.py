"""List whom to treat now, from the records so far and the term's ledger."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from ...base.errors import InputError
from ...fieldwork.ledger import Ledger
from ...fieldwork.ledger.entry import OFFERED, SKIPPED
from ...fieldwork.ledger.file import LedgerFile, open_ledger
from ...fieldwork.replanning.checks import over_time
from ...fieldwork.rosters.earlier import check_not_overlooked
from ...fieldwork.rosters.report import Roster
from ...fieldwork.rosters.roster import roster
from ...models.trial.problem import OverTimeTrial
from ...tables.files import NoRows, read_table, rosters_in
from ...tables.table import Table
from .. import options
from ..panel_options import add_panel_columns, read_panel
from ..replanning_options import add_caution
from ..report_option import add_report, write_report

_MARKS = {
    "declined": "who said no, and are never listed again",
    "unreachable": "who were not reached, and may be listed by a later step's run",
    "ineligible": "who have not had it, and may not be listed at all",
}


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    add = parser.add_argument
    add("panel", type=Path, metavar="PANEL", help="this cohort's records so far")
    add("--budget-left", type=float, metavar="AMOUNT", help="in people or money, not as a share")
    add("--at", type=int, metavar="STEP", help="plan as things stood then (default: the latest)")
    add_caution(parser)
    words = "of the lottery (default: 0, but in a trial drawn afresh and recorded)"
    add("--seed", type=int, help=words)
    add("--cluster", metavar="COLUMN", help="in a trial, classes or households to draw whole")
    options.add_out(parser, "those to treat now")
    add("--reprint", action="store_true", help="list this step's earlier offers too")
    options.add_plot(parser)
    add_report(parser)

    past = parser.add_argument_group("who was treated before")

    def add_list(name: str, kind: Callable[[str], object], metavar: str, words: str) -> None:
        past.add_argument(
            name, type=kind, nargs="+", action="extend", default=[], metavar=metavar, help=words
        )

    words = "the term's record of steps and offers (.csv or .xlsx), made on first use"
    past.add_argument("--ledger", type=Path, metavar="FILE", help=words)
    for status, meaning in _MARKS.items():
        add_list(f"--{status}", str, "ID", f"mark in the ledger those {meaning}")
    add_list("--earlier", Path, "FILE", "rosters that no ledger has, or tables of ids and steps")
    add_list("--skipped", int, "STEP", "earlier steps at which no roster was made")
    words = "a column of the panel that marks those treated (default: treated)"
    past.add_argument("--treated", metavar="COLUMN", help=words)
    add_panel_columns(parser)
    options.add_reading(parser)


def run(args: Namespace) -> Roster:
    inputs = [args.panel, *args.earlier, *filter(None, [args.ledger])]
    instance = options.load_instance(args, *inputs)
    trial = instance if isinstance(instance, OverTimeTrial) else None
    problem = over_time(args.instance, trial.allocation if trial else instance)
    if trial and not args.ledger:
        raise InputError("a trial records its controls in a ledger. Name one with --ledger.")
    _check_files(args)
    panel = read_panel(args.panel, args, problem)
    earlier = [_read_roster(path, args) for path in args.earlier]

    def plan(ledger: Ledger | None) -> Roster:
        result = roster(
            trial or problem,
            panel,
            ledger=ledger,
            earlier=earlier,
            skipped=args.skipped,
            leave_out=args.unreachable,  # or the same command again would undo their new offers
            budget_left=args.budget_left,
            at=args.at,
            caution=args.caution,
            seed=args.seed,
            cluster=args.cluster,
        )
        _check_nothing_overlooked(result, ledger or Ledger(), args)
        return result

    if not args.ledger:
        write_report(result := plan(None), args)
        options.write_outputs(result, args, overwrite=args.force)
        return result
    with open_ledger(args.ledger) as file:
        _check_files(args)  # again, since another run may have held the lock
        ledger = file.ledger
        for status in _MARKS:
            ledger = ledger.mark(status, getattr(args, status))
        result = plan(ledger)
        _check_nothing_lost(file, result.step, args)
        write_report(result, args)
        options.write_outputs(result, Namespace(plot=args.plot))
        if result.obstacle:
            file.save(result.ledger)
            return result
        if args.reprint or file.unlisted_runs:
            result = result.reprinted(None if args.reprint else file.unlisted_runs)
        file.save_with_list(result.ledger, result.columns(), args.out, overwrite=args.force)
    return result


def _check_files(args: Namespace) -> None:
    if args.out and args.ledger and args.out.resolve() == args.ledger.resolve():
        raise InputError("--out and --ledger each need a file of their own.")
    if args.out and args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists, and may say who was treated. --force replaces it.")
    if args.reprint and not args.ledger:
        raise InputError("--reprint reads a ledger. Name one with --ledger.")
    for status in _MARKS:
        if getattr(args, status) and not args.ledger:
            raise InputError(f"--{status} is recorded in a ledger. Name one with --ledger.")


def _check_nothing_lost(file: LedgerFile, step: int, args: Namespace) -> None:
    """Stop if an earlier step's ledger is gone, or its offers never reached a list."""
    if (file.lost_from_step or step) < step and not (args.earlier or args.skipped):
        raise InputError(
            f"{file.path} recorded step {file.lost_from_step} and is gone, so people could be"
            " treated twice. Was it moved or renamed? Restore it, or give its rosters with"
            " --earlier. For a new term, use a new name."
        )
    for entry in file.ledger.entries:
        if entry.run in file.unlisted_runs and entry.status == OFFERED and entry.step != step:
            raise InputError(
                f"a run of step {entry.step} was cut off before its list appeared, and the ledger"
                f" has its offers. To get that list, run this once with --at {entry.step}."
            )


def _check_nothing_overlooked(result: Roster, given: Ledger, args: Namespace) -> None:
    """Before a step is taken to have had no roster, look for one where this run writes its own."""
    skipped = {entry.step or 0 for entry in result.ledger.entries if entry.status == SKIPPED}
    if assumed := skipped - given.steps - set(args.skipped):
        written = filter(None, (args.ledger, args.out))
        for folder, ending in dict.fromkeys((path.parent, path.suffix) for path in written):
            for table in rosters_in(folder, ending):
                check_not_overlooked(table, result, assumed)


def _read_roster(path: Path, args: Namespace) -> Table:
    try:
        return read_table(path, **options.reading(args, path))
    except NoRows:  # the roster of a step at which it was best to wait
        return Table.of({})
