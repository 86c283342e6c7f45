"""The two solvers of a trial over time, and the hold-out design to compare with."""
