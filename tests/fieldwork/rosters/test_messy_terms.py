"""Terms with late entrants, decliners, and repeated, forgotten and killed runs.

The office keeps its own books, from the lists that reach it. At the end the ledger must agree.
"""

from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from forestall.fieldwork import Panel, fit
from forestall.instances import read_ledger, save, synthetic_marks
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    GroupCap,
    OverTimeAllocation,
    StepCap,
    Treatment,
    TreatmentCap,
)

STEPS, BUDGET, STEP_CAP, CAP_ON_A, CAP_ON_TUTORS = 5, 41.5, 11, 16, 12
GROUP_COST, TREATMENT_COST = {"a": 1, "b": 1.5}, {"": 1, "call": 1, "tutor": 2}
CAPS = [StepCap(STEP_CAP), GroupCap("a", CAP_ON_A)]


def cohort(random, size=120):
    """Some enter late, some miss a row, some are in both groups, and group b's course is short."""
    table = synthetic_marks(size, STEPS, seed=int(random.integers(1000)))
    frame = pd.DataFrame({name: list(column) for name, column in table.columns.items()})
    frame["group"] = np.where(frame["id"] % 2, "a", "b")
    frame["state"] = np.where(frame["signal"] == 1, "shaky", "fine")
    frame = frame[frame["step"] >= np.where(frame["id"] % 5, 1, frame["id"] % 4 + 1)]
    frame = frame[(random.random(len(frame)) > 0.03) | (frame["step"] == 1)]
    frame = pd.concat([frame, frame[frame["id"] % 14 == 1].assign(group="b")])
    frame = frame[(frame["group"] == "a") | (frame["step"] < STEPS)]
    return frame.assign(id=frame["id"].map("{:04d}".format))


@cache
def problems():
    groups = [Group("a", 60), Group("b", 60, cost=GROUP_COST["b"], horizon=STEPS)]
    shared = {"horizon": STEPS + 1, "budget": BUDGET, "groups": groups}
    prior = OverTimeAllocation(prior=BetaPrior(0.5, 8), prior_step=1, **shared)
    chain = OverTimeAllocation(
        chain=Chain(["fine", "shaky"], [0.8, 0.2], [0.01, 0.2], [[0.8, 0.2], [0.4, 0.6]]),
        treatments=[Treatment("call", 1, 0.4), Treatment("tutor", 2, 0.9)],
        **shared,
    )
    past = Panel.of(cohort(np.random.default_rng(0), 600), group="group")
    fitted = fit(past, covariates=["mark"], early_stops="censored")
    score = fitted.problem(budget=BUDGET, size=120, timing="replan")
    score = replace(score, groups=[replace(g, cost=GROUP_COST[g.name]) for g in score.groups])
    return [
        prior,
        replace(score, constraints=CAPS),
        replace(chain, constraints=[*CAPS, TreatmentCap("tutor", CAP_ON_TUTORS)]),
        replace(score, timing="evenly"),
        replace(prior, constraints=CAPS),
        chain,
    ]


def killed_at(monkeypatch, count):
    """Cut a run off as it is about to publish its `count`-th file. A count of 0 lets it finish."""
    publish, calls = Path.replace, iter(range(1, 100))

    def publish_or_stop(draft, target):
        if next(calls) == count:
            raise KeyboardInterrupt
        return publish(draft, target)

    monkeypatch.setattr(Path, "replace", publish_or_stop)


def play_term(cli, monkeypatch, problem, seed):
    random = np.random.default_rng(seed)
    records = cohort(random)
    save(problem, "plan.toml")
    treated, declined, marks, events = {}, set(), [], Counter()
    forgotten = []
    for step in range(1, STEPS + 1):
        so_far = records[records["step"] <= step]
        so_far = so_far.assign(failed=so_far["failed"].where(so_far["step"] < step))
        so_far.sample(frac=1, random_state=step).to_csv("now.csv", index=False)
        present = set(so_far.loc[so_far["step"] == step, "id"])
        runs = random.choice([0, 1, 2, 3], p=[0.15, 0.3, 0.35, 0.2])
        events["forgotten" if not runs else "repeated" if runs > 1 else "once"] += 1
        forgotten += [] if runs else [step]
        for run in range(runs):
            out = Path(f"{step}-{run}.csv")
            words = ["plan.toml", "now.csv", "--ledger", "term.csv", "--seed", run, *marks]
            words += ["--skipped", *forgotten] if forgotten else []
            with monkeypatch.context() as patch:
                killed_at(patch, random.choice(5, p=[0.72, 0.07, 0.07, 0.07, 0.07]))
                outcome = cli("roster", *words, "--out", out, "--force")
            if outcome.status == 130:
                events["killed"] += 1
                assert not out.exists()
                outcome = cli("roster", *words, "--out", out)
            assert not outcome.status, outcome
            marks = []
            for row in pd.read_csv(out, dtype={"id": str}).to_dict("records"):
                assert row["id"] in present and row["id"] not in {*treated, *declined}
                answer = random.choice(["treated", "declined", "unreachable"], p=[0.75, 0.15, 0.1])
                events[answer] += 1
                if answer == "treated":
                    treated[row["id"]] = row
                else:
                    marks += [f"--{answer}", row["id"]]
                    declined |= {row["id"]} if answer == "declined" else set()
    check_limits(problem, treated.values())
    assert read_ledger("term.csv").treated_at().keys() == {*treated, *marks[1::2]}
    return events


def check_limits(problem, rows):
    spent = Counter()
    for row in rows:
        cost = GROUP_COST[row["group"]] * TREATMENT_COST[row.get("treatment", "")]
        spent.update(dict.fromkeys(["all", row["step"], row["group"], row.get("treatment")], cost))
    assert spent["all"] <= BUDGET
    if problem.constraints:
        assert max(spent[step] for step in range(1, STEPS + 1)) <= STEP_CAP
        assert spent["a"] <= CAP_ON_A and spent["tutor"] <= CAP_ON_TUTORS


def test_nobody_is_treated_twice_and_no_limit_is_passed(cli, tmp_path, monkeypatch):
    events = Counter()
    for seed in range(6):
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        events += play_term(cli, monkeypatch, problems()[seed % len(problems())], seed)
    assert events["treated"] >= 80
    assert min(events[kind] for kind in ("killed", "forgotten", "repeated", "declined")) >= 2
