"""Solvers for learning and targeting."""
