"""Bundles of maps given by formulas, against definitions worked out by SymPy itself."""

import itertools
import pickle

import numpy as np
import pytest
import sympy as sp
from fisherlab.geometry import Connection, Distribution, Gauge, InputError, Map, Metric, families
from fisherlab.numeric import compile_metric
from helpers import at, family, same
from hypothesis import given, settings
from hypothesis import strategies as st

PLANE, SPACE = dict.fromkeys("xy", "R"), dict.fromkeys("xyz", "R")
SKEW = "[[2, 1, 0], [1, 2 + x^2, 0], [0, 0, 1]]"
POINT = {"x": 0.3, "y": -0.7, "z": 0.4}


def block():
    """Rank 2, from three dimensions into three, with an h that is not diagonal."""
    return Map(["x", "y + x z", "x^2 + y + x z"], "bernoulli_logits", SPACE, input_metric=SKEW)


def test_splittings_of_a_block():
    n = block()
    j, g, h = (at(m, **POINT) for m in (n.jacobian(), n.output_metric(), n.input_metric.matrix))
    theta = np.linalg.solve(h, j.T @ g @ j)
    assert np.allclose(at(n.adjoint(), **POINT) @ j, theta) and np.allclose(at(n.theta(), **POINT), theta)
    assert (n.rank(), n.is_submersion(), n.is_immersion()) == (2, False, False)
    (kernel,), (normal,) = n.kernel().basis, n.normal()
    assert np.allclose(j @ at(kernel, **POINT), 0) and np.allclose(j.T @ g @ at(normal, **POINT), 0)
    root = np.linalg.cholesky(h).T
    inverse = np.linalg.solve(root, np.linalg.pinv(root @ theta @ np.linalg.inv(root), 1e-10) @ root)
    assert np.allclose(at(n.pseudo_inverse(), **POINT), inverse)
    assert np.allclose(at(n.horizontal().projector(), **POINT), inverse @ theta)
    assert np.allclose(at(n.kernel().complement().projector(), **POINT), inverse @ theta)
    lift = at(n.lift(), **POINT)
    assert np.allclose(lift @ j, inverse @ theta) and np.allclose(j @ lift, at(n.image_projector(), **POINT))
    for field, image in zip(n.horizontal().basis, n.image(), strict=True):
        assert np.allclose(lift @ at(image, **POINT), at(field, **POINT))
    values = [at(value, **POINT) for value in n.eigenvalues()]
    assert np.allclose(values, np.sort(np.linalg.eigvals(theta).real)[:0:-1])
    assert abs(at(n.characteristic_polynomial("t"), t=values[0], **POINT)) < 1e-12
    top = at(n.eigenspace(0).basis[0], **POINT)
    assert np.allclose(theta @ top, values[0] * top)


@pytest.mark.parametrize("kind", ["torsion-free", "with-torsion"])
def test_solutions_meet_the_definition(kind):
    n = Map(["x", "y + x z"], "euclidean", SPACE, input_metric=SKEW)
    solution, theta, x = n.solution(kind), n.theta(), n.coordinates
    gamma, dual = (at(c.christoffels(), **POINT) for c in (solution, solution.dual(n.input_metric)))
    change, here = np.stack([at(theta.diff(s), **POINT) for s in x], axis=1), at(theta, **POINT)
    assert np.allclose(change + dual @ here, np.tensordot(here, gamma, 1))
    assert n.is_solved_by(solution) and not any(sp.flatten(n.residual(solution)))
    assert any(sp.flatten(solution.torsion())) == (kind == "with-torsion")
    flat = Connection(np.zeros((3, 3, 3), int), SPACE)
    assert not n.is_solved_by(flat)
    assert n.metric_residual(flat)[0, 2, 1] == n.metric().matrix[0, 1].diff(x[2]) == 1


