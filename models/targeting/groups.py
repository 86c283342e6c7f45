"""Fields that hold one number for every group, or a number for each group by name."""

from collections.abc import Callable, Mapping

import numpy as np

from .. import fields
from ..affine import Affine
from ..arrays import Floats
from ..errors import InputError, unknown
from ..spelling import label_key
from ..table import Table

PerGroup = float | Mapping[str, float]


def per_group(
    field: str, value: object, check: Callable[..., float] = fields.number, **limits: float
) -> PerGroup:
    """The field's checked value: a number, or a mapping from groups' labels to numbers."""
    if not isinstance(value, Mapping):
        return check(field, value, **limits)
    if not value:
        raise InputError(f"{field} names no group. Give one number, or a number for each group.")
    return {str(k): check(f"{field} of {k}", v, **limits) for k, v in value.items()}


def named_groups(entries: Affine, limit: PerGroup) -> tuple[Affine, Floats]:
    """The entries that a limit concerns, and the limit of each."""
    if not isinstance(limit, Mapping):
        return entries, np.array([limit])
    labels = {label_key(label): label for label in entries.labels or ()}
    for name in limit:
        if label_key(name) not in labels:
            raise unknown("group", name, labels.values())
    return entries.at(*(labels[label_key(name)] for name in limit)), np.array([*limit.values()])


def for_every_group(field: str, given: Mapping[str, float], table: Table, column: str) -> Floats:
    """Each person's number, by their group. A group that has none is an error."""
    codes, labels = table.groups(column)
    known = {label_key(name): value for name, value in given.items()}
    for code, label in enumerate(labels):
        if label_key(label) not in known:
            reason = f"is not among the groups of {field}: {', '.join([*given][:30])}"
            raise table.fault(column, int((codes == code).argmax()), reason)
    return np.array([known[label_key(label)] for label in labels])[codes]
