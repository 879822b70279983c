"""Exact arithmetic that knows the ranges of its symbols and always ends."""
