"""Metrics h on a network's input, for `Pullback(model, input_metric=...)`."""

from .images import smoothness
from .mahalanobis import covariance
from .spheres import sphere

__all__ = ["covariance", "smoothness", "sphere"]
