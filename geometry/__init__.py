"""Formulas: families of distributions, and the metrics, connections and forms derived from them."""

from . import families
from .algebra.fractions import TooLargeError
from .bundles.distribution import Distribution
from .bundles.gauge import Gauge
from .bundles.maps import Map
from .distributions.family import Family
from .distributions.log_partition import LogPartition
from .distributions.vmf import VonMisesFisher
from .errors import AccuracyError, FisherlabError, InputError
from .tensors.connection import Connection
from .tensors.forms import Form
from .tensors.metric import Metric

__all__ = [
    "AccuracyError",
    "Connection",
    "Distribution",
    "Family",
    "FisherlabError",
    "Form",
    "Gauge",
    "InputError",
    "LogPartition",
    "Map",
    "Metric",
    "TooLargeError",
    "VonMisesFisher",
    "families",
]
