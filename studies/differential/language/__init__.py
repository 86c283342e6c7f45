"""Nested logic, functions and shapes, against a second model that tries each choice in turn."""
