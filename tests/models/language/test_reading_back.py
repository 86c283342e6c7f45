"""Models and relations print in the user's own names and units."""

import json
from dataclasses import replace

import numpy as np
import pytest

from forestall.cli.main import main
from forestall.instances import load, save
from forestall.models import (
    BetaPrior,
    Blackout,
    Group,
    InputError,
    OverTimeAllocation,
    Rule,
    Scenario,
    StepCap,
    StepFloor,
    either,
    implies,
)
from forestall.solvers import solve

GROUPS = [Group(name, 500, BetaPrior(0.5, 12)) for name in ("west", "east")]
TERM = OverTimeAllocation(groups=GROUPS, horizon=8, budget=150)


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("v.spend[0] <= 30", "spend[1] <= 30"),
        ("30 >= v.spend.sum() - 2 * v.treated.at(3)", "sum(spend) - 2 * treated[3] <= 30"),
        (
            "v.by_group.failures / 3000 >= [0.1, 0]",
            "failures[west] / 3000 >= 0.1\nfailures[east] / 3000 >= 0",
        ),
        ("v.by('step', 'group').spend[2, 1] == 4", "spend[3,east] == 4"),
        ("v.group('west').by().benefit >= 1e7", "total benefit[group=west] >= 10000000"),
        ("abs(v.spend.diff())[0] <= v.spend.max()", "abs(spend[2] - spend[1]) <= max(spend)"),
        (
            "np.log(v.benefit[0] + 1) >= (v.spend[0] - 3) ** 2",
            "log(benefit[1] + 1) >= (spend[1] - 3) ** 2",
        ),
        (
            "either(v.left[0] <= 5, [v.left[1] <= 5, v.left[2] >= 1])",
            "left[1] <= 5 or (left[2] <= 5 and left[3] >= 1)",
        ),
        ("implies(1 - v.binary('on'), v.spend[0] <= 0)", "1 - on implies spend[1] <= 0"),
        (
            "v.spend <= 30",
            "spend[1] <= 30\nspend[2] <= 30\nspend[3] <= 30\n... (8 in all)\nspend[8] <= 30",
        ),
    ],
)
def test_a_relation_prints_as_it_was_written(written, printed):
    view = TERM.program.view.for_one_constraint(())
    assert (
        str(eval(written, {"v": view, "np": np, "either": either, "implies": implies})) == printed
    )


def test_a_whole_model():
    def staffed(view):
        staff = view.variable("staff", view.groups, lower=0, upper=9, integer=True)
        yield (view.by_group.treated <= 20 * staff).named("caseload")

    def nash(view):
        return np.log(view.by_group.benefit).sum()

    model = replace(TERM, constraints=[Rule(staffed).soft(0.5)], objective=nash, ranked=False)
    assert model.algebra().splitlines() == [
        "maximise",
        "  log(benefit[west]) + log(benefit[east])",
        "subject to",
        "  budget:",
        "    sum(spend) <= 150",
        "  staffed (soft, at 0.5 a unit):",
        "    caseload: treated[west] <= 20 * staff[west]",
        "    caseload: treated[east] <= 20 * staff[east]",
        "variables",
        "  staff: 2 whole, at least 0, at most 9",
    ]
    assert r"\log\left({\text{benefit}}_{\text{west}}\right)" in model.algebra()._repr_latex_()


def test_a_long_model_is_shortened():
    def loop(view):
        for step in range(view.horizon - 1):
            yield view.spend[step] + view.spend[step + 1 :].sum() <= 30

    text = replace(TERM, horizon=60, constraints=[loop]).algebra("loop")
    assert "(59 relations in all)" in text and len(text) < 500


def test_problems_that_need_a_solve_first_print_without_one():
    scenarios = [Scenario(name, BetaPrior(1, b)) for name, b in (("mild", 20), ("harsh", 5))]
    doubt = OverTimeAllocation(scenarios=scenarios, horizon=3, budget=0.1, objective="worst-share")
    assert "share of its own optimum[harsh] >= worst" in doubt.algebra()
    assert "total benefit >= 0.8 * the most with no trial" in load("dropout-trial").algebra()
    assert "p == 0 unless eligible" in load("outreach-costs").algebra()


def test_names_stay_text():
    groups = [replace(GROUPS[0], name="a_b}$\\x<\x1b[2J"), GROUPS[1]]
    model = replace(TERM, groups=groups, constraints=[lambda view: view.by_group.spend <= 5])
    assert "\x1b" not in model.algebra()
    assert r"\text{a}{\_}\text{b}{\}}{\$}{\backslash}\text{x}{\lt}" in model.algebra().latex


def test_a_conflict_is_printed_in_the_same_way(tmp_path, capsys):
    rules = [StepCap(40), StepFloor([0] * 7 + [1], name="staff"), Blackout([8], name="holiday")]
    model = replace(TERM, constraints=rules)
    text = model.algebra(solve(model).conflict)
    assert "spend[8] >= 1" in text and "spend[8] <= 0" in text and "40" not in text
    with pytest.raises(InputError, match="Did you mean 'staff'"):
        model.algebra("stuff")

    save(model, path := tmp_path / "clash.toml")
    assert main(["show", str(path), "--conflict"]) == 0
    assert capsys.readouterr().out == text + "\n"
    assert main(["show", str(path), "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert (shown["algebra"], shown["latex"]) == (model.algebra(), model.algebra().latex)
