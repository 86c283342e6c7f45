"""The second model of an over-time allocation: flows, constraints, the budget and the objective."""

from dataclasses import replace

import numpy as np

from ....base.arrays import Floats
from ..case import Score
from .constraints import Constraints
from .flows import Flows, Policy
from .priors import Description

_NOTHING = 1e-12  # an optimum this small, beside what one history could gain, is rounding


class SecondModel:
    """An instance as a mixed-integer program on explicit histories."""

    def __init__(self, instance: Description) -> None:
        self.instance = instance
        self.flows = flows = Flows(instance)
        self.program = program = flows.program
        weights = np.array([scenario.get("weight", 1.0) for scenario in flows.scenarios])
        self.weights = weights / weights.sum()

        self.constraints = Constraints(flows)
        for scenario, weight in enumerate(self.weights):
            for rule in instance.get("constraints", ()):
                self.constraints.add(rule, scenario, weight)
            if "scenarios" in instance:
                excess = flows.spent_of_the_schedule(scenario) - flows.schedule
                program.at_most("the schedule", excess.reshape(-1, program.width), np.zeros(1))
        outlay = flows.spend.sum(axis=0) + self.constraints.fees
        if "budget" in instance:
            program.at_most("budget", outlay, program.constant(instance["budget"]))
        if instance.get("ranked", True):
            flows.require_order()
        self.objective = self._objective(instance.get("objective", "total"))
        if "progress" in instance:
            program.forget_the_past()

    def optimum(self) -> float | None:
        """The best objective, or None if the constraints cannot hold. It may be infinite."""
        optimum = self.program.maximise(self.objective)
        objective = self.instance.get("objective", "total")
        has_no_limit = not isinstance(objective, str) and objective.get("limited_by") == "nothing"
        return np.inf if has_no_limit and optimum is not None else optimum

    def score(self, policy: Policy, schedule: Floats | None = None) -> Score:
        """Evaluate a policy, and with scenarios the schedule that goes with it."""
        decision = self.flows.roll_out(policy, schedule)
        score = self.program.score(self.objective, decision)
        return replace(score, broken=(*score.broken, *self.flows.faults(decision)))

    def _objective(self, objective: str | Description) -> Floats:
        flows = self.flows
        if objective == "total":
            return np.asarray(self._mean("benefit").sum(axis=0))
        if objective == "max-min":
            totals = [self._mean("benefit", g["name"]).sum(axis=0) for g in flows.groups[0]]
            return self._least(np.array(totals) / flows.sizes(0)[:, None])
        if objective == "worst-share":
            return self._least(np.array([self._share(s) for s in range(len(self.weights))]))
        assert not isinstance(objective, str)
        if objective["kind"] == "weighted":
            terms = [
                np.array(weights) @ (flows.spend if amount == "spend" else self._mean(amount))
                for amount, weights in objective["weights"].items()
            ]
            return np.asarray(np.sum(terms, axis=0))
        if objective["kind"] == "other-use":
            return np.asarray(self._mean("benefit").sum(axis=0) + self._other_use(objective))
        benefit = self._mean("benefit")  # "steady": the total, and a bonus for the worst step
        worst = self._least(benefit[: objective["steps"]])
        return np.asarray(benefit.sum(axis=0) + objective["bonus"] * worst)

    def _other_use(self, objective: Description) -> Floats:
        """The worth of what else the money buys. From 1e8 units, whole ones make no difference."""
        program, size = self.program, objective["size"]
        is_whole = objective["integer"] and size < 1e8
        units = program.variables(1, integer=is_whole) * (1 if is_whole else size)
        program.at_most("the objective", units, program.constant(size))
        if objective["limited_by"] != "nothing":
            outlay = self.flows.spend.sum(axis=0) + objective["price"] * units
            program.at_most("the objective", outlay, program.constant(objective["purse"]))
        return np.asarray(objective["worth"] * units[0])

    def _mean(self, amount: str, group: str | None = None) -> Floats:
        by_scenario = [self.flows.amount(amount, s, group) for s in range(len(self.weights))]
        return np.asarray(np.average(by_scenario, axis=0, weights=self.weights))

    def _least(self, entries: Floats) -> Floats:
        """A new variable that is at most every entry."""
        sizes = np.abs(entries).max(axis=1)
        unit = sizes[sizes > 0].min() if sizes.any() else 1.0
        least = unit * self.program.variables(1, lower=-np.inf)
        self.program.at_most("the objective", least, entries)
        return np.asarray(least[0])

    def _share(self, number: int) -> Floats:
        """A scenario's benefit, over the most that it could gain if it were the only one."""
        alone = {
            **self.instance,
            "scenarios": [self.flows.scenarios[number]],
            "objective": "total",
            "constraints": list(filter(_binds_alone, self.instance.get("constraints", ()))),
        }
        optimum = SecondModel(alone).optimum() or 0.0  # if it has no plan, neither has the whole
        benefit = self.flows.amount("benefit", number).sum(axis=0)
        if optimum <= _NOTHING * benefit.max():
            return np.asarray(self.program.constant(1)[0])
        return np.asarray(benefit / optimum)


def _binds_alone(rule: Description) -> bool:
    """Whether a rule limits a scenario's own optimum: it is hard, and it names no scenario."""
    sources = rule.get("reads", {}).values()
    return "penalty" not in rule and not any("scenario" in source for source in sources)
