"""A randomized trial that runs while the budget is allocated over time."""
