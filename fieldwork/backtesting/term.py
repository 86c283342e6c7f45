"""A past term, planned step by step as its rosters would have been."""

from functools import cached_property

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.scored import ScoreModel
from ..adjusting import adjust
from ..fitting.outcomes import Outcomes
from ..locating import entrants_by, group_numbers, place_rows
from ..panel import Panel
from ..playing.play import play
from ..playing.policies import fixed_plan
from ..playing.recorded import RecordedCohort, Replay
from ..replanning.adapting import expected_entrants, for_records, weightiest_scenario
from ..replanning.deciding import decide
from ..replanning.replanner import Planner
from ..replanning.snapshot import Policy, Snapshot
from .promises import RIVAL_TIMINGS, expected_reach, plan_for, promises
from .report import PolicyReplay


class PastTerm:
    """A cohort's records, with the problem as it would have stood at each step.

    Args:
        problem: Any of the problems to be played. They may differ only in budget and timing.
        paper: The paper's model of the same people, at any budget, or None.
        panel: The records.
        caution: That of `Planner`.
        seed: Fixes the lotteries, where they are drawn.

    Attributes:
        outcomes: What became of the people by the problem's horizons.
    """

    def __init__(
        self,
        problem: OverTimeAllocation,
        paper: OverTimeAllocation | None,
        panel: Panel,
        caution: float | None,
        seed: int,
    ) -> None:
        self._paper, self._panel, self._caution = paper, panel, caution
        self.outcomes = Outcomes(panel, problem.lattice.last_steps[group_numbers(problem, panel)])
        if not self.outcomes.failed.any():
            raise InputError(
                f"nobody in the test cohort failed before the horizon, {problem.horizon}, so no"
                f" policy can reach anyone. Check the column {panel.names['failed']!r}, and that"
                " the cohort has finished."
            )
        place_rows(problem, panel, np.arange(len(panel.row)), panel.step)  # scores them in one pass
        steps = range(1, min(problem.horizon, panel.last_step + 1))
        adjusted = {step: adjust(problem, panel, step) for step in steps}
        self._unlike = [f"At step {t}: {own.warning}" for t, own in adjusted.items() if own.warning]
        self._obstacles: list[str] = []

        # By step, the problem as adjusted to those who have entered, and the people in its unit.
        self._steps: list[tuple[OverTimeAllocation, int]] = []
        expected = expected_entrants(problem)
        for step, own in adjusted.items():
            entrants, scale = entrants_by(problem, panel, step)
            is_as_before = step > 1 and own.problem is adjusted[step - 1].problem
            if is_as_before and not (entrants[-1].any() or expected[step - 1].any()):
                self._steps.append(self._steps[-1])
            else:
                self._steps.append((for_records(own.problem, entrants, scale), scale))

        self._scale = self._steps[-1][1]
        self._budget_only = not problem.scenarios and Planner(self._steps[0][0]).budget_only
        # Without a score many people tie, so one roster's lottery would say little of the policy.
        scored = any(isinstance(group.population, ScoreModel) for group in problem.all_groups)
        self._whole = scored or not self._budget_only
        placed_in = [_one_scenario(own) for own, _ in self._steps]
        self._cohort = RecordedCohort(panel, placed_in, seed=seed if self._whole else None)
        self._lattices = [own.lattice for own in placed_in]

    @property
    def warnings(self) -> tuple[str, ...]:
        """The first step at which the cohort was unlike the model's, and the first obstacle."""
        return (*self._unlike[:1], *self._obstacles[:1])

    def replays(self, share: float, problem: OverTimeAllocation) -> list[PolicyReplay]:
        """Every policy at one budget. The paper's are played only under the budget alone."""
        policies = {"default": self._rosters(problem, rival_timing=None)}
        policies |= {name: self._rosters(problem, own) for name, own in RIVAL_TIMINGS.items()}
        runs = play(policies, self._cohort)
        promised = promises(problem, self._budget_only)

        if self._paper is not None and self._budget_only:
            paper = self._paper.with_changes(budget=problem.budget)
            planner, plan = Planner(paper, self._scale, whole=False), plan_for(paper)
            policies = {"replanned": planner.replan, "fixed_plan": fixed_plan(planner, plan)}
            runs |= play(policies, self._as_the_paper_sees_it)
            promised |= dict.fromkeys(policies, expected_reach(paper, plan.policy))

        runs |= play({"random": self._lottery(runs["act_at_once"])}, self._blind)
        failed = self.outcomes.failed[self._panel.person]
        return [
            PolicyReplay(
                policy=name,
                budget=share,
                promised=None if (own := promised.get(name)) is None else own * self._scale,
                treated=run.by_step(np.ones_like(failed)),
                prevented=run.by_step(failed),
                chance=run.chance,
            )
            for name, run in runs.items()
        ]

    @cached_property
    def _as_the_paper_sees_it(self) -> RecordedCohort:
        """The paper's model stays as it was fitted, with no adjustment to the cohort."""
        assert self._paper is not None
        problems = [self._paper] * len(self._steps)
        return RecordedCohort(self._panel, problems)

    @cached_property
    def _blind(self) -> RecordedCohort:
        return self._cohort.blind()

    def _rosters(self, problem: OverTimeAllocation, rival_timing: str | None) -> Policy:
        """What `roster` does. A rival keeps the constraints, but has its own timing."""
        planners: dict[int, Planner] = {}  # steps that share a problem share its planner

        def treat(snapshot: Snapshot) -> Floats:
            today, scale = self._steps[snapshot.step - 1]
            if id(today) not in planners:
                own = today.with_changes(budget=problem.budget, timing=problem.timing)
                if rival_timing:
                    own = _one_scenario(own).with_changes(timing=rival_timing, objective="total")
                planners[id(today)] = Planner(own, scale, self._whole, self._caution)
            planner = planners[id(today)]
            return self._offers(planner, snapshot) if self._whole else planner.replan(snapshot)

        return treat

    def _offers(self, planner: Planner, snapshot: Snapshot) -> Floats:
        lattice, step = planner.problem.lattice, snapshot.step
        treated = np.zeros(lattice.gains.shape)
        treated[:, : lattice.layer(step).start] = snapshot.history(lattice.treatments)[0]
        none_freed = np.zeros_like(treated[:, lattice.layer(step)])
        offers = decide(planner, step, snapshot.waiting[0], treated, none_freed)
        if offers.obstacle:
            self._obstacles.append(f"At step {step}, nobody was listed: {offers.obstacle}")
        return np.rint(offers.counts)[None]

    def _lottery(self, other: Replay) -> Policy:
        """Spend at each step what another policy did, and under constraints in each group too."""

        def treat(snapshot: Snapshot) -> Floats:
            lattice, money = self._lattices[snapshot.step - 1], other.spent[snapshot.step - 1]
            layer, (waiting,) = lattice.layer(snapshot.step), snapshot.waiting
            costs, group = lattice.costs[:, layer], lattice.group[layer]
            for_everyone = np.bincount(group, waiting * costs.min(axis=0), lattice.groups)
            if self._budget_only:
                money, for_everyone, group = money.sum()[None], for_everyone.sum()[None], 0 * group
            share = np.minimum(money / np.maximum(for_everyone, 1e-300), 1)
            is_cheapest = np.arange(len(costs))[:, None] == costs.argmin(axis=0)
            return np.asarray(waiting * share[group] * is_cheapest)[None]

        return treat


def _one_scenario(problem: OverTimeAllocation) -> OverTimeAllocation:
    return weightiest_scenario(problem) if problem.scenarios else problem
