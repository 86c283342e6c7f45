"""Instance files, tables and seeded generators."""

from .catalogue import bundled, copy_bundled
from .files import load, save
from .tables import read_batches, read_table, write_batches, write_table

__all__ = [
    "bundled",
    "copy_bundled",
    "load",
    "read_batches",
    "read_table",
    "save",
    "write_batches",
    "write_table",
]
