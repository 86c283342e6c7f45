"""Immutable, validated problems, their constraints and their results."""
