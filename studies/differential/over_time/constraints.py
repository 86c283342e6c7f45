"""Each kind of constraint in the second model's own arithmetic, from its entry in the manual."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ....base.arrays import Floats
from .flows import Flows
from .priors import Description

Sides = tuple[Floats, Floats]  # left <= right

_FILTERS = ("group", "by", "treatment", "state", "count")


class Constraints:
    """Writes constraints into the program of some flows, and keeps the fees that they charge."""

    def __init__(self, flows: Flows) -> None:
        self.flows, self.program, self.horizon = flows, flows.program, flows.horizon
        self.fees = self.program.constant(0)
        self._rounds: Floats | None = None

    def add(self, rule: Description, scenario: int, weight: float) -> None:
        """Make one rule hold in one scenario, which bears this share of any penalty."""
        sides = getattr(self, "_" + rule["kind"].replace("-", "_"))(rule, scenario)
        penalty = rule["penalty"] * weight if "penalty" in rule else None
        for left, right in sides:
            self.program.at_most(rule["kind"], left, right, penalty)

    def read(self, source: Description, scenario: int) -> Floats:
        """A vector of the view: an `amount` by step, of all or some, or its totals `per` part."""
        flows, amount = self.flows, source["amount"]
        if "scenario" in source:
            scenario = [each["name"] for each in flows.scenarios].index(source["scenario"])
        if "per" in source:
            parts = self._parts(source["per"], scenario)
            return np.array([flows.amount(amount, scenario, **part).sum(axis=0) for part in parts])
        only = {key: source[key] for key in _FILTERS if key in source}
        if amount == "spend" and not only and "scenario" not in source:
            return flows.spend
        return flows.amount(amount, scenario, **only)

    @property
    def rounds(self) -> Floats:
        """For each step, a binary that is 1 if anyone is treated then, in any scenario."""
        if self._rounds is None:
            flows, program = self.flows, self.program
            self._rounds = program.variables(self.horizon, 0, 1, integer=True)
            past = flows.first_step - 1
            if past:
                treated = flows.amount("treated")[:past] @ program.lower
                self._rounds[:past] = program.constant(treated > 0)
            for scenario in range(len(flows.scenarios)):
                treated = flows.amount("treated", scenario)[past:]
                everyone = treated.sum(axis=1, keepdims=True)
                program.at_most("rounds", treated, everyone * self._rounds[past:])
        return self._rounds

    def _step_cap(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield self._spend(rule, scenario), self._each_step(rule["limit"])

    def _step_floor(self, rule: Description, scenario: int) -> Iterator[Sides]:
        # With scenarios it is on what each one spends, and not on the schedule.
        only = {key: rule[key] for key in _FILTERS if key in rule}
        flows, minimum = self.flows, self._each_step(rule["minimum"])
        spend = flows.amount("spend", scenario, **only)
        has_people = [step.any() for step in spend]
        if flows.first_step > 1 and any(has_people[flows.first_step - 1 :]):
            # A step to come is not forgotten with the past just because its group will have ended.
            empty = [at for at in range(flows.first_step - 1, self.horizon) if not has_people[at]]
            # A floor that may be raised at will is the same floor, and it holds a free variable.
            minimum[empty] += minimum[empty, :1] * self.program.variables(1, upper=1)
        yield minimum, spend

    def _funding_release(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield self.flows.spend.cumsum(axis=0), self._each_step(rule["amounts"]).cumsum(axis=0)

    def _blackout(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield self.flows.spend[np.array(rule["steps"]) - 1], self.program.constant(0)

    def _ramp(self, rule: Description, scenario: int) -> Iterator[Sides]:
        spend = self.flows.spend
        if "up" in rule:
            yield spend[1:] - spend[:-1], self.program.constant(rule["up"])
        if "down" in rule:
            yield spend[:-1] - spend[1:], self.program.constant(rule["down"])

    def _whole_treatments(self, rule: Description, scenario: int) -> Iterator[Sides]:
        for group in self.flows.groups[scenario]:
            for treatment in group["treatments"]:
                treated = self.flows.amount("treated", scenario, group["name"], treatment["name"])
                whole = self.program.variables(self.horizon, integer=True)
                yield treated, whole
                yield whole, treated

    def _max_rounds(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield _total(self.rounds), self.program.constant(rule["count"])

    def _setup_cost(self, rule: Description, scenario: int) -> Iterator[Sides]:
        if scenario == 0:  # the rounds are shared, so they are paid for once
            self.fees = self.fees + np.full(self.horizon, rule["cost"]) @ self.rounds
        yield from ()

    def _min_batch(self, rule: Description, scenario: int) -> Iterator[Sides]:
        people = np.full(self.horizon, rule["people"])
        yield people[:, None] * self.rounds, self.flows.amount("treated", scenario)

    def _group_cap(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield _total(self._spend(rule, scenario)), self.program.constant(rule["limit"])

    def _group_floor(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield self.program.constant(rule["minimum"]), _total(self._spend(rule, scenario))

    _treatment_cap, _treatment_floor = _group_cap, _group_floor

    def _treatment_parity(self, rule: Description, scenario: int) -> Iterator[Sides]:
        return self._parity("treated", rule, scenario)

    def _benefit_parity(self, rule: Description, scenario: int) -> Iterator[Sides]:
        return self._parity("benefit", rule, scenario)

    # The rest are users' own, which `users` writes on the view.

    def _random(self, rule: Description, scenario: int) -> Iterator[Sides]:
        inputs = np.vstack([self.read(source, scenario) for source in rule["reads"].values()])
        for comparison in rule["rule"].comparisons:
            value, limit = comparison.matrix @ inputs, self.program.constant(comparison.limit)
            if comparison.sense != ">=":
                yield value, limit
            if comparison.sense != "<=":
                yield limit, value

    def _never_twice_running(self, rule: Description, scenario: int) -> Iterator[Sides]:
        on = self.program.variables(self.horizon, 0, 1, integer=True)
        self.program.at_most(rule["kind"], self.flows.spend, self.flows.instance["budget"] * on)
        yield on[1:] + on[:-1], self.program.constant(1)

    def _total_variation(self, rule: Description, scenario: int) -> Iterator[Sides]:
        change = np.diff(self.flows.amount("treated", scenario), axis=0)
        size = np.abs(change).max() * self.program.variables(len(change))
        self.program.at_most(rule["kind"], np.vstack([change, -change]), np.vstack([size, size]))
        yield _total(size), self.program.constant(rule["limit"])

    def _overtime_pay(self, rule: Description, scenario: int) -> Iterator[Sides]:
        if scenario > 0:  # it reads only the schedule, so it is paid once
            return
        spend = self.flows.spend
        extra = np.abs(spend).max() * self.program.variables(self.horizon)
        self.fees = self.fees + rule["rate"] * _total(extra)
        yield spend - self.program.constant(rule["above"]), extra

    def _metered(self, rule: Description, scenario: int) -> Iterator[Sides]:
        """Its variable lies between the two sides, so the second model needs none."""
        limit = np.floor(rule["limit"]) if rule["integer"] else rule["limit"]
        if rule["limited_by"] != "nothing":
            yield rule["rate"] * _total(self.flows.spend), self.program.constant(limit)

    def _native(self, rule: Description, scenario: int) -> Iterator[Sides]:
        yield np.array([rule["weights"]]) @ self.flows.spend, self.program.constant(rule["limit"])

    def _parity(self, amount: str, rule: Description, scenario: int) -> Iterator[Sides]:
        by, rates = rule.get("by"), []
        for part in self._parts(by or "group", scenario):
            members = [
                sum(group["arrivals"])
                for group in self.flows.groups[scenario]
                if (group["labels"][by] if by else group["name"]) == part["group"]
            ]
            rates.append(_total(self.flows.amount(amount, scenario, **part)) / sum(members))
        for one, other in permutations(rates, 2):
            yield one - other, self.program.constant(rule["tolerance"])

    def _parts(self, per: str, scenario: int) -> list[Description]:
        """The groups, the treatments, or the values of a label, in order of first appearance."""
        groups = self.flows.groups[scenario]
        if per == "group":
            return [{"group": group["name"]} for group in groups]
        if per == "treatment":
            return [{"treatment": treatment["name"]} for treatment in groups[0]["treatments"]]
        values = dict.fromkeys(group["labels"][per] for group in groups)
        return [{"group": value, "by": per} for value in values]

    def _spend(self, rule: Description, scenario: int) -> Floats:
        return self.read({**rule, "amount": "spend"}, scenario)

    def _each_step(self, amounts: float | list[float]) -> Floats:
        return self.program.constant(np.full(self.horizon, amounts))


def _total(rows: Floats) -> Floats:
    return np.asarray(rows.sum(axis=0, keepdims=True))
