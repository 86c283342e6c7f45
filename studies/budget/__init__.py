"""Optimal utility against budget."""
