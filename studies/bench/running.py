"""`benchmark`: plan the runs, make those that the journal lacks, and judge them all."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...base import fields
from ...base.atomic import PathLike, check_target
from ...base.errors import InputError
from ...instances.library import Entry
from ...solvers.interface import Solver
from ..jobs import run_jobs
from .contender import USUAL, Contender, contenders
from .fingerprint import fingerprint, own_code
from .isolation import run_isolated
from .journal import append_run, read_journal
from .judging import Evidence
from .machine import machine, versions
from .report import Benchmark, JudgedRun
from .run import Limits, RunRecord, Task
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

    Args:
        instances: As for `list_instances`.
        solvers: Names such as "milp:cbc", `Contender`s or your own functions. By default, the
            built-in solvers.
        time_limit: Seconds for each run. A solver that does not stop is killed.
        memory_limit: Megabytes for each run, with the programs that it starts.
        shift: Seconds that are added to each time in the summary's geometric means.
        journal: A file to which each run is added as it ends. A run that is there already is not
            made again, unless it would differ.
        force: Whether to make every run afresh.
        workers: How many runs to make at once. By default one, so that they do not disturb each
            other's clocks.
        executor: Where to make the runs instead, as for `run_jobs`.

    Returns:
        Every run with its judgement. A solver that fails or passes a limit gets a row too.

    Raises:
        InputError: If an instance, a solver or an option is unknown, or `journal` is another file.
    """
    limits, shift = Limits(time_limit, memory_limit), fields.number("shift", shift, least=0)
    chosen = list_instances(instances)
    entrants = contenders(USUAL if solvers is None else solvers)
    tasks = [task for entry in chosen.entries for task in _tasks(entry, entrants, limits)]
    if not tasks:
        raise InputError(
            f"these instances are {chosen.entries[0].problem}, and"
            f" {', '.join(entrant.name for entrant in entrants)} cannot solve that problem."
        )
    path = None if journal is None else check_target(journal, chosen.inputs)
    known = read_journal(path) if path else {}
    runner = _Runner(path, workers, executor, {} if force else known)
    resumed = sum(task.key in runner.runs for task in tasks)
    runner.complete(tasks)

    # Where the runs themselves prove nothing, a built-in solver is asked, outside the contest.
    contests = [list(same) for _, same in groupby(tasks, lambda task: task.entry.name)]
    referees = [
        _tasks(contest[0].entry, [_REFEREE], limits) if runner.in_doubt(contest) else []
        for contest in contests
    ]
    runner.complete(list(chain(*referees)))
    rows = chain(*map(runner.judged, contests, referees))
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
    runs: dict[str, RunRecord]

    def complete(self, tasks: Sequence[Task]) -> None:
        """Make the missing runs. Each solver's first goes early, so a wrong setting shows soon."""
        missing = {task.key: task for task in tasks if task.key not in self.runs}
        first_of = {task.contender.name: task for task in reversed(missing.values())}
        queue = sorted(missing.values(), key=lambda task: task is not first_of[task.contender.name])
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

    def judged(self, tasks: Sequence[Task], referees: Sequence[Task]) -> list[JudgedRun]:
        """Judge the runs on one instance. The referees' runs are evidence, and get no row."""
        entry = tasks[0].entry
        evidence = Evidence.of(
            entry, [(t.contender, self.runs[t.key]) for t in (*tasks, *referees)]
        )
        runs = [(task.contender.name, self.runs[task.key]) for task in tasks]
        return [
            JudgedRun(entry, name, run, evidence.verdict(run), evidence.best) for name, run in runs
        ]

    def _keep(self, task: Task, run: RunRecord) -> None:
        self.runs[task.key] = run
        if self.journal:
            append_run(self.journal, task.key, (task.entry.name, task.contender.name), run)
