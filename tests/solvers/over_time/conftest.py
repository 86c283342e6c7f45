"""A model of the allocation that shares no code with the product, to test the product against."""

from math import comb

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.special import beta as beta_function


class Textbook:
    """Masses as variables, for Beta priors at step 0. Tests add their own rows to `m.rows`."""

    def __init__(self, horizon, budget, groups, cost=None):
        self.steps, self.m = range(1, horizon + 1), pyo.ConcreteModel()
        m = self.m
        states = [(g, t, k) for g in groups for t in self.steps for k in range(t + 1)]
        m.x = pyo.Var(states, within=pyo.NonNegativeReals)
        m.z = pyo.Var(states, within=pyo.NonNegativeReals)
        m.open = pyo.Var(self.steps, within=pyo.Binary)
        m.whole = pyo.Var(self.steps, within=pyo.NonNegativeIntegers)
        m.worst = pyo.Var()
        m.rows = pyo.ConstraintList()
        gain = {}
        for g, t, k in states:
            size, alpha, beta = groups[g]

            def after(step, count, warnings, silences, alpha=alpha, beta=beta):
                a, b = alpha + count, beta + 2 * step - count
                return beta_function(a + warnings, b + silences) / beta_function(a, b)

            gain[g, t, k] = 1 - after(t, k, 0, horizon - t)
            if t == 1:
                arriving = size * comb(1, k) * after(0, 0, k, 2 - k) / after(0, 0, 0, 1)
            else:
                arriving = m.z[g, t - 1, k] * after(t - 1, k, 0, 2) if k < t else 0
                arriving += m.z[g, t - 1, k - 1] * after(t - 1, k - 1, 1, 1) if k else 0
            m.rows.add(m.x[g, t, k] + m.z[g, t, k] == arriving)
        cost = cost or (lambda g, t: 1)
        self._terms = {
            "treated": {s: m.x[s] for s in states},
            "spend": {s: cost(*s[:2]) * m.x[s] for s in states},
            "benefit": {s: gain[s] * m.x[s] for s in states},
        }
        self.budget = budget
        m.rows.add(self.total("spend") <= budget)
        for t in self.steps:
            m.rows.add(self.total("spend", step=t) <= budget * m.open[t])

    def total(self, amount, step=None, group=None):
        terms = self._terms[amount].items()
        return sum(v for (g, t, _), v in terms if step in (None, t) and group in (None, g))

    def best(self, rows=(), objective=None):
        for row in rows:
            self.m.rows.add(row)
        goal = self.total("benefit") if objective is None else objective
        self.m.goal = pyo.Objective(expr=goal, sense=pyo.maximize)
        tight = {"mip_rel_gap": 0, "mip_abs_gap": 0, "mip_feasibility_tolerance": 1e-9}
        pyo.SolverFactory("highs").solve(self.m, options=tight)
        return pyo.value(self.m.goal)


@pytest.fixture
def textbook():
    return Textbook


@pytest.fixture
def rng():
    return np.random.default_rng(20)
