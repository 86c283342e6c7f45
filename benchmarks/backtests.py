"""Backtests of a fitted score, on synthetic populations of several kinds or on real cohorts.

    python benchmarks/backtests.py
    python benchmarks/backtests.py RECORDS --covariates COLUMN ...

RECORDS has a column "cohort". Each cohort is fitted, and replayed on each of the others.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from page import parser_for, publish, table

from forestall.fieldwork import Backtest, backtest, fit

# By kind: the steps, the persistence of a hidden level z, the noise in measuring it, and the
# log-odds of failing at a step, from z and a trait.
KINDS: dict[str, tuple[int, float, float, Any]] = {
    "a fixed risk, seen through noise": (6, 1.0, 1.5, lambda z, a: 1.2 * z + 0.3 * a - 4),
    "a drifting risk": (10, 0.9, 0.7, lambda z, a: 1.4 * z + 0.2 * a - 4.8),
    "a drifting risk, over 24 steps": (24, 0.9, 0.7, lambda z, a: 1.4 * z + 0.2 * a - 5.8),
    "sudden crises": (12, 0.4, 0.3, lambda z, a: 1.8 * z - 5.5),
    "risk at both ends of a measure": (8, 1.0, 0.7, lambda z, a: 0.7 * z * z + 0.4 * a - 4.8),
    "risk set mostly by a trait": (6, 1.0, 0.7, lambda z, a: 0.3 * z + 0.9 * a - 4),
}
POLICIES = ["default", "act_at_once", "top_each_step", "random"]


def population(kind: str, size: int, seed: int) -> pd.DataFrame:
    """Records with two measures of z, one of them a tenth blank; a trait; and a useless column."""
    steps, persistence, noise, log_odds = KINDS[kind]
    random = np.random.default_rng(seed)
    z, trait, useless = random.normal(size=(3, size))
    active, rows = np.ones(size, bool), []
    for step in range(1, steps + 1):
        failed = random.logistic(size=size) < log_odds(z, trait)
        measure = np.where(random.random(size) < 0.1, np.nan, random.normal(z, noise))
        columns = {"measure": measure, "skewed": random.lognormal(z / 2), "trait": trait}
        table = {"id": np.arange(size), "step": step, "failed": failed, "useless": useless}
        rows.append(pd.DataFrame(table | columns)[active])
        active &= ~failed
        z = random.normal(persistence * z, np.sqrt(1 - persistence**2))
    return pd.concat(rows)


def synthetic() -> Iterator[tuple[str, str, Backtest]]:
    """Each kind is fitted on three cohorts of 1,500 in turn, and replayed on one of 5,000."""
    for kind in KINDS:
        test = population(kind, 5000, seed=99)
        for seed in range(3):
            past = population(kind, 1500, seed)
            covariates = ["measure", "skewed", "trait", "useless"]
            yield kind, "synthetic", backtest(past, test, covariates=covariates)


def real(path: str, covariates: Sequence[str]) -> Iterator[tuple[str, str, Backtest]]:
    """Every ordered pair of cohorts."""
    cohorts = {str(name): rows for name, rows in pd.read_csv(path).groupby("cohort")}
    for past, rows in cohorts.items():
        fitted = fit(rows, covariates=covariates, bootstrap=0)
        for name, test in cohorts.items():
            if name != past:
                yield past, name, backtest(fitted, test)


def main() -> None:
    """Print the failures reached, summed over the three usual budgets."""
    parser = parser_for(__doc__)
    parser.add_argument("records", nargs="?")
    parser.add_argument("--covariates", nargs="+", default=[])
    args = parser.parse_args()
    results = real(args.records, args.covariates) if args.records else synthetic()
    reached = pd.DataFrame({"train": a, "test": b, **result.prevented} for a, b, result in results)
    by = ["train", "test"] if args.records else ["train"]
    totals = reached.groupby(by, sort=False)[POLICIES].sum()
    names = [" to ".join(pair) for pair in totals.index] if args.records else totals.index
    named = [*zip(names, totals.to_numpy(), strict=True), ("All", totals.sum())]
    rows = ([name, *(f"{count:,.0f}" for count in counts)] for name, counts in named)
    figures = table(["Cohorts", *(f"`{policy}`" for policy in POLICIES)], rows)
    if args.write and not args.records:
        publish("backtests", figures)


if __name__ == "__main__":
    main()
