import subprocess
import sys

import pandas as pd
import pytest

from forestall.cli.main import COMMANDS
from forestall.instances.files import BUNDLED


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    outcome = cli(command, "--help")
    assert (outcome.status, "--json" in outcome.out) == (0, True)


@pytest.mark.parametrize("name", sorted(path.stem for path in BUNDLED.glob("*.toml")))
def test_every_bundled_instance_checks(cli, name):
    outcome = cli("check", name, "--json")
    assert outcome.status == 0 and outcome.json["agree"]
    unproved = [r["solver"] for r in outcome.json["results"] if r["status"] != "optimal"]
    assert unproved == (["whole"] if name == "three-rounds" else [])  # it does not branch on dates


def test_solve_writes_json_a_table_and_a_plot(cli, tmp_path):
    result = cli("solve", "dropout", "--json", "--out", "plan.csv", "--plot", "plan.png").json
    assert (result["status"], result["solver"], result["prior_step"]) == ("optimal", "dp", 0)
    assert result["objective"] == pytest.approx(0.0327142798818314, rel=1e-9)
    table = pd.read_csv("plan.csv")
    assert table["spend"].tolist() == pytest.approx(result["spend"])
    assert table["threshold"].tolist() == result["thresholds"]
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


def test_a_copied_instance_brings_its_data_and_is_never_overwritten(cli, tmp_path):
    assert cli("instances", "outreach").status == 0
    assert cli("solve", "outreach.toml", "--out", "p.csv").status == 0
    assert pd.read_csv("p.csv")["probability"].mean() == pytest.approx(0.3)
    refused = cli("solve", "outreach.toml", "--out", "outreach.csv")
    assert (refused.status, "it is an input" in refused.err) == (2, True)
    (tmp_path / "outreach.toml").write_text("my edits")
    assert cli("instances", "outreach").status == 2
    assert (tmp_path / "outreach.toml").read_text() == "my edits"


def test_an_infeasible_target_says_the_most_and_writes_nothing(cli, tmp_path):
    cli("instances", "outreach")
    path = tmp_path / "outreach.toml"
    path.write_text(path.read_text().replace("utility_share = 0.9", "utility_share = 0.999"))
    outcome = cli("solve", path, "--out", "p.csv", "--plot", "p.png")
    assert (outcome.status, "the most is 0.9" in outcome.out) == (1, True)
    assert not list(tmp_path.glob("p.*"))


def test_costs_and_reach(cli):
    costs = cli("solve", "districts", "--costs", "--json").json["costs"]
    assert [row["constraint"] for row in costs] == ["budget", "treatment-parity", "ranked"]
    least = cli("solve", "dropout", "--reach", 0.0327142798818314, "--json").json
    assert least["budget"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("solve dropuot", "Did you mean 'dropout'"),
        ("solve missing.toml", "no such file"),
        ("solve dropout --solver dual", "solves another problem"),
        ("solve weekly-cap --solver dp", "cannot honour 'step-cap'"),
        ("solve dropout --out plan.docx", "must end in .csv"),
        ("solve dropout --out no/such.csv", "no folder"),
        ("solve dropout --plot plan.bmp", "--plot must end in"),
        ("export outreach --out model.lp", "to_cvxpy"),
        ("export dropout --out model.txt", "model format"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, tmp_path, words, message):
    outcome = cli(*words.split())
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (2, "", 1)
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


def test_a_small_solve_imports_no_heavy_library():
    script = (
        "import sys; from forestall.cli.main import main; main(['solve', 'dropout']);"
        "heavy = {'pyomo', 'cvxpy', 'pandas', 'pyarrow', 'matplotlib', 'scipy.stats'};"
        "sys.exit(' '.join(heavy & set(sys.modules)) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
