"""The recheck that every answer passes."""
