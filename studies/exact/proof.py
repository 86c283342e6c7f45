"""`prove` makes an exact certificate, and `verify` has the checker examine a saved one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ...instances.atomic import PathLike, replacing
from ...models.errors import InputError, Refusal
from ...models.over_time.problem import OverTimeAllocation
from ...models.report import Columns, Report
from . import checker
from .histories import Histories
from .optimum import Optimum, find_optimum
from .statement import state

_SHOWN_DIGITS = 70


class Unproved(Refusal):
    """Exact arithmetic applies, yet the checker rejected the proof. It should never happen."""


@dataclass(frozen=True, eq=False, repr=False)
class Proof(Report, Optimum):
    """A plan that the checker has found feasible, optimal and one of Algorithm 1's candidates."""

    instance: Mapping[str, Any]

    @property
    def exact_objective(self) -> str:
        """The optimum as "num/den", however many digits that takes."""
        return _spelt(self.objective)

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
            **{name: _spelt(getattr(self, name)) for name in names},
        }

    def save(self, path: PathLike) -> None:
        """Write the certificate as JSON, for `verify`."""
        lines = (f" {json.dumps(key)}: {json.dumps(v)}" for key, v in self.certificate.items())
        with replacing(path) as draft:
            draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")

    @property
    def title(self) -> str:
        return f"Exact certificate: {_heading(self.instance)}"

    def facts(self) -> Mapping[str, object]:
        split = f"step {self.split_step}, with ρ = {float(self.rho):.7g} left untreated"
        return {
            **_proved(self.objective),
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
    """What the checker made of a certificate: the optimum that it proves, or its false claim."""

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
        return {**_proved(self.objective), **short}

    def tables(self) -> Mapping[str, Columns]:
        return {}

    def fields(self) -> Mapping[str, object]:
        proved = self.objective
        return {
            "verified": self.succeeded,
            "reason": self.reason,
            "exact_objective": None if proved is None else _spelt(proved),
            "objective": None if proved is None else float(proved),
            "instance": self.instance,
        }


def prove(problem: OverTimeAllocation) -> Proof:
    """Solve in exact arithmetic, and have the checker confirm it. A `Refusal` says why not."""
    instance = state(problem)
    problem.lattice  # noqa: B018 (raises if nobody is active at step 1)
    optimum = find_optimum(Histories.of(instance), Fraction(instance["budget"]))
    proof = Proof(**vars(optimum), instance=instance)
    try:
        checker.verify(proof.certificate)
    except (checker.Rejected, checker.Malformed) as error:
        raise Unproved(f"no candidate of Algorithm 1 could be proved optimal: {error}.") from error
    return proof


def verify(path: PathLike) -> Verdict:
    """Check a saved certificate. A file that is not one is an `InputError`."""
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
    heading = "horizon {horizon}, budget {budget}, size {size}, prior at step {prior_step}"
    return heading.format_map(instance)


def _proved(objective: Fraction) -> dict[str, object]:
    exact = _spelt(objective)
    long = "a ratio of {:,} to {:,} digits, in full with --json".format(*map(len, exact.split("/")))
    return {
        "proved": "one of Algorithm 1's candidates is feasible, and optimal among all policies",
        "objective": f"{float(objective):.15g}",
        "exactly": exact if len(exact) <= _SHOWN_DIGITS else long,
    }


def _spelt(number: Fraction) -> str:
    # Python limits the digits that it prints of an int, but not of a Decimal.
    return f"{Decimal(number.numerator)}/{Decimal(number.denominator)}"
