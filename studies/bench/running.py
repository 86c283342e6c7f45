"""`benchmark`: plan the runs, make those that the journal lacks, and judge them all."""

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from ...base import fields
from ...base.atomic import PathLike, check_target
from ...base.errors import InputError
from ...instances.library import Entry
from ...solvers import Solver
from ..jobs import check_workers, run_jobs, with_progress
from .contender import USUAL, Contender, contenders
from .fingerprint import Fingerprints
from .isolation import Processes, run_alone
from .journal import append_run, read_journal
from .judging import SOLVED, Evidence
from .machine import machine, versions
from .report import Benchmark, JudgedRun
from .run import CLOCKS, Limits, RunRecord, Task
from .selection import Instances, Selection, list_instances

TIME_LIMIT, MEMORY_LIMIT, SHIFT = 60.0, 4000.0, 1.0

_MOST_REPEATS = 1000
_REFEREE = Contender("auto")


def benchmark(
    instances: Instances | Selection = "tiny",
    solvers: str | Solver | Contender | Iterable[Any] | None = None,
    *,
    time_limit: float = TIME_LIMIT,
    memory_limit: float = MEMORY_LIMIT,
    repeats: int = 1,
    clock: str = "wall",
    shift: float = SHIFT,
    journal: PathLike | None = None,
    force: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Benchmark:
    """Run each solver on each instance of its problem, in processes that are watched from outside.

    Args:
        instances: As for `list_instances`.
        solvers: Names such as "milp:cbc", `Contender`s or your own functions. By default, the
            built-in solvers.
        time_limit: Seconds for each run. A solver that does not stop is killed.
        memory_limit: Megabytes for each run, with the programs that it starts.
        repeats: How often to make each run. It counts by its median time (of an even number, the
            slower middle one), and is solved only if every repeat is. One that is refused, fails
            or passes a limit is not repeated.
        clock: The time by which solvers are compared: "wall", or "cpu", which other work on the
            machine disturbs less. The time limit is always on the wall clock.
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
    repeats = fields.whole("repeats", repeats, least=1, most=_MOST_REPEATS)
    clock = fields.choice("clock", clock, CLOCKS)
    workers = check_workers(workers, executor)
    chosen = list_instances(instances)
    entrants = contenders(USUAL if solvers is None else solvers)
    tasks_on = partial(_tasks, Fingerprints(), limits)
    tasks = [task for entry in chosen.entries for task in tasks_on(entry, entrants)]
    if not tasks:
        raise InputError(
            f"these instances are {chosen.entries[0].problem}, and"
            f" {', '.join(entrant.name for entrant in entrants)} cannot solve that problem."
        )
    path = None if journal is None else check_target(journal, chosen.inputs)
    known = read_journal(path) if path else {}
    earlier = {} if force else known
    with closing(_Runner(path, workers, executor, repeats, clock, dict(earlier))) as runner:
        runner.complete(tasks, repeats)
        # Where the runs themselves prove nothing, a built-in solver is asked, outside the contest.
        contests = [list(same) for _, same in groupby(tasks, lambda task: task.entry.name)]
        referees = [
            tasks_on(contest[0].entry, [_REFEREE]) if runner.in_doubt(contest) else []
            for contest in contests
        ]
        runner.complete(list(chain(*referees)), repeats=1)
    rows = chain(*map(runner.judged, contests, referees))
    resumed = sum(task.repeat(n).key in earlier for task in tasks for n in range(repeats))
    return Benchmark(tuple(rows), limits, shift, resumed, clock)


def _tasks(
    fingerprints: Fingerprints, limits: Limits, entry: Entry, entrants: Sequence[Contender]
) -> list[Task]:
    setting = fingerprints.of(entry.name, entry.build, limits, versions(), machine())
    return [
        Task(entry, entrant, limits, setting + fingerprints.of(entrant))
        for entrant in entrants
        if entrant.takes(entry.problem)
    ]


@dataclass
class _Runner:
    """The runs made so far, by key, and the means to make more."""

    journal: Path | None
    workers: int | None
    executor: Executor | None
    repeats: int
    clock: str
    runs: dict[str, RunRecord]
    processes: Processes = field(default_factory=Processes)

    def complete(self, tasks: Sequence[Task], repeats: int) -> None:
        """Make the missing runs, in rounds, so that a slow spell of the machine is shared out."""
        for number in range(repeats):
            repeated = (task.repeat(number) for task in tasks)
            missing = {task.key: task for task in repeated if task.key not in self.runs}
            with closing(self._made(_in_order(list(missing.values())))) as ended:
                for key, run in ended:
                    self._keep(missing[key], run)
            latest = [(task, self.runs[task.repeat(number).key]) for task in tasks]
            tasks = [t for t, run in latest if not (run.was_cut_short or run.status == "refused")]

    def in_doubt(self, tasks: Sequence[Task]) -> bool:
        """Whether an answer on this instance awaits a proof."""
        return any(row.verdict.outcome == "unverified" for row in self.judged(tasks, ()))

    def judged(self, tasks: Sequence[Task], referees: Sequence[Task]) -> list[JudgedRun]:
        """Judge the runs on one instance. The referees' runs are evidence, and get no row."""
        runs = [(t.contender, run) for t in (*tasks, *referees) for run in self._repeats_of(t)]
        evidence = Evidence.of(tasks[0].entry, runs)
        return [self._row(task, evidence) for task in tasks]

    def close(self) -> None:
        """End the processes."""
        self.processes.close()

    def _made(self, queue: list[Task]) -> Generator[tuple[str, RunRecord], None, None]:
        if self.executor:
            return run_jobs(run_alone, queue, executor=self.executor, label="bench", ordered=False)
        return with_progress(self._made_here(queue), len(queue), "bench")

    def _made_here(self, queue: list[Task]) -> Generator[tuple[str, RunRecord], None, None]:
        """The work is in other processes, so a thread is enough to watch each."""
        with ThreadPoolExecutor(self.workers or 1) as threads:
            try:
                for ended in as_completed(threads.submit(self.processes.run, t) for t in queue):
                    yield ended.result()
            except BaseException:  # Ctrl-C too
                self.close()
                raise

    def _keep(self, task: Task, run: RunRecord) -> None:
        self.runs[task.key] = run
        if self.journal:
            append_run(self.journal, task.key, (task.entry.name, task.contender.name), run)

    def _repeats_of(self, task: Task) -> list[RunRecord]:
        keys = (task.repeat(number).key for number in range(self.repeats))
        return [self.runs[key] for key in keys if key in self.runs]

    def _row(self, task: Task, evidence: Evidence) -> JudgedRun:
        runs = self._repeats_of(task)
        unsolved = [run for run in runs if evidence.verdict(run).outcome != SOLVED]
        by_time = sorted(runs, key=lambda run: run.seconds_on(self.clock) or 0)
        run = unsolved[0] if unsolved else by_time[len(runs) // 2]
        samples = tuple(time for run in runs if (time := run.seconds_on(self.clock)) is not None)
        name = task.contender.name
        return JudgedRun(task.entry, name, run, evidence.verdict(run), evidence.best, samples)


def _in_order(tasks: list[Task]) -> list[Task]:
    """Each solver's first run goes early, so a wrong setting shows soon. The rest go by process."""
    first_of = {task.contender.name: task for task in reversed(tasks)}
    return sorted(
        tasks,
        key=lambda task: (task is not first_of[task.contender.name], task.contender.process_name),
    )
