"""Cross-checks: the library's own routes to one quantity, held against each other."""
