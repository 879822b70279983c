"""Pullback bundles of a network: their splittings and connections, paths in the inputs, and weights."""
