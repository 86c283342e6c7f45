"""The chooser of a trial over time: it re-plans, and draws each step's lottery."""
