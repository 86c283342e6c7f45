"""Groups of people by one column or several, and fields that hold a number for each group."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping, Ints, frozen
from ...base.errors import InputError, unknown
from ...base.labels import is_pandas
from ...tables.spelling import label_key
from ...tables.table import Table
from ..language.expression import Expression

Grouping = str | tuple[str, ...] | list[str]  # a column, or several whose combinations are groups
PerGroup = float | Mapping[str, float]

_JOINER = " & "  # between the parts of a combination's label


def grouping(field: str, value: object) -> str | tuple[str, ...]:
    """The field's checked value: a column's name, or the names of several."""
    if not fields.is_list(value):
        return fields.text(field, value)
    names = tuple(fields.text(field, name) for name in fields.items(field, value))
    if not names:
        raise InputError(f"{field} names no column. Give one, or a list of them.")
    return names if len(names) > 1 else names[0]


def groups_of(table: Table, by: Grouping) -> tuple[Ints, tuple[str, ...]]:
    """Each row's group as a number, and the groups' labels.

    With several columns, each combination that occurs is a group, labelled like "north & female".
    """
    first, *others = _names(by)
    codes, labels = table.groups(first)
    for column in others:
        more_codes, more_labels = table.groups(column)
        count = len(more_labels)
        pairs, codes = np.unique(codes * count + more_codes, return_inverse=True)
        labels = tuple(labels[at // count] + _JOINER + more_labels[at % count] for at in pairs)
    return frozen(codes), labels


def per_group(
    field: str, value: object, check: Callable[..., float] = fields.number, **limits: float
) -> PerGroup:
    """The field's checked value: a number, or a read-only mapping from labels to numbers."""
    if is_pandas(value):
        value = _by_label(field, value)
    if not isinstance(value, Mapping):
        return check(field, value, **limits)
    if not value:
        raise InputError(f"{field} names no group. Give one number, or a number for each group.")
    return FrozenMapping(
        (str(label), check(f"{field} of {label}", number, **limits))
        for label, number in value.items()
    )


def named_groups(entries: Expression, limit: PerGroup) -> tuple[Expression, Floats]:
    """The entries that a limit concerns, and the limit of each."""
    if not isinstance(limit, Mapping):
        return entries, np.array([limit])
    labels = {label_key(label): label for label in entries.labels or ()}
    for name in limit:
        if label_key(name) not in labels:
            raise unknown("group", name, labels.values())
    return entries.at(*(labels[label_key(name)] for name in limit)), np.array([*limit.values()])


def for_every_group(field: str, given: Mapping[str, float], table: Table, by: Grouping) -> Floats:
    """Each person's number, by their group. A group that has none is an error."""
    codes, labels = groups_of(table, by)
    known = {label_key(name): value for name, value in given.items()}
    for code, label in enumerate(labels):
        if label_key(label) not in known:
            row, (first, *others) = int((codes == code).argmax()), _names(by)
            reason = f"is not among the groups of {field}: {', '.join([*given][:30])}"
            if others:
                raise InputError(f"{table.where(row)} is in {label!r}, which {reason}.")
            raise table.fault(first, row, reason)
    return np.array([known[label_key(label)] for label in labels])[codes]


def _by_label(field: str, series: Any) -> dict[object, object]:
    """A Series as a mapping. An index of several levels gives combinations of groups."""
    if series.ndim != 1 or not series.index.is_unique:
        raise InputError(f"{field} must have one number for each group, and no group twice.")
    return {
        _JOINER.join(map(str, label)) if isinstance(label, tuple) else label: number
        for label, number in series.items()
    }


def _names(by: Grouping) -> Iterable[str]:
    return [by] if isinstance(by, str) else by
