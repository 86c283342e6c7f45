"""Who is treated in each history, and the amounts that follow: money, people and utility."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from ....base.arrays import Floats
from ..case import FEASIBILITY
from .histories import all_histories, groups_in
from .history import PersonHistory
from .linear import DenseProgram
from .priors import Description

# For the histories of one scenario, group and step, and the people in each: the fraction of each
# history that gets each treatment.
Policy = Callable[[list[PersonHistory], Floats], Floats]


class Flows:
    """The variables of one instance, with the rows that tie each history to earlier ones.

    For each history there is the share of its people given each treatment, and the share left. With
    scenarios there is also the schedule: the share of the budget set aside for each step, group
    and treatment.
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
        self._shape = self.horizon, len(self.groups[0]), len(self.groups[0][0]["treatments"])
        entries = int(np.prod(self._shape)) * ("scenarios" in instance)
        self.program = DenseProgram(column - 1 + entries)
        self._failed: dict[PersonHistory, dict[int, float]] = {}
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
        return np.asarray(self.schedule.sum(axis=(1, 2)))

    @cached_property
    def schedule(self) -> Floats:
        """With scenarios, the money set aside for each step, group and treatment."""
        entries = np.eye(int(np.prod(self._shape)), self.program.width, self._schedule_column)
        return self._money * entries.reshape(*self._shape, -1)

    def spent_of_the_schedule(self, scenario: int) -> Floats:
        """What one scenario spends, in the shape of `schedule`."""
        by_group = [
            [
                self.amount("spend", scenario, group["name"], own["name"])
                for own in group["treatments"]
            ]
            for group in self.groups[scenario]
        ]
        return np.transpose(by_group, (2, 0, 1, 3))

    def roll_out(self, policy: Policy, schedule: Floats | None = None) -> Floats:
        """The decision's variables under a policy.

        The schedule is by default the most that any scenario spends.
        """
        values, cells = self.program.lower.copy(), defaultdict(list)
        for history in self.upcoming:
            cells[history.step, history.scenario, history.group].append(history)
        for _, histories in sorted(cells.items()):
            inflows = (self._inflow(history).items() for history in histories)
            here = np.array([sum(values[at] * each for at, each in own) for own in inflows])
            fractions = policy(histories, here * [history.people for history in histories])
            for history, share, own in zip(histories, here, fractions, strict=True):
                values[self._given(history)] = share * own
                values[self._left(history)] = share - (share * own).sum()
        if "scenarios" in self.instance:
            if schedule is None:
                spent = map(self.spent_of_the_schedule, range(len(self.scenarios)))
                schedule = np.max([own @ values for own in spent], axis=0)
            columns = slice(self._schedule_column, self.program.first_auxiliary)
            values[columns] = schedule.ravel() / self._money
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
            else:
                inflow = self._inflow(history)
                entering = inflow.pop(0)
                terms = dict.fromkeys(shares, 1.0) | {at: -each for at, each in inflow.items()}
                program.structural(terms, entering, entering)

    def _inflow(self, history: PersonHistory) -> dict[int, float]:
        """By column, the share of a history's people who come to it. Column 0 is the constant."""
        terms = defaultdict(float, {0: history.entering / history.people})
        for earlier, treatment, chance in history.sources:
            share, given = chance * earlier.people / history.people, self._given(earlier)
            if treatment is not None:
                terms[given[treatment]] += share * self.efficacy(earlier, treatment)
                continue
            terms[self._left(earlier)] += share
            for kept in earlier.after:  # where it does not work, they move as if untreated
                terms[given[kept]] += share * (1 - self.efficacy(earlier, kept))
        return terms

    def _removed_in_vain(self, history: PersonHistory) -> dict[int, float]:
        """By column, the share who have left after a treatment that did not work, and may fail."""
        if history not in self._failed:
            terms = self._failed[history] = defaultdict(float)
            for earlier, treatment, chance in history.sources:
                if treatment is None:
                    for column, each in self._removed_in_vain(earlier).items():
                        terms[column] += each * chance * earlier.people / history.people
            for treatment, column in enumerate(self._given(history)):
                if treatment not in history.after:
                    terms[column] = 1 - self.efficacy(history, treatment)
        return self._failed[history]

    def _terms(self, name: str, history: PersonHistory, treatment: str | None) -> dict[int, float]:
        """By column, the amount for each of the history's people."""
        given = self._given(history)
        if name == "left":
            return {self._left(history): 1}
        if name == "present":
            return dict.fromkeys([*given, self._left(history)], 1)
        if name == "failures":
            at_risk = {self._left(history): 1.0, **self._removed_in_vain(history)}
            terms = {column: share * history.risk for column, share in at_risk.items()}
            for number, aftermath in history.after.items():
                works = self.efficacy(history, number)
                terms[given[number]] = works * aftermath.risk + (1 - works) * history.risk
            return terms
        return {
            given[number]: self.per_treatment(name, history, number)
            for number, kind in enumerate(self.treatments(history))
            if treatment in (None, kind["name"])
        }

    def per_treatment(self, name: str, history: PersonHistory, treatment: int) -> float:
        """What giving one person the treatment with this number adds to an amount."""
        if name == "spend":
            cost = self.groups[history.scenario][history.group]["cost"]
            now = cost[history.step - 1] if isinstance(cost, list) else cost
            return float(now * self.treatments(history)[treatment].get("cost", 1))
        if name == "benefit":
            discount = self.instance.get("discount", 1) ** (history.step - 1)
            utility = history.after.get(treatment, history).utility
            return float(utility * self.efficacy(history, treatment) * discount)
        return 1.0

    def efficacy(self, history: PersonHistory, number: int) -> float:
        """The chance that the treatment with this number works."""
        chance, treatment = 1.0, self.treatments(history)[number]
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

    @cached_property
    def _money(self) -> float:
        """The most that the schedule can need: the budget, or else enough to treat everyone."""
        if "budget" in self.instance:
            return float(self.instance["budget"]) or 1.0
        return float(sum(self.amount("spend", s).sum() for s in range(len(self.scenarios))))

    def _left(self, history: PersonHistory) -> int:
        return self._first_column[history.number]

    def _given(self, history: PersonHistory) -> list[int]:
        first = self._left(history) + 1
        return list(range(first, first + len(self.treatments(history))))
