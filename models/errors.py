"""The two ways in which a request can be turned down."""

from collections.abc import Iterable
from difflib import get_close_matches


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
