"""Whole calls, side by side with the models that one would write by hand, in baselines.py."""

import runpy
import subprocess
import sys
from functools import partial
from math import isclose
from pathlib import Path

import numpy as np
from page import cpu_seconds, figure, parser_for, publish, table

from forestall.fieldwork import lottery, simulate
from forestall.instances import load
from forestall.models import (
    BetaPrior,
    Group,
    LearningTargeting,
    MaxRounds,
    MinBatch,
    MixturePrior,
    NativeRule,
    OverTimeAllocation,
    RateParity,
    ScipyPrior,
    SetupCost,
    StepCap,
    TreatmentParity,
)
from forestall.models.over_time.passes import compile_passes
from forestall.solvers import solve
from forestall.studies import frontier, prove, ranking, timing

# alpha, beta, budget: a rare risk, the published dropout prior, and a broad programme
PRIORS = [(0.5, 20, 0.1), (0.028, 0.35, 0.05), (1, 50, 0.2)]


FIRST_CALL = """
import gc, time
from forestall.models import BetaPrior, OverTimeAllocation
from forestall.solvers import solve
gc.collect()
began = time.process_time()
solve(OverTimeAllocation(prior=BetaPrior({}, {}), horizon={}, budget={}), "dp")
print(time.process_time() - began)
"""


class Seconds(float):
    """What a call returns if it has timed itself."""


def timed(call):
    """The least CPU time of up to seven runs, as a second allows, and the call's value."""
    times = []
    while len(times) < 7 and sum(times) < 1:
        began = cpu_seconds()
        value = call()
        times.append(value if isinstance(value, Seconds) else cpu_seconds() - began)
    return min(times), value


def over_time(alpha, beta, horizon, budget, constraints=(), prior=BetaPrior):
    return OverTimeAllocation(
        prior=prior(alpha, beta), horizon=horizon, budget=budget, constraints=constraints
    )


def optimum(make, solver="auto"):
    def call():
        result = solve(make(), solver)
        assert result.status == "optimal", result
        return result.objective

    return call


def first_dp(alpha, beta, horizon, budget):
    """A new process's first solve, which comes before Numba is loaded."""
    words = [sys.executable, "-c", FIRST_CALL.format(alpha, beta, horizon, budget)]
    return Seconds(subprocess.run(words, check=True, capture_output=True).stdout)


def by_quadrature(alpha, beta):
    return MixturePrior([BetaPrior(alpha, beta)])


def over_time_cases(baseline):
    for a, b, budget in PRIORS:
        at, name = partial(over_time, a, b, budget=budget), f"Beta({a}, {b})"
        plain = optimum(partial(at, 365), "dp")
        yield f"dp, T = 365, {name}", plain, baseline("direct_lp", a, b, 365, budget)
        for label, rule, same in [
            ("step cap", StepCap(budget / 26), {"step_cap": budget / 26}),
            ("3 rounds", MaxRounds(3), {"rounds": 3}),
        ]:
            ours = optimum(partial(at, 52, constraints=[rule]))
            yield (
                f"auto, {label}, T = 52, {name}",
                ours,
                baseline("textbook_milp", a, b, 52, budget, **same),
            )
    at, first = partial(over_time, 0.5, 20, budget=0.1), (0.5, 20, 365, 0.1)
    yield "a process's first dp, T = 365", partial(first_dp, *first), baseline("direct_lp", *first)
    ours = optimum(partial(at, 12), "enumeration")
    yield "enumeration, T = 12", ours, baseline("plain_enumeration", 0.5, 20, 12, 0.1)
    yield "dp, T = 365, by quadrature", optimum(partial(at, 365, prior=by_quadrature), "dp"), None
    yield "dp, T = 2,000", optimum(partial(at, 2000), "dp"), None
    kinked = partial(at, 365, prior=lambda *_: ScipyPrior("triang", {"c": 0.2}))
    yield "dp, T = 365, a density with an undeclared kink", optimum(kinked, "dp"), None
    yield "enumeration, T = 20", optimum(partial(at, 20), "enumeration"), None
    yield "auto, step cap, T = 365", optimum(partial(at, 365, constraints=[StepCap(0.0005)])), None
    yield "exact certificate, T = 52", lambda: prove(at(52)), None
    yield "timing, T = 104", lambda: timing(at(104)), None
    yield "ranking, T = 104", lambda: ranking(at(104)), None
    yield (
        "simulate, 1,000 cohorts of 10,000",
        lambda: simulate(
            OverTimeAllocation(prior=BetaPrior(0.5, 20), horizon=12, size=10_000, budget=1000),
            cohorts=1000,
        ),
        None,
    )


def native_cap(model):
    return [model.spend[step] <= 0.004 for step in model.spend]


