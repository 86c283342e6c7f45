"""How large an allocation's amounts can be, from its population and its budget alone."""

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats
from ..language.affine import Affine, Block, scaled
from ..language.view import Limits
from .decision import Decision


def limits_of(decision: Decision, block: Block) -> Limits | None:
    """The least and the most of a tally or of the shares treated. None for any other block."""
    if block is decision.share:
        return np.zeros(block.size), np.asarray(block.scale)
    if block not in decision.tallies:
        return None
    least, most = _for_each_person(decision, block)
    return np.minimum(least, 0) * decision.most.ravel(), np.maximum(most, 0) * decision.most.ravel()


def in_people(decision: Decision, expression: Affine, way: int) -> Affine:
    """An expression with its money and its benefit counted in people treated.

    It is never less if `way` is 1, and never more if it is −1.
    """
    converted = [b for b in (decision.spend, decision.benefit) if b in expression.terms]
    if not converted:
        return expression
    terms = {block: m for block, m in expression.terms.items() if block not in converted}
    total = Affine(terms, expression.constant)
    for block in converted:
        least, most = _for_each_person(decision, block)
        matrix = expression.terms[block]
        rates = np.where(way * matrix.data > 0, most[matrix.indices], least[matrix.indices])
        total = total + Affine({decision.treated: scaled(matrix, rates)}, np.zeros(len(total)))
    return total


def population_row(decision: Decision) -> Affine:
    """In each part, the treatments given less the most that its people could ever take."""
    lattice, treated = decision.lattice, decision.treated
    each = lattice.advantages(np.ones(lattice.gains.shape))[0]
    most = np.bincount(lattice.part, lattice.arrivals * each, lattice.parts)
    places = decision.part_of(treated), np.arange(treated.size)
    return Affine({treated: csr_array((np.ones(treated.size), places))}, -most.astype(float))


def _for_each_person(decision: Decision, tally: Block) -> tuple[Floats, Floats]:
    """The least and the most that treating one person adds to each entry of a tally."""
    if tally is decision.treated:
        return np.ones(tally.size), np.ones(tally.size)
    least, most = np.full(tally.size, np.inf), np.full(tally.size, -np.inf)
    np.minimum.at(least, decision.tally_index.ravel(), decision.tallies[tally].ravel())
    np.maximum.at(most, decision.tally_index.ravel(), decision.tallies[tally].ravel())
    has_states = least <= most
    return np.where(has_states, least, 0.0), np.where(has_states, most, 0.0)
