"""The built-in constraints on an over-time allocation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from ...base.labels import aligned, labels_of
from ..language.constraint import Constraint
from ..language.expression import Expression, concatenate
from ..language.relation import Relation
from .totals import Totals
from .view import OverTimeView

ByStep = float | Sequence[float]

_MOST_STEPS_IN_RUNNING_TOTALS = 400  # past it, a balance is carried from step to step
_MOST_GROUPS_IN_PAIRS = 12  # past it, hard parity has a row for each group and not for each pair


@dataclass(frozen=True)
class _OverTime(Constraint):
    view_type = OverTimeView

    def _amounts(self, *names: str) -> None:
        for name in names:
            given = getattr(self, name)
            if isinstance(given, Mapping) or labels_of(given):
                given = aligned(name, given, range(1, len(given) + 1))
            fields.store(self, **{name: fields.one_or_more(name, given, least=0)})

    def _amount(self, name: str) -> None:
        fields.store(self, **{name: fields.number(name, getattr(self, name), least=0)})


@dataclass(frozen=True, kw_only=True)
class _OnSpending(_OverTime):
    """A rule on spending by step, which may be narrowed to one group or one treatment."""

    group: str | None = None
    treatment: str | None = None
    by: str = "group"

    def _spend(self, view: OverTimeView) -> Expression:
        if self.group is None and self.by != "group":
            raise InputError(f"by={self.by!r} needs a group: one of that label's values.")
        return _narrowed(view, self.by, self.group, self.treatment).spend


@dataclass(frozen=True)
class StepCap(_OnSpending):
    """spend[t] ≤ limit.

    Args:
        limit: The most that a step may spend: one number, or one for each step.
        group: Count only this group's spending. By default everyone's counts.
        treatment: Count only what is spent on this treatment.
        by: The label of which `group` is a value. By default `group` is a group's name.
    """

    kind = "step-cap"

    limit: ByStep

    def __post_init__(self) -> None:
        self._amounts("limit")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        is_narrowed = (self.group, self.treatment, self.by) != (None, None, "group")
        yield (self._spend(view) if is_narrowed else view.spend) <= _each_step(
            "limit", self.limit, view
        )


@dataclass(frozen=True)
class StepFloor(_OnSpending):
    """spend[t] ≥ minimum. With scenarios, each of them must really spend it.

    Args:
        minimum: The least that a step must spend: one number, or one for each step.
        group: Count only this group's spending. By default everyone's counts.
        treatment: Count only what is spent on this treatment.
        by: The label of which `group` is a value. By default `group` is a group's name.
    """

    kind = "step-floor"

    minimum: ByStep

    def __post_init__(self) -> None:
        self._amounts("minimum")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield self._spend(view) >= _each_step("minimum", self.minimum, view)


@dataclass(frozen=True)
class FundingRelease(_OverTime):
    """Spending so far ≤ funding so far, at every step.

    Args:
        amounts: The money that arrives at each step: one number, or one for each step.
    """

    kind = "funding-release"

    amounts: ByStep

    def __post_init__(self) -> None:
        self._amounts("amounts")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        amounts = _each_step("amounts", self.amounts, view)
        if view.horizon <= _MOST_STEPS_IN_RUNNING_TOTALS:
            yield view.spend.cumsum() <= amounts.cumsum()
            return
        balance = view.variable("balance", view.horizon)
        carried = concatenate([0.0, balance[:-1]])
        yield (balance == carried + amounts - view.spend).as_definition()
        yield (balance * view.decision.open).labelled(view.steps) >= 0


@dataclass(frozen=True)
class Blackout(_OverTime):
    """Nothing is spent at some steps.

    Args:
        steps: Those steps, counted from 1.
    """

    kind = "blackout"

    steps: Sequence[int]

    def __post_init__(self) -> None:
        steps = {fields.whole("steps", step, least=1) for step in fields.items("steps", self.steps)}
        fields.store(self, steps=tuple(sorted(steps)))

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.spend.at(*(fields.whole("steps", t, most=view.horizon) for t in self.steps)) <= 0


@dataclass(frozen=True)
class Ramp(_OverTime):
    """−down ≤ spend[t + 1] − spend[t] ≤ up.

    Args:
        up: The most by which spending may rise from one step to the next. By default any amount.
        down: The most by which it may fall. By default any amount.
    """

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
    """Each step gives each treatment to a whole number of people in each group.

    The problem must be in people: give it a `size`, `arrivals` or `groups`.
    """

    kind = "whole-treatments"

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        if not view.decision.in_people:
            raise InputError("it needs the cohort's size, and a budget in people to match.")
        cells = view.by("step", "group", "treatment") if view.treatments[1:] else None
        treated = (cells or view.by_step_and_group).treated.ravel()
        most = np.ceil(view.sizes.max())
        yield treated == view.variable("whole", treated.size, lower=0, upper=most, integer=True)


@dataclass(frozen=True)
class MaxRounds(_OverTime):
    """People are treated at only a few steps.

    Args:
        count: The most steps at which anyone may be treated.
    """

    kind = "max-rounds"

    count: int

    def __post_init__(self) -> None:
        fields.store(self, count=fields.whole("count", self.count))

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.rounds.sum() <= self.count


@dataclass(frozen=True)
class SetupCost(_OverTime):
    """Each step at which anyone is treated takes a fee from the budget.

    Args:
        cost: The fee: one number, or one for each step.
    """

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
    """A step treats nobody, or at least so many.

    Args:
        people: The smallest batch: one number, or one for each step.
    """

    kind = "min-batch"

    people: ByStep

    def __post_init__(self) -> None:
        self._amounts("people")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.treated >= view.rounds * _each_step("people", self.people, view)


@dataclass(frozen=True)
class GroupCap(_OverTime):
    """A group's total spending ≤ limit.

    Args:
        group: The group's name.
        limit: The most that may be spent on it over all steps.
        treatment: Count only what is spent on this treatment.
        by: The label of which `group` is a value. By default `group` is a group's name.
    """

    kind = "group-cap"

    group: str
    limit: float
    _: KW_ONLY
    treatment: str | None = None
    by: str = "group"

    def __post_init__(self) -> None:
        fields.store(self, group=_name_or_number(self.group))
        self._amount("limit")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        spend = _narrowed(view, self.by, self.group, self.treatment).by().spend
        yield spend.labelled([self.group]) <= self.limit


@dataclass(frozen=True)
class GroupFloor(_OverTime):
    """A group's total spending ≥ minimum.

    Args:
        group: The group's name.
        minimum: The least that must be spent on it over all steps.
        treatment: Count only what is spent on this treatment.
        by: The label of which `group` is a value. By default `group` is a group's name.
    """

    kind = "group-floor"

    group: str
    minimum: float
    _: KW_ONLY
    treatment: str | None = None
    by: str = "group"

    def __post_init__(self) -> None:
        fields.store(self, group=_name_or_number(self.group))
        self._amount("minimum")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        spend = _narrowed(view, self.by, self.group, self.treatment).by().spend
        yield spend.labelled([self.group]) >= self.minimum


@dataclass(frozen=True)
class TreatmentCap(_OverTime):
    """The total spending on a treatment ≤ limit.

    Args:
        treatment: The treatment's name.
        limit: The most that may be spent on it over all steps.
    """

    kind = "treatment-cap"

    treatment: str
    limit: float

    def __post_init__(self) -> None:
        fields.text("treatment", self.treatment)
        self._amount("limit")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.treatment(self.treatment).by().spend <= self.limit


@dataclass(frozen=True)
class TreatmentFloor(_OverTime):
    """The total spending on a treatment ≥ minimum.

    Args:
        treatment: The treatment's name.
        minimum: The least that must be spent on it over all steps.
    """

    kind = "treatment-floor"

    treatment: str
    minimum: float

    def __post_init__(self) -> None:
        fields.text("treatment", self.treatment)
        self._amount("minimum")

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield view.treatment(self.treatment).by().spend >= self.minimum


@dataclass(frozen=True)
class _Parity(_OverTime):
    tolerance: float = 0.0
    _: KW_ONLY
    by: str = "group"

    def __post_init__(self) -> None:
        self._amount("tolerance")
        fields.text("by", self.by)

    def _level(self, view: OverTimeView, totals: Expression, sizes: Floats) -> Iterator[Relation]:
        if len(sizes) < 2 or not sizes.all():
            raise InputError("parity needs two or more groups, each with people who enter it.")
        each = totals / sizes
        if len(sizes) <= _MOST_GROUPS_IN_PAIRS or self.penalty is not None:
            yield each.differences() <= self.tolerance
        else:
            yield each - each.min() <= self.tolerance


@dataclass(frozen=True)
class TreatmentParity(_Parity):
    """The shares treated of any two groups differ by at most `tolerance`.

    Args:
        tolerance: The largest difference allowed, as a share of a group. By default 0.
        by: A label of the groups, to compare its values. By default each group stands alone.
    """

    kind = "treatment-parity"

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        groups = view.by(self.by)
        yield from self._level(view, groups.treated, groups.size)


@dataclass(frozen=True)
class BenefitParity(_Parity):
    """The benefit per person of any two groups differs by at most `tolerance`.

    Args:
        tolerance: The largest difference allowed, in utility per person. By default 0.
        by: A label of the groups, to compare its values. By default each group stands alone.
    """

    kind = "benefit-parity"

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        groups = view.by(self.by)
        yield from self._level(view, groups.benefit, groups.size)


BUILT_IN = (
    *(StepCap, StepFloor, FundingRelease, Blackout, Ramp),
    *(WholeTreatments, MaxRounds, SetupCost, MinBatch),
    *(GroupCap, GroupFloor, TreatmentCap, TreatmentFloor, TreatmentParity, BenefitParity),
)


def _name_or_number(group: object) -> str:
    """A group's name or a label's value, which may be a whole number such as a year."""
    return str(group) if isinstance(group, int) else fields.text("group", group)


def _narrowed(view: OverTimeView, by: str, group: str | None, treatment: str | None) -> Totals:
    return view.where(**{fields.text("by", by): group}).where(treatment=treatment)


def _each_step(field: str, amounts: ByStep, view: OverTimeView) -> Floats:
    if isinstance(amounts, Sequence) and len(amounts) != view.horizon:
        raise InputError(
            f"{field} has {len(amounts)} numbers. Give one, or {view.horizon}: one a step."
        )
    return np.full(view.horizon, amounts)
