"""Who is treated in each history, and the amounts that follow: money, people and utility."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from ....base.arrays import Floats
from ..case import FEASIBILITY
from .histories import PersonHistory, all_histories, groups_in
from .linear import DenseProgram
from .priors import Description


class Flows:
    """The variables of one instance, with the rows that tie each history to its parent.

    For each history there is the share of its people given each treatment, and the share left. With
    scenarios there is also the schedule: the share of the budget set aside at each step.
    """

    def __init__(self, instance: Description) -> None:
        self.instance, self.horizon = instance, instance["horizon"]
        self.scenarios = instance.get("scenarios") or [{}]
        self.groups = [groups_in(instance, scenario) for scenario in self.scenarios]
        self.histories = all_histories(instance)
        self.first_step = instance["progress"]["step"] if "progress" in instance else 1
        self.upcoming = [h for h in self.histories if h.step >= self.first_step]

        self._first_column, column = [], 1
        for history in self.histories:
            self._first_column.append(column)
            column += 1 + len(self.treatments(history))
        self._schedule_column = column
        self.program = DenseProgram(column - 1 + self.horizon * ("scenarios" in instance))
        self._add_flows()

    def treatments(self, history: PersonHistory) -> list[Description]:
        """The treatments that this history's group can be given."""
        return list(self.groups[history.scenario][history.group]["treatments"])

    def sizes(self, scenario: int) -> Floats:
        """The people who ever enter each group."""
        return np.array([sum(group["arrivals"]) for group in self.groups[scenario]])

    def amount(
        self,
        name: str,
        scenario: int = 0,
        group: str | None = None,
        treatment: str | None = None,
        state: str | None = None,
        by: str | None = None,
        count: int | None = None,
    ) -> Floats:
        """One of the view's six amounts by step. With `by`, `group` is a value of that label."""
        rows = np.zeros((self.horizon, self.program.width))
        for history in self.histories:
            own = self.groups[history.scenario][history.group]
            if (
                history.scenario == scenario
                and group in (None, own["labels"][by] if by else own["name"])
                and state in (None, history.labels.get("state"))
                and count in (None, history.labels.get("count"))
            ):
                for column, each in self._terms(name, history, treatment).items():
                    rows[history.step - 1, column] += each * history.people
        return rows

    @cached_property
    def spend(self) -> Floats:
        """Money by step: the schedule if there are scenarios, and otherwise what is spent."""
        if "scenarios" not in self.instance:
            return self.amount("spend")
        return self._money * np.eye(self.horizon, self.program.width, self._schedule_column)

    def roll_out(
        self, policy: Callable[[PersonHistory], Floats], schedule: Floats | None = None
    ) -> Floats:
        """The decision's variables, where `policy` gives the fraction for each treatment.

        The schedule is by default the most that any scenario spends at each step.
        """
        values = self.program.lower.copy()
        for history in self.upcoming:
            here = 1.0 if self._is_root(history) else values[self._left(history.parent)]
            given = here * np.asarray(policy(history))
            values[self._given(history)] = given
            values[self._left(history)] = here - given.sum()
        if "scenarios" in self.instance:
            if schedule is None:
                spent = [self.amount("spend", s) @ values for s in range(len(self.scenarios))]
                schedule = np.max(spent, axis=0)
            values[self._schedule_column : self.program.first_auxiliary] = schedule / self._money
        return values[1 : self.program.first_auxiliary]

    def require_order(self) -> None:
        """Treat nobody while someone of a higher rank in their queue is left."""
        program = self.program
        for levels in self._queues():
            switches = program.switches(len(levels) - 1)
            for switch, (lower, higher) in zip(switches, pairwise(levels), strict=True):
                for history in lower:  # treated only if the switch is on
                    program.structural(dict.fromkeys(self._given(history), 1) | {switch: -1}, -1, 0)
                for history in higher:  # left only if it is off
                    program.structural({self._left(history): 1, switch: 1}, 0, 1)
            for below, above in pairwise(switches):
                program.structural({below: 1, above: -1}, -1, 0)

    def faults(self, decision: Floats) -> list[str]:
        """What is wrong with a decision, of the things that no constraint states."""
        values = np.r_[1, decision]
        treated = out_of_order = 0.0
        for levels in self._queues():
            left_above = 0.0
            for level in reversed(levels):
                here = sum(h.people * values[self._given(h)].sum() for h in level)
                treated += here
                out_of_order += min(here, left_above)
                left_above += sum(h.people * values[self._left(h)] for h in level)
        checks = {
            "the range of a fraction": decision.min() >= -1e-12,
            "ranked": out_of_order <= FEASIBILITY * treated
            or not self.instance.get("ranked", True),
        }
        return [name for name, holds in checks.items() if not holds]

    def _add_flows(self) -> None:
        program = self.program
        for history in self.histories:
            shares = [*self._given(history), self._left(history)]
            if history.step < self.first_step:
                past = self.instance["progress"]["treated"][history.step - 1]
                program.lower[shares] = program.upper[shares] = past
            elif self._is_root(history):
                program.structural(dict.fromkeys(shares, 1), 1, 1)
            else:
                terms = dict.fromkeys(shares, 1) | {self._left(history.parent): -1}
                program.structural(terms, 0, 0)

    def _terms(self, name: str, history: PersonHistory, treatment: str | None) -> dict[int, float]:
        """By column, the amount for each of the history's people."""
        if name == "left":
            return {self._left(history): 1}
        if name == "present":
            return dict.fromkeys([*self._given(history), self._left(history)], 1)
        if name == "failures":  # everyone is at risk, except those in whom a treatment has worked
            return {0: history.risk} | {
                column: -history.risk * self._efficacy(earlier, kind)
                for earlier in history.lineage()
                for column, kind in zip(self._given(earlier), self.treatments(earlier), strict=True)
            }
        return {
            column: self._per_treatment(name, history, kind)
            for column, kind in zip(self._given(history), self.treatments(history), strict=True)
            if treatment in (None, kind["name"])
        }

    def _per_treatment(self, name: str, history: PersonHistory, treatment: Description) -> float:
        if name == "spend":
            cost = self.groups[history.scenario][history.group]["cost"]
            now = cost[history.step - 1] if isinstance(cost, list) else cost
            return float(now * treatment.get("cost", 1))
        if name == "benefit":
            discount = self.instance.get("discount", 1) ** (history.step - 1)
            return float(history.utility * self._efficacy(history, treatment) * discount)
        return 1.0

    def _efficacy(self, history: PersonHistory, treatment: Description) -> float:
        chance = 1.0
        for holder in (self.groups[history.scenario][history.group], treatment):
            own = holder.get("efficacy", 1)
            if isinstance(own, dict):
                own = own[history.labels["state"]]
            elif isinstance(own, list):  # by count, and the last holds for all higher counts
                own = own[min(history.labels["count"], len(own) - 1)]
            chance *= own
        return chance

    def _queues(self) -> list[list[list[PersonHistory]]]:
        """Each queue's histories, gathered by rank from the lowest."""
        queues = defaultdict[tuple[int, ...], dict[float, list[PersonHistory]]](dict)
        for history in self.upcoming:
            queues[history.queue].setdefault(history.rank, []).append(history)
        return [[by_rank[rank] for rank in sorted(by_rank)] for by_rank in queues.values()]

    @property
    def _money(self) -> float:
        return float(self.instance["budget"]) or 1.0

    def _is_root(self, history: PersonHistory) -> bool:
        return history.parent is None or history.step == self.first_step

    def _left(self, history: PersonHistory | None) -> int:
        assert history is not None
        return self._first_column[history.number]

    def _given(self, history: PersonHistory) -> list[int]:
        first = self._left(history) + 1
        return list(range(first, first + len(self.treatments(history))))
