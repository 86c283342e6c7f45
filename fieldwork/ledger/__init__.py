"""A programme's only memory: each step that was run, each offer, each arm and the budget."""

from .entry import LedgerEntry
from .ledger import Ledger

__all__ = ["Ledger", "LedgerEntry"]
