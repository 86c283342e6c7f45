"""Proposition 1: a policy learnt from n people is within about 1/√n of optimal and feasible."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping, frozen
from ...base.errors import InputError, require
from ...base.report import Columns, Report, records
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...solvers import Settings, evaluate
from ...solvers.parts import solve_with
from ..jobs import run_jobs

MEASURES = ("objective", "spend", "utility")


@dataclass(frozen=True, eq=False, repr=False)
class RootN(Report):
    """How far policies learnt from samples land from the optimal design, on the whole table."""

    sizes: tuple[int, ...]
    errors: Mapping[str, Floats]  # root mean square, relative to the optimal design's figure
    unusable: tuple[int, ...]  # samples that were infeasible or lacked a group
    repeats: int
    seed: int

    @property
    def title(self) -> str:
        return "Out-of-sample error of a policy, by the size of its sample"

    @property
    def slopes(self) -> dict[str, float | None]:
        """Each error's slope against n, in logarithms: −0.5 is the root-n rate."""

        def slope(errors: Floats) -> float | None:
            seen = errors > 1e-9  # below that it is the solver's rounding
            if seen.sum() < 2:
                return None
            return float(np.polyfit(np.log(self.sizes)[seen], np.log(errors[seen]), 1)[0])

        return {name: slope(errors) for name, errors in self.errors.items()}

    def facts(self) -> Mapping[str, object]:
        slopes = {f"slope of {name} error": s and round(s, 2) for name, s in self.slopes.items()}
        return {**slopes, "root-n rate": -0.5, "samples of each size": self.repeats}

    def tables(self) -> Mapping[str, Columns]:
        errors = {f"{name}_error": values for name, values in self.errors.items()}
        table: Columns = {"size": self.sizes, **errors, "unusable": self.unusable}
        return {"Relative error, root mean square": table}

    def fields(self) -> Mapping[str, object]:
        rows = records(self.columns())
        return {"slopes": self.slopes, "repeats": self.repeats, "seed": self.seed, "sizes": rows}


def root_n(
    problem: LearningTargeting,
    sizes: Iterable[int] = (250, 1000, 4000, 16000, 64000),
    *,
    repeats: int = 50,
    seed: int = 0,
    workers: int | None = None,
) -> RootN:
    """Take the table as the population, learn policies from samples of it, and apply each to it.

    Args:
        problem: A problem whose optimal design has a policy.
        sizes: The sample sizes to try, at least two.
        repeats: The samples of each size. Default: 50.
        seed: Of the samples. Default: 0.
        workers: How many processes to use. By default, only this one.

    Returns:
        For each size, the root-mean-square error in the objective, the spend and the utility.

    Raises:
        InputError: An argument is out of range, or the problem has no policy.
    """
    require(problem, LearningTargeting, "the root-n study")
    counts = tuple(
        sorted({fields.whole("sizes", n, least=2) for n in fields.items("sizes", sizes)})
    )
    repeats = fields.whole("repeats", repeats, least=1, most=100_000)
    if len(counts) < 2:
        raise InputError("a rate needs at least two different sizes.")
    problem = _with_limits_for_any_sample(problem)
    optimum = solve_with(problem, "auto", Settings())
    optimum.policy()  # a problem that has none is refused before the work starts
    draws = [(fields.whole("seed", seed), size, at) for size in counts for at in range(repeats)]
    learnt = iter(list(run_jobs(partial(_learn, problem), draws, workers=workers, label="samples")))
    truth, errors, unusable = _figures(optimum), [], []
    for _ in counts:
        figures = [found for found in islice(learnt, repeats) if found is not None]
        off = np.reshape(figures, (-1, len(MEASURES))) - truth
        mean_square = (off**2).sum(axis=0) / (len(off) or np.nan)
        errors.append(np.sqrt(mean_square) / np.where(truth == 0, 1, np.abs(truth)))
        unusable.append(repeats - len(figures))
    by_measure = FrozenMapping(zip(MEASURES, frozen(np.transpose(errors)), strict=True))
    return RootN(counts, by_measure, tuple(unusable), repeats, seed)


def _with_limits_for_any_sample(problem: LearningTargeting) -> LearningTargeting:
    """The same problem, with a target and a budget that do not depend on who is in the table."""
    penalty = problem.budget_penalty
    if penalty is not None and problem.budget_people is not None:
        penalty *= problem.headcount
    return replace(
        problem,
        utility_share=None,
        min_utility=problem.target,
        budget=problem.budget_share,
        budget_people=None,
        budget_penalty=penalty,
    )


def _learn(problem: LearningTargeting, draw: tuple[int, int, int]) -> Floats | None:
    """The population's figures under the policy of one sample, drawn with replacement."""
    _, size, _ = draw
    weights = np.broadcast_to(problem.weights, len(problem.table))
    draws = np.random.default_rng(draw).multinomial(size, weights)
    sample = problem.table.take(draws > 0).with_columns({"times drawn": draws[draws > 0]})
    try:
        design = solve_with(replace(problem, data=sample, weight="times drawn"), "auto", Settings())
        probabilities = design.policy().probabilities(problem.table)
    except InputError:  # the sample is infeasible, or lacks a group that the population has
        return None
    return _figures(evaluate(problem, probabilities=probabilities))


def _figures(design: Design) -> Floats:
    return np.array([getattr(design, name) for name in MEASURES], dtype=float)
