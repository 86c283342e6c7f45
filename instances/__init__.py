"""Instance files, tables and seeded generators."""

from .catalogue import bundled, copy_bundled
from .files import load, save
from .generators import random_over_time
from .ledger_files import open_ledger, read_ledger
from .policy_files import load_policy, save_policy
from .synthetic_panel import synthetic_marks, synthetic_panel
from .synthetic_people import synthetic_people
from .tables import read_batches, read_table, write_batches, write_table
from .variants import variant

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
