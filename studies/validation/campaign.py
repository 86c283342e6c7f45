"""`validate`: a seeded campaign that sets Algorithm 1 and the solvers against each other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from itertools import count as counting
from pathlib import Path

from ...instances.atomic import PathLike
from ...instances.files import save
from ...models import fields
from ...models.constraint import unique
from ...models.errors import InputError
from ...models.report import Columns, Report, records
from ...solvers.interface import Solver
from ...solvers.over_time.enumeration import MOST_STEPS
from ...solvers.registry import OVER_TIME
from .trial import EXACT, Trial, on_random_instances, run_trial

SOLVERS = ("dp", "enumeration", "milp")


@dataclass(frozen=True, eq=False, repr=False)
class Campaign(Report):
    """Trial n is of `random_over_time((seed, n), most_steps=most_steps)`."""

    seed: int
    most_steps: int
    solvers: tuple[str, ...]
    trials: tuple[Trial, ...]
    files: Mapping[int, Path] = field(default_factory=dict)  # the saved disagreements, by number

    @property
    def disagreements(self) -> dict[int, Trial]:
        """The trials in which anything was wrong, by number."""
        return {number: trial for number, trial in enumerate(self.trials) if trial.faults}

    @property
    def worst_gap(self) -> float:
        """The greatest relative distance of any method from the optimum."""
        return max((gap for trial in self.trials for gap in trial.gaps.values()), default=0.0)

    @property
    def methods(self) -> tuple[str, ...]:
        """The solvers, and the exact proof."""
        return (*self.solvers, EXACT)

    def gaps(self, method: str) -> list[float]:
        """A method's distance from the optimum, on each instance for which it gave a plan."""
        return [trial.gaps[method] for trial in self.trials if method in trial.gaps]

    @property
    def succeeded(self) -> bool:
        return not self.disagreements and all(map(self.gaps, self.solvers))

    @property
    def title(self) -> str:
        return (
            f"Validation: {len(self.trials):,} instances, seed {self.seed},"
            f" horizons 1 to {self.most_steps}"
        )

    def facts(self) -> Mapping[str, object]:
        forms = self._forms()
        return {
            "disagreements": len(self.disagreements),
            "worst gap": f"{self.worst_gap:.1e}",
            "Theorem 5.1's form": f"{forms['threshold']:,} optima have it, {forms['tied']:,} tie"
            f" with a plan that has it, and {forms['other']:,} beat every such plan",
            "gave no plan at all": ", ".join(s for s in self.solvers if not self.gaps(s)) or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        methods = dict(self._by_method())
        methods["worst_gap"] = [None if g is None else f"{g:.1e}" for g in methods["worst_gap"]]
        return {"Against the optimum among all policies": methods, "Disagreements": self._faults()}

    def columns(self) -> Columns:
        trials = self.trials
        return {
            "instance": range(len(trials)),
            "horizon": [trial.problem.horizon for trial in trials],
            "budget": [trial.problem.budget for trial in trials],
            "optimum": [trial.optimum for trial in trials],
            **{f"{m} gap": [trial.gaps.get(m) for trial in trials] for m in self.methods},
            "form": [trial.form for trial in trials],
            "agree": [not trial.faults for trial in trials],
        }

    def fields(self) -> Mapping[str, object]:
        return {
            "instances": len(self.trials),
            "seed": self.seed,
            "most_steps": self.most_steps,
            "agree": self.succeeded,
            "worst_gap": self.worst_gap,
            "forms": self._forms(),
            "methods": records(self._by_method()),
            "disagreements": records(self._faults()),
        }

    def _forms(self) -> dict[str, int]:
        found = Counter(trial.form for trial in self.trials)
        return {form: found[form] for form in ("threshold", "tied", "other")}

    def _by_method(self) -> Columns:
        methods, trials = self.methods, self.trials
        return {
            "method": methods,
            "ran": [sum(m in t.gaps or m in t.faults for t in trials) for m in methods],
            "wrong": [sum(m in t.faults for t in trials) for m in methods],
            "worst_gap": [max(self.gaps(m), default=None) for m in methods],
        }

    def _faults(self) -> Columns:
        found = [(n, *fault) for n, t in self.disagreements.items() for fault in t.faults.items()]
        return {
            "instance": [number for number, _, _ in found],
            "method": [method for _, method, _ in found],
            **({"file": [str(self.files[number]) for number, _, _ in found]} if self.files else {}),
            "fault": [fault for _, _, fault in found],
        }


def validate(
    count: int = 300,
    *,
    seed: int = 0,
    most_steps: int = 10,
    solvers: Sequence[str | Solver] = SOLVERS,
    folder: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Campaign:
    """Compare solvers, by name or your own, with the optimum among all policies.

    That optimum is tested for Theorem 5.1's form and, where it is rational, proved exactly. Each
    disagreement is saved in `folder`, if one is given, as soon as it is found.
    """
    named = _named(solvers)
    most_steps = fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS)
    if folder is not None and any(p.is_file() for p in (Path(folder), *Path(folder).parents)):
        raise InputError(f"cannot save in {folder}: it is not a folder.")
    trials, files = list[Trial](), {}
    for trial in on_random_instances(
        partial(run_trial, named), count, seed, most_steps, workers, executor
    ):
        if trial.faults and folder is not None:
            files[len(trials)] = _save(trial, Path(folder), f"seed-{seed}-instance-{len(trials)}")
        trials.append(trial)
    return Campaign(seed, most_steps, tuple(named), tuple(trials), files)


def _named(solvers: Sequence[str | Solver]) -> dict[str, str | Solver]:
    named: dict[str, str | Solver] = {}
    for solver in fields.items("solvers", solvers):
        if callable(solver):
            name = getattr(solver, "__name__", type(solver).__name__)
        else:
            name = solver = fields.choice("solver", solver, ("auto", *OVER_TIME.solvers))
        named[unique(name, named)] = solver
    return named


def _save(trial: Trial, folder: Path, name: str) -> Path:
    """Under a name that is free, since an earlier file may have been edited."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from error
    paths = (folder / f"{name}{f'-{n}' * (n > 1)}.toml" for n in counting(1))
    path = next(path for path in paths if not path.exists())
    save(trial.problem, path, "\n".join(f"{who}: {what}" for who, what in trial.faults.items()))
    return path
