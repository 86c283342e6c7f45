"""Models as researchers write them (untuned_models.py), against a careful rival (untuned_rival.py).

A time is the CPU time of a whole call of `solve`, with building the states and the recheck.
"""

from statistics import geometric_mean
from time import process_time

from page import figure, parser_for, publish, table
from untuned_models import CASES
from untuned_rival import Outcome, rival, wall_seconds

from forestall.solvers import solve

AGREEMENT = 1e-5  # relative: each side has its own tolerances, and the rival drops rare states
MOST_REPEATS, ENOUGH_SECONDS = 3, 1.5
DISAGREE = "they disagree"
WARM_UPS = "beds", "gini", "all-or-none", "worst-site"  # which load the libraries


def is_short_only_when_followed(result):
    """Whether the scenarios' linear model was solved, but no single rule attains its optimum.

    The rival stops at that optimum, which is the result's bound, and `disagree` compares the two.
    """
    has_scenarios = bool(getattr(result.problem, "scenarios", ()))
    return has_scenarios and (result.status, result.proof) == ("feasible", "prices")


def ours(problem, seconds):
    limit, began = wall_seconds(seconds), process_time()
    result = solve(problem, time_limit=limit)
    spent = process_time() - began
    if is_short_only_when_followed(result):
        return Outcome(result.bound, True, spent, result.solver, result.bound)
    objective = None if result.status == "inaccurate" else result.objective
    return Outcome(objective, result.status == "optimal", spent, result.solver, result.bound)


def fastest(side, name, seed, seconds):
    """The quickest of a few runs, each on a problem that is newly drawn."""
    runs = []
    while len(runs) < MOST_REPEATS and sum(run.seconds for run in runs) < ENOUGH_SECONDS:
        runs.append(side(CASES[name](seed), seconds))
    return min(runs, key=lambda run: run.seconds)


def disagree(one, other, maximises):
    """Whether either side found a decision that is better than the other side's bound."""
    for finder, prover in (one, other), (other, one):
        bound = prover.objective if prover.is_proved else prover.bound
        if finder.objective is not None and bound is not None:
            excess = (finder.objective - bound) * (1 if maximises else -1)
            if excess > AGREEMENT * abs(bound):
                return True
    return False


def described(outcome):
    if outcome.is_proved:
        return figure(outcome.seconds)
    if not outcome.objective or outcome.bound is None:
        return "no proof"
    return f"gap {figure(100 * abs(outcome.bound / outcome.objective - 1))}%"


def compare(name, seed, seconds, is_alone):
    """A row of the table, and how many times as fast forestall is, if either side has a proof."""
    own = fastest(ours, name, seed, seconds)
    row = [f"`{name}`", f"`{own.method}`", described(own)]
    if is_alone:
        return [*row, "", ""], None
    theirs = fastest(rival, name, seed, seconds)
    if disagree(own, theirs, CASES[name](seed).program.view.maximises):
        return [*row, described(theirs), f"{DISAGREE}: {own} against {theirs}"], None
    if not (own.is_proved or theirs.is_proved):
        return [*row, described(theirs), ""], None
    # A side with no proof counts as having needed all of its time.
    own_time, their_time = (
        side.seconds if side.is_proved else max(side.seconds, seconds) for side in (own, theirs)
    )
    hedge = "under " if not own.is_proved else "" if theirs.is_proved else "over "
    ratio = their_time / own_time
    return [*row, described(theirs), hedge + figure(ratio)], ratio


def main():
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all of {', '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=20, help="of CPU time for each run")
    parser.add_argument("--alone", action="store_true", help="time only forestall")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}")
    for name in WARM_UPS:
        solve(CASES[name](args.seed), time_limit=1)

    heading = ["Model", "Solver", "forestall, s", "Rival, s", "Times as fast"]
    names, ratios = args.cases or list(CASES), []

    def rows():
        for name in names:
            row, ratio = compare(name, args.seed, args.seconds, args.alone)
            ratios.extend([ratio] if ratio else [])
            yield row

    figures = table(heading, rows())
    if DISAGREE in figures:
        raise SystemExit("The two sides disagree, so one of them is wrong.")
    if not ratios:
        return
    summary = (
        f"On the {len(ratios)} of {len(names)} models that either side proves"
        f" in {args.seconds:g} s, forestall is **{figure(geometric_mean(ratios))} times as fast**"
        f"\nin geometric mean, with a range of {figure(min(ratios))} to {figure(max(ratios))}."
        f" The seed is {args.seed}."
    )
    print(f"\n{summary}")
    if args.write:
        publish("untuned", f"{summary}\n\n{figures}")


if __name__ == "__main__":
    main()
