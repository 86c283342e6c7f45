"""Section 4: what the whole budget achieves at each single step, and which step is best."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ...base.arrays import Floats, Ints, frozen
from ...base.report import Columns, Report
from ...models.one_time import OneTimeAllocation
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import accuracy_note
from ...models.over_time.queues import fill
from ...models.over_time.theorem import beyond_the_paper
from ...models.over_time.utilities import Prevention
from ...models.result import Status
from ...solvers import Settings
from ...solvers.parts import SingleSteps, solve_with
from ..jobs import run_jobs
from .eligibility import EligibleShares
from .survivors import survivors

_TIE = 1e-12  # utilities this close, relatively, are equal


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Timing(Report):
    """The one-time allocation at every step. Every array runs from step 1.

    Its table has these columns from section 4.1, where a person is eligible if their Eq. (2)
    utility reaches the `threshold` u*:

    - `active` is Nᵗ.
    - `cutoff` is cᵗ of Eq. (6), the least eligible risk, and `eligible_share` is the share of the
      active who reach it.
    - `warning_rate` is b̃ᵗ of Eq. (9), and `eligible_reached` is Uᵗ of Eq. (10).
    - `eligibility_bound` is u* · Uᵗ, times efficacy and discount: a lower bound on `utility`.
    - `broad` is Definition 4.2. With u* = 0.5, only step T − 1 can be broad.

    Attributes:
        problem: The problem, with the budget free to be spread.
        one_time: The same as section 4's problem, or None if it goes beyond that.
        utility: What acting at each step alone gains, highest counts first and with a draw among
            equals. NaN where the constraints rule that out.
        eligible: Section 4.1's quantities, such as the least eligible risk.
        gini: The Gini index of p̃ among the active, as in Proposition 4.3.
        risk_gini: The Gini index of p.
        spread: The best plan if the budget may be spread over the steps.
        error: How far off the integrals may be.
        unsolved: The steps whose solve proved nothing.
    """

    problem: OverTimeAllocation
    one_time: OneTimeAllocation | None
    utility: Floats
    eligible: EligibleShares
    gini: Floats
    risk_gini: Floats
    spread: Plan
    error: float
    unsolved: tuple[int, ...] = ()

    @property
    def steps(self) -> Ints:
        """1 to the horizon."""
        return np.arange(1, self.problem.horizon + 1)

    @property
    def best_step(self) -> int | None:
        """The earliest step of the highest utility, if any step is feasible."""
        top = np.fmax.reduce(self.utility)
        return next(iter(self.steps[self.utility >= top - _TIE * abs(top)].tolist()), None)

    @property
    def objective(self) -> float:
        """The utility at the best step."""
        return float(self.utility[(self.best_step or 1) - 1])

    @property
    def cost_of_waiting(self) -> Floats:
        """The utility lost by waiting one more step: negative where waiting pays."""
        return np.append(self.utility[:-1] - self.utility[1:], np.nan)

    @property
    def waiting_gain(self) -> float:
        """What the best step gains over step 1."""
        return self.objective - float(self.utility[0])

    @property
    def spread_gain(self) -> float | None:
        """What the best plan over time gains over the best single step."""
        if self.spread.objective is None:
            return None
        gain = self.spread.objective - self.objective
        return 0.0 if gain <= _TIE * abs(self.objective) else gain

    @property
    def eligibility_bound(self) -> Floats:
        """u* · Uᵗ, a lower bound on `utility`. NaN for a utility that it need not bound."""
        if self.one_time is None:
            return self.eligible.reached
        problem, rule = self.problem, self.one_time.eligibility
        worth = problem.efficacy * problem.discount ** (self.steps - 1.0)
        each = rule.threshold if problem.utility in (Prevention(), rule) else np.nan
        return np.asarray(each * worth * self.eligible.reached)

    @property
    def first_broad_step(self) -> int | None:
        """t*, the first step at which targeting is broad by Definition 4.2, if there is one."""
        return self.eligible.first_broad_step

    @property
    def threshold(self) -> float | None:
        """u*, the least utility that makes a person eligible."""
        return None if self.one_time is None else self.one_time.eligibility.threshold

    @property
    def succeeded(self) -> bool:
        found = self.best_step is not None and not self.unsolved
        return found and accuracy_note(self.error) is None and self.spread.succeeded

    @property
    def title(self) -> str:
        return f"One-time allocation: {self.problem.summary}"

    def facts(self) -> Mapping[str, object]:
        problem = self.problem
        facts = {
            "best step": self.best_step or "none: the constraints rule out every single step",
            "objective": self.objective,
            "waiting gains": _gain(self.waiting_gain, self.utility[0], "step 1"),
            "spreading gains": _gain(self.spread_gain, self.objective, "the best step"),
            "honouring": ", ".join(beyond_the_paper(problem)) or None,
        }
        if self.one_time:
            facts["eligible from"] = f"utility u* = {self.threshold:.7g}"
            facts["first broad step"] = self.first_broad_step or "none"
        return {
            **facts,
            "note": "the budget covers everyone" if problem.covers_everyone else None,
            "inaccurate": accuracy_note(self.error),
            "not solved at steps": ", ".join(map(str, self.unsolved)) or None,
            "plan over time": None if self.spread.succeeded else self.spread.message,
        }

    def tables(self) -> Mapping[str, Columns]:
        columns, shown = self.columns(), {"By step": "step active utility cost_of_waiting"}
        if self.one_time:
            shown["By step"] += " gini"
            shown["Eligibility (cutoff cᵗ, warning rate b̃ᵗ, eligible people reached Uᵗ)"] = (
                "step cutoff warning_rate eligible_reached eligibility_bound broad"
            )
        return {key: {name: columns[name] for name in shown[key].split()} for key in shown}

    def columns(self) -> Columns:
        eligible = self.eligible
        return {
            "step": self.steps,
            "active": eligible.active,
            "utility": self.utility,
            "cost_of_waiting": self.cost_of_waiting,
            "gini": self.gini,
            "risk_gini": self.risk_gini,
            "cutoff": eligible.cutoff,
            "eligible_share": eligible.share,
            "warning_rate": eligible.warning_rate,
            "eligible_reached": eligible.reached,
            "eligibility_bound": self.eligibility_bound,
            "broad": eligible.broad,
        }

    def fields(self) -> Mapping[str, object]:
        names = ("best_step", "objective", "waiting_gain", "spread_gain", "first_broad_step")
        return {
            **{name: getattr(self, name) for name in names},
            "spread_objective": self.spread.objective,
            "prior_step": self.problem.prior_step,
            "threshold": self.threshold,
            "error": self.error,
            "unsolved": self.unsolved,
            **self.columns(),
        }


def timing(
    problem: OneTimeAllocation | OverTimeAllocation, threshold: float | None = None
) -> Timing:
    """Find the best single step at which to spend the whole budget.

    Args:
        problem: Any over-time problem. Whatever goes beyond the paper's case is honoured too, but
            leaves section 4.1's figures empty.
        threshold: Section 4.1's u*, in place of the problem's own.

    Returns:
        A `Timing`, with the utility of acting at each step.

    Example:
        >>> from forestall.models import BetaPrior
        >>> once = OneTimeAllocation(prior=BetaPrior(1, 8), horizon=20, budget=0.002, prior_step=1)
        >>> timing(once).best_step
        3
    """
    with threadpool_limits(1):  # on small products, threads only wait for each other
        if isinstance(problem, OverTimeAllocation) and threshold is None:
            beyond = beyond_the_paper(problem)
            if beyond and "progress" not in beyond:
                return _by_solving(problem)
        return _as_in_section_4(OneTimeAllocation.of(problem, threshold))


def _as_in_section_4(problem: OneTimeAllocation) -> Timing:
    utility = np.array([_utility(problem, step) for step in range(1, problem.horizon + 1)])
    eligible = EligibleShares.of(problem)
    people = survivors(problem.prior, problem.signal, problem.horizon, problem.prior_step)
    return Timing(
        problem=problem.over_time,
        one_time=problem,
        utility=frozen(utility),
        eligible=eligible,
        gini=frozen(people.gini(people.chance)),
        risk_gini=frozen(people.gini(people.points.p)),
        spread=solve_with(problem.over_time, "auto", Settings()),
        error=max(eligible.error, people.error),
    )


def _by_solving(problem: OverTimeAllocation) -> Timing:
    """For each step, the whole problem with nothing to spend at the others."""
    single, lattice = SingleSteps(problem), problem.lattice

    def acting_at(step: int) -> tuple[Status, float | None]:
        plan = single.solve(step)
        return plan.status, plan.objective if plan.status == Status.OPTIMAL else None

    steps = range(1, problem.horizon + 1)
    statuses, values = zip(*run_jobs(acting_at, steps, workers=1, label="steps"), strict=True)
    utility, settled = np.array(values, float), (Status.OPTIMAL, Status.INFEASIBLE)
    active = lattice.by_cell(lattice.untreated) @ problem.decision.weights.repeat(lattice.groups)
    blank = frozen(utility * np.nan)
    return Timing(
        problem=problem,
        one_time=None,
        utility=frozen(utility),
        eligible=EligibleShares(
            frozen(active), blank, blank, blank, blank, broad=blank > 0, error=0.0
        ),
        gini=blank,
        risk_gini=blank,
        spread=solve_with(problem, "auto", Settings()),
        error=lattice.error,
        unsolved=tuple(step for step in steps if statuses[step - 1] not in settled),
    )


def _utility(problem: OneTimeAllocation, step: int) -> float:
    """Treat from the head of the queue, and stop where the budget ends or the total peaks."""
    lattice = problem.over_time.lattice
    states = np.r_[lattice.layer(step)][::-1]
    if not problem.ranked:
        states = states[np.argsort(-lattice.gain[states], kind="stable")]
    queue = lattice.mass[states]
    treated = queue * fill(queue, problem.places[step - 1])
    return float((treated * lattice.gain[states]).cumsum().max(initial=0.0))


def _gain(gain: float | None, base: float, over: str) -> str | None:
    if gain is None or np.isnan(gain):
        return None
    return f"{gain:,.7g}" + (f" ({gain / base:.2%} over {over})" if gain and base > 0 else "")
