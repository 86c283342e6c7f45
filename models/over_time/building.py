"""From each group's population to the one lattice of a problem."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from .group import Group
from .lattice import Lattice
from .states import States, check_size, merge
from .treatment import Efficacy, efficacy_by_state
from .utilities import Utility

Scenarios = Sequence[Sequence[Group]]  # every group with its defaults filled in, for each scenario


def within_the_limits(
    scenarios: Iterable[tuple[Group, ...]], prior_step: int
) -> tuple[tuple[Group, ...], ...]:
    """Each scenario's groups, refused as soon as their lattice is known to be too large."""
    checked, states, moves = [], 0, 0
    for groups in scenarios:
        for group in groups:
            population = group.as_population(prior_step)
            own_states, own_moves = population.count_states(*_horizon_and_entry_steps(group))
            states, moves = states + own_states, moves + own_moves
        check_size(states, moves + states * (len(groups[0].treatments) - 1))
        checked.append(groups)
    return tuple(checked)


def build_lattice(
    scenarios: Scenarios, costs: Floats, prior_step: int, discount: float, ranks_chains: bool
) -> Lattice:
    """The lattice, where `costs` is a table of steps by groups by treatments."""
    horizon, group_count, treatment_count = costs.shape
    parts = [group for groups in scenarios for group in groups]
    own_states = [_states_of(group, prior_step) for group in parts]
    check_size(sum(len(s.step) for s in own_states), sum(s.transition.nnz for s in own_states))
    states, part = merge(own_states)
    step = states.step

    def by_state(table: Floats) -> Floats:
        """A table of steps by parts, spread over the states."""
        if np.ptp(table) == 0:
            return np.broadcast_to(table[0, 0], len(step))
        return np.asarray(table[step - 1, part])

    entrants = np.array([group.entrants(horizon) for group in parts]).T
    arrivals, starting = np.zeros(len(step)), np.flatnonzero(states.start > 0)
    arrivals[starting] = states.start[starting] * entrants[step[starting] - 1, part[starting]]

    efficacies = np.empty((treatment_count, len(step)))
    for group, own, members in zip(parts, own_states, _members(part, len(parts)), strict=True):
        general = _efficacy(group, group.efficacy, own)
        for row, treatment in zip(efficacies, group.treatments, strict=True):
            row[members] = general * _efficacy(group, treatment.efficacy, own)
    gains = efficacies * states.utility
    if discount != 1:
        gains *= (discount ** np.arange(horizon))[step - 1]
    part_costs = np.tile(costs, (1, len(scenarios), 1))
    return Lattice(
        horizon=horizon,
        groups=group_count,
        scenarios=len(scenarios),
        step=step,
        part=part,
        rank=states.rank * np.array([ranks_chains or not group.chain for group in parts])[part],
        labels=states.labels,
        transition=states.transition,
        risk=states.risk,
        arrivals=arrivals,
        efficacies=efficacies,
        gains=gains,
        costs=np.array([by_state(part_costs[..., at]) for at in range(treatment_count)]),
        last_steps=np.array([group.horizon for group in scenarios[0]]),
        error=states.error,
    )


def _members(part: Ints, parts: int) -> list[Ints | slice]:
    """The states of each part, in that part's own order."""
    if parts == 1:
        return [slice(None)]
    return list(np.split(np.argsort(part, kind="stable"), np.bincount(part).cumsum()[:-1]))


def _states_of(group: Group, prior_step: int) -> States:
    assert isinstance(group.utility, Utility)
    return group.as_population(prior_step).states(*_horizon_and_entry_steps(group), group.utility)


def _horizon_and_entry_steps(group: Group) -> tuple[int, list[int]]:
    assert group.horizon is not None
    return group.horizon, (1 + np.flatnonzero(group.entrants(group.horizon))).tolist()


def _efficacy(group: Group, efficacy: Efficacy | None, states: States) -> float | Floats:
    try:
        return 1.0 if efficacy is None else efficacy_by_state(efficacy, states)
    except InputError as error:
        raise InputError(
            f"group {group.name!r}: {error}" if group.name != "all" else error
        ) from None
