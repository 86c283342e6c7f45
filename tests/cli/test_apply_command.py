import pytest

from forestall.instances.files import load
from forestall.instances.policy_files import save_policy
from forestall.solvers import solve
from forestall.tables.files import read_table

DESIGN = solve(load("outreach-fair"))


@pytest.fixture
def policy(tmp_path):
    save_policy(DESIGN.policy(), tmp_path / "policy.json")
    return tmp_path / "policy.json"


def test_the_designs_own_people_get_its_probabilities(cli, policy, tmp_path):
    run = cli("apply", policy, DESIGN.problem.table.source, "--out", tmp_path / "p.csv", "--json")
    assert (run.status, run.json["people"]) == (0, 2000)
    assert run.json["spend"] == pytest.approx(0.3)
    assert run.json["utility"] == pytest.approx(run.json["min_utility"])
    written = read_table(tmp_path / "p.csv").numbers("probability")
    assert written == pytest.approx(DESIGN.probabilities, abs=1e-9)


def test_a_bad_row_leaves_no_output(cli, policy, tmp_path):
    (tmp_path / "new.csv").write_text("risk,region,age\n0.2,north,25 to 54\n,north,25 to 54\n")
    run = cli("apply", policy, tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    assert run.status == 2
    assert "row 3 of new.csv" in run.err
    assert not (tmp_path / "p.csv").exists()


def test_the_input_is_never_replaced(cli, policy, tmp_path):
    (people := tmp_path / "new.csv").write_text("risk,region,age\n0.2,north,25 to 54\n")
    assert cli("apply", policy, people, "--out", people).status == 2
    assert "probability" not in people.read_text()
