"""Constraints on how the probability varies between people. They have a row for each person."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...base import fields
from ...base.arrays import Floats, Ints
from ..language.expression import Expression
from ..language.relation import Relation
from . import columns
from .groups import Grouping, grouping, groups_of
from .response import Values
from .view import TargetingConstraint, TargetingView


@dataclass(frozen=True, eq=False)
class ScoreOrder:
    """The people in the trial, by group and then by score."""

    order: Ints  # their places in the trial
    score_steps: Floats  # the rise in score from each to the next, or NaN where a group ends


@dataclass(frozen=True, kw_only=True)
class _Shape(TargetingConstraint):
    column: str | None = None
    within: Grouping | None = None

    def __post_init__(self) -> None:
        if self.column is not None:
            fields.text("column", self.column)
        if self.within is not None:
            fields.store(self, within=grouping("within", self.within))

    def ranking(self, view: TargetingView) -> ScoreOrder:
        """Who is compared with whom."""
        rows = view.interval.rows
        score = np.broadcast_to(self._scores(view), len(view.table))[rows]
        group = np.broadcast_to(self._groups(view), len(view.table))[rows]
        order = np.lexsort((score, group))
        same_group = np.diff(group[order]) == 0
        return ScoreOrder(order, np.where(same_group, np.diff(score[order]), np.nan))

    def _scores(self, view: TargetingView) -> Values:
        return columns.read(view.table, self.column or view.utility)

    def _groups(self, view: TargetingView) -> Ints | int:
        return groups_of(view.table, self.within)[0] if self.within else 0

    def _steps(self, view: TargetingView) -> tuple[Expression, Floats]:
        """The rise in p and in the score from each person in the ranking to the next."""
        ranking = self.ranking(view)
        in_trial = np.arange(len(view.table))[view.interval.rows]
        return view.p[in_trial[ranking.order]].diff(), ranking.score_steps


@dataclass(frozen=True)
class Monotone(_Shape):
    """A higher score never has a lower probability, and equal scores have equal ones.

    Only people in the trial are compared, so those held at 0 or 1 are left out.

    Args:
        column: The score. Default: the problem's utility.
        within: A column, or a list of them: compare only people of the same group. Default:
            compare everyone.
    """

    kind = "monotone"

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        rise, score_steps = self._steps(view)
        yield rise[score_steps > 0] >= 0
        yield (rise[score_steps == 0] == 0).named("ties")


@dataclass(frozen=True)
class SameInCluster(Monotone):
    """Everyone in a cluster of the column `within` has one probability: see the field `cluster`."""

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        return (relation.as_definition() for relation in super().relations(view))  # not reported

    def _scores(self, view: TargetingView) -> Values:
        return 0.0

    def _groups(self, view: TargetingView) -> Ints:
        return view.table.groups(str(self.within), exact=True)[0]


@dataclass(frozen=True)
class SlopeLimit(_Shape):
    """|p − p'| ≤ limit · |score − score'|, for every two people in the trial.

    Args:
        limit: The most that the probability may change for each unit of the score.
        column: The score. Default: the problem's utility.
        within: A column, or a list of them: compare only people of the same group. Default:
            compare everyone.
    """

    kind = "slope-limit"

    limit: float

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.store(self, limit=fields.number("limit", self.limit, least=0))

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        rise, score_steps = self._steps(view)
        room = self.limit * score_steps
        apart = room > 0
        yield (rise[apart] <= room[apart]).named("rise")
        yield (rise[apart] >= -room[apart]).named("fall")
        yield (rise[room == 0] == 0).named("ties")
