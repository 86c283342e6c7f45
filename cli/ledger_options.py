"""The options that give a programme its history, for `roster` and `assign`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..fieldwork.ledger.file import WAIT, LedgerFile, open_ledger
from ..tables.files import NoRows, read_table
from ..tables.table import Table
from .options import reading


def add_history(parser: ArgumentParser) -> Any:
    """Add --ledger, --earlier and --skipped, and return their group."""
    history = parser.add_argument_group("who was listed or drawn before")
    add = history.add_argument
    words = "the term's record of steps, offers and arms (.csv or .xlsx), made on first use"
    add("--ledger", type=Path, metavar="FILE", help=words)
    words = "rosters, draws or another copy of the ledger, to bring into it"
    add("--earlier", type=Path, nargs="*", action="extend", metavar="FILE", help=words)
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    words = "earlier steps at which nobody was listed or drawn"
    add("--skipped", **several, type=int, metavar="STEP", help=words)
    return history


def history_files(args: Namespace) -> list[Path]:
    """The files that those options name, which no output may replace."""
    return [*(args.earlier or ()), *filter(None, [args.ledger])]


def read_earlier(args: Namespace) -> list[Table]:
    """The tables that --earlier names."""
    return [_read_list(path, args) for path in args.earlier or ()]


@contextmanager
def ledger_for_list(args: Namespace, *, only_read: bool = False) -> Iterator[LedgerFile | None]:
    """The ledger, if one is named and --out would lose nothing. It is locked unless `only_read`."""
    if args.out and args.ledger and args.out.resolve() == args.ledger.resolve():
        raise InputError("--out and --ledger each need a file of their own.")
    _check_list_is_new(args)
    if not args.ledger:
        yield None
    elif only_read:
        yield LedgerFile(args.ledger, **reading(args, args.ledger))
    else:
        with open_ledger(args.ledger, WAIT, **reading(args, args.ledger)) as file:
            _check_list_is_new(args)  # again, since another run may have held the lock
            yield file


def _check_list_is_new(args: Namespace) -> None:
    if args.out and args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists, and may say who was treated. --force replaces it.")


def _read_list(path: Path, args: Namespace) -> Table:
    try:
        return read_table(path, **reading(args, path))
    except NoRows:  # the roster of a step at which it was best to wait
        return Table.of({})
