"""Policies on simulated finite cohorts."""
