"""Terms as an untidy office runs them, with and without a trial.

People enter late and decline. Runs are repeated, forgotten and killed. Ids are respelt, statuses
edited and budgets cut. The ledger changes folders, is saved in Windows-1252, and has an old copy
saved over it. The office keeps its own books from the lists that reach it, and does what each
refusal advises. MESSY_TERMS=1000 plays that many terms.
"""

import csv
import os
import re
import shutil
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import Panel, fit
from forestall.instances import read_ledger, save, synthetic_marks
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    GroupCap,
    OverTimeAllocation,
    OverTimeTrial,
    StepCap,
    Treatment,
    TreatmentCap,
)

STEPS, BUDGET, STEP_CAP, CAP_ON_A, CAP_ON_TUTORS = 5, 41.5, 11, 16, 12
GROUP_COST, TREATMENT_COST = {"a": 1, "b": 1.5}, {"": 1, "call": 1, "tutor": 2}
CAPS = [StepCap(STEP_CAP), GroupCap("a", CAP_ON_A)]
ID_STYLES = ["{:04d}", "Zoë.B{}", "Łucja-{}", "{}"]  # Windows-1252 has ë, and lacks Ł
RESPELLINGS = [
    lambda id: id.lstrip("0") or "0",
    str.upper,
    lambda id: id + ".0" * id.isdigit(),
]
TERMS, AT_A_TIME = int(os.environ.get("MESSY_TERMS", 8)), 8  # one term of each problem
GAVE_UP = ("declined", "unreachable")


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
    return frame.assign(id=[ID_STYLES[id % 4].format(id) for id in frame["id"]])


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
        OverTimeTrial.of(prior, efficacy=0.4, utility_share=0.7),
        OverTimeTrial.of(replace(prior, constraints=CAPS), efficacy=0.4, utility_share=0.7),
    ]


def killed_at(monkeypatch, count):
    """Cut a run off as it is about to publish its `count`-th file. A count of 0 lets it finish."""
    publish, calls = Path.replace, iter(range(1, 100))

    def publish_or_stop(draft, target):
        if next(calls) == count:
            raise KeyboardInterrupt
        return publish(draft, target)

    monkeypatch.setattr(Path, "replace", publish_or_stop)


def read_rows(path):
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = Path(path).read_text("cp1252")
    return list(csv.DictReader(text.splitlines()))


def cost_of(row):
    return GROUP_COST[row["group"]] * TREATMENT_COST[row.get("treatment", "")]


