"""The statements of "Unsupervised Feature Importance" that need transport distances, on named instances.

Between n points and n points, optimal transport is an assignment, which SciPy solves exactly.
The chapter's other equations are in claims/feature_importance.toml.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist, pdist

rng = np.random.default_rng(0)


def wasserstein(points, moved):
    costs = cdist(points, moved)
    return costs[linear_sum_assignment(costs)].mean()


def circle(count):
    """Evenly spaced points on the unit circle, and the unit tangent at each."""
    angles = 2 * np.pi * np.arange(count) / count
    return np.c_[np.cos(angles), np.sin(angles)], np.c_[-np.sin(angles), np.cos(angles)]


def report(statement, holds, figure):
    print(f"{'holds' if holds else 'fails':5}  {statement}: {figure}")
    return holds


cloud, field = rng.normal(size=(2, 30, 2))
field /= np.linalg.norm(field, axis=1, keepdims=True)
short = pdist(cloud).min() / 2

ratio = wasserstein(cloud, cloud + short * field) / short
assert report(
    "(3) to (5), (16), (17): W = t for 30 points and a short step", np.isclose(ratio, 1), f"W/t = {ratio:.6f}"
)

# A tangent step turns the uniform law on a circle into the uniform law on one of radius √(1 + t²), so W is
# about t²/2. Points whose spacing is the step show the same, however small the step.
ratios = []
for count in (60, 600):
    points, tangents = circle(count)
    t = np.tan(2 * np.pi / count)
    ratios.append(wasserstein(points, points + t * tangents) / t)
figure = f"W/t = {ratios[0]:.4f}, then {ratios[1]:.4f} at a tenth of the step"
assert not report("Section 2.2, (25), (26), as printed: W = t for a density", np.allclose(ratios, 1), figure)


def stretched(vectors):
    return vectors * [3, 1 / 3]


ratio = wasserstein(stretched(cloud), stretched(cloud + short / 9 * field)) / (short / 9)
natural = np.linalg.norm(stretched(field), axis=1).mean()
statement = "Section 2.2, corrected: the natural transport is optimal for finitely many points"
assert report(statement, np.isclose(ratio, natural), f"W/t = {ratio:.6f} and E‖∇φ F‖ = {natural:.6f}")

# (34): the best values of a 1-Lipschitz critic at the 60 points are a linear programme.
both = stretched(np.r_[cloud, cloud + 0.5 * field])
first, second = np.nonzero(~np.eye(len(both), dtype=bool))
steps = np.eye(len(both))[first] - np.eye(len(both))[second]
critic = linprog(np.repeat([-1, 1], 30) / 30, A_ub=steps, b_ub=cdist(both, both)[first, second])
distance = wasserstein(both[:30], both[30:])
statement = "(34) to (37): W is the best critic's gain"
assert report(statement, np.isclose(-critic.fun, distance), f"{-critic.fun:.6f} and {distance:.6f}")

# φ = diag(3, 1/3) meets (13) and (14) with Jmax = 3, and no pair (F, φ) can pass Jmax. On data along the first
# axis, whose normal is the second, the tangent reaches that maximum.
line, t = np.c_[np.arange(30.0), np.zeros(30)], 1e-3
along = wasserstein(stretched(line), stretched(line + np.array([t, 0]))) / t
assert not report(
    "(18), (33), (38), as printed: a maximiser is normal to the data",
    along < 3 - 1e-6,
    f"the tangent gives {along:.6f}",
)

# Tie φ to the data, here by whitening, and the steepest direction is the normal.
ribbon = line + rng.normal(size=line.shape) * [0, 0.1]
whitening = np.linalg.cholesky(np.linalg.inv(np.cov(ribbon.T)))
angles = np.linspace(0, np.pi, 181)
gains = [
    wasserstein(ribbon @ whitening, (ribbon + t * np.array([np.cos(a), np.sin(a)])) @ whitening)
    for a in angles
]
best = np.degrees(angles[np.argmax(gains)])
assert report(
    "(18), (33), (38), corrected: with φ fitted to the data, it is",
    abs(best - 90) < 2,
    f"{best:.0f}° from the tangent",
)