@pytest.mark.parametrize("target", ["euclidean", pytest.param("logits", marks=pytest.mark.slow)])
@settings(max_examples=4)
@given(c=st.lists(st.integers(-2, 2), min_size=4, max_size=4))
def test_any_kernel_is_integrable_and_any_map_has_a_solution(c, target):
    n = Map([f"x + {c[0]} y z + {c[1]} z^2", f"{c[2]} x y + {c[3]} z"], target, SPACE)
    assert n.kernel().is_integrable() and n.is_solved_by(n.solution(generic=True))


def test_the_frobenius_defect_needs_no_particular_frame():
    n = Map(["x", "y + x z"], "euclidean", SPACE)
    assert not n.horizontal().is_integrable() and same(n.horizontal().frobenius_defect(), "1/(1 + x**2)")
    other = Distribution([["exp(y)", "z", "x z"], [1, 2, "2x"], [0, 1, "x"]], n.input_metric)
    assert other.rank == 2 and np.isclose(at(other.frobenius_defect(), **POINT), 1 / 1.09)


@pytest.mark.parametrize(
    ("formulas", "ranges", "equations", "empty"),
    [
        (["x y"], PLANE, {"x", "y"}, False),
        (["x^2 + y^2"], {"x": "(0, oo)", "y": "R"}, {"1"}, True),
        (["x", "y^3 - x y"], PLANE, {"x - 3*y**2"}, False),
        (["x", "y^3 - x y"], {"x": "(-oo, 0)", "y": "R"}, {"1"}, True),
        (["cos(x)", "sin(x)"], {"x": "circle"}, {"1"}, True),
        (["(x - 40)^3"], {"x": "R"}, {"40 - x"}, False),
        (["x^3"], {"x": "[0, 1]"}, {"x"}, False),
        (["x^2", "x^2 - 2x"], {"x": "R"}, {"x", "x - 1"}, None),
    ],
)
def test_where_the_rank_drops(formulas, ranges, equations, empty):
    n = Map(formulas, "euclidean", ranges)
    locus = n.rank_locus()
    assert locus.empty is empty
    assert {str(e.lhs) for e in locus.equations} == equations
    if empty is False:
        assert all(abs(e.lhs.subs(locus.point)) < 1e-7 for e in locus.equations)
        with pytest.raises(InputError, match="rank drops below"):
            n.solution()
    assert n.is_solved_by(n.solution(generic=empty is False))


def test_a_distant_kink_counts():
    n = Map(["Piecewise((x - 500, x > 500), (0, True))", "y"], "euclidean", PLANE)
    assert n.rank() == 2 and n.rank_locus().empty is False


def test_a_target_that_is_singular_counts_too():
    assert Map(["x", "y"], Metric("[[1, 1], [1, 1]]", dict.fromkeys("uv", "R")), PLANE).rank() == 1
    assert Map(["x - 1"], Metric("[[u^2]]", {"u": "R"}), {"x": "R"}).rank_locus().empty is False


def test_a_general_theta():
    plane = Metric(sp.eye(2), PLANE)
    turning = Gauge("[[cos(x)^2, sin(x) cos(x)], [sin(x) cos(x), sin(x)^2]]", plane)
    assert turning.eigenvalues_are_constant() and turning.eigenvalues() == [1]
    assert turning.is_solved_by(turning.solution("with-torsion"))
    with pytest.raises(InputError, match="every solution has torsion"):
        turning.solution()
    assert not Gauge("[[exp(2x), 0], [0, 1]]", plane).eigenvalues_are_constant()
    with pytest.raises(InputError, match="self-adjoint"):
        Gauge("[[1, x], [0, 1]]", plane)


