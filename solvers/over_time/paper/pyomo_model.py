"""The over-time MILP in Pyomo, with one rule for each equation of the manual's.

Masses fall far below any solver's tolerance, so the variables are shares of each state's mass:
`share` (the manual's x) is given a treatment, and `scaled_left` (z) goes on untreated. `reached` is
r, and `Data` has w in `parents` and x̄ in `most_share`. A state's key is such as (t, k).
A *choice* is a state with a treatment, and a *cell* is a step with a group and a treatment.
"""

from typing import Any

import pyomo.environ as pyo

from .pyomo_data import Data, Key


def declare(data: Data) -> Any:
    """A model with the sets, the parameters and the variables."""
    m = pyo.ConcreteModel("forestall")

    m.states = pyo.Set(initialize=data.states)
    m.choices = pyo.Set(initialize=list(data.state_of))
    m.cells = pyo.Set(initialize=list(data.choices_in_cell))

    m.mass = pyo.Param(m.states, initialize=data.mass, doc="The most people who can be there")
    m.arrivals = pyo.Param(m.states, initialize=data.arrivals, doc="People who enter there")
    m.cost = pyo.Param(m.choices, initialize=data.cost, doc="Of treating one person")
    m.gain = pyo.Param(m.choices, initialize=data.gain, doc="From treating one person")

    m.share = pyo.Var(m.choices, bounds=(0, 1))
    m.scaled_left = pyo.Var(m.states, bounds=(0, 1))
    _add_total(m, "treated", data.units["treated"])
    _add_total(m, "spend", data.units["spend"])
    _add_total(m, "benefit", data.units["benefit"])
    return m


def add_equations(m: Any, data: Data) -> None:
    """The equations (2) to (5). The problem's own rows are added after these."""

    def people(choice: Key) -> Any:
        return m.mass[data.state_of[choice]] * m.share[choice]

    def reaching(state: Key, going_on: Any) -> Any:
        from_parents = sum(weight * going_on[parent] for parent, weight in data.parents[state])
        returning = sum(weight * m.share[choice] for choice, weight in data.leading_to[state])
        return from_parents + returning + m.arrivals[state] / m.mass[state]

    def flow(m: Any, *state: Any) -> Any:
        """(2) Whoever reaches a state is treated there, or is left."""
        treated = sum(m.share[choice] for choice in data.choices_in_state[state])
        return treated + m.scaled_left[state] == reaching(state, m.scaled_left)

    def total_treated(m: Any, *cell: Any) -> Any:
        """(3) The people treated in a cell."""
        return m.treated[cell] == sum(people(choice) for choice in data.choices_in_cell[cell])

    def total_spend(m: Any, *cell: Any) -> Any:
        """(4) The money spent on them."""
        return m.spend[cell] == sum(m.cost[c] * people(c) for c in data.choices_in_cell[cell])

    def total_benefit(m: Any, *cell: Any) -> Any:
        """(5) The utility that they gain."""
        return m.benefit[cell] == sum(m.gain[c] * people(c) for c in data.choices_in_cell[cell])

    m.flow = pyo.Constraint(m.states, rule=flow)
    m.total_treated = pyo.Constraint(m.cells, rule=total_treated)
    m.total_spend = pyo.Constraint(m.cells, rule=total_spend)
    m.total_benefit = pyo.Constraint(m.cells, rule=total_benefit)

    if data.counts_failures:
        m.efficacy = pyo.Param(m.choices, initialize=data.efficacy, doc="Or 1, if people stay")
        m.unprotected = pyo.Var(m.states, bounds=(0, 1))

        def flow_unprotected(m: Any, *state: Any) -> Any:
            """As (2), for all who can still fail: those for whom a treatment fails go on too."""
            saved = sum(m.efficacy[c] * m.share[c] for c in data.choices_in_state[state])
            return saved + m.unprotected[state] == reaching(state, m.unprotected)

        m.flow_unprotected = pyo.Constraint(m.states, rule=flow_unprotected)


def add_rank_order(m: Any, data: Data) -> None:
    """Make treatments go to the highest ranks first. States of one rank share a binary."""
    m.ranks = pyo.Set(initialize=list(data.rank_above))
    m.reached = pyo.Var(m.ranks, domain=pyo.Binary)

    def rank_open(m: Any, *state: Any) -> Any:
        """(6) Nobody is treated in a state unless the treatments reach its rank."""
        if (rank := data.rank_of[state]) not in m.ranks:  # the highest is always reached
            return pyo.Constraint.Skip
        treated = sum(m.share[choice] for choice in data.choices_in_state[state])
        return treated <= data.most_share[state] * m.reached[rank]

    def rank_clear(m: Any, *state: Any) -> Any:
        """(7) Nobody is left in a state if they reach the rank below it."""
        if (below := data.rank_below.get(data.rank_of[state])) is None:
            return pyo.Constraint.Skip
        return m.scaled_left[state] <= 1 - m.reached[below]

    def rank_chain(m: Any, *rank: Any) -> Any:
        """(8) They reach a rank only if they reach the one above it."""
        if (above := data.rank_above[rank]) not in m.ranks:
            return pyo.Constraint.Skip
        return m.reached[rank] <= m.reached[above]

    if m.ranks:
        m.rank_open = pyo.Constraint(m.states, rule=rank_open)
        m.rank_clear = pyo.Constraint(m.states, rule=rank_clear)
        m.rank_chain = pyo.Constraint(m.ranks, rule=rank_chain)


def _add_total(m: Any, name: str, unit: float) -> None:
    """A variable for each cell. With a `unit` such as a million, the solver's own is in that."""
    if unit == 1:
        m.add_component(name, pyo.Var(m.cells))
        return
    scaled = pyo.Var(m.cells)
    m.add_component(f"scaled_{name}", scaled)
    m.add_component(name, pyo.Expression(m.cells, rule=lambda _, *cell: unit * scaled[cell]))
