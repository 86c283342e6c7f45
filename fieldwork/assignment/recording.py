"""Draws as rows of a ledger: a new draw, a stored list of one, and back to a table."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...base.errors import InputError
from ...models.targeting.columns import PROBABILITY, RECORD, TREATED
from ...tables.records import holds_a_draw
from ...tables.table import Table
from ..ledger import Ledger
from ..ledger.entry import CONTROL, OFFERED, entries_of
from ..ledger.ids import loose_id
from .draw import Draw, recorded_draws
from .ids import ID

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


def next_step(ledger: Ledger, least: int) -> int:
    """The step of the next draw. Each has its own, and none goes back before the ledger's last."""
    after_draws = (step + 1 for step, _ in draws_in(ledger).values())
    return max(1, least, *ledger.steps, *after_draws)


def with_draw(ledger: Ledger, step: int, table: Table, draw: Draw, id: str | None) -> Ledger:
    """The ledger with a run for one draw's `table`, whose people have their ids in column `id`."""

    def labels(name: str | None) -> Iterable[str]:
        if name is None or name not in table:
            return [""] * len(table)
        codes, texts = table.groups(name, exact=name == id)
        return map(texts.__getitem__, codes.tolist())

    unnamed = (f"step {step}, row {row}" for row in table.row_numbers.tolist())
    strata = zip(*map(labels, draw.strata), strict=True)
    cells: dict[str, Iterable[Any]] = {
        "status": [OFFERED if won else CONTROL for won in table.flags(TREATED).tolist()],
        "step": [step] * len(table),
        "id": (id.strip() for id in table.texts(id)) if id else unnamed,
        "chance": table.numbers(PROBABILITY).tolist(),
        "stratum": map(_crossed, strata) if draw.strata else labels(None),
        "cluster": labels(draw.cluster),
    }
    for role, field in _NUMBERS.items():
        if (name := getattr(draw, role)) in table:
            cells[field] = table.numbers(name).tolist()
    rows = entries_of(len(table), **cells)
    return ledger.with_run(step, rows, seed=str(draw.seed), draw=draw.record())


def with_stored(
    ledger: Ledger, tables: Sequence[Table], id: str | None
) -> tuple[Ledger, list[Table]]:
    """Bring in those of some earlier `tables` that are ledgers or draws, and return the others too.

    A draw that the ledger has already is passed over. `id` is the column of ids, for a draw that
    recorded none.
    """
    stored, others = [], []
    for table in tables:
        if Ledger.recognises(table):
            ledger = ledger.merged(Ledger.of(table))
        elif holds_a_draw(table):
            draws, draw_of_row = recorded_draws(table)
            stored += [(draw, table.take(draw_of_row == at)) for at, draw in enumerate(draws)]
        else:
            others.append(table)
    known, given = {draw for _, draw in draws_in(ledger).values()}, set()
    for draw, rows in sorted(stored, key=lambda pair: pair[0].earlier):
        if draw in given:
            raise InputError(f"the earlier draw with seed {draw.seed} is given twice.")
        given.add(draw)
        if draw not in known:
            step = draw.earlier + 1
            taken = {own for own, _ in draws_in(ledger).values()}
            while step in taken:  # draws that were made apart all count themselves as the first
                step += 1
            column = next((name for name in (draw.id, id, ID) if name in rows), None)
            if id and not column:
                rows.name_of(id)  # an error, since nothing else says who its people are
            ledger = with_draw(ledger, step, rows, draw, column)
    return ledger, others


def check_newcomers(ledger: Ledger, step: int, people: Table, draw: Draw) -> None:
    """Refuse anyone whom the ledger rules out, or whose cluster it drew, however they are spelt."""
    drawn_clusters = {entry.cluster for entry in ledger.entries} - {""}
    if drawn_clusters and not draw.cluster:
        raise InputError("earlier draws drew clusters. Name their column as cluster again.")
    for name, known in ((draw.id, ledger.ruled_out(step)), (draw.cluster, drawn_clusters)):
        if not (name and known):
            continue
        spellings = {loose_id(label): label for label in known}
        for row, label in enumerate(people.texts(name).tolist()):
            if (before := spellings.get(loose_id(label))) is not None:
                spelt = f", as {before!r}" * (before != label.strip())
                reason = (
                    f"was in an earlier draw or is ruled out{spelt}. Leave out those who were"
                    " drawn, in either arm"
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
        for role, field in {"cluster": "cluster", **_NUMBERS}.items():
            if name := getattr(draw, role):
                row.setdefault(name, getattr(entry, field))
        arm = {PROBABILITY: entry.chance, TREATED: int(not entry.in_control_arm)}
        rows.append(row | {draw.id or ID: entry.id, **arm, RECORD: records[entry.run]})
    names = dict.fromkeys(name for row in rows for name in row)
    return Table.of({name: [row.get(name) for row in rows] for name in names})


def _crossed(labels: Iterable[str]) -> str:
    return _CROSSED.join(label.replace(_CROSSED, " / ") for label in labels)
