"""Closed forms for integrals and sums against a density."""
