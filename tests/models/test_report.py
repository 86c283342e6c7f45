import json

import numpy as np
import pytest

from forestall.base.report import Note, show
from forestall.models import BetaPrior, Group, OverTimeAllocation
from forestall.solvers import solve


def test_users_text_stays_text():
    name = "<b>\x1b[2J"
    plan = solve(
        OverTimeAllocation(groups=[Group(name, 1, BetaPrior(1, 1))], horizon=2, budget=0.1)
    )
    assert "\x1b" not in str(plan)
    assert "<b>" not in plan._repr_html_()
    assert plan.to_frame()["group"][0] == name


def test_json_is_plain_and_versioned():
    note = Note("", {"a": np.array([1.0, np.nan]), "b": np.int64(2), "c": (np.inf, np.True_)})
    assert json.loads(note.to_json()) == {"version": 1, "a": [1, None], "b": 2, "c": [None, True]}


def test_a_long_table_is_cut_only_on_screen():
    plan = solve(OverTimeAllocation(prior=BetaPrior(1, 9), horizon=200, budget=0.1))
    assert len(str(plan).splitlines()) < 70
    assert plan.to_frame()["spend"].sum() == pytest.approx(0.1)
    assert sum(state["treated"] for state in plan.to_dict()["states"]) == pytest.approx(0.1)


def test_figures_have_four_digits_unless_they_are_compared_or_were_typed():
    facts = {"objective": 1 / 3, "share": 1 / 3, "typed": 0.10001, "people": 123456.789}
    shown = [line.split()[-1] for line in str(Note("", facts)).splitlines()[1:]]
    assert shown == ["0.3333333", "0.3333", "0.10001", "123,457"]
    assert [show(9999.96 + 1e-9), show(-2 / 3e9), show(2e15 / 3)] == [
        "10,000",
        "-6.667e-10",
        "6.667e+14",
    ]
