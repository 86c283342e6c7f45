"""A benchmark's result: a tidy table of runs, and its summary by shifted geometric mean."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...base.arrays import Floats
from ...base.report import Columns, Report, records
from ...instances.library import Entry
from .judging import SOLVED, Judgement
from .run import Limits, RunRecord


@dataclass(frozen=True)
class JudgedRun:
    """One solver on one instance: what was measured, and how it was judged.

    Of several repeats, `run` is the first that was not solved, or else the one of median time.
    `samples` holds the seconds that each took, on the benchmark's clock.
    """

    entry: Entry
    solver: str
    run: RunRecord
    verdict: Judgement
    best: float | None
    samples: tuple[float, ...] = ()

    @property
    def solved(self) -> bool:
        """Whether the answer was right, and within the limits."""
        return self.verdict.outcome == SOLVED

    def cells(self) -> dict[str, Any]:
        """The row of the tidy table."""
        measured = asdict(self.run)
        del measured["claimed_bound"]
        return {
            "instance": self.entry.name,
            "solver": self.solver,
            "outcome": self.verdict.outcome,
            "solved": self.solved,
            "error": self.verdict.error,
            "best_known": self.best,
            **{name: getattr(self.entry, name) for name in ("problem", "series", "size", "unit")},
            **measured,
            "added_mb": self.run.added_mb,
            "repeats": len(self.samples),
            "least_seconds": min(self.samples, default=None),
            "most_seconds": max(self.samples, default=None),
            "message": self.verdict.why,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Report):
    """The result of `benchmark`.

    Attributes:
        rows: Every run, by instance and then by solver.
        limits: The seconds and megabytes that each run had.
        shift: The seconds that are added to each time in a geometric mean.
        resumed: How many of the runs were read from the journal.
        clock: The time by which solvers are compared: "wall" or "cpu".
    """

    rows: tuple[JudgedRun, ...]
    limits: Limits
    shift: float
    resumed: int = 0
    clock: str = "wall"

    def seconds(self, row: JudgedRun) -> float:
        """The time by which a row is compared: infinite if it was not solved."""
        return (row.run.seconds_on(self.clock) or 0.0) if row.solved else math.inf

    def by_solver(self) -> dict[str, dict[str, list[JudgedRun]]]:
        """The rows of each solver, for each kind of problem, with instances in one order."""
        found: dict[str, dict[str, list[JudgedRun]]] = {}
        for row in self.rows:
            found.setdefault(row.entry.problem, {}).setdefault(row.solver, []).append(row)
        return found

    def summary(self) -> Columns:
        """Summarize each solver on each problem. In a mean, an unsolved run takes the limit.

        `mean_seconds` is over all instances, and `relative` divides it by the best solver's.
        `mean_accepted` leaves out those that the solver refused.
        """
        lines: list[dict[str, Any]] = []
        for problem, solvers in self.by_solver().items():
            figures = sorted(map(self._figures, solvers.values()), key=lambda f: f["mean_seconds"])
            for line in figures:
                line["relative"] = line["mean_seconds"] / figures[0]["mean_seconds"]
                lines.append({"problem": problem, **line})
        return _as_columns(lines)

    def profile(self, problem: str) -> dict[str, Floats]:
        """Dolan and Moré's ratios: each time over the instance's fastest; infinite if unsolved."""
        solvers = self.by_solver()[problem]
        times = [list(map(self.seconds, rows)) for rows in solvers.values()]
        fastest = np.min(np.array(times, float), axis=0)
        ratios = np.array(times, float) / np.where(np.isfinite(fastest), fastest, 1)
        return dict(zip(solvers, ratios, strict=True))

    @property
    def succeeded(self) -> bool:
        return {row.verdict.outcome for row in self.rows} - {"refused"} == {SOLVED}

    @property
    def title(self) -> str:
        counts = {"run": len(self.rows), "instance": len({row.entry.name for row in self.rows})}
        return "Benchmark of " + " on ".join(f"{n} {k}{'s' * (n > 1)}" for k, n in counts.items())

    def facts(self) -> Mapping[str, object]:
        return {
            **Counter(row.verdict.outcome for row in self.rows),
            "from the journal": self.resumed or None,
            "limits": f"{self.limits.seconds:g} s and {self.limits.megabytes:g} MB a run",
            "times": self._timing(),
            "means": f"geometric, shifted by {self.shift:g} s, with unsolved runs at the limit",
            "machine": "; ".join(dict.fromkeys(row.run.machine for row in self.rows)),
            "versions": "; ".join(dict.fromkeys(row.run.versions for row in self.rows)),
        }

    def tables(self) -> Mapping[str, Columns]:
        runs = [row.cells() for row in self.rows if row.verdict.outcome != "refused"]
        times = ["build_seconds", "solve_seconds", "cpu_seconds"]
        if self._repeats > 1:
            median = "cpu_seconds" if self.clock == "cpu" else "seconds"
            times = [median, "least_seconds", "most_seconds"]
        shown = ["instance", "solver", "outcome", "objective", "error", *times, "nodes", "added_mb"]
        faults = [run for run in runs if not run["solved"]]
        return {
            "Runs": _rounded(_as_columns(runs, shown)),
            "Not solved": _as_columns(faults, ("instance", "solver", "outcome", "message")),
            "Summary": _rounded(self.summary()),
        }

    def columns(self) -> Columns:
        limits = {"time_limit": self.limits.seconds, "memory_limit": self.limits.megabytes}
        return _as_columns([row.cells() | limits | {"clock": self.clock} for row in self.rows])

    def fields(self) -> Mapping[str, object]:
        pairs = zip(records(self.columns()), self.rows, strict=True)
        runs = [cells | {"samples": row.samples} for cells, row in pairs]
        settings = {"shift": self.shift, "clock": self.clock, "resumed": self.resumed}
        return {**settings, "summary": records(self.summary()), "runs": runs}

    @property
    def _repeats(self) -> int:
        return max(len(row.samples) for row in self.rows)

    def _timing(self) -> str:
        clock = "CPU time" if self.clock == "cpu" else "wall-clock time"
        return f"{clock}, the median of {self._repeats}" if self._repeats > 1 else f"{clock}, once"

    def _figures(self, rows: list[JudgedRun]) -> dict[str, Any]:
        outcomes = Counter(row.verdict.outcome for row in rows)
        accepted = [row for row in rows if row.verdict.outcome != "refused"]
        return {
            "solver": rows[0].solver,
            "instances": len(rows),
            **{outcome: outcomes[outcome] for outcome in (SOLVED, "refused", "wrong")},
            "mean_accepted": self._mean(accepted) if accepted else None,
            "mean_seconds": self._mean(rows),
        }

    def _mean(self, rows: list[JudgedRun]) -> float:
        times = [self.seconds(row) if row.solved else self.limits.seconds for row in rows]
        return shifted_geometric_mean(np.array(times, float), self.shift)


def shifted_geometric_mean(times: Floats, shift: float) -> float:
    """exp(mean(log(t + shift))) − shift. The shift keeps the quickest runs from dominating."""
    return float(np.exp(np.log(times + shift).mean()) - shift)


def _as_columns(lines: list[dict[str, Any]], names: Sequence[str] = ()) -> Columns:
    return {name: [line[name] for line in lines] for name in names or lines[0]}


def _rounded(columns: Columns) -> Columns:
    """Measurements to three digits, which is more than a clock can repeat."""

    def cell(name: str, value: Any) -> Any:
        return float(f"{value:.3g}") if isinstance(value, float) and name != "objective" else value

    return {name: [cell(name, value) for value in column] for name, column in columns.items()}