def test_a_decoder_has_a_latent_metric_and_a_normal_bundle():
    sphere = Map(["p1", "p2", "p3"], "euclidean", {"p": "sphere(3)"})
    assert sphere.is_immersion() and sphere.metric().scalar_curvature() == 2
    (normal,), angles = sphere.normal(), {"p_theta1": 1, "p_phi": 0.4}
    assert np.allclose(np.cross(at(normal, **angles).T, at(sphere.formulas, **angles).T), 0)
    assert np.allclose(at(sphere.second_fundamental_form([1, 0], [1, 0]) + sphere.formulas, **angles), 0)
    latent = Map({"mu": "x + y", "sigma": "exp(y)"}, family("normal"), PLANE).metric()
    assert np.isclose(compile_metric(latent).dist([0, 0], [1 - np.log(2), np.log(2)]), 1.1893809314064)


def test_the_pulled_back_connection_keeps_the_metric():
    n = Map({"mu": "x y", "sigma": "exp(x)"}, family("normal"), PLANE)
    s, g, x = n.section({"mu": "sigma", "sigma": "mu"}), n.output_metric(), n.coordinates[0]
    assert list(s) == [sp.exp(x), x * n.coordinates[1]]
    dual_pair = (n.covariant(s, [1, 0], family("normal").connection(alpha)) for alpha in (1, -1))
    for both in (2 * n.covariant(s, [1, 0]), sum(dual_pair, sp.zeros(2, 1))):
        assert np.isclose(at((s.T * g * s)[0].diff(x), **POINT), at((s.T * g * both)[0], **POINT))


def test_composition():
    encoder = Map(["x + a z", "y z"], "euclidean", SPACE, {"a": "R"})
    decoder = Map(["u", "b v", "u v"], "logits", dict.fromkeys("uv", "R"), {"b": "(0, oo)"})
    whole, values = decoder.after(encoder), {"a": 2, "b": 3, **POINT}
    u, v = at(encoder.formulas, **values)[:, 0]
    j = at(encoder.jacobian(), **values)
    assert np.allclose(
        at(whole.metric().matrix, **values), j.T @ at(decoder.metric().matrix, u=u, v=v, b=3) @ j
    )
    assert pickle.loads(pickle.dumps(whole)).rank() == 2 and "mapsto" in whole.latex()


def test_leaves_and_lengths():
    n = Map(["x y"], "logits", PLANE)
    assert str(n.leaf([1, 2])) == "[Eq(x*y, 2)]"
    assert n.speed(["t", "2/t"], {"t": "(1, 2)"}) == 0
    assert np.isclose(
        float(n.length(["t", 1], {"t": "(0, 1)"}).evalf()), 2 * np.arctan(np.exp(0.5)) - np.pi / 2
    )


def test_weights():
    n = Map(["w x + b"], "logits", {"x": "R"}, {"w": "R", "b": "R"})
    assert same(n.in_weights().metric().matrix[0, 1], "x*exp(w*x + b)/(1 + exp(w*x + b))**2")
    w, b = n.mimic([1]).values()
    assert same(w, "w*x/(1 + x**2)") and same(b, "w/(1 + x**2)")
    assert list(map(str, n.mimic([1], ["b"]).values())) == ["w"]
    for one, other in itertools.permutations([n.generalized([1]), n.generalized(change={"b": 2})]):
        assert same(one.pairing(other), "w*exp(w*x + b)/(1 + exp(w*x + b))**2") and one.pairing(one) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Map(["x"], "softmax", PLANE), "unknown"),
        (lambda: Map("x", "logits", PLANE), "as a list"),
        (lambda: Map(["x", "y"], families.normal(), PLANE), "outside its range"),
        (lambda: Map({"mu": "x"}, families.normal(), PLANE), "no formula for sigma"),
        (lambda: Map(["x"], "logits", PLANE, input_metric=families.normal().fisher()), "write it in"),
        (lambda: Map(["x"], "logits", PLANE).mimic([1, 0]), "constants"),
        (lambda: Map(["x"], "logits", PLANE).solution("flat"), "unknown"),
        (lambda: Map(["x"], "logits", PLANE).residual(families.normal().connection(1)), "same parameters"),
        (lambda: Map(["x", "y^3"], "euclidean", PLANE).eigenspace(), "cross"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
