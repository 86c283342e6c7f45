"""A solver with its backend and options, under the name that a benchmark gives it."""

import pkgutil
import runpy
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base import fields
from ...base.errors import InputError, Refusal
from ...instances import library
from ...instances.typed import typed_option
from ...models import LearningTargeting, OverTimeAllocation, OverTimeTrial
from ...models.problem import Problem
from ...solvers import Settings, Solver
from ...solvers.parts import METHODS, methods_for, solver_names

USUAL = ("dp", "enumeration", "columns", "milp", "milp-full", "dual", "prices", "cvxpy")
_PROBLEM_TYPES: dict[str, type[Problem]] = {
    library.OVER_TIME: OverTimeAllocation,
    library.TARGETING: LearningTargeting,
    library.TRIAL: OverTimeTrial,
}


@dataclass(frozen=True)
class Contender:
    """A solver as it enters a benchmark.

    Args:
        solver: A solver's name, or your own function, as for `solve`.
        backend: The Pyomo or CVXPY solver behind it.
        options: The backend's own options.
        name: Its name in the results. By default, one such as "milp:highs,presolve=off".

    Raises:
        InputError: If the solver is unknown, or takes no backend and is given one.
    """

    solver: str | Solver
    backend: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""

    def __post_init__(self) -> None:
        if not callable(self.solver):
            fields.store(self, solver=fields.choice("solver", self.solver, solver_names()))
            settings = Settings(None, self.backend, self.options)
            for own in (m for m in METHODS if m.name == self.solver and not m.substitute):
                if objection := own.objection_to(settings):
                    raise Refusal(objection)
        method = self.solver
        if callable(method):
            method = getattr(method, "__name__", type(method).__name__)
        head = f"{method}:{self.backend}" if self.backend else method
        spelt = ",".join([head, *(f"{key}={value}" for key, value in self.options.items())])
        fields.store(self, options=dict(self.options), name=self.name or spelt)

    @property
    def is_own(self) -> bool:
        """Whether it is the user's function."""
        return callable(self.solver)

    @property
    def is_trusted(self) -> bool:
        """Whether its word is taken for a search's outcome, until another run refutes it."""
        return not (self.is_own or self.backend or self.options)

    @property
    def process_name(self) -> str:
        """Built-in solvers share a process. Others do not: an option may outlast its run."""
        return "" if self.is_trusted else self.name

    def takes(self, problem: str) -> bool:
        """Whether it is meant for this kind of problem."""
        return self.is_own or self.solver in ("auto", *methods_for(_PROBLEM_TYPES[problem]))


def contenders(given: str | Solver | Contender | Iterable[Any]) -> tuple[Contender, ...]:
    """Make contenders from functions, or from text such as `dp,milp:highs,presolve=off`."""
    found: list[Contender] = []
    listed: Any = given if fields.is_list(given) else [given]
    for item in listed:
        if isinstance(item, str):
            found += _parsed(item)
        else:
            found.append(item if isinstance(item, Contender) else Contender(item))
    names = [contender.name for contender in found]
    if not names:
        raise InputError(f"solvers is empty. Name some, such as {', '.join(USUAL)}.")
    if len(set(names)) < len(names):
        raise InputError(
            f"two solvers are called {max(names, key=names.count)!r}. "
            "Drop one, or tell them apart with Contender(..., name=...)."
        )
    return tuple(found)


def _parsed(text: str) -> list[Contender]:
    """Split text at its commas. A word with = is an option of the solver before it."""
    heads: list[tuple[str, dict[str, Any]]] = []
    for word in map(str.strip, text.split(",")):
        if "=" in word and heads:
            heads[-1][1].update([typed_option(word)])
        else:
            heads.append((word, {}))
    return [_named(head, options) for head, options in heads]


def _named(head: str, options: Mapping[str, Any]) -> Contender:
    first, colon, second = head.rpartition(":") if ":" in head else (head, "", "")
    try:
        name = fields.choice("solver", first, solver_names())
    except InputError as error:
        if colon and (function := _imported(first, second)):
            return Contender(function, options=options)
        raise InputError(
            f"{error} Name a backend as milp:cbc or cvxpy:scs, and your own as FILE.py:FUNCTION."
        ) from None
    return Contender(name, second.strip() or None, options)


def _imported(source: str, name: str) -> Solver | None:
    """Load the function FILE.py:NAME or MODULE:NAME. Return None if there is no such module."""
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise InputError(f"cannot read {source}: there is no such file.")
        sys.path.append(str(Path(source).resolve().parent))  # for the modules beside it
        try:
            found = runpy.run_path(source).get(name)
        except Exception as error:
            raise InputError(f"cannot load {source}: {type(error).__name__}: {error}") from error
    else:
        try:
            found = getattr(pkgutil.resolve_name(source), name, None)
        except (ImportError, AttributeError, ValueError):
            return None
    if not callable(found):
        raise InputError(f"{source} has no function {name!r}.")
    solver: Solver = found
    return solver
