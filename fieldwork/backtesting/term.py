"""A past term, planned step by step as its rosters would have been."""

from functools import cached_property

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.scored import ScoreModel
from ...solvers.interface import Settings
from ...solvers.solving import solve_with
from ..adjusting import adjust
from ..fitting.outcomes import Outcomes
from ..locating import group_numbers, place_rows
from ..panel import Panel
from ..playing.play import play
from ..playing.policies import fixed_plan
from ..playing.recorded import RecordedCohort, Replay
from ..replanning.adapting import for_records, weightiest_scenario
from ..replanning.checks import in_shares
from ..replanning.deciding import decide
from ..replanning.replanner import Planner
from ..replanning.snapshot import Policy, Snapshot
from .report import PolicyReplay

_RIVAL_TIMINGS = {"act_at_once": "at-once", "top_each_step": "evenly"}
_SECONDS_TO_PROMISE = 20  # a promise under constraints needs a solve, but not a proof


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
        groups = group_numbers(problem, panel)
        self.outcomes = Outcomes(panel, problem.lattice.last_steps[groups])
        self._unlike: list[str] = []
        self._obstacles: list[str] = []

        # By step, the problem as adjusted to those who have entered, and the people in its unit.
        self._steps: list[tuple[OverTimeAllocation, int]] = []
        place_rows(problem, panel, np.arange(len(panel.row)), panel.step)  # scores them in one pass
        entrants = np.zeros((panel.last_step, len(problem.all_groups)), np.intp)
        np.add.at(entrants, (panel.entry - 1, groups), 1)
        before = None
        for step in range(1, min(problem.horizon, panel.last_step + 1)):
            adjusted = adjust(problem, panel, step)
            if adjusted.warning:
                self._unlike.append(f"At step {step}: {adjusted.warning}")
            expects_entrants = not in_shares(problem) and any(
                g.arrivals for g in problem.all_groups
            )
            if adjusted.problem is not before or entrants[step - 1].any() or expects_entrants:
                entered = len(np.unique(panel.individual[panel.entry <= step]))
                scale = entered if in_shares(problem) else 1
                today = for_records(adjusted.problem, entrants[:step], scale), scale
            self._steps.append(today)
            before = adjusted.problem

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
        policies |= {name: self._rosters(problem, own) for name, own in _RIVAL_TIMINGS.items()}
        runs, promised = play(policies, self._cohort), self._promises(problem)

        if self._paper is not None and self._budget_only:
            paper = self._paper.with_changes(budget=problem.budget)
            planner, plan = Planner(paper, self._scale, whole=False), _plan(paper)
            policies = {"replanned": planner.replan, "fixed_plan": fixed_plan(planner, plan)}
            runs |= play(policies, self._as_the_paper_sees_it)
            promised |= dict.fromkeys(policies, self._reach(paper, plan.policy))

        runs |= play({"random": self._lottery(runs["act_at_once"])}, self._blind)
        failed = self.outcomes.failed[self._panel.person]
        everyone = np.ones_like(failed)
        return [
            PolicyReplay(
                name,
                share,
                promised.get(name),
                run.by_step(everyone),
                run.by_step(failed),
                run.chance,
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

    def _promises(self, problem: OverTimeAllocation) -> dict[str, float | None]:
        """By policy, what the model expects of it. Under constraints, only a plan says."""
        by_timing: dict[str, float | None] = {}
        promised: dict[str, float | None] = {}
        if problem.timing == "replan" and not problem.scenarios:
            by_timing["replan"] = self._reach(problem, _plan(problem).policy)
        if self._budget_only:
            for name, timing in _RIVAL_TIMINGS.items():
                policy = _in_a_large_cohort(problem.with_changes(timing=timing))
                promised[name] = by_timing[timing] = self._reach(problem, policy)
            lattice = problem.lattice
            share = min(problem.budget / (lattice.arrivals @ lattice.costs.min(axis=0)), 1)
            failures = lattice.mass @ lattice.failure
            promised["random"] = float(share * failures * self._scale)
        return promised | {"default": by_timing.get(problem.timing)}

    def _reach(self, problem: OverTimeAllocation, policy: Floats | None) -> float | None:
        """The failures that the model expects among those whom a policy treats."""
        if policy is None:
            return None
        lattice = problem.lattice
        treated = lattice.present(policy) * np.atleast_2d(policy).sum(axis=0)
        return float(treated @ lattice.expected_total(lattice.failure)) * self._scale


def _one_scenario(problem: OverTimeAllocation) -> OverTimeAllocation:
    return weightiest_scenario(problem) if problem.scenarios else problem


def _plan(problem: OverTimeAllocation) -> Plan:
    plan: Plan = solve_with(problem, "auto", Settings(time_limit=_SECONDS_TO_PROMISE))
    return plan


def _in_a_large_cohort(problem: OverTimeAllocation) -> Floats:
    """The fraction of each state that the problem's timing treats, if its model is right."""
    planner, lattice, spent = Planner(problem, whole=False), problem.lattice, np.zeros(1)

    def fractions(states: slice, present: Floats) -> Floats:
        (treated,) = planner.replan(Snapshot(int(lattice.step[states.start]), present[None], spent))
        spent[0] += (treated * lattice.costs[:, states]).sum()
        return np.asarray(treated / np.maximum(present, 1e-300))

    return lattice.roll_out(fractions)
