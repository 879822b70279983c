"""The Fisher metric of a network's output, pulled back to its input."""
