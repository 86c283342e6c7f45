"""`prove` makes an exact certificate, and `verify` has the checker examine a saved one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ...base.atomic import PathLike, replacing
from ...base.errors import InputError, Refusal
from ...base.report import Columns, Report
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.setting import NO_BUDGET
from . import checker
from .optimum import Optimum, find_optimum
from .statement import statement_of
from .weights import Weights

_SHOWN_DIGITS = 70


class Unproved(Refusal):
    """Exact arithmetic applies, yet the checker rejected the proof. It should never happen."""


@dataclass(frozen=True, eq=False, repr=False)
class Proof(Report, Optimum):
    """A plan that the checker has found feasible, optimal and one of Algorithm 1's candidates.

    Attributes:
        thresholds: q(1) to q(T). Counts from q(t) up are treated.
        split_step: t̂, the step of the one state that is treated in part, or T if there is none.
        rho: ρ, the fraction of that state that is left untreated.
        spend: What the plan takes from the budget, as a `Fraction`.
        objective: The optimum, as a `Fraction`.
        price: The price of the budget at which the bound equals the objective.
        instance: The problem, as the certificate states it.
    """

    instance: Mapping[str, Any]

    @property
    def exact_objective(self) -> str:
        """The optimum as "num/den", however many digits that takes."""
        return _as_ratio(self.objective)

    @property
    def certificate(self) -> dict[str, Any]:
        """What `save` writes."""
        names = ("rho", "spend", "objective", "price")
        return {
            "format": "forestall-certificate",
            "version": 1,
            "instance": dict(self.instance),
            "thresholds": list(self.thresholds),
            "split_step": self.split_step,
            **{name: _as_ratio(getattr(self, name)) for name in names},
        }

    def save(self, path: PathLike) -> None:
        """Write the certificate as JSON, for `verify`. It replaces any file at `path`."""
        lines = (f" {json.dumps(key)}: {json.dumps(v)}" for key, v in self.certificate.items())
        with replacing(path) as draft:
            draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")

    @property
    def title(self) -> str:
        return f"Exact certificate: {_heading(self.instance)}"

    def facts(self) -> Mapping[str, object]:
        split = f"step {self.split_step}, with ρ = {float(self.rho):.7g} left untreated"
        return {
            **_facts_proved(self.objective),
            "spent": float(self.spend),
            "price": float(self.price),
            "split state": split if self.rho else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        return {}

    def columns(self) -> Columns:
        return {"step": range(1, len(self.thresholds) + 1), "threshold": self.thresholds}

    def fields(self) -> Mapping[str, object]:
        return {
            "exact_objective": self.exact_objective,
            "objective": float(self.objective),
            "certificate": self.certificate,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Report):
    """What the checker made of a certificate.

    Attributes:
        instance: The problem that the certificate is about.
        objective: The optimum that it proves, or None if it was rejected.
        reason: Its false claim, if it was rejected.
    """

    instance: Mapping[str, Any]
    objective: Fraction | None
    reason: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.objective is not None

    @property
    def title(self) -> str:
        return (
            f"Certificate {'verified' if self.succeeded else 'rejected'}: {_heading(self.instance)}"
        )

    def facts(self) -> Mapping[str, object]:
        if self.objective is None:
            return {"why": self.reason}
        # What is proved is about this instance, so the reader must be able to see which it is.
        names = ("prior", "noise", "polynomial", "cost", "discount", "efficacy")
        stated = {name: json.dumps(self.instance[name]).replace('"', "") for name in names}
        short = {n: text if len(text) < 300 else f"{text[:300]}..." for n, text in stated.items()}
        return {**_facts_proved(self.objective), **short}

    def tables(self) -> Mapping[str, Columns]:
        return {}

    def fields(self) -> Mapping[str, object]:
        proved = self.objective
        return {
            "verified": self.succeeded,
            "reason": self.reason,
            "exact_objective": None if proved is None else _as_ratio(proved),
            "objective": None if proved is None else float(proved),
            "instance": self.instance,
        }


def prove(problem: OverTimeAllocation) -> Proof:
    """Solve the paper's problem in exact arithmetic, and have the checker confirm the result.

    Args:
        problem: One group under a budget alone, with Eq. (2)'s utility, a polynomial signal, and a
            Beta or discrete prior or a mixture of them. Numbers mean the decimals that were typed.

    Returns:
        An optimal plan of Theorem 5.1's form, with its totals as fractions. `save` writes it.

    Raises:
        Refusal: If exact arithmetic does not apply, or the problem is too large, with the reason.

    Example:
        >>> from forestall.models import BetaPrior
        >>> prove(OverTimeAllocation(prior=BetaPrior(1, 1), horizon=5, budget=0.1)).objective
        Fraction(3, 35)
    """
    instance = statement_of(problem)
    problem.lattice  # noqa: B018 (raises if nobody is active at step 1)
    optimum = find_optimum(Weights.of(instance), Fraction(instance["budget"]))
    proof = Proof(**vars(optimum), instance=instance)
    try:
        checker.verify(proof.certificate)
    except (checker.Rejected, checker.Malformed) as error:
        raise Unproved(f"no candidate of Algorithm 1 could be proved optimal: {error}.") from error
    return proof


def verify(path: PathLike) -> Verdict:
    """Check a saved certificate, with a checker that shares no code with the solvers.

    Args:
        path: A JSON file from `Proof.save` or `forestall check --certificate`.

    Returns:
        The optimum that it proves, or else the claim in it that is false.

    Raises:
        InputError: If the file cannot be read, is not a certificate, or is too large to check.
    """
    try:
        certificate = checker.read(str(path))
        objective = checker.verify(certificate)
    except checker.Rejected as error:
        return Verdict(certificate["instance"], None, f"{error}.")
    except checker.Malformed as error:
        raise InputError(f"{path} is not a certificate that can be checked: {error}.") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    return Verdict(certificate["instance"], objective)


def _heading(instance: Mapping[str, Any]) -> str:
    """A certificate gives a problem with no budget one that is too large to bind."""
    has_budget = float(instance["budget"]) < NO_BUDGET
    budget = f"budget {instance['budget']}" if has_budget else "no budget"
    heading = "horizon {horizon}, {budget}, size {size}, prior at step {prior_step}"
    return heading.format_map({**instance, "budget": budget})


def _facts_proved(objective: Fraction) -> dict[str, object]:
    exact = _as_ratio(objective)
    long = "a ratio of {:,} to {:,} digits, in full with --json".format(*map(len, exact.split("/")))
    return {
        "proved": "a candidate of the mended Algorithm 1 is optimal among all policies",
        "objective": f"{float(objective):.15g}",
        "exactly": exact if len(exact) <= _SHOWN_DIGITS else long,
    }


def _as_ratio(number: Fraction) -> str:
    # Python limits the digits that it prints of an int, but not of a Decimal.
    return f"{Decimal(number.numerator)}/{Decimal(number.denominator)}"
