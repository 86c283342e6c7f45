"""The solver `cvxpy`: program (1) as a cone program. It takes any convex constraint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....base.deadline import grace
from ....base.errors import require
from ....models.language.affine import Affine
from ....models.language.program import Row
from ....models.result import Status
from ....models.targeting.problem import LearningTargeting
from ...certify.recheck import certify
from ...certify.targeting import DesignEvaluator
from ...features import Feature
from ...interface import Answer, Settings
from ...method import Method, always
from ..cuts import AnswerWithCut, NativeCut

if TYPE_CHECKING:
    from .backend import BackendResult
    from .model import ConvexModel

_RETRIES = 2  # each is scaled around the last answer, and a third seldom differs
_SMALL_P = 0.01  # under it, or as near to 1, a cone that is scaled for a middling p loses digits
_GUESSES = 0.1, _SMALL_P  # at everyone's p after a solve with no answer, by the retries still left
_SHARE_FOR_THE_SEARCH = 0.95  # of the time; the rest is for the solve at its integers


def solve_cvxpy(problem: LearningTargeting, settings: Settings) -> Answer:
    """Solve with a conic solver: Clarabel, unless the settings name another backend.

    SCIP, Gurobi and CPLEX search any integers themselves. With other backends HiGHS does, through
    tangent cuts, and the backend "highs" sends the options there.
    """
    from .backend import backend_name, takes_integers

    has_integers, options = problem.program.has_integers, None
    # Looking for a conflict may drop the constraint that had the integers.
    if backend_name(settings) == "HIGHS" and (has_integers or settings.any_feasible):
        options, settings = settings.options, replace(settings, backend=None, options={})
    if not has_integers:
        return _solve_accurately(problem, settings)
    if takes_integers(settings):
        answer = _solve_with_integers(problem, settings)
        if answer.outcome != "infeasible":
            return answer
        settings = replace(settings, backend=None, options={})  # for HiGHS to confirm it
    from ..integers.outer_approximation import choose_integers

    solve_continuous = partial(_solve_continuous, problem)
    by_group = backend_name(settings) == "CLARABEL"
    return choose_integers(problem, solve_continuous, settings, by_group=by_group, options=options)


CVXPY = Method(
    "cvxpy",
    LearningTargeting,
    solve_cvxpy,
    takes={Feature.OWN_VARIABLES, Feature.INTEGERS, Feature.NATIVE},
    worth_trying=always,
    takes_backend=always,
)


def to_cvxpy(problem: LearningTargeting) -> Any:
    """The problem as a `cvxpy.Problem` with the same optimal value.

    Args:
        problem: The problem to write out.

    Returns:
        A problem whose `var_dict["p"]` holds the probability of each person in the trial. Each
        constraint's `label` is its name. Rows are scaled so that each person's part in them is of
        order 1.

    Raises:
        Refusal: The problem is not a `LearningTargeting`, a native constraint is not convex, or it
            holds a logarithm or a power.
    """
    require(problem, LearningTargeting, "program (1)", "For the MILP, use to_pyomo.")
    problem.program.require_no_curves("an exported model")
    import cvxpy as cp

    from .model import ConvexModel

    model = ConvexModel(problem, merge=False, integers=True)
    return cp.Problem(cp.Minimize(model.objective), model.constraints)


def _solve_accurately(problem: LearningTargeting, settings: Settings) -> Answer:
    """Solve; and again, more tightly and scaled around the answer, if that is not accurate."""
    from .model import ConvexModel

    near, building, earlier = None, 0.0, Answer(None)
    for retries_left in range(_RETRIES, -1, -1):
        began = perf_counter()
        model = ConvexModel(problem, fixed={}, near=near)
        building += perf_counter() - began
        # A native's bound rests on the prices of all of p, which a loose solve seldom gets right.
        ended = model.solve(settings, tight=near is not None or bool(problem.program.natives))
        answer = _answer(model, ended)
        if problem.program.natives and ended.solved and (cut := model.native_cut()):
            answer = replace(answer, bound=_bound_with_cut(problem, answer, cut))
        building += ended.compile_seconds
        if answer.stopped_early and answer.decision is None:
            answer = replace(earlier, outcome=answer.outcome)
        earlier = answer
        at_users_limit = ended.at_own_limit and settings.options
        if not retries_left or at_users_limit or answer.stopped_early or settings.out_of_time:
            break
        if certify(problem, answer).status is not Status.INACCURATE:
            break
        guess = np.full(model.people.size, _GUESSES[retries_left - 1])
        near = model.solution() if ended.solved else guess
    return replace(answer, build_seconds=building)


def _bound_with_cut(problem: LearningTargeting, answer: Answer, cut: NativeCut) -> float | None:
    """The bound from an answer's prices, with a cut in place of the native constraints."""
    program = problem.program
    line = Affine({program.view.individual: csr_array(cut.slopes[None])}, np.array([cut.constant]))
    values = {block: answer.auxiliaries[block.name] for block in program.variables}
    bound = DesignEvaluator(problem).least_cost(answer.prices, values, Row("", "", line))
    return bound if np.isfinite(bound) else None


