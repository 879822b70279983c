"""Maps into a statistical model: their pullback bundles, distributions and gauge equation."""
