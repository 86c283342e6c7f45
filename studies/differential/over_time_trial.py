"""The differential test's part for a trial over time.

It draws an over-time instance as that part does, and adds the controls and the variance to its
second model, on explicit histories. Only `problem` and `score` touch the product.
"""

import warnings
from functools import cached_property
from pprint import pformat
from typing import Any

import numpy as np
from numpy.random import Generator

from ...base.arrays import Floats
from ...models import OverTimeTrial, Rule, TrialDesign
from .case import FEASIBILITY, Score, Undecided
from .over_time.building import states_of
from .over_time.case import OverTimeCase
from .over_time.dice import Dice
from .over_time.model import SecondModel
from .over_time.priors import Description
from .over_time.random_fields import RandomFields
from .over_time.random_rules import RandomRules

_TOLERANCES = {
    "tol_feas": 1e-9,
    "tol_gap_abs": 1e-10,
    "tol_gap_rel": 1e-8,
}


class TrialCase:
    """An over-time instance, with the fields of a trial and perhaps a cap on its controls."""

    def __init__(
        self, instance: Description, share: float, gamma: float, most_controls: float | None
    ) -> None:
        self.instance, self.share, self.gamma = instance, share, gamma
        self.most_controls = most_controls
        hard = [rule for rule in instance["constraints"] if "penalty" not in rule]
        self._best = SecondModel({**instance, "constraints": hard}).optimum()
        self._allocation = OverTimeCase(instance)
        self._model = model = SecondModel({**instance, "ranked": False})
        least = model.program.constant(share * (self._best or 0.0))
        model.program.at_most("utility", least, model.objective[None])

        histories = model.flows.histories
        self._people = np.array([history.people for history in histories])
        self._treated = 2 + 2 * np.arange(len(histories))  # each history has "left", then "given"
        self._lineage = np.zeros((len(histories), len(histories)))  # 1 for itself and its ancestors
        for history in histories:
            self._lineage[history.number, [own.number for own in history.lineage()]] = 1
        failing = (self._people * [history.risk for history in histories]) @ self._lineage
        prevented = failing * [model.flows.efficacy(history, 0) for history in histories]
        g0, g1 = np.array([failing, failing - prevented]) / np.maximum(self._people, 1e-300)
        # About the largest share of each history that is treated, and as many people.
        spend = np.maximum(model.flows.spend.sum(axis=0)[self._treated], 1e-300)
        self._scale = np.minimum((instance["budget"] or np.inf) / spend, 1)
        self._unit = float(np.max(self._people * self._scale))
        self._a0, self._a1 = (np.maximum(self._people * g * (1 - g), 0) for g in (g0, g1))

    @cached_property
    def problem(self) -> OverTimeTrial:
        """The instance as a user would state it."""
        rules = list(self._allocation.problem.rules)
        if (most := self.most_controls) is not None:
            rules.append(Rule(lambda view: view.controls.sum() <= most, name="controls"))
        own = {"utility_share": self.share, "gamma": self.gamma, "constraints": rules}
        allocation = self._allocation.problem
        return OverTimeTrial.of(allocation, efficacy=allocation.efficacy, **own)

    @property
    def features(self) -> set[str]:
        """The fields and the kinds of prior and constraint that it uses."""
        return self._allocation.features | ({"view.controls"} if self.most_controls else set())

    @property
    def resolution(self) -> float:
        """A difference in the objective that the two sides' tolerances can explain."""
        soft = (limit for limit in self._model.program.limits if limit.penalty)
        penalties = [(limit.penalty or 0) * np.abs(limit.excess).max() for limit in soft]
        return 1e-8 * float(max([self._unit, *penalties]))

    def optimum(self) -> float | None:
        """The least variance, with penalties, or None if there is no design."""
        if self._best is None:
            return None
        import cvxpy as cp

        program, count = self._model.program, len(self._people)
        used = program.used
        free = cp.Variable(used - 1, bounds=[program.lower[1:used], program.upper[1:used]])
        values = cp.hstack([1, free])
        scaled = cp.Variable((3, count))
        x, w, ratio = (cp.multiply(self._scale, row) for row in scaled)
        rows = [
            values[self._treated - 1] == 1 - self._lineage @ x,
            self._lineage @ (x + w) <= 1,
            values[self._treated] == x,
            scaled[0] >= self.gamma * (scaled[0] + scaled[1]),
            scaled[1] >= self.gamma * (scaled[0] + scaled[1]),
            # ratio ≥ x² / w, and it is bounded even where it costs nothing
            cp.SOC(scaled[2] + scaled[1], cp.vstack([2 * scaled[0], scaled[2] - scaled[1]])),
            self.gamma * scaled[2] <= scaled[0],
        ]
        if self.most_controls is not None:
            rows.append(self._people / self.most_controls @ w <= 1)
        objective: Any = self._a1 @ x + self._a0 @ ratio
        for limit in program.limits:
            size = np.abs(limit.excess[1:]).max() or abs(limit.excess[0]) or 1.0
            excess = limit.excess[:used] / size @ values
            if limit.penalty is None:
                rows.append(excess <= 0)
            else:
                objective += limit.penalty * size * cp.pos(excess)
        cone = cp.Problem(cp.Minimize(objective / self._unit), rows)
        try:
            with warnings.catch_warnings(action="ignore"):  # the status says the same
                cone.solve("CLARABEL", **_TOLERANCES)
        except cp.SolverError as error:
            raise Undecided(str(error)) from error
        if cone.status not in (cp.OPTIMAL, cp.INFEASIBLE):
            raise Undecided(f"Clarabel ended with: {cone.status}.")
        return float(cone.value) * self._unit if cone.status == cp.OPTIMAL else None

    def score(self, result: TrialDesign) -> Score:
        """Apply a design's fractions and chances to each history, and evaluate that."""
        histories = self._model.flows.histories
        states = states_of(self._allocation.problem, histories)
        enrolment, p = np.asarray(result.enrolment)[states], np.asarray(result.chances)[states]
        waiting = np.ones(len(histories))
        for history in histories:
            for parent, _, _ in history.sources:
                waiting[history.number] = waiting[parent.number] * (1 - enrolment[parent.number])
        enrolled = waiting * enrolment
        treated = enrolled * p
        decision: Floats = np.c_[1 - self._lineage @ treated, treated].ravel()
        rows = self._model.program.score(0 * self._model.objective, decision)
        controls = self._people @ (enrolled - treated)
        holds = {
            "gamma": np.abs(p - 0.5).max() <= 0.5 - self.gamma + 1e-12,
            "controls": controls <= (self.most_controls or np.inf) * (1 + FEASIBILITY),
        }
        variance = treated @ (self._a1 + self._a0 * p / (1 - p))
        broken = (*rows.broken, *(name for name, is_kept in holds.items() if not is_kept))
        return Score(float(variance) - rows.objective, broken)

    def __repr__(self) -> str:
        instance = pformat(self.instance, width=100, compact=True, sort_dicts=False)
        return f"TrialCase({instance}, {self.share}, {self.gamma}, {self.most_controls})"


