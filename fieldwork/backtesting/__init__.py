"""Policies replayed on past records."""
