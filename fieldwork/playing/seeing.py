"""How a planner with another model sees the true states."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Ints
from ...base.errors import InputError
from ...models.over_time.lattice import Lattice


def states_as_seen(lattice: Lattice, planned: Lattice) -> Ints | None:
    """For each state of `lattice`, the state of `planned` with its labels. None if one has none."""
    if not planned.labels.keys() <= lattice.labels.keys():
        return None
    own = [lattice.step, lattice.group, *(lattice.labels[name] for name in planned.labels)]
    if all(map(np.array_equal, own, [planned.step, planned.group, *planned.labels.values()])):
        return np.arange(lattice.size)
    try:
        labels = {name: lattice.labels[name] for name in planned.labels}
        return np.asarray(planned.index(lattice.step, group=lattice.group, **labels))
    except InputError:
        return None


def remembering(lattice: Lattice, planned: Lattice) -> tuple[Lattice, Ints]:
    """`lattice`, with its states split by what only `planned` remembers of a person's past.

    That can be the latest signal, or the step of entry. Also returns each new state's old number.
    """
    origin = np.arange(lattice.size)
    if "count" not in lattice.labels:
        return lattice, origin
    for label in ("latest", "entry"):
        if label in planned.labels and not _has_wherever(lattice, planned, label):
            lattice, old = _split(lattice, label)
            origin = origin[old]
    return lattice, origin


def _has_wherever(lattice: Lattice, planned: Lattice, label: str) -> bool:
    """Whether each group that has this label in `planned` has it in `lattice` too."""
    needed = np.isin(lattice.group, planned.group[planned.labels[label] >= 0])
    return label in lattice.labels and bool((lattice.labels[label][needed] >= 0).all())


def _split(lattice: Lattice, label: str) -> tuple[Lattice, Ints]:
    """A copy of each state for each value of the label with which someone can be in it."""
    moves, count = lattice.transition.tocoo(), lattice.count
    if label == "latest":
        values, on_entry = np.arange(2), count.clip(0, 1)
        after_move = (count[moves.col] - count[moves.row]).clip(0, 1)[:, None].repeat(2, axis=1)
    else:
        values = np.unique(lattice.step[lattice.arrivals > 0])
        on_entry = values.searchsorted(lattice.step)
        after_move = np.tile(np.arange(len(values)), (moves.nnz, 1))
    copies = len(values)
    old, value = np.divmod(np.arange(lattice.size * copies), copies)
    sources = moves.row[:, None] * copies + np.arange(copies)
    targets = moves.col[:, None] * copies + after_move
    entries = moves.data.repeat(copies), (sources.ravel(), targets.ravel())
    by_state = ("step", "part", "rank", "risk", "efficacies", "gains", "costs")
    split = replace(
        lattice,
        **{name: getattr(lattice, name).take(old, axis=-1) for name in by_state},
        arrivals=lattice.arrivals[old] * (value == on_entry[old]),
        labels={**{name: own[old] for name, own in lattice.labels.items()}, label: values[value]},
        transition=csr_array(entries, (len(old),) * 2),
    )
    reached = split.mass > 0
    return split.restricted_to(reached), old[reached]
