"""Arrays: special functions, compiled metrics and their geodesics, and the geometry of trained networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import special, vmf

if TYPE_CHECKING:
    from .bundles.bundle import Bundle
    from .bundles.weights.fisher import WeightFisher
    from .compiled.connection import CompiledConnection, compile_connection
    from .compiled.metric import CompiledMetric, compile_metric
    from .generation.module import generate_code
    from .geomstats_bridge import to_geomstats as to_geomstats
    from .importance.estimator import InWaMaDi
    from .network.pullback import Pullback
    from .network.results import Analysis, Profile, Spectrum
    from .neurons import ManifoldNeurons

# `to_geomstats` is left out, because `import *` must work without that extra.
__all__ = [
    "Analysis",
    "Bundle",
    "CompiledConnection",
    "CompiledMetric",
    "InWaMaDi",
    "ManifoldNeurons",
    "Profile",
    "Pullback",
    "Spectrum",
    "WeightFisher",
    "compile_connection",
    "compile_metric",
    "generate_code",
    "special",
    "vmf",
]

# Importing torch or geomstats takes a second or more, which work in NumPy should not pay.
_HOMES = {
    ".bundles.bundle": ("Bundle",),
    ".bundles.weights.fisher": ("WeightFisher",),
    ".compiled.connection": ("CompiledConnection", "compile_connection"),
    ".compiled.metric": ("CompiledMetric", "compile_metric"),
    ".generation.module": ("generate_code",),
    ".geomstats_bridge": ("to_geomstats",),
    ".importance.estimator": ("InWaMaDi",),
    ".network.pullback": ("Pullback",),
    ".network.results": ("Analysis", "Profile", "Spectrum"),
    ".neurons": ("ManifoldNeurons",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
