"""Files that release 0.1.0 wrote open whole, and give the results that it gave."""

import json
from pathlib import Path

import pytest

from forestall.instances import load, load_policy
from forestall.solvers import solve
from forestall.studies import verify

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    "name", ["fitted-score", "fitted-rates", "fitted-prior", "rates-in-groups", "rounds"]
)
def test_an_instance_gives_its_stored_result(name):
    then = json.loads((STORED / f"{name}.json").read_text("utf-8"))
    now = solve(load(STORED / f"{name}.toml")).to_dict()
    assert now.keys() >= then.keys()
    for key in "version", "status", "thresholds", "split_step", "labels":
        assert now[key] == then[key]
    for key in "objective", "spend", "fees":
        assert now[key] == pytest.approx(then[key], rel=1e-9, abs=1e-9)
    assert now["prices"]["budget"] == pytest.approx(then["prices"]["budget"], rel=1e-6)
    for state, stored in zip(now["states"], then["states"], strict=True):
        for name in "group", "state":
            assert state.pop(name, None) == stored.pop(name, None)
        assert state == pytest.approx(stored, rel=1e-7)


def test_a_policy_gives_the_probabilities_of_its_design():
    problem = load("outreach-fair")
    stored = load_policy(STORED / "policy.json").probabilities(problem.table)
    assert stored == pytest.approx(solve(problem).probabilities, abs=1e-6)


def test_a_certificate_verifies():
    assert verify(STORED / "certificate.json").succeeded
