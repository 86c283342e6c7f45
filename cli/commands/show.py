"""Print an instance as algebra: its objective, constraints and variables, in its own units."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import dataclass

from ...base.errors import InputError
from ...base.report import Note, Report
from ...models.language.algebra import Algebra
from ...models.result import Status
from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_instance(parser)
    parser.add_argument(
        "--conflict",
        action="store_true",
        help="solve it, and show only the constraints that cannot hold together",
    )
    options.add_time_limit(parser)
    parser.add_argument("--latex", action="store_true", help="print it as LaTeX")


def run(args: Namespace) -> Report:
    problem = options.load_instance(args)
    if not args.conflict:
        if args.time_limit is not None:
            raise InputError("--time-limit goes only with --conflict.")
        return _Shown.of(problem.algebra(), args.latex)
    from ...solvers import solve

    result = solve(problem, time_limit=args.time_limit)
    if result.status != Status.INFEASIBLE:
        return Note("No conflict to show", {"status": result.status})
    return _Shown.of(result.problem.algebra(result.conflict), args.latex)


@dataclass(frozen=True, eq=False, repr=False)
class _Shown(Note):
    """A report whose text is the algebra alone, and whose JSON has it in both forms."""

    @classmethod
    def of(cls, algebra: Algebra, as_latex: bool) -> "_Shown":
        forms: Mapping[str, object] = {"algebra": str(algebra), "latex": algebra.latex}
        return cls(algebra.latex if as_latex else algebra, forms)

    def __repr__(self) -> str:
        return str(self.heading)
