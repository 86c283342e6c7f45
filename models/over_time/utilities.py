"""What it is worth to treat a person of risk p at step t."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from .functions import PROBE, over_risks


class Utility(ABC):
    """uᵗ(p). A new utility needs `value`, and `jumps` if it is not smooth."""

    kind: ClassVar[str] = ""

    @abstractmethod
    def value(self, step: int, p: Floats, horizon: int) -> Floats:
        """The utility at each risk."""

    def jumps(self, step: int, horizon: int) -> Iterable[float]:
        """The risks at which it jumps or has a kink."""
        return ()

    def is_monotone(self, horizon: int) -> bool:
        """Whether it rises with p and falls with t, as Theorem 5.1 assumes, on a fine grid."""
        table = np.array([self.value(step, PROBE, horizon) for step in range(1, horizon + 1)])
        noise = 1e-12 * np.abs(table).max()
        return bool(
            (np.diff(table, axis=1) >= -noise).all() and (np.diff(table, axis=0) <= noise).all()
        )


@dataclass(frozen=True)
class Prevention(Utility):
    """Eq. (2): the chance of failing by the horizon if untreated, 1 − (1 − p)^(T − t)."""

    kind = "prevention"

    def value(self, step: int, p: Floats, horizon: int) -> Floats:
        if step == horizon:
            return np.zeros_like(p)
        with np.errstate(divide="ignore"):
            return np.asarray(-np.expm1((horizon - step) * np.log1p(-p)))

    def is_monotone(self, horizon: int) -> bool:
        return True


@dataclass(frozen=True)
class Eligibility(Utility):
    """Section 4.1: u* for treating someone whose Eq. (2) utility is at least u*, and else 0.

    Args:
        threshold: u*, the least chance of failing by the horizon that makes a person eligible.
    """

    kind = "eligibility"

    threshold: float

    def __post_init__(self) -> None:
        fields.store(self, threshold=fields.number("threshold", self.threshold, above=0, below=1))

    def cutoff(self, step: float, horizon: int) -> float:
        """Eq. (6): cᵗ, the least eligible risk. Nobody is eligible at the horizon."""
        if step >= horizon:
            return np.inf
        return float(-np.expm1(np.log1p(-self.threshold) / (horizon - step)))

    def value(self, step: int, p: Floats, horizon: int) -> Floats:
        # A discrete risk that is exactly cᵗ is eligible, whichever way the cutoff was rounded.
        return np.where(p >= self.cutoff(step, horizon) * (1 - 1e-14), self.threshold, 0.0)

    def jumps(self, step: int, horizon: int) -> Iterable[float]:
        return [self.cutoff(step, horizon)] if step < horizon else []


@dataclass(frozen=True)
class CustomUtility(Utility):
    """Any utility of the step and the risk.

    Args:
        function: `function(t, p)`, with t counted from 1. p may be an array or one number.
        breakpoints: The risks at which it jumps or has a kink, or a function of t that gives them.
    """

    function: Callable[[int, Any], Any]
    breakpoints: Sequence[float] | Callable[[int], Iterable[float]] = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(
                "utility must be Prevention(), Eligibility(threshold) or a function of (t, p),"
                f" not {self.function!r}."
            )
        if not callable(self.breakpoints):
            fields.store(self, breakpoints=fields.numbers("breakpoints", self.breakpoints))

    def value(self, step: int, p: Floats, horizon: int) -> Floats:
        return over_risks(f"utility at step {step}", lambda risk: self.function(step, risk), p)

    def jumps(self, step: int, horizon: int) -> Iterable[float]:
        return self.breakpoints(step) if callable(self.breakpoints) else self.breakpoints


UTILITIES = (Prevention, Eligibility)
