"""Quantities computed from their definitions, with none of the derivation engine's calculus."""
