"""What is derived holds only where its ingredients exist."""

import numpy as np
import pytest
import sympy as sp
from fisherlab.geometry import Family, InputError, Metric, families
from fisherlab.geometry.algebra.balls import evaluate
from fisherlab.geometry.integration.quadrature import with_remainders
from helpers import POSITIVE, REAL, at, family


def test_tensors_are_undefined_where_the_information_is_infinite():
    g = family("generalized_normal").fisher()
    mu, scale, shape = map(str, g.coordinates)
    inside, outside = ({mu: 0, scale: 2, shape: value} for value in (1.5, 0.4))
    assert at(g.inverse(), **inside) == pytest.approx(np.linalg.inv(at(g.matrix, **inside)))
    for formula in (g.determinant(), g.volume_element(), g.inverse()[0, 0], g.christoffels()[0, 0, 1]):
        assert np.isfinite(at(formula, **inside))
        assert np.isnan(at(formula, **outside))


def test_an_alpha_connection_needs_third_moments_too():
    model = family("generalized_normal")
    point = dict(zip(map(str, model.coordinates), (0, 2, 0.6), strict=True))
    assert np.isfinite(at(model.fisher().christoffels(), **point)).all()
    assert np.isnan(at(model.connection(1).christoffels()[0, 0, 1], **point))


def test_a_kernel_that_integrals_hide():
    # Only a b matters, and no entry has a closed form.
    g = Family("exp(-a b x^2 - x^4 - x)", REAL, {"a": POSITIVE, "b": POSITIVE}, normalize=True).fisher()
    (vector,) = g.kernel()
    along_a, along_b = evaluate(
        list(vector), dict(zip(g.coordinates, (sp.S(2), sp.S(3)), strict=True)), with_remainders
    )
    assert (g.closed_form, g.rank()) == (False, 1)
    assert along_a / along_b == pytest.approx(-2 / 3)


def test_a_map_that_leaves_the_range_far_from_the_origin():
    with pytest.raises(InputError):
        Metric([["1/s^2"]], {"s": POSITIVE}).pullback({"s": "20 - t"}, {"t": POSITIVE})


def test_arguments_of_a_named_family():
    for call, size in (("2, False", 5), ("2, centered=True", 3), ("size=2", 5)):
        assert len(families.named(f"multivariate_normal({call})").coordinates) == size
    with pytest.raises(InputError, match="True or False"):
        families.named("multivariate_normal(2, no)")


def test_a_long_float_keeps_its_digits():
    entry = Metric([[sp.Float("1.000000000000000000000001", 30)]], {"t": REAL}).matrix[0, 0]
    assert float(entry - 1) == pytest.approx(1e-24, rel=1e-3, abs=0)
