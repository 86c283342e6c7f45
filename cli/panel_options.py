"""The options that name a panel's columns, for every command that reads one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from ..fieldwork.locating import panel_for
from ..fieldwork.panel import Panel
from ..instances.atomic import PathLike
from ..instances.tables import read_table
from ..models.over_time.problem import OverTimeAllocation

_ROLES = {
    "id": "names the person",
    "step": "numbers the steps from 1",
    "signal": "is 1 for a warning",
    "failed": "is 1 if the person failed before the next step",
}


def add_panel_columns(parser: ArgumentParser) -> None:
    """Add --id, --step, --signal, --failed and --group."""
    columns = parser.add_argument_group("columns of the panel")
    for role, meaning in _ROLES.items():
        words = f"the column that {meaning} (default: {role})"
        columns.add_argument(f"--{role}", default=role, metavar="COLUMN", help=words)
    columns.add_argument("--group", metavar="COLUMN", help="give each group a model of its own")


def read_panel(path: PathLike, args: Namespace, problem: OverTimeAllocation | None = None) -> Panel:
    """The panel in a file, with the columns that the options name, or else the problem."""
    if problem is None:
        return read_cohorts([path], args)
    return panel_for(problem, read_table(path), **_named_columns(args))


def read_cohorts(paths: Sequence[PathLike], args: Namespace) -> Panel:
    """The panel in several files, each a cohort of its own."""
    return Panel.of([read_table(path) for path in paths], **_named_columns(args))


def _named_columns(args: Namespace) -> dict[str, str]:
    roles = (*_ROLES, "group", "cohort", "treated")
    return {role: name for role in roles if (name := getattr(args, role, None)) is not None}
