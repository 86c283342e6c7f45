"""Solvers for the over-time allocation."""
