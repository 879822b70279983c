"""From a claim and a definition to a verdict."""
