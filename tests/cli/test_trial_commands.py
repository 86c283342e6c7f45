import numpy as np
import pytest

from forestall.fieldwork import assign
from forestall.tables.files import read_table, write_table

PEOPLE = "id,note,probability\n007,=1+1,0.90\n008,b,0.6\n009,c,0.5\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text(PEOPLE)


def test_assign_keeps_the_input_as_typed_and_replays(cli, tmp_path):
    first = cli("assign", "people.csv", "--out", "a.csv", "--keep-all", "--json").json
    cli("assign", "people.csv", "--out", "b.csv", "--keep-all", "--seed", first["seed"])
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


def test_the_list_holds_no_column_that_was_not_asked_for(cli, tmp_path):
    shown = cli("assign", "outreach", "--out", "a.csv", "--strata", "region")
    names = ("id", "risk", "region", "probability", "treated", "lottery")
    assert read_table("a.csv").names == names
    assert "age, cost, eligible" in shown.out
    cli("assign", "outreach", "--out", "b.csv", "--keep", "AGE")
    assert read_table("b.csv").names[:4] == ("id", "risk", "age", "probability")
    (tmp_path / "unnamed.csv").write_text(PEOPLE.replace("id,", "pupil,"))
    cli("assign", "unnamed.csv", "--out", "c.csv")
    assert read_table("c.csv").numbers("row").tolist() == [2, 3, 4]
    cli("assign", "unnamed.csv", "--out", "d.csv", "--id", "pupil")
    assert read_table("d.csv").names[:2] == ("pupil", "probability")
    (tmp_path / "named.csv").write_text(PEOPLE.replace("id,", "pupil_id,"))
    cli("assign", "named.csv", "--out", "e.csv")
    assert read_table("e.csv").names[:3] == ("row", "pupil_id", "probability")


def test_of_two_draws_at_once_one_is_refused(cli, tmp_path, monkeypatch):
    def draw_while_another_finishes(*args, **settings):
        (tmp_path / "a.csv").write_text("id,treated\n1,1\n")
        return assign(*args, **settings)

    monkeypatch.setattr("forestall.cli.commands.assign.assign", draw_while_another_finishes)
    assert cli("assign", "people.csv", "--out", "a.csv").status == 2
    assert (tmp_path / "a.csv").read_text() == "id,treated\n1,1\n"


def test_weekly_draws_carry_the_remainder_over(cli):
    counts, earlier = [], []
    for week in range(5):
        write_table({"id": range(12 * week, 12 * week + 12), "probability": [0.3] * 12}, "new.csv")
        out = f"week-{week}.csv"
        command = ("assign", "new.csv", "--budget", 0.3, "--out", out, "--json")
        counts.append(cli(*command, "--earlier", *earlier).json["treated"])
        earlier.append(out)
    assert counts == [3, 4, 3, 4, 4]
    assert cli(*command, "--force", "--earlier", *earlier).status == 2


def test_a_trial_of_classes_from_the_draw_to_the_report(cli, tmp_path):
    rng, ids = np.random.default_rng(0), np.arange(400)
    write_table({"id": ids, "class": ids // 20, "probability": [0.5] * 400}, "pupils.csv")
    assert cli("assign", "pupils.csv", "--cluster", "class", "--out", "a.csv").status == 0
    came = read_table("a.csv").flags("treated") & (ids % 4 > 0)
    later = {"id": ids, "came": came, "sex": ids % 2, "y": 2 * came + rng.normal(0, 0.1, 400)}
    write_table(later, "later.csv")
    found = cli(
        *("estimate", "a.csv", "--outcome", "y", "--outcomes", "later.csv", "--take-up", "came"),
        *("--subgroups", "sex", "--out", "found.csv", "--report", "found.html", "--json"),
    ).json
    assert (found["clusters"], found["subgroup_p_value"] < 1e-6) == (20, True)
    assert found["take_up"]["effect"] == pytest.approx(2, abs=0.1)
    assert read_table("found.csv").numbers("effect") == pytest.approx([1.5, 1, 2], abs=0.1)
    assert "<html" in (tmp_path / "found.html").read_text("utf-8")
