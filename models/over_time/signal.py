"""What the planner sees of each person at each step: Eq. (1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError
from .functions import PROBE, over_risks
from .quadrature import Nodes, safe_log


@dataclass(frozen=True)
class Signal:
    """Eq. (1): at each step a person gives a warning with chance p̃ = ε + (1 − 2ε) f(p).

    By default f(p) = (1 − (1 − p)^exponent)^power, which is p itself.

    Args:
        noise: ε, the chance that a signal is flipped, from 0 (the default) to below 0.5.
        exponent: Above 1, warnings are commoner than failures. By default 1.
        power: Above 1, low risks give fewer warnings. By default 1.
        function: Any increasing f with values in [0, 1], in place of `exponent` and `power`.
        breakpoints: The risks at which that function jumps or has a kink.
    """

    noise: float = 0.0
    exponent: float = 1.0
    power: float = 1.0
    function: Callable[[Any], Any] | None = None
    breakpoints: Sequence[float] = ()

    def __post_init__(self) -> None:
        fields.store(
            self,
            noise=fields.number("noise", self.noise, least=0, below=0.5),
            exponent=fields.number("exponent", self.exponent, least=1e-6, most=1e6),
            power=fields.number("power", self.power, least=1e-6, most=1e6),
            breakpoints=fields.numbers("breakpoints", self.breakpoints),
        )
        if self.function is None:
            return
        if not callable(self.function) or (self.exponent, self.power) != (1, 1):
            raise InputError("function must be a Python function, given without exponent or power.")
        f = over_risks("the signal's function", self.function, PROBE)
        if f.min() < 0 or f.max() > 1 or np.diff(f).min() < -1e-12:
            raise InputError("the signal's function must increase with p and stay within [0, 1].")

    def log_chances(self, nodes: Nodes) -> tuple[Floats, Floats]:
        """log p̃ and log(1 − p̃) at each node."""
        floor, span = safe_log(self.noise), np.log1p(-2 * self.noise)
        warning, quiet = self._log_f(nodes)
        return np.logaddexp(floor, span + warning), np.logaddexp(floor, span + quiet)

    def chance(self, p: Floats) -> Floats:
        """p̃ at each risk."""
        return np.exp(self.log_chances(Nodes.at(p, np.zeros_like(p)))[0])

    def _log_f(self, nodes: Nodes) -> tuple[Floats, Floats]:
        if self.function is not None:
            f = np.clip(over_risks("the signal's function", self.function, nodes.p), 0, 1)
            return safe_log(f), safe_log(1 - f)
        log_f, log_rest = nodes.log_p, self.exponent * nodes.log_q
        if self.exponent != 1:
            log_f = safe_log(-np.expm1(log_rest))
        if self.power != 1:
            log_f = self.power * log_f
            log_rest = safe_log(-np.expm1(log_f))
        return log_f, log_rest
