"""The options that name a panel's columns, for every command that reads one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base.atomic import PathLike
from ..fieldwork.fitting.outcomes import EARLY_STOPS
from ..fieldwork.ledger.file import read_ledger
from ..fieldwork.locating import panel_for
from ..fieldwork.panel import Panel
from ..models.over_time.problem import OverTimeAllocation
from ..tables.files import read_table
from .options import reading

_ROLES = {
    "id": "names the person",
    "step": "numbers the steps from 1",
    "signal": "is 1 for a warning",
    "failed": "is 1 if the person failed before the next step",
}
_NO_LEDGER = Path("none")


def add_panel_columns(parser: ArgumentParser) -> None:
    """Add --id, --step, --signal, --failed, --exited and --group."""
    columns = parser.add_argument_group("columns of the panel")
    for role, meaning in _ROLES.items():
        words = f"the column that {meaning} (default: {role})"
        columns.add_argument(f"--{role}", default=role, metavar="COLUMN", help=words)
    words = "the column that is 1 if the person left out of danger (default: exited, if any)"
    columns.add_argument("--exited", metavar="COLUMN", help=words)
    columns.add_argument("--group", metavar="COLUMN", help="give each group a model of its own")


def add_learning(parser: ArgumentParser) -> None:
    """Add the options that say what `fit` learns from, such as --covariates."""
    add = parser.add_argument_group("what to learn from").add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--covariates", **several, metavar="COLUMN", help="learn a risk score from these")
    add("--score", metavar="COLUMN", help="use your own score at each step, and calibrate it")
    add("--cohort", metavar="COLUMN", help="tells apart the past cohorts in one file")
    add("--treated", metavar="COLUMN", help="is 1 from a person's treatment (default: treated)")
    add(
        "--early-stops",
        choices=EARLY_STOPS,
        help="whether those whose rows stop early left out of danger, or could still have failed",
    )
    add(
        "--ledger",
        **several,
        type=Path,
        metavar="FILE",
        help=f"who was treated when: one for each past cohort, in order, or {_NO_LEDGER}",
    )


def learning(args: Namespace) -> dict[str, Any]:
    """The arguments of `fit` that the options of `add_learning` give."""
    ledgers = [
        None if path == _NO_LEDGER else read_ledger(path, **reading(args, path))
        for path in args.ledger
    ]
    return {
        "covariates": args.covariates,
        "score": args.score,
        "ledger": ledgers or None,
        "early_stops": args.early_stops,
    }


def read_panel(path: PathLike, args: Namespace, problem: OverTimeAllocation | None = None) -> Panel:
    """One cohort's panel, with the columns that the options name, or else that the problem does."""
    table, names = read_table(path, **reading(args, path)), _named_columns(args)
    for role in ("cohort", "treated"):  # in a backtest, these may be of the past cohorts alone
        if hasattr(args, "cohort") and role in names and names[role] not in table:
            del names[role]
    return Panel.of(table, **names) if problem is None else panel_for(problem, table, **names)


def read_cohorts(paths: Sequence[PathLike], args: Namespace) -> Panel:
    """The panel in several files, each a cohort of its own."""
    tables = [read_table(path, **reading(args, path)) for path in paths]
    return Panel.of(tables, **_named_columns(args))


def _named_columns(args: Namespace) -> dict[str, str]:
    roles = (*_ROLES, "exited", "group", "cohort", "treated")
    return {role: name for role in roles if (name := getattr(args, role, None)) is not None}
