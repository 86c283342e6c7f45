from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

from forestall.base.errors import InputError
from forestall.fieldwork.fitting.fit import fit
from forestall.fieldwork.fitting.shrinking import shrunk
from forestall.fieldwork.panel import Panel
from forestall.instances.synthetic_panel import synthetic_panel
from forestall.models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior
from forestall.models.over_time.signal import Signal
from forestall.solvers.solving import solve

MODELS = ("beta", "mixture", "nonparametric", "rates")


def frame(*arguments, **options):
    return pd.DataFrame(dict(synthetic_panel(*arguments, **options).columns))


def endings(records):
    """How many people had each (steps, warnings, failed)."""
    people = records.groupby("id").agg({"step": "max", "signal": "sum", "failed": "max"})
    return Counter(people.itertuples(index=False, name=None))


def chance(p, exponent, noise, steps, warnings, failed):
    warning = noise + (1 - 2 * noise) * (1 - (1 - p) ** exponent)
    signals = warning**warnings * (1 - warning) ** (steps - warnings)
    return signals * (1 - p) ** (steps - failed) * p**failed


def walk(size, failure, warning, seed=0):
    """Records whose chances are functions of the step and the latest signal."""
    random, parts = np.random.default_rng(seed), []
    ids, signal = np.arange(size), random.random(size) < 0.2
    for step in range(1, 5):
        failed = random.random(len(ids)) < failure(step, signal)
        parts.append(pd.DataFrame({"id": ids, "step": step, "signal": signal, "failed": failed}))
        ids, signal = ids[~failed], (random.random(len(ids)) < warning(signal))[~failed]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def drifting():
    return fit(frame(3000, relapse=0.3), bootstrap=0)


@pytest.fixture(scope="module")
def by_site():
    east = frame(6000, 5, prior=BetaPrior(1, 4), seed=1).assign(site="east")
    west = frame(2000, 3, prior=BetaPrior(1, 19), seed=2).assign(site="west")
    return fit(Panel.of(pd.concat([east, west]), group="site"), bootstrap=40)


@pytest.mark.parametrize(
    ("alpha", "beta", "exponent", "noise", "censoring"),
    [(0.5, 8, 6, 0.05, 0), (0.028, 0.35, 1, 0, 0), (2, 10, 0.5, 0.2, 0), (0.4, 30, 25, 0.1, 0.15)],
)
def test_a_beta_model_is_recovered(alpha, beta, exponent, noise, censoring):
    model = {"prior": BetaPrior(alpha, beta), "signal": Signal(noise, exponent)}
    fitted = fit(
        synthetic_panel(100_000, 8, **model, censoring=censoring),
        bootstrap=0,
        early_stops="censored",
    )
    problem = fitted.problem(budget=1)
    assert fitted.model == "beta"
    found = problem.prior.alpha, problem.prior.beta, problem.signal.exponent
    assert found == pytest.approx((alpha, beta, exponent), rel=0.08)
    assert problem.signal.noise == pytest.approx(noise, abs=0.005)


def test_blanks_gaps_and_late_entry_leave_the_estimates_as_they_were():
    records, random = frame(40_000, 6), np.random.default_rng(0)
    clean = fit(records, model="beta", bootstrap=0).groups[0].parameters
    late = records["id"] % 5 == 0
    records = records.assign(step=records["step"] + 2 * late).query("step <= 6")
    records["signal"] = records["signal"].mask(random.random(len(records)) < 0.25)
    inner = records.duplicated("id") & records.duplicated("id", keep="last")
    fitted = fit(records[~inner | (random.random(len(records)) > 0.2)], model="beta", bootstrap=0)
    assert fitted.groups[0].parameters == pytest.approx(clean, rel=0.05)
    assert fitted.problem(budget=1).arrivals[:3] == pytest.approx((0.8, 0, 0.2))


def test_a_mixture_is_recovered():
    truth = MixturePrior([BetaPrior(2, 100), BetaPrior(12, 48)], [0.7, 0.3])
    fitted = fit(synthetic_panel(100_000, 10, prior=truth), bootstrap=0)
    prior = fitted.problem(budget=1).prior
    parts = zip(prior.components, prior.weights, strict=True)
    found = sorted((part.alpha / (part.alpha + part.beta), weight) for part, weight in parts)
    assert fitted.model == "mixture"
    assert np.ravel(found) == pytest.approx([2 / 102, 0.7, 0.2, 0.3], rel=0.06)


def test_three_kinds_of_people_are_recovered_without_a_family():
    truth = DiscretePrior([0.002, 0.04, 0.2], [0.4, 0.35, 0.25])
    fitted = fit(synthetic_panel(50_000, 20, prior=truth, signal=Signal(0.02, 10)), bootstrap=0)
    prior = fitted.problem(budget=1).prior
    assert fitted.model == "nonparametric"
    shares = np.bincount(np.digitize(prior.risks, [0.015, 0.1]), prior.weights)
    assert shares == pytest.approx(truth.weights, abs=0.02)