def draw(rng: Generator) -> TrialCase:
    """A random mix of fields and affine constraints, in ordinary or extreme units."""
    dice = Dice(rng)
    fields = RandomFields(dice, trees_only=True).draw()
    while fields.keys() & {"scenarios", "treatments", "progress"}:
        fields = RandomFields(dice, trees_only=True).draw()
    rules = RandomRules(dice, fields, countable=False)
    asked = rules.draw()
    while asked["objective"] != "total":
        asked = rules.draw()
    asked["constraints"] = [rule for rule in asked["constraints"] if _is_affine(fields, rule)]
    for rule in asked["constraints"]:
        if "penalty" in rule:  # from units of benefit to those of variance
            rule["penalty"] *= rules.people / rules.benefit
    return TrialCase(
        fields | asked,
        share=dice.number(0.3, 0.97),
        gamma=dice.weighted({0.01: 5, 0.1: 2, 0.3: 1}),
        most_controls=rules.people * dice.number(0.1, 1.5) if dice.chance(0.25) else None,
    )


def _is_affine(fields: Description, rule: Description) -> bool:
    alone = SecondModel({**fields, "budget": 1.0, "ranked": False, "constraints": [rule]})
    return rule["kind"] != "native" and not (rule.get("integer") or alone.program.integer.any())
