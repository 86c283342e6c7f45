"""Seeded campaigns that put Algorithm 1 and Theorem 5.1 to the test."""