def _solve_continuous(
    problem: LearningTargeting, fixed: Mapping[str, Floats], settings: Settings
) -> Answer:
    """Solve with the named variables fixed, and with any other integers free to be fractions."""
    model, ended = _solve_twice(problem, fixed, settings)
    answer = _answer(model, ended)
    if not problem.program.natives or answer.stopped_early:
        return answer
    cut = model.native_cut() if ended.solved else model.separating_cut(settings)
    return AnswerWithCut(**vars(replace(answer, prices=model.prices())), cut=cut)


def _solve_twice(
    problem: LearningTargeting, fixed: Mapping[str, Floats], settings: Settings
) -> tuple[ConvexModel, BackendResult]:
    """Solve tightly with these variables fixed; and again, around the answer, if that is in doubt.

    Integers hide the gap from the recheck, so the solver's own status has to decide.
    """
    from .model import ConvexModel

    model = ConvexModel(problem, fixed=fixed)
    ended = model.solve(settings, tight=True)
    if ended.outcome not in ("finished", "failed"):
        return model, ended
    near = model.solution() if ended.solved else np.full(model.people.size, _SMALL_P)
    if ended.accurate and _SMALL_P < near.min() <= near.max() < 1 - _SMALL_P:
        return model, ended
    second = ConvexModel(problem, fixed=fixed, near=near)
    again = second.solve(settings, tight=True)
    is_better = again.accurate or not ended.solved
    return (second, again) if is_better else (model, ended)


def _solve_with_integers(problem: LearningTargeting, settings: Settings) -> Answer:
    """Let the backend search. Clarabel then solves at its integers, for accuracy and for prices."""
    from .model import ConvexModel

    model = ConvexModel(problem, integers=True)
    found = _answer(model, model.solve(settings.with_share_of_time(_SHARE_FOR_THE_SEARCH)))
    if found.decision is None:
        return found
    integers = (block.name for block in problem.program.variables if block.integer)
    fixed = {name: found.auxiliaries[name].round() for name in integers}
    with grace():
        exact = _answer(*_solve_twice(problem, fixed, replace(settings, backend=None, options={})))
    if exact.outcome == "finished":
        found = replace(
            found, decision=exact.decision, prices=exact.prices, auxiliaries=exact.auxiliaries
        )
    outcome = "finished" if found.outcome == "failed" else found.outcome  # at a limit on nodes
    return replace(found, outcome=outcome, integers_fixed=True)


def _answer(model: ConvexModel, ended: BackendResult) -> Answer:
    # Prices prove that the rows cannot hold only if no native has a part in it.
    has_prices = ended.solved or (ended.outcome == "infeasible" and not model.program.natives)
    needs_its_bound = not (model.program.is_linear and has_prices and model.prices())
    return Answer(
        model.decision() if ended.solved else None,
        model.prices() if has_prices else {},
        model.variables() if ended.solved else {},
        bound=ended.bound * model.unit if needs_its_bound and ended.bound is not None else None,
        outcome=ended.outcome,
        message=ended.message,
        build_seconds=ended.compile_seconds,
        nodes=ended.nodes,
    )
