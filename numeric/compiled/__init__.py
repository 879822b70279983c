"""Metrics and connections as functions of arrays."""
