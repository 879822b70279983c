"""What `fisherlab derive` works out and prints."""

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import Any

import sympy as sp

from ...geometry import Family
from ...geometry.reading.names import spelling

_MANY = 6


def derive(
    family: Family,
    *,
    christoffels: bool = False,
    curvature: bool = False,
    at: dict[str, float] | None = None,
    latex: bool = False,
) -> dict[str, Any]:
    """The metric and whatever else was asked for, with formulas as text."""
    metric = family.fisher()

    def written(formulas: Any) -> Any:
        return (
            [written(part) for part in formulas]
            if isinstance(formulas, list)
            else (sp.latex if latex else str)(formulas)
        )

    result: dict[str, Any] = {
        "density": written(family.density),
        "coordinates": written(list(metric.coordinates)),
        "closed_form": metric.closed_form,
        "metric": written(metric.matrix.tolist()),
    }
    if metric.closed_form and not metric.matrix.has(sp.oo) and (kernel := metric.kernel()):
        result["kernel"] = written([list(vector) for vector in kernel])
    if christoffels:
        result["christoffels"] = written(metric.christoffels().tolist())
    if curvature:
        result["scalar_curvature"] = written(metric.scalar_curvature())
    if at:
        from ...numeric import compile_metric

        point = dict(at)
        fixed = {spelling(symbol.name) for symbol in metric.constants.symbols}
        constants = {name: point.pop(name) for name in list(point) if spelling(name) in fixed}
        values = compile_metric(metric, constants).metric_matrix(point).tolist()
        result["value"] = [[entry if math.isfinite(entry) else str(entry) for entry in row] for row in values]
    return result


def as_text(result: dict[str, Any]) -> str:
    """One line for each entry on or above the diagonal; in a large matrix, the commonest value once."""
    names, metric = result["coordinates"], result["metric"]
    pairs = list(combinations_with_replacement(range(len(names)), 2))
    ((common, count),) = Counter(metric[i][j] for i, j in pairs).most_common(1)
    listed = [(i, j) for i, j in pairs if count < _MANY or metric[i][j] != common]
    kind = "closed form" if result["closed_form"] else "some entries remain integrals or sums"
    lines = [f"p = {result['density']}", f"Fisher metric in ({', '.join(names)}), {kind}:"]
    lines += [f"  g[{names[i]}, {names[j]}] = {metric[i][j]}" for i, j in listed]
    lines += [f"  every other entry = {common}"] * (count >= _MANY)
    lines += [
        f"Not identifiable: the metric is zero along ({', '.join(v)})." for v in result.get("kernel", ())
    ]
    if "christoffels" in result:
        symbols = ((k, i, j, gamma[i][j]) for k, gamma in enumerate(result["christoffels"]) for i, j in pairs)
        lines.append("Christoffel symbols that are not zero, upper index first:")
        lines += [
            f"  Gamma[{names[k]}, {names[i]}, {names[j]}] = {value}"
            for k, i, j, value in symbols
            if value != "0"
        ]
    if "scalar_curvature" in result:
        lines.append(f"Scalar curvature: {result['scalar_curvature']}")
    if "value" in result:
        lines += [
            "At the given point:",
            *("  " + " ".join(f"{float(v):19.12g}" for v in row) for row in result["value"]),
        ]
    return "\n".join(lines)
