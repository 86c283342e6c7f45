"""Models as researchers write them, from the public names alone. untuned.py times them.

`CASES[name](seed)` draws one instance.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import restless
from scipy import sparse
from scipy.special import expit

from forestall.models import (
    BetaPrior,
    Chain,
    FundingRelease,
    Group,
    LearningTargeting,
    MinBatch,
    NativeRule,
    OverTimeAllocation,
    Ramp,
    RateParity,
    Rule,
    Scenario,
    SlopeLimit,
    StepCap,
    StepFloor,
    Treatment,
    TreatmentParity,
    WholeTreatments,
    implies,
)
from forestall.solvers import solve

CASES = {}

TEXT, CALL = Treatment("text", 1, 0.15), Treatment("call", 3, 0.35)
VISIT, TUTOR = Treatment("visit", 8, 0.6), Treatment("tutor", 20, 0.9)


def case(draw):
    """List a function from a random generator to a problem, under its name with hyphens."""
    CASES[draw.__name__.replace("_", "-")] = lambda seed: draw(np.random.default_rng(seed))
    return draw


# Populations


def rare_risk(random):
    alpha, beta = random.uniform(0.3, 0.9), random.uniform(20, 60)
    return BetaPrior(alpha, beta)


def risk_bands(random, bands, disorder=0.0):
    """A chain that drifts between bands. With `disorder`, a higher band may be the safer one."""
    height = np.linspace(0, 1, bands)
    log_risk = random.uniform(4.2, 4.8) * height + disorder * random.normal(size=bands)
    spread = np.clip(bands / 15, 0.7, 2.5)
    fall = np.arange(bands)[:, None] - np.arange(bands)
    drift = np.where(abs(fall) <= 2 * spread, np.exp(-((fall / spread - 0.1) ** 2) / 2), 0)
    start = np.exp(-random.uniform(3, 5) * height)
    return Chain(
        states=[f"s{band}" for band in range(bands)],
        start=start / start.sum(),
        failure=np.minimum(np.exp(log_risk) / 1000, 0.5),
        transition=sparse.csr_array(drift / drift.sum(axis=1, keepdims=True)),
    )


def seasonal_arrivals(random, horizon, at_first, each_step):
    wave = np.sin(2 * np.pi * np.arange(1, horizon) / 26)
    return [at_first, *random.poisson(each_step * (1 + wave / 2)).tolist()]


def cohort(random, horizon, **more):
    prior = rare_risk(random)
    return OverTimeAllocation(prior=prior, horizon=horizon, size=10_000, budget=1500, **more)


def doubted_cohort(random, scenarios, horizon):
    doubts = [Scenario(f"s{at}", rare_risk(random)) for at in range(scenarios)]
    return cohort(random, horizon, scenarios=doubts)


def sites(random, count, horizon, **more):
    """Cohorts of four kinds, with a budget for 15% of their people."""
    groups = []
    for at in range(count):
        size = int(random.integers(200, 1200))
        groups.append(Group(f"g{at}", size, rare_risk(random), labels={"kind": f"k{at % 4}"}))
    budget = round(0.15 * sum(group.size for group in groups))
    return OverTimeAllocation(groups=groups, horizon=horizon, budget=budget, **more)


def clinics(random, count, bands, horizon, budget_each, **more):
    """Chains that people keep joining, with so much budget for each person."""
    groups = []
    for at in range(count):
        chain = risk_bands(random, bands)
        arrivals = seasonal_arrivals(random, horizon, 400, 20)
        groups.append(Group(f"g{at}", chain=chain, arrivals=arrivals))
    budget = round(budget_each * sum(sum(group.arrivals) for group in groups))
    return OverTimeAllocation(groups=groups, horizon=horizon, budget=budget, **more)


def caseload_of(staff):
    def caseload(view):
        """A treatment takes half as much work again in the step after."""
        yield view.treated[0] <= staff
        yield view.treated[1:] + view.treated[:-1] / 2 <= staff

    return caseload


# Over time, linear


@case
def beds(random):
    def six_week_stays(view):
        is_staying = np.tri(view.horizon) - np.tri(view.horizon, k=-6)
        yield is_staying @ view.treated <= 200

    return cohort(random, 104, constraints=[six_week_stays])


@case
def site_caseload(random):
    def own_staff(view):
        for site, people in zip(view.groups, view.sizes, strict=True):
            yield from caseload_of(0.012 * people)(view.group(site))

    return sites(random, 20, 52, constraints=[own_staff])


@case
def failure_cap(random):
    problem = sites(random, 10, 52)
    lattice = problem.lattice
    first_failures = (lattice.mass * lattice.risk)[lattice.layer(1)].sum()
    cap = Rule(lambda view: view.failures <= 0.86 * first_failures, name="failures")
    return replace(problem, constraints=[cap])


@case
def equal_opportunity(random):
    def same_share_saved(view):
        kinds = view.by("kind")
        yield (kinds.benefit / kinds.baseline_failures).differences() <= 0.01

    problem = sites(random, 24, 52)
    return replace(problem, constraints=[same_share_saved, caseload_of(problem.budget / 15)])


@case
def gini(random):
    def welfare(view):
        per_person = view.by_group.benefit / view.sizes
        differences = per_person.differences()
        envy = view.variable("envy", len(differences), lower=0)
        yield envy >= differences
        return per_person.mean() - envy.sum() / len(per_person) ** 2

    return sites(random, 50, 26, objective=welfare)


@case
def ramp_funding(random):
    quarterly = FundingRelease([0 if step % 13 else 500 for step in range(52)])
    return OverTimeAllocation(
        arrivals=seasonal_arrivals(random, 52, 3000, 200),
        prior=rare_risk(random),
        horizon=52,
        budget=2000,
        constraints=[Ramp(up=5, down=5), quarterly],
    )


@case
def big_chain(random):
    caps = [StepCap(200, treatment="tutor"), StepCap(160, treatment="visit")]
    return OverTimeAllocation(
        chain=risk_bands(random, 300),
        arrivals=seasonal_arrivals(random, 52, 5000, 200),
        horizon=52,
        budget=20_000,
        treatments=[TEXT, CALL, VISIT, TUTOR],
        ranked=False,
        constraints=[*caps, caseload_of(150)],
    )


@case
def soft_rules(random):
    problem = sites(random, 20, 52)
    weekly = problem.budget / 52
    cap, floor = StepCap(2 * weekly).soft(0.05), StepFloor(weekly / 3).soft(0.1)
    return replace(problem, constraints=[cap, floor, TreatmentParity(0.03).soft(10)])


@case
def smooth_spending(random):
    def little_change(view):
        yield abs(view.spend.diff()).sum() <= 120

    return cohort(random, 78, constraints=[little_change])


@case
def cvar(random):
    def worst_quarter(view):
        quartile = view.variable("quartile")
        below = view.variable("below", len(view.scenarios), lower=0)
        yield below >= quartile - view.by_scenario.benefit
        return quartile - 4 * below.mean()

    return replace(doubted_cohort(random, 50, 26), objective=worst_quarter)


@case
def regret(random):
    problem = doubted_cohort(random, 12, 52)
    hindsight = [solve(problem.in_scenario(own.name)).objective for own in problem.scenarios]

    def least_regret(view):
        greatest = view.variable("regret")
        yield greatest >= hindsight - view.by_scenario.benefit
        return -greatest

    return replace(problem, objective=least_regret)


@case
def chain_scenarios(random):
    return OverTimeAllocation(
        scenarios=[Scenario(f"s{at}", chain=risk_bands(random, 30)) for at in range(5)],
        arrivals=seasonal_arrivals(random, 52, 3000, 100),
        horizon=52,
        budget=12_000,
        treatments=[VISIT, TUTOR],
        ranked=False,
        constraints=[Ramp(up=30, down=30), caseload_of(40)],
    )


# Restless bandits


@case
def restless_10x3(random):
    return restless.as_problem(*restless.random_types(10, 3, random))


@case
def restless_100x5(random):
    return restless.as_problem(*restless.random_types(100, 5, random))


@case
def restless_1000x2(random):
    return restless.as_problem(*restless.random_types(1000, 2, random))


# Over time, with integers


@case
def all_or_none(random):
    def no_lotteries(view):
        states, mass = view.by_state, view.lattice.mass
        is_treated = view.binary("chosen", len(mass))
        yield states.treated <= mass * is_treated
        yield states.left <= mass * (1 - is_treated)

    return cohort(random, 26, constraints=[no_lotteries])


@case
def monotone_thresholds(random):
    def rising_threshold(view):
        lattice, states = view.lattice, view.by_state
        step, count, mass = lattice.step, lattice.count, lattice.mass
        reached = view.binary("reached", lattice.size)
        yield states.treated <= mass * reached
        lower = np.flatnonzero(count < step)
        higher = lower + 1
        yield states.left[higher] <= mass[higher] * (1 - reached[lower])
        yield reached[lower] <= reached[higher]
        today = np.flatnonzero(step < view.horizon)
        tomorrow = lattice.index(step[today] + 1, count[today])
        yield reached[tomorrow] <= reached[today]

    staff = 110 + 70 * np.sin(2 * np.pi * np.arange(26) / 13)
    return cohort(random, 26, constraints=[rising_threshold, StepCap(staff.tolist())])


@case
def never_twice(random):
    def rest_after_a_round(view):
        is_held = view.binary("on", view.horizon)
        yield (view.spend <= view.budget * is_held).as_definition()
        yield is_held[1:] + is_held[:-1] <= 1

    return cohort(random, 52, constraints=[rest_after_a_round])


@case
def open_sites(random):
    problem = sites(random, 30, 26)
    rents = random.uniform(15, 45, 30)

    def a_dozen_sites(view):
        is_open = view.binary("open", len(view.groups))
        yield view.by_group.treated <= view.sizes * is_open
        yield is_open.sum() >= 12
        view.charge(rents @ is_open)

    return replace(problem, constraints=[a_dozen_sites, StepCap(problem.budget / 10)])


@case
def staffing(random):
    def whole_staff(view):
        staff = view.variable("staff", view.horizon, lower=0, upper=10, integer=True)
        yield view.treated <= 35 * staff
        view.charge(12 * staff.sum())

    return cohort(random, 26, constraints=[whole_staff])


@case
def chance(random):
    problem = doubted_cohort(random, 12, 20)
    lattices = (problem.in_scenario(own.name).lattice for own in problem.scenarios)
    first_failures = [(own.mass * own.risk)[own.layer(1)].sum() for own in lattices]
    limit = 0.85 * np.quantile(first_failures, 0.75)

    def mostly_safe(view):
        is_safe = view.binary("safe", view.scenarios)
        yield implies(is_safe, view.by("scenario", "step").failures <= limit)
        yield is_safe.mean() >= 0.7

    return replace(problem, constraints=[mostly_safe])


@case
def opening_dates(random):
    def open_for_good(view):
        """A clinic that opens stays open, at 4 a week for up to 30 people."""
        for clinic in view.groups:
            is_open = view.binary(f"on {clinic}", view.horizon)
            yield is_open.diff() >= 0
            yield view.group(clinic).treated <= 30 * is_open
            view.charge(4 * is_open.sum())

    return clinics(random, 4, 8, 20, 0.2, constraints=[open_for_good])


@case
def min_uptime(random):
    def four_weeks_at_least(view):
        """A clinic that opens stays open for four weeks, at 3 a week for up to 25 people."""
        for clinic in view.groups:
            is_open = view.binary(f"on {clinic}", view.horizon)
            yield view.group(clinic).treated <= 25 * is_open
            view.charge(3 * is_open.sum())
            for lag in range(1, 4):
                yield is_open[lag] >= is_open[0]
                yield is_open[lag + 1 :] >= is_open.diff()[:-lag]

    return clinics(random, 4, 10, 26, 0.2, constraints=[four_weeks_at_least])


@case
def min_batch(random):
    return clinics(random, 3, 20, 52, 0.2, constraints=[MinBatch(40), caseload_of(80)])


@case
def whole_capped(random):
    rules = [WholeTreatments(), StepCap(310), StepCap(100, treatment="tutor")]
    offers = [VISIT, TUTOR]
    return clinics(random, 6, 10, 26, 1.0, treatments=offers, ranked=False, constraints=rules)


@case
def ranked_chain(random):
    return OverTimeAllocation(
        chain=risk_bands(random, 30, disorder=0.5),
        arrivals=seasonal_arrivals(random, 26, 3000, 100),
        horizon=26,
        budget=900,
        ranked=True,
        constraints=[StepCap(90)],
    )


# Targeting


def applicants(random, people, site_count, **more):
    site = random.choice(site_count, people, p=random.dirichlet(np.full(site_count, 8)))
    log_odds = random.normal(-1.3, 0.4, site_count)[site] + random.normal(0, 1.1, people)
    table = {"risk": expit(log_odds), "site": site, "cost": random.lognormal(4.6, 0.3, people)}
    return LearningTargeting(data=table, utility="risk", budget=0.3, utility_share=0.8, **more)


@case
def many_groups(random):
    def cost_per_treatment(view):
        yield view.mean("cost", by="site") <= 102 * view.mean(by="site")

    rules = [RateParity("site", 0.05), cost_per_treatment]
    return applicants(random, 1_000_000, 150, constraints=rules)


@case
def slope_limit(random):
    return applicants(random, 30_000, 10, constraints=[SlopeLimit(2.0), RateParity("site", 0.4)])


@case
def worst_site(random):
    def greatest_variance(view):
        greatest = view.variable("worst")
        yield view.variance(by="site") <= greatest
        return greatest

    return applicants(random, 50_000, 40, objective=greatest_variance)


@case
def native_rule(random):
    @NativeRule
    def little_change(model):
        before = np.clip(1.1 * model.table.numbers("risk"), 0.05, 0.95)
        yield cp.norm1(model.p - before) / model.p.size <= 0.04

    return applicants(random, 20_000, 10, constraints=[little_change])


@case
def native_norm(random):
    @NativeRule
    def near_last_year(model):
        before = np.clip(1.1 * model.table.numbers("risk"), 0.05, 0.95)
        yield cp.sum_squares(model.p - before) / model.p.size <= 0.005

    return applicants(random, 10_000, 10, constraints=[near_last_year])


@case
def offices(random):
    def fifteen_offices(view):
        """A site with no office treats at most a tenth of its people."""
        has_office = view.binary("office", 20)
        yield view.mean(by="site") <= 0.1 + 0.9 * has_office
        yield has_office.sum() <= 15

    return applicants(random, 10_000, 20, constraints=[fifteen_offices])
