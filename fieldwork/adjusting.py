"""A problem adjusted to the cohort in hand, where that cohort is unlike the model's.

When far more people are warned than the model expects, the warnings have usually changed their
meaning, as after a harder assignment. Taken at face value, they promise too much and spend the
budget too soon. So the model is moved most of the way toward the signs that are seen, and keeps
about the failures that it expected.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.arrays import Floats, Ints
from ..models.over_time.constraints import BenefitParity
from ..models.over_time.group import Group
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.rates import Rates
from ..models.over_time.scored import ScoreModel
from . import scoring
from .locating import group_numbers, place_rows
from .panel import Panel

_UNLIKE = 0.5  # a gap in log-odds: 15% against 22.5%
# A score allows for the cohort's mean marks already. In backtests, smaller gaps than this were real
# differences in risk, and closing them lost reach. It is 15% against 38%.
_FAR_APART = 1.25
_SURE = 3.0  # standard errors that the gap must also pass
_STRENGTH = 0.75  # the share of the gap that is closed
_HIGH_RISK = 0.15  # about this share of the model's people are said to be at high risk
_SLIGHT = 0.2  # a gap in scores that changes no plan
_MOST_NAMED = 3  # groups, and columns, in the warning
_FEWEST_FOR_MISFITS = 20  # people

Finding = tuple[str, dict[str, Any]] | None  # what was seen, and the group's fields to change


@dataclass(frozen=True, eq=False)
class Adjusted:
    """A problem with the same states as the one given, and what was unlike, in words, or None."""

    problem: OverTimeAllocation
    warning: str | None


def adjust(problem: OverTimeAllocation, panel: Panel, step: int) -> Adjusted:
    """Compare the cohort with the model's, and adjust the groups that are clearly unlike it.

    A prior and rates are compared by the share of signals so far that are warnings. Other models
    are compared by the share at high risk at this step, and a score also by its warnings and its
    columns' values. A chain or a population of your own gets the warning, and is never changed.

    Args:
        problem: The instance.
        panel: The records. No row after `step` is read, and no outcome.
        step: The step to decide.
    """
    if problem.scenarios:  # which allow for several kinds of cohort already
        return Adjusted(problem, None)
    numbers = group_numbers(problem, panel)[panel.person]
    so_far = np.flatnonzero(panel.step <= np.minimum(step, problem.lattice.last_steps[numbers] - 1))
    now = so_far[panel.step[so_far] == step]
    states = place_rows(problem, panel, now, panel.step[now])[0]
    changes, sentences = {}, []
    for number in np.unique(numbers[now]).tolist():
        group, here = problem.all_groups[number], numbers[now] == number
        if group.prior or group.rates:
            found = _by_warnings(problem, group, panel, so_far[numbers[so_far] == number])
        else:
            found = _by_risk(problem, number, panel, now[here], states[here])
        if found:
            seen, changes[number] = found
            sentences.append(f"in group {group.name!r}, {seen}" if problem.groups else seen)
    if len(sentences) > _MOST_NAMED:
        sentences[_MOST_NAMED:] = [f"and likewise in {len(sentences) - _MOST_NAMED} more groups"]
    model = problem.all_groups[0].population
    if isinstance(model, ScoreModel) and len(now) >= _FEWEST_FOR_MISFITS:
        sentences += scoring.misfits(model, panel, so_far)[:_MOST_NAMED]

    if not sentences:
        return Adjusted(problem, None)
    warning = f"This cohort is unlike the model's: {'; '.join(sentences)}."
    # Treatments already given would be valued afresh, and could break a parity that they kept.
    is_fixed = any(isinstance(r, BenefitParity) and r.penalty is None for r in problem.rules)
    if is_fixed or not any(changes.values()):
        return Adjusted(problem, f"{warning} The model's promises may not hold.")
    warning += (
        " The plan takes most of that for a change in the records, and not in the risk. Check how"
        " they were made, and fit again when you can."
    )
    if not problem.groups:
        return Adjusted(replace(problem, **changes[0]), warning)
    groups = [replace(group, **changes.get(at, {})) for at, group in enumerate(problem.groups)]
    return Adjusted(replace(problem, groups=groups), warning)


def _by_warnings(problem: OverTimeAllocation, group: Group, panel: Panel, rows: Ints) -> Finding:
    """Compare a prior or rates with the warnings in these rows, which are all those so far."""
    rows = rows[panel.signal_seen[rows]]
    if not len(rows):
        return None
    weights = np.bincount(panel.step[rows] - 1) / len(rows)

    def expected(changes: dict[str, Any]) -> float:
        return float(weights @ _by_step(problem, replace(group, **changes), len(weights))[0])

    usual, seen = expected({}), float(panel.signal[rows].mean())
    people = int(np.count_nonzero(np.bincount(panel.person[rows])))
    if not _clearly_unlike(seen, usual, people):
        return None
    words = f"{seen:.0%} of signals so far are warnings, where {usual:.0%} were expected"
    if group.signal and group.signal.function:
        return words, {}

    def shifted(shift: float) -> dict[str, Any]:
        if group.rates:
            return {"rates": _with_more_warnings(group.rates, shift)}
        assert group.signal is not None
        exponent = float(np.clip(group.signal.exponent * np.exp(shift), 1e-6, 1e6))
        # Extra warnings may be false alarms or a lower bar, so half are put down to each.
        noise = min(group.signal.noise + max(seen - usual, 0) * _STRENGTH / 2, 0.45)
        return {"signal": replace(group.signal, exponent=exponent, noise=noise)}

    target = _logit(usual) + _STRENGTH * (_logit(seen) - _logit(usual))
    changes = shifted(_root(lambda shift: _logit(expected(shifted(shift))) - target))
    if group.rates:
        changes["rates"] = _with_no_more_failures(problem, group, changes["rates"])
    return words, changes


def _by_risk(
    problem: OverTimeAllocation, number: int, panel: Panel, rows: Ints, states: Ints
) -> Finding:
    """Compare the share in a group's riskiest states with the model's, from one step's rows."""
    lattice, step = problem.lattice, int(panel.step[rows[0]])
    model, layer = problem.all_groups[number].population, lattice.layer(step)
    own = layer.start + np.flatnonzero(lattice.part[layer] == number)
    if not isinstance(model, ScoreModel):  # whose bands are in order already
        own = own[np.argsort(lattice.expected_total(lattice.failure)[own], kind="stable")]
    if len(own) < 2 or not lattice.mass[own].any():
        return None
    shares_above = 1 - lattice.mass[own].cumsum()[:-1] / lattice.mass[own].sum()
    cut = int(np.abs(shares_above - _HIGH_RISK).argmin())
    usual, seen = float(np.clip(shares_above[cut], 0, 1)), np.isin(states, own[cut + 1 :]).mean()
    unlike = _clearly_unlike(seen, usual, len(rows))
    words = f"{seen:.0%} are at high risk at this step, where {usual:.0%} were expected"
    if not isinstance(model, ScoreModel):
        return (words, {}) if unlike else None

    scores = scoring.log_odds(model, panel, rows, panel.step[rows])
    gap = model.cuts[step - 1][cut] - np.quantile(scores, 1 - usual)
    if abs(gap) < _SLIGHT:  # many share one score, just to one side of the cut
        unlike = False
    if unlike and abs(_logit(seen) - _logit(usual)) > _FAR_APART:
        baseline = np.add(model.baseline, _STRENGTH * gap).tolist()
        return words, {"population": replace(model, baseline=baseline)}

    signals = panel.signal[rows[panel.signal_seen[rows]]]
    rate = model.warning_rates[step - 1] if model.warning_rates else None
    if rate and len(signals) and _clearly_unlike(signals.mean(), rate, len(signals)):
        return f"{signals.mean():.0%} are warned at this step, where {rate:.0%} were expected", {}
    return (words, {}) if unlike else None


