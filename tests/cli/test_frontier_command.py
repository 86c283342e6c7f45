import pytest

from forestall.tables.files import read_table


def test_json_table_and_plot(cli, tmp_path):
    out, plot = tmp_path / "points.csv", tmp_path / "frontier.png"
    run = cli("frontier", "outreach", "--points", 4, "--out", out, "--plot", plot, "--json")
    points = run.json["points"]
    assert (run.status, len(points)) == (0, 4)
    assert points[0]["sample_size"] == 3738
    assert points[0]["objective"] == pytest.approx(0.25 / 0.3 + 0.25 / 0.7)
    assert list(read_table(out).numbers("utility_share")) == [p["utility_share"] for p in points]
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("people", "status", "words"), [(6000, 0, "best for"), (60, 1, "3,738")])
def test_a_sample_size(cli, people, status, words):
    run = cli("frontier", "outreach", "--points", 3, "--sample-size", people)
    assert run.status == status
    assert words in run.out


def test_the_other_problem_is_bad_input(cli):
    run = cli("frontier", "dropout")
    assert run.status == 2
    assert "learning-targeting" in run.err
