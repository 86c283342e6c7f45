"""A search tree as a proof, and its recheck."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....models.affine import Block
from ....models.arrays import Floats
from ....models.over_time.problem import OverTimeAllocation
from .bounds import Bounds, Node
from .jumps import Dates, Jumps
from .rows import DateRows, Multipliers


@dataclass(frozen=True, eq=False)
class Tree:
    """Where to branch and which prices to try. It states no bound, and it lists no leaves.

    The roots are the numbers of dates. Every root, and every child of a branch, is a leaf unless
    it is itself a branch. So the leaves always cover every set of dates, and a tree that leaves
    something out only proves less.

    Attributes:
        pool: The multipliers that are tried on every leaf.
        branches: The nodes that are split by their next date.
        own: For some whole sets of dates, multipliers that are tried on that set alone.
    """

    pool: Sequence[Multipliers]
    branches: Collection[Node]
    own: Mapping[Dates, Multipliers] = field(default_factory=dict)


def bound_of_tree(
    problem: OverTimeAllocation, tree: Tree, values: Mapping[Block, Floats] | None = None
) -> float:
    """The highest bound among a tree's leaves, each recomputed from the problem's own rows.

    It is −inf if every leaf is infeasible. `values` tells how large the auxiliaries may be.
    """
    if not tree.pool:
        return np.inf
    rows = DateRows(problem, values)
    bounds, branches = Bounds(rows, Jumps(problem.lattice)), frozenset(tree.branches)
    for multipliers in tree.pool:
        bounds.add(multipliers)
    bounds.plan_for(max((count for count in rows.counts if Node(count) in branches), default=0))

    highest, by_count = -np.inf, bounds.of_counts()
    waiting = [(Node(count), float(by_count[count])) for count in rows.counts]
    while waiting:
        node, bound = waiting.pop()
        if node.remaining and node in branches:
            children = bounds.of_children(node).items()
            waiting += [(node.then(d), min(own, bound)) for d, own in children if own > highest]
        elif bound > highest:
            if not node.remaining and node.dates in tree.own:
                bound = min(bound, bounds.of_set(node.dates, tree.own[node.dates]))
            highest = max(highest, bound)
    return highest
