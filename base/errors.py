"""The two ways in which a request can be turned down."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TypeVar

Kind = TypeVar("Kind")


class InputError(ValueError):
    """Bad input. The message names the field, the value and what would work."""


class Refusal(InputError):
    """A sound problem that the chosen method cannot honour in full."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest suggested."""
    names = {option.casefold(): option for option in known}
    if close := get_close_matches(str(name).casefold(), names, n=1):
        return InputError(f"unknown {what} {name!r}. Did you mean {names[close[0]]!r}?")
    listed = ", ".join(list(names.values())[:30]) or "none"
    return InputError(f"unknown {what} {name!r}. The choices are: {listed}.")


def require(given: object, kind: type[Kind], purpose: str, advice: str = "") -> Kind:
    """The argument, if it is of the kind that this purpose needs."""
    if not isinstance(given, kind):
        raise Refusal(f"{purpose} needs {_noun(kind)}, not {_noun(type(given))}. {advice}".strip())
    return given


def _noun(kind: type) -> str:
    return getattr(kind, "noun", f"a {kind.__name__}")
