"""Every command as a user runs it, with start-up and files, at a usual size and ten times it."""

import argparse
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from forestall.instances import save, synthetic_panel, synthetic_people, write_table
from forestall.models import BetaPrior, LearningTargeting, OverTimeAllocation, Signal, StepCap

STEPS, PEOPLE, RECORDED = 24, 100_000, 20_000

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
    "validate --count {n}",
    "solve trial.toml --out chances.csv --policy-out policy.json",
    "frontier trial.toml",
    "apply policy.json trial-data.csv --out applied.csv",
    "assign trial.toml --keep cost --out draw.csv",
    "estimate draw.csv --outcome cost",
    "fit panel.csv --out fitted.toml",
    "roster fitted.toml panel.csv --at 1",
    "backtest --train panel.csv --test panel.csv",
]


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


def run(command):
    began = time.perf_counter()
    program = Path(sys.executable).with_name("forestall")
    subprocess.run([program, *command.split()], stdout=subprocess.DEVNULL, check=True)
    return f"{time.perf_counter() - began:.1f}"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    figures = {command: [] for command in COMMANDS}
    for factor in 1, 10:
        with TemporaryDirectory() as folder, chdir(folder):
            write_inputs(factor)
            for command in COMMANDS:
                figures[command].append(run(command.format(n=100 * factor)))
    print("| Command | Usual, s | Ten times, s |\n|---|---|---|")
    for command, (usual, large) in figures.items():
        print(f"| `{command.format(n='N')}` | {usual} | {large} |")


if __name__ == "__main__":
    main()
