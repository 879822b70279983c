"""Geodesics between beta laws over their curvature. Writes geodesics.png."""

import numpy as np
from fisherlab.geometry import families
from fisherlab.numeric import compile_metric
from fisherlab.plots import curvature_map

beta = compile_metric(families.beta().fisher())
pairs = [([0.2, 20], [20, 0.2]), ([0.2, 0.2], [30, 30]), ([2, 40], [40, 2]), ([0.15, 1], [6, 40])]
curvature_map(beta, [(0.1, 50), (0.1, 50)], pairs, log=True).savefig("geodesics.png", dpi=110)

# Swapping a and b is a symmetry, so halfway between mirror images the law is symmetric.
halfway = beta.geodesic(*pairs[0])(0.5)
print(f"Halfway from {pairs[0][0]} to {pairs[0][1]} is {halfway.round(4)}.")
assert np.isclose(halfway[0], halfway[1])
