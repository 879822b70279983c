"""The metric of a table: which columns depend on each other, and a mixture or a flow on those."""
