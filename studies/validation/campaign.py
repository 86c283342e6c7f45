"""`validate`: a seeded campaign that sets Algorithm 1 and the solvers against each other."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count as counting
from pathlib import Path

from ...base import fields
from ...base.atomic import PathLike
from ...base.errors import InputError
from ...base.report import Columns, Report, records
from ...instances.files import save
from ...instances.generators import random_over_time
from ...models.language.view import unique
from ...models.over_time.problem import OverTimeAllocation
from ...solvers import Solver
from ...solvers.parts import MOST_STEPS, methods_for
from ..exact import checker
from .instances import (
    EXACT,
    CheckedInstance,
    check_instance,
    instance_numbers,
    long_instance,
    on_random_instances,
)

SOLVERS = ("dp", "enumeration", "milp")
LONGEST = 104  # two years of weeks
_SHORT_FOR_EACH_LONG = 10


@dataclass(frozen=True, eq=False, repr=False)
class Campaign(Report):
    """How the solvers and the exact proof fared on random instances of the paper's problem.

    Attributes:
        seed: Instance n is `random_over_time((seed, n), most_steps=most_steps)`.
        most_steps: The longest horizon that could be drawn.
        solvers: The names of those that were tested.
        trials: What each instance showed.
        files: The saved disagreements, by the instance's number.
        long: The same for the instances that are too long to enumerate, if any were drawn.
        least_steps: The shortest horizon that could be drawn.
    """

    seed: int
    most_steps: int
    solvers: tuple[str, ...]
    trials: tuple[CheckedInstance, ...]
    files: Mapping[int, Path] = field(default_factory=dict)
    long: "Campaign | None" = None
    least_steps: int = 1

    @property
    def disagreements(self) -> dict[int, CheckedInstance]:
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

    @property
    def mix(self) -> dict[str, int]:
        """How many optima spend at each number of steps. Those that spread test the most."""

        def kind(trial: CheckedInstance) -> str:
            if trial.steps_used == 1:
                return "one later step" if trial.waits else "step 1 alone"
            return {0: "no step", 2: "two steps"}.get(trial.steps_used, "three steps or more")

        found = Counter(map(kind, self.trials))
        kinds = ("no step", "step 1 alone", "one later step", "two steps", "three steps or more")
        return {kind: found[kind] for kind in kinds}

    def gaps(self, method: str) -> list[float]:
        """A method's distance from the optimum, on each instance for which it gave a plan."""
        return [trial.gaps[method] for trial in self.trials if method in trial.gaps]

    @property
    def succeeded(self) -> bool:
        long_agree = self.long is None or not self.long.disagreements
        return not self.disagreements and long_agree and all(map(self.gaps, self.solvers))

    @property
    def title(self) -> str:
        return (
            f"Validation: {len(self.trials):,} instances, seed {self.seed},"
            f" horizons {self.least_steps} to {self.most_steps}"
        )

    def facts(self) -> Mapping[str, object]:
        forms = self._forms()
        return {
            "disagreements": len(self.disagreements),
            "worst gap": f"{self.worst_gap:.1e}",
            "Theorem 5.1's form": f"{forms['threshold']:,} optima have it, {forms['tied']:,} tie"
            f" with a plan that has it, and {forms['other']:,} beat every such plan",
            "long horizons": self.long and self.long._in_brief(),
            "gave no plan at all": ", ".join(s for s in self.solvers if not self.gaps(s)) or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        methods = dict(self._by_method())
        methods["worst_gap"] = [None if g is None else f"{g:.1e}" for g in methods["worst_gap"]]
        mix = self.mix
        tables: dict[str, Columns] = {
            "Against the optimum among all policies": methods,
            "When the optimum spends": {"at": list(mix), "instances": list(mix.values())},
            "Disagreements": self._faults(),
        }
        if self.long:
            tables |= {f"{name}, at long horizons": t for name, t in self.long.tables().items()}
        return tables

    def columns(self) -> Columns:
        trials = self.trials
        return {
            "instance": range(len(trials)),
            "horizon": [trial.problem.horizon for trial in trials],
            "budget": [trial.problem.budget for trial in trials],
            "optimum": [trial.optimum for trial in trials],
            "steps_used": [trial.steps_used for trial in trials],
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
            "mix": self.mix,
            "methods": records(self._by_method()),
            "disagreements": records(self._faults()),
            "long": self.long,
        }

    def _in_brief(self) -> str:
        return (
            f"{len(self.trials):,} more instances of {self.least_steps} to {self.most_steps} steps:"
            f" {len(self.gaps(EXACT)):,} proved exactly, {len(self.disagreements):,} disagree"
        )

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
    long: int | None = None,
    longest: int = LONGEST,
    folder: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Campaign:
    """Compare solvers with the optimum among all policies, on the paper's own problem.

    That optimum is also tested for Theorem 5.1's form and, where it is rational, proved exactly.
    At horizons where Algorithm 1 cannot be run, every instance is one that can be proved.

    Args:
        count: How many instances to draw, up to 1,000,000.
        seed: Fixes the instances.
        most_steps: The longest horizon to draw, up to 24.
        solvers: Names, or your own functions from `(problem, settings)` to an `Answer`. One that
            raises `Refusal` is skipped on that instance.
        long: How many more instances to draw with horizons from 25 up. By default a tenth of
            `count`, or none if a solver is your own, which might never finish one.
        longest: The longest horizon of those, up to 400.
        folder: Where to save each disagreement as an instance file, as soon as it is found. By
            default none is saved.
        workers: The number of local processes. By default one for each core, if there are
            100 instances for each.
        executor: Where to run the instances in place of local processes, such as a Dask cluster.

    Returns:
        Each method's distance from the optimum on each instance. It does not depend on `workers`.

    Raises:
        InputError: If a solver is unknown, a number is out of range, or the folder cannot be made.

    Example:
        >>> validate(5, solvers=["dp", "enumeration"]).disagreements
        {}
    """
    named = _named(solvers)
    most_steps = fields.whole("most_steps", most_steps, least=1, most=MOST_STEPS)
    if folder is not None and any(p.is_file() for p in (Path(folder), *Path(folder).parents)):
        raise InputError(f"cannot save in {folder}: it is not a folder.")
    longest = fields.whole("longest", longest, least=MOST_STEPS + 1, most=checker.MOST_STEPS)
    usual = 0 if any(map(callable, named.values())) else len(instance_numbers(count))
    long = usual // _SHORT_FOR_EACH_LONG if long is None else fields.whole("long", long)

    def run(draw: Callable[..., OverTimeAllocation], count: int, steps: int, kind: str) -> Campaign:
        check, bounded = partial(check_instance, named), partial(draw, most_steps=steps)
        checked = on_random_instances(check, bounded, count, seed, workers, executor)
        trials, files = [], {}
        for number, trial in enumerate(checked):
            if trial.faults and folder is not None:
                files[number] = _save(trial, Path(folder), f"seed-{seed}-{kind}-{number}")
            trials.append(trial)
        return Campaign(seed, steps, tuple(named), tuple(trials), files)

    campaign = run(random_over_time, count, most_steps, "instance")
    if not long:
        return campaign
    beyond = run(long_instance, long, longest, "long-instance")
    able = tuple(name for name in named if name != "enumeration")
    return replace(campaign, long=replace(beyond, solvers=able, least_steps=MOST_STEPS + 1))


def _named(solvers: Sequence[str | Solver]) -> dict[str, str | Solver]:
    named: dict[str, str | Solver] = {}
    for solver in fields.items("solvers", solvers):
        if callable(solver):
            name = getattr(solver, "__name__", type(solver).__name__)
        else:
            name = solver = fields.choice(
                "solver", solver, ("auto", *methods_for(OverTimeAllocation))
            )
        named[unique(name, named)] = solver
    return named


def _save(trial: CheckedInstance, folder: Path, name: str) -> Path:
    """Save an instance under a name that is free, since an earlier file may have been edited."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from error
    paths = (folder / f"{name}{f'-{n}' * (n > 1)}.toml" for n in counting(1))
    path = next(path for path in paths if not path.exists())
    save(trial.problem, path, "\n".join(f"{who}: {what}" for who, what in trial.faults.items()))
    return path
