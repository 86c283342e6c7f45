"""The solver: which relaxation it takes, how long it branches, and what it tries after that."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ....base.arrays import Floats
from ....base.deadline import OutOfTime, check_time, giving_up_at
from ....base.errors import Refusal
from ....models.language.affine import Block
from ....models.over_time.problem import OverTimeAllocation
from ...certify.over_time import feasible_objective
from ...features import Feature, whole_treatment_rules
from ...interface import Answer, Outcome, Settings
from ...method import Method
from ..columns.choosing import count_rows, has_few_rows
from ..columns.subproblem import bundle_parts
from ..earlier_plans import best_so_far, integers_of
from ..simple_plans import leaving_time_for_a_plan
from .by_groups import GroupsApart
from .by_policies import ByPolicies
from .gates import find_gates
from .improving import dive, search_briefly, search_windows
from .places import groups_of_columns, steps_of_columns
from .relaxation import ByStates, Relaxation, Unsolved
from .tree import Search, Tree

_INTEGERS_FOR_A_GATE = 3  # with more, most of the search is on what gates do not tighten
# The gap is first looked at after this many nodes times coefficients, but within these numbers of
# nodes. It must then shrink to this share each time that the tree doubles.
_FIRST_LOOK, _FEWEST_NODES, _MOST_NODES = 1_000_000, 20, 150
_SHRINKING = 0.5
_LOSS = 1e-7  # of the objective: more than this, and putting a plan in rank order has a cost
_SHARE_FOR_WINDOWS, _SHARE_FOR_GROUPS = 0.4, 0.9  # of the time that is left


def solve_branch(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any integers, beside any affine rows. The answer may leave a gap.

    Raises:
        Refusal: The problem is too large, has nothing to branch on, or stalls the search before
            any plan is found. Or its groups have gates, and its optimum breaks `ranked`.
    """
    if not (problem.program.has_integers or _has_misranked_states(problem)):
        raise Refusal("branch needs integer variables. Use columns or milp.")
    settings = leaving_time_for_a_plan(problem, settings)
    start, ranked = integers_of(settings.start, problem), frozenset[int]()
    answer = Answer(None)
    while True:  # rank binaries are added only in the queues whose order breaks, at a cost
        try:
            with giving_up_at(settings.deadline):
                run = _Run(_relaxation(problem, settings, ranked), settings)
        except OutOfTime:
            return replace(answer, outcome="time_limit")
        latest, disordered = run.answer(run.search_until_stopped(start))
        nodes = (answer.nodes or 0) + (latest.nodes or 0)
        answer = replace(best_so_far(problem, answer, latest) if ranked else latest, nodes=nodes)
        can_go_on = answer.outcome == "finished" and disordered - ranked
        if not can_go_on or run.stands(feasible_objective(problem, answer)):
            return answer
        ranked |= disordered


def _is_worth_trying(problem: OverTimeAllocation) -> bool:
    """Yes if there is anything to branch on, besides the whole treatments that `whole` searches."""
    if whole_treatment_rules(problem) and problem.lattice.treatments == 1:
        return False
    return problem.program.has_integers or _has_misranked_states(problem)


def _has_misranked_states(problem: OverTimeAllocation) -> bool:
    """Whether `ranked` puts any state ahead of one that gains more, and so may need binaries."""
    if not problem.ranked or "state" not in problem.lattice.labels:
        return False
    lattice, queues = problem.lattice, problem.lattice.queues
    order = np.lexsort((queues.rank, queues.queue))
    has_next = (np.diff(queues.queue[order]) == 0) & (np.diff(queues.rank[order]) > 0)
    return bool((np.diff(lattice.gains[:, order])[:, has_next] < 0).any())


BRANCH = Method(
    "branch",
    OverTimeAllocation,
    solve_branch,
    takes={
        *(Feature.CONSTRAINTS, Feature.SINGLE_STATES, Feature.OWN_VARIABLES),
        *(Feature.SCENARIOS, Feature.SEVERAL_TREATMENTS, Feature.PEOPLE_STAY),
        *(Feature.INTEGERS, Feature.ROUNDS, Feature.WHOLE_TREATMENTS),
    },
    worth_trying=_is_worth_trying,
    worth_checking=_is_worth_trying,
)


def _relaxation(
    problem: OverTimeAllocation, settings: Settings, ranked: frozenset[int]
) -> Relaxation:
    """Mixes of policies where the integers mostly open and close groups, and else the states."""
    integers = sum(block.size for block in problem.program.variables if block.integer)
    parts = problem.lattice.parts
    bundles = bundle_parts(parts, count_rows(problem) + parts)[-1] + 1  # with a gate's row for each
    if bundles == parts and not problem.scenarios and has_few_rows(problem):
        gates = find_gates(problem)
        if 0 < integers <= _INTEGERS_FOR_A_GATE * len(set(gates.values())):
            return ByPolicies(problem, gates, settings)
    return ByStates(problem, settings, ranked)


