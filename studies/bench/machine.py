"""The hardware, the versions and the memory in use."""

import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from ... import __version__

MEGABYTE = 1e6
_PACKAGES = ("numpy", "scipy", "pyomo", "highspy", "cvxpy", "clarabel", "scs", "numba")


@cache
def machine() -> str:
    """The processor, its cores, the memory and the system, with no name of a host or user."""
    processor = _read_proc("cpuinfo", "model name") or platform.processor() or platform.machine()
    memory = psutil.virtual_memory().total / 1e9
    return f"{processor}, {psutil.cpu_count()} cores, {memory:.0f} GB, {platform.system()}"


@cache
def versions() -> str:
    """Python's version, that of the code that is running, and each solver library's."""
    found = [f"{name} {number}" for name in _PACKAGES if (number := version_of(name))]
    return ", ".join([f"python {platform.python_version()}", f"forestall {__version__}", *found])


def version_of(package: str) -> str:
    """A package's version, or nothing if it is not installed."""
    try:
        return version(package)
    except PackageNotFoundError:
        return ""


def peak_megabytes() -> float:
    """The most memory that this process has held; or, where that is not kept, what it holds."""
    if peak := _read_proc("self/status", "VmHWM"):
        return int(peak.split()[0]) * 1024 / MEGABYTE
    memory = psutil.Process().memory_info()
    return float(getattr(memory, "peak_wset", memory.rss)) / MEGABYTE


def forget_peak() -> None:
    """Start this process's peak afresh, where the system allows that."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _read_proc(file: str, key: str) -> str:
    path = Path("/proc", file)
    match = re.search(rf"^{key}\s*:(.*)", path.read_text(), re.MULTILINE) if path.exists() else None
    return match[1].strip() if match else ""
