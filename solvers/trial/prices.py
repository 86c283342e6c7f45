"""`prices`: at any prices on the rows, the best design is one backward pass.

Column generation finds the prices, and mixes the designs that it met on the way. The variance is
convex, so that of a mix is at most the mix of the variances.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...base.arrays import Flags, Floats
from ...base.errors import Refusal
from ...models.language.affine import Block
from ...models.problem import Problem
from ...models.trial.decision import Arms, TrialDecision
from ...models.trial.problem import OverTimeTrial
from ...models.trial.program import TrialProgram
from ..certify.trial import TrialEvaluator
from ..features import Feature
from ..interface import Answer, Outcome, Settings
from ..lp.program import LinearProgram
from ..method import Method, always
from ..over_time.columns.choosing import MOST_ROWS, count_rows
from ..over_time.columns.generation import ColumnGeneration, KeptColumns
from ..over_time.columns.smoothing import Smoothing
from ..over_time.columns.subproblem import Policies, Subproblem

_POORLY_SCALED = 0.02  # of the typical variance: below it, HiGHS's tolerances would show
_LEAST_GAP = TrialEvaluator.precision  # the recheck could not tell a smaller one from none
_STRIDE = 0.8  # a curved objective steadies the prices, so they need less smoothing than a plan's


def solve_prices(problem: OverTimeTrial, settings: Settings) -> Answer:
    """Any population and any affine constraints, in up to 20,000 rows."""
    if (count := count_rows(problem)) > MOST_ROWS:
        raise Refusal(f"prices takes up to {MOST_ROWS:,} rows and this has {count:,}. Use cvxpy.")
    search = EnrolmentColumns(problem.as_rows, settings)
    outcome = search.run()
    variance = -search.mix.objective if search.mix else 0.0
    can_be_rescaled = outcome == "finished" and problem.given_program is None
    if can_be_rescaled and TrialEvaluator.precision < variance < _POORLY_SCALED:
        found = variance * search.matrices.unit
        rows = replace(problem.as_rows, decision=replace(problem.decision, typical_variance=found))
        if (again := EnrolmentColumns(rows, settings)).run() == "finished":
            search = again
    return _KeptDesigns.with_answer(search, outcome, problem)


PRICES = Method(
    "prices", OverTimeTrial, solve_prices, takes={Feature.OWN_VARIABLES}, worth_trying=always
)


def most_benefit(problem: OverTimeTrial, settings: Settings) -> float | None:
    """The most benefit that any design keeps, whatever its variance. None if that is unknown.

    It ignores logarithms and powers, so with those it is only a bound.
    """
    rows = TrialProgram(problem.decision, problem.rules, benefit_price=1, variance_price=0)
    search = EnrolmentColumns(rows, Settings(deadline=settings.deadline))
    if search.run() != "finished":
        return None
    return float(search.arms.treated @ problem.lattice.gain)


def why_out_of_reach(problem: OverTimeTrial, settings: Settings) -> str:
    """Words on a `utility_share` that no design reaches. Empty if the trouble lies elsewhere."""
    best = problem.best_benefit
    most = most_benefit(problem, settings) if best and not problem.program.envelopes else None
    if not best or most is None or most >= problem.utility_share * best:
        return ""
    return (
        f"utility_share {problem.utility_share:g} is out of reach: with gamma {problem.gamma:g}"
        f" the most is {np.floor(most / best * 1e4) / 1e4:g}. Lower either."
    )


class EnrolmentColumns(ColumnGeneration):
    """Column generation, where a column enrols people at chances and does not just treat them.

    Args:
        rows: The trial's variables and rows.
        settings: The deadline, and where to report progress.
        gap: The relative gap at which to stop. By default, far inside what counts as optimal.
    """

    problem: Any

    def __init__(self, rows: TrialProgram, settings: Settings, gap: float | None = None) -> None:
        super().__init__(rows, _reporting_variance(settings))  # type: ignore[arg-type]
        self._gap = gap or max(self._gap, _LEAST_GAP)

    @property
    def arms(self) -> Arms:
        """The people enrolled by the latest mix."""
        assert self.mix is not None
        return Arms(*self.mix.treated(self.problem.lattice, rows=2))

    def answer(self, outcome: Outcome) -> Answer:
        """The latest mix as a design."""
        if self.mix is None or outcome == "unbounded":
            return Answer(None, self.prices if outcome == "infeasible" else {}, outcome=outcome)
        decision = self.problem.decision.as_design(self.arms)
        return Answer(decision, self.prices, self._auxiliaries(self.mix), outcome=outcome)

    def _new_smoothing(self) -> Smoothing:
        usual = super()._new_smoothing()
        return replace(usual, stride=_STRIDE, fading=0.0, may_tilt=np.zeros_like(usual.may_tilt))

    def _subproblem_on(self, kept: Flags | None) -> Subproblem:
        return _Enrolling(self.problem.decision, self.matrices, self._decided, kept)

    def _take_in_rare_states(self) -> None:
        """Only if they would move the bound, which one backward pass shows."""
        subproblem = self.subproblem
        if self.mix and self._best_prices is not None and isinstance(subproblem, _Enrolling):
            charges = self.master.charges(self._best_prices)
            if subproblem.missed(self.problem.decision, charges) <= self._allowed_gap(self.mix):
                self._leaves_out_rare_states = False
                return
        super()._take_in_rare_states()

    def _is_a_total(self, block: Block) -> bool:
        return block is self.problem.decision.variance or super()._is_a_total(block)


class _KeptDesigns(KeptColumns):
    """A trial's run that reached its optimum."""

    solver = "prices"

    def fits(self, problem: Problem) -> bool:
        if not super().fits(problem):
            return False
        limits = {
            name: getattr(problem, name) for name in ("budget", "constraints", "utility_share")
        }
        return self.problem.with_changes(**limits) == problem  # so the outcomes are the same

    def resume(self, problem: OverTimeTrial, settings: Settings) -> Answer:
        return super().resume(problem.as_rows, _reporting_variance(settings))


