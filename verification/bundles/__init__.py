"""Verdicts on the gauge equation, and on bundles worked out both from formulas and from a network."""
