"""What each policy achieved in a batch of cohorts, and whether it kept the constraints."""

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.over_time.certify import objective_of
from ..replanning.recheck import Recheck
from ..replanning.replanner import Planner
from ..replanning.waiting_list import totals_by
from .report import Outcome
from .world import PlayedStep, World


class Scorer:
    """Adds up the steps of one batch of cohorts as they are played.

    A treatment is scored at its state's true gain, which has the mean of the person's own utility
    and less noise. Constraints are rechecked on the planner's model, which is all that it can know.
    """

    def __init__(self, planner: Planner, truth: OverTimeAllocation, world: World) -> None:
        self._problem, self._scale = planner.problem, planner.scale
        self._truth, self._world = truth, world
        self._benefit: Floats | float = 0.0  # by policy, cohort and group
        self._spent: Floats | float = 0.0  # by policy and cohort
        self._steps: list[PlayedStep] = []

    def add(self, played: PlayedStep) -> None:
        """Take in the next step."""
        lattice = self._world.lattice
        layer = lattice.layer(played.snapshots[0].step)
        in_group = lattice.group[layer, None] == np.arange(lattice.groups)
        for treatment, (gain, cost) in enumerate(zip(lattice.gains, lattice.costs, strict=True)):
            treated = played.treated[:, :, treatment].astype(float)
            self._benefit = self._benefit + treated @ (gain[layer, None] * in_group)
            self._spent = self._spent + treated @ cost[layer]
        if self._problem.rules or callable(self._problem.objective):
            self._steps.append(played)

    def outcome(self, policy: int) -> Outcome:
        """The outcome of the policy with this number, once every step is in."""
        problem, scale = self._problem, self._scale
        utility, spent = self._utility(policy), np.asarray(self._spent)[policy]
        if not problem.rules:
            return Outcome(utility, spent, np.zeros(len(utility), bool))
        treated = np.concatenate([step.chosen[policy] for step in self._steps], axis=-1)
        present = np.hstack([step.snapshots[policy].waiting for step in self._steps])
        recheck = Recheck(problem)
        audits = list(map(recheck.audit, treated / scale, present / scale))
        penalties = np.array([audit.penalty for audit in audits])
        fees = np.array([recheck.fees(audit) for audit in audits])
        broken = np.array([bool(audit.broken) for audit in audits])
        return Outcome(
            utility - penalties * objective_unit(problem, scale),
            spent + fees * scale,
            None if problem.program.natives else broken,  # only Pyomo could recheck those
        )

    def _utility(self, policy: int) -> Floats:
        problem, benefit = self._problem, np.asarray(self._benefit)[policy]
        if problem.objective == "total":
            return np.asarray(benefit.sum(axis=1))
        if problem.objective == "max-min":
            return np.asarray((benefit / (problem.sizes * self._scale)).min(axis=1))
        truth = self._truth.with_changes(constraints=())

        def in_true_states(steps: list[Floats]) -> Floats:
            people = np.concatenate(steps, axis=-1) / self._scale
            return totals_by(self._world.origin, people, truth.lattice.size)

        treated = in_true_states([step.treated[policy] for step in self._steps])
        present = in_true_states([step.present[policy] for step in self._steps])
        audits = map(Recheck(truth).audit, treated, present)
        return np.array([objective_of(truth, audit) for audit in audits])


def objective_unit(problem: OverTimeAllocation, scale: float) -> float:
    """Total utility grows with the cohort. Any other objective stays in the problem's own units."""
    return scale if problem.objective == "total" else 1.0
