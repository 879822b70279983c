"""Formulas: families of distributions, and the metrics, connections and forms derived from them."""

from . import families
from .algebra.fractions import TooLargeError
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
    "Family",
    "FisherlabError",
    "Form",
    "InputError",
    "LogPartition",
    "Metric",
    "TooLargeError",
    "VonMisesFisher",
    "families",
]
