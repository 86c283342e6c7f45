"""`Method`: a solver, with all that `solve`, `auto` and `check` need to know of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..models.problem import Problem
from .features import Feature
from .interface import Settings, Solver


def always(_: object) -> bool:
    """Yes, whatever is asked about."""
    return True


def never(_: object) -> bool:
    """No, whatever is asked about."""
    return False


@dataclass(frozen=True)
class Method:
    """A built-in solver. It never calls another: `auto` runs several where one is not enough.

    Args:
        name: What `solve` and results call it.
        problem_type: The class of the problems that it solves.
        solve: The function from such a problem and `Settings` to an `Answer`. It raises `Refusal`
            for what only it can tell, such as a size limit.
        takes: The features that it can honour. It is never given a problem with any other.
        needs: A feature without which it has nothing to do, and what to call that.
        worth_trying: Whether `auto` should run it on a problem that it takes. By default never.
        worth_checking: Whether it would end in good time, so that `check` runs it. By default yes.
        takes_backend: Whether it can run on the backend of a given name. By default it takes no
            backend, and no options.
        relaxation: Gives an easier problem, which is solved first and becomes `settings.start`.
        substitute: The name of the method that runs in its place on what it does not take.
    """

    name: str
    problem_type: type[Problem]
    solve: Solver
    takes: Collection[Feature] = ()
    needs: tuple[Feature, str] | None = None
    worth_trying: Callable[[Any], bool] = never
    worth_checking: Callable[[Any], bool] = always
    takes_backend: Callable[[str], bool] | None = None
    relaxation: Callable[[Any], Problem] | None = None
    substitute: str | None = None

    def obstacle(self, features: Mapping[Feature, str], settings: Settings) -> str:
        """Why it cannot run on a problem with these features, or nothing if it can."""
        if reason := self.objection_to(settings):
            return reason
        if self.needs and self.needs[0] not in features:
            return f"{self.name} needs {self.needs[1]}."
        lacking = (words for feature, words in features.items() if feature not in self.takes)
        return next((f"{self.name} cannot honour {words}." for words in lacking), "")

    def objection_to(self, settings: Settings) -> str:
        """Why it would have to ignore part of these settings, or nothing if it need not."""
        if self.takes_backend is None:
            is_given = bool(settings.backend or settings.options)
            return f"{self.name} takes no backend and no options." if is_given else ""
        if settings.backend and not self.takes_backend(settings.backend):
            return f"{self.name} cannot run on the backend {settings.backend!r}."
        return ""
