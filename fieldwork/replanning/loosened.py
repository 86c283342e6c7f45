"""A user's constraint with some of its entries eased, under its own name and penalty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...base.arrays import Flags, Floats
from ...models.language.constraint import Constraint, several
from ...models.language.relation import Relation
from ...models.over_time.view import OverTimeView


@dataclass(frozen=True)
class Loosened(Constraint):
    """In the rule's n-th relation, the limits gain `room[n]` and the entries `lifted[n]` go."""

    rule: Constraint
    room: Mapping[int, Floats] = field(default_factory=dict)
    lifted: Mapping[int, Flags] = field(default_factory=dict)

    @classmethod
    def of(cls, rule: Constraint, **changes: Any) -> "Loosened":
        """The `rule` with its `room` or what is `lifted`."""
        return cls(rule, **changes, name=rule.title, penalty=rule.penalty)

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        for number, relation in enumerate(map(Relation.of, several(self.rule.relations(view)))):
            if number in self.room:
                relation = replace(relation, excess=relation.excess - self.room[number])
            if number in self.lifted:
                relation = replace(relation, excess=relation.excess * ~self.lifted[number])
            yield relation
