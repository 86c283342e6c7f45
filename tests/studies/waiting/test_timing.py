from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from forestall.models.one_time import OneTimeAllocation
from forestall.models.over_time.constraints import (
    Blackout,
    MaxRounds,
    MinBatch,
    StepCap,
    StepFloor,
    TreatmentParity,
)
from forestall.models.over_time.group import Group
from forestall.models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior
from forestall.models.over_time.rates import Rates
from forestall.models.over_time.signal import Signal
from forestall.models.over_time.utilities import Eligibility
from forestall.plots import plot
from forestall.solvers.solving import solve
from forestall.studies.waiting.timing import timing

REFERENCE = OneTimeAllocation(prior=BetaPrior(1, 8), horizon=20, budget=0.002, prior_step=1)


def test_reference_value():
    found = timing(REFERENCE)
    assert found.best_step == 3
    assert found.objective == pytest.approx(0.0019478197409231893, rel=1e-12)
    assert timing(REFERENCE.over_time).to_dict() == found.to_dict()
    assert found.cost_of_waiting[:2].max() < 0 < found.cost_of_waiting[2:-1].min()
    assert found.waiting_gain == pytest.approx(-found.cost_of_waiting[:2].sum())


@pytest.mark.parametrize("prior_step", [0, 1])
@pytest.mark.parametrize(("a", "b", "budget"), [(0.028, 0.35, 0.01), (1, 1, 0.05), (2, 5, 0.2)])
def test_eligibility_and_gini_against_closed_forms(a, b, budget, prior_step):
    problem = OneTimeAllocation(
        prior=BetaPrior(a, b), horizon=12, budget=budget, prior_step=prior_step
    )
    found = timing(problem, threshold=0.9)
    broad = []
    for t in range(1, 12):
        later, k, c = b + t - prior_step, np.arange(t + 1), 1 - 0.1 ** (1 / (12 - t))
        active = special.beta(a, later) / special.beta(a, b + 1 - prior_step)
        mass = active * stats.betabinom.pmf(k, t, a, later)
        covered = mass[::-1].cumsum()[::-1] <= budget
        rate = k[covered].min() / t if covered.any() else np.nan
        wanted = {
            "active": active,
            "cutoff": c,
            "warning_rate": rate,
            "eligible_share": stats.beta.sf(c, a, later),
            "eligible_reached": (mass * stats.beta.sf(c, a + k, later + t - k))[covered].sum(),
            "gini": 2 * special.beta(2 * a, 2 * later) / (a * special.beta(a, later) ** 2),
        }
        got = {name: found.columns()[name][t - 1] for name in wanted}
        assert got == pytest.approx(wanted, rel=1e-8, nan_ok=True)
        broad += [t] if c >= 0.5 and c - rate >= np.sqrt(c * (1 - c) / t) else []
    assert found.steps[found.eligible.broad].tolist() == broad
    assert found.first_broad_step == broad[0]
    assert (found.eligibility_bound <= found.utility).all()


def blend(rng, n):
    return np.where(rng.random(n) < 0.7, rng.beta(0.5, 9, n), rng.choice([0.2, 0.6], n))


@pytest.mark.parametrize("prior_step", [0, 1])
@pytest.mark.parametrize(
    ("prior", "draw"),
    [
        (BetaPrior(0.028, 0.35), lambda rng, n: rng.beta(0.028, 0.35, n)),
        (stats.uniform(0.1, 0.4), lambda rng, n: rng.uniform(0.1, 0.5, n)),
        (DiscretePrior([0, 0.3, 0.3, 1]), lambda rng, n: rng.choice([0, 0.3, 0.3, 1], n)),
        (MixturePrior([BetaPrior(0.5, 9), DiscretePrior([0.2, 0.6])], [7, 3]), blend),
    ],
)
def test_against_simulated_people(prior, draw, prior_step):
    given = {"prior": prior, "signal": Signal(0.1, 2), "prior_step": prior_step}
    found = timing(OneTimeAllocation(horizon=5, budget=0.08, **given))
    rng = np.random.default_rng(2)
    p = draw(rng, 300_000)
    p = p if prior_step else p[rng.random(len(p)) >= p]
    size, count = len(p), np.zeros(len(p))
    for at in range(5):
        chance = 0.1 + 0.8 * (1 - (1 - p) ** 2)
        count += rng.random(len(p)) < chance
        worth = 1 - (1 - p) ** (4 - at)
        treated = np.argsort(-count, kind="stable")[: round(0.08 * size)]
        assert found.utility[at] == pytest.approx(worth[treated].sum() / size, abs=1.2e-3)
        sure = count >= np.round(found.eligible.warning_rate[at] * (at + 1))
        reached = (sure & (worth >= 0.5)).sum() / size
        assert found.eligible.reached[at] == pytest.approx(reached, abs=2e-3)
        for gini, values in ((found.gini, chance), (found.risk_gini, p)):
            weights = np.linspace(-1, 1, len(p))
            assert gini[at] == pytest.approx(np.sort(values) @ weights / values.sum(), abs=6e-3)
        stays = rng.random(len(p)) >= p
        p, count = p[stays], count[stays]