def constrained_cases(baseline):
    random = np.random.default_rng(2027)
    for groups, horizon in (50, 52), (200, 52), (20, 104):
        priors = random.uniform((0.3, 15), (1, 60), (groups, 2)).tolist()
        budget, cap = groups / 10, groups / 5 / horizon

        def make(priors=priors, horizon=horizon, budget=budget, cap=cap):
            return OverTimeAllocation(
                groups=[Group(str(at), 1, BetaPrior(*prior)) for at, prior in enumerate(priors)],
                horizon=horizon,
                budget=budget,
                constraints=[StepCap(cap), TreatmentParity(0.02)],
            )

        theirs = baseline("direct_model", priors, horizon, budget, cap, 0.02, time_limit=600)
        theirs = theirs if groups < 100 else None  # which would take minutes
        yield f"auto, {groups} groups, T = {horizon}, cap and parity", optimum(make), theirs
    for horizon in 52, 104:
        a, b = random.uniform((0.3, 15), (1, 60)).round(2).tolist()
        ours = optimum(partial(over_time, a, b, horizon, 0.1, [MaxRounds(8)]))
        theirs = baseline("direct_model", [(a, b)], horizon, 0.1, rounds=8, time_limit=100)
        theirs = theirs if horizon < 100 else None  # likewise
        yield f"auto, 8 rounds, T = {horizon}, Beta({a}, {b})", ours, theirs
    for rule in SetupCost(0.0007), MinBatch(0.006):
        ours = optimum(partial(over_time, 0.6, 27, 52, 0.1, [rule]))
        yield f"auto, {rule.title}, T = 52", ours, None
    capped = partial(over_time, 0.5, 20, 52, 0.1, [NativeRule(native_cap)])
    yield "auto, a step cap in Pyomo, T = 52", optimum(capped), None
    yield "simulate districts, 5 cohorts", lambda: simulate(load("districts"), cohorts=5), None


def targeting_cases(baseline):
    rng = np.random.default_rng(0)

    def at(risk, **more):
        data = {"risk": risk, **more.pop("columns", {})}
        return LearningTargeting(data=data, utility="risk", budget=0.3, utility_share=0.9, **more)

    def direct(risk):
        quarter = np.full(len(risk), 0.25)
        return baseline("direct_cvxpy", risk, quarter, quarter, 0.3, at(risk).target, 0.01)

    risk = rng.beta(2, 5, 100_000)
    deciles = (np.argsort(np.argsort(risk)) // 10_000 + 0.5) / 10
    yield "dual, n = 100,000", optimum(partial(at, risk), "dual"), direct(risk)
    for n in 100, 1000, 100_000:
        yield f"cvxpy, n = {n:,}", optimum(partial(at, risk[:n]), "cvxpy"), direct(risk[:n])
    yield "cvxpy, deciles, n = 100,000", optimum(partial(at, deciles), "cvxpy"), direct(deciles)
    name = "frontier, 50 points, n = 100,000, against one solve"
    yield name, lambda: frontier(at(risk), points=50), direct(risk)

    million, groups = rng.beta(2, 5, 10**6), rng.integers(10, size=10**6)
    million = million * (0.9 + 0.01 * groups)
    fair = partial(at, million, columns={"group": groups}, constraints=[RateParity("group", 0.01)])
    yield "dual, n = 1,000,000", optimum(partial(at, million)), None
    yield "the same, with parity across ten groups", optimum(fair), None
    yield "dual, n = 10,000,000", optimum(partial(at, rng.beta(2, 5, 10**7))), None
    yield "lottery, n = 1,000,000", lambda: lottery(million, seed=0), None


def command_cases(_):
    def run(*words):
        return lambda: subprocess.run(words, check=True, capture_output=True)

    command = Path(sys.executable).with_name("forestall")
    imports = run(sys.executable, "-c", "import pyomo.environ, cvxpy")
    yield "--help, against importing Pyomo and CVXPY", run(command, "--help"), imports
    yield "solve dropout, against the same", run(command, "solve", "dropout"), imports


def row(name, ours, theirs):
    seconds, value = timed(ours)
    if theirs is None:
        return name, figure(seconds), "", ""
    slower, expected = timed(theirs)
    if isinstance(value, float) and not isinstance(value, Seconds):
        # The baselines run at their solvers' default tolerances.
        assert isclose(value, np.ravel(expected)[0], rel_tol=2e-3), (name, value, expected)
    return name, figure(seconds), figure(slower), figure(slower / seconds)


def main():
    parser = parser_for(__doc__)
    own = Path(__file__).with_name("baselines.py")
    parser.add_argument("baselines", nargs="?", default=own, help="another file of the same models")
    parser.add_argument("--alone", action="store_true", help="time only forestall")
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    args = parser.parse_args()
    functions = {} if args.alone else runpy.run_path(str(args.baselines))

    def baseline(name, *arguments, **keywords):
        return partial(functions[name], *arguments, **keywords) if functions else None

    compile_passes()
    kinds = over_time_cases, constrained_cases, targeting_cases, command_cases
    rows = (row(*case) for kind in kinds for case in kind(baseline) if args.only in case[0])
    figures = table(["Call", "forestall, s", "By hand, s", "Times as fast"], rows)
    if args.write:
        publish("speed", figures)


if __name__ == "__main__":
    main()
