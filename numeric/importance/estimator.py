"""InWaMaDi, after "Unsupervised Feature Importance" by W. Harchaoui."""

import math
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ...geometry import InputError
from .images.layout import Layout, flattened_layout
from .images.metric import ImageMetric
from .inputs import flattened, refuse_missing, refuse_text
from .tables.columns import Columns, distinct_rows
from .tables.dependence import explained_shares
from .tables.metric import TableMetric
from .tables.mixture import least_variances, mixture_blocks

_MOST_COLUMNS = 2000
_MOST_FLOW_COLUMNS = 200
_AVERAGED_NUMBERS = 4_000_000
_TIE_BREAK = 0.01


class NoStructureWarning(UserWarning):
    """The features are independent, as far as the data show, so none matters more than another."""


class InWaMaDi(BaseEstimator):
    """Which features of a point cannot change without leaving the data's manifold.

    It learns a metric M(x) that is steep where the data are thin. On standardised columns, the infinitesimal
    Wasserstein maximal distortion is M's top eigenvector, and importance is the mean of diag M / trace M.

    - `method` is "mixture", or "flow" for the paper's algorithm.
    - `ridge` is the least variance across the manifold, as a share of a column's variance.
    - `image_shape` is a row's shape as an image, None for a table, or "auto".
    - `likelihood_weight` and `n_steps` are the flow's. With weight 0, nothing ties its metric to the data.

    Fitting sets `feature_importances_`, `metric_`, `structure_found_`, `image_shape_`, and lists of column
    indices: `blocks_` (dependent on each other), `duplicates_` and `constants_`.

    >>> angle, noise = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 500))
    >>> found = InWaMaDi(random_state=0).fit(np.column_stack([np.cos(angle), np.sin(angle), noise]))
    >>> found.feature_importances_.round(1), abs(found.directions([[0, 1, 3]])).round()
    (array([0.5, 0.5, 0. ]), array([[0., 1., 0.]]))
    """

    n_features_in_: int

    def __init__(
        self,
        method: str = "mixture",
        *,
        ridge: float = 0.01,
        image_shape: Any = "auto",
        likelihood_weight: float = 300.0,
        n_steps: int = 800,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.ridge = ridge
        self.image_shape = image_shape
        self.likelihood_weight = likelihood_weight
        self.n_steps = n_steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "InWaMaDi":
        """X is a table (rows, columns) or a stack of images. y is ignored."""
        self._check_settings()
        x, shape = self._read(X, reset=True)
        rng = self.random_state
        if not isinstance(rng, np.random.Generator):
            rng = np.random.default_rng(check_random_state(rng).randint(1 << 31))
        x = distinct_rows(x)
        layout = self._layout(x, shape)
        self.image_shape_ = None if layout is None else layout.shape
        self.metric_ = self._table_metric(x, rng) if layout is None else self._image_metric(x, layout, rng)
        averaged = rng.permutation(len(x))[: max(_AVERAGED_NUMBERS // x.shape[1], 100)]
        self.feature_importances_ = self.metric_.importances(x[averaged]).mean(axis=0)
        if not self.structure_found_ and not (self.method == "flow" and self.likelihood_weight == 0):
            cause = (
                "no columns depend on each other" if layout is None else "the images look alike everywhere"
            )
            warnings.warn(
                f"InWaMaDi found no structure: as far as these {len(x):,} rows show, {cause}. "
                "No feature is ranked above another.",
                NoStructureWarning,
                stacklevel=2,
            )
        return self

    def importances(self, X: Any) -> NDArray:
        """diag M / trace M at each row, in X's shape. Each row sums to 1."""
        x, shape = self._read(X)
        return self.metric_.importances(x).reshape(len(x), *shape or [-1])

    def directions(self, X: Any, block: int | None = None) -> NDArray:
        """The unit normal at each row, in X's units and shape; for images, the importances' roots.

        `block`, an index into `blocks_`, gives the steepest direction among that block's columns.
        """
        x, shape = self._read(X)
        if block is None:
            normals = self.metric_.directions(x)
        elif isinstance(self.metric_, TableMetric) and block in range(len(self.blocks_)):
            normals = self.metric_.directions(x, within=self.blocks_[block])
        else:
            raise InputError(
                f"block is {block!r}; give an index into blocks_, which has {len(self.blocks_)}."
            )
        return normals.reshape(len(x), *shape or [-1])

    def foreground(self, X: Any) -> NDArray:
        """(images, height, width): the chance that each pixel belongs to the object."""
        x, _ = self._read(X)
        if not isinstance(self.metric_, ImageMetric):
            raise InputError("The estimator was fitted to a table; fit it to images, or give image_shape.")
        return self.metric_.chances(x)

    def field(self, X: Any) -> NDArray:
        """The flow's trained unit field F, in X's units. It approaches `directions`, which is exact."""
        x, _ = self._read(X)
        metric = self.metric_
        block: Any = metric.blocks[0] if isinstance(metric, TableMetric) and metric.blocks else None
        if not isinstance(metric, TableMetric) or not hasattr(block, "field"):
            raise InputError(
                'There is a trained field only where method="flow" found structure; use directions.'
            )
        z = metric.standardised(x)
        found = np.zeros_like(z)
        found[:, block.columns] = block.field(z[:, block.columns])
        return metric.as_normals(found)

    def _check_settings(self) -> None:
        ridge, weight, steps = self.ridge, self.likelihood_weight, self.n_steps
        for name, valid, wanted in (
            ("method", self.method in ("mixture", "flow"), '"mixture" or "flow"'),
            ("ridge", isinstance(ridge, Real) and 1e-4 <= float(ridge) <= 0.5, "a number from 0.0001 to 0.5"),
            ("likelihood_weight", isinstance(weight, Real) and 0 <= float(weight) < math.inf, "0 or more"),
            ("n_steps", isinstance(steps, Integral) and int(steps) > 0, "a whole number, at least 1"),
        ):
            if not valid:
                raise InputError(f"{name} is {getattr(self, name)!r}; give {wanted}.")

    def _read(self, X: Any, reset: bool = False) -> tuple[NDArray, tuple[int, ...] | None]:
        if not reset:
            check_is_fitted(self, "feature_importances_")
        data, shape = flattened(X)
        if not reset and shape not in (None, self.image_shape_) and self.image_shape is not None:
            raise InputError(
                f"The rows have shape {shape}, unlike those fitted; give them in the same layout."
            )
        refuse_text(data)
        x: Any = validate_data(
            self,
            data,
            reset=reset,
            dtype=np.float64,
            ensure_all_finite=False,
            ensure_min_samples=1 + 4 * reset,
        )
        refuse_missing(data, x)
        return x, shape

    def _layout(self, x: NDArray, shape: tuple[int, ...] | None) -> Layout | None:
        asked = self.image_shape
        if asked is None:
            return None
        if isinstance(asked, str) and asked == "auto":
            return Layout.of(shape) if shape else flattened_layout(x)
        sides = tuple(asked) if isinstance(asked, tuple | list) else ()
        if (
            not sides
            or not all(isinstance(side, Integral) for side in sides)
            or math.prod(sides) != x.shape[1]
        ):
            raise InputError(f"image_shape is {asked!r}; give a shape with {x.shape[1]} values, or None.")
        return Layout.of(sides)

    def _image_metric(self, x: NDArray, layout: Layout, rng: np.random.Generator) -> ImageMetric:
        if self.method == "flow":
            raise InputError('On images, a flow would rank smooth background first; use method="mixture".')
        metric = ImageMetric(x, layout, self.ridge, rng)
        self.structure_found_ = metric.foreground is not None
        self.blocks_, self.duplicates_, self.constants_ = [], [], []
        return metric

    def _table_metric(self, x: NDArray, rng: np.random.Generator) -> TableMetric:
        most = _MOST_FLOW_COLUMNS if self.method == "flow" else _MOST_COLUMNS
        if x.shape[1] > most:
            raise InputError(
                f"There are {x.shape[1]:,} columns, and the {self.method} takes {most:,}; "
                "keep fewer, or if they are pixels, give image_shape."
            )
        columns = Columns(x)
        z = columns.for_fitting(x)
        blocks: list[Any] = mixture_blocks(z, self.ridge, rng)
        self.structure_found_ = bool(blocks)
        self.blocks_ = [sorted(int(i) for c in block.columns for i in columns.copies[c]) for block in blocks]
        self.duplicates_ = [group.tolist() for group in columns.copies if len(group) > 1]
        self.constants_ = np.flatnonzero(columns.constant).tolist()
        # Columns too weakly dependent to join a block are still put in order.
        lone = 1 + _TIE_BREAK * explained_shares(z) if blocks else np.ones(z.shape[1])
        as_printed = self.likelihood_weight == 0 and z.shape[1] > 1
        if self.method == "mixture" or not (blocks or as_printed):
            return TableMetric(columns, blocks, lone)

        from .tables.flow import flow_block  # torch takes a second to import

        moved = np.arange(z.shape[1]) if as_printed else np.concatenate([block.columns for block in blocks])
        flow = flow_block(z, moved, self.likelihood_weight, self.n_steps, least_variances(z, self.ridge), rng)
        return TableMetric(columns, [flow], lone, factor=math.exp(-2 * flow.kappa / z.shape[1]))
