"""One valid call of each public function, as name: (function, *arguments), for sweeps of input and of size."""

import numpy as np
import torch
from fisherlab import geometry, numeric, plots, verification
from fisherlab.geometry import families
from fisherlab.numeric import input_metrics, special, vmf
from fisherlab.plots import foliations, strips
from fisherlab.plots import importance as importance_plots
from torch import nn

RATE, PLANE = {"r": "(0, oo)"}, {"x": "R", "y": "(0, oo)"}


def methods(prefix, owner, **arguments):
    return {f"{prefix}.{name}": (getattr(owner, name), *given) for name, given in arguments.items()}


def formula_calls():
    normal = families.normal()
    g, flat = normal.fisher(), "[[[0, 0], [0, 0]], [[0, 0], [0, 0]]]"
    connection, form = normal.connection(1), geometry.Form({"mu": "x^2"}, normal)
    shear = geometry.Map(["x", "y + x z"], "euclidean", dict.fromkeys("xyz", "R"))
    matrix, logs, v = (
        "[[1/sigma^2, 0], [0, 2/sigma^2]]",
        ({"sigma": "exp(s)"}, {"mu": "R", "s": "R"}),
        ["1", "0", "x"],
    )
    return {
        "Family": (geometry.Family, "r exp(-r x)", "(0, oo)", RATE),
        "LogPartition": (geometry.LogPartition, "-log(r)", RATE),
        "Metric": (geometry.Metric, "[[1/y^2, 0], [0, 1/y^2]]", PLANE),
        "Connection": (geometry.Connection, flat, PLANE),
        "Form": (geometry.Form, {"mu": "x"}, normal),
        "VonMisesFisher": (geometry.VonMisesFisher, 3),
        "Map": (geometry.Map, ["x y"], "euclidean", PLANE),
        "Gauge": (geometry.Gauge, "[[1, 0], [0, sigma]]", g),
        "Distribution": (geometry.Distribution, [["1", "mu"]], g),
        **methods("families", families, categorical=[3], dirichlet=[3], von_mises_fisher=[3], named=["gamma"]),
        **methods("Family", normal, fisher=[], expectation=["x^2"], connection=[1], cramer_rao=["mu^2"], kl=[{"mu": "0"}],
                  kl_series=[{"sigma": "sigma + t"}, 3], product=[normal, normal], skewness=[], jeffreys_prior=[]),
        **methods("Metric", g, pullback=logs, flat=[[1, 0]], sharp=[[1, 0]], sectional_curvature=[[1, 0], [0, 1]],
                  normal_coordinates=[3], riemann=[], scalar_curvature=[], geodesic_equations=[]),
        "Connection.dual": (connection.dual, g),
        **methods("Form", form, wedge=[form], interior=[[1, 0]], lie=[[1, 0]], covariant=[connection, [1, 0]], expectation=[]),
        **methods("VonMisesFisher", geometry.VonMisesFisher(3), moment=[1, 2], small_sphere=["a"]),
        **methods("Map", shear, push=[v], second_fundamental_form=[v, v], solution=["torsion-free"], residual=[shear.solution()],
                  leaf=[[1, 2, 3]], speed=[["t", "1", "t"], {"t": "(0, 1)"}], eigenspace=[0], rank_locus=[], kernel=[]),
        **methods("verification", verification, check_fisher=[normal, matrix], check_equal=["2r", "r + r", RATE],
                  check_expectation=[normal, "x", "mu"], check_curvature=[normal, "-1", "scalar"],
                  check_christoffels=[geometry.Connection(flat, PLANE), flat], check_dual=[normal, 1, -1],
                  check_pullback=[normal, *logs, "diag(exp(-2s), 2)"], check_kl=[families.poisson(), "r log(r/r_q) + r_q - r"],
                  check_kl_series=[normal, {"mu": "mu + t"}, 2, "t^2/(2sigma^2)"], check_geodesic=[normal, ["0", "exp(t)"]],
                  check_moment=[geometry.VonMisesFisher(3), [1], "mu1 (coth(kappa) - 1/kappa)"], check_forms=[normal, "d(d(l))", "0 d(d(l))"],
                  check_distance=[families.exponential(), "abs(log(r/r_q))"], check_gauge=[shear, "torsion-free"],
                  cross_check_map=[shear], cross_check=[families.poisson()]),
        **methods("numeric", numeric, compile_metric=[g], compile_connection=[connection], generate_code=[g, "numpy"]),
    }  # fmt: skip


