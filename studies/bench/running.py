"""`benchmark`: plan the runs, make those that the journal lacks, and judge them all."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...instances.atomic import PathLike, check_target
from ...instances.library import Entry
from ...models import fields
from ...models.errors import InputError
from ...solvers.interface import Solver
from ..jobs import run_jobs
from .contender import USUAL, Contender, contenders
from .fingerprint import fingerprint, own_code
from .isolation import run_isolated
from .journal import append_run, read_journal
from .judging import Evidence
from .machine import machine, versions
from .report import Benchmark, Row
from .run import Limits, Run, Task
from .selection import Instances, Selection, list_instances

TIME_LIMIT, MEMORY_LIMIT, SHIFT = 60.0, 4000.0, 1.0

_REFEREE = Contender("auto")


def benchmark(
    instances: Instances | Selection = "tiny",
    solvers: str | Solver | Contender | Iterable[Any] | None = None,
    *,
    time_limit: float = TIME_LIMIT,
    memory_limit: float = MEMORY_LIMIT,
    shift: float = SHIFT,
    journal: PathLike | None = None,
    force: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Benchmark:
    """Run each solver on each instance of its problem, every run in a process of its own.

    `instances` are as for `list_instances`. `solvers` are names such as "milp:cbc", `Contender`s or
    your own functions. The limits are in seconds and MB. Each run goes to the `journal` as it ends,
    and is not made again unless it would differ, or with `force`. Runs are made one at a time, so
    that they do not disturb each other's clocks, unless `workers` or `executor` says otherwise.
    """
    limits, shift = Limits(time_limit, memory_limit), fields.number("shift", shift, least=0)
    chosen = list_instances(instances)
    entrants = contenders(USUAL if solvers is None else solvers)
    tasks = [own for entry in chosen.entries if (own := _tasks(entry, entrants, limits))]
    if not tasks:
        raise InputError(
            f"these instances are {chosen.entries[0].problem}, and"
            f" {', '.join(entrant.name for entrant in entrants)} cannot solve that problem."
        )
    path = None if journal is None else check_target(journal, chosen.inputs)
    known = read_journal(path) if path else {}
    runner = _Runner(path, workers, executor, {} if force else known)
    resumed = sum(task.key in runner.runs for own in tasks for task in own)
    runner.complete([task for own in tasks for task in own])

    # Where the runs themselves prove nothing, a built-in solver is asked, outside the contest.
    ample = Limits(max(limits.seconds, TIME_LIMIT), max(limits.megabytes, MEMORY_LIMIT))
    referees = [_tasks(own[0].entry, [_REFEREE], ample) * runner.in_doubt(own) for own in tasks]
    runner.complete([task for own in referees for task in own])
    rows = (row for pair in zip(tasks, referees, strict=True) for row in runner.judged(*pair))
    return Benchmark(tuple(rows), limits, shift, resumed)


def _tasks(entry: Entry, entrants: Sequence[Contender], limits: Limits) -> list[Task]:
    setting = fingerprint(entry.build, limits, versions(), machine(), own_code())
    return [
        Task(entry, one, limits, fingerprint(setting, entry.name, one, one.release))
        for one in entrants
        if one.takes(entry.problem)
    ]


@dataclass
class _Runner:
    """The runs made so far, and the means to make more."""

    journal: Path | None
    workers: int | None
    executor: Executor | None
    runs: dict[str, Run]

    def complete(self, tasks: Sequence[Task]) -> None:
        """Make the missing runs. Each solver's first goes early, so a wrong setting shows soon."""
        missing = {task.key: task for task in tasks if task.key not in self.runs}
        firsts = {task.contender.name: task.key for task in reversed(missing.values())}.values()
        queue = sorted(missing.values(), key=lambda task: task.key not in firsts)
        workers = 1 if self.workers is None and self.executor is None else self.workers
        with TemporaryDirectory(prefix="forestall-bench-", ignore_cleanup_errors=True) as scratch:
            job = partial(run_isolated, scratch=None if self.executor else scratch)
            ended = run_jobs(
                job, queue, workers=workers, executor=self.executor, label="bench", ordered=False
            )
            with closing(ended):
                for key, run in ended:
                    self._keep(missing[key], run)

    def in_doubt(self, tasks: Sequence[Task]) -> bool:
        """Whether an answer on this instance awaits a proof."""
        return any(row.verdict.outcome == "unverified" for row in self.judged(tasks, ()))

    def judged(self, tasks: Sequence[Task], referees: Sequence[Task]) -> list[Row]:
        """The rows of one instance."""
        entry = tasks[0].entry
        evidence = Evidence.of(
            entry, [(t.contender, self.runs[t.key]) for t in (*tasks, *referees)]
        )
        runs = [(task.contender.name, self.runs[task.key]) for task in tasks]
        return [Row(entry, name, run, evidence.verdict(run), evidence.best) for name, run in runs]

    def _keep(self, task: Task, run: Run) -> None:
        self.runs[task.key] = run
        if self.journal:
            append_run(self.journal, task.key, (task.entry.name, task.contender.name), run)
