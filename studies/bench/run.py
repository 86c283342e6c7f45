"""What is asked of one run, and what is recorded of it."""

from dataclasses import dataclass, replace

from ...base import fields
from ...instances.library import Entry
from .contender import Contender

CLOCKS = ("wall", "cpu")


@dataclass(frozen=True)
class Limits:
    """Seconds for building, solving and rechecking; and megabytes for the whole process."""

    seconds: float
    megabytes: float

    def __post_init__(self) -> None:
        fields.store(
            self,
            seconds=fields.number("time_limit", self.seconds, above=0, most=1e7),
            megabytes=fields.number("memory_limit, in MB,", self.megabytes, least=100),
        )


@dataclass(frozen=True)
class Task:
    """One solver on one instance. `key` is the same whenever the run would be."""

    entry: Entry
    contender: Contender
    limits: Limits
    key: str

    def repeat(self, number: int) -> "Task":
        """The same task, under the key of its run of this number, counted from 0."""
        return replace(self, key=f"{self.key}-{number}")


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The measurements. Whether the answer is right is judged later, against the other runs."""

    status: str  # a `Status`; or refused, failed, crashed or memory_limit
    objective: float | None = None
    bound: float | None = None
    gap: float | None = None
    proof: str | None = None
    violation: float | None = None
    claimed_bound: float | None = None  # what a user's solver said, before the recheck
    seconds: float | None = None
    cpu_seconds: float | None = None  # with those of the programs that the solver started
    nodes: int | None = None
    build_seconds: float | None = None
    solve_seconds: float | None = None
    peak_mb: float | None = None
    baseline_mb: float | None = None  # the process with its libraries and data, before the clock
    message: str = ""
    backend_version: str = ""
    versions: str = ""
    machine: str = ""

    @property
    def was_cut_short(self) -> bool:
        """Whether it failed or passed a limit."""
        return self.status in ("failed", "crashed", "memory_limit", "time_limit")

    @property
    def added_mb(self) -> int | None:
        """What the process grew by. Its peak also counts libraries that earlier runs loaded."""
        if self.peak_mb is None or self.baseline_mb is None:
            return None
        return round(self.peak_mb - self.baseline_mb)

    def seconds_on(self, clock: str) -> float | None:
        """The time that it took, by one of `CLOCKS`."""
        return self.cpu_seconds if clock == "cpu" else self.seconds
