"""One of the paper's claims on one instance, and all of them together."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.report import Columns, Report
from ...models.one_time import OneTimeAllocation
from ...models.over_time.quadrature import accuracy_note


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Claim(Report):
    """If the assumptions hold at a step, `lower` ≤ `upper` there.

    An assumption is true or false, at each step or at all, or None if it cannot be decided.
    """

    name: str
    statement: str
    prior_step: int
    steps: Ints  # those at which both sides are defined
    assumptions: Mapping[str, Flags | bool | None]
    lower: Floats
    upper: Floats
    tolerance: Floats | float  # an excess no larger than this may be an error of integration
    details: Columns = field(default_factory=dict)
    error: float = 0.0  # of the integrals

    @property
    def assumed(self) -> Flags:
        """At each step, whether every assumption is known to hold."""
        return self._all_hold(undecided=False)

    @property
    def holds(self) -> Flags:
        """At each step, whether the conclusion holds."""
        return np.asarray(self.lower <= self.upper + self.tolerance)

    @property
    def counterexamples(self) -> list[int]:
        """The steps at which the assumptions hold and the conclusion does not."""
        return [int(step) for step in self.steps[self.assumed & ~self.holds]]

    @property
    def assumptions_hold(self) -> bool | None:
        """Whether they all hold at some step. None if that turns on one that is undecided."""
        if self.assumed.any():
            return True
        return None if self._all_hold(undecided=True).any() else False

    @property
    def conclusion_holds(self) -> bool | None:
        """At the steps where the assumptions hold or, with none, at all. None with no steps."""
        judged = self.holds[self.assumed] if self.assumed.any() else self.holds
        return bool(judged.all()) if len(judged) else None

    @property
    def verdict(self) -> str:
        """One of "counterexample", "holds", "undecided" and "does not apply"."""
        if self.counterexamples:
            return "counterexample"
        return {True: "holds", None: "undecided", False: "does not apply"}[self.assumptions_hold]

    @property
    def finding(self) -> str:
        """The reason for the verdict."""
        if found := self.counterexamples:
            at = int((self.assumed & ~self.holds).argmax())
            sides = f"{self.lower[at]:.7g} exceeds {self.upper[at]:.7g}"
            return (
                f"fails at {self._spans(self.assumed & ~self.holds)}; at step {found[0]}, {sides}"
            )
        if self.assumed.any():
            return f"applies at {self._spans(self.assumed)}"
        never = [n for n, flags in self.assumptions.items() if not (flags is None or np.any(flags))]
        if never and (len(self.steps) or self.assumptions[never[0]] is False):
            return f"needs {never[0]}"
        if self.assumptions_hold is None:
            return "needs " + next(n for n, flags in self.assumptions.items() if flags is None)
        return "no step meets every assumption" if len(self.steps) else "it speaks of no step here"

    @property
    def succeeded(self) -> bool:
        return accuracy_note(self.error) is None

    @property
    def title(self) -> str:
        return f"{self.name}: {self.statement}; prior at step {self.prior_step}"

    def facts(self) -> Mapping[str, object]:
        return {
            "verdict": self.verdict,
            "why": self.finding,
            "inaccurate": accuracy_note(self.error),
        }

    def tables(self) -> Mapping[str, Columns]:
        where = [self._where(flags) for flags in self.assumptions.values()]
        return {
            "Assumptions": {"assumption": list(self.assumptions), "holds": where},
            "By step (the claim is lower ≤ upper)": self.columns(),
        }

    def columns(self) -> Columns:
        names = ("lower", "upper", "assumed", "holds")
        return {"step": self.steps, **{n: getattr(self, n) for n in names}, **self.details}

    def fields(self) -> Mapping[str, object]:
        names = (
            "name statement verdict finding assumptions_hold conclusion_holds counterexamples "
            "assumptions prior_step"
        )
        return {**{name: getattr(self, name) for name in names.split()}, **self.columns()}

    def runs(self, flags: Flags) -> list[Ints]:
        """The flagged steps, in runs of consecutive ones."""
        steps = self.steps[flags]
        return np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1) if len(steps) else []

    def _spans(self, flags: Flags) -> str:
        """Such as "steps 1-4, 7"."""
        words = [f"{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in self.runs(flags)]
        listed = ", ".join(words[:4]) + ", ..." * (len(words) > 4)
        return f"step {listed}" if flags.sum() == 1 else f"steps {listed}"

    def _all_hold(self, undecided: bool) -> Flags:
        together = np.ones(len(self.steps), dtype=bool)
        for flags in self.assumptions.values():
            together &= undecided if flags is None else flags
        return together

    def _where(self, flags: Flags | bool | None) -> str:
        if flags is None:
            return "undecided"
        if not np.any(flags):
            return "no"
        return "yes" if np.all(flags) else f"at {self._spans(np.asarray(flags))}"


@dataclass(frozen=True, eq=False, repr=False)
class Claims(Report):
    """Every claim on one instance. A counterexample is a finding, and no failure of the run.

    Attributes:
        problem: The instance, as a one-time allocation.
        alpha: Eq. (5)'s α.
        claims: Each claim's verdict, by number, such as "4.3".
        error: How far off the integrals may be.
        group: The group that was looked at, if one was named.
        unused: The names of the instance's constraints, which play no part.
    """

    problem: OneTimeAllocation
    alpha: float
    claims: Mapping[str, Claim]
    error: float
    group: str | None = None
    unused: tuple[str, ...] = ()

    def __getitem__(self, number: str) -> Claim:
        return self.claims[fields.choice("claim", number, self.claims)]

    @property
    def refuted(self) -> list[str]:
        """The claims to which this instance is a counterexample."""
        return [claim.name for claim in self.claims.values() if claim.counterexamples]

    @property
    def succeeded(self) -> bool:
        return accuracy_note(self.error) is None

    @property
    def title(self) -> str:
        whose = "" if self.group is None else f" in group {self.group}"
        return f"The paper's claims{whose}: {self.problem.over_time.summary}"

    def facts(self) -> Mapping[str, object]:
        return {
            "counterexample to": ", ".join(self.refuted) or "none",
            "with": f"u* = {self.problem.eligibility.threshold:.7g}, α = {self.alpha:.7g}",
            "playing no part": ", ".join(self.unused) or None,
            "inaccurate": accuracy_note(self.error),
        }

    def tables(self) -> Mapping[str, Columns]:
        claims = self.claims.values()
        held = {True: "hold", False: "fail", None: "undecided"}
        holds = {True: "holds", False: "fails", None: "-"}
        table = {
            "claim": [claim.name for claim in claims],
            "assumptions": [held[claim.assumptions_hold] for claim in claims],
            "conclusion": [holds[claim.conclusion_holds] for claim in claims],
            "verdict": [claim.verdict for claim in claims],
            "why": [claim.finding for claim in claims],
        }
        return {"Claims": table}

    def fields(self) -> Mapping[str, object]:
        return {
            "prior_step": self.problem.prior_step,
            "threshold": self.problem.eligibility.threshold,
            **{name: getattr(self, name) for name in ("alpha", "group", "unused")},
            **{name: getattr(self, name) for name in ("refuted", "error", "claims")},
        }
