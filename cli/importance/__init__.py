"""`fisherlab importance`: a ranking of features, and its report."""
