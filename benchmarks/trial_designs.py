"""Trials on which intervals tend to fail, for `intervals.py`.

A design draws and estimates one trial. For each figure it returns whether the interval covered the
truth, and the estimate's error. A test "covers" when it does not reject a true hypothesis at 5%.
"""

from functools import partial

import numpy as np
import pandas as pd

from forestall.fieldwork import Draw, assign, estimate
from forestall.models import InputError


def checked(found, truth):
    return found.interval[0] <= truth <= found.interval[1], found.effect - truth


def drawn(rng, people, **lottery):
    return assign(people, seed=int(rng.integers(2**48)), keep=True, **lottery).to_frame()


def thin_band(rng, share=0.3, chance=0.01, **options):
    """300 people. A band with a small chance has no effect, and the rest have an effect of 2."""
    in_band = np.arange(300) < share * 300
    trial = drawn(rng, {"probability": np.where(in_band, chance, 0.4)})
    trial["y"] = 2 * trial.treated * ~in_band + rng.normal(size=300)
    truth = 2 if "min_probability" in options else 2 * (1 - in_band.mean())
    return {"effect": checked(estimate(trial, "y", **options), truth)}


def five_rows_each(rng, **options):
    """100 people, each with five correlated rows."""
    treated, level = rng.permutation(100) % 2, rng.normal(size=100)
    ids = np.repeat(np.arange(100), 5)
    trial = {"id": ids, "treated": treated[ids], "y": (treated + level)[ids] + rng.normal(size=500)}
    return {"effect": checked(estimate(trial, "y", probability=0.5, **options), 1)}


def weekly(rng, carry=False, **lottery):
    """Twelve weeks of 12 arrivals at a chance of 0.3. The outcome drifts from week to week."""
    weeks = []
    for week in range(12):
        arrivals = {"id": 12 * week + np.arange(12), "probability": np.full(12, 0.3)}
        weeks.append(drawn(rng, arrivals, earlier=weeks if carry else None, **lottery))
    trial = pd.concat(weeks)
    week = trial.id // 12
    trial["y"] = week % 5 + trial.treated * (1 + week % 2) + rng.normal(size=144)
    return {"effect": checked(estimate(trial, "y"), 1.5)}


def controls_drawn_again(rng):
    first = drawn(rng, {"id": np.arange(200), "probability": np.full(200, 0.3)})
    trial = pd.concat([first, drawn(rng, first.loc[first.treated == 0, ["id", "probability"]])])
    trial["y"] = trial.treated + rng.normal(size=len(trial))
    return {"effect": checked(estimate(trial, "y"), 1)}


def targeted(rng, subgroup=False, **options):
    """600 people whose chance rises with their risk, drawn within sites and along the risk."""
    risk, site = rng.random(600), rng.integers(3, size=600)
    people = {"risk": risk, "site": site, "probability": 0.1 + 0.7 * risk}
    trial = drawn(rng, people, strata="site", order="risk")
    trial["y"] = 4 * risk + site + trial.treated * (1 + risk) + rng.normal(size=600)
    rows = rng.random(600) < (0.4 if subgroup else 1)
    return {"effect": checked(estimate(trial[rows], "y", **options), 1.5)}


def pairs_and_one(rng):
    pair = np.arange(101) // 2
    trial = drawn(rng, {"pair": pair, "probability": np.full(101, 0.5)}, strata="pair")
    trial["y"] = 3 * rng.normal(size=51)[pair] + trial.treated + rng.normal(size=101)
    return {"effect": checked(estimate(trial, "y"), 1)}


def merged_to_pupils(rng, **options):
    classes = drawn(rng, {"class": np.arange(20), "probability": np.full(20, 0.5)})
    classes["level"] = 0.5 * rng.normal(size=20)
    trial = classes.loc[classes.index.repeat(rng.integers(5, 61, 20))]
    trial = trial.assign(y=trial.level + trial.treated + rng.normal(size=len(trial)))
    return {"effect": checked(estimate(trial, "y", **options), 1)}


