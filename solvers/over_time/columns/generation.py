"""The loop that passes prices from the master program to the subproblem, and policies back."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ....base.arrays import Flags, Floats, Ints
from ....base.errors import Refusal
from ....models.language.affine import Block
from ....models.language.program import Program
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.queues import ORDER_TOLERANCE
from ...certify.over_time import feasible_objective
from ...features import Feature
from ...interface import Answer, Outcome, Settings
from ...lp.program import LinearProgram
from ...method import Method
from ..order import in_order, treating
from ..rare_states import FINE, common_states
from ..warm import NewLimits, fitting_prices
from .choosing import MOST_ROWS, count_rows, is_faster_than_milp, is_quick_enough_to_check
from .descent import descend
from .master import Master, Mix
from .smoothing import Smoothing
from .subproblem import Policies, Subproblem, bundle_parts

_LARGE = 20_000  # states, from which rare ones are left out at first and a small gap is accepted
_MIDDLING = 5_000  # states, from which `columns` itself accepts that gap
_FEW_RARE = 0.8  # the share of common states from which leaving out the rest does not pay
_GAP_IF_SMALL, _GAP_IF_LARGE = 1e-11, 2e-7
_FEASIBLE, _INFEASIBLE = 1e-11, 1e-7  # how far the scaled rows are broken in all
_ROUNDING = 1e-13  # of the objective's unit, which matters where the optimum is 0
_LEAST_LOSS = 1e-12  # of that unit: putting a plan in rank order may lose this much by rounding
_LEAST_GAIN = 2e-9  # HiGHS would not bring in a column that gains less
_MOST_ROUNDS_WITHOUT_GAIN = 200  # and one for each row; then rounding has stalled it
_LEAST_SHARE = 1e-7  # below it, a policy that treats everyone is too large a column for HiGHS
_STRIDE, _SHORT_STRIDE = 0.3, 0.1  # towards the master's prices, which bundles make less steady
_IDLE_ROUNDS, _FEW_IDLE_ROUNDS = 12, 4  # for which an unused column may still come back
_MANY_COLUMNS = 10  # a round, from which idle ones slow the master more than they help
_STEADY_IF_WARM = 8  # rounds, for which a master that starts near the optimum needs no smoothing


def solve_columns(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any affine constraints and objective, with no integers."""
    if 0 < problem.decision.most.max() < _LEAST_SHARE * problem.sizes.max():
        raise Refusal(f"columns needs a budget for at least {_LEAST_SHARE:g} of a group. Use milp.")
    if (rows := count_rows(problem)) > MOST_ROWS:
        raise Refusal(f"columns takes up to {MOST_ROWS:,} rows and this has {rows:,}. Use milp.")
    generation = ColumnGeneration(problem, settings)
    if problem.lattice.size > _MIDDLING:
        generation.accept_a_small_gap()
    return KeptColumns.with_answer(generation, generation.run(), problem)


COLUMNS = Method(
    "columns",
    OverTimeAllocation,
    solve_columns,
    takes={
        *(Feature.CONSTRAINTS, Feature.SINGLE_STATES, Feature.OWN_VARIABLES),
        *(Feature.SCENARIOS, Feature.SEVERAL_TREATMENTS, Feature.PEOPLE_STAY),
    },
    worth_trying=is_faster_than_milp,
    worth_checking=is_quick_enough_to_check,
)


