"""The record of a term: each step that was run, and each offer."""

from .entry import Entry
from .ledger import Ledger

__all__ = ["Entry", "Ledger"]
