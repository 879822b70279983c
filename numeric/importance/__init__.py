"""Unsupervised feature importance: a metric learnt from the data, steep across their manifold."""
