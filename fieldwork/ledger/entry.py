"""One row of a ledger, and what each status means."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

OFFERED, TREATED = "offered", "treated"
DECLINED, UNREACHABLE, INELIGIBLE = "declined", "unreachable", "ineligible"
CONTROL, CROSSOVER = "control", "crossover"
WAITING = "waiting"
RUN, SKIPPED = "run", "skipped"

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
        step: When it happened. None for someone who was ruled out before any offer.
        id: The person, as the records spell them.
        group: Their group, if the records have groups.
        treatment: Its name, if the instance has several.
        place: Their position on the roster or the waiting list, from 1.
        reason: Why they are listed, in words.
        lottery: Whether a lottery decided.
        risk: Their chance of failing at this step if untreated.
        benefit: The expected utility of treating them at this step.
        chance: In a trial, the chance of treatment that they had in the draw.
        prediction: In a trial, their chance of failing by the horizon if untreated, as it was
            predicted before the draw.
        cluster: In a trial, the class or household that was drawn as one.
        run: The number of the run that wrote this row, from 1.
        rows: For a run, how many offers and controls it wrote. It shows if any were deleted.
        seed: For a run, the seed of its lotteries.
        others: The cells of columns that the user added, by name.
    """

    status: str
    step: int | None = None
    id: str = ""
    group: str = ""
    treatment: str = ""
    place: int | None = None
    reason: str = ""
    lottery: bool | None = None
    risk: float | None = None
    benefit: float | None = None
    chance: float | None = None
    prediction: float | None = None
    cluster: str = ""
    run: int | None = None
    rows: int | None = None
    seed: str = ""
    others: Mapping[str, str] = MappingProxyType({})

    @property
    def had_treatment(self) -> bool:
        """Whether the person counts as treated, and so against the budget."""
        return self.status in HAD_TREATMENT

    @property
    def randomized(self) -> bool:
        """Whether the person was enrolled in a trial, in either arm."""
        return self.chance is not None

    @property
    def in_control_arm(self) -> bool:
        """Whether a trial's draw made the person a control, whatever happened afterwards."""
        return self.status in (CONTROL, CROSSOVER)
