"""What a differential test found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ...base.report import Columns, Report, records
from .comparing import Finding, Grade


@dataclass(frozen=True)
class CaseFindings:
    """One instance: what it uses, and each solver's finding or why the second model gave none."""

    features: tuple[str, ...]
    findings: Mapping[str, Finding]
    undecided: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class DifferentialTest(Report):
    """How each solver fared against the second model.

    Attributes:
        problem: The kind of problem that was drawn.
        seed: Outcome n is that of `differential_case(problem, n, seed=seed)`.
        outcomes: One for each instance.
    """

    problem: str
    seed: int
    outcomes: tuple[CaseFindings, ...]

    @property
    def solvers(self) -> tuple[str, ...]:
        """The names of those that were tried."""
        return tuple(dict.fromkeys(name for outcome in self.outcomes for name in outcome.findings))

    @property
    def disagreements(self) -> dict[tuple[int, str], str]:
        """What was wrong, by the instance's number and the solver's name."""
        return self._reasons(Grade.WRONG)

    @property
    def undecided(self) -> dict[int, str]:
        """The instances on which the second model's solver failed, with the cause."""
        return {
            n: outcome.undecided for n, outcome in enumerate(self.outcomes) if outcome.undecided
        }

    @property
    def coverage(self) -> dict[str, int]:
        """How many of the decided instances use each feature."""
        used = (name for outcome in self.outcomes if outcome.findings for name in outcome.features)
        return dict(sorted(Counter(used).items()))

    def grades(self, solver: str) -> Counter[Grade]:
        """On how many instances one solver earned each grade."""
        findings = (outcome.findings.get(solver) for outcome in self.outcomes)
        return Counter(finding.grade for finding in findings if finding)

    @property
    def succeeded(self) -> bool:
        """Whether nothing was wrong, and at least one answer was confirmed."""
        proved = self._reasons(Grade.OPTIMAL, Grade.INFEASIBLE)
        return bool(proved) and not self.disagreements

    @property
    def title(self) -> str:
        return (
            f"Differential test: {len(self.outcomes):,} {self.problem} instances, seed {self.seed}"
        )

    def facts(self) -> Mapping[str, object]:
        coverage = self.coverage
        rarest = min(coverage, key=coverage.__getitem__, default=None)
        first = min((number for number, _ in self.disagreements), default=None)
        call = f'differential_case("{self.problem}", {first}, seed={self.seed})'
        return {
            "disagreements": len(self.disagreements),
            "undecided": len(self.undecided),
            "features": rarest
            and f"{len(coverage)}; the rarest, {rarest}, is in {coverage[rarest]:,}",
            "to see the first": None if first is None else f"forestall.studies.{call}",
        }

    def tables(self) -> Mapping[str, Columns]:
        return {
            "Against the second model": self._by_solver(),
            "Disagreements": self._listed(Grade.WRONG),
            "True, but with no proof": self._listed(Grade.INACCURATE, Grade.UNPROVED),
            "Undecided by the second model": self._listed_undecided(),
        }

    def columns(self) -> Columns:
        def grades(solver: str) -> list[str]:
            findings = (outcome.findings.get(solver) for outcome in self.outcomes)
            return [str(finding.grade) if finding else "undecided" for finding in findings]

        return {
            "instance": range(len(self.outcomes)),
            **{solver: grades(solver) for solver in self.solvers},
            "features": ["; ".join(outcome.features) for outcome in self.outcomes],
        }

    def fields(self) -> Mapping[str, object]:
        return {
            "problem": self.problem,
            "instances": len(self.outcomes),
            "seed": self.seed,
            "agree": self.succeeded,
            "solvers": records(self._by_solver()),
            "disagreements": records(self._listed(Grade.WRONG)),
            "unproved": records(self._listed(Grade.INACCURATE, Grade.UNPROVED)),
            "undecided": records(self._listed_undecided()),
            "coverage": self.coverage,
        }

    def _by_solver(self) -> Columns:
        counts = [self.grades(solver) for solver in self.solvers]
        return {"solver": self.solvers, **{str(g): [count[g] for count in counts] for g in Grade}}

    def _reasons(self, *grades: Grade) -> dict[tuple[int, str], str]:
        return {
            (number, solver): finding.reason
            for number, outcome in enumerate(self.outcomes)
            for solver, finding in outcome.findings.items()
            if finding.grade in grades
        }

    def _listed(self, *grades: Grade) -> Columns:
        reasons = self._reasons(*grades)
        return {
            "instance": [number for number, _ in reasons],
            "solver": [solver for _, solver in reasons],
            "reason": list(reasons.values()),
        }

    def _listed_undecided(self) -> Columns:
        return {"instance": list(self.undecided), "reason": list(self.undecided.values())}
