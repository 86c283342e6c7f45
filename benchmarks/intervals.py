"""Coverage of `estimate`'s intervals and the power of the promised sample size, by simulation.

With no table, it runs the hard designs of `trial_designs.py`.

With a table, each run samples people from it with replacement, gives them probabilities from the
design, draws a lottery, and simulates an outcome that happens with chance `risk` untreated.
Treatment prevents a fixed share of those outcomes, so its effect is larger where the risk is.
"""

import argparse
import math
from collections.abc import Iterator

import numpy as np
from page import parser_for, publish, table
from tqdm import tqdm
from trial_designs import DESIGNS

from forestall.fieldwork import assign, estimate
from forestall.fieldwork.estimation.options import ESTIMATORS
from forestall.instances import read_table
from forestall.models import BaselineRisk, InputError, LearningTargeting
from forestall.solvers import solve
from forestall.studies import Analysis


def arguments() -> argparse.Namespace:
    parser = parser_for(__doc__)
    parser.add_argument("table", nargs="?", help="a table with a risk from 0 to 1 for each person")
    parser.add_argument("--risk", default="risk", metavar="COLUMN")
    parser.add_argument("--strata", metavar="COLUMN", help="also try a stratified lottery")
    parser.add_argument("--budget", type=float, default=0.3)
    parser.add_argument("--utility-share", type=float, default=0.9)
    parser.add_argument("--effect", type=float, default=0.07, help="the mean fall in the outcome")
    parser.add_argument(
        "--baseline-risk", action="store_true", help="bound the variance by the risk, not by 1/4"
    )
    parser.add_argument("--people", type=int, help="default: as promised for 80%% power")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the designs with this in their name"
    )
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def coverage_rows(args: argparse.Namespace) -> Iterator[list[str]]:
    """How often each design is refused, and how often the other intervals cover."""
    for name, design in DESIGNS.items():
        if args.only not in name:
            continue
        rng, checks, refusals = np.random.default_rng(args.seed), {}, 0
        for _ in tqdm(range(args.runs), disable=None, leave=False):
            try:
                for figure, check in design(rng).items():
                    checks.setdefault(figure, []).append(check)
            except InputError:
                refusals += 1
        cells = []
        for figure, found in checks.items():
            covered, errors = np.transpose(found)
            bias, noise = errors.mean(), 2 * errors.std() / len(errors) ** 0.5
            cells.append(f"{figure} {covered.mean():.1%}")
            cells[-1] += f" (bias {bias:.4f} ± {noise:.4f})" if abs(bias) > noise else ""
        yield [name, f"{refusals / args.runs:.1%}", ", ".join(cells)]


def hard_designs(args: argparse.Namespace) -> None:
    figures = table(["Design", "Refused", "95% intervals that cover"], coverage_rows(args))
    if args.write:
        publish("intervals", figures)


def own_table(args: argparse.Namespace) -> None:
    """Print the coverage and power of each lottery and estimator, on the table's risks."""
    own, rng = read_table(args.table), np.random.default_rng(args.seed)
    problem = LearningTargeting(
        data=own,
        utility=args.risk,
        budget=args.budget,
        utility_share=args.utility_share,
        variance=BaselineRisk(args.risk) if args.baseline_risk else None,
    )
    if not (design := solve(problem)).succeeded:
        raise SystemExit(design.message)
    test = Analysis(effect=args.effect)
    freedom = test.freedom(problem, design.probabilities)
    promised = test.people_needed(problem, design.objective, freedom)
    size = args.people or math.ceil(promised)
    columns = {"risk": own.numbers(args.risk), "probability": design.probabilities}
    prevented = args.effect / columns["risk"].mean()
    if not 0 < prevented <= 1:
        raise SystemExit("the effect must be above 0 and at most the mean risk.")
    lotteries = {"independent": {"method": "independent"}, "hard budget": {}}
    lotteries["ordered"] = {"order": "risk"}
    if args.strata:
        columns["group"] = own.groups(args.strata)[0]
        lotteries["strata"] = {"strata": "group"}
        lotteries["strata, ordered"] = {"strata": "group", "order": "risk"}

    results = {(name, estimator): [] for name in lotteries for estimator in ESTIMATORS}
    for _ in tqdm(range(args.runs), disable=None):
        rows = rng.integers(len(own), size=size)
        people = {name: values[rows] for name, values in columns.items()}
        uniform = rng.random(size)
        for name, settings in lotteries.items():
            drawn = assign(people, seed=int(rng.integers(2**48)), keep=True, **settings)
            outcome = uniform < people["risk"] * (1 - prevented * drawn.treated)
            trial = drawn.table.with_columns({"outcome": outcome})
            for estimator in ESTIMATORS:
                found = estimate(trial, "outcome", estimator=estimator)
                results[name, estimator].append(
                    (found.effect, found.standard_error, *found.interval)
                )

    print(f"{args.runs:,} trials of {size:,} people, with a true effect of {-args.effect:g}")
    print("lottery          estimator     mean      sd  mean se  covered  power")
    for (name, estimator), found in results.items():
        effect, error, low, high = np.transpose(found)
        covered = np.mean((low <= -args.effect) & (-args.effect <= high))
        print(
            f"{name:<17}{estimator:<10}{effect.mean():>8.4f}{effect.std():>8.4f}"
            f"{error.mean():>9.4f}{covered:>9.1%}{np.mean(high < 0):>7.1%}"
        )


if __name__ == "__main__":
    given = arguments()
    if given.table:
        own_table(given)
    else:
        hard_designs(given)
