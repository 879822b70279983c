"""The commands that start from a family: derive and generate."""
