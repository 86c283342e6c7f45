"""The models that a researcher would write by hand, against which speed.py measures.

None of them uses forestall. The over-time ones take Beta priors at step 0, a warning with chance p,
and groups of size 1. Each returns the best objective that it found.
"""

from itertools import product

import cvxpy as cp
import highspy
import numpy as np
import pyomo.environ as pyo
from scipy import sparse
from scipy.stats import betabinom


def posterior_tables(alpha, beta, horizon):
    """By [step, count]: who is there if nobody is treated, and the chance of failing by the end."""
    mass, gain = np.zeros((2, horizon + 1, horizon + 1))
    for step in range(1, horizon + 1):
        counts = np.arange(step + 1)
        # Surviving t times tilts the prior to Beta(α, β + t), under which k is beta-binomial.
        survival = betabinom.pmf(0, step - 1, alpha, beta + 1)
        mass[step, counts] = survival * betabinom.pmf(counts, step, alpha, beta + step)
        if step < horizon:
            posterior = alpha + counts, beta + 2 * step - counts
            gain[step, counts] = 1 - betabinom.pmf(0, horizon - step, *posterior)
    return mass, gain


class MatrixModel:
    """A linear model with variables in [0, 1], gathered as triplets and handed to HiGHS whole."""

    def __init__(self):
        self.objective, self.integer, self.lower, self.upper, self.triplets = [], [], [], [], []

    def add_variables(self, objective, integer=False):
        first = len(self.objective)
        self.objective += list(objective)
        self.integer += [integer] * len(objective)
        return np.arange(first, len(self.objective))

    def add_rows(self, lower, upper):
        first, (lower, upper) = len(self.lower), np.broadcast_arrays(lower, upper)
        self.lower += lower.tolist()
        self.upper += upper.tolist()
        return np.arange(first, len(self.lower))

    def put(self, rows, columns, values):
        self.triplets.append(np.broadcast_arrays(rows, columns, values))

    def maximise(self, time_limit):
        rows, columns, values = map(np.concatenate, zip(*self.triplets, strict=True))
        matrix = sparse.csr_array((values, (rows, columns)), (len(self.lower), len(self.objective)))
        highs, count = highspy.Highs(), len(self.objective)
        highs.silent()
        highs.setOptionValue("mip_rel_gap", 1e-6)
        highs.setOptionValue("time_limit", float(time_limit))
        highs.setMaximize()
        highs.addVars(count, np.zeros(count), np.ones(count))
        highs.changeColsCost(count, np.arange(count), np.array(self.objective))
        limits, entries = (np.array(self.lower), np.array(self.upper)), matrix.nnz
        highs.addRows(
            len(self.lower), *limits, entries, matrix.indptr[:-1], matrix.indices, matrix.data
        )
        if (whole := np.flatnonzero(self.integer)).size:
            highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
        highs.run()
        return highs.getInfo().objective_function_value


def direct_model(priors, horizon, budget, step_cap=None, parity=None, rounds=None, time_limit=120):
    """A careful model: shares of each state, no rank binaries, and no state under 1e-9."""
    return _in_shares(priors, horizon, budget, step_cap, parity, rounds, time_limit, 1e-9, 1000)


def direct_lp(alpha, beta, horizon, budget):
    """The same model under the budget alone, on every state."""
    return _in_shares([(alpha, beta)], horizon, budget, None, None, None, np.inf, -1, 1)


def _in_shares(priors, horizon, budget, step_cap, parity, rounds, time_limit, least_mass, size):
    model, unit = MatrixModel(), budget / size  # so that the objective is about `size`
    total = model.add_rows([-np.inf], 1.0)
    caps = model.add_rows(np.full(horizon, -np.inf), step_cap) if step_cap else None
    lowest = model.add_variables([0.0]) if parity is not None else None
    if rounds is not None:
        is_open = model.add_variables(np.zeros(horizon), integer=True)
        model.put(model.add_rows([-np.inf], rounds), is_open, 1.0)
    for alpha, beta in priors:
        mass, gain = posterior_tables(alpha, beta, horizon)
        exists = np.tri(horizon + 1, dtype=bool) & (mass > least_mass)
        exists[0] = False
        step, count = np.nonzero(exists)
        people = mass[exists]
        treated = model.add_variables(people * gain[exists] / unit)
        left = np.full((horizon + 1, horizon + 2), -1)
        left[step, count] = model.add_variables(np.zeros(len(step)))
        balance = model.add_rows(1.0 * (step == 1), 1.0 * (step == 1))
        model.put(balance, treated, 1.0)
        model.put(balance, left[step, count], 1.0)
        for warned, weight in (0, 1 - count / step), (1, count / step):
            parent = left[step - 1, count - warned]
            model.put(balance[parent >= 0], parent[parent >= 0], -weight[parent >= 0])
        model.put(total, treated, people / budget)
        if caps is not None:
            model.put(caps[step - 1], treated, people)
        if lowest is not None:
            band = model.add_rows([0.0], parity)
            model.put(band, treated, people)
            model.put(band, lowest, -1.0)
        if rounds is not None:
            links = model.add_rows(np.full(len(step), -np.inf), 0.0)
            model.put(links, treated, 1.0)
            model.put(links, is_open[step - 1], -1.0)
    return model.maximise(time_limit) * unit


