"""A batch of simulated cohorts, and what each policy achieved in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.arrays import Flags, Floats, Ints, frozen
from ...models.over_time.problem import OverTimeAllocation
from ..replanning.recheck import Recheck
from ..replanning.replanner import Planner
from ..replanning.snapshot import Snapshot
from ..replanning.waiting_list import totals_by
from .world import World


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one policy fared, with an entry for each cohort.

    Attributes:
        utility: The problem's objective under the true model, less any penalties.
        spent: What was taken from the budget, with fees. None for `full_knowledge`.
        broken: Whether a hard constraint was broken. None if that cannot be rechecked.
    """

    utility: Floats
    spent: Floats | None = None
    broken: Flags | None = None

    @classmethod
    def joined(cls, parts: Sequence[Outcome]) -> Outcome:
        """The cohorts of several batches."""

        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if arrays[0] is None else frozen(np.concatenate(arrays))

        return cls(joined("utility"), joined("spent"), joined("broken"))


class SimulatedCohorts:
    """A `Cohort` that is many at once, in which every policy meets the same people.

    A treatment is scored at its state's true gain, which has the mean of the person's own utility
    and less noise. Constraints are rechecked on the planner's model, which is all that it can know.

    Args:
        planner: Whose states, objective and constraints count.
        truth: The model that the people follow.
        world: Its states, and where the planner sees them.
        entrants: What `world.draw_entrants` gave.
        random: The source of the people's moves.
    """

    def __init__(
        self,
        planner: Planner,
        truth: OverTimeAllocation,
        world: World,
        entrants: Ints,
        random: np.random.Generator,
    ) -> None:
        self._planner, self._truth, self._world = planner, truth, world
        self._entrants, self._random = entrants, random

    def start(self, policies: int) -> range:
        lattice, shape = self._world.lattice, (policies, len(self._entrants))
        self._present = np.zeros((*shape, lattice.starts[1]), np.intp)
        self._benefit, self._spent = np.zeros((*shape, lattice.groups)), np.zeros(shape)
        # Whole tables by step, kept only if a constraint or the objective has to read them.
        self._as_seen: list[tuple[Floats, Floats]] = []
        self._as_true: list[tuple[Ints, Ints]] = []
        self._snapshots = [
            Snapshot.at_start(waiting, keep_history=not self._planner.budget_only)
            for waiting in self._enter(1)
        ]
        return range(1, lattice.horizon + 1)

    def snapshots(self, step: int) -> list[Snapshot]:
        return self._snapshots

    def treat(self, step: int, chosen: Floats) -> None:
        world, problem = self._world, self._planner.problem
        lattice, layer = world.lattice, world.lattice.layer(step)
        treated = world.picked(step, chosen, self._present, self._random)
        for treatment, (gain, cost) in enumerate(zip(lattice.gains, lattice.costs, strict=True)):
            people = treated[:, :, treatment].astype(float)
            self._benefit += totals_by(lattice.group[layer], people * gain[layer], lattice.groups)
            self._spent += people @ cost[layer]
        if problem.rules:
            self._as_seen.append((chosen, world.as_seen(step, self._present)))
        if callable(problem.objective):
            self._as_true.append((treated, self._present))

        if step < lattice.horizon:
            self._present = world.moved(step, self._present, treated, self._random)
            costs = world.planned.costs[:, world.planned.layer(step)]
            each = zip(self._snapshots, chosen, self._enter(step + 1), strict=True)
            self._snapshots = [before.after(own, costs, waiting) for before, own, waiting in each]

    def result(self, policy: int) -> Outcome:
        problem, scale = self._planner.problem, self._planner.scale
        utility, spent = self._utility(policy), self._spent[policy]
        if not problem.rules:
            return Outcome(utility, spent, np.zeros(len(utility), bool))
        recheck = Recheck(problem)
        evaluations = list(map(recheck.evaluate, *self._over_all_steps(self._as_seen, policy)))
        penalties = np.array([evaluation.penalty for evaluation in evaluations])
        fees = np.array([recheck.fees(evaluation) for evaluation in evaluations])
        broken = np.array([bool(evaluation.broken) for evaluation in evaluations])
        return Outcome(
            utility - penalties * objective_unit(problem, scale),
            spent + fees * scale,
            None if problem.program.natives else broken,  # only Pyomo could recheck those
        )

    def _enter(self, step: int) -> Floats:
        """Add a step's entrants, and return everyone present as the planner sees them."""
        lattice, states = self._world.lattice, self._world.entry_states
        entering = lattice.step[states] == step
        places = states[entering] - lattice.layer(step).start
        self._present[..., places] += self._entrants[:, entering]
        return self._world.as_seen(step, self._present)

    def _utility(self, policy: int) -> Floats:
        problem, benefit = self._planner.problem, self._benefit[policy]
        if problem.objective == "total":
            return np.asarray(benefit.sum(axis=1))
        if problem.objective == "max-min":
            return np.asarray((benefit / (problem.sizes * self._planner.scale)).min(axis=1))
        truth = self._truth.with_changes(constraints=())
        treated, present = (
            totals_by(self._world.origin, people, truth.lattice.size)
            for people in self._over_all_steps(self._as_true, policy)
        )
        evaluations = map(Recheck(truth).evaluate, treated, present)
        return np.array([-evaluation.cost for evaluation in evaluations])

    def _over_all_steps(self, steps: Sequence[tuple[Any, Any]], policy: int) -> list[Floats]:
        """One policy's treated and present, by cohort and every state, in the problem's units."""
        return [
            np.concatenate([table[policy] for table in tables], axis=-1) / self._planner.scale
            for tables in zip(*steps, strict=True)
        ]


def objective_unit(problem: OverTimeAllocation, scale: float) -> float:
    """Total utility grows with the cohort. Any other objective stays in the problem's own units."""
    return scale if problem.objective == "total" else 1.0
