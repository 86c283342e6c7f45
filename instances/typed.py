"""Values as they are typed on a command line: spelt as in an instance file, quotes optional."""

import math
import re
import tomllib
from decimal import Decimal
from typing import Any

from ..base.errors import InputError

MOST_VALUES = 100_000

_NUMBER = r"[+-]?(?!0\d)(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?"  # not the 05 of 0,05
_RANGE = re.compile(rf"({_NUMBER}):({_NUMBER})(?::(x?)({_NUMBER}))?")


def typed_value(text: str) -> Any:
    """Return a number, flag, list or table if the text spells one, and otherwise the text."""
    word = text.strip()
    try:
        return tomllib.loads(f"value = {word}")["value"]
    except (ValueError, RecursionError):
        return float(word) if re.fullmatch(_NUMBER, word) else word  # TOML has no .5


def typed_option(text: str) -> tuple[str, Any]:
    """Split NAME=VALUE into the name and the typed value."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"an option is NAME=VALUE, not {text!r}.")
    return name.strip(), typed_value(value)


def typed_values(text: str) -> list[Any]:
    """Read values and ranges with commas between them: `1,2,5`, `0:1:0.25` or `0.001:1:x10`.

    A range is FIRST:LAST:STEP and includes both ends. The step is 1 if left out; `x10` multiplies.
    """
    words, word = [], ""
    for piece in text.split(","):
        word += piece
        if word.strip().startswith(("[", "{", '"', "'")) and typed_value(word) == word.strip():
            word += ","  # this comma is within a list, a table or quotes
        else:
            words.append(word.strip())
            word = ""
    if word:
        raise InputError(f"cannot read {word[:-1]!r}. Spell lists and tables as in TOML.")
    if not all(words):
        raise InputError(f"{text!r} has an empty value. Write values as 1,2,5 or as 0:1:0.25.")
    return [value for word in words for value in _expanded(word)]


def _expanded(word: str) -> list[Any]:
    if not (match := _RANGE.fullmatch(word.lower())):
        return [typed_value(word)]
    # Decimals, so that 0.1:0.3:0.1 ends on 0.3 and not on 0.30000000000000004.
    first, last, step = (Decimal(match[part] or 1) for part in (1, 2, 4))
    if match[3]:
        valid = min(first, last, step) > 0 and step != 1
        steps = (last / first).ln() / step.ln() if valid else Decimal(-1)
    else:
        steps = (last - first) / step if step else Decimal(-1)
    if steps < 0 or (first != last and steps < 1 - 1e-9):
        raise InputError(f"the range {word} is FIRST:LAST:STEP, but its step does not lead there.")
    if steps >= MOST_VALUES:
        raise InputError(f"the range {word} has over {MOST_VALUES:,} values. Take a longer step.")
    places = range(math.floor(steps + Decimal("1e-9")) + 1)
    values = [first * step**place if match[3] else first + step * place for place in places]
    whole = all(value == int(value) for value in values)
    return [int(value) if whole else float(value) for value in values]
