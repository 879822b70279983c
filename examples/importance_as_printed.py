"""The algorithm of "Unsupervised Feature Importance" as printed, and with a likelihood term, on a circle.

Any stretch of the bijection maximises the printed objective, whatever the data, so its directions are near
chance (a mean |cos| with the normal of 2/π = 0.64).
"""

import numpy as np
from fisherlab.numeric import InWaMaDi
from fisherlab.plots.importance import directions_over_scatter

rng = np.random.default_rng(0)
angles = rng.uniform(0, 2 * np.pi, 2000)
normals = np.column_stack([np.cos(angles), np.sin(angles)])
points = normals + 0.05 * rng.normal(size=normals.shape)

agreement = {}
for name, weight in (("printed", 0), ("likelihood", 300)):
    found = InWaMaDi("flow", likelihood_weight=weight, n_steps=250, random_state=0).fit(points)
    directions = found.directions(points[:300])
    agreement[name] = abs((directions * normals[:300]).sum(axis=1)).mean()
    print(f"{name}: mean |cos| with the normal {agreement[name]:.2f}")
    directions_over_scatter(points, directions, names=["x", "y"]).savefig(f"{name}.png")

assert agreement["printed"] < 0.8 < 0.9 < agreement["likelihood"]
