"""The two solvers of a trial over time, and the recheck of their answers."""
