"""The paper's own methods: Algorithm 1, its exhaustive search, and the MILP in Pyomo."""
