"""The over-time second model on its own, against values that were found in other ways."""

import ast
from pathlib import Path

import numpy as np
import pytest

from forestall.studies.differential import over_time
from forestall.studies.differential.over_time.model import SecondModel


def beta(alpha, beta):
    return {"kind": "beta", "alpha": alpha, "beta": beta}


CHAIN = {
    "chain": {
        "states": ["fine", "shaky", "crisis"],
        "start": [0.8, 0.17, 0.03],
        "failure": [0.005, 0.04, 0.25],
        "transition": [[0.9, 0.09, 0.01], [0.3, 0.55, 0.15], [0.05, 0.35, 0.6]],
    }
}
PRIOR = {"prior": beta(0.5, 6)}
ARRIVALS = {"arrivals": [0.5, 0.2, 0, 0.2, 0.1, 0, 0, 0]}
TREATMENTS = {
    "treatments": [
        {"name": "call", "cost": 1, "efficacy": 0.3},
        {"name": "tutor", "cost": 4, "efficacy": 0.9},
    ]
}
EVERYTHING = ARRIVALS | TREATMENTS | {"constraints": [{"kind": "step-cap", "limit": 0.08}]}


@pytest.mark.parametrize(
    ("instance", "optimum"),
    [
        ({"prior": beta(0.028, 0.35), "horizon": 5, "budget": 0.05}, 0.02137212805038341),
        (
            {"prior": beta(0.028, 0.35), "horizon": 5, "budget": 0.05, "prior_step": 1},
            0.04616214982706489,
        ),
        ({"prior": beta(1, 1), "horizon": 5, "budget": 0.6}, 0.44313725490196076),
        (
            {
                "prior": beta(2, 9),
                "horizon": 6,
                "budget": 0.1,
                "signal": {"noise": 0.1, "exponent": 3},
            },
            0.0627380070669197,
        ),
    ],
)
def test_the_papers_model(instance, optimum):
    assert SecondModel(instance).optimum() == pytest.approx(optimum, rel=1e-10)


@pytest.mark.parametrize(
    ("fields", "budget", "optimum"),
    [
        (CHAIN, 0.15, 0.07748932267),
        (CHAIN | ARRIVALS, 0.15, 0.0705534899),
        (CHAIN | TREATMENTS, 0.6, 0.07039562203),
        (CHAIN | EVERYTHING, 0.5, 0.05468010865),
        (PRIOR | ARRIVALS, 0.15, 0.07346508744),
        (PRIOR | TREATMENTS, 0.6, 0.07462243787),
        (PRIOR | EVERYTHING, 0.5, 0.051097933),
    ],
)
def test_chains_arrivals_and_treatments(fields, budget, optimum):
    instance = {"horizon": 8, "budget": budget, "ranked": False, **fields}
    assert SecondModel(instance).optimum() == pytest.approx(optimum, rel=1e-7)


@pytest.mark.parametrize(
    ("priors", "budget", "optimum"),
    [
        ([(0.5, 6), (0.2, 1), (2, 60)], 0.15, 0.9783976893),
        ([(0.028, 0.35), (0.3, 5)], 0.05, 0.9629592726),
    ],
)
def test_the_worst_share(priors, budget, optimum):
    scenarios = [{"name": str(prior), "prior": beta(*prior)} for prior in priors]
    instance = {"horizon": 8, "budget": budget, "ranked": False, "scenarios": scenarios}
    model = SecondModel(instance | {"objective": "worst-share"})
    assert model.optimum() == pytest.approx(optimum, rel=1e-7)


def test_a_plan_is_scored_by_hand():
    # Of a uniform cohort that has survived once, a third warn at step 1, and their risk is ½.
    instance = {"prior": beta(1, 1), "horizon": 2, "budget": 0.4}

    def score(count, *constraints):
        model = SecondModel(instance | {"constraints": constraints})
        return model.score(
            lambda own, _: np.array([[h.step == 1 and h.labels["count"] == count] for h in own])
        )

    assert (score(1).objective, score(1).broken) == (pytest.approx(1 / 6), ())
    assert score(0).broken == ("budget", "ranked")
    assert score(1, {"kind": "step-cap", "limit": 0.3333}).broken == ("step-cap",)
    soft = score(1, {"kind": "step-cap", "limit": 0.25, "penalty": 0.6})
    assert (soft.objective, soft.broken) == (pytest.approx(1 / 6 - 0.6 / 12), ())
    assert not score(1, {"kind": "setup-cost", "cost": 0.06}).broken
    assert "budget" in score(1, {"kind": "setup-cost", "cost": 0.07}).broken[0]


@pytest.mark.parametrize(
    "name",
    ["priors", "histories", "merged", "following", "linear", "flows", "constraints", "model"],
)
def test_it_takes_only_type_names_from_the_product(name):
    tree = ast.parse((Path(over_time.__file__).parent / f"{name}.py").read_text("utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    outside = {node.module for node in imports if node.level > 2 or "forestall" in node.module}
    assert outside <= {"base.arrays"}
