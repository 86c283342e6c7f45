"""The record of a term: each step that was run, and each offer."""

from .entry import LedgerEntry
from .ledger import Ledger

__all__ = ["Ledger", "LedgerEntry"]
