"""A ledger's rows as the columns of a table, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...tables import spelling
from ...tables.table import Table
from .entry import OF_A_PERSON, OF_A_STEP, LedgerEntry
from .exact import exact_copy, restored

VERSION = 1
VERSION_COLUMN = "ledger_version"

_LABELS = ("id", "group", "treatment", "cluster")  # each may have a column "exact_..."
_WORDS = ("reason", "seed")
_WHOLE_NUMBERS = {"step": 1, "place": 1, "run": 1, "rows": 0}  # with the least of each
_NUMBERS = ("risk", "benefit", "chance", "prediction")
_ORDER = ("step", "id", "status", *LedgerEntry._fields[3:-1])
_OWN = (*_ORDER, *(f"exact_{name}" for name in _LABELS), VERSION_COLUMN)
_ALWAYS = ("step", "id", "status", "reason", "lottery", "run", "rows")


def to_columns(entries: Sequence[LedgerEntry]) -> dict[str, list[Any]]:
    """The table to save. A column that no row uses is left out."""
    cells: dict[str, list[Any]] = {
        name: [entry[at] for entry in entries] for at, name in enumerate(LedgerEntry._fields)
    }
    cells["lottery"] = [{True: "yes", False: "no", None: ""}[flag] for flag in cells["lottery"]]
    cells["seed"] = [exact_copy(seed) if len(seed) > 11 else seed for seed in cells["seed"]]
    columns = {name: cells[name] for name in _ORDER}
    columns |= {f"exact_{name}": list(map(exact_copy, cells[name])) for name in _LABELS}
    columns = {
        name: column
        for name, column in columns.items()
        if name in _ALWAYS or any(cell not in (None, "") for cell in column)
    }
    for name in dict.fromkeys(name for others in cells["others"] for name in others):
        columns[name] = [others.get(name, "") for others in cells["others"]]
    return columns | {VERSION_COLUMN: [VERSION] * len(entries)}


def from_table(table: Table) -> list[LedgerEntry]:
    """The entries in a table, each cell checked. The rows may have been sorted or edited."""
    _check_version(table)
    for name in ("step", "id", "run", "rows"):
        table.name_of(name)  # an error if the column is gone
    cells: dict[str, list[Any]] = {"status": _statuses(table), "others": _users_cells(table)}
    cells |= {name: _labels(table, name) for name in _LABELS}
    cells |= {name: _texts(table, name) for name in _WORDS}
    cells |= {name: _numbers(table, name) for name in _NUMBERS}
    cells |= {name: _whole_numbers(table, name, least) for name, least in _WHOLE_NUMBERS.items()}
    cells["seed"] = [seed.removeprefix("#").removesuffix(".0") for seed in cells["seed"]]
    cells["lottery"] = [None if x is None else bool(x) for x in _numbers(table, "lottery")]
    return list(map(LedgerEntry, *(cells[name] for name in LedgerEntry._fields)))


def _check_version(table: Table) -> None:
    if VERSION_COLUMN not in table:
        name = table.source.name if table.source else "the table"
        raise InputError(
            f"{name} is not a ledger: it has no column {VERSION_COLUMN!r}. To start a ledger from"
            " rosters, give them as earlier rosters and name a new file as the ledger."
        )
    versions = table.numbers(VERSION_COLUMN, gaps=True)
    if (newer := versions > VERSION).any():
        reason = f"is newer than this forestall reads ({VERSION}). Upgrade forestall"
        raise table.fault(VERSION_COLUMN, int(newer.argmax()), reason)


def _statuses(table: Table) -> list[str]:
    typed = table.texts("status").tolist()
    keys = {text: spelling.label_key(text) for text in dict.fromkeys(typed)}
    for text, key in keys.items():
        if key not in (*OF_A_PERSON, *OF_A_STEP):
            reason = f"is not a status. The choices are: {', '.join(OF_A_PERSON)}"
            raise table.fault("status", typed.index(text), reason)
    return [keys[text] for text in typed]


def _texts(table: Table, name: str) -> list[str]:
    if name not in table:
        return [""] * len(table)
    return [text.strip() for text in table.texts(name)]


def _labels(table: Table, name: str) -> list[str]:
    labels = _texts(table, name)
    for row, copy in enumerate(_texts(table, f"exact_{name}")):
        if copy or labels[row].endswith(".0"):
            original = restored(labels[row], copy)
            if original is None:
                reason = f"is not the {name} {labels[row]!r} beside it. Clear the one that is wrong"
                raise table.fault(f"exact_{name}", row, reason)
            labels[row] = original
    return labels


def _numbers(table: Table, name: str) -> list[float | None]:
    if name not in table:
        return [None] * len(table)
    values = table.numbers(name, gaps=True)
    return [None if value != value else value for value in values.tolist()]


def _whole_numbers(table: Table, name: str, least: int) -> list[int | None]:
    if name in table:
        values = table.numbers(name, gaps=True)
        if (bad := (values < least) | (values > np.floor(values))).any():
            raise table.fault(name, int(bad.argmax()), f"is not a whole number from {least} up")
    return [None if value is None else int(value) for value in _numbers(table, name)]


def _users_cells(table: Table) -> list[dict[str, str]]:
    """The cells of the columns that the user added, row by row."""
    own = {table.name_of(name) for name in _OWN if name in table}
    added = {name: table.texts(name) for name in table.names if name not in own}
    return [{name: cells[row] for name, cells in added.items()} for row in range(len(table))]
