import numpy as np
import pytest

from forestall.instances.tables import read_table, write_table

PEOPLE = "id,note,probability\n007,=1+1,0.90\n008,b,0.6\n009,c,0.5\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text(PEOPLE)


def test_assign_keeps_the_input_as_typed_and_replays(cli, tmp_path):
    first = cli("assign", "people.csv", "--out", "a.csv", "--json").json
    cli("assign", "people.csv", "--out", "b.csv", "--seed", first["seed"])
    text = (tmp_path / "a.csv").read_text()
    assert first["treated"] == 2
    assert text.startswith("id,note,probability,treated,lottery\n007,'=1+1,0.90,")
    assert text == (tmp_path / "b.csv").read_text()


def test_assign_replaces_no_draw_unasked_and_never_its_input(cli, tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    assert "--force" in cli("assign", "people.csv", "--out", "a.csv").err
    assert (tmp_path / "a.csv").read_text() == "earlier"
    assert cli("assign", "people.csv", "--out", "a.csv", "--force").status == 0
    assert cli("assign", "people.csv", "--out", "people.csv", "--force").status == 2
    assert (tmp_path / "people.csv").read_text() == PEOPLE


def test_assign_draws_nothing_from_an_infeasible_or_over_time_instance(cli, tmp_path):
    (tmp_path / "x.toml").write_text(
        'problem = "learning-targeting"\ndata = "people.csv"\nutility = "probability"\n'
        "budget = 0.4\nutility_share = 1.0\n"
    )
    outcome = cli("assign", "x.toml", "--out", "a.csv", "--json")
    assert (outcome.status, outcome.json["status"]) == (1, "infeasible")
    assert cli("assign", "dropout", "--out", "a.csv").status == 2
    assert not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_estimate_learns_the_lottery_from_the_file(cli, ending):
    draw = f"draw.{ending}"
    lottery = ("--strata", "region", "--order", "risk")
    assert cli("assign", "outreach", "--out", draw, "--seed", 1, *lottery).status == 0
    table = read_table(draw)
    noise = np.random.default_rng(0).normal(0, 0.1, len(table))
    y = 5 * table.numbers("risk") - table.numbers("treated") + noise
    write_table({"id": table.texts("id"), "y": y}, "later.csv")
    command = ("estimate", draw, "--outcome", "y", "--outcomes", "later.csv", "--json")
    found = cli(*command, "--estimator", "hajek").json
    blind = cli(*command, "--estimator", "hajek", "--lottery", "independent").json
    assert found["lottery"] == "hard-budget, within region, ordered by risk"
    assert found["standard_error"] < blind["standard_error"] / 2
    assert cli(*command).json["effect"] == pytest.approx(-1, abs=0.03)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_no_other_command_writes_over_a_draw(cli, tmp_path, ending):
    draw = tmp_path / f"draw.{ending}"
    cli("assign", "people.csv", "--out", draw)
    before = draw.read_bytes()
    for command in ("solve", "frontier"):
        assert "holds a lottery's draw" in cli(command, "outreach", "--out", draw).err
    assert draw.read_bytes() == before
    write_table(read_table(draw).with_columns({"outcome": [1, 0, 1]}), draw)
    assert "outcome" in read_table(draw)
