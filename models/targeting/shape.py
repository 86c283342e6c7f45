"""Constraints on how the probability varies with a score. They have a row for each person."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .. import fields
from ..affine import Affine, Relation
from ..arrays import Floats
from . import columns
from .view import TargetingConstraint, TargetingView


@dataclass(frozen=True, kw_only=True)
class _Shape(TargetingConstraint):
    column: str | None = None  # the score; by default, the utility
    within: str | None = None  # compare only people of the same group

    def __post_init__(self) -> None:
        for name in ("column", "within"):
            if getattr(self, name) is not None:
                fields.text(name, getattr(self, name))

    def _steps(self, view: TargetingView) -> tuple[Affine, Floats]:
        """The rise in p and in the score from each person in the trial to the next by score."""
        size = len(view.table)
        score = np.broadcast_to(columns.read(view.table, self.column or view.utility), size)
        group = view.table.groups(self.within)[0] if self.within else np.zeros(size)
        trial = np.arange(size)[view.interval.rows]
        order = trial[np.lexsort((score[trial], group[trial]))]
        together = group[order[:-1]] == group[order[1:]]
        lower, higher = order[:-1][together], order[1:][together]
        return view.p[higher] - view.p[lower], score[higher] - score[lower]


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
