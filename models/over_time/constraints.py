"""The built-in constraints on an over-time allocation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .. import fields
from ..affine import Affine, Relation
from ..arrays import Floats
from ..constraint import Constraint
from ..errors import InputError
from .view import OverTimeView

ByStep = float | Sequence[float]


@dataclass(frozen=True)
class _OverTime(Constraint):
    view_type = OverTimeView

    def _amounts(self, *names: str) -> None:
        for name in names:
            fields.settle(self, **{name: fields.one_or_more(name, getattr(self, name), least=0)})

    def _amount(self, name: str) -> None:
        fields.settle(self, **{name: fields.number(name, getattr(self, name), least=0)})


@dataclass(frozen=True)
class StepCap(_OverTime):
    """spend[t] ≤ limit: one number, or one for each step."""

    kind = "step-cap"

    limit: ByStep

    def __post_init__(self) -> None:
        self._amounts("limit")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.spend <= _each_step("limit", self.limit, view)


@dataclass(frozen=True)
class StepFloor(_OverTime):
    """spend[t] ≥ minimum: one number, or one for each step."""

    kind = "step-floor"

    minimum: ByStep

    def __post_init__(self) -> None:
        self._amounts("minimum")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.spend >= _each_step("minimum", self.minimum, view)


@dataclass(frozen=True)
class FundingRelease(_OverTime):
    """Spending so far ≤ funding so far, where `amounts` is what arrives at each step."""

    kind = "funding-release"

    amounts: ByStep

    def __post_init__(self) -> None:
        self._amounts("amounts")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.spend.cumsum() <= _each_step("amounts", self.amounts, view).cumsum()


@dataclass(frozen=True)
class Blackout(_OverTime):
    """Nothing is spent at these steps."""

    kind = "blackout"

    steps: Sequence[int]

    def __post_init__(self) -> None:
        steps = {fields.whole("steps", step, least=1) for step in fields.items("steps", self.steps)}
        fields.settle(self, steps=tuple(sorted(steps)))

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.spend.at(*(fields.whole("steps", t, most=view.horizon) for t in self.steps)) <= 0


@dataclass(frozen=True)
class Ramp(_OverTime):
    """From one step to the next, spending rises by at most `up` and falls by at most `down`."""

    kind = "ramp"

    up: float | None = None
    down: float | None = None

    def __post_init__(self) -> None:
        if self.up is None and self.down is None:
            raise InputError("ramp needs up, down or both.")
        for name in ("up", "down"):
            if getattr(self, name) is not None:
                self._amount(name)

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        rise = view.spend.diff()
        if self.up is not None:
            yield (rise <= self.up).named("up")
        if self.down is not None:
            yield (-rise <= self.down).named("down")


@dataclass(frozen=True)
class WholeTreatments(_OverTime):
    """Each step treats a whole number of people in each group. Set `size` to the cohort's."""

    kind = "whole-treatments"

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        if view.problem.size is None and not view.problem.groups:
            raise InputError("it needs the cohort's size, and a budget in people to match.")
        treated = view.by_step_and_group.treated
        yield treated == view.variable(
            "whole", len(treated), lower=0, upper=np.ceil(view.sizes.max()), integer=True
        )


@dataclass(frozen=True)
class MaxRounds(_OverTime):
    """People are treated at no more than `count` steps."""

    kind = "max-rounds"

    count: int

    def __post_init__(self) -> None:
        fields.settle(self, count=fields.whole("count", self.count))

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.rounds.sum() <= self.count


@dataclass(frozen=True)
class SetupCost(_OverTime):
    """Each step at which anyone is treated takes `cost` from the budget."""

    kind = "setup-cost"

    cost: ByStep

    def __post_init__(self) -> None:
        self._amounts("cost")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        fees = view.variable("fees", lower=0)
        view.charge(fees)
        yield _each_step("cost", self.cost, view) @ view.rounds == fees


@dataclass(frozen=True)
class MinBatch(_OverTime):
    """A step treats nobody, or at least `people`."""

    kind = "min-batch"

    people: ByStep

    def __post_init__(self) -> None:
        self._amounts("people")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.treated >= view.rounds * _each_step("people", self.people, view)


@dataclass(frozen=True)
class GroupCap(_OverTime):
    """A group's total spending ≤ limit."""

    kind = "group-cap"

    group: str
    limit: float

    def __post_init__(self) -> None:
        fields.text("group", self.group)
        self._amount("limit")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.by_group.spend[view.group_number(self.group)] <= self.limit


@dataclass(frozen=True)
class GroupFloor(_OverTime):
    """A group's total spending ≥ minimum."""

    kind = "group-floor"

    group: str
    minimum: float

    def __post_init__(self) -> None:
        fields.text("group", self.group)
        self._amount("minimum")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.by_group.spend[view.group_number(self.group)] >= self.minimum


@dataclass(frozen=True)
class _Parity(_OverTime):
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        self._amount("tolerance")

    def _level(self, totals: Affine, view: OverTimeView) -> Relation:
        if len(view.groups) < 2:
            raise InputError("parity needs two or more groups.")
        return (totals / view.sizes).differences() <= self.tolerance


@dataclass(frozen=True)
class TreatmentParity(_Parity):
    """The shares treated of any two groups differ by at most `tolerance`."""

    kind = "treatment-parity"

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield self._level(view.by_group.treated, view)


@dataclass(frozen=True)
class BenefitParity(_Parity):
    """The benefit per person of any two groups differs by at most `tolerance`."""

    kind = "benefit-parity"

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield self._level(view.by_group.benefit, view)


BUILT_IN = (
    *(StepCap, StepFloor, FundingRelease, Blackout, Ramp),
    *(WholeTreatments, MaxRounds, SetupCost, MinBatch),
    *(GroupCap, GroupFloor, TreatmentParity, BenefitParity),
)


def _each_step(field: str, amounts: ByStep, view: OverTimeView) -> Floats:
    if isinstance(amounts, Sequence) and len(amounts) != view.horizon:
        raise InputError(
            f"{field} has {len(amounts)} numbers. Give one, or {view.horizon}: one a step."
        )
    return np.full(view.horizon, amounts)
