"""Benchmarks: any solvers on any instances, run in watched processes and judged afterwards."""

from .contender import Contender
from .report import Benchmark
from .running import benchmark
from .selection import Selection, export_instances, list_instances

__all__ = ["Benchmark", "Contender", "Selection", "benchmark", "export_instances", "list_instances"]
