"""A ledger's rows as the columns of a table, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...base.report import Columns
from ...tables import spelling
from ...tables.records import LEDGER_MARK
from ...tables.table import Table
from .entry import (
    ARMS,
    BY_TRIAL,
    CONTROL,
    CROSSOVER,
    HAD_TREATMENT,
    OF_A_PERSON,
    OF_A_STEP,
    TREATMENT,
    LedgerEntry,
    entries_of,
)
from .ids import exact_copy, restored

VERSION = 2

_LABELS = ("id", "group", "treatment", "stratum", "cluster")  # each may have a column "exact_..."
_WORDS = ("reason", "seed", "draw")
_WHOLE_NUMBERS = {"step": 1, "place": 1, "run": 1, "rows": 0, "controls": 0}  # and their least
_NUMBERS = ("chance", "risk", "benefit", "prediction", "order", "cost", "budget", "instance_budget")
_ORDER = ("step", "id", "status", *LedgerEntry._fields[3:-1])
_OWN = (*_ORDER, *(f"exact_{name}" for name in _LABELS), LEDGER_MARK)
_ALWAYS = ("step", "id", "status", "reason", "lottery", "run", "rows")
_NEW_IN_2 = ("arm", "stratum", "order", "cost", "controls", "draw", "budget", "instance_budget")
_LONGEST_PLAIN_SEED = 11  # digits that a spreadsheet shows in full
_LOTTERY = {True: "yes", False: "no", None: ""}


def to_columns(entries: Sequence[LedgerEntry]) -> Columns:
    """The table to save. A column that no row uses is left out."""
    by_field = list(zip(*entries, strict=True)) or [()] * len(LedgerEntry._fields)
    cells: dict[str, Any] = dict(zip(LedgerEntry._fields, by_field, strict=True))
    cells["lottery"] = [_LOTTERY[flag] for flag in cells["lottery"]]
    cells["seed"] = [exact_copy(s) if len(s) > _LONGEST_PLAIN_SEED else s for s in cells["seed"]]
    for name in _LABELS:
        copies = {label: exact_copy(label) for label in set(cells[name])}
        cells[f"exact_{name}"] = [copies[label] for label in cells[name]]
    columns: dict[str, Any] = {
        name: list(cells[name])
        for name in _OWN[:-1]
        if name in _ALWAYS or cells[name].count(None) + cells[name].count("") < len(entries)
    }
    columns |= {name: np.array(columns[name], float) for name in _NUMBERS if name in columns}
    for name in dict.fromkeys(name for others in cells["others"] for name in others):
        columns[name] = [others.get(name, "") for others in cells["others"]]
    return columns | {LEDGER_MARK: [VERSION] * len(entries)}


def from_table(table: Table) -> list[LedgerEntry]:
    """The entries in a table, each cell checked. The rows may have been sorted or edited."""
    if _version(table) == 1:
        table = _upgraded(table)
    for name in ("step", "id", "run", "rows"):
        table.name_of(name)  # an error if the column is gone
    cells: dict[str, list[Any]] = {"others": _users_cells(table)}
    cells |= {name: _labels(table, name) for name in _LABELS}
    cells |= {name: _texts(table, name) for name in _WORDS}
    cells |= {name: _numbers(table, name) for name in _NUMBERS}
    cells |= {name: _whole_numbers(table, name, least) for name, least in _WHOLE_NUMBERS.items()}
    cells["seed"] = [seed.removeprefix("#").removesuffix(".0") for seed in cells["seed"]]
    cells["lottery"] = [None if x is None else bool(x) for x in _numbers(table, "lottery")]
    cells["arm"] = _choices(table, "arm", ARMS, ("",)) if "arm" in table else [""] * len(table)
    cells["status"] = [
        CROSSOVER if arm == CONTROL and status in HAD_TREATMENT else status
        for arm, status in zip(cells["arm"], _statuses(table), strict=True)
    ]
    return entries_of(len(table), **cells)


def _version(table: Table) -> int:
    if LEDGER_MARK not in table:
        name = table.source.name if table.source else "the table"
        raise InputError(
            f"{name} is not a ledger: it has no column {LEDGER_MARK!r}. To start a ledger from"
            " rosters or draws, give them with --earlier and name a new file as the ledger."
        )
    versions = table.numbers(LEDGER_MARK, gaps=True)
    if (newer := versions > VERSION).any():
        reason = f"is newer than this forestall reads ({VERSION}). Upgrade forestall"
        raise table.fault(LEDGER_MARK, int(newer.argmax()), reason)
    return 1 if (versions == 1).any() and not (versions == VERSION).any() else VERSION


def _upgraded(table: Table) -> Table:
    """A ledger of version 1, with its arms. A user's column under a new name gains "_input".

    That version kept the arm in the status, which may have been edited since. The reason still says
    how the lottery fell.
    """

    def arm(status: str, reason: str, chance: float | None) -> str:
        if chance is None:
            return ""
        if BY_TRIAL in reason:
            return CONTROL if f"lost {BY_TRIAL}" in reason else TREATMENT
        return CONTROL if status in (CONTROL, CROSSOVER) else TREATMENT

    arms = list(map(arm, _statuses(table), _texts(table, "reason"), _numbers(table, "chance")))
    blanks = {name: [""] * len(table) for name in _NEW_IN_2 if name in table}
    return table.with_columns(blanks | {"arm": arms})


def _statuses(table: Table) -> list[str]:
    return _choices(table, "status", OF_A_PERSON, OF_A_STEP)


def _choices(table: Table, name: str, named: Sequence[str], others: Sequence[str]) -> list[str]:
    """A column of set words, in any case. The error for another word lists those `named`."""
    typed = table.texts(name).tolist()
    keys = {text: spelling.label_key(text) for text in dict.fromkeys(typed)}
    for text, key in keys.items():
        if key not in (*named, *others):
            raise table.fault(name, typed.index(text), f"is none of: {', '.join(named)}")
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
    try:
        values = table.numbers(name, gaps=True)
    except InputError as error:
        raise InputError(f"{error} Restore it, or rename the column if it is your own.") from error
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
