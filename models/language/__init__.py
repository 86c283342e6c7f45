"""The language in which constraints and objectives are written, and the rows that it yields."""
