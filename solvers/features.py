"""What a problem asks of a solver. A `Method` lists those of these that it can honour."""

from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import Any

from ..models.language.affine import Block
from ..models.language.program import Program
from ..models.over_time.constraints import WholeTreatments
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.theorem import beyond_the_budget
from ..models.problem import Problem


class Feature(Enum):
    """Something that a problem may have beyond its paper's own case."""

    NATIVE = auto()  # a constraint in Pyomo's or CVXPY's own terms
    LARGE_INTEGERS = auto()  # integers that run to tens of millions, too many to branch on
    INTEGERS = auto()  # any besides the next two kinds
    ROUNDS = auto()  # `view.rounds`
    WHOLE_TREATMENTS = auto()  # that constraint, with no penalty
    CONSTRAINTS = auto()  # over time: any rule besides the budget, or another objective
    SCENARIOS = auto()
    SEVERAL_TREATMENTS = auto()
    PEOPLE_STAY = auto()  # after a treatment, so that they may be treated again
    SINGLE_STATES = auto()  # over time: rows that read more than each step's totals
    OWN_VARIABLES = auto()  # from `view.variable`


def features_of(problem: Problem) -> dict[Feature, str]:
    """Each feature that a problem has, with the words in which a solver refuses it."""
    program = problem.program
    integers = [block for block in program.variables if block.integer]
    large = [block for block in integers if (program.scales[block] > 1).any()]
    found = {
        Feature.NATIVE: _naming((rule.title for rule in program.natives), "is native"),
        Feature.LARGE_INTEGERS: _naming(_readers(program, large), "has integers past ten million"),
        Feature.INTEGERS: _naming(_readers(program, integers), "needs integers"),
    }
    if isinstance(problem, OverTimeAllocation):
        found |= _over_time(problem, integers)
    own = _readers(program, program.own_variables)
    found[Feature.OWN_VARIABLES] = _naming(own, "has variables of its own")
    return {feature: words for feature, words in found.items() if words}


def whole_treatment_rules(problem: OverTimeAllocation) -> list[str]:
    """The titles of the hard `whole-treatments` constraints."""
    return [r.title for r in problem.rules if type(r) is WholeTreatments and r.penalty is None]


def _over_time(problem: OverTimeAllocation, integers: list[Block]) -> dict[Feature, str]:
    program, decision, whole = problem.program, problem.decision, whole_treatment_rules(problem)
    others = _readers(program, [block for block in integers if block is not decision.rounds])
    rounds = _readers(program, [block for block in integers if block is decision.rounds])
    by_state = set(program.blocks) - {*program.variables, *decision.tallies}
    return {
        Feature.INTEGERS: _naming((o for o in others if o not in whole), "has other integers"),
        Feature.ROUNDS: _naming(rounds, "needs integers"),
        Feature.WHOLE_TREATMENTS: _naming(whole, "needs integers"),
        Feature.CONSTRAINTS: ", ".join(map(repr, beyond_the_budget(problem))),
        Feature.SCENARIOS: "scenarios" if problem.scenarios else "",
        Feature.SEVERAL_TREATMENTS: "several treatments" if problem.lattice.treatments > 1 else "",
        Feature.PEOPLE_STAY: _naming(problem.repeatable_treatments, "keeps those who are given it"),
        Feature.SINGLE_STATES: _naming(
            _readers(program, by_state), "reads single states, or who is left or fails"
        ),
    }


def _readers(program: Program[Any], blocks: Collection[Block]) -> list[str]:
    """The constraints whose rows hold any of these blocks, and then the objective if it does."""
    expressions = [(row.owner, row.excess) for row in program.rows]
    expressions += [] if program.objective is None else [("objective", program.objective)]
    return [owner for owner, own in expressions if not own.terms.keys().isdisjoint(blocks)]


def _naming(titles: Iterable[str], reason: str) -> str:
    return next((f"{title!r}, which {reason}" for title in titles), "")