class ColumnGeneration:
    """One run of the method. Integer variables, if there are any, are taken as continuous.

    Args:
        problem: The problem.
        settings: The deadline, and where to report progress.
        program: Rows to use in place of the problem's own, on the same variables.
    """

    def __init__(
        self, problem: OverTimeAllocation, settings: Settings, program: Program[Any] | None = None
    ) -> None:
        self.problem, self.settings = problem, settings
        program, decision = program or problem.program, problem.decision
        self.matrices = LinearProgram(program)
        self._decided = [block for block in program.blocks if block not in program.variables]
        self._variables = problem.program.variables
        self._free = [block for block in self.matrices.columns if block not in self._decided]
        squares = self.matrices.matrix.power(2).sum(axis=1)
        self._norms = np.sqrt(np.where(squares > 0, squares, 1))
        self._bundles = int(bundle_parts(problem.lattice.parts, len(self.matrices.limits))[-1]) + 1
        self.master = Master(self.matrices, self._free, self._bundles, {})
        self._dates: Flags | None = None
        self._cutoff, self._unsmoothed_rounds = -np.inf, 0
        is_large = problem.lattice.size > _LARGE
        self._gap = _GAP_IF_LARGE if is_large else _GAP_IF_SMALL
        kept = None
        if is_large and all(map(self._is_a_total, self._decided)):
            kept = common_states(decision, FINE)
        if kept is not None and kept.mean() > _FEW_RARE:
            kept = None
        self.subproblem = self._subproblem_on(kept)
        self._leaves_out_rare_states = kept is not None
        self.mix: Mix | None = None  # the latest that keeps every hard row
        self._smoothing = self._new_smoothing()
        self.rounds = 0

    def on_dates(self, dates: Flags, rounds: Flags, cutoff: float = -np.inf) -> Self:
        """A new run that treats only at these `dates`, with `view.rounds` fixed at `rounds`.

        It finishes early if it shows that no plan's objective beats the `cutoff`.
        """
        run, fixed = copy(self), {self.problem.decision.rounds: rounds.astype(float)}
        run.master = Master(self.matrices, self._free, self._bundles, fixed)
        run.mix, run._dates, run._cutoff = None, dates, cutoff / self.matrices.unit
        return run

    def accept_a_small_gap(self) -> None:
        """Stop well inside what counts as optimal, and not only when no column is of use."""
        self._gap = _GAP_IF_LARGE

    def with_limits_of(self, problem: Any, settings: Settings) -> Self:
        """A run that keeps this one's columns and basis, for a problem with other right sides."""
        run = copy(self)
        run.problem, run.settings, run.mix, run.rounds = problem, settings, None, 0
        run.matrices = self.matrices.with_limits(problem.program.rows)
        run.master = self.master.with_limits(run.matrices.limits)
        run._unsmoothed_rounds = _STEADY_IF_WARM
        return run

    @property
    def prices(self) -> Mapping[str, Floats]:
        """The prices of the lowest bound, by row. After "infeasible" they are the proof of that."""
        if self._best_prices is None:
            return {}
        return self.matrices.prices(self._best_prices, self.problem.program.rows)

    def estimated_prices(self) -> Mapping[str, Floats]:
        """Nearly the best prices, by row, with no master program solved."""

        def best_at(prices: Floats) -> Policies:
            return self._policies_at(self.master.charges(prices))

        prices = descend(self.master, best_at, self._norms, self.problem.lattice.size)
        return self.matrices.prices(prices, self.problem.program.rows)

    def run(self) -> Outcome:
        """Find a feasible mix, then the best one. The deadline keeps the latest."""
        master = self.master
        if not master.has_policies:
            idle = self.subproblem.following(None)
            master.seek_feasibility(idle)
            master.add(idle, np.arange(self._bundles))
        elif (outcome := self._converge()) != "failed" or self.mix is not None:
            return outcome
        else:  # no mix of the policies at hand keeps the new limits
            master.seek_feasibility_again()
        outcome = self._converge()
        if outcome != "finished":
            return outcome
        master.seek_the_optimum()
        return self._converge(self.settings.start.row_prices if self.settings.start else None)

    @property
    def _best_prices(self) -> Floats | None:
        return self._smoothing.best

    @property
    def _bound(self) -> float:
        return self._smoothing.bound

    @property
    def _idle_rounds(self) -> int:
        """How long an unused column is kept: less where each of many parts adds one a round."""
        adds_many = self._bundles == self.problem.lattice.parts >= _MANY_COLUMNS
        return _FEW_IDLE_ROUNDS if adds_many else _IDLE_ROUNDS

    def _new_smoothing(self) -> Smoothing:
        master, are_bundled = self.master, self._bundles < self.problem.lattice.parts
        may_tilt = ~master.has_free_variables & (not master.seeks_feasibility)
        stride = _SHORT_STRIDE if are_bundled and not may_tilt.any() else _STRIDE
        return Smoothing(
            stride, master.is_equality, self._norms, may_tilt, has_many_parts=are_bundled
        )

    def _subproblem_on(self, kept: Flags | None) -> Subproblem:
        return Subproblem(self.problem.decision, self.matrices, self._decided, kept)

    def _is_a_total(self, block: Block) -> bool:
        """Whether a block's variables stay the same when rare states are left out."""
        return block in self.problem.decision.tallies

    def _converge(self, first_prices: Mapping[str, Floats] | None = None) -> Outcome:
        """Alternate between the master and the subproblem until no policy is of use."""
        master, unit = self.master, self.matrices.unit
        self._smoothing, previous = self._new_smoothing(), -np.inf
        if first_prices:
            duals = self.matrices.duals(fitting_prices(self.problem.program, first_prices))
            master.add(self._best_at(duals), np.arange(self._bundles))
        rounds_without_gain, least_gap = 0, np.inf
        while rounds_without_gain < _MOST_ROUNDS_WITHOUT_GAIN + self.matrices.limits.size:
            mix = master.solve(self.settings.seconds_left)
            if not isinstance(mix, Mix):
                return mix
            if master.seeks_feasibility and mix.objective >= -_FEASIBLE:
                return "finished"
            if not master.seeks_feasibility:
                self.mix = mix
                if self.settings.any_feasible or self._is_cut_off:
                    return "finished"
            if mix.objective > previous + self._allowed_gap(mix):
                master.drop_idle_columns(self._idle_rounds)
            previous = mix.objective

            found = self._useful_policies(mix)
            if found is None and self._leaves_out_rare_states:
                self._take_in_rare_states()
                found = self._useful_policies(mix)
            if found is None and master.seeks_feasibility:
                return "infeasible" if self._bound < -_INFEASIBLE else "failed"
            if found is None:
                return "finished"
            if not master.seeks_feasibility:
                self.settings.progress(mix.objective * unit, self._bound * unit)
            master.add(*found)
            gap = self._bound - mix.objective
            rounds_without_gain = 0 if gap < least_gap else rounds_without_gain + 1
            least_gap = min(gap, least_gap)
        return "failed"

    @property
    def _is_cut_off(self) -> bool:
        return self._bound <= self._cutoff and not self._leaves_out_rare_states

    def _useful_policies(self, mix: Mix) -> tuple[Policies, Ints] | None:
        """New policies, and the bundles in which they improve the mix. None if it is best."""
        allowed = self._allowed_gap(mix)
        is_steady = self.rounds < self._unsmoothed_rounds
        for prices in [mix.prices] if is_steady else self._smoothing.towards(mix.prices):
            if self._bound - mix.objective <= allowed:
                break
            policies = self._best_at(prices)
            gains = self.master.worth(policies, mix.prices) - mix.bundle_values
            useful = np.flatnonzero(gains > max(allowed / len(gains), _LEAST_GAIN))
            if len(useful) and self._bound - mix.objective > allowed:
                return policies, useful
        return None

    def _best_at(self, prices: Floats) -> Policies:
        """The best policies at these prices, which are kept if their bound is the lowest yet."""
        policies = self._policies_at(self.master.charges(prices))
        self.rounds += 1
        bound, excess = self.master.bound(policies, prices), self.master.excess(policies)
        self._smoothing.record(prices, bound, excess)
        return policies

    def _policies_at(self, charges: Floats) -> Policies:
        return self.subproblem.best(charges, self._dates)

    def _take_in_rare_states(self) -> None:
        self.subproblem = self._subproblem_on(None)
        self._leaves_out_rare_states, self._smoothing.bound = False, np.inf
        if self._best_prices is not None:
            self._best_at(self._best_prices)

    def _allowed_gap(self, mix: Mix) -> float:
        return self._gap * abs(mix.objective) + _ROUNDING

    def answer(self, outcome: Outcome) -> Answer:
        """The latest mix as a plan. Raises `Refusal` if it cannot be put in rank order."""
        problem, mix = self.problem, self.mix
        if mix is None or outcome == "unbounded":
            return Answer(None, self.prices if outcome == "infeasible" else {}, outcome=outcome)
        treated = mix.treated(problem.lattice)
        answer = Answer(
            treating(problem.lattice, treated),
            prices=self.prices,
            auxiliaries=self._auxiliaries(mix),
            outcome=outcome,
        )
        return self._in_rank_order(answer, treated, mix) if problem.imposes_order else answer

    def _auxiliaries(self, mix: Mix) -> dict[str, Floats]:
        solution = np.zeros(self.matrices.matrix.shape[1])
        solution[self.master.free_columns] = mix.free_values
        values = self.matrices.values(solution)
        return {block.name: values[block] for block in self._variables}

    def _in_rank_order(self, answer: Answer, treated: Floats, mix: Mix) -> Answer:
        """Give the same numbers to the highest ranks, or refuse if that loses anything."""
        lattice = self.problem.lattice
        assert answer.decision is not None
        disorder = lattice.disorder(answer.decision, lattice.present(answer.decision))
        if not disorder:
            return answer
        ordered = replace(answer, decision=in_order(lattice, treated))
        if answer.stopped_early or disorder <= ORDER_TOLERANCE:
            return ordered
        reached = feasible_objective(self.problem, ordered) / self.matrices.unit
        wanted = mix.objective - max(_GAP_IF_LARGE * abs(mix.objective), _LEAST_LOSS)
        if reached == -np.inf or (reached < wanted and not self.settings.any_feasible):
            raise Refusal(
                "columns cannot honour 'ranked': its optimum treats lower ranks before higher ones."
                " Use milp, or set ranked to false."
            )
        return ordered


@dataclass(frozen=True, eq=False)
class KeptColumns(NewLimits):
    """A run that reached its optimum."""

    solver = "columns"

    generation: ColumnGeneration

    @classmethod
    def with_answer(cls, run: ColumnGeneration, outcome: Outcome, first: Any) -> Answer:
        """A run's answer, and its columns for a warm start. Its matrices are those of `first`."""
        answer = run.answer(outcome)
        run.settings = Settings()  # or each result would keep alive all those that it started from
        return replace(answer, restart=cls(first, run)) if outcome == "finished" else answer

    @property
    def gap(self) -> float:
        return 2 * _GAP_IF_LARGE

    def resume(self, problem: Any, settings: Settings) -> Answer:
        generation = self.generation.with_limits_of(problem, settings)
        return self.with_answer(generation, generation.run(), self.problem)
