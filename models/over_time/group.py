"""A part of the population with its own size, risks, signals and cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import fields
from ..errors import InputError
from .chain import Chain, posterior_chain
from .priors import Prior, as_prior
from .rates import Rates
from .signal import Signal
from .utilities import Prevention, Utility


@dataclass(frozen=True)
class Group:
    """`size` people active at step 1, described by a `prior` and a `signal`, or by `rates`.

    `cost` is what one treatment takes from the budget: a number, or one for each step. A signal
    or cost that is left out is the problem's.
    """

    name: str
    size: float
    prior: Prior | None = None
    signal: Signal | None = None
    cost: float | Sequence[float] | None = None
    rates: Rates | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        fields.text("name", self.name)
        fields.settle(self, size=fields.number("size", self.size, least=1e-12, most=1e12))
        if self.prior is not None:
            fields.settle(self, prior=as_prior(self.prior))
        if self.cost is not None:
            fields.settle(self, cost=fields.one_or_more("cost", self.cost, least=1e-12, most=1e12))
        if not isinstance(self.signal, Signal | None):
            raise InputError("signal must be a Signal, such as Signal(noise=0.1, function=f).")
        if not isinstance(self.rates, Rates | None):
            raise InputError("rates must be a Rates table.")

    def chain(self, utility: Utility, horizon: int, prior_step: int) -> Chain:
        """The group's moves and gains, for one person."""
        if self.prior is not None and self.rates is None:
            return posterior_chain(
                self.prior, self.signal or Signal(), utility, horizon, prior_step
            )
        assert self.rates is not None and utility == Prevention()  # the problem has checked
        return self.rates.chain(horizon)
