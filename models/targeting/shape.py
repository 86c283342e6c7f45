"""Constraints on how the probability varies with a score. They have a row for each person."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .. import fields
from ..affine import Affine, Relation
from ..arrays import Floats, Ints
from . import columns
from .view import TargetingConstraint, TargetingView


@dataclass(frozen=True, eq=False)
class Queue:
    """The people in the trial by group and then by score."""

    order: Ints  # their places in the trial
    run: Floats  # the rise in score from each to the next, or NaN where a group ends


@dataclass(frozen=True, kw_only=True)
class _Shape(TargetingConstraint):
    column: str | None = None  # the score; by default, the utility
    within: str | None = None  # compare only people of the same group

    def __post_init__(self) -> None:
        for name in ("column", "within"):
            if getattr(self, name) is not None:
                fields.text(name, getattr(self, name))

    def queue(self, view: TargetingView) -> Queue:
        """Who is compared with whom."""
        size, rows = len(view.table), view.interval.rows
        score = np.broadcast_to(columns.read(view.table, self.column or view.utility), size)[rows]
        group = (view.table.groups(self.within)[0] if self.within else np.zeros(size))[rows]
        order = np.lexsort((score, group))
        return Queue(order, np.where(np.diff(group[order]) == 0, np.diff(score[order]), np.nan))

    def _steps(self, view: TargetingView) -> tuple[Affine, Floats]:
        """The rise in p and in the score from each person in the queue to the next."""
        queue = self.queue(view)
        p = view.p[np.arange(len(view.table))[view.interval.rows][queue.order]]
        return p[1:] - p[:-1], queue.run


@dataclass(frozen=True)
class Monotone(_Shape):
    """A higher score never has a lower probability, and equal scores have equal ones."""

    kind = "monotone"

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        rise, run = self._steps(view)
        yield rise[run > 0] >= 0
        yield (rise[run == 0] == 0).named("ties")


@dataclass(frozen=True)
class SlopeLimit(_Shape):
    """|p − p'| ≤ limit · |score − score'|, for every two people."""

    kind = "slope-limit"

    limit: float

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.settle(self, limit=fields.number("limit", self.limit, least=0))

    def relations(self, view: TargetingView) -> Iterable[Relation]:
        rise, run = self._steps(view)
        room = self.limit * run
        yield (rise[room > 0] <= room[room > 0]).named("rise")
        yield (rise[room > 0] >= -room[room > 0]).named("fall")
        yield (rise[room == 0] == 0).named("ties")
