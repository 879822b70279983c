"""Arrays: compiled metrics, and the geometry of trained networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .compiled.metric import CompiledMetric, compile_metric
    from .network.pullback import Analysis, Pullback, Spectrum

__all__ = ["Analysis", "CompiledMetric", "Pullback", "Spectrum", "compile_metric"]

# Importing torch takes a second or more, which work in NumPy should not pay.
_HOMES = {
    "CompiledMetric": ".compiled.metric",
    "compile_metric": ".compiled.metric",
    "Analysis": ".network.pullback",
    "Pullback": ".network.pullback",
    "Spectrum": ".network.pullback",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
