"""Native constraints as a linear cut, which is how prices and HiGHS can take them into account."""

from dataclasses import dataclass

from ...base.arrays import Floats
from ..interface import Answer


@dataclass(frozen=True, eq=False)
class NativeCut:
    """What the native constraints imply: `slopes @ p + constant` is at most their penalty.

    If `hard`, it is at most 0. Here p is for the people in the trial.
    """

    slopes: Floats
    constant: float
    hard: bool


@dataclass(frozen=True, eq=False)
class AnswerWithCut(Answer):
    """A continuous solve's answer, with what it learnt about the native constraints."""

    cut: NativeCut | None = None
