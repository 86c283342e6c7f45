"""The slips in an edited ledger that could get someone treated twice, or spoil a trial."""

from collections import Counter
from collections.abc import Sequence

from ...base.errors import InputError
from ...tables.table import Table
from .entry import (
    CONTROL,
    CROSSOVER,
    GAVE_UP_PLACE,
    OF_A_PERSON,
    OF_A_STEP,
    RUN,
    WAITING,
    LedgerEntry,
)


def check_entries(entries: Sequence[LedgerEntry], table: Table) -> None:
    """Refuse a ledger that contradicts itself. `table` holds the same rows, for the messages."""
    for row, entry in enumerate(entries):
        if fault := _fault_in(entry):
            raise InputError(f"{table.where(row)} has the status {entry.status!r}, but {fault}.")
    _check_nobody_twice(entries, table)
    _check_runs_whole(entries, table)
    _check_lotteries_known(entries, table)


def _fault_in(entry: LedgerEntry) -> str | None:
    if entry.status in OF_A_PERSON and not entry.id:
        return "no id. Fill it in"
    if entry.status in OF_A_STEP and entry.id:
        return f"also an id. For a person, the choices are: {', '.join(OF_A_PERSON)}"
    is_a_mark = entry.status in GAVE_UP_PLACE or (entry.status == RUN and not entry.rows)
    if entry.step is None and (entry.randomized or not is_a_mark):
        return "no step. Fill it in"
    if entry.status == WAITING and entry.run:
        return "was listed or drawn already. To give up a place, write 'declined' or 'unreachable'"
    if entry.budget is not None and (entry.status != RUN or entry.instance_budget is None):
        return (
            "a 'budget' that no run set. Rename that column if it is your own. To change the"
            " term's budget, use --budget-left"
        )
    if entry.randomized != (entry.chance is not None):
        return "has lost its arm or its chance. Restore it as it was drawn"
    if entry.status in (CONTROL, CROSSOVER) and not entry.randomized:
        return "no arm, so no trial drew it. Write 'treated', or 'ineligible' to leave someone out"
    if entry.status == CROSSOVER and not entry.in_control_arm:
        return "was drawn for treatment. Write 'treated' if they had it, and 'declined' if not"
    if entry.chance is not None and not 0 <= entry.chance <= 1:
        return f"a chance of {entry.chance:g}, which is not from 0 to 1"
    return None


def _check_nobody_twice(entries: Sequence[LedgerEntry], table: Table) -> None:
    """Rosters from before ledgers could list an id in each of two groups, and both were paid."""
    first_row: dict[tuple[str, str], int] = {}
    for row, entry in enumerate(entries):
        if not (entry.had_treatment or entry.randomized):
            continue
        first = first_row.setdefault((entry.id, entry.group), row)
        drawn_as_one = entry.cluster == entry.id and entry.run == entries[first].run
        if first != row and not drawn_as_one:
            control = CONTROL in (entry.status, entries[first].status)
            advice = "A control who was treated has one row, marked 'crossover'" if control else ""
            raise InputError(
                f"id {entry.id!r} is {entries[first].status!r} in {table.where(first)} and"
                f" {entry.status!r} in {table.where(row)}, but a person has one treatment at most."
                f" {advice or 'Correct the id or the status of one'}."
            )


def _check_runs_whole(entries: Sequence[LedgerEntry], table: Table) -> None:
    written = Counter(entry.run for entry in entries if entry.status in OF_A_PERSON)
    controls = Counter(entry.run for entry in entries if entry.in_control_arm)
    runs = {entry.run: row for row, entry in enumerate(entries) if entry.status == RUN}
    for number in range(1, max((entry.run or 0 for entry in entries), default=0) + 1):
        if number not in runs:
            raise InputError(
                f"{table.source.name if table.source else 'the ledger'} has no row with the status"
                f" 'run' for run {number}, so rows were deleted, and people could be treated twice."
                " Restore them. If it was saved with a filter on, save every row."
            )
        if written[number] < (entries[runs[number]].rows or 0):
            reason = (
                f"is more than the {written[number]:,} rows left of run {number}, so people could"
                " be treated twice. Restore the rows, and mark as 'declined' or 'unreachable' those"
                f" who were not treated. To accept the loss, write {written[number]} there"
            )
            raise table.fault("rows", runs[number], reason)
        drawn = entries[runs[number]].controls
        if drawn is not None and drawn != controls[number]:
            reason = (
                f"is not the {controls[number]:,} rows of run {number} whose arm is 'control'."
                " Restore each arm as it was drawn, and change only the status"
            )
            raise table.fault("controls", runs[number], reason)


def _check_lotteries_known(entries: Sequence[LedgerEntry], table: Table) -> None:
    """A draw that has lost its record would be estimated as a step of a trial over time."""
    draws = {entry.run for entry in entries if entry.draw}
    for row, entry in enumerate(entries):
        if entry.randomized and entry.prediction is None and entry.run not in draws:
            raise InputError(
                f"{table.where(row)} was drawn by a lottery, but has lost its 'prediction', or its"
                " run has lost its 'draw'. Restore that column as it was written."
            )
