"""A random over-time instance, with its second model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pprint import pformat

import numpy as np
from numpy.random import Generator

from ....base.arrays import Ints
from ....models import OverTimeAllocation, Plan
from ....solvers import evaluate
from ..case import FEASIBILITY, Score
from .building import build_problem, states_of
from .dice import Dice
from .following import follow
from .histories import MOST_STATES_IN_A_TREE, MOST_STEPS_IN_A_TREE
from .model import SecondModel
from .priors import Description
from .random_fields import RandomFields
from .random_rules import RandomRules

_ALWAYS = {"horizon", "budget", "name", "constraints", "objective", "size"}
_RESOLUTION = 1e-9  # as a share of what one history's people could add to the objective


class OverTimeCase:
    """An instance, given as a plain description with the keys of an instance file."""

    def __init__(self, instance: Description) -> None:
        self.instance = instance

    @cached_property
    def model(self) -> SecondModel:
        """The second model."""
        return SecondModel(self.instance)

    @cached_property
    def problem(self) -> OverTimeAllocation:
        """The instance as a user would state it."""
        return build_problem(self.instance, self.model.flows.histories)

    @property
    def features(self) -> set[str]:
        """The fields and the kinds of prior, objective and constraint that it uses."""
        return set(_features(self.instance))

    @property
    def resolution(self) -> float:
        """A difference in the objective that the two sides' tolerances can explain."""
        soft = (limit for limit in self.model.program.limits if limit.penalty)
        penalties = [(limit.penalty or 0) * np.abs(limit.excess).max() for limit in soft]
        return _RESOLUTION * float(max([np.abs(self.model.objective).max(), *penalties]))

    def optimum(self) -> float | None:
        """The second model's optimum, or None if it has no plan."""
        return self.model.optimum()

    def score(self, result: Plan) -> Score:
        """Evaluate a plan's fractions in each history or, with scenarios, its shared rule."""
        if len(self.problem.scenarios) < 2:
            fractions = np.atleast_2d(np.asarray(result.policy))[:, self._states].T
            return self.model.score(
                lambda histories, _: fractions[[own.number for own in histories]], result.schedule
            )
        if (rule := result.shared_rule) is None:
            return Score(np.nan, ("the need for one rule in every scenario",))
        priorities = rule.priority[:, self._states].astype(float)
        policy = follow(self.model.flows, rule.schedule, rule.sequence.tolist(), priorities)
        score = self.model.score(policy, result.schedule)
        return replace(score, broken=(*score.broken, *self._broken_promises(result)))

    def _broken_promises(self, plan: Plan) -> Iterator[str]:
        """Each scenario in which `evaluate` gets another benefit than the plan reports."""
        free = replace(self.problem, constraints=(), objective="total")
        promises = plan.totals("scenario")["benefit"]
        for scenario, promised in zip(free.scenarios, promises, strict=True):
            alone = free.in_scenario(scenario.name)
            got = evaluate(alone, plan=plan).objective or 0.0
            if abs(got - promised) > FEASIBILITY * abs(promised) + _RESOLUTION * alone.program.unit:
                yield f"its promise for the scenario {scenario.name!r}"

    @cached_property
    def _states(self) -> Ints:
        return states_of(self.problem, self.model.flows.histories)

    def __repr__(self) -> str:
        return f"OverTimeCase({pformat(self.instance, width=100, compact=True, sort_dicts=False)})"


def draw(rng: Generator) -> OverTimeCase:
    """A random mix of fields, objectives and constraints, in ordinary or extreme units."""
    dice = Dice(rng)
    shape = RandomFields(dice)
    fields = shape.draw()
    return OverTimeCase(
        fields | RandomRules(dice, fields, shape.countable).draw(may_omit_budget=True)
    )


def _features(instance: Description) -> Iterator[str]:
    yield from (key for key in instance if key not in _ALWAYS and key != "ranked")
    if not instance.get("ranked", True):
        yield "unranked"
    if instance["horizon"] > MOST_STEPS_IN_A_TREE:
        yield "a long horizon"
    if "budget" not in instance:
        yield "no budget"
    if "reward" in instance.get("chain", ()):
        yield "rewards"
    keep = {bool(own.keys() & {"transition", "failure"}) for own in instance.get("treatments", ())}
    if any(keep):
        yield "people stay after " + ("every treatment" if all(keep) else "some treatments")
    if "chain" in instance:
        states = "many" if len(instance["chain"]["states"]) > MOST_STATES_IN_A_TREE else "few"
        yield f"{'a ranked' if instance.get('ranked') else 'an unranked'} chain of {states} states"
    for key in ("prior", "utility"):
        if key in instance:
            yield f"{key}: {instance[key]['kind']}"
    for group in instance.get("groups", ()):
        yield from (f"group's own {key}" for key in group if key not in _ALWAYS - {"horizon"})
    for scenario in instance.get("scenarios", ()):
        yield from (f"scenario's own {key}" for key in scenario if key != "name")
    if not isinstance(instance.get("efficacy", 1.0), float):
        yield "efficacy by state"
    objective = instance.get("objective", "total")
    yield f"objective: {objective if isinstance(objective, str) else objective['kind']}"
    for own in (objective, *instance.get("constraints", ())):
        if not isinstance(own, str) and "limited_by" in own:
            kind = "an integer" if own["integer"] else "a variable"
            yield f"{kind} limited by {own['limited_by']}"
    for rule in instance.get("constraints", ()):
        yield f"constraint: {rule['kind']}"
        if "penalty" in rule:
            yield "soft constraint"
        for source in rule.get("reads", {}).values():
            yield f"view.{source['amount']}"
            yield from (f"view: by {key}" for key in ("state", "scenario") if key in source)