def test_the_beta_fit_is_the_maximum_of_a_likelihood_written_out():
    records = frame(1500, 3, prior=BetaPrior(1.5, 6), censoring=0.2)
    counts = endings(records)

    def log_likelihood(alpha, beta, exponent, noise):
        def integral(ending):
            ends = {"weight": "alg", "wvar": (alpha - 1, beta - 1)}
            return integrate.quad(chance, 0, 1, (exponent, noise, *ending), **ends)[0]

        scale = special.beta(alpha, beta)
        return sum(n * np.log(integral(ending) / scale) for ending, n in counts.items())

    found = fit(records, model="beta", bootstrap=0, early_stops="censored").groups[0].priors["beta"]
    at = found.prior.alpha, found.prior.beta, found.signal.exponent, found.signal.noise
    assert found.log_likelihood == pytest.approx(log_likelihood(*at), abs=1e-6)
    limits = [(0.1, 20), (1, 50), (1, 20), (0, 0.4)]
    rival = optimize.minimize(lambda x: -log_likelihood(*x), [1.5, 6, 6, 0.05], bounds=limits)
    assert found.log_likelihood == pytest.approx(-rival.fun, abs=1e-3)


def test_no_risk_on_the_grid_would_improve_the_nonparametric_fit():
    records = frame(2000, relapse=0.3)
    found = fit(records, bootstrap=0).groups[0].priors["nonparametric"]
    signal, prior = (found.signal.exponent, found.signal.noise), found.prior
    slopes = sum(
        n
        * chance(found.family.risks, *signal, *ending)
        / (chance(np.array(prior.risks), *signal, *ending) @ prior.weights)
        for ending, n in endings(records).items()
    )
    assert slopes.max() / 2000 == pytest.approx(1, abs=1e-3)  # Lindsay's condition


def test_the_chances_that_are_scored_are_those_that_are_solved(drifting):
    group = drifting.groups[0]
    states = group.tally.states
    for model in MODELS:
        problem = drifting.problem(budget=1, model=model)
        same = problem.lattice.index(states.step, states.count, states.latest)
        assert problem.lattice.risk[same] == pytest.approx(group.chances(model).failure, rel=1e-7)


def test_held_out_scores_penalise_what_the_fit_has_seen(drifting):
    held_out = {row["model"]: row["held_out"] for row in drifting.to_dict()["models"]}
    for name, whole in drifting.groups[0].priors.items():
        assert 0 < whole.log_likelihood - held_out[name] < 20


def test_rates_are_chosen_and_recovered_where_the_latest_signal_matters():
    def failure(step, signal):  # the last step stands for all later time
        return np.where(signal, 0.15, 0.03) * (3 if step == 4 else 1)

    def warning(signal):
        return np.where(signal, 0.6, 0.15)

    fitted = fit(records := walk(60_000, failure, warning), bootstrap=0)
    problem = fitted.problem(budget=1)
    rates = problem.rates
    assert (fitted.model, problem.ranked, problem.horizon) == ("rates", False, 5)
    assert rates.first_warning == pytest.approx(0.2, abs=0.005)
    records["count"] = records.groupby("id")["signal"].cumsum()
    for (step, count, latest), people in (
        records.groupby(["step", "count", "signal"]).size().items()
    ):
        pairs = [(rates.failure, failure(step, latest)), (rates.warning, warning(latest))]
        for table, truth in pairs[: 1 if step == 4 else 2]:
            error = np.sqrt(truth * (1 - truth) / people)
            assert table[step - 1][count][int(latest)] == pytest.approx(truth, abs=3.5 * error)


def test_the_shrinkage_is_that_of_leaving_each_person_out():
    random = np.random.default_rng(0)
    trials, target = random.integers(0, 30, 40).astype(float), random.uniform(0.1, 0.5, 40)
    events = random.binomial(trials.astype(int), random.beta(8 * target, 8 - 8 * target)) * 1.0

    def left_out(strength):
        total = 0
        for yes, n, prior in zip(events, trials, target, strict=True):
            for own in np.arange(n) < yes:
                others = (yes - own + strength * prior) / (n - 1 + strength)
                total += np.log(others if own else 1 - others)
        return total

    best = max(2.0 ** np.arange(21), key=left_out)
    assert 2 < best < 32
    assert shrunk(events, trials, target) == pytest.approx(
        (events + best * target) / (trials + best)
    )


def test_the_bootstrap_interval_is_as_wide_as_the_spread_of_estimates():
    panels = [synthetic_panel(2000, 4, seed=seed) for seed in range(30)]
    spread = np.std(
        [fit(p, model="beta", bootstrap=0).groups[0].parameters["exponent"] for p in panels], ddof=1
    )
    low, high = fit(panels[0], model="beta").groups[0].intervals["exponent"]
    assert (high - low) / (2 * stats.norm.ppf(0.975)) == pytest.approx(spread, rel=0.3)