def textbook_milp(alpha, beta, horizon, budget, step_cap=None, rounds=None, time_limit=120):
    """Pyomo and HiGHS at their defaults, in people, with a big-M rank binary on every state."""
    mass, gain = posterior_tables(alpha, beta, horizon)
    model = pyo.ConcreteModel()
    model.steps = pyo.RangeSet(horizon)
    model.states = pyo.Set(initialize=[(t, k) for t in model.steps for k in range(t + 1)])
    model.treated = pyo.Var(model.states, bounds=(0, None))
    model.left = pyo.Var(model.states, bounds=(0, None))
    model.reached = pyo.Var(model.states, domain=pyo.Binary)

    @model.Constraint(model.states)
    def balance(model, t, k):
        shares = {k: 1 - k / t, k - 1: k / t}
        came = (w / mass[t - 1, j] * model.left[t - 1, j] for j, w in shares.items() if w)
        return model.treated[t, k] + model.left[t, k] == mass[t, k] * (sum(came) if t > 1 else 1)

    model.rank = pyo.ConstraintList()
    for t, k in model.states:
        model.rank.add(model.treated[t, k] <= mass[t, k] * model.reached[t, k])
        if k:
            model.rank.add(model.left[t, k] <= mass[t, k] * (1 - model.reached[t, k - 1]))
            model.rank.add(model.reached[t, k - 1] <= model.reached[t, k])
    model.spend = pyo.Expression(model.steps, rule=lambda m, t: sum(m.treated[t, :]))
    model.budget = pyo.Constraint(expr=sum(model.spend[:]) <= budget)
    if step_cap is not None:
        model.cap = pyo.Constraint(model.steps, rule=lambda m, t: m.spend[t] <= step_cap)
    if rounds is not None:
        model.held = pyo.Var(model.steps, domain=pyo.Binary)
        model.link = pyo.Constraint(model.steps, rule=lambda m, t: m.spend[t] <= budget * m.held[t])
        model.rounds = pyo.Constraint(expr=sum(model.held[:]) <= rounds)
    utility = sum(gain[state] * model.treated[state] for state in model.states)
    model.utility = pyo.Objective(expr=utility, sense=pyo.maximize)
    pyo.SolverFactory("highs").solve(model, options={"time_limit": time_limit})
    return pyo.value(model.utility)


def plain_enumeration(alpha, beta, horizon, budget):
    """Algorithm 1 in NumPy: every threshold sequence and split step, one at a time."""
    mass, gain = posterior_tables(alpha, beta, horizon)

    def totals(thresholds):
        untreated, spend_and_utility = np.ones(2), np.zeros(2)
        for step in range(1, horizon + 1):
            counts = np.arange(step + 1)
            people = untreated * mass[step, counts] * (counts >= thresholds[step - 1])
            spend_and_utility += people.sum(), people @ gain[step, counts]
            untreated = untreated * (counts < thresholds[step - 1])
            following = np.zeros(step + 2)
            following[:-1] = untreated * (1 - counts / (step + 1))
            following[1:] += untreated * (counts + 1) / (step + 1)
            untreated = following
        return spend_and_utility

    best, steps = 0.0, np.arange(horizon)
    for increments in product(range(3), *[(0, 1)] * (horizon - 1)):
        for split in steps:
            thresholds = np.cumsum(increments) + (steps > split)
            whole, spared = totals(thresholds), totals(thresholds + (steps == split))
            if spared[0] <= budget:
                share = 1 if whole[0] <= budget else (budget - spared[0]) / (whole[0] - spared[0])
                best = max(best, spared[1] + share * (whole[1] - spared[1]))
    return best


def direct_cvxpy(utility, a0, a1, budget, min_utility, gamma):
    """Program (1) as it is printed, with a variable for each person, on Clarabel."""
    people = len(utility)
    chance = cp.Variable(people)
    limits = [
        cp.sum(chance) <= budget * people,
        utility @ chance >= min_utility * people,
        gamma <= chance,
        chance <= 1 - gamma,
    ]
    total_variance = a0 @ cp.inv_pos(1 - chance) + a1 @ cp.inv_pos(chance)
    return cp.Problem(cp.Minimize(total_variance), limits).solve("CLARABEL") / people
