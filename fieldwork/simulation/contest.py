"""Which policies meet in each world, and playing them through batches of cohorts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import Refusal
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ..playing import policies, priority
from ..playing.play import play
from ..playing.simulated import Outcome, SimulatedCohorts
from ..playing.world import World
from ..replanning.replanner import Planner
from ..replanning.snapshot import Policy, Snapshot
from .foresight import LEAST_CLASSES, full_knowledge, risk_decides_all

_NUMBERS_AT_ONCE = 1_000_000  # that a batch of cohorts holds for each policy


@dataclass(frozen=True, eq=False)
class Contest:
    """The policies, and one world in which they meet."""

    planner: Planner
    truth: OverTimeAllocation
    world: World
    policies: dict[str, Policy]

    def batches(
        self, cohorts: int, entrants: Ints, random: np.random.Generator
    ) -> Iterator[dict[str, Outcome]]:
        """Every policy's outcome in so many cohorts, as many at a time as fit in little memory."""
        from tqdm import trange

        planner, truth, world = self.planner, self.truth, self.world
        for_one = max(
            world.most_moves,
            3 * LEAST_CLASSES * int(np.count_nonzero(entrants)),  # for `full_knowledge`
            0 if planner.budget_only else world.lattice.gains.size,  # for the recheck
        )
        batch = max(_NUMBERS_AT_ONCE // for_one, 1)
        for done in trange(0, cohorts, batch, desc="batches", disable=None, leave=False, delay=1):
            people = world.draw_entrants(entrants, min(batch, cohorts - done), random)
            outcomes = play(self.policies, SimulatedCohorts(planner, truth, world, people, random))
            if planner.budget_only and risk_decides_all(truth):
                budget = float(planner.money_left(Snapshot.at_start(np.zeros((1, 0))))[0])
                utility = full_knowledge(truth, world, people, budget, random)
                outcomes["full_knowledge"] = Outcome(utility)
            yield outcomes


def contests_in(
    planner: Planner,
    truths: list[OverTimeAllocation],
    best: Plan,
    given: Plan | None,
    entrants: Ints,
    random: np.random.Generator,
) -> list[Contest]:
    """A contest for each truth, or none if the constraints allow no plan in whole people.

    Args:
        planner: The planner.
        truths: The models that cohorts are drawn from.
        best: The best plan for the planner's problem.
        given: Another plan to follow as `fixed_plan`, if there is one.
        entrants: The people who enter, by step and group.
        random: The source of the policies' own draws.
    """
    places = None
    if not planner.budget_only and (places := policies.best_places(planner)) is None:
        return []
    lottery = policies.equal_places(planner, entrants) if places is None else places
    contests = []
    for truth in truths:
        acting, world = planner, World.of(truth.lattice, planner.problem.lattice)
        if world is None:  # the planner cannot place these people, so only its schedule is kept
            acting, world = replace(planner, problem=truth), World.of(truth.lattice, truth.lattice)
            assert world is not None
        if planner.schedule is None and acting is planner:
            rivals = _with_own_model(planner, best, places, random)
        else:
            scheduled = policies.by_schedule(acting, policies.scheduled_places(acting, best))
            rivals = {} if planner.schedule is None else {"replanned": acting.replan}
            rivals["fixed_plan"] = scheduled
        if given is not None:
            rivals["fixed_plan"] = policies.given_plan(acting, given, random)
        rivals["random"] = policies.by_lottery(acting, lottery, random)
        contests.append(Contest(acting, truth, world, rivals))
    return contests


def contests_by_index(
    planner: Planner, truths: list[OverTimeAllocation], best: Plan
) -> list[Contest]:
    """A contest for each truth, where people stay after a treatment."""
    problem, scale, contests = planner.problem, planner.scale, []
    caps = priority.Caps.of(problem)
    rivals: dict[str, Policy] = {
        "index": priority.by_index(best, scale, caps),
        "greedy": priority.by_priority(problem, scale, problem.lattice.gains, caps),
    }
    for truth in truths:
        if (world := World.of(truth.lattice, problem.lattice)) is None:
            raise Refusal("the 'truth' has states for which the plan has no index.")
        contests.append(Contest(planner, truth, world, rivals))
    return contests


def _with_own_model(
    planner: Planner, best: Plan, places: Floats | None, random: np.random.Generator
) -> dict[str, Policy]:
    """The policies of a planner who can place each person in a state of its model."""
    if places is None:
        return {
            "replanned": planner.replan,
            "fixed_plan": policies.fixed_plan(planner, best, random),
            "one_time": policies.at_best_step(planner),
        }
    # Thresholds treat however many reach them, which no cap or floor would stand. Places do not.
    rivals = {"replanned": planner.replan, "fixed_plan": policies.by_schedule(planner, places)}
    if (once := policies.best_places(planner, one_round=True)) is not None:
        rivals["one_time"] = policies.by_schedule(planner, once)
    return rivals
