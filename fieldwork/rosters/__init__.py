"""Whom to treat now."""
