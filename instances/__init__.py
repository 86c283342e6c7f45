"""Instance files, tables and seeded generators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..tables.files import read_batches, read_table, write_batches, write_table
from .catalogue import bundled, copy_bundled
from .files import load, save
from .generators import random_over_time
from .policy_files import load_policy, save_policy
from .synthetic_panel import synthetic_marks, synthetic_panel
from .synthetic_people import synthetic_people
from .variants import variant

if TYPE_CHECKING:
    from ..fieldwork.ledger.file import open_ledger, read_ledger

__all__ = [
    "bundled",
    "copy_bundled",
    "load",
    "load_policy",
    "open_ledger",
    "random_over_time",
    "read_batches",
    "read_ledger",
    "read_table",
    "save",
    "save_policy",
    "synthetic_marks",
    "synthetic_panel",
    "synthetic_people",
    "variant",
    "write_batches",
    "write_table",
]


def __getattr__(name: str) -> Any:
    """Import the ledger on first use, so that loading an instance does not wait for fieldwork."""
    if name in ("open_ledger", "read_ledger"):
        return getattr(import_module("..fieldwork.ledger.file", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