def wards_on_a_budget(rng):
    """24 wards of 8 to 39 people, and 233 places. Larger wards fare better, and gain more."""
    sizes = np.linspace(8, 39, 24).round().astype(int)
    ward = np.repeat(np.arange(24), sizes)
    people = {"ward": ward, "probability": np.full(len(ward), 233 / len(ward))}
    trial, gain = drawn(rng, people, cluster="ward", budget_people=233), sizes[ward] / 50
    trial["y"] = rng.normal(sizes / 50, 0.4)[ward] + rng.normal(gain * trial.treated)
    return {"effect": checked(estimate(trial, "y"), gain.mean())}


def twenty_clusters(
    rng, icc=0.2, skewed=False, chance=0.5, binary=False, nested=False, covariates=None, **lottery
):
    """20 clusters of 5 to 60 people or, if `skewed`, of lognormal sizes (σ = 0.8).

    About 70% take up the offer, and gain 1 by it. The subgroups have the same effect, and are two
    kinds of cluster if `nested`, or else three kinds of people in every cluster. A `chance` of
    None rises from 0.25 to 0.75 with the cluster's score.
    """
    sizes = np.ceil(rng.lognormal(3, 0.8, 20)).astype(int) if skewed else rng.integers(5, 61, 20)
    cluster, count = np.repeat(np.arange(20), sizes), sizes.sum()
    score = rng.random(20)[cluster]
    people = {
        "class": cluster,
        "pair": cluster // 2,
        "score": score,
        "age": rng.normal(size=count),
        "kind": cluster % 2 if nested else rng.integers(3, size=count),
        "probability": 0.25 + 0.5 * score if chance is None else np.full(count, chance),
    }
    trial = drawn(rng, people, cluster="class", **lottery)
    keen = rng.random(count) < rng.uniform(0.5, 0.9, 20)[cluster]
    trial["attended"] = trial.treated * keen
    noise = icc**0.5 * rng.normal(size=20)[cluster] + (1 - icc) ** 0.5 * rng.normal(size=count)
    if binary:  # those who attend never fail, and half of the rest do
        trial["y"], gain = (noise > 0) & (trial.attended == 0), -0.5
    else:
        trial["y"], gain = noise + 0.5 * (trial.age + score + keen) + trial.attended, 1
    found = estimate(trial, "y", take_up="attended", subgroups="kind", covariates=covariates)
    return {
        "offer": checked(found, 0.7 * gain),
        "take-up": checked(found.take_up, gain),
        "subgroup": checked(found.subgroups["0"], 0.7 * gain),
        "difference": checked(found.subgroups["1"].difference, 0),
        "test": (not found.subgroup_p_value < 0.05, np.nan),
    }


def small_subgroup(rng, size=24, rate=0.1, chance=0.5):
    """600 people, whose risk treatment halves. A withheld interval counts as a refusal."""
    treated = rng.random(600) < chance
    trial = {"treated": treated, "y": rng.random(600) < np.where(treated, rate / 2, rate)}
    trial["small"] = (np.arange(600) < size) * 1
    found = estimate(trial, "y", probability=chance, subgroups="small")
    if (small := found.subgroups["1"]).withheld:
        raise InputError(small.withheld)
    return {"subgroup": checked(small, -rate / 2), "test": (found.subgroup_p_value >= 0.05, np.nan)}


def twenty_places(rng, rate=0.2):
    """20 of 200 people are treated, which halves their risk."""
    treated = np.arange(200) < 20
    trial = {"treated": treated, "y": rng.random(200) < np.where(treated, rate / 2, rate)}
    return {"effect": checked(estimate(trial, "y", probability="equal"), -rate / 2)}


def rare_in_clusters(rng, icc=0.2, chance=0.5):
    """20 clusters of 5 to 60, whose risks average 0.1 and are skewed. Treatment halves them."""
    cluster = np.repeat(np.arange(20), rng.integers(5, 61, 20))
    treated, risk = cluster < 20 * chance, rng.beta(*np.multiply([0.1, 0.9], 1 / icc - 1), 20)
    y = rng.random(len(cluster)) < risk[cluster] * np.where(treated, 0.5, 1)
    trial = {"treated": treated, "y": y, "class": cluster}
    return {"effect": checked(estimate(trial, "y", probability=chance, cluster="class"), -0.05)}


