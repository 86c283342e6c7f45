"""Running a solver that is a separate program, and ending it if it overruns."""

import os
import signal
import subprocess
from collections.abc import Mapping
from typing import Any

from ....base.deadline import GRACE
from ..stopping import run_until
from .job import Job

LONGEST_LIMIT = 2e6  # seconds, in place of none: GLPK counts milliseconds in 32 bits


def run_program(command: list[str], job: Job) -> str:
    """Run a command in the job's folder, and return what it printed."""
    log = job.path.with_name("solver.log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def ask_to_stop() -> None:
        if os.name == "posix":  # on this signal CBC writes its best solution before it ends
            process.send_signal(signal.SIGINT)

    try:
        run_until(job.deadline + GRACE, process.wait, ask_to_stop, patience=GRACE)
    finally:
        process.kill()
        process.wait()
    return log.read_text(errors="replace")


def as_arguments(options: Mapping[str, Any], dashes: str) -> list[str]:
    """Options for a command line. One whose value is None, True or empty is a bare flag."""
    arguments = []
    for name, value in options.items():
        is_flag = value is None or value is True or value == ""
        arguments += [f"{dashes}{name}"] if is_flag else [f"{dashes}{name}", str(value)]
    return arguments
