"""Paths through a network's inputs: those that are followed, and what is measured along them."""
