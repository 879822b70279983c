"""A density for a block of dependent columns: a mixture on a subspace, times a Gaussian on the rest.

Where the subspace is the whole block, this is a plain mixture. A smaller one is what finds a manifold that is
rotated among noise, since each component then has far fewer numbers to learn.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..gaussians import Mixture, fitted, maximisation, monomials, seeded

_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_WIDEST_MIXTURE = 64
_GAUSSIAN_CONTRAST = 1.06771  # E log 2 cosh z
_NARROWED_WIDTHS = (1, 2, 3, 4, 6, 8, 12)


class Fit(NamedTuple):
    basis: NDArray  # orthonormal columns in whitened coordinates
    mixture: Mixture
    components: int  # asked for; some may have emptied
    held_out: NDArray  # log densities


def _by_negentropy(y: NDArray, rng: np.random.Generator) -> NDArray:
    """Axes by FastICA, the least Gaussian first. They see through more noise than a wide mixture can."""
    axes = np.linalg.qr(rng.normal(size=(y.shape[1], y.shape[1]))).Q
    for _ in range(40):
        bent = np.tanh(y @ axes.astype(np.float32))
        left, _, right = np.linalg.svd(y.T @ bent / len(y) - axes * (1 - bent**2).mean(axis=0))
        axes = left @ right
    projected = y @ axes
    projected /= projected.std(axis=0) + 1e-12
    contrast = np.logaddexp(projected, -projected).mean(axis=0) - _GAUSSIAN_CONTRAST
    return axes[:, np.argsort(-abs(contrast))]


class BlockSearch:
    """Chooses the subspace and the number of components on the rows from `split` on."""

    def __init__(self, z: NDArray, split: int, noise: NDArray, rng: np.random.Generator) -> None:
        self._z, self._split, self._rng = z, split, rng
        train = z[:split].astype(float)
        # Few rows understate the smallest variances, by about the ratio of columns to rows.
        covariance = train.T @ train / split + np.diag(noise + (z.shape[1] / split) ** 2)
        variances, axes = np.linalg.eigh(covariance)
        self.whitening = axes[:, ::-1] / np.sqrt(variances[::-1])
        self._white = (z @ self.whitening).astype(np.float32)
        self._ridge = self.whitening.T * noise @ self.whitening
        self._variances = variances[::-1]

    def best(self) -> Fit:
        width = self._z.shape[1]
        best = wide = self._counted(np.eye(width)[:, :_WIDEST_MIXTURE])
        if width > 2:
            best = max([wide, *self._narrowed(wide)], key=lambda fit: fit.held_out.mean())
        return best

    def refitted(self, fit: Fit) -> Mixture:
        """A new start, on all rows."""
        y = self._white @ fit.basis.astype(np.float32)
        return fitted(monomials(y), self._seeded(y, fit.basis, fit.components), self._ridge_on(fit.basis))

    def _ridge_on(self, basis: NDArray) -> NDArray:
        return basis.T @ self._ridge @ basis

    def _seeded(self, y: NDArray, basis: NDArray, count: int) -> NDArray:
        return seeded(y * np.sqrt(self._variances @ basis**2).astype(np.float32), count, self._rng)

    def _scored(self, basis: NDArray, mixture: Mixture, count: int) -> Fit:
        white = self._white[self._split :]
        y = white @ basis
        rest = (white**2).sum(axis=1) - (y**2).sum(axis=1) + (len(basis) - y.shape[1]) * np.log(2 * np.pi)
        logs = mixture.expectation(monomials(y))[1] - (rest + np.log(self._variances).sum()) / 2
        return Fit(basis, mixture, count, logs)

    def _counted(self, basis: NDArray, fewest: int = 1) -> Fit:
        """Doubles the components until held-out rows have twice been predicted worse."""
        y = self._white[: self._split] @ basis.astype(np.float32)
        terms, ridge = monomials(y), self._ridge_on(basis)
        fits: list[Fit] = []
        for count in _COUNTS[_COUNTS.index(fewest) :]:
            if fits and count * (y.shape[1] + 4) > len(y):
                break
            fits.append(self._scored(basis, fitted(terms, self._seeded(y, basis, count), ridge), count))
            if count >= 8 and np.argmax([fit.held_out.mean() for fit in fits]) < len(fits) - 2:
                break
        return max(fits, key=lambda fit: fit.held_out.mean())

    def _narrowed(self, wide: Fit) -> list[Fit]:
        """Fits on ever more of the likeliest axes, until held-out rows are twice predicted worse."""
        y = self._white[: self._split] @ wide.basis.astype(np.float32)
        if len(y) < 24 * y.shape[1]:
            return []
        orders = [wide.basis @ self._by_precision(y, wide.basis), wide.basis @ _by_negentropy(y, self._rng)]
        trial = min(3, y.shape[1] - 1)
        tried = [self._turned(order[:, :trial]) for order in orders]
        chosen = int(np.argmax([fit.held_out.mean() for fit in tried]))
        fits: list[Fit] = []
        for width in (width for width in _NARROWED_WIDTHS if width < y.shape[1]):
            fits.append(tried[chosen] if width == trial else self._turned(orders[chosen][:, :width]))
            if np.argmax([fit.held_out.mean() for fit in fits]) < len(fits) - 2:
                break
        best = max(fits, key=lambda fit: fit.held_out.mean())
        counted = self._counted(best.basis, fewest=4)
        return [best, self._turned(counted.basis, counted.components)]

    def _by_precision(self, y: NDArray, basis: NDArray) -> NDArray:
        """Axes, starting with those in which a mixture's mean precision most exceeds the Gaussian's."""
        terms, ridge = monomials(y), self._ridge_on(basis)
        total = np.zeros_like(ridge)
        for _ in range(3):
            mixture = fitted(terms, self._seeded(y, basis, min(len(y) // (12 * y.shape[1]), 16)), ridge, 25)
            total += np.tensordot(mixture.expectation(terms)[0].mean(axis=1), mixture.precisions, 1)
        return np.linalg.eigh(total)[1][:, ::-1]

    def _turned(self, basis: NDArray, count: int = 16, steps: int = 30) -> Fit:
        """EM with Newton steps that turn the subspace until its score is uncorrelated with the rest."""
        white = self._white[: self._split]
        y = white @ basis.astype(np.float32)
        shares = self._seeded(y, basis, count)
        terms = monomials(y)
        mixture = maximisation(terms, shares, self._ridge_on(basis))
        for _ in range(steps):
            shares = mixture.expectation(terms)[0]
            precisions = mixture.precisions.astype(np.float32)
            local = (shares.T @ precisions.reshape(len(shares), -1)).reshape(len(y), -1, y.shape[1])
            pulled = shares.T @ (precisions @ mixture.means[..., None].astype(np.float32))[..., 0]
            scores = np.einsum("nij,nj->ni", local, y) - pulled
            slope = white.T @ scores / len(y)
            slope = slope - basis @ (basis.T @ slope)
            left, _, right = np.linalg.svd(
                basis - slope @ np.linalg.inv(local.mean(axis=0)), full_matrices=False
            )
            basis = left @ right
            y = white @ basis.astype(np.float32)
            terms = monomials(y)
            mixture = maximisation(terms, shares, self._ridge_on(basis))
        return self._scored(basis, mixture, count)
