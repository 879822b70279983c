"""The Fisher metric pulled back to a network's weights."""
