"""A population: how people come, move between states and fail, if nobody treats them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from ...base import fields
from ...base.deadline import check_time
from ...base.errors import InputError, Refusal
from .states import States, chance_of_failing, check_size
from .utilities import Utility

SUM_TOLERANCE = 1e-6  # chances that sum to within this of 1 are rescaled; others are refused
_MOST_EXPLORED = 500_000  # states, since each takes calls into the user's Python


class Population:
    """People who move between states that the planner can see. Subclass it for your own model.

    Write `start`, `failure` and `moves`. A state is any hashable value, such as a tuple of counts,
    and the reachable ones are found for you, up to 500,000 of them. Treating a person is worth
    their chance of failing before the horizon.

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
        raise InputError(f"{type(self).__name__} must define failure(self, step, state).")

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
        start = self._checked("start()", self.start())
        numbers: dict[tuple[int, Hashable], int] = {}
        risk: list[float] = []
        moves: list[tuple[int, tuple[int, Hashable], float]] = []
        reached: dict[Hashable, None] = {}
        for step in range(entry_steps[0], horizon + 1):
            layer, reached = {**reached, **(start if step in entry_steps else {})}, {}
            for state in sorted(layer, key=self.rank):
                number = numbers[step, state] = len(numbers)
                call = f"({step}, {state!r})"
                failing = self.failure(step, state) if step < horizon else 0.0
                where = f"{type(self).__name__}.failure{call}"
                risk.append(fields.number(where, failing, least=0, most=1))
                if step < horizon:
                    chances = self._checked(f"moves{call}", self.moves(step, state))
                    reached.update(dict.fromkeys(chances))
                    moves += [
                        (number, (step + 1, to), p * (1 - failing)) for to, p in chances.items()
                    ]
            check_time()
            check_size(len(numbers), len(moves))
            if len(numbers) + len(reached) > _MOST_EXPLORED:
                raise InputError(
                    f"{type(self).__name__} reaches over {_MOST_EXPLORED:,} states by step"
                    f" {step + 1}. Merge states that are alike, or write it as a Chain."
                )

        sources, targets = [m[0] for m in moves], [numbers[m[1]] for m in moves]
        transition = csr_array(([m[2] for m in moves], (sources, targets)), (len(numbers),) * 2)
        steps = np.array([step for step, _ in numbers])
        return States(
            step=steps,
            transition=transition,
            risk=np.array(risk),
            start=np.array([start.get(state, 0.0) for _, state in numbers]),
            utility=chance_of_failing(steps, transition, np.array(risk)),
            rank=self._ranks([state for _, state in numbers]),
            labels={"state": np.array([str(state) for _, state in numbers], object)},
        )

    def _ranks(self, states: list[Hashable]) -> Any:
        keys = [self.rank(state) for state in states]
        places = {key: place for place, key in enumerate(sorted(set(keys)))}
        return np.array([places[key] for key in keys])

    def _checked(self, call: str, chances: object) -> dict[Hashable, float]:
        """The states with a chance above 0, once the chances are known to sum to 1."""
        where = f"{type(self).__name__}.{call}"
        if not isinstance(chances, Mapping):
            raise InputError(f"{where} must return a dict from states to chances, not {chances!r}.")
        for state, chance in chances.items():
            if not (isinstance(chance, float) and 0 <= chance <= 1):  # the usual case is quick
                fields.number(f"{where}[{state!r}]", chance, least=0, most=1 + SUM_TOLERANCE)
        total = sum(chances.values())
        if abs(total - 1) > SUM_TOLERANCE:
            raise InputError(f"{where} sums to {total:.7g}. Its chances must sum to 1.")
        return {state: chance / total for state, chance in chances.items() if chance > 0}
