"""Search trees as proofs, and their recheck.

A tree says only where to branch and which prices to try. It states no bound, and it lists no
leaves: every child of a branch is a leaf unless it is itself a branch. So the leaves always cover
every set of dates, and a tree that is forged or incomplete only proves less.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....base.arrays import Flags, Floats
from ....base.errors import InputError
from ....models.language.affine import Block
from ....models.over_time.problem import OverTimeAllocation
from .bounds import Node, NodeBounds
from .jumps import Dates, Jumps
from .rows import DateRows, Multipliers

Choices = tuple[int, ...]  # t for each step that is a date, and −t for each that is not

_LEAVES_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class NextDateTree:
    """A tree with a root for each number of dates, whose branches choose the next date.

    Attributes:
        pool: The multipliers that are tried on every leaf.
        branches: The nodes that are split.
        own: For some whole sets of dates, multipliers that are tried on that set alone.
    """

    pool: Sequence[Multipliers]
    branches: Collection[Node]
    own: Mapping[Dates, Multipliers] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class OpenOrClosedTree:
    """A tree whose root has decided nothing, and whose branches each decide one step.

    Attributes:
        branches: For each node that is split, the step that it decides.
        multipliers: By node. A leaf that has none takes those of its nearest ancestor.
    """

    branches: Mapping[Choices, int]
    multipliers: Mapping[Choices, Multipliers]


Tree = NextDateTree | OpenOrClosedTree


def bound_of_tree(
    problem: OverTimeAllocation, tree: object, values: Mapping[Block, Floats] | None = None
) -> float:
    """The highest bound among a tree's leaves, each recomputed from the problem's own rows.

    It is −inf if every leaf is infeasible. `values` are the auxiliaries at some good plan.
    """
    bounds = NodeBounds(DateRows(problem, values), Jumps(problem.lattice))
    if isinstance(tree, NextDateTree):
        return _highest_by_next_date(bounds, tree)
    if isinstance(tree, OpenOrClosedTree):
        return _highest_by_open_or_closed(bounds, tree)
    raise InputError(f"an answer's tree cannot be a {type(tree).__name__}.")


def as_flags(choices: Choices, horizon: int) -> tuple[Flags, Flags]:
    """By step, whether these choices open it, and whether they close it."""
    flags = np.zeros((2, horizon), bool)
    for choice in choices:
        flags[int(choice < 0), abs(choice) - 1] = True
    return flags[0], flags[1]


def _highest_by_next_date(bounds: NodeBounds, tree: NextDateTree) -> float:
    if not tree.pool:
        return np.inf
    counts, branches = bounds.rows.counts, frozenset(tree.branches)
    for multipliers in tree.pool:
        bounds.add(multipliers)
    bounds.plan_for(max((count for count in counts if Node(count) in branches), default=0))

    highest, by_count = -np.inf, bounds.of_counts()
    waiting = [(Node(count), float(by_count[count])) for count in counts]
    while waiting:
        node, bound = waiting.pop()
        if bound <= highest:
            continue
        if node.remaining and node in branches:
            children = bounds.of_children(node).items()
            waiting += [(node.then(d), min(own, bound)) for d, own in children if own > highest]
            continue
        if not node.remaining and node.dates in tree.own:
            bound = min(bound, bounds.of_set(node.dates, tree.own[node.dates]))
        highest = max(highest, bound)
    return highest


def _highest_by_open_or_closed(bounds: NodeBounds, tree: OpenOrClosedTree) -> float:
    lattice, highest = bounds.jumps.lattice, -np.inf
    leaves = list(_leaves(tree, lattice.open_steps))
    for first in range(0, len(leaves), _LEAVES_AT_ONCE):
        nodes, multipliers = zip(*leaves[first : first + _LEAVES_AT_ONCE], strict=True)
        is_open, is_closed = np.stack([as_flags(node, lattice.horizon) for node in nodes], axis=2)
        highest = max(highest, float(bounds.of_choices(is_open, is_closed, multipliers).max()))
    return highest


def _leaves(tree: OpenOrClosedTree, steps: range) -> Iterator[tuple[Choices, Multipliers]]:
    waiting: list[tuple[Choices, Multipliers]] = [((), Multipliers({}))]
    while waiting:
        node, inherited = waiting.pop()
        multipliers, step = tree.multipliers.get(node, inherited), tree.branches.get(node, 0)
        if step in steps and step not in map(abs, node):
            waiting += [((*node, step), multipliers), ((*node, -step), multipliers)]
        else:
            yield node, multipliers
