"""Draws as rows of a ledger: a new draw, a stored list of one, and back to a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from ...base.errors import InputError
from ...models.targeting.columns import PROBABILITY, RECORD, TREATED
from ...tables.column import text_array
from ...tables.records import LEDGER_MARK, holds_a_draw
from ...tables.table import Table
from ..ledger import Ledger, LedgerEntry
from ..ledger.entry import CONTROL, OFFERED, entries_of
from ..ledger.ids import loose_array
from .draw import Draw, recorded_draws
from .ids import ID, id_array, places_in

_CROSSED = " | "  # between the labels of a stratum that crosses several columns
_NUMBERS = {"risk": "benefit", "order": "order", "costs": "cost"}  # in a `Draw`, and in an entry


def draws_in(ledger: Ledger) -> dict[int, tuple[int, Draw]]:
    """The step and the record of each draw, by its run.

    Raises:
        InputError: If a record was edited.
    """
    draws = {}
    for entry in (entry for entry in ledger.entries if entry.draw):
        try:
            draws[entry.run or 0] = entry.step or 1, Draw.from_record(entry.draw)
        except ValueError:
            raise InputError(
                f"the ledger's run {entry.run} has the draw {entry.draw!r}, which is no record that"
                " this version can read. Restore it."
            ) from None
    return draws


class DrawnList(NamedTuple):
    """One draw's table, with its record, its step and the column of its ids, if it has any."""

    table: Table
    draw: Draw
    step: int
    id: str | None

    def entries(self) -> list[LedgerEntry]:
        """Its people, as rows of a ledger."""
        table, draw = self.table, self.draw
        unnamed = (f"step {self.step}, row {row}" for row in table.row_numbers.tolist())
        strata = zip(*map(self._labels, draw.strata), strict=True)
        cells: dict[str, Iterable[Any]] = {
            "status": [OFFERED if won else CONTROL for won in table.flags(TREATED).tolist()],
            "step": [self.step] * len(table),
            "id": id_array(table, self.id).to_pylist() if self.id else unnamed,
            "chance": table.numbers(PROBABILITY).tolist(),
            "stratum": map(_crossed, strata) if draw.strata else self._labels(None),
            "cluster": self._labels(draw.cluster),
        }
        for role, own in _NUMBERS.items():
            if (name := getattr(draw, role)) in table:
                cells[own] = table.numbers(name).tolist()
        return entries_of(len(table), **cells)

    def _labels(self, name: str | None) -> Iterable[str]:
        if name is None or name not in self.table:
            return [""] * len(self.table)
        codes, labels = self.table.groups(name, exact=name == self.id)
        return map(labels.__getitem__, codes.tolist())