def skewed_cost(rng, people=100, least=0.05, rise=2):
    """Chances run from `least` to 1 − `least`, and treatment halves a lognormal cost (σ = 1).

    The cost's logarithm has the slope `rise` in the need, so the dearest are seldom controls.
    """
    need = np.linspace(0.05, 0.95, people)
    trial = drawn(rng, {"probability": np.linspace(least, 1 - least, people)})
    trial["y"] = rng.lognormal(rise * need) * np.where(trial.treated, 0.5, 1)
    return {"effect": checked(estimate(trial, "y"), -0.5 * np.exp(rise * need + 0.5).mean())}


_INDEPENDENT = Draw(method="independent")

DESIGNS = {
    "band: 30% at 0.01": thin_band,
    "band: 30% at 0.01, Hájek": partial(thin_band, estimator="hajek"),
    "band: 30% at 0.01, left out": partial(thin_band, min_probability=0.05),
    "band: 30% at 0.03": partial(thin_band, chance=0.03),
    "band: 15% at 0.01": partial(thin_band, share=0.15),
    "band: 15% at 0.04": partial(thin_band, share=0.15, chance=0.04),
    "band: 5% at 0.01": partial(thin_band, share=0.05),
    "five rows each": five_rows_each,
    "five rows each, by id": partial(five_rows_each, cluster="id"),
    "controls drawn again": controls_drawn_again,
    "classes merged to pupils": merged_to_pupils,
    "classes merged to pupils, as independent": partial(merged_to_pupils, draw=_INDEPENDENT),
    "classes merged to pupils, by class": partial(merged_to_pupils, cluster="class"),
    "targeted, called equal": partial(targeted, probability="equal"),
    "targeted, a subgroup as independent": partial(targeted, subgroup=True, draw=_INDEPENDENT),
    "50 pairs and one person": pairs_and_one,
    "weekly": weekly,
    "weekly, carried over": partial(weekly, carry=True, budget=0.3),
    "24 wards on a budget": wards_on_a_budget,
    "few: 24 of 600, risk 0.1": small_subgroup,
    "few: 24 of 600, risk 0.2": partial(small_subgroup, rate=0.2),
    "few: 24 of 600, risk 0.5": partial(small_subgroup, rate=0.5),
    "few: 20 places, risk 0.2": twenty_places,
    "few: 20 places, risk 0.5": partial(twenty_places, rate=0.5),
    "few: rare in 20 clusters": rare_in_clusters,
    "few: rare in 20 clusters, 6 treated": partial(rare_in_clusters, icc=0.1, chance=0.3),
    "few: rare in 20 clusters, 6 controls": partial(rare_in_clusters, icc=0.1, chance=0.7),
    "skewed cost": skewed_cost,
    "skewed cost, unrelated to the chance": partial(skewed_cost, rise=0),
    "skewed cost, chances from 0.3 to 0.7": partial(skewed_cost, least=0.3),
    "skewed cost, 1,000 people": partial(skewed_cost, people=1000),
    "20 clusters": twenty_clusters,
    "20 clusters, ICC 0.02": partial(twenty_clusters, icc=0.02),
    "20 clusters, ICC 0.5": partial(twenty_clusters, icc=0.5),
    "20 clusters, skewed sizes": partial(twenty_clusters, skewed=True),
    "20 clusters, 6 treated": partial(twenty_clusters, chance=0.3),
    "20 clusters, targeted": partial(twenty_clusters, chance=None),
    "20 clusters, yes or no": partial(twenty_clusters, binary=True),
    "20 clusters, covariates": partial(twenty_clusters, covariates=["age", "score"]),
    "20 clusters, two kinds": partial(twenty_clusters, nested=True, strata="kind"),
    "20 clusters, in pairs": partial(twenty_clusters, strata="pair"),
    "20 clusters, hard budget": partial(twenty_clusters, budget=0.5),
}
