"""Holds a generated module against the compiled metric."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import Metric
from ...geometry.algebra.domain import Domain, Range
from ...numeric import compile_metric
from ...numeric.compiled.likelihood import Likelihood, sample_layout
from ...numeric.evaluation.points import Points
from ..verdict import Counterexample, Verdict

_POINTS = 6
_TOLERANCE = 1e-8


def check_generated(code: str, metric: Metric, constants: Mapping[Any, float] | None = None) -> Verdict:
    """Run the text that `generate_code` gave for this metric, and compare each of its functions."""
    module: dict[str, Any] = {}
    exec(compile(code, "<generated>", "exec"), module)
    compiled, points = (
        compile_metric(metric, constants),
        Points(metric.constants, metric.parameters, constants),
    )
    support = Likelihood(metric, points).log_density[1] if "log_prob" in module else Domain()
    values = zip(metric.constants.symbols, map(sp.Rational, points.constants), strict=True)
    fixed = Domain(tuple((symbol, Range.only(value)) for symbol, value in values))
    errors = []
    for sample in (fixed + metric.parameters + support).samples(_POINTS):
        point = np.array([float(sample[symbol]) for symbol in metric.coordinates])
        calls = {"metric_matrix": [point], "christoffels": [point], "natural_gradient": [1 + point**2, point]}
        if support.entries:
            plain = sample_layout(support)[0] == "plain"
            parts = support.symbols if plain else support.embeddings[0].components
            calls["log_prob"] = [np.squeeze([float(part.xreplace(sample)) for part in parts]), point]
        for name, arguments in calls.items():
            try:
                actual = getattr(compiled, name)(*arguments)
            except ArithmeticError:
                continue
            claimed = np.asarray(module[name](*arguments))
            gaps = np.nan_to_num(abs(claimed - actual), nan=np.inf, posinf=np.inf) / max(
                abs(actual).max(), 1e-6
            )
            errors.append(float(np.where(claimed == actual, 0, gaps).max()))
            if not errors[-1] <= _TOLERANCE:
                worst = np.unravel_index(gaps.argmax(), gaps.shape)
                place = {symbol.name.strip(): float(value) for symbol, value in sample.items()}
                found = Counterexample(
                    place, (name, *map(str, worst)), float(claimed[worst]), float(actual[worst])
                )
                return Verdict("refuted", str(found), found)
    if len(errors) < 2 * _POINTS:
        return Verdict("undecided", "the compiled metric has no value at most of the points tried")
    return Verdict(
        "confirmed",
        f"agrees with the compiled metric to {max(errors):.0e} at {_POINTS} points",
        error=max(errors),
    )
