"""What the second model knows of the people who have one history."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Aftermath(NamedTuple):
    """What a treatment does if it works, where people stay after it."""

    risk: float  # of failing at this step
    utility: float


@dataclass(eq=False, kw_only=True)
class PersonHistory:
    """One history of one group in one scenario."""

    scenario: int
    group: int
    step: int
    labels: Mapping[str, Any]  # what the product knows its state by, such as the count
    queue: tuple[int, ...]  # those among whom the order of treatment holds
    rank: float  # the highest goes first
    people: float  # the most who can have this history, who are the unit of its variables
    entering: float  # those of them who enter with it
    risk: float  # of failing at this step
    utility: float  # of a treatment that is sure to work and removes them, before discounting
    # Each earlier history, the number of a treatment that works there or else None, and the chance
    # of then coming to this one.
    sources: list[tuple["PersonHistory", int | None, float]] = field(default_factory=list)
    after: Mapping[int, Aftermath] = field(default_factory=dict)  # by the treatment's number
    number: int = 0  # its place in the list

    def lineage(self) -> Iterator["PersonHistory"]:
        """In a tree: itself, its parent, and so on back to entry."""
        yield self
        for parent, _, _ in self.sources:
            yield from parent.lineage()
