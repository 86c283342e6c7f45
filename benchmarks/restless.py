"""Repeated calls under a cap at each of 52 steps: forestall against the same LP on HiGHS.

Both start from NumPy arrays and end with the optimum, so building and forestall's recheck are on
the clock. HiGHS gets the sparse LP in people, and counts with the better of its dual simplex and
its interior point method, without crossover. Times are CPU seconds, the least of some repeats.
"""

import resource
import time

import highspy
import numpy as np
from page import figure, parser_for, publish, table
from scipy import sparse

from forestall.models import Chain, Group, OverTimeAllocation, StepCap, Treatment
from forestall.solvers import solve

HORIZON, SHARE_CALLED = 52, 0.1


def random_types(types, states, seed):
    """Sizes, starts, rewards, and transitions without and with a call, which moves people up."""
    random = np.random.default_rng(seed)
    untreated = random.dirichlet(np.ones(states), (types, states))
    untreated = 0.5 * untreated + 0.5 * np.eye(states)
    up = np.eye(states, k=1)
    up[-1, -1] = 1
    strength = random.uniform(0.05, 0.6, (types, states, 1))
    called = (1 - strength) * untreated + strength * untreated @ up
    start = random.dirichlet(np.ones(states), types)
    reward = np.linspace(0, 1, states)
    return random.integers(1, 20, types).astype(float), start, reward, untreated, called


def as_problem(sizes, start, reward, untreated, called):
    names = [str(state) for state in range(len(reward))]
    groups = [
        Group(
            str(at),
            sizes[at],
            chain=Chain(names, start[at], transition=untreated[at], reward=reward),
            treatments=[Treatment("call", transition=called[at])],
        )
        for at in range(len(sizes))
    ]
    cap = StepCap(SHARE_CALLED * sizes.sum())
    return OverTimeAllocation(groups=groups, horizon=HORIZON, constraints=[cap])


def with_forestall(*arrays):
    plan = solve(as_problem(*arrays))
    assert plan.status == "optimal", plan
    return plan.objective + plan.baseline


def with_highs(method, seconds, sizes, start, reward, untreated, called):
    """The variables are the people left and the people called, by step, type and state."""
    width = start.size
    later, same = sparse.eye_array(HORIZON, k=-1), sparse.eye_array(HORIZON * width)
    flows = [
        same - sparse.kron(later, sparse.block_diag(moves).T, "csr")
        for moves in (untreated, called)
    ]
    calls = sparse.kron(sparse.eye_array(HORIZON), np.ones((1, width)), "csr")
    matrix = sparse.block_array([flows, [None, calls]], format="csc")
    entering = np.r_[(sizes[:, None] * start).ravel(), np.zeros((HORIZON - 1) * width)]

    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_ = -np.resize(reward, matrix.shape[1])
    model.col_lower_, model.col_upper_ = np.zeros(model.num_col_), np.full(model.num_col_, np.inf)
    model.row_lower_ = np.r_[entering, np.full(HORIZON, -np.inf)]
    model.row_upper_ = np.r_[entering, np.full(HORIZON, SHARE_CALLED * sizes.sum())]
    model.a_matrix_.start_, model.a_matrix_.index_ = matrix.indptr, matrix.indices
    model.a_matrix_.value_ = matrix.data
    highs = highspy.Highs()
    highs.silent()
    for name, value in {"solver": method, "run_crossover": "off", "time_limit": seconds}.items():
        highs.setOptionValue(name, value)
    highs.passModel(model)
    highs.run()
    solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return -highs.getObjectiveValue() if solved else None


def timed(repeats, function, *arguments):
    """The first call's time, the least time, and the result."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - began)
    return times[0], min(times), result


def row(shape, args):
    types, states = map(int, shape.split("x"))
    data = random_types(types, states, args.seed)
    first, ours, value = timed(args.repeats, with_forestall, *data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    finished = []
    for method in ("ipm", "simplex") if args.seconds and types <= 2000 else ():
        _, seconds, optimum = timed(1, with_highs, method, min([args.seconds, *finished]), *data)
        if optimum is not None:
            assert abs(value / optimum - 1) < 1e-5, (shape, value, optimum)
            finished.append(seconds)
    theirs = [figure(min(finished)), figure(min(finished) / ours)] if finished else ["", ""]
    return [f"{types:,} × {states}", f"{ours:.2f} ({first:.2f})", *theirs, f"{peak:.1f} GB"]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("shapes", nargs="*", default=["100x5", "1000x2", "10000x2"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=120, help="for each run of HiGHS, or 0")
    args = parser.parse_args()
    heading = ["Types × states", "forestall", "HiGHS", "Ratio", "Peak memory"]
    figures = table(heading, (row(shape, args) for shape in args.shapes))
    if args.write:
        publish("restless", figures)


if __name__ == "__main__":
    main()