class _Run:
    """One tree, and whatever else may narrow its gap."""

    def __init__(self, relaxation: Relaxation, settings: Settings) -> None:
        self._relaxation, self._settings = relaxation, settings
        self._search = Search(relaxation)
        self._tree = Tree(self._search, relaxation.lower, relaxation.upper)
        self._bound_by_groups = np.inf

    def stands(self, objective: float) -> bool:
        """Whether the best plan is still good enough, if it has this value once in rank order."""
        found = self._search.objective * self._relaxation.program.unit
        needed = -np.inf if self._settings.any_feasible else found - _LOSS * abs(found)
        return objective > needed

    def search_until_stopped(self, start: Mapping[Block, Floats]) -> Outcome:
        """Try the integers in `start`, and branch while that pays. Then narrow the gap."""
        relaxation = self._relaxation
        try:
            with giving_up_at(self._settings.deadline):
                if start:
                    self._follow(search_briefly(self._search, *relaxation.limits_at(start)))
                if isinstance(relaxation, ByStates):
                    self._branch_while_it_pays(relaxation)
                else:  # no other method has a relaxation as tight as the one by policies
                    self._follow(self._nodes())
        except OutOfTime:
            return "time_limit"
        if self._search.best is not None:
            return "finished"
        if self._tree.bound > -np.inf:
            raise Refusal("branch found no plan, and no proof that there is none. Use milp.")
        return "infeasible"

    def answer(self, outcome: Outcome) -> tuple[Answer, frozenset[int]]:
        """The best plan and the lowest bound, and the queues that had to be put in rank order."""
        best = self._search.best
        plan, disordered = (Answer(None), frozenset[int]()) if best is None else best.answer()
        answer = replace(
            plan,
            bound=self._in_own_units(self._bound),
            outcome=outcome,
            integers_fixed=self._relaxation.program.has_integers,
            nodes=self._search.nodes,
        )
        return answer, disordered

    @property
    def _bound(self) -> float:
        return min(self._tree.bound, max(self._bound_by_groups, self._search.objective))

    @property
    def _is_enough(self) -> bool:
        has_any = self._settings.any_feasible and self._search.best is not None
        return has_any or self._bound <= self._search.cutoff

    def _nodes(self) -> Iterator[None]:
        """Grow the tree until it has done enough, and yield after each node."""
        while not (self._tree.is_finished or self._is_enough):
            self._tree.grow()
            yield

    def _branch_while_it_pays(self, relaxation: ByStates) -> None:
        """Stop if the nodes are slow, to leave `milp` the time. If they stall, narrow the gap."""
        tree, search, gap = self._tree, self._search, None
        coefficients = max(relaxation.program.matrix.nnz, 1)
        next_look = min(max(_FIRST_LOOK // coefficients, _FEWEST_NODES), _MOST_NODES)
        for _ in self._nodes():
            self._report()
            if relaxation.gains_little_from_its_basis:
                return
            if search.nodes >= next_look and not tree.is_finished:
                earlier, gap = gap, tree.bound - search.objective
                next_look *= 2
                if earlier is not None and gap >= _SHRINKING * earlier:
                    self._narrow_the_gap(relaxation)
                    return

    def _narrow_the_gap(self, relaxation: ByStates) -> None:
        search = self._search
        steps = steps_of_columns(relaxation)[relaxation.integers]
        groups = groups_of_columns(relaxation)[relaxation.integers]
        self._follow(dive(search, steps))
        are_binary = (relaxation.upper - relaxation.lower <= 1).all()
        if are_binary and len(set(groups[groups >= 0])) > 1 and not self._is_enough:
            self._bound_groups_apart(relaxation)
        windows = search_windows(search, steps, groups, self._bound)
        self._follow(windows, self._settings.with_share_of_time(_SHARE_FOR_WINDOWS))

    def _bound_groups_apart(self, relaxation: ByStates) -> None:
        with suppress(Unsolved):
            root = self._search.solve(relaxation.lower, relaxation.upper)
            if root is None:
                return
            settings = self._settings.with_share_of_time(_SHARE_FOR_GROUPS)
            apart = GroupsApart(self._search, relaxation)
            for bound in apart.bounds(root.prices, self._bound, settings):
                self._bound_by_groups = bound
                self._report()

    def _follow(self, work: Iterable[None], allowed: Settings | None = None) -> None:
        """Let some work run, until it has no more to gain or has had its time."""
        if self._is_enough:
            return
        for _ in work:
            self._report()
            if self._is_enough or (allowed and allowed.out_of_time):
                return

    def _report(self) -> None:
        objective, bound = map(self._in_own_units, (self._search.objective, self._bound))
        self._settings.progress(objective, bound)
        if not self._is_enough:
            check_time()

    def _in_own_units(self, value: float) -> float | None:
        return float(value * self._relaxation.program.unit) if np.isfinite(value) else None
