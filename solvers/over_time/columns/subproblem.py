"""The pricing problem: each part's best policy, and the columns that they give the master program.

A *bundle* is some parts whose policies make one column together. With few parts each is its own
bundle. With many, a column for each would swell the master far more than it would save in rounds.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ....base.arrays import Flags, Floats, Ints
from ....models.language.affine import Block
from ....models.over_time.decision import Decision
from ...lp.program import LinearProgram
from ..pricing.search import best_policy

_MANY_PARTS = 60  # from which they are bundled
_LEAST_BUNDLES = 20  # with fewer, the extra rounds cost more than the smaller master saves
_ROWS_FOR_A_BUNDLE = 3  # more rows need more columns in the mix
_MOST_ENTRIES = 2_000_000  # in the columns of one round


def bundle_parts(parts: int, rows: int) -> Ints:
    """Each part's bundle, where the problem has so many `rows`.

    Where the rows outnumber the parts, they are mostly the parts' own, and bundles would not help.
    """
    are_few = parts < _MANY_PARTS or parts <= rows
    bundles = parts if are_few else max(_LEAST_BUNDLES, rows // _ROWS_FOR_A_BUNDLE)
    return np.arange(parts) * min(bundles, max(_MOST_ENTRIES // (rows + 1), 1)) // parts


@dataclass(frozen=True, eq=False)
class Policies:
    """One policy for each bundle.

    Attributes:
        columns: For each bundle, a column of its effects on the rows, and last on the objective.
        entries: Where anyone is treated, as places in a flattened table of treatments by states.
        people: How many are treated there.
        bundle: Each part's bundle.
    """

    columns: Floats
    entries: Ints
    people: Floats
    bundle: Ints


class Subproblem:
    """Finds the best policies on some of the states. Nobody is treated after leaving them.

    Args:
        decision: The problem's variables.
        matrices: Its rows, scaled.
        blocks: The blocks in those rows that the policy determines.
        kept: The states to use, or None for all. They must be all if any block is by state.
    """

    def __init__(
        self, decision: Decision, matrices: LinearProgram, blocks: list[Block], kept: Flags | None
    ) -> None:
        whole = decision.lattice
        self._entries = np.arange(whole.gains.size)
        self._own_blocks = blocks
        if kept is not None:
            self._entries = np.flatnonzero(np.tile(kept, whole.treatments))
            decision = replace(decision, lattice=whole.restricted_to(kept))
            self._own_blocks = [getattr(decision, block.name) for block in blocks]
        self._decision = decision
        self._bundle = bundle_parts(whole.parts, len(matrices.limits))

        # A "feature" is one variable of one of the blocks. Each belongs to a single part.
        columns = _joined(np.r_[matrices.columns[block]] for block in blocks)
        units = _joined(matrices.units[block] for block in blocks)
        rows = sparse.vstack([matrices.matrix, matrices.objective], format="csc")
        effects = rows[:, columns.astype(np.intp)] @ sparse.diags_array(1 / units)
        self._effects = sparse.csr_array(effects.T)  # by feature and row
        self._ends = np.cumsum([block.size for block in blocks])[:-1]
        parts = _joined(decision.part_of(block) for block in self._own_blocks)
        self._feature = np.arange(len(parts)).repeat(np.diff(self._effects.indptr))
        bundles = self._bundle[parts.astype(np.intp)]
        self._place = bundles[self._feature] * rows.shape[0] + self._effects.indices

    def best(self, charges: Floats, dates: Flags | None = None) -> Policies:
        """The policies that pay least, given a charge on each row and last on the objective.

        `dates` says at which steps they may treat. By default they may at all.
        """
        _, rewards = self._decision.rewards(self._by_block(charges))
        lattice = self._decision.lattice
        if dates is not None:
            rewards *= dates[lattice.step - 1]  # a reward of 0 never beats waiting
        return self.following(best_policy(lattice, rewards)[0])

    def following(self, treat: Flags | None) -> Policies:
        """The policies that treat these states, by treatment. None treats nobody."""
        decision, lattice = self._decision, self._decision.lattice
        policy = np.zeros(lattice.gains.shape) if treat is None else treat.astype(float)
        present = lattice.present(policy)
        values = decision.values(policy, present, self._own_blocks)
        return self._policies(values, policy * present)

    def _by_block(self, charges: Floats) -> dict[Block, Floats]:
        """The charge on each variable, from that on each row."""
        by_block = np.split(self._effects @ charges, self._ends)
        return dict(zip(self._own_blocks, by_block, strict=False))

    def _policies(self, values: Mapping[Block, Floats], people: Floats) -> Policies:
        """The policies that give the blocks these values, by treating these people."""
        features = _joined(values[block] for block in self._own_blocks)
        shape = self._bundle[-1] + 1, self._effects.shape[1]
        amounts = self._effects.data * features[self._feature]
        columns = np.bincount(self._place, amounts, shape[0] * shape[1]).reshape(shape)
        treated = people.ravel()
        entries = np.flatnonzero(treated > 0)
        return Policies(
            columns.astype(float, copy=False),
            self._entries[entries],
            treated[entries],
            self._bundle,
        )


def _joined(arrays: Iterable[ArrayLike]) -> Floats:
    """The arrays end to end, even if there are none."""
    return np.concatenate([np.zeros(0), *arrays])
