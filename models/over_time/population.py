"""A population: how people come, move between states and fail, if nobody treats them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from ...base import fields
from ...base.deadline import check_time
from ...base.errors import InputError, Refusal
from .by_state import MOST_REWARD, SUM_TOLERANCE
from .states import Onward, States, chance_of_failing, check_size
from .treatment import Treatment
from .utilities import Utility

_MOST_EXPLORED = 500_000  # states, since each takes calls into the user's Python
_METHODS = {
    "start": "self",
    **dict.fromkeys(("failure", "moves", "reward"), "self, step, state"),
    "rank": "self, state",
}


class Population:
    """People who move between states that the planner can see. Subclass it for your own model.

    Write `start`, `failure` and `moves`. A state is any hashable value, such as a tuple of counts,
    and the reachable ones are found for you, up to 500,000 of them. Treating a person is worth
    their chance of failing before the horizon. Write `reward` too, or in place of `failure`, if
    some states are worth more than others. For treatments that keep people, see `Treatment`.

    Example:
        >>> class Streak(Population):
        ...     '''The state is the number of absences in a row.'''
        ...     def start(self):
        ...         return {0: 0.9, 1: 0.1}
        ...     def failure(self, step, absences):
        ...         return min(0.02 + 0.1 * absences, 1)
        ...     def moves(self, step, absences):
        ...         return {0: 0.7, absences + 1: 0.3}
        >>> from forestall.models import OverTimeAllocation
        >>> OverTimeAllocation(population=Streak(), horizon=3, budget=0.1).lattice.size
        9
    """

    kind: ClassVar[str] = ""  # its name in instance files

    def start(self) -> Mapping[Any, float]:
        """The share of new entrants in each state."""
        raise InputError(f"{type(self).__name__} must define start(self).")

    def failure(self, step: int, state: Any) -> float:
        """The chance that an untreated person in this `state` fails at this `step`, from 1."""
        if not defines(self, "reward"):
            raise InputError(
                f"{type(self).__name__} must define failure(self, step, state), or else reward."
            )
        return 0.0

    def reward(self, step: int, state: Any) -> float:
        """What a person earns by being in this `state` at the start of this `step`."""
        return 0.0

    def moves(self, step: int, state: Any) -> Mapping[Any, float]:
        """The chance of each state at the next step, for one who survives `step` in `state`."""
        raise InputError(f"{type(self).__name__} must define moves(self, step, state).")

    def rank(self, state: Any) -> Any:
        """A sort key for this `state`. A ranked problem treats higher keys first within a step.

        By default every state has the same rank, so no order is required.
        """
        return 0

    def state_of(self, step: int, signals: Sequence[float]) -> Hashable:
        """The state of a real person at this `step`, given their `signals` since they entered.

        Only rosters and backtests need it.
        """
        raise Refusal(
            f"{type(self).__name__} must define state_of(self, step, signals), to say which state"
            " a real person is in."
        )

    def count_states(self, horizon: int, entry_steps: Sequence[int]) -> tuple[int, int]:
        """At least how many states and moves `states` would give, for a quick refusal."""
        return 0, 0

    def states(self, horizon: int, entry_steps: Sequence[int], utility: Utility) -> States:
        """The whole graph. Override this only to build it faster than state by state.

        Args:
            horizon: The last step.
            entry_steps: The steps at which anyone enters, in rising order.
            utility: The problem's utility. It is `Prevention()` unless the population has a prior.
        """
        return self.explore(horizon, entry_steps)

    def explore(
        self, horizon: int, entry_steps: Sequence[int], treatments: Sequence[Treatment] = ()
    ) -> States:
        """The graph of the states that people can reach, found one by one.

        Args:
            horizon: The last step.
            entry_steps: The steps at which anyone enters, in rising order.
            treatments: The treatments. Those that keep people may lead to further states.
        """
        name = type(self).__name__
        for method, arguments in _METHODS.items():
            if not callable(getattr(self, method)):
                raise InputError(
                    f"{name}.{method} must be a method, {method}({arguments}). Keep any table that"
                    " it reads under another name."
                )
        untreated = _Way(f"{name}.failure", self.failure, f"{name}.moves", self.moves)
        ways = {at: untreated.after(own) for at, own in enumerate(treatments) if own.keeps_people}
        start = _checked(f"{name}.start()", self.start())
        numbers: dict[tuple[int, Hashable], int] = {}
        reached: dict[Hashable, float] = {}
        for step in range(entry_steps[0], horizon + 1):
            layer, reached = {**reached, **(start if step in entry_steps else {})}, {}
            for state in sorted(layer, key=self.rank):
                numbers[step, state] = len(numbers)
                for way in (untreated, *ways.values()):
                    reached |= way.add(step, state, step == horizon)
            check_time()
            check_size(len(numbers), sum(len(way.chances) for way in (untreated, *ways.values())))
            if len(numbers) + len(reached) > _MOST_EXPLORED:
                raise InputError(
                    f"{name} reaches over {_MOST_EXPLORED:,} states by step"
                    f" {step + 1}. Merge states that are alike, or write it as a Chain."
                )

        steps, own = np.array([step for step, _ in numbers]), untreated.among(numbers)
        return States(
            step=steps,
            transition=own.transition,
            risk=own.risk,
            start=np.array([start.get(state, 0.0) for _, state in numbers]),
            utility=chance_of_failing(steps, own.transition, own.risk),
            rank=self._ranks([state for _, state in numbers]),
            labels={"state": np.array([str(state) for _, state in numbers], object)},
            reward=np.array([self._earned(*at) for at in numbers])
            if defines(self, "reward")
            else None,
            onward={number: way.among(numbers) for number, way in ways.items()},
        )

    def _earned(self, step: int, state: Hashable) -> float:
        where = f"{type(self).__name__}.reward({step}, {state!r})"
        return fields.number(where, self.reward(step, state), least=-MOST_REWARD, most=MOST_REWARD)

    def _ranks(self, states: list[Hashable]) -> Any:
        keys = [self.rank(state) for state in states]
        places = {key: place for place, key in enumerate(sorted(set(keys)))}
        return np.array([places[key] for key in keys])


def defines(population: Population, method: str) -> bool:
    """Whether a population has a `method` of its own, and not just that of the base class."""
    own = getattr(population, method)
    return callable(own) and getattr(own, "__func__", own) is not getattr(Population, method)


@dataclass
class _Way:
    """The failures and moves of the untreated or of those given one treatment, state by state."""

    failure_name: str
    failure: Callable[[int, Any], Any]
    moves_name: str
    moves: Callable[[int, Any], Any]
    risks: list[float] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    targets: list[tuple[int, Hashable]] = field(default_factory=list)
    chances: list[float] = field(default_factory=list)

    def after(self, treatment: Treatment) -> "_Way":
        """The way of those who are given a treatment. What it leaves out is as here."""
        way = _Way(self.failure_name, self.failure, self.moves_name, self.moves)
        if (risk := treatment.failure) is not None:
            way.failure_name = f"the failure of {treatment.name!r} at "
            way.failure = risk if callable(risk) else lambda _step, _state: risk
        if treatment.transition is not None:
            way.moves_name = f"the transition of {treatment.name!r} at "
            way.moves = treatment.transition
        return way

    def add(self, step: int, state: Hashable, is_last: bool) -> dict[Hashable, float]:
        """Take in the next state, and return those that it leads to."""
        call, risk, later = f"({step}, {state!r})", 0.0, {}
        if not is_last:
            risk = fields.number(
                self.failure_name + call, self.failure(step, state), least=0, most=1
            )
            later = _checked(self.moves_name + call, self.moves(step, state))
        self.sources += [len(self.risks)] * len(later)
        self.targets += [(step + 1, target) for target in later]
        self.chances += [chance * (1 - risk) for chance in later.values()]
        self.risks.append(risk)
        return later

    def among(self, numbers: Mapping[tuple[int, Hashable], int]) -> Onward:
        """What has been taken in, once every state has its number."""
        places, size = (self.sources, [numbers[target] for target in self.targets]), len(numbers)
        transition = csr_array((self.chances, places), (size, size))
        return Onward(transition, np.array(self.risks), np.ones(size, bool))


def _checked(where: str, chances: object) -> dict[Hashable, float]:
    """The states with a chance above 0, once the chances are known to sum to 1."""
    if not isinstance(chances, Mapping):
        raise InputError(f"{where} must return a dict from states to chances, not {chances!r}.")
    for state, chance in chances.items():
        if not (isinstance(chance, float) and 0 <= chance <= 1):  # the usual case is quick
            fields.number(f"{where}[{state!r}]", chance, least=0, most=1 + SUM_TOLERANCE)
    total = sum(chances.values())
    if abs(total - 1) > SUM_TOLERANCE:
        raise InputError(f"{where} sums to {total:.7g}. Its chances must sum to 1.")
    return {state: chance / total for state, chance in chances.items() if chance > 0}
