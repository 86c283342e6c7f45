"""Outside the processes that make runs: start them, watch time and memory, and leave none behind.

Importing the solvers takes far longer than a small run, so a process makes one run after another.
It is replaced once a run has failed, been stopped, or left memory or programs behind.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import psutil

from ...base.errors import InputError
from ..jobs import ONE_THREAD, packed
from .machine import MEGABYTE, machine, versions
from .run import Limits, RunRecord, Task

STARTED = "started"  # what a process sends when it starts the clock

_START_SECONDS = 600  # for imports and for generating the instance, which are off the clock
_POLL_SECONDS = 0.05
_MOST_IDLE = 4  # processes, of some hundreds of megabytes each
_MOST_GROWTH = 50  # megabytes, past which a run's leavings would distort the next run's peak


class Processes:
    """The processes of a benchmark, which threads may share. Close it when the runs are made."""

    def __init__(self) -> None:
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._lock = threading.Lock()
        self._closed = False

    def run(self, task: Task) -> tuple[str, RunRecord]:
        """Make a run, and return its key and its record, even after a crash."""
        process = self._take(task.contender.process_name)
        run = self._run_in(process, task)
        if run.status == "memory_limit" and process.runs > 1:  # earlier runs may be to blame
            run = self._run_in(self._take(process.name, new=True), task)
        return task.key, replace(run, versions=versions(), machine=machine())

    def close(self) -> None:
        """End every process. A thread that is watching one sees it end, and clears up."""
        with self._lock:
            self._closed = True
            for process in self._busy:
                kill_with_children(process.child)
            while self._idle:
                self._idle.pop().end()

    def _take(self, name: str, new: bool = False) -> "_Process":
        with self._lock:
            if self._closed:
                raise ChildProcessError("the benchmark has ended.")
            ready = [process for process in self._idle if process.name == name and not new]
            process = self._idle.pop(self._idle.index(ready[-1])) if ready else _Process(name)
            self._busy.add(process)
        return process

    def _run_in(self, process: "_Process", task: Task) -> RunRecord:
        is_fit = False
        try:
            run = process.run(task)
            is_fit = process.is_fit_after(run)
            return run
        finally:
            with self._lock:
                self._busy.remove(process)
                if is_fit and not self._closed:
                    self._idle.append(process)
                else:
                    process.end()
                if len(self._idle) > _MOST_IDLE:
                    self._idle.pop(0).end()


def run_alone(task: Task) -> tuple[str, RunRecord]:
    """Make a run in a process of its own, as a job on a cluster does."""
    with closing(Processes()) as processes:
        return processes.run(task)


def kill_with_children(process: Any) -> None:
    """Kill a run's process with all that it started, such as a command-line solver."""
    with suppress(psutil.Error):
        for member in process.children(recursive=True):
            with suppress(psutil.Error):
                member.kill()
    with suppress(psutil.Error, ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:  # its group also holds those that it left behind when it crashed
            os.killpg(process.pid, signal.SIGKILL)


class _Process:
    """One process that runs `measuring.main`, with a folder for its temporary files."""

    def __init__(self, name: str) -> None:
        self.name, self.runs = name, 0
        self._folder = TemporaryDirectory(prefix="forestall-run-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
        with self._log.open("wb") as log:
            self.child = psutil.Popen(
                [sys.executable, "-P", "-c", f"from {__package__}.measuring import main; main()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, **ONE_THREAD, "PYTHONPATH": paths, "TMPDIR": self._folder.name},
                start_new_session=True,
            )
        self._replies: SimpleQueue[object] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self, task: Task) -> RunRecord:
        """Send a task, and wait until it ends or passes a limit."""
        self.runs += 1
        with suppress(BrokenPipeError):  # it has died, which is seen next
            pickle.dump(packed(task), self.child.stdin)
            self.child.stdin.flush()
        run, limits = self._watch(task.limits), task.limits
        if (run.peak_mb or 0) > limits.megabytes:
            return replace(run, status="memory_limit", message=f"over {limits.megabytes:g} MB.")
        if (run.seconds or 0) > limits.seconds and run.status not in ("refused", "crashed"):
            return replace(run, status="time_limit", message=f"over {limits.seconds:g} s.")
        return run

    def is_fit_after(self, run: RunRecord) -> bool:
        """Whether the next run would find this process as this one did."""
        if run.was_cut_short or run.added_mb is None:
            return False
        return run.added_mb < _MOST_GROWTH and not self._megabytes()[1]

    def end(self) -> None:
        """Kill it, and remove its files."""
        kill_with_children(self.child)
        with suppress(BrokenPipeError):
            self.child.stdin.close()
        self.child.wait()
        self._folder.cleanup()

    def _listen(self) -> None:
        with self.child.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))

    def _watch(self, limits: Limits) -> RunRecord:
        """Return the process's own record or, if it has to be stopped, what was seen of it."""
        allowed = 1.1 * limits.seconds + 1  # a solver that stops on time still hands in its best
        deadline, began = perf_counter() + _START_SECONDS, None
        peak = of_children_before = 0.0
        while True:
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS)
            except Empty:
                reply = None
            now = perf_counter()
            if isinstance(reply, InputError):
                raise reply
            if isinstance(reply, RunRecord):
                return replace(reply, peak_mb=max(reply.peak_mb or 0, peak))
            if reply == STARTED:
                began, deadline = now, now + allowed
                continue
            # A program that is just starting shows its parent's memory, so it must be seen twice.
            own, of_children = self._megabytes()
            peak = max(peak, own + min(of_children, of_children_before))
            of_children_before = of_children
            seen = partial(RunRecord, seconds=None if began is None else now - began, peak_mb=peak)
            if self.child.poll() is not None:
                return seen(status="crashed", message=self._last_words())
            if peak > limits.megabytes:
                return seen(status="memory_limit")
            if now > deadline:
                return seen(status="time_limit")

    def _megabytes(self) -> tuple[float, float]:
        """Return the memory of the process, and that of the programs that it started."""
        sizes = []
        with suppress(psutil.Error):
            for member in (self.child, *self.child.children(recursive=True)):
                sizes.append(member.memory_info().rss / MEGABYTE)
        return sum(sizes[:1]), sum(sizes[1:])

    def _last_words(self) -> str:
        code = self.child.returncode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        with self._log.open("rb") as file:
            file.seek(max(self._log.stat().st_size - 300, 0))
            last = file.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([str(how), *last])
