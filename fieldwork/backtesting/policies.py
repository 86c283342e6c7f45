"""Each policy of a backtest, played through one past cohort."""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.scored import ScoreModel
from ...solvers.interface import Settings
from ...solvers.solving import solve_with
from ..adjusting import adjust
from ..locating import group_numbers, place_rows
from ..panel import Panel
from ..replanning.adapting import weightiest_scenario
from ..replanning.checks import in_shares
from ..replanning.replanner import Planner
from ..replanning.snapshot import Policy
from ..rosters.choosing import choose
from ..rosters.history import History
from ..rosters.situation import Situation
from ..simulation.policies import fixed_plan
from .replay import Present, by_lottery, by_state, highest_first, replay, steps_of, top_scores
from .report import Replay

_RIVALS = {"act_at_once": "at-once", "top_each_step": "evenly"}
_SECONDS_TO_PROMISE = 20  # a promise under constraints needs a solve, but not a proof


class PastCohort:
    """A cohort's records, on which policies are played. Each gives its treatments by row.

    Args:
        problem: Any of the problems to be played. They may differ only in budget and timing.
        paper: The paper's model of the same people, at any budget, or None.
        panel: The records.
        seed: Fixes the lotteries of the policies that are played as rosters.
    """

    def __init__(
        self, problem: OverTimeAllocation, paper: OverTimeAllocation | None, panel: Panel, seed: int
    ) -> None:
        self._problem, self._paper, self._panel, self._seed = problem, paper, panel, seed
        self._everyone = np.ones(len(panel.ids), bool)
        in_time = len(np.unique(panel.individual[panel.entry < max(problem.horizon, 2)]))
        self._scale = in_time if in_shares(problem) else 1
        self._scored = any(isinstance(g.population, ScoreModel) for g in problem.all_groups)
        # Whether whom to treat is only a question of risk and money.
        self._unconstrained = (
            not (problem.rules or problem.scenarios)
            and problem.objective == "total"
            and problem.lattice.treatments == 1
            and panel.individuals == len(panel.ids)
        )
        place_rows(problem, panel, np.arange(len(panel.row)), panel.step)  # scores them in one pass
        self._adjusted = [adjust(problem, panel, t) for t in range(1, max(problem.horizon, 2))]
        self._obstacles: list[str] = []

        ends, horizons = panel.last_row, problem.lattice.last_steps[group_numbers(problem, panel)]
        self.failed = (panel.failed[ends] & (panel.step[ends] < horizons)).astype(float)
        self.censored = int((~panel.failed[ends] & (panel.step[ends] < horizons - 1)).sum())

    @property
    def warnings(self) -> tuple[str, ...]:
        """The first step at which the cohort was unlike the model's, and the first obstacle."""
        steps = enumerate(self._adjusted, 1)
        unlike = [f"At step {step}: {own.warning}" for step, own in steps if own.warning]
        return (*unlike[:1], *self._obstacles[:1])

    def replays(
        self, share: float, problem: OverTimeAllocation, caution: float | None
    ) -> list[Replay]:
        """Every policy at one budget. The paper's are played only under the budget alone."""
        runs = {"default": self._default(problem, caution)}
        promised: dict[str, float | None] = {}
        for name, timing in _RIVALS.items():
            if self._unconstrained:
                evenly, budget = timing == "evenly", problem.budget * self._scale
                rule = top_scores(budget, evenly=evenly, whole=self._scored)
                runs[name] = replay(self._panel, self._steps, rule)
                promised[name] = self._reach(problem, _expected_top(problem, evenly))
            else:
                runs[name] = self._as_rosters(_as_rival(problem, timing), caution)
        if problem.timing == "replan":
            promised["default"] = self._reach(problem, _plan(problem).policy)
        else:
            rival = next(name for name, timing in _RIVALS.items() if timing == problem.timing)
            promised["default"] = promised.get(rival)

        if self._paper is not None and self._unconstrained:
            paper = self._paper.with_changes(budget=problem.budget)
            plan = _plan(paper)
            for name, run in self._by_the_paper(paper, plan).items():
                runs[name], promised[name] = run, self._reach(paper, plan.policy)

        lottery = by_lottery(runs["act_at_once"], within_groups=not self._unconstrained)
        runs["random"] = replay(self._panel, self._steps, lottery)
        if self._unconstrained:
            promised["random"] = self._reach(problem, _expected_top(problem, False, blind=True))
        return [self._judged(name, share, promised.get(name), run) for name, run in runs.items()]

    @cached_property
    def _steps(self) -> list[Present]:
        return list(steps_of(lambda t: self._adjusted[t - 1].problem, self._panel, self._everyone))

    @cached_property
    def _paper_steps(self) -> list[Present]:
        paper = self._paper
        return list(steps_of(lambda _: paper, self._panel, self._everyone)) if paper else []

    def _default(self, problem: OverTimeAllocation, caution: float | None) -> Floats:
        """What `roster` does. Where lotteries would decide most places, it is their average."""

        @cache
        def planner_for(step: int) -> Planner:
            adjusted = self._adjusted[step - 1].problem
            if step > 1 and adjusted is self._adjusted[step - 2].problem:
                return planner_for(step - 1)
            today = adjusted.with_changes(budget=problem.budget, timing=problem.timing)
            return Planner(today, self._scale, whole=False, caution=caution)

        def policy_at(step: int) -> Policy:
            return planner_for(step).replan

        all_at_start = (self._panel.entry == 1).all() and not any(
            group.arrivals for group in problem.all_groups
        )
        if self._unconstrained and all_at_start and not self._scored and planner_for(1).budget_only:
            return replay(self._panel, self._steps, by_state(policy_at))
        return self._as_rosters(problem, caution)

    def _by_the_paper(self, paper: OverTimeAllocation, plan: Plan) -> dict[str, Floats]:
        """The paper's model as it was fitted, with no adjustment to the cohort."""
        planner = Planner(paper, self._scale, whole=False)
        steps, thresholds = self._paper_steps, fixed_plan(planner, plan)
        return {
            "replanned": replay(self._panel, steps, by_state(lambda _: planner.replan)),
            "fixed_plan": replay(self._panel, steps, by_state(lambda _: thresholds)),
        }

    def _as_rosters(self, problem: OverTimeAllocation, caution: float | None) -> Floats:
        """Play the term through the very functions that make a roster."""
        panel = self._panel
        history, treated = History.empty(panel), np.zeros(len(panel.row))
        for step in range(1, min(problem.horizon, panel.last_step + 1)):
            situation = Situation.of(problem, panel, step, history, caution=caution)
            choice = choose(situation, self._seed)
            history = history.after(step, choice.people, choice.treatments)
            treated[situation.location.row[choice.people]] = 1
            if choice.decision.obstacle:
                self._obstacles.append(
                    f"At step {step}, nobody was listed: {choice.decision.obstacle}"
                )
        return treated

    def _reach(self, problem: OverTimeAllocation, policy: Floats | None) -> float | None:
        """The failures that the model expects among those whom a policy treats."""
        if policy is None or problem.scenarios:
            return None
        lattice = problem.lattice
        treated = lattice.present(policy) * np.atleast_2d(policy).sum(axis=0)
        return float(treated @ lattice.expected_total(lattice.failure)) * self._scale

    def _judged(self, policy: str, share: float, promised: float | None, treated: Floats) -> Replay:
        panel, steps = self._panel, self._problem.horizon - 1

        def by_step(amounts: Floats) -> Floats:
            return np.bincount(panel.step - 1, amounts, steps)[:steps].astype(float)

        prevented = treated * self.failed[panel.person]
        chance = np.bincount(panel.person, treated).astype(float)
        return Replay(policy, share, promised, by_step(treated), by_step(prevented), chance)


def _as_rival(problem: OverTimeAllocation, timing: str) -> OverTimeAllocation:
    """A rival keeps the constraints, but goes by risk alone, and follows no scenarios' schedule."""
    single = weightiest_scenario(problem) if problem.scenarios else problem
    return single.with_changes(timing=timing, objective="total")


def _plan(problem: OverTimeAllocation) -> Plan:
    plan: Plan = solve_with(problem, "auto", Settings(time_limit=_SECONDS_TO_PROMISE))
    return plan


def _expected_top(problem: OverTimeAllocation, evenly: bool, blind: bool = False) -> Floats:
    """The policy that `top_scores` amounts to in the model's own cohort, or else a lottery."""
    lattice, left = problem.lattice, problem.budget

    def decide(states: slice, present: Floats) -> Floats:
        nonlocal left
        steps_left, cost = problem.horizon - lattice.step[states.start], lattice.cost[states]
        money = left / max(steps_left, 1) if evenly else left
        risk = lattice.gain[states] / cost * (not blind)
        shares = highest_first(risk, present * cost, money)
        left -= float(shares @ (present * cost))
        return shares

    return lattice.roll_out(decide)
