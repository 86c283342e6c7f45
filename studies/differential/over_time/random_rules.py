"""The budget, constraints and objective of a random instance.

Limits drawn blindly are nearly all slack or impossible. So a random plan is drawn first, and each
limit is set near that plan's own figure: mostly on the side that it keeps, and sometimes not.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from ....base.arrays import Floats
from ..expressions import random_rule
from .constraints import Constraints
from .dice import Dice
from .flows import Flows, Policy
from .history import PersonHistory
from .priors import Description

_NEVER_SOFT = ("setup-cost", "native", "overtime-pay", "metered")


class RandomRules:
    """Draws what is asked of the people whom `fields` describe."""

    def __init__(self, dice: Dice, fields: Description, countable: bool) -> None:
        self.dice, self.fields, self.countable = dice, fields, countable
        self.flows = flows = Flows({**fields, "budget": 1.0})
        self.horizon, self.groups = flows.horizon, flows.groups[0]
        self._reader = Constraints(flows)
        self._plan = np.zeros(flows.program.width)
        decision = np.r_[1, flows.roll_out(self._random_policy())]
        self._plan[: len(decision)] = decision

        self.spend = self._at_plan(amount="spend")
        self.money = float(self.spend.sum()) or float(flows.amount("spend").max())
        self.people = float(self._at_plan(amount="treated").sum()) or 1.0
        self.benefit = float(np.abs(self._at_plan(amount="benefit")).sum()) or 1.0

    def draw(self, may_omit_budget: bool = False) -> dict[str, Any]:
        """The `budget`, `objective` and `constraints`."""
        dice = self.dice
        budget = self.money * dice.number(0.9, 1.6)
        budget *= dice.weighted({1: 30, 0: 0.3, 100: 1})
        objective, unit = self._objective()
        rules = []
        for _ in range(dice.weighted({0: 1, 1: 4, 2: 4, 3: 3, 4: 1})):
            rule, size = self._rule(dice.weighted(self._kinds()))
            if rule["kind"] not in _NEVER_SOFT and dice.chance(0.22):
                rule["penalty"] = dice.number(0.03, 3) * unit / (size or 1.0)
            rules.append(rule)
        asked = {"objective": objective, "constraints": rules}
        reads_budget = any(rule["kind"] == "never-twice-running" for rule in rules)
        if may_omit_budget and not reads_budget and dice.chance(0.08):
            return asked
        return {"budget": budget, **asked}

    def _random_policy(self) -> Policy:
        """Treat a random share of each queue from the top, at some of the steps."""
        dice, flows = self.dice, self.flows
        level = dice.number(0.1, 0.3) if self.countable else dice.number(0.003, 0.3)
        level *= min(1, 6 / self.horizon)
        rests = {step for step in range(1, self.horizon + 1) if dice.chance(0.25)}

        def policy(histories: list[PersonHistory], present: Floats) -> Floats:
            levels = defaultdict[object, dict[float, list[int]]](lambda: defaultdict(list))
            for at, history in enumerate(histories):
                levels[history.queue][history.rank].append(at)
            fractions = np.zeros(len(histories))
            for by_rank in levels.values():
                queue = [alike for _, alike in sorted(by_rank.items(), reverse=True)]
                places = sum(present[alike].sum() for alike in queue) * level * dice.number(0.3, 2)
                places *= histories[0].step not in rests
                for alike in queue:
                    waiting = present[alike].sum()
                    fractions[alike] = min(1.0, places / waiting) if waiting else 0.0
                    places = max(0.0, places - waiting)
            return np.outer(fractions, dice.shares(len(flows.treatments(histories[0]))))

        return policy

    def _objective(self) -> tuple[str | dict[str, Any], float]:
        """An objective, and its rough size."""
        dice, grouped, uncertain = self.dice, "groups" in self.fields, "scenarios" in self.fields
        built_in = {"total": 8, "max-min": 2 * grouped, "worst-share": 8 * uncertain}
        kind = dice.weighted(built_in | {"weighted": 1, "steady": 1, "other-use": 1.5})
        if kind == "other-use":
            return {"kind": kind, **self._other_use()}, self.benefit
        if kind == "weighted":
            sizes = {
                "benefit": 1.0,
                "spend": -0.3 * self.benefit / self.money,
            }
            if "progress" not in self.fields:
                sizes["failures"] = -self.benefit / self.people
            weights = {
                amount: [size * weight for weight in dice.numbers(self.horizon, 0.3, 1.5)]
                for amount, size in sizes.items()
                if amount == "benefit" or dice.chance(0.5)
            }
            return {"kind": kind, "weights": weights}, self.benefit
        if kind == "steady":
            steps = dice.whole(1, self.horizon)
            return {"kind": kind, "steps": steps, "bonus": dice.number(0.3, 10)}, self.benefit
        units = {"max-min": self.benefit / self.flows.sizes(0).sum(), "worst-share": 1.0}
        return kind, units.get(kind, self.benefit)

    def _other_use(self) -> Description:
        """Up to `size` units of something else, which competes with treatments for a purse."""
        dice, variable = self.dice, self._variable(without_limit=0.08)
        size, share = variable["size"], dice.number(0.2, 2)
        return {
            **variable,
            "purse": self.money * dice.number(0.9, 1.6),
            "price": share * self.money / size,
            "worth": share * self.benefit / size * dice.number(0.3, 3),
        }

    def _metered(self) -> tuple[Description, float]:
        variable = dict(self._variable(without_limit=0.25))
        size = variable.pop("size")
        return {**variable, "rate": size / self.money, "limit": size * self._above()}, size

    def _variable(self, without_limit: float) -> Description:
        """A user's variable, of a size from 1e-6 to 1e12, and how it is kept within that."""
        dice = self.dice
        is_whole = dice.chance(0.35)
        few_or_many = dice.one_of([(3, 1e3), (1e8, 1e12)])
        size = dice.number(*few_or_many) if is_whole else dice.number(1e-6, 1e12)
        how = "nothing" if dice.chance(without_limit) else dice.one_of(["bounds", "rows", "a row"])
        return {"size": size, "integer": is_whole, "limited_by": how}

    def _kinds(self) -> dict[str, float]:
        """How often to draw each kind of constraint that this instance can take."""
        fields = self.fields
        grouped, several_steps = "groups" in fields, self.horizon > 1
        simple = not fields.keys() & {"groups", "scenarios", "treatments", "progress"}
        return {
            "step-cap": 3,
            "step-floor": 2,
            "funding-release": 1.5,
            "blackout": 1.5,
            "ramp": 1.5 * several_steps,
            "whole-treatments": 10 * self.countable,
            "max-rounds": 2.5,
            "setup-cost": 2,
            "min-batch": 1.5,
            "group-cap": 2 * grouped,
            "group-floor": 2 * grouped,
            "treatment-parity": 2 * grouped,
            "benefit-parity": 2 * grouped,
            "treatment-cap": 3 * bool(self._treatment_names()),
            "treatment-floor": 3 * bool(self._treatment_names()),
            "random": 8,
            "never-twice-running": 0.7 * several_steps * ("progress" not in fields),
            "total-variation": 1.0 * several_steps,
            "overtime-pay": 0.7,
            "metered": 2.5,
            "native": 2.0 * simple,
        }

    def _rule(self, kind: str) -> tuple[dict[str, Any], float]:
        """A constraint of this kind, and the rough size of what it limits."""
        rule, size = getattr(self, "_" + kind.replace("-", "_"))()
        return {"kind": kind, **rule}, size

    def _step_cap(self) -> tuple[Description, float]:
        part = self._part(0.3, 0.3)
        spend = self._at_plan(amount="spend", **part)
        by_step = (spend + 0.02 * spend.max()) * self._above()
        limit = by_step.tolist() if self.dice.chance(0.4) else float(by_step.max())
        return {"limit": limit, **part}, self.money

    def _step_floor(self) -> tuple[Description, float]:
        part = self._part(0.3, 0.3)
        spend = self._at_plan(amount="spend", **part) / self._above()
        minimum = spend.tolist() if self.dice.chance(0.6) else 0.2 * float(spend.mean())
        return {"minimum": minimum, **part}, self.money

    def _funding_release(self) -> tuple[Description, float]:
        amounts = self.spend * self._above()
        even = self.dice.chance(0.4)
        return {"amounts": float(amounts.mean()) if even else amounts.tolist()}, self.money

    def _blackout(self) -> tuple[Description, float]:
        rests = [step for step, spend in enumerate(self.spend, 1) if not spend]
        return {"steps": rests or [self.dice.whole(1, self.horizon)]}, self.money

    def _ramp(self) -> tuple[Description, float]:
        change = np.diff(self.spend)
        limits = {"up": change.max(), "down": -change.min()}
        chosen = self.dice.one_of([["up"], ["down"], ["up", "down"]])
        least = 0.01 * self.money
        return {key: max(float(limits[key]), least) * self._above() for key in chosen}, self.money

    def _whole_treatments(self) -> tuple[Description, float]:
        return {}, self.people

    def _max_rounds(self) -> tuple[Description, float]:
        held = int(np.count_nonzero(self.spend))
        return {"count": self.dice.whole(min(held, 1), max(held, 1))}, 5.0

    def _setup_cost(self) -> tuple[Description, float]:
        costs = [self.money * share for share in self.dice.numbers(self.horizon, 0.005, 0.3)]
        return {"cost": costs if self.dice.chance(0.4) else costs[0]}, self.money

    def _min_batch(self) -> tuple[Description, float]:
        people = [self.people * share for share in self.dice.numbers(self.horizon, 0.05, 0.6)]
        return {"people": people if self.dice.chance(0.3) else people[0]}, self.people

    def _group_cap(self) -> tuple[Description, float]:
        return self._cap(self._part(1, 0.3))

    def _group_floor(self) -> tuple[Description, float]:
        return self._floor(self._part(1, 0.3))

    def _treatment_cap(self) -> tuple[Description, float]:
        return self._cap(self._part(0, 1))

    def _treatment_floor(self) -> tuple[Description, float]:
        return self._floor(self._part(0, 1))

    def _treatment_parity(self) -> tuple[Description, float]:
        return self._parity("treated")

    def _benefit_parity(self) -> tuple[Description, float]:
        return self._parity("benefit")

    def _random(self) -> tuple[Description, float]:
        reads = {f"source {number}": self._source() for number in range(self.dice.whole(1, 2))}
        values = {name: self._at_plan(**source) for name, source in reads.items()}
        rule = random_rule(self.dice.rng, values)
        size = max(float(np.abs(comparison.limit).max()) for comparison in rule.comparisons)
        return {"reads": reads, "rule": rule}, size

    def _never_twice_running(self) -> tuple[Description, float]:
        return {}, 5.0

    def _total_variation(self) -> tuple[Description, float]:
        variation = float(np.abs(np.diff(self._at_plan(amount="treated"))).sum())
        return {"limit": variation * self._above()}, self.people

    def _overtime_pay(self) -> tuple[Description, float]:
        above = self.money * self.dice.number(0.1, 0.6)
        return {"above": above, "rate": self.dice.number(0.05, 1)}, self.money

    def _native(self) -> tuple[Description, float]:
        weights = self.dice.numbers(self.horizon, 0.2, 5)
        return {"weights": weights, "limit": float(weights @ self.spend) * self._above()}, 1.0

    def _cap(self, part: Description) -> tuple[Description, float]:
        total = float(self._at_plan(amount="spend", **part).sum())
        return {**part, "limit": total * self._above()}, self.money

    def _floor(self, part: Description) -> tuple[Description, float]:
        total = float(self._at_plan(amount="spend", **part).sum())
        return {**part, "minimum": total / self._above()}, self.money

    def _parity(self, amount: str) -> tuple[Description, float]:
        rates = self._at_plan(amount=amount, per="group") / self.flows.sizes(0)
        tolerance = 0.0 if self.dice.chance(0.3) else float(np.ptp(rates)) * self._above()
        by = {"by": "site"} if self.dice.chance(0.3) else {}
        return {"tolerance": tolerance, **by}, float(np.abs(rates).max())

    def _source(self) -> dict[str, Any]:
        """A vector of the view for a random rule to read."""
        dice, fields = self.dice, self.fields
        if "progress" not in fields and dice.chance(0.35):
            source = {"amount": dice.one_of(["present", "left", "failures"]), **self._part(0.3, 0)}
        else:
            source = {
                "amount": dice.one_of(["spend", "treated", "benefit"]),
                **self._part(0.3, 0.3),
            }
            if len(source) == 1 and "groups" in fields and dice.chance(0.3):
                return source | {"per": dice.one_of(["group", "site"])}
            if len(source) == 1 and self._treatment_names() and dice.chance(0.3):
                return source | {"per": "treatment"}
        if "scenarios" in fields and dice.chance(0.25):
            source["scenario"] = dice.one_of(fields["scenarios"])["name"]
        if self._all_have("chain") and dice.chance(0.3):
            return source | {"state": dice.one_of(self.groups[0]["chain"]["states"])}
        if self._all_have("prior") and len(source) == 1 and dice.chance(0.2):
            return {"amount": "treated", "count": dice.whole(0, 1)}
        return source

    def _part(self, group: float, treatment: float) -> dict[str, str]:
        """A group or a value of a label, and a treatment, each with the given chance."""
        dice, part, names = self.dice, {}, self._treatment_names()
        if "groups" in self.fields and dice.chance(group):
            chosen = dice.one_of(self.groups)
            part = {"group": chosen["name"]}
            if dice.chance(0.3):
                part = {"group": chosen["labels"]["site"], "by": "site"}
        if names and dice.chance(treatment):
            part["treatment"] = dice.one_of(names)
        return part

    def _treatment_names(self) -> list[str]:
        return [treatment["name"] for treatment in self.fields.get("treatments", ())]

    def _all_have(self, kind: str) -> bool:
        return all(kind in group for groups in self.flows.groups for group in groups)

    def _above(self) -> float:
        """A factor that mostly leaves room for the plan."""
        return self.dice.number(0.5, 1) if self.dice.chance(0.2) else self.dice.number(1.01, 1.4)

    def _at_plan(self, **source: Any) -> Floats:
        return self._reader.read(source, scenario=0) @ self._plan
