"""The parts of the decision that a program's rows are written on."""

from ...models.affine import Block
from ...models.errors import InputError
from ...models.program import Program
from ...models.targeting.view import TargetingView


def blocks_in_use(program: Program[TargetingView]) -> list[Block]:
    """The view's blocks that some row holds, once every row is known to be convex."""
    view, used = program.view, dict[Block, None]()
    for row in program.rows:
        for block, matrix in row.excess.terms.items():
            curved = block in view.moments and view.moments[block].term.of_variance
            if curved and (row.equality or (matrix.data < 0).any()):
                raise InputError(
                    f"constraint {row.owner!r} is not convex: a variance can only be capped."
                )
            if block not in program.variables:
                used[block] = None
    return list(used)
