"""`dual`: Newton's method on the prices of program (2)."""
