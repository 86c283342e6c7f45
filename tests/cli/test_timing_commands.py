import csv
from dataclasses import replace

import pytest
from matplotlib.image import imread

from forestall.instances import load
from forestall.studies import timing

COMMANDS = ("timing", "ranking", "claims")


@pytest.fixture
def instance(tmp_path):
    def write(alpha, beta, **fields):
        lines = [f"{key} = {value}" for key, value in fields.items()]
        prior = f'prior = {{ kind = "beta", alpha = {alpha}, beta = {beta} }}'
        path = tmp_path / "instance.toml"
        path.write_text("\n".join(['problem = "over-time"', prior, *lines]))
        return path

    return write


def test_timing(cli, instance):
    found = cli("timing", instance(1, 8, horizon=20, budget=0.002, prior_step=1), "--json").json
    assert found["best_step"] == 3
    assert found["objective"] == pytest.approx(0.0019478197409231893, rel=1e-10)


def test_ranking(cli, instance):
    found = cli("ranking", instance(1, 1, horizon=2, budget=0.1), "--json").json
    assert found["ties_free"] == pytest.approx([0.08888888888888886, 0.10571428571428573])
    assert found["ties_half"] == pytest.approx([0.36666666666666664, 0.33571428571428574])


def test_a_counterexample_is_a_finding_and_no_failure(cli, instance, tmp_path):
    path = instance(0.028, 0.35, horizon=12, budget=0.01)
    run = cli("claims", path, "--json")
    assert (run.status, run.json["refuted"]) == (0, ["Proposition 4.3"])
    run = cli("claims", path, "--claim", "4.3", "--plot", tmp_path / "one.svg")
    assert "fails at steps 2-6" in run.out
    assert "counterexample" in (tmp_path / "one.svg").read_text()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("horizon", "prior_step"), [(1, 0), (6, 1)])
def test_table_plot_and_prior_step(cli, instance, tmp_path, command, horizon, prior_step):
    path = instance(1, 2, horizon=horizon, budget=0.1, prior_step=prior_step)
    run = cli(command, path, "--out", tmp_path / "t.csv", "--plot", tmp_path / "p.png")
    assert run.status == 0
    assert f"prior at step {prior_step}" in run.out
    assert cli(command, path, "--json").json["prior_step"] == prior_step
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == (6 if command == "claims" else horizon)
    assert imread(tmp_path / "p.png").std() > 0.05


def test_timing_under_a_cap_is_timing_with_the_cap_as_its_budget(cli, tmp_path):
    found = cli("timing", "weekly-cap", "--json", "--plot", tmp_path / "p.png").json
    plain = timing(replace(load("weekly-cap"), constraints=(), budget=30))
    assert found["utility"] == pytest.approx(plain.utility, rel=1e-8, abs=1e-9)
    assert (found["best_step"], found["threshold"]) == (plain.best_step, None)
    assert found["spread_objective"] == pytest.approx(693.8408040513738)


def test_claims_take_one_group_and_name_the_constraints_left_out(cli, instance):
    found = cli("claims", "districts", "--group", "south", "--json").json
    alone = cli("claims", instance(0.5, 20, horizon=12, budget=400, size=2000, cost=1.5), "--json")
    assert found == alone.json | {"group": "south", "unused": ["treatment-parity"]}


@pytest.mark.parametrize(
    ("words", "named"),
    [
        *(([command, "outreach"], "over-time instance") for command in COMMANDS),
        *(([command, "districts"], "'groups'") for command in ("ranking", "claims")),
        (["timing", "weekly-cap", "--threshold", "0.9"], "'step-cap'"),
        (["timing", "dropout", "--threshold", "50"], "threshold"),
        (["claims", "dropout", "--alpha", "nan"], "alpha"),
        (["claims", "dropout", "--claim", "9"], "unknown claim"),
    ],
)
def test_refusals(cli, words, named):
    run = cli(*words)
    assert run.status == 2
    assert named in run.err
