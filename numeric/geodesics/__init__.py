"""Geodesics of compiled metrics and connections."""