class Office:
    def __init__(self, cli, monkeypatch, problem, seed):
        self.cli, self.monkeypatch, self.problem = cli, monkeypatch, problem
        self.random = np.random.default_rng(seed)
        self.records, self.ledger, self.left_behind = cohort(self.random), Path("term.csv"), None
        self.treated, self.declined, self.controls, self.crossovers = {}, set(), {}, {}
        self.answers, self.forgotten, self.budget, self.events = {}, [], BUDGET, Counter()
        save(problem, "plan.toml")

    def happens(self, event, chance):
        happened = self.random.random() < chance
        self.events[event] += happened
        return happened

    def play(self):
        for step in range(1, STEPS + 1):
            so_far = self.records[self.records["step"] <= step]
            so_far = so_far.assign(failed=so_far["failed"].where(so_far["step"] < step))
            so_far.sample(frac=1, random_state=step).to_csv("now.csv", index=False)
            if self.happens("forgotten", 0.15):
                self.forgotten.append(step)
                continue
            if self.ledger.exists():
                self.slip(step, so_far)
            for run in range(self.random.choice([1, 2, 3], p=[0.5, 0.35, 0.15])):
                self.events["repeated"] += run > 0
                self.run(step, run, set(so_far.loc[so_far["step"] == step, "id"]))
        self.check_books()
        return self.events

    def words(self, records="now.csv", ledger=None):
        skipped = ["--skipped", *self.forgotten] if self.forgotten else []
        return ["roster", "plan.toml", records, "--ledger", ledger or self.ledger, *skipped]

    def refused(self, message, *words):
        outcome = self.cli(*words, "--out", "slip.csv")
        assert outcome.status == 2 and message in outcome.err, outcome
        assert not Path("slip.csv").exists()

    def slip(self, step, so_far):
        if self.happens("respelt", 0.25):
            respell = RESPELLINGS[self.random.integers(len(RESPELLINGS))]
            ids = so_far["id"].where(so_far["step"] < step, so_far["id"].map(respell))
            so_far.assign(id=ids).to_csv("respelt.csv", index=False)
            seen_before = so_far["id"].isin(so_far.loc[so_far["step"] < step, "id"])
            if (seen_before & (ids != so_far["id"])).any():
                self.refused("spell each id the same", *self.words("respelt.csv"))
        if self.left_behind and self.happens("back in the old folder", 0.5):
            self.refused("nothing says who", *self.words(ledger=self.left_behind))
        if self.happens("new folder", 0.25):
            Path(f"week-{step}").mkdir()
            self.left_behind, self.ledger = self.ledger, Path(f"week-{step}/term.csv")
            self.refused("nothing says who", *self.words())
            shutil.copy(self.left_behind, self.ledger)

    def edit_in_a_spreadsheet(self):
        """Type in the answers so far and treat a control. Then save, perhaps in Windows-1252."""
        rows, people = read_rows(self.ledger), read_ledger(self.ledger).entries
        latest = {entry.id: at for at, entry in enumerate(people) if entry.run}
        for id, answer in self.answers.items():
            rows[latest[id]]["status"] = answer.title()
        self.answers = {}
        if untouched := sorted(self.controls.keys() - self.crossovers.keys()):
            self.events["crossover"] += 1
            self.crossovers[untouched[0]] = rows[latest[untouched[0]]]
            self.crossovers[untouched[0]]["status"] = "treated"
        encoding = "cp1252" if self.happens("Windows-1252", 0.6) else "utf-8"
        with self.ledger.open("w", encoding=encoding, errors="replace", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def spent(self):
        return sum(map(cost_of, [*self.treated.values(), *self.crossovers.values()]))

    def run(self, step, run, present):
        if self.ledger.exists() and self.happens("edited", 0.4):
            self.edit_in_a_spreadsheet()
        out, words = Path(f"{step}-{run}.csv"), [*self.words(), "--seed", run]
        for id, answer in self.answers.items():
            words += [f"--{answer}", id] if answer in GAVE_UP else []
        if run == 0 and self.happens("budget cut", 0.15):
            left = max(self.budget - self.spent(), 0) // 2
            self.budget = self.spent() + left
            words += ["--budget-left", left]
        open_meanwhile = self.ledger.read_bytes() if run == 0 and self.ledger.exists() else None
        with self.monkeypatch.context() as patch:
            killed_at(patch, self.random.choice(6, p=[0.75, *[0.05] * 5]))
            outcome = self.cli(*words, "--out", out, "--force")
        if outcome.status == 130:
            self.events["killed"] += 1
            assert not out.exists()
            outcome = self.cli(*words, "--out", out)
        assert not outcome.status, outcome
        self.answers = {}
        self.act_on(out, present)
        if open_meanwhile and self.happens("old copy saved over it", 0.15):
            self.ledger.write_bytes(open_meanwhile)
            self.recover(step, present)

    def recover(self, step, present):
        advice = self.cli(*self.words()).err
        backup, kept = re.search(r"rename (\S+) to (\S+)", advice).groups()
        Path(backup).replace(kept)
        outcome = self.cli(*self.words(), "--earlier", kept, "--out", f"{step}-again.csv")
        assert not outcome.status, outcome
        self.act_on(f"{step}-again.csv", present)

    def act_on(self, listed, present):
        rows = read_rows(listed)
        assert not rows or self.spent() + sum(map(cost_of, rows)) <= self.budget
        for row in rows:
            assert row["id"] in present
            assert row["id"] not in {*self.treated, *self.declined, *self.controls}
            answer = str(self.random.choice(["treated", *GAVE_UP], p=[0.75, 0.15, 0.1]))
            self.events[answer] += 1
            self.answers[row["id"]] = answer
            if answer == "treated":
                self.treated[row["id"]] = row
            elif answer == "declined":
                self.declined.add(row["id"])
        for entry in read_ledger(self.ledger).entries:
            if "lost the trial" in entry.reason and entry.id not in self.controls:
                self.controls[entry.id] = entry
                self.events["controls"] += 1

    def check_books(self):
        if self.ledger.exists():
            ledger = read_ledger(self.ledger)
            assert ledger.treated_at().keys() == {*self.treated, *self.answers, *self.crossovers}
            assert {e.id for e in ledger.entries if e.in_control_arm} == self.controls.keys()
        spent = Counter()
        for row in self.treated.values():
            keys = [int(row["step"]), row["group"], row.get("treatment")]
            spent.update(dict.fromkeys(keys, cost_of(row)))
        if self.problem.constraints:
            assert max(spent[step] for step in range(1, STEPS + 1)) <= STEP_CAP
            assert spent["a"] <= CAP_ON_A and spent["tutor"] <= CAP_ON_TUTORS


@pytest.mark.parametrize("first", range(0, TERMS, AT_A_TIME))
def test_nobody_is_treated_twice_no_control_is_listed_and_no_limit_is_passed(
    cli, tmp_path, monkeypatch, first
):
    events = Counter()
    for seed, problem in enumerate(problems(), first):
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        events += Office(cli, monkeypatch, problem, seed).play()
    print(dict(events))
    assert events["treated"] >= 80 and events["controls"] >= 20
    assert first or len(events) == 15  # the suite's own terms meet every kind of event