def array_calls(count):
    """Each call works on `count` points or inputs."""
    generator = np.random.default_rng(0)
    p, q = generator.uniform(1, 4, (2, count, 2))
    v, z, times = (q - p) / 10, p[:, 0], np.linspace(0, 1, 5)
    metric = numeric.compile_metric(families.weibull().fisher())
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(12, 16), nn.Tanh(), nn.Linear(16, 4)).double()
        decoder = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 6)).double()
        neurons = numeric.ManifoldNeurons("sphere", 4, dimension=12).double()
    net, (x, y, u), w = (
        numeric.Pullback(model),
        generator.uniform(0, 1, (3, count, 12)),
        generator.normal(size=(count, 3)),
    )
    path, bundle, weights = np.stack([x, x + u / 10], axis=1), net.bundle(x), net.weights(x)
    change = generator.normal(size=sum(weight.numel() for weight in model.parameters()))
    table = generator.normal(size=(max(count, 200), 3))
    table[:, 1] = table[:, 0] ** 2 + table[:, 1] / 20
    fitted = numeric.InWaMaDi(random_state=0).fit(table[:200])
    return {
        **methods("special", special, polygamma=[2, z], log_gamma=[z], log_bessel_i=[1.5, z], bessel_ratio=[1.5, z]),
        **methods("vmf", vmf, mean_resultant=[50, z], log_normalizer=[50, z], concentration_information=[50, z],
                  direction_information=[50, z], kl=[50, z, q[:, 0], v[:, 0]]),
        **methods("CompiledMetric", metric, metric_matrix=[p], christoffels=[p], scalar_curvature=[p], natural_gradient=[v, p],
                  log_prob=[z, p], kl=[p, q], exp=[v, p], log=[q, p], dist=[p, q], parallel_transport=[v, p, v],
                  frechet_mean=[p], dist_pairwise=[p[: int(count**0.5)]], belongs=[p], nearest_inside=[p], from_unconstrained=[v],
                  to_unconstrained=[p]),
        "CompiledMetric.geodesic": (lambda a, b, t: metric.geodesic(a, b)(t), p, q, times),
        "Pullback": (lambda m, output, layer, h: numeric.Pullback(m, output, layer, h).gap(x), model, "logits", "0", np.ones(16)),
        **methods("Pullback", net, spectrum=[x, 3, {}], gap=[x], trace=[x], diagonal=[x], rank=[x], boundary_distance=[x],
                  rotation_rate=[x], analyze=[x, 3], metric_matrix=[x], profile=[x, ["1"]], classes=[x], attack=[x, 0.3, "kl", (0, 1)],
                  smallest_attack=[x, (0, 1)], leaf=[x, y, 10], singular_curve=[x, 0.1, 0, 5], length=[path], rank_drop=[path],
                  transport=[u, path], bundle=[x], weights=[x, ["0"]]),
        "Pullback.operator": (net.operator(x), u),
        "Pullback.chart": (lambda t: net.chart(x, 2).point(t), v / 10),
        "Pullback.geodesic": (numeric.Pullback(decoder, "bernoulli_logits").geodesic, v, -v, 5),
        **methods("Bundle", bundle, push=[u], adjoint=[w], lift=[w], theta=[u], metric=[u, y], split=[u], split_output=[w],
                  connection=[u, y, "torsion-free"], gauge_residual=[u, y], second_fundamental_form=[u, y], frobenius_defect=["horizontal"],
                  eigenvalue_gradients=[2]),
        "WeightFisher": (weights, change),
        **methods("WeightFisher", weights, spectrum=[2], shares=[], shares_of=[change], mimic=[u, 1e-3], generalized=[u, change]),
        "ManifoldNeurons": (lambda *given: numeric.ManifoldNeurons(*given, dimension=3), "sphere", 4),
        "ManifoldNeurons.forward": (neurons, torch.from_numpy(x)),
        "input_metrics.covariance": (input_metrics.covariance, table, 0.01),
        "input_metrics.smoothness": (input_metrics.smoothness, 2.0, 2),
        "InWaMaDi.fit": (numeric.InWaMaDi(random_state=0).fit, table),
        **methods("InWaMaDi", fitted, importances=[table[:count]], directions=[table[:count], 0]),
    }  # fmt: skip


def plot_calls(count):
    generator = np.random.default_rng(0)
    values, wrong = generator.uniform(0.1, 1, (count, 3)), np.arange(count) % 3 == 0
    plane, ball = (
        numeric.Pullback(lambda x: x[:, :1] * x[:, 1:2] + x[:, -1:], input_metric=h) for h in (None, "sphere")
    )
    images, limits = generator.uniform(size=(2, 5, 8, 8)), [(1, 2), (1, 2)]
    return {
        **methods("plots", plots, spectra=[values], roc_curves=[{"a": values[:, 0]}, wrong], distributions=[{"a": values[:, 0]}, wrong],
                  fooling_rates=[values[:, 0], values[:, 1]], layer_profile=[["a", "b", "c"], values, values],
                  input_and_direction=list(images[0, :2]), curvature_map=[numeric.compile_metric(families.gamma().fisher()), limits]),
        "plots.plane_map": (foliations.plane_map, plane, limits),
        "plots.sphere_map": (foliations.sphere_map, ball),
        "plots.image_strips": (strips.image_strips, images, images[:, 0]),
        "plots.importance_bars": (importance_plots.importance_bars, values[0], ["a", "b", "c"]),
    }  # fmt: skip
