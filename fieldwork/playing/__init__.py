"""Policies, and the simulated or recorded cohorts that they are played on."""
