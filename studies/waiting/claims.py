"""The timing paper's claims as checks: do the assumptions hold here, and does the conclusion?"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from ...base import fields
from ...base.arrays import Floats, Ints, frozen
from ...models.one_time import OneTimeAllocation
from ...models.over_time.functions import PROBE
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import TRUSTED_ERROR
from ...models.over_time.utilities import Utility
from .assumptions import falling_densities, risk_of, slopes
from .claims_report import Claim, Claims
from .eligibility import EligibleShares
from .normal import growth
from .ranking import chosen_group, ranked_people, risks

_DENSITY = "a non-increasing density of p̃ on [0, 1]"
_RARE = 1e-15  # counts that fewer of the active have are not compared


def claims(
    problem: OneTimeAllocation | OverTimeAllocation,
    threshold: float | None = None,
    alpha: float = 0.5,
    group: str | None = None,
) -> Claims:
    """Check each of the timing paper's claims at each step of one instance.

    - Proposition 3.1: if f⁻¹ is Lipschitz, the change in `ties_free` is at least the bound of
      Eq. (5).
    - Proposition 4.3: if p̃ has a non-increasing density and G̃ᵗ ≥ ⅓, then
      b̃ᵗ ≤ (9/8)(Nᵗ/B)(1 − G̃ᵗ)² + 1/t.
    - Lemma 4.4: if targeting is broad at some t*, p has a non-increasing density then, there is
      one cost and B ≤ N, then Eq. (12) holds from t* on.
    - Theorem 4.1: if also the slope of f is at most √(2π) G(1)/(1 − 2ε), then dUᵗ/dt ≤ 0 from
      t* on.
    - Proposition E.5: if the utility is non-decreasing in p, expected utility does not fall as the
      count rises.
    - Proposition E.6: if p̃ has a non-increasing density, then G̃ᵗ⁺¹ ≥ G̃ᵗ.

    A density must be non-increasing on all of [0, 1], which rules out point masses and p̃ under
    noise.

    Args:
        problem: One prior with the whole budget. Its constraints play no part.
        threshold: Section 4's u*. By default the problem's own, or else ½.
        alpha: Eq. (5)'s α, between 0 and 1. By default ½.
        group: The group to look at, if there are several.

    Returns:
        `Claims`, which can be indexed by number, as in `found["4.3"]`.

    Raises:
        Refusal: The problem is not the paper's. The message names what goes beyond it.
    """
    unused: tuple[str, ...] = ()
    if isinstance(problem, OverTimeAllocation):
        unused, alone = tuple(rule.title for rule in problem.rules), chosen_group(problem, group)
        blank: dict[str, Any] = {"size": None, "arrivals": None, "constraints": ()}
        problem = replace(problem, groups=[alone], objective="total", **blank)
    alpha = fields.number("alpha", alpha, above=0, below=1)
    with threadpool_limits(1):  # on small products, threads only wait for each other
        case = _Case(OneTimeAllocation.of(problem, threshold))
        found = {
            "3.1": _ranking_worsens(case, alpha),
            "4.3": _inequality_bounds_the_rate(case),
            "4.4": _growth_is_bounded(case),
            "4.1": _waiting_does_not_pay(case),
            "E.5": _gain_rises_with_count(case),
            "E.6": _inequality_grows(case),
        }
    return Claims(case.problem, alpha, found, case.error, group, unused)


class _Case:
    """What the claims share."""

    def __init__(self, problem: OneTimeAllocation) -> None:
        self.problem, self.steps = problem, np.arange(1, problem.horizon + 1)
        self.people = people = ranked_people(problem.over_time)
        self.eligible = EligibleShares.of(problem)
        self.gini = people.gini(people.chance)
        self.least_slope, self.most_slope = slopes(problem.signal)
        self.p_falls, self.chance_falls = (
            falls & people.continuous for falls in falling_densities(problem)
        )
        self.late = self.steps[(self.eligible.first_broad_step or problem.horizon) - 1 : -1]
        self.growth, errors = np.reshape([growth(problem, t) for t in self.late], (-1, 2)).T
        self.error = max(
            people.error, self.eligible.error, problem.over_time.lattice.error, *errors
        )

    def claim(self, name: str, statement: str, steps: Ints, **parts: Any) -> Claim:
        """The claim, at those of the steps where both of its sides are defined."""
        defined = ~np.isnan(parts["lower"] + parts["upper"])

        def kept(part: Any) -> Any:
            if isinstance(part, dict):
                return {key: kept(value) for key, value in part.items()}
            return frozen(part[defined]) if isinstance(part, np.ndarray) else part

        parts = kept({"steps": steps, "tolerance": TRUSTED_ERROR, "error": self.error, **parts})
        return Claim(name=name, statement=statement, prior_step=self.problem.prior_step, **parts)

    def claim_when_broad(self, name: str, statement: str, upper: Floats, **more: bool) -> Claim:
        """A bound on (1/Nᵗ) dUᵗ/dt from t* on, under Lemma 4.4's assumptions and any more."""
        eligible, late = self.eligible, self.late - 1
        active = np.where(eligible.active > 0, eligible.active, np.nan)
        assumptions = {
            "broad targeting at some step t*": bool(len(late)),
            "a non-increasing density of p at t*": bool(self.p_falls[late[:1]].any()),
            "one cost at every step": bool(np.ptp(self.problem.places) == 0),
            "a budget of at most size": bool(self.problem.places[0] <= self.problem.size),
            **more,
        }
        return self.claim(
            name,
            statement,
            self.late,
            assumptions=assumptions,
            lower=self.growth,
            upper=upper,
            tolerance=1e-5 * np.abs(self.growth) + 1e-10,
            details={"exact_change": np.diff(eligible.reached)[late] / active[late]},
        )


