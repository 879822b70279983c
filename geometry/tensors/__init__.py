"""Metrics, connections and forms in coordinates."""
