"""Outside a run's own process: start it, watch its time and memory, and leave nothing running."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import psutil

from ...base.errors import InputError
from ..jobs import ONE_THREAD, packed
from .machine import MEGABYTE, machine, versions
from .run import Limits, RunRecord, Task

TASK, STARTED, RECORD, BAD_INPUT, LOG = "task", "started", "record", "bad-input", "log"

_START_SECONDS = 600  # for imports and for generating the instance, which are off the clock
_POLL_SECONDS = 0.05


def run_isolated(task: Task, scratch: str | None = None) -> tuple[str, RunRecord]:
    """Run a task in a new process, and return its key and its record, even after a crash."""
    with TemporaryDirectory(prefix="forestall-run-", dir=scratch) as name:
        folder = Path(name)
        (folder / TASK).write_bytes(packed(task))
        with _start(folder) as child:
            try:
                watched = _watch(child, folder, task.limits)
            finally:
                kill_with_children(child)
        if (folder / BAD_INPUT).exists():
            raise InputError((folder / BAD_INPUT).read_text(encoding="utf-8"))
        run = _recorded(folder, watched, task.limits, child.returncode)
    return task.key, replace(run, versions=versions(), machine=machine())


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


def _start(folder: Path) -> Any:
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    program = f"from {__package__}.measuring import main; main()"
    with (folder / LOG).open("wb") as log:
        return psutil.Popen(
            [sys.executable, "-P", "-c", program, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=log,
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": paths, "TMPDIR": str(folder)},
            start_new_session=True,
        )


def _watch(child: Any, folder: Path, limits: Limits) -> RunRecord:
    """Wait until the process ends or passes a limit. The record is what was seen from outside."""
    allowed = 1.1 * limits.seconds + 1  # a solver that stops on time still has to hand in its best
    deadline, began, peak = perf_counter() + _START_SECONDS, None, 0.0
    status, of_children_before = None, 0.0
    while status is None:
        # A process that is just starting shows its parent's memory, so it must be seen twice.
        own, of_children = _megabytes(child)
        peak = max(peak, own + min(of_children, of_children_before))
        of_children_before, now = of_children, perf_counter()
        if began is None and (folder / STARTED).exists():
            began, deadline = now, now + allowed
        if peak > limits.megabytes:
            status = "memory_limit"
        elif now > deadline:
            status = "time_limit"
        else:
            with suppress(psutil.TimeoutExpired):
                child.wait(_POLL_SECONDS)
                status = "crashed"  # unless it left a record
    return RunRecord(status=status, seconds=None if began is None else now - began, peak_mb=peak)


def _megabytes(child: Any) -> tuple[float, float]:
    """Return the memory of a run's process, and that of the processes that it started."""
    sizes = []
    with suppress(psutil.Error):
        for member in (child, *child.children(recursive=True)):
            sizes.append(member.memory_info().rss / MEGABYTE)
    return sum(sizes[:1]), sum(sizes[1:])


def _recorded(folder: Path, watched: RunRecord, limits: Limits, exit_code: int) -> RunRecord:
    run = watched
    if watched.status == "crashed" and exit_code == 0 and (folder / RECORD).exists():
        run = RunRecord(**json.loads((folder / RECORD).read_text(encoding="utf-8")))
        run = replace(run, peak_mb=max(run.peak_mb or 0, watched.peak_mb or 0))
    if (run.peak_mb or 0) > limits.megabytes:
        return replace(run, status="memory_limit", message=f"over {limits.megabytes:g} MB.")
    if run.status == "crashed":
        return replace(run, message=_crash_message(folder / LOG, exit_code))
    if (run.seconds or 0) > limits.seconds and run.status != "refused":
        return replace(run, status="time_limit", message=f"over {limits.seconds:g} s.")
    return run


def _crash_message(log: Path, exit_code: int) -> str:
    how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 300, 0))
        last = file.read().decode(errors="replace").strip().splitlines()[-1:]
    return ": ".join([str(how), *last])