def _ranking_worsens(case: _Case, alpha: float) -> Claim:
    """Eq. (5), with the O(1/√t) term that its proof spells out."""
    people, steps = case.people, case.steps[:-1]
    change, _, normal_change = np.diff(risks(people)[:, 0], axis=0).T
    survival = np.maximum(people.mean(np.exp(people.points.log_q))[:-1], 1e-50)
    # With r = √ln(1/α) the bound is loss / r − slip − r / √(4π), which falls as r grows.
    loss = np.sqrt(steps / 2) * people.variance(people.points.p)[:-1] / survival**2
    slope = case.least_slope * (1 - 2 * case.problem.signal.noise)
    slip = 1 / (slope * survival) if slope else np.full(len(steps), np.inf)
    r, gain, rest = np.sqrt(-np.log(alpha)), 1 / np.sqrt(4 * np.pi), slip + change
    least_r = 2 * loss / (rest + np.sqrt(rest**2 + 4 * gain * loss))
    return case.claim(
        "Proposition 3.1",
        "the bound of Eq. (5) ≤ ΔRᵗ",
        steps,
        assumptions={
            "a Lipschitz inverse of f": slope > 0,
            "an α that leaves Eq. (4), which diverges, unchanged": None,
        },
        lower=loss / r - slip - gain * r,
        upper=change,
        details={"normal_change": normal_change, "largest_alpha": np.exp(-(least_r**2))},
    )


def _inequality_bounds_the_rate(case: _Case) -> Claim:
    problem, equality = case.problem, 1 - case.gini
    crowding = case.eligible.active / np.where(problem.places > 0, problem.places, np.nan)
    return case.claim(
        "Proposition 4.3",
        "b̃ᵗ ≤ (9/8)(Nᵗ/B)(1 − G̃ᵗ)² + 1/t",
        case.steps,
        assumptions={
            _DENSITY: case.chance_falls,
            "a Gini index of at least 1/3": case.gini >= 1 / 3 - 1e-10,
        },
        lower=case.eligible.warning_rate,
        upper=9 / 8 * crowding * equality**2 + 1 / case.steps,
        details={"gini": case.gini, "mended_bound": 3 / 4 * crowding * equality + 1 / case.steps},
    )


def _growth_is_bounded(case: _Case) -> Claim:
    """Eq. (12)."""
    problem, late = case.problem, case.late
    cutoff, rate = case.eligible.cutoff[late - 1], case.eligible.warning_rate[late - 1]
    chance, age = problem.signal.chance(cutoff[:1]), np.sqrt(late / late[:1])
    odds = chance / np.maximum(1 - chance, 1e-300)  # (c̃* / σ̃*)²
    gain = np.sqrt(odds / late) / 2 * np.exp(-(age**2) / 2) / np.sqrt(2 * np.pi)
    rise = -np.log1p(-cutoff) * (1 - cutoff) / (problem.horizon - late)  # dcᵗ/dt
    loss = ndtr(age) * ((cutoff - risk_of(problem.signal, rate)) / 2 + rise)
    upper = case.eligible.share[late - 1] * (gain - loss)
    return case.claim_when_broad("Lemma 4.4", "(1/Nᵗ) dUᵗ/dt ≤ the bound of Eq. (12)", upper)


def _waiting_does_not_pay(case: _Case) -> Claim:
    limit = np.sqrt(2 * np.pi) * ndtr(1) / (1 - 2 * case.problem.signal.noise)
    gentle = {f"a slope of f of at most {limit:.4g}": bool(case.most_slope <= limit)}
    zero = np.zeros(len(case.late))
    return case.claim_when_broad("Theorem 4.1", "(1/Nᵗ) dUᵗ/dt ≤ 0 from t* on", zero, **gentle)


def _gain_rises_with_count(case: _Case) -> Claim:
    problem, lattice = case.problem, case.problem.over_time.lattice
    assert isinstance(problem.utility, Utility)
    rising, least_rise, size = [], [], []
    for step, active in zip(case.steps.tolist(), case.eligible.active, strict=True):
        value, layer = problem.utility.value(step, PROBE, problem.horizon), lattice.layer(step)
        gain = lattice.gain[layer][lattice.mass[layer] > _RARE * active]
        rising.append(np.diff(value).min() >= -1e-12 * np.abs(value).max())
        least_rise.append(np.diff(gain).min() if len(gain) > 1 else np.nan)
        size.append(np.abs(gain).max(initial=0))
    return case.claim(
        "Proposition E.5",
        "0 ≤ the least rise in expected utility from one count to the next",
        case.steps,
        assumptions={"a utility that is non-decreasing in p": np.array(rising)},
        lower=np.zeros(problem.horizon),
        upper=np.array(least_rise),
        tolerance=TRUSTED_ERROR * np.array(size),
    )


def _inequality_grows(case: _Case) -> Claim:
    return case.claim(
        "Proposition E.6",
        "G̃ᵗ ≤ G̃ᵗ⁺¹",
        case.steps[:-1],
        assumptions={_DENSITY: case.chance_falls[:-1]},
        lower=case.gini[:-1],
        upper=case.gini[1:],
    )