@dataclass(frozen=True, eq=False)
class Draws:
    """A ledger, and the draws that are to join it.

    Their people become rows only when `ledger` is asked for, which a large draw may never need.
    """

    start: Ledger = field(default_factory=Ledger)
    lists: tuple[DrawnList, ...] = ()

    @classmethod
    def imported(
        cls, ledger: Ledger, tables: Sequence[Table], id: str | None
    ) -> tuple[Draws, list[Table]]:
        """Bring in those earlier `tables` that are ledgers or draws, and return the others too.

        A draw that the ledger has already is passed over. `id` is the column of ids, for a draw
        that recorded none.
        """
        stored, others = [], []
        for table in tables:
            if LEDGER_MARK in table:
                ledger = ledger.merged(Ledger.of(table))
            elif holds_a_draw(table):
                draws, place = recorded_draws(table)
                for at, draw in enumerate(draws):
                    stored.append((draw, table.take(place == at) if place.any() else table))
            else:
                others.append(table)
        result = cls(ledger)
        in_ledger = set(result.by_step.values())
        for draw, table in sorted(stored, key=lambda pair: pair[0].earlier):
            if draw in in_ledger:
                continue
            if draw in result.by_step.values():
                raise InputError(f"the earlier draw with seed {draw.seed} is given twice.")
            step = draw.earlier + 1
            while step in result.by_step:  # draws that were made apart all count as the first
                step += 1
            column = next((name for name in (draw.id, id, ID) if name in table), None)
            if id and not column:
                table.name_of(id)  # an error, since nothing else says who its people are
            result = result.with_list(DrawnList(table, draw, step, column))
        return result, others

    @cached_property
    def by_step(self) -> dict[int, Draw]:
        """The record of each draw."""
        return dict(draws_in(self.start).values()) | {own.step: own.draw for own in self.lists}

    @cached_property
    def ledger(self) -> Ledger:
        """The ledger with a run for each draw."""
        ledger = self.start
        for own in self.lists:
            seed, record = str(own.draw.seed), own.draw.record()
            ledger = ledger.with_run(own.step, own.entries(), seed=seed, draw=record)
        return ledger

    def with_list(self, drawn: DrawnList, skipped: Iterable[int] = ()) -> Draws:
        """A copy with one more draw, and with some steps before it recorded as `skipped`."""
        return Draws(self.start.with_skipped(skipped), (*self.lists, drawn))

    def check_newcomers(self, step: int, people: Table, draw: Draw) -> None:
        """Refuse anyone who is ruled out or was drawn, alone or in a cluster, however spelt."""
        if not draw.cluster and any(before.cluster for before in self.by_step.values()):
            raise InputError("earlier draws drew clusters. Name their column as cluster again.")
        for before, role in product(self.by_step.values(), ("id", "cluster")):
            column = getattr(before, role)
            if column in people and people.name_of(column) != getattr(draw, role):
                raise InputError(
                    f"an earlier draw had {column!r} as its {role}, so by any other column its"
                    f" controls could be drawn again. Name it as {role} (--{role}) again."
                )
        if draw.id:
            drawn = [id_array(own.table, own.id) for own in self.lists if own.id]
            _refuse_known(people, draw.id, self.start.ruled_out(step), drawn)
        if draw.cluster:
            columns = ((own.table, own.draw.cluster or draw.cluster) for own in self.lists)
            drawn = [id_array(table, name) for table, name in columns if name in table]
            clusters = {entry.cluster for entry in self.start.entries} - {""}
            _refuse_known(people, draw.cluster, clusters, drawn)


def _refuse_known(people: Table, name: str, in_ledger: set[str], in_lists: list[Any]) -> None:
    import pyarrow as pa

    if not (in_ledger or in_lists):
        return
    known = pa.concat_arrays([text_array(list(in_ledger)), *in_lists])
    places = places_in(loose_array(known), loose_array(id_array(people, name)))
    if (places >= 0).any():
        row = int((places >= 0).argmax())
        reason = (
            f"was in an earlier draw or is ruled out, as {known[places[row]].as_py()!r}. Leave out"
            " those who were drawn, in either arm"
        )
        raise people.fault(name, row, reason)


def stacked_draws(ledger: Ledger) -> Table:
    """The ledger's draws as their lists would be if stacked, with each arm as it was drawn."""
    draws, rows = draws_in(ledger), []
    records = {run: draw.record() for run, (_, draw) in draws.items()}
    for entry in ledger.enrolled:
        if entry.run not in draws:
            raise InputError("the ledger mixes draws with a trial over time.")
        draw = draws[entry.run][1]
        row: dict[str, object] = {"step": entry.step, **entry.others}
        row |= dict(zip(draw.strata, entry.stratum.split(_CROSSED), strict=False))
        for role, own in {"cluster": "cluster", **_NUMBERS}.items():
            if name := getattr(draw, role):
                row.setdefault(name, getattr(entry, own))
        arm = {PROBABILITY: entry.chance, TREATED: int(not entry.in_control_arm)}
        rows.append(row | {draw.id or ID: entry.id, **arm, RECORD: records[entry.run]})
    names = dict.fromkeys(name for row in rows for name in row)
    return Table.of({name: [row.get(name) for row in rows] for name in names})


def _crossed(labels: Iterable[str]) -> str:
    return _CROSSED.join(label.replace(_CROSSED, " / ") for label in labels)
