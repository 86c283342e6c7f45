"""One row of a ledger, and what each status means."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

OFFERED, TREATED = "offered", "treated"
DECLINED, UNREACHABLE, INELIGIBLE = "declined", "unreachable", "ineligible"
CONTROL, CROSSOVER = "control", "crossover"
WAITING = "waiting"
RUN, SKIPPED = "run", "skipped"
TREATMENT = "treatment"
BY_TRIAL = "the trial's lottery"  # what the reason says was won or lost, in a trial over time

ARMS = (TREATMENT, CONTROL)
HAD_TREATMENT = (OFFERED, TREATED, CROSSOVER)  # these count against the budget
GAVE_UP_PLACE = (DECLINED, UNREACHABLE, INELIGIBLE)
OF_A_PERSON = (*HAD_TREATMENT, *GAVE_UP_PLACE, CONTROL, WAITING)
OF_A_STEP = (RUN, SKIPPED)


class LedgerEntry(NamedTuple):
    """One row of a ledger. It is about a person, or else it records a run or a skipped step.

    Attributes:
        status: "offered" (taken as treated until it is changed), "treated", "declined",
            "unreachable", "ineligible" or "waiting". In a trial also "control", and "crossover"
            for a control who had the treatment anyway. For a step, "run" or "skipped".
        step: When it happened. None for someone who was ruled out before any offer, and for a run
            that only marked people.
        id: The person, as the records spell them.
        group: Their group, if the records have groups.
        treatment: Its name, if the instance has several.
        arm: "treatment" or "control", as a lottery drew them. No change of status alters it.
        chance: The chance of treatment that they had in that lottery.
        stratum: The part of the lottery within which the number treated was fixed.
        cluster: The class or household that was drawn as one.
        place: Their position on the roster or the waiting list, from 1.
        reason: Why they are listed, in words.
        lottery: Whether a lottery decided.
        risk: Their chance of failing at this step if untreated.
        benefit: The expected utility of treating them at this step.
        prediction: In a trial, their chance of failing by the horizon if untreated, as it was
            predicted before the draw.
        order: In a draw of `assign`, the score along which the arms were balanced.
        cost: In such a draw, what treating them costs, if costs differ.
        run: The number of the run that wrote this row, from 1.
        rows: For a run, how many offers and controls it wrote. It shows if any were deleted.
        controls: How many of those were controls. It shows if an arm was edited.
        seed: For a run, the seed of its lotteries.
        draw: For a run of `assign`, the record of its `Draw`.
        budget: For a run that was told the budget left, the term's budget from then on.
        instance_budget: For such a run, the budget that the instance had.
        others: The cells of columns that the user added, by name.
    """

    status: str
    step: int | None = None
    id: str = ""
    group: str = ""
    treatment: str = ""
    arm: str = ""
    chance: float | None = None
    stratum: str = ""
    cluster: str = ""
    place: int | None = None
    reason: str = ""
    lottery: bool | None = None
    risk: float | None = None
    benefit: float | None = None
    prediction: float | None = None
    order: float | None = None
    cost: float | None = None
    run: int | None = None
    rows: int | None = None
    controls: int | None = None
    seed: str = ""
    draw: str = ""
    budget: float | None = None
    instance_budget: float | None = None
    others: Mapping[str, str] = MappingProxyType({})

    @property
    def had_treatment(self) -> bool:
        """Whether the person counts as treated, and so against the budget."""
        return self.status in HAD_TREATMENT

    @property
    def randomized(self) -> bool:
        """Whether the person was enrolled in a trial, in either arm."""
        return bool(self.arm)

    @property
    def in_control_arm(self) -> bool:
        """Whether a trial's draw made the person a control, whatever happened afterwards."""
        return self.arm == CONTROL


def entries_of(count: int, **columns: Iterable[Any]) -> list[LedgerEntry]:
    """`count` entries, from a column of cells for each field that does not keep its default."""
    defaults = {name: repeat(cell, count) for name, cell in LedgerEntry._field_defaults.items()}
    in_order = map({**defaults, **columns}.__getitem__, LedgerEntry._fields)
    return list(map(LedgerEntry._make, zip(*in_order, strict=True)))