def hump(step, p):
    return (1 - p) ** 3 * (1 - (1 - p) ** (5 - step)) - 0.05


@pytest.mark.parametrize(
    "change",
    [
        {"cost": [3, 2, 1, 1, 1], "discount": 0.9, "efficacy": 0.7, "size": 200, "budget": 20},
        {"utility": Eligibility(0.6), "signal": Signal(noise=0.2)},
        {"utility": hump, "budget": 0.6},
        {"utility": hump, "ranked": False},
        {"utility": lambda step, p: p - 0.3, "budget": 5},  # some of the budget is best unspent
    ],
)
def test_each_step_against_the_milp_with_the_others_blacked_out(change):
    problem = replace(OneTimeAllocation(prior=BetaPrior(1, 2), horizon=5, budget=0.1), **change)
    found = timing(problem)

    def best(*constraints):
        return solve(replace(problem.over_time, constraints=constraints), "milp").objective

    wanted = [best(Blackout({1, 2, 3, 4, 5} - {step})) for step in range(1, 6)]
    assert found.utility == pytest.approx(wanted, rel=1e-6, abs=1e-9)
    assert found.objective == pytest.approx(best(MaxRounds(1)), rel=1e-6)
    assert found.spread_gain == pytest.approx(best() - found.objective, abs=1e-6)
    assert not (found.eligibility_bound > found.utility + 1e-12).any()


RATES = Rates(
    0.3,
    [[[0.05, 0.2]] * (t + 1) for t in range(1, 5)],
    [[[0.1, 0.6]] * (t + 1) for t in range(1, 5)],
)
GROUPS = [Group("a", 1), Group("b", 2, BetaPrior(1, 4), cost=2)]


@pytest.mark.parametrize(
    "change",
    [
        {"groups": GROUPS},
        {"prior": None, "rates": RATES},
        {"groups": GROUPS, "objective": "max-min"},
        {"groups": GROUPS, "constraints": [TreatmentParity(0.001)]},
        {"constraints": [StepCap([0.001, 0.01, 0.05, 0], penalty=0.1)]},
        {"constraints": [MinBatch([0.5, 0.01, 0.01, 0.01])]},
    ],
)
def test_constraints_and_groups_are_honoured(change):
    problem = replace(REFERENCE.over_time, horizon=4, budget=0.1, size=None, **change)
    found = timing(problem)

    def best(constraint):
        return solve(replace(problem, constraints=[*problem.rules, constraint])).objective

    wanted = [best(Blackout({1, 2, 3, 4} - {step})) for step in range(1, 5)]
    assert found.utility == pytest.approx(wanted, rel=1e-6, abs=1e-9)
    assert found.objective == pytest.approx(best(MaxRounds(1)), rel=1e-6)
    assert found.succeeded and found.first_broad_step is None


@pytest.mark.parametrize(("floors", "best"), [([0, 0.001, 0], 2), (0.0001, None)])
def test_a_step_that_the_constraints_rule_out_is_not_the_best(floors, best):
    found = timing(replace(REFERENCE.over_time, horizon=3, constraints=[StepFloor(floors)]))
    assert (found.best_step, found.succeeded) == (best, best is not None)
    assert np.isnan(found.utility[[0, 2]]).all()
    assert found.to_dict()["waiting_gain"] is None and "nan" not in str(found)
    assert len(plot(found).axes) == 1


def test_a_risk_exactly_at_the_cutoff_is_eligible_and_one_half_is_broad_enough():
    given = {"prior": DiscretePrior([0.5]), "horizon": 3, "budget": 1, "threshold": 0.75}
    found = timing(OneTimeAllocation(**given))
    assert found.eligible.reached == pytest.approx([1, 0, 0])
    assert found.first_broad_step == 1


@pytest.mark.parametrize("change", [{"budget": 0}, {"horizon": 1}, {"prior": DiscretePrior([0])}])
def test_with_nothing_to_gain_the_first_step_is_best(change):
    found = timing(replace(REFERENCE, **change))
    assert (found.best_step, found.objective, found.spread_gain) == (1, 0, 0)
    assert found.succeeded


def test_nobody_left_has_no_gini_index():
    found = timing(replace(REFERENCE, prior=DiscretePrior([1]), horizon=2)).to_dict()
    assert (found["objective"], found["gini"]) == (pytest.approx(0.002), [0, None])
