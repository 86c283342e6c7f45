"""The class over highspy, against hand-solved programs and SciPy's `linprog`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from forestall.base.deadline import catching_ctrl_c
from forestall.base.errors import InputError, Refusal
from forestall.solvers.lp.highs import Highs


def knapsack(**options):
    """Take the first and the last, for 17."""
    return Highs(
        [10, 6, 7], 0, 1, [[5, 4, 3]], row_upper=8, integer=True, maximize=True, options=options
    )


def market_split():
    """Easy to meet nearly, and far too hard to finish."""
    matrix = np.random.default_rng(0).integers(0, 100, (6, 50))
    half = matrix.sum(axis=1) // 2
    program = Highs(np.zeros(50), 0, 1, matrix, half, half, integer=True)
    program.add_columns(np.ones(12), matrix=np.hstack([np.eye(6), -np.eye(6)]))
    return program


@pytest.mark.parametrize("sign", [1, -1])
def test_duals_are_slopes_of_the_optimum(sign):
    program = Highs(
        [3 * sign, 2 * sign], 0, 1, [[1, 1]], row_upper=1.5, maximize=sign > 0, offset=1
    )
    found = program.run()
    assert (found.outcome, found.objective, found.bound) == ("finished", *[1 + 4 * sign] * 2)
    assert found.values.tolist() == [1, 0.5]
    assert found.duals.tolist() == [2 * sign]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_array])
def test_a_changed_program_matches_one_written_afresh(form):
    random = np.random.default_rng(1)
    matrix = random.random((6, 9)) * (random.random((6, 9)) < 0.7)
    cost, limits, upper = -random.random(9), random.random(6), random.random(9)
    program = Highs(np.ones(5), matrix=form(matrix[:4, :5]), row_upper=1)
    program.run()
    program.add_columns(np.ones(4), matrix=form(matrix[:4, 5:]))
    program.add_rows(form(matrix[4:]), upper=limits[4:])
    program.set_row_bounds(-np.inf, limits[[3, 0, 2, 1]], [3, 0, 2, 1])
    program.set_costs(cost)
    program.set_bounds(0, upper)
    program.delete_columns([7, 2])
    kept = np.delete(np.arange(9), [2, 7])
    fresh = linprog(cost[kept], matrix[:, kept], limits, bounds=np.c_[0 * upper, upper][kept])
    assert program.shape == (6, 7)
    assert program.run().objective == pytest.approx(fresh.fun, rel=1e-9)


def test_integers_give_a_bound_and_no_duals():
    seen = []
    found = market_split().run(0.5, lambda values, objective, _: seen.append((values, objective)))
    assert found.outcome == "time_limit"
    assert found.duals is None
    assert found.bound < found.objective == pytest.approx(seen[-1][1])
    assert seen[-1][0] == pytest.approx(found.values)


def test_a_start_is_kept_when_there_is_no_time_to_improve_it():
    program = knapsack(mip_max_nodes=0, presolve="off")
    program.start_from([0, 1, 1 + 1e-5])
    assert program.run().objective >= 13


def test_each_run_has_its_own_time():
    program = market_split()
    program.run(0.6)
    began = time.perf_counter()
    assert program.run(0.2).outcome == "time_limit"
    assert time.perf_counter() - began >= 0.15
    assert program.run(0).outcome == "time_limit"


def test_infeasible_and_unbounded_are_told_apart():
    for integer in False, True:
        assert Highs([1], 0, 1, [[1]], 2, integer=integer).run().outcome == "infeasible"
        endless = Highs([-1, 0], matrix=[[1, -1]], row_upper=1, integer=integer).run()
        assert (endless.outcome, endless.values) == ("unbounded", None)


def test_a_tiny_coefficient_counts_and_a_huge_one_is_refused():
    found = Highs([1], 0, 1e12, [[1e-10]], row_upper=1, maximize=True).run()
    assert found.objective == pytest.approx(1e10)
    with pytest.raises(Refusal, match="1e15"):
        Highs([1], matrix=[[1e16]], row_upper=1)


@pytest.mark.parametrize("options", [{"mip_gap": 1}, {"threads": "many"}, {"threads": [1]}])
def test_a_wrong_option_is_an_error(options):
    with pytest.raises(InputError, match="HiGHS"):
        knapsack(**options)


def test_the_number_of_threads_may_change_while_others_solve():
    def best(threads):
        return knapsack(threads=threads).run().objective

    assert [best(2), best(1)] == [17, 17]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(best, [2, 1, 3] * 4)) == [17] * 12


def test_ctrl_c_returns_the_best_so_far_and_the_program_runs_again(ctrl_c):
    program = market_split()
    with catching_ctrl_c() as keys:
        found = program.run(60, ctrl_c)
    assert (found.outcome, keys.pressed) == ("time_limit", True)
    assert found.objective == pytest.approx(found.values[50:].sum())
    assert program.run(0.1).outcome == "time_limit"


def test_a_search_that_will_not_stop_is_left_behind(monkeypatch, ctrl_c):
    """HiGHS looks at no request during the first relaxation of a search."""
    program, released = market_split(), threading.Event()

    def deaf(_):
        ctrl_c()
        released.wait(60)

    with monkeypatch.context() as patch, catching_ctrl_c():
        patch.setattr(highspy.Highs, "run", deaf)
        found, threads = program.run(), threading.active_count()
    released.set()
    assert (found.outcome, found.values, threads > 1) == ("time_limit", None, True)
    assert program.run(0.1).outcome == "time_limit"
