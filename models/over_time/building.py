"""From each group's population to the one lattice of a problem."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from .chain_population import ChainPopulation, states_of_chains
from .group import Group, in_group
from .lattice import Lattice
from .population import defines
from .states import Onward, States, check_size, merge, total_to_come
from .treatment import efficacy_by_state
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
            try:
                own_states, own_moves = population.count_states(*_horizon_and_entry_steps(group))
            except InputError as error:
                raise in_group(group, error) from None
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
    states, part = _states_of(parts, prior_step)
    step = states.step

    def by_state(table: Floats) -> Any:
        """A table of steps by groups, spread over the states, or its one value."""
        if (table == table[0, 0]).all():
            return table[0, 0]
        return table[step - 1, part % group_count]

    entrants = np.array([group.entrants(horizon) for group in parts]).T
    arrivals, starting = np.zeros(len(step)), np.flatnonzero(states.start > 0)
    arrivals[starting] = states.start[starting] * entrants[step[starting] - 1, part[starting]]

    efficacies, baseline = _efficacies(parts, states, part), None
    weight: Any = (discount ** np.arange(horizon))[step - 1] if discount != 1 else 1.0
    gains = efficacies * states.utility
    if discount != 1:
        gains *= weight
    if states.onward or states.reward is not None:
        value, changes = _value_and_changes(states, weight, treatment_count)
        is_valued = np.array([group.counts_outcomes for group in parts])[part]
        gains = np.where(is_valued, efficacies * changes, gains)
        baseline = np.where(is_valued, value, -states.utility * weight)
    is_ranked = [ranks_chains or not group.chain for group in parts]
    state_costs = np.empty(gains.shape)
    for number in range(treatment_count):
        state_costs[number] = by_state(costs[..., number])
    return Lattice(
        horizon=horizon,
        groups=group_count,
        scenarios=len(scenarios),
        step=step,
        part=part,
        rank=states.rank if all(is_ranked) else states.rank * np.array(is_ranked)[part],
        labels=states.labels,
        transition=states.transition,
        risk=states.risk,
        arrivals=arrivals,
        efficacies=efficacies,
        gains=gains,
        costs=state_costs,
        last_steps=np.array([group.horizon for group in scenarios[0]]),
        error=states.error,
        onward={at: _in_practice(own, efficacies[at], states) for at, own in states.onward.items()},
        baseline=baseline,
    )


def _states_of(parts: Sequence[Group], prior_step: int) -> tuple[States, Ints]:
    """Every part's states, and the part of each. Chains of one horizon are built together."""
    pieces, members = [], []
    chains = defaultdict[int, dict[int, ChainPopulation]](dict)
    for number, group in enumerate(parts):
        population = group.as_population(prior_step)
        assert isinstance(group.utility, Utility) and group.horizon is not None
        if isinstance(population, ChainPopulation):
            chains[group.horizon][number] = population
            continue
        steps = _horizon_and_entry_steps(group)
        if any(treatment.keeps_people for treatment in group.treatments):
            pieces.append(population.explore(*steps, group.treatments))
        else:
            pieces.append(population.states(*steps, group.utility))
        members.append([number])
    for horizon, alike in chains.items():
        pieces.append(states_of_chains(list(alike.values()), horizon))
        members.append(list(alike))
    check_size(sum(len(s.step) for s in pieces), sum(s.transition.nnz for s in pieces))
    states, piece = merge(pieces)
    if len(parts) == 1:
        return states, piece
    firsts = np.cumsum([0, *map(len, members)])
    within = 0 if states.member is None else states.member
    return states, np.concatenate(members)[firsts[piece] + within]


def _value_and_changes(
    states: States, weight: Floats | float, treatments: int
) -> tuple[Floats, Floats]:
    """Each state's rewards less failures to come if untreated, and what each treatment changes.

    With V that value, P₀ the transition and Pₐ a treatment's, the change is (Pₐ − P₀)·V and the
    failures saved at this step. Pₐ is 0 for those who leave. The changes of all who are treated add
    up to the gain over treating nobody, however often each is treated. `weight` is the discount.
    """
    earned = 0.0 if states.reward is None else states.reward
    amounts = weight * (earned - states.risk)
    value = total_to_come(states.step, states.transition, amounts, last=int(states.step[-1]))
    untreated = states.transition @ value - weight * states.risk
    changes = np.tile(-untreated, (treatments, 1))
    for number, onward in states.onward.items():
        changes[number] += onward.stays * (onward.transition @ value - weight * onward.risk)
    return value, changes


def _in_practice(onward: Onward, efficacy: Floats, states: States) -> Onward:
    """What becomes of those who stay, given that some of their treatments do not work."""
    stays: Flags = onward.stays
    if stays.all() and efficacy.min() == 1:
        return onward
    works, fails = efficacy * stays, (1 - efficacy) * stays
    moves = diags_array(works) @ onward.transition + diags_array(fails) @ states.transition
    return Onward(csr_array(moves), works * onward.risk + fails * states.risk, stays)


def _efficacies(parts: Sequence[Group], states: States, part: Ints) -> Floats:
    """By treatment and state, the chance of working: the group's times the treatment's."""
    factors = [[(g.efficacy, own.efficacy) for own in g.treatments] for g in parts]
    numbers = [[prod(e for e in two if isinstance(e, float)) for two in row] for row in factors]
    table = np.array(numbers, float).T
    efficacies: Floats = table.repeat(len(part), 1) if len(parts) == 1 else table[:, part]
    by_state = [
        (number, treatment, efficacy)
        for number, row in enumerate(factors)
        for treatment, two in enumerate(row)
        for efficacy in two
        if not isinstance(efficacy, float | None)
    ]
    members = _members(part, len(parts)) if by_state else []
    for number, treatment, efficacy in by_state:
        labels = {name: label[members[number]] for name, label in states.labels.items()}
        population = parts[number].population
        in_order = population is None or defines(population, "states")
        try:
            efficacies[treatment, members[number]] *= efficacy_by_state(efficacy, labels, in_order)
        except InputError as error:
            raise in_group(parts[number], error) from None
    return efficacies


def _members(part: Ints, parts: int) -> list[Ints | slice]:
    """The states of each part, in that part's own order."""
    if parts == 1:
        return [slice(None)]
    return list(np.split(np.argsort(part, kind="stable"), np.bincount(part).cumsum()[:-1]))


def _horizon_and_entry_steps(group: Group) -> tuple[int, list[int]]:
    assert group.horizon is not None
    arrivals = enumerate(group.arrivals[: group.horizon] if group.arrivals else [1], 1)
    return group.horizon, [step for step, people in arrivals if people]
