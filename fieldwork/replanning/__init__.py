"""Planning again at each step, from the people who are really there."""
