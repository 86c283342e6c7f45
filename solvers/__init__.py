"""Methods that solve a problem, and the checks that every answer passes."""
