"""Every command as a user runs it, with start-up and files, at a usual size and ten times it."""

import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from page import cpu_seconds, figure, parser_for, publish, table

from forestall.instances import save, synthetic_panel, synthetic_people, write_table
from forestall.models import BetaPrior, LearningTargeting, OverTimeAllocation, Signal, StepCap

STEPS, PEOPLE, RECORDED, SCORED = 24, 100_000, 20_000, 10_000
MEASURES, NUMERIC_TRAITS, LABELLED_TRAITS = 14, 3, 3

# In order, since some read what others write. {n} is a count that grows with the size.
COMMANDS = [
    "solve plain.toml",
    "solve capped.toml",
    "check plain.toml",
    "check plain.toml --certificate proof.json",
    "verify proof.json",
    "export capped.toml --out model.mps",
    "timing plain.toml",
    "ranking plain.toml",
    "claims plain.toml",
    "curve plain.toml",
    "simulate plain.toml",
    "sweep plain.toml --vary budget=1:100:1",
    "validate --count {n} --long 0",
    "solve trial.toml --out chances.csv --policy-out policy.json",
    "frontier trial.toml",
    "apply policy.json trial-data.csv --out applied.csv",
    "assign trial.toml --keep cost --out draw.csv",
    "estimate draw.csv --outcome cost",
    "fit panel.csv --out fitted.toml",
    "roster fitted.toml panel.csv --at 1",
    "backtest --train panel.csv --test panel.csv",
    "fit wide.csv --covariates {columns} --out scored.toml",
    "roster scored.toml so-far.csv --skipped 1 2 3 --ledger ledger.csv --out list.csv",
]


def wide_panel(size, steps, seed):
    """Records with measures of a drifting risk, a twentieth of them blank, and fixed traits."""
    random = np.random.default_rng(seed)
    traits = {f"trait{at}": random.normal(size=size).round(2) for at in range(NUMERIC_TRAITS)}
    traits |= {f"label{at}": random.choice(list("abcdefgh"), size) for at in range(LABELLED_TRAITS)}
    level, active, rows = random.normal(size=size), np.ones(size, bool), []
    for step in range(1, steps + 1):
        values = random.normal(np.linspace(0, 1, MEASURES)[:, None] * level).round(2)
        values[random.random(values.shape) < 0.05] = np.nan
        measures = {f"measure{at}": own for at, own in enumerate(values)}
        failed = random.logistic(size=size) < 1.3 * level + 0.3 * traits["trait0"] - 5
        roles = {"id": np.arange(size), "step": step, "failed": failed.astype(int)}
        rows.append(pd.DataFrame(roles | measures | traits)[active])
        active &= ~failed
        level = random.normal(0.9 * level, np.sqrt(1 - 0.9**2))
    return pd.concat(rows)


def write_inputs(factor):
    common = {"prior": BetaPrior(0.7, 30), "horizon": STEPS * factor, "size": 10_000, "budget": 800}
    cap = StepCap(1600 / common["horizon"])
    save(OverTimeAllocation(**common), "plain.toml")
    save(OverTimeAllocation(**common, signal=Signal(0.02, 2), constraints=[cap]), "capped.toml")
    people = synthetic_people(PEOPLE * factor, seed=7)
    save(
        LearningTargeting(data=people, utility="risk", budget=0.2, utility_share=0.85), "trial.toml"
    )
    write_table(synthetic_panel(RECORDED * factor, 8, seed=7), "panel.csv")
    wide_panel(SCORED * factor, 11, seed=7).to_csv("wide.csv", index=False)
    wide_panel(SCORED * factor, 4, seed=8).to_csv("so-far.csv", index=False)


def run(command):
    began = cpu_seconds()
    program = Path(sys.executable).with_name("forestall")
    subprocess.run([program, *command.split()], stdout=subprocess.DEVNULL, check=True)
    return figure(cpu_seconds() - began)


def main():
    args = parser_for(__doc__).parse_args()
    figures = {command: [] for command in COMMANDS}
    columns = " ".join(wide_panel(1, 1, seed=0).columns.drop(["id", "step", "failed"]))
    for factor in 1, 10:
        with TemporaryDirectory() as folder, chdir(folder):
            write_inputs(factor)
            for command in COMMANDS:
                figures[command].append(run(command.format(n=100 * factor, columns=columns)))
    rows = ([f"`{c.format(n='N', columns='...')}`", *times] for c, times in figures.items())
    text = table(["Command", "Usual, s", "Ten times, s"], rows)
    if args.write:
        publish("commands", text)


if __name__ == "__main__":
    main()
