"""Distributions of the risk p, each person's chance of failing at a step."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping
from ...base.errors import InputError, unknown
from ...base.labels import aligned, is_pandas
from .quadrature import Nodes, safe_log, tanh_sinh

MOST_RISKS = 1_000_000


class Prior(ABC):
    """A distribution of the risk p on [0, 1]. A new prior needs only `nodes`.

    The built-in ones are `BetaPrior`, `DiscretePrior`, `MixturePrior` and `ScipyPrior`.
    """

    kind: ClassVar[str] = ""

    @abstractmethod
    def nodes(self, spacing: float, breakpoints: Iterable[float] = ()) -> Nodes:
        """A quadrature rule whose weights sum to 1, finer for a smaller spacing."""


@dataclass(frozen=True)
class BetaPrior(Prior):
    """Beta(α, β), with mean α / (α + β). Its posteriors have a closed form.

    Args:
        alpha: α, from 1e-6 to 1e7. Below 1, most people have almost no risk.
        beta: β, from 1e-6 to 1e7. The larger it is, the lower the risks.
    """

    kind = "beta"

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        alpha = fields.number("alpha", self.alpha, least=1e-6, most=1e7)
        fields.store(self, alpha=alpha, beta=fields.number("beta", self.beta, least=1e-6, most=1e7))

    def nodes(self, spacing: float, breakpoints: Iterable[float] = ()) -> Nodes:
        from scipy.special import betaln

        a, b = self.alpha, self.beta
        peak = [a / (a + b)] if min(a, b) > 30 else []
        rule = tanh_sinh(spacing, [*breakpoints, *peak], depth=70 / min(a, b, 1))
        return rule.reweighted((a - 1) * rule.log_p + (b - 1) * rule.log_q - betaln(a, b))


@dataclass(frozen=True)
class DiscretePrior(Prior):
    """Finitely many risks, such as a sample.

    Args:
        risks: Up to 1,000,000 chances of failing at a step.
        weights: How common each is, in any unit. By default they are equally common.
    """

    kind = "discrete"

    risks: Sequence[float]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if len(fields.items("risks", self.risks)) > MOST_RISKS:
            raise InputError(f"risks has over {MOST_RISKS:,} values. Bin them, and give weights.")
        risks = fields.numbers("risks", self.risks, least=0, most=1)
        fields.store(
            self, risks=risks, weights=_weights(self.weights, self.risks, len(risks), "risks")
        )

    def nodes(self, spacing: float, breakpoints: Iterable[float] = ()) -> Nodes:
        return self._atoms

    @cached_property
    def _atoms(self) -> Nodes:
        risks, which = np.unique(self.risks, return_inverse=True)
        weights = np.bincount(which, self.weights)
        return Nodes.at(risks, safe_log(weights / weights.sum()))


@dataclass(frozen=True)
class MixturePrior(Prior):
    """Several priors, mixed.

    Args:
        components: The priors, or continuous SciPy distributions on [0, 1].
        weights: How common each is, in any unit. By default they are equally common.
    """

    kind = "mixture"

    components: Sequence[Prior]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        parts = tuple(map(as_prior, fields.items("components", self.components)))
        weights = _weights(self.weights, self.components, len(parts), "components")
        fields.store(self, components=parts, weights=weights)

    def nodes(self, spacing: float, breakpoints: Iterable[float] = ()) -> Nodes:
        points, weights = list(breakpoints), np.array(self.weights or [1.0] * len(self.components))
        shares = zip(self.components, safe_log(weights / weights.sum()), strict=True)
        return Nodes.joined(part.nodes(spacing, points).reweighted(w) for part, w in shares)


@dataclass(frozen=True)
class ScipyPrior(Prior):
    """A continuous SciPy distribution that lies within [0, 1].

    Args:
        distribution: The distribution object, or its name in `scipy.stats`. Only a name can be
            saved.
        parameters: With a name, its shape parameters, `loc` and `scale`.
        breakpoints: The risks at which its density jumps or has a kink. Declaring them makes the
            integrals quick and accurate.
    """

    kind = "scipy"

    distribution: Any
    parameters: Mapping[str, float] = field(default_factory=dict, hash=False)
    breakpoints: Sequence[float] = ()

    def __post_init__(self) -> None:
        fields.store(self, breakpoints=fields.numbers("breakpoints", self.breakpoints))
        if isinstance(self.parameters, Mapping):
            fields.store(self, parameters=FrozenMapping(self.parameters))
        low, high = self._law.support()
        if not -1e-12 <= low < high <= 1 + 1e-12:
            raise InputError(
                f"the distribution must lie within [0, 1], but spans [{low:g}, {high:g}]."
                " Check its parameters, or truncate it."
            )

    def nodes(self, spacing: float, breakpoints: Iterable[float] = ()) -> Nodes:
        # Integrating over the quantile rather than over p removes the density's poles and peaks.
        law = self._law
        rule = tanh_sinh(spacing, (float(law.cdf(p)) for p in {*breakpoints, *self.breakpoints}))
        lower = rule.log_p < rule.log_q
        below, above = (law.ppf, law.isf) if hasattr(law, "ppf") else (law.icdf, law.iccdf)
        risks: Floats = np.empty(len(rule))
        with warnings.catch_warnings(action="ignore"):  # far tails may not resolve: use the ends
            risks[lower] = below(rule.p[lower])
            risks[~lower] = above(np.exp(rule.log_q[~lower]))
        risks = np.where(np.isfinite(risks), risks, np.where(lower, *law.support()))
        return Nodes.at(np.clip(risks, 0, 1), rule.log_weight)

    @cached_property
    def _law(self) -> Any:
        law = self.distribution
        if isinstance(law, str):
            law = _named_distribution(law, self.parameters)
        if not (hasattr(law, "support") and hasattr(law, "pdf")):
            raise InputError(
                "prior must be a BetaPrior, DiscretePrior, MixturePrior or continuous SciPy"
                f" distribution, not {type(law).__name__}."
            )
        return law


PRIORS = (BetaPrior, DiscretePrior, MixturePrior, ScipyPrior)


def as_prior(given: object) -> Prior:
    """The prior itself, or a SciPy distribution wrapped as one."""
    return given if isinstance(given, Prior) else ScipyPrior(given)


def _named_distribution(name: str, parameters: object) -> Any:
    from scipy import stats

    families = {n: f for n, f in vars(stats).items() if isinstance(f, stats.rv_continuous)}
    if name not in families:
        raise unknown("SciPy distribution", name, families)
    wanted = [*(families[name].shapes or "").replace(",", " ").split(), "loc", "scale"]
    if not isinstance(parameters, Mapping) or not {*wanted[:-2]} <= {*parameters} <= {*wanted}:
        raise InputError(f"parameters of {name} must be a table of {', '.join(wanted)}.")
    return families[name](**{key: fields.number(key, value) for key, value in parameters.items()})


def _weights(given: object, weighed: object, count: int, of: str) -> tuple[float, ...] | None:
    if not count:
        raise InputError(f"{of} is empty.")
    if given is None:
        return None
    if is_pandas(given) and is_pandas(weighed):
        given = aligned("weights", given, cast(Any, weighed).index)
    weights = fields.numbers("weights", given, least=0)
    if len(weights) != count or not any(weights):
        raise InputError(f"weights must hold {count} numbers, one for each of the {of}, not all 0.")
    return weights
