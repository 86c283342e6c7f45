"""A trial over time with real people: each step's lottery, and the estimate from its ledgers."""
