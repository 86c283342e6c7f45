"""What the targeting solvers share: the blocks in use, and the last step to a decision."""

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from ...models.language.affine import Affine, Block
from ...models.language.program import Program
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.view import Moments, TargetingView


def blocks_in_use(program: Program[TargetingView]) -> list[Block]:
    """The view's blocks that some row or a custom objective holds.

    Raises:
        InputError: A row or the objective is not convex.
    """
    expressions = [row.excess for row in program.rows]
    for row in program.rows:
        if not _is_convex(row.excess) or (row.equality and not _is_convex(-row.excess)):
            raise InputError(
                f"constraint {row.owner!r} is not convex: a variance can only be capped."
            )
    if program.objective is not None:
        if not _is_convex(program.objective):
            raise InputError("the objective is not convex: a variance can only be minimised.")
        expressions.append(program.objective)
    blocks = dict.fromkeys(block for expression in expressions for block in expression.terms)
    return [block for block in blocks if block not in program.variables]


def is_variance(block: Block) -> bool:
    """Whether the block holds variances, which are convex in p, and not means."""
    return isinstance(block, Moments) and block.term.of_variance


def is_own_variance(block: Block) -> bool:
    """Whether it holds variances of the problem's own outcome, and not of another."""
    return isinstance(block, Moments) and block.term.of_variance and block.term.outcome is None


def decision_from(problem: LearningTargeting, p: Floats) -> Floats:
    """Everyone's probability, given a solver's for the people in the trial.

    A lottery of clusters needs exactly one probability in each, so their rounding is evened out.
    """
    interval = problem.program.view.interval
    if problem.clusters is not None:
        codes = problem.clusters.codes[interval.rows]
        p = np.bincount(codes, p)[codes] / np.bincount(codes)[codes]
    return interval.complete(p)


def _is_convex(expression: Affine) -> bool:
    on_variances = (matrix for block, matrix in expression.terms.items() if is_variance(block))
    return not any((matrix.data < 0).any() for matrix in on_variances)