class _Enrolling(Subproblem):
    """Finds each group's best design. Its table of people has the treated, then the controls."""

    _decision: TrialDecision

    def __init__(
        self,
        decision: TrialDecision,
        matrices: LinearProgram,
        blocks: list[Block],
        kept: Flags | None,
    ) -> None:
        super().__init__(decision, matrices, blocks, kept)
        self._outcomes = decision.outcomes.at(self._entries)
        self._entries = np.r_[self._entries, self._entries + decision.lattice.size]

    def best(self, charges: Floats, dates: Flags | None = None) -> Policies:
        """The designs that pay least, given a charge on each row and last on the objective."""
        lattice = self._decision.lattice
        _, chances, reward = self._decision.enrolment_rewards(
            self._by_block(charges), self._outcomes
        )
        enrolment = (reward > lattice.best_values(reward)[1]).astype(float)
        enrolled = enrolment * lattice.present(enrolment)
        treated = enrolled * chances
        return self._enrolling(Arms(treated, enrolled - treated))

    def missed(self, whole: TrialDecision, charges: Floats) -> float:
        """How much better the best designs do at these `charges` with all the `whole` states."""
        own = self._by_block(charges)
        on_whole = {getattr(whole, block.name): charge for block, charge in own.items()}
        with_all = whole.lattice.best_total(whole.enrolment_rewards(on_whole)[2])
        reward = self._decision.enrolment_rewards(own, self._outcomes)[2]
        return with_all - self._decision.lattice.best_total(reward)

    def following(self, treat: Flags | None) -> Policies:
        """The designs that enrol nobody, from which the search starts."""
        return self._enrolling(Arms(*np.zeros((2, self._decision.lattice.size))))

    def _enrolling(self, arms: Arms) -> Policies:
        values = self._decision.trial_values(arms, self._own_blocks, self._outcomes)
        return self._policies(values, np.array(arms))


def _reporting_variance(settings: Settings) -> Settings:
    """The search maximises minus the variance, but its progress is shown as variance."""

    def progress(objective: float | None, bound: float | None) -> None:
        settings.progress(objective and -objective, bound and -bound)

    return replace(settings, progress=progress)
