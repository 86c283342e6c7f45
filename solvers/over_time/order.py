"""Putting a plan into rank order."""

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.lattice import Lattice


def in_order_at_no_loss(lattice: Lattice, policy: Floats) -> Floats | None:
    """The policy, or else `in_order`'s if that gains as much and costs no more, or else None."""
    present = lattice.present(policy)
    if not lattice.disorder(policy, present):
        return policy
    ordered = in_order(lattice, present * policy)
    before, after = present * policy, lattice.present(ordered) * ordered
    gained, spent = (before * lattice.gain).sum(), (before * lattice.cost).sum()
    keeps_utility = (after * lattice.gain).sum() >= gained - 1e-11 * abs(gained)
    return (
        ordered if keeps_utility and (after * lattice.cost).sum() <= spent * (1 + 1e-11) else None
    )


def in_order(lattice: Lattice, treated: Floats) -> Floats:
    """The policy that treats as many people in each queue as `treated` does, from the front.

    States of one rank keep their own fractions, and each state its mix of treatments, wherever
    the order leaves them as they were.
    """
    queues, by_treatment = lattice.queues, np.atleast_2d(treated)
    wanted = by_treatment.sum(axis=0)
    places = np.bincount(queues.queue, wanted).astype(float)
    ranks_are_shared = "state" in lattice.labels
    mix = 1.0 if lattice.treatments == 1 else _mix_of_treatments(by_treatment, queues.queue)

    def decide(states: slice, present: Floats) -> Floats:
        fractions = queues.fractions(states, present, places)
        if ranks_are_shared:
            given, entries = queues.table(states, fractions * present)
            change = np.abs(given - queues.table(states, wanted[states])[0])[entries]
            as_before = (fractions % 1 > 0) & (change <= 1e-9 * places[queues.queue[states]])
            own = np.divide(wanted[states], present, np.zeros(len(present)), where=present > 0)
            fractions = np.where(as_before, np.minimum(own, 1), fractions)
        return fractions * (mix[:, states] if isinstance(mix, np.ndarray) else mix)

    return lattice.roll_out(decide)


def treating(lattice: Lattice, treated: Floats) -> Floats:
    """The policy that treats these people, by treatment and state, whatever their order."""
    total = treated.sum(axis=0)
    present = lattice.present_after(treated)
    present = np.where(present < total * (1 + 1e-12), total, present)
    return lattice.as_policy(
        np.divide(treated, present, np.zeros(treated.shape), where=treated > 0)
    )


def _mix_of_treatments(treated: Floats, queue: np.ndarray) -> Floats:
    """Each treatment's share in each state or, where nobody is treated, in the state's queue."""
    in_queue = np.array([np.bincount(queue, row) for row in treated])[:, queue]
    amounts = np.where(treated.any(axis=0), treated, in_queue)
    total = amounts.sum(axis=0)
    mix: Floats = np.divide(amounts, total, np.zeros(amounts.shape), where=total > 0)
    return mix
