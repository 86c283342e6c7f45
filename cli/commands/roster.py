"""List whom to treat now, from the records so far and the term's ledger."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from ...base.errors import InputError
from ...fieldwork.ledger import Ledger
from ...fieldwork.ledger.entry import OFFERED
from ...fieldwork.ledger.file import LedgerFile
from ...fieldwork.replanning.checks import over_time
from ...fieldwork.rosters.report import Roster
from ...fieldwork.rosters.roster import roster
from ...models.trial.problem import OverTimeTrial
from .. import options
from ..ledger_options import add_history, history_files, ledger_for_list, read_earlier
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
    add("--budget-left", type=float, metavar="AMOUNT", help="in people or money; it is remembered")
    add("--at", type=int, metavar="STEP", help="plan as things stood then (default: the latest)")
    add_caution(parser)
    words = "of the lottery (default: 0, but in a trial drawn afresh and recorded)"
    add("--seed", type=int, help=words)
    add("--cluster", metavar="COLUMN", help="in a trial, classes or households to draw whole")
    options.add_out(parser, "those to treat now")
    add("--preview", action="store_true", help="show the roster, and record nothing")
    add("--reprint", action="store_true", help="list this step's earlier offers too")
    options.add_plot(parser)
    add_report(parser)

    add = add_history(parser).add_argument
    for status, meaning in _MARKS.items():
        words = f"mark in the ledger those {meaning}"
        add(f"--{status}", nargs="+", action="extend", default=[], metavar="ID", help=words)
    words = "a column of the panel that marks those treated (default: treated)"
    add("--treated", metavar="COLUMN", help=words)
    add_panel_columns(parser)
    options.add_reading(parser)


def run(args: Namespace) -> Roster:
    instance = options.load_instance(args, args.panel, *history_files(args))
    trial = instance if isinstance(instance, OverTimeTrial) else None
    problem = over_time(args.instance, trial.allocation if trial else instance)
    _check_options(args, in_trial=bool(trial))
    panel = read_panel(args.panel, args, problem)
    with ledger_for_list(args, only_read=args.preview) as file:
        result = roster(
            trial or problem,
            panel,
            ledger=file and _marked(file.ledger, args),
            earlier=read_earlier(args),
            skipped=args.skipped,
            leave_out=args.unreachable,  # or the same command again would undo their new offers
            budget_left=args.budget_left,
            at=args.at,
            caution=args.caution,
            seed=args.seed,
            cluster=args.cluster,
        )
        result = replace(result, previewed=args.preview)
        if file and (args.reprint or file.unlisted_runs):
            _check_none_unlisted_before(file, result.step)
            result = result.reprinted(None if args.reprint else file.unlisted_runs)
        write_report(result, args)
        if file is None or args.preview:
            options.write_outputs(result, args, overwrite=args.force)
            return result
        options.write_outputs(result, Namespace(plot=args.plot))
        if result.obstacle:
            file.save(result.ledger)
        else:
            file.save_with_list(result.ledger, result.columns(), args.out, overwrite=args.force)
    return result


def _check_options(args: Namespace, in_trial: bool) -> None:
    if args.preview and args.out:
        raise InputError("--preview records nobody, so it writes no list to act on. Drop --out.")
    if args.ledger:
        return
    if in_trial and not args.preview:
        raise InputError("a trial records its controls in a ledger. Name one with --ledger.")
    for option in ("reprint", *_MARKS):
        if getattr(args, option):
            raise InputError(f"--{option} needs a ledger. Name one with --ledger.")


def _marked(ledger: Ledger, args: Namespace) -> Ledger:
    for status in _MARKS:
        ledger = ledger.mark(status, getattr(args, status))
    return ledger


def _check_none_unlisted_before(file: LedgerFile, step: int) -> None:
    """Stop if an earlier step's offers never reached a list."""
    for entry in file.ledger.entries:
        if entry.run in file.unlisted_runs and entry.status == OFFERED and entry.step != step:
            raise InputError(
                f"a run of step {entry.step} was cut off before its list appeared, and the ledger"
                f" has its offers. To get that list, run this once with --at {entry.step}."
            )
