"""Checks that turn what a user typed into the value that a field holds."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError, unknown

LARGEST = 1e100  # so that products and squares of fields stay finite


def store(instance: object, **values: object) -> None:
    """Store checked values on a frozen dataclass, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def number(
    field: str,
    value: object,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
) -> float:
    """A finite number within the given limits."""
    if isinstance(value, np.floating):  # a float32 would overflow beside `LARGEST`
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{field} must be a number, not {reprlib.repr(value)}.")
    if not abs(value) <= LARGEST:  # type: ignore[operator]
        raise InputError(
            f"{field} must be finite and at most {LARGEST:g} in size, not {reprlib.repr(value)}."
        )
    result = float(value)
    limits = [
        ("at least", least, least is None or result >= least),
        ("above", above, above is None or result > above),
        ("at most", most, most is None or result <= most),
        ("below", below, below is None or result < below),
    ]
    if not all(holds for _, _, holds in limits):
        wanted = " and ".join(f"{words} {at:,.12g}" for words, at, _ in limits if at is not None)
        raise InputError(f"{field} must be {wanted}, not {result:,.12g}.")
    return result


def amount(field: str, value: object) -> float:
    """A quantity, such as money or people, which is 0 or large enough to divide by."""
    result = number(field, value, least=0)
    if 0 < result < 1 / LARGEST:
        raise InputError(f"{field} must be 0 or at least {1 / LARGEST:g}, not {result:g}.")
    return result


def share(field: str, value: object) -> float:
    """A number from 0 to 1. A percentage typed by mistake is pointed out."""
    result = number(field, value, least=0)
    if result > 1:
        hint = f" For {result:g}%, write {result / 100:g}." if result <= 100 else ""
        raise InputError(f"{field} is a share from 0 to 1, not {result:g}.{hint}")
    return result


def whole(field: str, value: object, *, least: int = 0, most: int | None = None) -> int:
    """A whole number within the given limits."""
    result = number(field, value, least=least, most=most)
    if result != math.floor(result):
        raise InputError(f"{field} must be a whole number, not {result:g}.")
    return value if isinstance(value, int) else int(result)


def is_list(value: object) -> bool:
    """Whether a value holds several items in order, as opposed to being one."""
    scalar = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Iterable) and not scalar


def items(field: str, value: Any) -> tuple[Any, ...]:
    """The items of a list, tuple or array."""
    if not is_list(value):
        raise InputError(f"{field} must be a list, not {reprlib.repr(value)}.")
    return tuple(value)


def in_order(field: str, value: Any) -> tuple[Any, ...]:
    """`items`, where each one's place has a meaning, as a step or a state."""
    if isinstance(value, set | frozenset):
        raise InputError(f"{field} must be a list. A set has no order.")
    return items(field, value)


def numbers(field: str, value: object, **limits: float) -> tuple[float, ...]:
    """A list of finite numbers, each within the limits that `number` takes."""
    listed = enumerate(items(field, value), 1)
    return tuple(number(f"{field} (item {at})", item, **limits) for at, item in listed)


def array(field: str, value: object) -> Floats:
    """A copy of some numbers as an array, of whatever shape they have."""
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{field} must be numbers, not {reprlib.repr(value)}.") from None


def one_or_more(field: str, value: object, **limits: float) -> float | tuple[float, ...]:
    """One number, or a list of them."""
    return numbers(field, value, **limits) if is_list(value) else number(field, value, **limits)


def flag(field: str, value: object) -> bool:
    """True or false."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{field} must be true or false, not {reprlib.repr(value)}.")
    return bool(value)


def text(field: str, value: object) -> str:
    """Text that is not blank."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{field} must be some text, not {reprlib.repr(value)}.")
    return value


def choice(field: str, value: object, options: Iterable[str]) -> str:
    """One of the options, whatever the letter case and whether words join by -, _ or a space."""
    known = {plain(option): option for option in options}
    if (key := plain(text(field, value))) not in known:
        raise unknown(field, value, known.values())
    return known[key]


def plain(name: str) -> str:
    """A name without the differences that people do not mean: case, spaces, - and _."""
    return "_".join(name.casefold().replace("-", " ").replace("_", " ").split())