def test_observed_rates_and_censoring_match_pandas():
    records = frame(800, censoring=0.1)
    fitted = fit(records, bootstrap=40, early_stops="censored")
    found, by_step = fitted.to_frame(), records.groupby("step")
    assert found["people"].tolist() == by_step.size().tolist()
    assert found["failure_observed"].tolist() == pytest.approx(by_step["failed"].mean().tolist())
    assert found["signal_observed"].tolist() == pytest.approx(by_step["signal"].mean().tolist())
    assert found["signal_fitted"].between(found["signal_low"], found["signal_high"]).all()
    early = sum(n for (steps, _, failed), n in endings(records).items() if steps < 6 and not failed)
    assert fitted.facts()["censored early"] == early


def test_the_result_depends_on_the_seed_but_not_on_ids_or_the_order_of_rows():
    records = frame(500, relapse=0.3)
    other = records.assign(id=[f"s{-id}" for id in records["id"]]).sample(frac=1, random_state=0)
    first = fit(records, bootstrap=40).to_dict()
    assert fit(other, bootstrap=40).to_dict() == first
    assert fit(records, bootstrap=40, seed=1).to_dict()["parameters"] != first["parameters"]


def test_each_group_gets_its_own_model_and_size(by_site):
    east, west = by_site.problem(budget=10, size=400).groups
    assert [(g.name, g.size) for g in (east, west)] == [("east", 300), ("west", 100)]
    risks = [group.parameters["mean_risk"] for group in by_site.groups]
    assert risks == pytest.approx([0.2, 0.05], rel=0.12)
    assert by_site.to_frame().groupby("group")["step"].max().tolist() == [5, 3]
    only = by_site.problem(budget=10, size={"west": 50}, model="rates")
    assert [(g.name, g.size, len(g.rates.failure)) for g in only.groups] == [("west", 50, 3)]
    with pytest.raises(InputError, match="Did you mean 'west'"):
        by_site.problem(budget=10, size={"wset": 50})


@pytest.mark.parametrize("model", MODELS)
def test_treating_everyone_prevents_the_failures_that_were_seen(drifting, model):
    plan = solve(drifting.problem(budget=3000, size=3000, model=model))
    assert plan.status == "optimal"
    assert plan.objective == pytest.approx(drifting.facts()["failures"], rel=0.05)


def test_rates_follow_the_papers_model_past_the_last_step(drifting):
    rates, paper = (drifting.problem(budget=1, horizon=10, model=m) for m in ("rates", "prior"))
    assert rates.rates.failure[:6] == drifting.problem(budget=1).rates.failure
    assert rates.rates.failure[8][3] == pytest.approx(
        [paper.lattice.risk[paper.lattice.index(9, 3)]] * 2
    )


def test_other_fields_reach_the_problem(drifting):
    problem = drifting.problem(budget=0.1, size=1, efficacy=0.5, model="prior")
    assert (problem.size, problem.efficacy, problem.prior_step, problem.ranked) == (1, 0.5, 1, True)


@pytest.mark.parametrize("signal", ["0", "1", "failed", "1 - failed"])
@pytest.mark.parametrize(("size", "steps"), [(4, 1), (9, 4)])
def test_tiny_and_degenerate_panels_give_a_model_that_solves(signal, size, steps):
    records = frame(size, steps, prior=BetaPrior(3, 3)).eval(f"signal = {signal}")
    plan = solve(fit(records, bootstrap=40 if size == 4 else 0).problem(budget=1, ranked=False))
    assert plan.status == "optimal"
    assert 0 < plan.objective <= 1 + 1e-9


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda r: r.assign(failed=0), {}, "the panel has no failures"),
        (lambda r: r.assign(treated=1), {}, "has no failures left untreated"),
        (lambda r: r.drop(columns="signal"), {}, "unknown column 'signal'"),
        (lambda r: r.drop(columns="failed"), {}, "unknown column 'failed'"),
        (lambda r: Panel.of(r.assign(g=r["id"] == 1), group="g"), {}, "group 'True' has"),
        (lambda r: Panel.of(r.assign(g=r["id"]), group="g"), {}, "most for 6 steps is 200"),
        (lambda r: frame(2, 731, prior=DiscretePrior([0])), {}, "most that can be fitted is 730"),
        (lambda r: r, {"model": "betta"}, "Did you mean 'beta'"),
        (lambda r: r, {"bootstrap": 3}, "too few for an interval"),
    ],
)
def test_what_cannot_be_fitted_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        fit(change(frame(300)), **options)


def test_a_panel_that_pushes_beta_to_its_limit_is_still_fitted():
    fitted = fit(synthetic_panel(1500, 6, seed=216), bootstrap=0)
    assert solve(fitted.problem(budget=0.1)).status == "optimal"
