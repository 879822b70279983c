"""Cross-checks of the von Mises-Fisher moments, from the circle to thousands of dimensions."""

from itertools import product
from typing import Any

import sympy as sp
import torch

from ...geometry import VonMisesFisher
from ...geometry.algebra.domain import Point
from ...numeric import vmf
from ..claims.vmf import fisher_question, mean_over_angle
from ..oracle.formulas import quantity_of
from ..oracle.quantity import combined
from ..verdict import Verdict
from .routes import held_together, route_of

_DIMENSIONS = (2, 3, 17, 768)
_CONCENTRATIONS = ("1/64", "2", "1000")


def check_moments(family: VonMisesFisher) -> Verdict:
    """E[⟨μ, x⟩], its variance, and the information κA on directions."""
    named = family.constants.symbols
    points = [
        {**dict.fromkeys(named, sp.Integer(n)), family.kappa: sp.Rational(kappa)}
        for n, kappa in product(_DIMENSIONS if named else [family.n], _CONCENTRATIONS)
    ]

    def arguments(point: Point) -> tuple[int, float]:
        return int(family.n.xreplace(point)), float(point[family.kappa])

    def compiled(n: int, kappa: Any) -> list[float]:
        functions = (vmf.mean_resultant, vmf.concentration_information, vmf.direction_information)
        return [float(function(n, kappa)) for function in functions]

    def autograd(n: int, value: float) -> list[float]:
        kappa = torch.tensor(value, dtype=torch.float64, requires_grad=True)
        (mean,) = torch.autograd.grad(-vmf.log_normalizer(n, kappa), kappa, create_graph=True)
        return [mean.item(), torch.autograd.grad(mean, kappa)[0].item(), mean.item() * value]

    mean = quantity_of(mean_over_angle(family, sp.cos), family.domain)
    formulas = [
        family.moment(1, along_first_axis=True),
        family.concentration_information(),
        family.direction_information(),
    ]
    routes = {
        "quadrature": route_of(
            combined(lambda a, g: [a.item(), *g.diagonal()], mean, fisher_question(family).truth.definition)
        ),
        "SymPy": route_of(quantity_of(formulas, family.domain)),
        "NumPy": lambda point: compiled(*arguments(point)),
        "torch": lambda point: compiled(
            arguments(point)[0], torch.tensor(arguments(point)[1], dtype=torch.float64)
        ),
        "autograd": lambda point: autograd(*arguments(point)),
    }
    labels = ("mean", "variance", "information on directions")
    return held_together(routes, points, [labels], lambda _, values: abs(values), 1e-8)
