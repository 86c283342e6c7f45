"""`dp`: backward induction at the budget's shadow price."""
