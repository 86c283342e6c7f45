"""Verify an exact certificate: `python checker.py CERTIFICATE.json`.

This file needs only the standard library, shares no code with the solvers, and uses no floating
point to decide anything. From the instance that the certificate states, it establishes that

1. the plan is one of the mended Algorithm 1's candidates, in which q(t) may be above T, ρ may be 0
   or 1, and budget may be left over;
2. the plan spends `spend`, which is within the budget, and gains `objective`;
3. no policy within the budget gains more. For any price λ ≥ 0, such a policy gains at most
   λ·budget plus the best total of utility − λ·cost, and at `price` that bound equals `objective`.

The exit status is 0 if the certificate holds, 1 if a claim in it is false, and 2 if the file is not
a certificate or is over 2 MB. Every key is required, and no other is allowed:

    {"format": "forestall-certificate", "version": 1,
     "instance": {"horizon": 5, "budget": "0.1", "size": "1", "prior_step": 0,
                  "prior": {"kind": "beta", "alpha": "1", "beta": "1"}, "noise": "0",
                  "polynomial": ["0", "1"], "cost": "1", "discount": "1", "efficacy": "1"},
     "thresholds": [1, 3, 4, 5, 6], "split_step": 1, "rho": "7/10",
     "spend": "1/10", "objective": "3/35", "price": "6/7"}

Decimals are text, so that no reader rounds them. `polynomial` holds the coefficients of f, from p⁰
up. A prior is "beta", "discrete" (`risks`, `weights`) or "mixture" (`components`, `weights`).
`thresholds` is q(1) to q(T): counts from q(t) up are treated, except for the fraction `rho` of
those at q(t̂), where t̂ is `split_step`. With no split, those two are T and 0.
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate, pairwise
from math import comb, lcm
from operator import mul
from pathlib import Path
from typing import Any

MOST_BYTES = 2_000_000
MOST_STEPS = 400
MOST_DEGREE = 16
MOST_WORK = 2_000_000  # the digits of a number, times the steps


class Rejected(ValueError):
    """The certificate is well formed, but a claim in it is false."""


class Malformed(ValueError):
    """This is not a certificate, or is too large a one to check."""


@dataclass(frozen=True)
class Instance:
    """The problem that a certificate is about."""

    horizon: int
    prior_step: int
    prior: dict[str, Any]
    warning: list[Fraction]  # p̃ of Eq. (1), as coefficients of the powers of 1 − p
    digits: int  # about as many as the common denominator will have
    budget: Fraction
    size: Fraction
    cost: Fraction
    discount: Fraction
    efficacy: Fraction


def read(path: str | Path) -> Any:
    """The JSON in a file."""
    with Path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    _require(len(content) <= MOST_BYTES, f"a certificate has at most {MOST_BYTES:,} bytes")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"it is not JSON that a certificate could be: {error}") from error


def verify(certificate: Any) -> Fraction:
    """The optimum, if every claim holds. Otherwise raise `Rejected` or `Malformed`."""
    keys = "format version instance thresholds split_step rho spend objective price"
    _require_keys("the certificate", certificate, keys)
    _require(
        certificate["format"] == "forestall-certificate", "format must be forestall-certificate"
    )
    _whole("version", certificate["version"], 1, 1)
    model = read_instance(certificate["instance"])
    rho, spend, objective, price = (
        _ratio(name, certificate[name], 4 * model.digits + 2_000)
        for name in ("rho", "spend", "objective", "price")
    )
    split = _whole("split_step", certificate["split_step"], 1, model.horizon)
    listed = _list("thresholds", certificate["thresholds"], model.horizon, model.horizon)
    q = [_whole("each threshold", threshold, 0, MOST_STEPS + 2) for threshold in listed]

    rises = [later - earlier - (t == split) for t, (earlier, later) in enumerate(pairwise(q), 1)]
    _confirm(q[0] <= 2 and set(rises) <= {0, 1}, "the thresholds do not have Theorem 5.1's form")
    _confirm(rho <= 1, "rho is above 1")
    _confirm(spend <= model.budget, "the spend is over the budget")
    _confirm(rho == 0 or spend == model.budget, "rho is not the one that spends the budget")
    spent, gained, surplus = _totals(model, q, split, rho, price)
    _confirm(spent == spend, "the plan does not spend what is stated")
    _confirm(gained == objective, "the plan does not gain the stated objective")
    _confirm(price * model.budget + surplus == objective, "the price's bound is not the objective")
    return objective


def read_instance(given: Any) -> Instance:
    """The instance, once it is known to be sound and small enough."""
    amounts = "budget size cost discount efficacy"
    _require_keys("instance", given, f"horizon prior_step prior noise polynomial {amounts}")
    horizon = _whole("horizon", given["horizon"], 1, MOST_STEPS)
    number = {name: _decimal(name, given[name]) for name in [*amounts.split(), "noise"]}
    noise, discount = number.pop("noise"), number["discount"]
    _require(2 * noise < 1, "noise must be below 0.5")
    _require(max(discount, number["efficacy"]) <= 1, "discount and efficacy must be at most 1")
    _require(max(number.values()) <= 10**101, "budget, size or cost is too large")
    _require(min(discount, number["size"], number["cost"]) > 0, "discount, size or cost is 0")
    listed = _list("polynomial", given["polynomial"], 1, MOST_DEGREE + 1)
    warning = _warning_chance([_decimal("each coefficient", c, "-?") for c in listed], noise)
    widest = lcm(*(c.denominator for c in warning)) * max(1, int(sum(map(abs, warning)) / 2))
    digits, risks = _check_prior(given["prior"], horizon * len(warning))
    digits += horizon * (widest * discount.denominator).bit_length() * 3 // 10
    most = MOST_WORK // max(horizon, 50, risks * horizon * len(warning) // 2_000)
    _require(
        digits <= most, f"its numbers would have {digits:,} digits, over the limit of {most:,}"
    )
    prior_step = _whole("prior_step", given["prior_step"], 0, 1)
    return Instance(horizon, prior_step, given["prior"], warning, digits, **number)


def _warning_chance(f: list[Fraction], noise: Fraction) -> list[Fraction]:
    """p̃ = ε + (1 − 2ε) f(p), from the coefficients of f in p to those of p̃ in 1 − p."""
    in_p = [(1 - 2 * noise) * coefficient for coefficient in f]
    in_p[0] += noise
    return [
        (-1) ** i * sum((c * comb(j, i) for j, c in enumerate(in_p)), Fraction())
        for i in range(len(f))
    ]


def _totals(
    model: Instance, q: list[int], split: int, rho: Fraction, price: Fraction
) -> tuple[Fraction, Fraction, Fraction]:
    """The plan's spend and utility, and the best total of utility − price·cost over all policies.

    Each list holds, by count, what one history of signals with that count yields from now on.
    """
    unit = model.discount.denominator**model.horizon
    utility, charge = model.efficacy / unit, price * model.cost
    scale = utility.denominator * charge.denominator
    per_gain, per_person = int(utility * scale), int(charge * scale)
    treated: list[Any] = [0] * (model.horizon + 2)
    gained = best = treated
    for t, active, failing in _histories(model):
        weight = int(unit * model.discount ** (t - 1))
        gains = [weight * people for people in failing]  # Eq. (2)
        treated, gained, best = _by_waiting(treated), _by_waiting(gained), _by_waiting(best)
        for k in range(t + 1):
            best[k] = max(best[k], per_gain * gains[k] - per_person * active[k])
            if k >= q[t - 1]:
                left = rho if (t, k) == (split, q[t - 1]) else 0
                treated[k] = left * treated[k] + (1 - left) * active[k]
                gained[k] = left * gained[k] + (1 - left) * gains[k]
    _require(sum(active) > 0, "with this prior nobody is active at step 1")
    people = model.size / sum(active)
    return (
        people * model.cost * sum(treated),
        people * utility * sum(gained),
        people * Fraction(sum(best), scale),
    )


def _by_waiting(next_step: list[Any]) -> list[Any]:
    """By count, the total of the two histories that follow: without a warning, and with one."""
    return [quiet + warned for quiet, warned in pairwise(next_step)]


def _histories(model: Instance) -> Iterator[tuple[int, list[int], list[int]]]:
    """From the horizon back: the chances, by count, of one history and of it ending in failure.

    They are E[(1 − p)^n p̃^k (1 − p̃)^(t − k)] at n = t − prior_step, and that less the same at
    n = horizon − prior_step, all times one common denominator.
    """
    horizon, degree = model.horizon, len(model.warning) - 1
    moments = _moments(model.prior, horizon * (degree + 1))
    unit = lcm(*(c.denominator for c in model.warning))
    warning = [int(c * unit) for c in model.warning]
    common = lcm(*(m.denominator for m in moments)) * unit**horizon
    row = [m.numerator * (common // m.denominator) for m in moments]
    powers: list[list[int]] = [[] for _ in range(horizon + 1)]  # [t][j]: the chance with p̃^j
    for j in range(horizon + 1):
        for t in range(max(j, 1), horizon + 1):
            powers[t].append(row[t - model.prior_step])
        windows = (row[n : n + degree + 1] for n in range(len(row) - degree))
        row = [sum(map(mul, warning, window)) // unit for window in windows]
    at_horizon: list[int] = []
    for t in range(horizon, 0, -1):
        row, active = powers.pop(), list[int]()
        while row:  # each difference brings in one more factor of 1 − p̃
            active.insert(0, row[-1])
            row = [a - b for a, b in pairwise(row)]
        at_horizon = _by_waiting(at_horizon) or active
        _require(min(active) >= 0, "the polynomial is not a chance")
        yield t, active, [a - b for a, b in zip(active, at_horizon, strict=True)]


def _moments(prior: dict[str, Any], last: int) -> list[Fraction]:
    """E[(1 − p)^n] for n from 0 to `last`."""
    if prior["kind"] == "beta":
        a, b = Fraction(prior["alpha"]), Fraction(prior["beta"])
        return [*accumulate(((b + n) / (a + b + n) for n in range(last)), mul, initial=Fraction(1))]
    weights = _whole_multiples([Fraction(w) for w in prior["weights"]])
    if prior["kind"] == "mixture":
        parts = [_moments(part, last) for part in prior["components"]]
        return [Fraction(sum(map(mul, weights, m)), sum(weights)) for m in zip(*parts, strict=True)]
    unit, *survival = _whole_multiples([Fraction(1), *(1 - Fraction(p) for p in prior["risks"])])
    terms, moments = weights, []
    for n in range(last + 1):
        moments.append(Fraction(sum(terms), sum(weights) * unit**n))
        terms = list(map(mul, terms, survival))
    return moments


def _check_prior(prior: Any, last: int, depth: int = 0) -> tuple[int, int]:
    """Check a prior. Return the digits that its moments need, and its number of risks."""
    kind = prior.get("kind") if isinstance(prior, dict) else None
    _require(kind in ("beta", "discrete", "mixture"), "a prior's kind is beta, discrete or mixture")
    if kind == "beta":
        _require_keys("a beta prior", prior, "kind alpha beta")
        a, b = _decimal("alpha", prior["alpha"]), _decimal("beta", prior["beta"])
        _require(min(a, b) > 0, "alpha and beta must be above 0")
        return last * len(str(int((a + b + last) * lcm(a.denominator, b.denominator)))), 0
    name, most = ("risks", 20_000) if kind == "discrete" else ("components", 50)
    _require_keys(f"a {kind} prior", prior, f"kind {name} weights")
    parts = _list(name, prior[name], 1, most)
    listed = _list("weights", prior["weights"], len(parts), len(parts))
    total = sum(_whole_multiples([_decimal("each weight", weight) for weight in listed]))
    _require(total > 0, "the weights are all 0")
    if kind == "discrete":
        risks = [_decimal("each risk", risk) for risk in parts]
        _require(max(risks) <= 1, "each risk must be at most 1")
        return last * len(str(lcm(*(p.denominator for p in risks)))) + len(str(total)), len(risks)
    _require(depth < 3, "mixtures nest at most 3 deep")
    digits, counts = zip(*(_check_prior(part, last, depth + 1) for part in parts), strict=True)
    return sum(digits) + len(str(total)), sum(counts)


def _whole_multiples(numbers: list[Fraction]) -> list[int]:
    unit = lcm(*(number.denominator for number in numbers))
    return [int(number * unit) for number in numbers]


def _decimal(name: str, text: Any, sign: str = "") -> Fraction:
    pattern = sign + r"[0-9]{1,24}(\.[0-9]{1,24})?(e[-+]?[0-3]?[0-9]{1,2})?"
    _require(isinstance(text, str) and re.fullmatch(pattern, text), f'{name} must be like "0.028"')
    return Fraction(text)


def _ratio(name: str, text: Any, digits: int) -> Fraction:
    found = isinstance(text, str) and re.fullmatch("[0-9]+/[1-9][0-9]*", text)
    _require(
        found and len(text) <= digits, f'{name} must be like "7/250", within {digits:,} digits'
    )
    # Python limits the digits that int() reads from text, but not from a Decimal.
    return Fraction(*(int(Decimal(part)) for part in text.split("/")))


def _whole(name: str, value: Any, least: int, most: int) -> int:
    _require(
        type(value) is int and least <= value <= most,
        f"{name} must be a whole number from {least} to {most}",
    )
    return int(value)


def _list(name: str, value: Any, least: int, most: int) -> list[Any]:
    count = f"{least:,} to {most:,}" if least < most else f"{most:,}"
    _require(
        isinstance(value, list) and least <= len(value) <= most, f"{name} must list {count} items"
    )
    return list(value)


def _require_keys(name: str, value: Any, keys: str) -> None:
    exact = isinstance(value, dict) and set(value) == set(keys.split())
    _require(exact, f"{name} must have just the keys {', '.join(keys.split())}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _require(len(dict(pairs)) == len(pairs), "a key is given twice")
    return dict(pairs)


def _require(holds: object, otherwise: str) -> None:
    """A condition on the certificate's form or size."""
    if not holds:
        raise Malformed(otherwise)


def _confirm(holds: bool, otherwise: str) -> None:
    """A claim that the certificate makes."""
    if not holds:
        raise Rejected(otherwise)


if __name__ == "__main__":
    try:
        _require(len(sys.argv) == 2, "give one certificate file")
        print(f"verified: the optimum is about {float(verify(read(sys.argv[1]))):.12g}")
    except (Rejected, Malformed, OSError) as error:
        print(f"rejected: {error}.", file=sys.stderr)
        sys.exit(1 if isinstance(error, Rejected) else 2)