def _clearly_unlike(seen: float, usual: float, people: int) -> bool:
    """Whether two shares differ by much, and by more than chance would explain."""
    error = np.sqrt(usual * (1 - usual) / people)
    return bool(abs(_logit(seen) - _logit(usual)) > _UNLIKE and abs(seen - usual) > _SURE * error)


def _by_step(problem: OverTimeAllocation, group: Group, steps: int) -> tuple[Floats, Floats]:
    """For one cohort of a group, the share who are warned at each step, and the share who fail."""
    fields = {"prior": group.prior, "rates": group.rates, "signal": group.signal}
    given: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    alone = OverTimeAllocation(horizon=steps + 1, budget=0, prior_step=problem.prior_step, **given)
    lattice = alone.lattice
    present = np.maximum(lattice.by_cell(lattice.mass)[:-1, 0], 1e-300)
    # A warning is a step up in the count, so the counts that arrive tell how many there were.
    carried = lattice.by_cell(lattice.mass * lattice.count @ lattice.transition)
    warnings = (lattice.by_cell(lattice.mass * lattice.count) - carried)[:-1, 0]
    return warnings / present, lattice.by_cell(lattice.mass * lattice.risk)[:-1, 0] / present


def _with_more_warnings(rates: Rates, shift: float) -> Rates:
    """The rates with the log-odds of every warning raised by `shift`."""

    def raised(chances: Any) -> Any:
        more = np.multiply(chances, np.exp(shift))
        return (more / (more + np.subtract(1, chances))).tolist()

    first, later = raised(rates.first_warning), list(map(raised, rates.warning))
    return replace(rates, first_warning=first, warning=later)


def _with_no_more_failures(problem: OverTimeAllocation, group: Group, rates: Rates) -> Rates:
    """New rates, with each step's failures scaled down to those that the group's own expect."""
    steps = len(rates.failure)
    usual = _by_step(problem, group, steps)[1]
    for _ in range(2):  # fewer failures at one step change who is there at the next
        now = _by_step(problem, replace(group, rates=rates), steps)[1]
        factors = np.minimum(usual / np.maximum(now, 1e-300), 1)
        pairs = zip(rates.failure, factors, strict=True)
        rates = replace(rates, failure=[np.multiply(own, by).tolist() for own, by in pairs])
    return rates


def _root(rising: Any) -> float:
    """The shift at which a rising function is 0, or the nearest that is within reason."""
    from scipy.optimize import brentq

    low, high = -8.0, 8.0
    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else float(brentq(rising, low, high, xtol=0.01))


def _logit(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return float(np.log(chance / (1 - chance)))
