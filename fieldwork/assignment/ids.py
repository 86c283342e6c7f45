"""The ids that tell people apart. They are compared as text, less the spaces around them."""

from typing import Any

import numpy as np

from ...base.arrays import Ints
from ...base.errors import InputError
from ...tables.column import number_array, text_array
from ...tables.table import Table

ID = "id"


def id_column(people: Table, name: str | None) -> str | None:
    """The column that tells people apart: the one that is named, or else `id` if there is one."""
    if name is None and ID not in people:
        return None
    return people.name_of(name or ID)


def check_distinct(people: Table, name: str, advice: str = "") -> None:
    """Refuse a blank id or a repeated one. The message for a repeated one ends in `advice`."""
    import pyarrow.compute as pc

    ids = id_array(people, name)
    lengths = np.from_dlpack(pc.binary_length(ids))
    if not lengths.all():
        raise people.fault(name, int(lengths.argmin()), "is blank")
    if len(ids.unique()) < len(ids):
        first_rows = rows_in(people, people, name)
        again = int((first_rows != np.arange(len(ids))).argmax())
        raise InputError(
            f"the id {ids[again].as_py()!r} is in column {name!r} twice, at "
            f"{people.where(first_rows[again])} and {people.where(again)}. {advice}".strip()
        )


def rows_in(other: Table, people: Table, name: str) -> Ints:
    """For each of `people`, the first row of `other` that has their id, or -1 if none has."""
    return places_in(id_array(other, name), id_array(people, name))


def places_in(known: Any, ids: Any) -> Ints:
    """For each of an Arrow array of `ids`, its first place among those `known`, or -1."""
    import pyarrow.compute as pc

    (absent,) = number_array(np.array([-1]))  # Arrow's own conversion of -1 would import pandas
    return np.array(np.from_dlpack(pc.coalesce(pc.index_in(ids, known), absent)), np.intp)


def id_array(people: Table, name: str) -> Any:
    """The column as an Arrow array of text, which is many times quicker than Python's strings."""
    import pyarrow as pa
    import pyarrow.compute as pc

    ids = people.stored[people.name_of(name)].arrow
    if ids.null_count or not (pa.types.is_integer(ids.type) or ids.type == pa.large_string()):
        ids = text_array(people.texts(name).tolist())
    return pc.utf8_trim_whitespace(ids.cast(pa.large_string()))
