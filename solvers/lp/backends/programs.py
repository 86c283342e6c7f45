"""Running a solver that is a separate program, and ending it if it overruns."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...interface import Outcome
from .job import Job

_GRACE = 0.6  # seconds for a program to stop by itself, and again after it is asked to


def run_program(command: list[str], job: Job) -> tuple[str, Outcome | None]:
    """Run a command in the job's folder.

    Returns:
        What it printed; and "time_limit" or "interrupted" if it had to be stopped, or else None.
    """
    folder, cause = job.path.parent, None
    log = folder / "solver.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        process.wait(min(job.seconds_left + _GRACE, 1e9))
    except subprocess.TimeoutExpired:
        cause = _ask_to_stop(process, "time_limit")
    except KeyboardInterrupt:
        cause = _ask_to_stop(process, "interrupted")
    finally:
        process.kill()
        process.wait()
    return log.read_text(errors="replace"), cause


def as_arguments(options: Mapping[str, Any], dashes: str) -> list[str]:
    """Options for a command line. One whose value is None, True or empty is a bare flag."""
    arguments = []
    for name, value in options.items():
        is_flag = value is None or value is True or value == ""
        arguments += [f"{dashes}{name}"] if is_flag else [f"{dashes}{name}", str(value)]
    return arguments


def _ask_to_stop(process: "subprocess.Popen[bytes]", cause: Outcome) -> Outcome:
    """On this signal CBC writes its best solution before it ends."""
    if os.name == "posix":
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE)
    return cause
