"""The options that name a panel's columns, for every command that reads one."""

from argparse import ArgumentParser, Namespace

from ..fieldwork.panel import Panel
from ..instances.atomic import PathLike
from ..instances.tables import read_table

_ROLES = {
    "id": "names the person",
    "step": "numbers the steps from 1",
    "signal": "is 1 for a warning",
    "failed": "is 1 if the person failed before the next step",
}


def add_panel_columns(parser: ArgumentParser) -> None:
    """--id, --step, --signal, --failed and --group."""
    columns = parser.add_argument_group("columns of the panel")
    for role, meaning in _ROLES.items():
        words = f"the column that {meaning} (default: {role})"
        columns.add_argument(f"--{role}", default=role, metavar="COLUMN", help=words)
    columns.add_argument("--group", metavar="COLUMN", help="give each group a model of its own")


def read_panel(path: PathLike, args: Namespace) -> Panel:
    """The panel in a file, with the columns that the options name."""
    columns = {role: getattr(args, role) for role in _ROLES}
    return Panel.of(read_table(path), **columns, group=args.group)
