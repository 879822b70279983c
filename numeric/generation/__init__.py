"""Source code for a metric, as a module that needs neither fisherlab nor SymPy."""
