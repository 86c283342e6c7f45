"""The built-in targeting constraints on moments, and the list of every built-in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from ...base import fields
from ...base.errors import InputError
from ..language.expression import Expression
from ..language.relation import Relation
from .groups import Grouping, PerGroup, grouping, named_groups, per_group
from .limits import Bounds, Eligible, Guaranteed, Ineligible
from .shape import Monotone, SlopeLimit
from .view import TargetingConstraint, TargetingView

MOST_PARITY_GROUPS = 200  # parity has a row for each ordered pair


@dataclass(frozen=True)
class _Parity(TargetingConstraint):
    group: Grouping
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        fields.store(self, group=grouping("group", self.group))
        fields.store(self, tolerance=fields.number("tolerance", self.tolerance, least=0))

    def _within_tolerance(self, means: Expression) -> Iterator[Relation]:
        if len(means) > MOST_PARITY_GROUPS:
            raise InputError(
                f"{self.group!r} has {len(means):,} groups, and parity takes at most "
                f"{MOST_PARITY_GROUPS}. Merge groups, or bound each one with group-rate."
            )
        yield means.differences() <= self.tolerance


@dataclass(frozen=True)
class RateParity(_Parity):
    """E[p | a] − E[p | b] ≤ tolerance, for every pair of groups a and b.

    Args:
        group: The column that holds the groups, or a list of columns whose combinations do.
        tolerance: The most by which two groups' shares treated may differ. Default: 0.
    """

    kind = "rate-parity"

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.share("tolerance", self.tolerance)

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        return self._within_tolerance(view.mean(by=self.group))


@dataclass(frozen=True)
class UtilityParity(_Parity):
    """E[u p | a] − E[u p | b] ≤ tolerance, for every pair of groups a and b.

    Args:
        group: The column that holds the groups, or a list of columns whose combinations do.
        tolerance: The most by which two groups' utilities a person may differ. Default: 0.
    """

    kind = "utility-parity"

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        return self._within_tolerance(view.mean(view.utility, by=self.group))


@dataclass(frozen=True, kw_only=True)
class _Range(TargetingConstraint):
    """A floor, a cap or an exact value: one number, or a number for each group that it names."""

    are_shares: ClassVar[bool] = False

    least: PerGroup | None = None
    most: PerGroup | None = None
    equal: PerGroup | None = None

    def __post_init__(self) -> None:
        if not (sides := self._sides()):
            raise InputError(f"{self.kind} needs least, most or equal.")
        check = fields.share if self.are_shares else fields.number
        fields.store(self, **{side: per_group(side, v, check) for side, v in sides.items()})

    def _sides(self) -> dict[str, PerGroup]:
        given = {"least": self.least, "most": self.most, "equal": self.equal}
        return {side: value for side, value in given.items() if value is not None}

    def _within_range(self, entries: Expression) -> Iterator[Relation]:
        compare = {
            "least": Expression.__ge__,
            "most": Expression.__le__,
            "equal": Expression.__eq__,
        }
        sides = self._sides()
        for side, limit in sides.items():
            relation = compare[side](*named_groups(entries, limit))
            yield relation.named(side) if len(sides) > 1 else relation


@dataclass(frozen=True)
class _GroupShare(_Range):
    are_shares = True

    group: Grouping

    def __post_init__(self) -> None:
        fields.store(self, group=grouping("group", self.group))
        super().__post_init__()


@dataclass(frozen=True)
class GroupRate(_GroupShare):
    """least ≤ E[p | group] ≤ most: the share of each group that is treated.

    Args:
        group: The column that holds the groups, or a list of columns whose combinations do.
        least: The floor: one number for every group, or a mapping from some groups to numbers.
        most: The cap, in the same way.
        equal: The exact value, in the same way. Give at least one of the three.
    """

    kind = "group-rate"

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        return self._within_range(view.mean(by=self.group))


@dataclass(frozen=True)
class GroupBudget(_GroupShare):
    """least ≤ E[cost · p · 1(group)] / E[cost] ≤ most: each group's spend, in `budget`'s units.

    Args:
        group: The column that holds the groups, or a list of columns whose combinations do.
        least: The floor: one number for every group, or a mapping from some groups to numbers.
        most: The cap, in the same way.
        equal: The exact value, in the same way. Give at least one of the three.
    """

    kind = "group-budget"

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        scale = view.shares(self.group) / view.average(view.cost)
        return self._within_range(view.mean(view.cost, by=self.group) * scale)


@dataclass(frozen=True)
class Moment(_Range):
    """least ≤ E[w p] ≤ most, or E[w p] = equal, overall or within each group.

    Args:
        column: The column w.
        group: The column that holds the groups, or a list of them. Default: no groups.
        least: The floor: one number for every group, or a mapping from some groups to numbers.
        most: The cap, in the same way.
        equal: The exact value, in the same way. Give at least one of the three.
    """

    kind = "moment"

    column: str
    group: Grouping | None = None

    def __post_init__(self) -> None:
        fields.text("column", self.column)
        if self.group is not None:
            fields.store(self, group=grouping("group", self.group))
        super().__post_init__()

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        return self._within_range(view.mean(self.column, by=self.group))


@dataclass(frozen=True)
class VarianceCap(TargetingConstraint):
    """E[a1/p + a0/(1 − p) | group] ≤ limit, so that a group's own effect can be estimated.

    Args:
        group: The column that holds the groups, or a list of columns whose combinations do.
        limit: One number for every group, or a mapping from some groups to numbers.
    """

    kind = "variance-cap"

    group: Grouping
    limit: PerGroup

    def __post_init__(self) -> None:
        fields.store(self, group=grouping("group", self.group))
        fields.store(self, limit=per_group("limit", self.limit, above=0))

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        variances, limits = named_groups(view.variance(by=self.group), self.limit)
        yield variances <= limits


BUILT_IN = (
    RateParity,
    UtilityParity,
    GroupRate,
    GroupBudget,
    Moment,
    VarianceCap,
    Bounds,
    Eligible,
    Ineligible,
    Guaranteed,
    Monotone,
    SlopeLimit,
)
