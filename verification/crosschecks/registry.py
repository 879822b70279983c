"""Runs every cross-check that applies to a subject."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...geometry import (
    Family,
    FisherlabError,
    InputError,
    LogPartition,
    Map,
    Metric,
    VonMisesFisher,
    families,
)
from ..verdict import Verdict

Check = Callable[[], Verdict | None]

PARTS = ("metric", "levi_civita", "exponential_connection", "curvature", "geodesics", "moments", "network")

#: The arguments with which the catalogue's entries that need some are cross-checked.
SIZES: dict[str, list[tuple[Any, ...]]] = {
    "binomial": [("n",)],
    "categorical": [(4,), (10,)],
    "multinomial": [(3,)],
    "dirichlet": [(3,), (5,)],
    "diagonal_normal": [(3,)],
    "multivariate_normal": [(2,), (2, True)],
    "von_mises_fisher": [(3,), ("n",)],
}


def _checks(subject: Any, metric: Metric | None, x: Any) -> dict[str, Check]:
    """The modules are imported here because they load torch, which no other check needs."""
    if isinstance(subject, Family | LogPartition | Metric):
        from .manifold import ManifoldChecks

        family = None if isinstance(subject, Metric) else subject
        metric = metric or (subject if isinstance(subject, Metric) else subject.fisher())
        if list(map(str, metric.domain.symbols)) != list(map(str, subject.domain.symbols)):
            raise InputError(
                f"The metric is in {metric.domain.symbols}; declare it in {subject.domain.symbols}."
            )
        manifold = ManifoldChecks(family, metric)
        return {
            part: getattr(manifold, f"check_{part}") for part in PARTS if hasattr(manifold, f"check_{part}")
        }
    if isinstance(subject, VonMisesFisher):
        from .moments import check_moments

        return {"moments": lambda: check_moments(subject)}
    from ...numeric import Pullback

    if isinstance(subject, Pullback):
        from .network import check_network

        if x is None:
            raise InputError("A network is cross-checked at some inputs; pass them as x.")
        return {"network": lambda: check_network(subject, x)}
    raise InputError(
        f"A {type(subject).__name__} cannot be cross-checked; "
        "pass a Family, Metric, VonMisesFisher or Pullback, or a Map to cross_check_map."
    )


def cross_check(
    family: Any, metric: Metric | None = None, *, x: Any = None, only: str | Collection[str] = PARTS
) -> Verdict:
    """Hold SymPy, compiled NumPy and torch code, autograd with quadrature and geomstats against each other.

    The subject is a Family, a Metric, a VonMisesFisher, or a Pullback with inputs `x`. `metric` is the
    family's Fisher metric unless another, in the same coordinates, is to be judged. `only` names the parts
    to run. The verdict is that of the first part, unless another is refuted; `parts` has them all.

    >>> cross_check(families.gamma()).parts["curvature"].status
    'confirmed'
    """
    checks = _checks(family, metric, x)
    wanted = [only] if isinstance(only, str) else list(only)
    if not set(wanted) <= set(PARTS) or not checks.keys() & set(wanted):
        raise InputError(f"The parts {wanted} do not fit this subject; choose from {', '.join(checks)}.")
    parts: dict[str, Verdict] = {}
    for name in (name for name in checks if name in wanted):
        try:
            verdict = checks[name]()
        except FisherlabError as error:
            if not parts:
                raise
            verdict = Verdict("undecided", str(error).rstrip("."))
        if verdict is not None:
            parts[name] = verdict
        if verdict is not None and verdict.status == "refuted":
            return replace(verdict, reason=verdict.reason + f", in {name}" * (len(parts) > 1), parts=parts)
    if not parts:
        return Verdict("undecided", "there is nothing of that kind to check")
    first, *others = parts
    notes = {
        "also confirmed": [n for n in others if parts[n]],
        "undecided": [n for n in others if not parts[n]],
    }
    reason = "".join(f"; {label}: {', '.join(names)}" for label, names in notes.items() if names)
    return replace(parts[first], reason=parts[first].reason + reason, parts=parts)


def cross_check_map(formulas: Map, net: Any = None) -> Verdict:
    """Do the formulas and the network give the same bundles, connections and weight metric? `parts` has each.

    The map's constants stand for the model's weights, in the order of `parameters()`. Without `net`, the
    formulas are run as a torch model.

    >>> cross_check_map(Map(["x y", "a x"], "logits", {"x": "(0, oo)", "y": "R"}, {"a": "R"})).status
    'confirmed'
    """
    from .maps import held_both_ways

    return held_both_ways(formulas, net)


def catalogue_subjects() -> dict[str, Callable[[], Any]]:
    """Every entry of the catalogue, by the call that builds it."""
    return {
        f"{name}({', '.join(map(repr, arguments))})": partial(build, *arguments)
        for name, build in families.CATALOGUE.items()
        for arguments in (SIZES[name] if inspect.signature(build).parameters else [()])
    }


def cross_check_catalogue() -> Iterator[tuple[str, Verdict]]:
    """Each entry of the catalogue with its cross-check, one at a time."""
    return ((name, cross_check(build())) for name, build in catalogue_subjects().items())
