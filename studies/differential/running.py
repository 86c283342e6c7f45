"""`differential_test`: draw many cases, and compare the solvers with the second model on each."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from importlib import import_module

import numpy as np

from ...base import fields
from ...solvers.parts import solver_names
from ..jobs import run_campaign
from ..validation.instances import instance_numbers
from .case import Case, Draw, Undecided
from .comparing import compare
from .report import CaseFindings, DifferentialTest

PARTS = {  # by problem, the module that holds its `draw`
    "over-time": ".over_time.case",
    "targeting": ".targeting",
    "over-time-trial": ".over_time_trial",
    "language": ".language.case",
}


def differential_test(
    problem: str = "over-time",
    count: int = 300,
    *,
    seed: int = 0,
    solvers: Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> DifferentialTest:
    """Set the solvers against a plain second model, on random mixes of every feature.

    Each result's status, objective and bound must agree with the second model's optimum, and any
    decision must keep the hard constraints by that model's own arithmetic.

    Args:
        problem: The kind of problem to draw: "over-time", "targeting" or "over-time-trial".
        count: How many instances to draw, up to 1,000,000.
        seed: Instance n is `differential_case(problem, n, seed=seed)`.
        solvers: The names of those to test. By default, `auto` and every solver of the problem.
        workers: The number of local processes. By default one for each core, if there are
            100 instances for each.
        executor: Where to run the instances in place of local processes, such as a Dask cluster.

    Returns:
        Each solver's grade on each instance, and how often each feature was drawn. It does not
        depend on `workers`.

    Raises:
        InputError: If the problem or a solver is unknown, or a number is out of range.

    Example:
        >>> differential_test("over-time", 3, solvers=["auto"]).disagreements
        {}
    """
    problem, seed = fields.choice("problem", problem, PARTS), fields.whole("seed", seed)
    if solvers is not None:
        solvers = [
            fields.choice("solver", s, solver_names()) for s in fields.items("solvers", solvers)
        ]
    job = partial(_outcome, problem, seed, solvers)
    numbers = instance_numbers(count)
    outcomes = run_campaign(job, numbers, workers, executor)
    return DifferentialTest(problem, seed, tuple(outcomes))


def differential_case(problem: str, number: int, *, seed: int = 0) -> Case:
    """One instance of `differential_test`, to look into a disagreement.

    Args:
        problem: The kind of problem: "over-time", "targeting" or "over-time-trial".
        number: The instance's number in the report.
        seed: The seed of the test.

    Returns:
        A case, which prints the instance. Its `problem` can go to `solve`, `optimum()` is the
        second model's answer, and `score(result)` is the second model's view of a result.

    Raises:
        InputError: If the problem is unknown, or a number is negative.
    """
    draw: Draw = import_module(PARTS[fields.choice("problem", problem, PARTS)], __package__).draw
    return draw(np.random.default_rng([fields.whole("seed", seed), fields.whole("number", number)]))


def _outcome(problem: str, seed: int, solvers: Sequence[str] | None, number: int) -> CaseFindings:
    features: tuple[str, ...] = ()
    try:
        case = differential_case(problem, number, seed=seed)
        features = tuple(sorted(case.features))
        return CaseFindings(features, compare(case, solvers))
    except Undecided as error:
        return CaseFindings(features, {}, undecided=str(error))
    except Exception as error:
        error.add_note(f"This happened on instance {number} of seed {seed}.")
        raise
