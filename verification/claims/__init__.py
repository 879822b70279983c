"""The kinds of claim. Each builds a `Question` for the judge, and is listed in `KINDS`."""

from collections.abc import Callable

from ..verdict import Verdict
from .connections import check_christoffels, check_curvature, check_dual
from .distances import check_distance
from .divergences import check_kl, check_kl_series
from .equalities import check_equal, check_expectation
from .forms import check_forms
from .gauge import check_gauge
from .geodesics import check_geodesic
from .metrics import check_fisher, check_pullback
from .vmf import check_moment

#: A claims file names a kind, and gives that function's arguments as keys.
KINDS: dict[str, Callable[..., Verdict]] = {
    "equal": check_equal,
    "fisher": check_fisher,
    "pullback": check_pullback,
    "christoffels": check_christoffels,
    "curvature": check_curvature,
    "dual": check_dual,
    "expectation": check_expectation,
    "moment": check_moment,
    "kl": check_kl,
    "kl_series": check_kl_series,
    "distance": check_distance,
    "geodesic": check_geodesic,
    "forms": check_forms,
    "gauge": check_gauge,
}
