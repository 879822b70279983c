"""Text as people type it, turned into SymPy objects without running it."""
