"""Solve library instances, and keep in instances/best_known.csv any better objective or bound."""

import argparse
import csv

from forestall.instances.best_known import BEST_KNOWN, TABLE, BestKnown
from forestall.instances.library import LIBRARY, matching
from forestall.solvers import solve

PROOFS = {"prices": "a price bound", "tree": "a rechecked tree", "search": "its own bound"}


def improved(known, result):
    """What is known once this result is counted."""
    source = f"{result.solver} with {PROOFS[result.proof]}"
    found = BestKnown(float(f"{result.objective:.12g}"), float(f"{result.bound:.12g}"), source)
    if known is None or (found.proved and not known.proved):
        return found
    if known.proved:
        return known
    better, tighter = (max, min) if result.maximises else (min, max)
    objective, bound = better(known.objective, found.objective), tighter(known.bound, found.bound)
    return BestKnown(objective, bound, known.source if bound == known.bound else source)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", nargs="+", help="names, series, tiers or patterns")
    parser.add_argument("--solver", default="auto")
    parser.add_argument("--time-limit", type=float, default=60)
    args = parser.parse_args()
    table = dict(BEST_KNOWN)
    for entry in (entry for pattern in args.instances for entry in matching(pattern)):
        result = solve(entry.build(), args.solver, time_limit=args.time_limit)
        print(entry.name, result.solver, result.status, result.gap, f"{result.solve_seconds:.2f} s")
        if result.gap is not None and result.status != "inaccurate":
            table[entry.name] = improved(table.get(entry.name), result)
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", "objective", "bound", "source"])
        for name in filter(table.get, LIBRARY):
            writer.writerow([name, table[name].objective, table[name].bound, table[name].source])


if __name__ == "__main__":
    main()
