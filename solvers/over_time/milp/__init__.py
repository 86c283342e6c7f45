"""`milp`: the mixed-integer program as matrices, on the states that matter."""
