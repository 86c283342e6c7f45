"""`cvxpy`: program (1) as a cone program."""
