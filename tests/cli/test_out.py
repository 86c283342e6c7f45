"""One rule for every command: --out replaces an earlier result, and anything else with --force."""

import pytest

GRADES = "id,grade\n1,A\n2,B\n"


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("solve dropout", "out.csv"),
        ("solve outreach", "out.csv"),
        ("timing dropout", "out.csv"),
        ("sweep dropout --vary budget=0.1,0.2", "out.csv"),
        ("bench --list", "out.csv"),
        ("backtest --train panel.csv --test later.csv --budget 0.1", "out.csv"),
        ("apply policy.json people.csv", "out.csv"),
        ("export dropout", "out.lp"),
    ],
)
def test_an_unrelated_file_needs_force(cli, tmp_path, monkeypatch, words, name):
    monkeypatch.chdir(tmp_path)
    if "panel.csv" in words:
        cli("instances", "term-records", "--out", "panel.csv")
        cli("instances", "next-term-records", "--out", "later.csv")
    if "policy.json" in words:
        cli("solve", "outreach", "--policy-out", "policy.json", "--out", "people.csv")
    (out := tmp_path / name).write_text(GRADES)
    command = [*words.split(), "--out", name]

    refused = cli(*command)
    assert (refused.status, out.read_text()) == (2, GRADES)
    assert "--force" in refused.err
    assert cli(*command, "--force").status == 0
    assert out.read_text() != GRADES
    assert cli(*command).status == 0  # its own earlier result
