"""Fits a Burr law by natural gradient, beside plain gradient descent at its best rate."""

import scipy.stats
import torch
from fisherlab.geometry import Family
from fisherlab.numeric import compile_metric

burr = Family("c k (x/s)^(c-1) (1 + (x/s)^c)^(-k-1)/s", "(0, oo)", dict.fromkeys("cks", "(0, oo)"))
in_logs = burr.fisher().pullback({"c": "e^u", "k": "e^v", "s": "e^w"}, dict.fromkeys("uvw", "(-oo, oo)"))
metric = compile_metric(in_logs)
data = torch.tensor(scipy.stats.burr12(4, 3, scale=2).rvs(2000, random_state=0))


def loss_after(steps, rate, natural):
    point = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(-metric.log_prob(data, point).mean(), point)
        with torch.no_grad():
            step = rate * (metric.natural_gradient(gradient, point) if natural else gradient)
            point -= step / max(step.norm(), 1)
    return float(-metric.log_prob(data, point.detach()).mean())


optimum = -scipy.stats.burr12.logpdf(data, *scipy.stats.burr12.fit(data, floc=0)).mean()
natural = loss_after(20, 1, natural=True) - optimum
plain = min(loss_after(20, rate, natural=False) for rate in (0.03, 0.1, 0.3)) - optimum
print(f"Loss above SciPy's fit after 20 steps: natural gradient {natural:.1e}, plain gradient {plain:.1e}.")
assert abs(natural) < 1e-8 < 1e-3 < plain
