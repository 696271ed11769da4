"""From back-projected sums to shell correlations and maps."""

from dataclasses import dataclass, replace

import numpy as np

from . import fourier
from .fourier import PaddedGrid
from .geometry import point_group, round_away

FIRST_REGULARISED_SHELL = 5


@dataclass(frozen=True)
class Volume:
    """The sums B and W of one class."""

    grid: PaddedGrid
    data: np.ndarray
    weights: np.ndarray

    def completed(self, symmetry: str) -> "Volume":
        """With Friedel mates and symmetry copies added."""
        data, weights = (self._completed(values, symmetry) for values in (self.data, self.weights))
        return replace(self, data=data, weights=weights)

    def _completed(self, values: np.ndarray, symmetry: str) -> np.ndarray:
        origin = self.grid.shape[0] // 2, self.grid.radius + 1, 0
        folded = values.copy()
        folded[..., 0] += values[::-1, ::-1, 0].conj()
        folded[origin] = values[origin]
        inside = self.grid.radii <= self.grid.radius
        result = folded.copy()
        for operator in point_group(symmetry)[1:]:
            result[inside] += self.grid.read(folded, self.grid.points[inside] @ operator)
        return result

    def plus(self, other: "Volume") -> "Volume":
        return replace(self, data=self.data + other.data, weights=self.weights + other.weights)

    def joined(self, other: "Volume", shell: int) -> "Volume":
        """With the mean of both up to this shell."""
        low = self.grid.radii <= self.grid.padding * shell
        return replace(
            self,
            data=np.where(low, (self.data + other.data) / 2, self.data),
            weights=np.where(low, (self.weights + other.weights) / 2, self.weights),
        )

    def correlation(self, other: "Volume") -> np.ndarray:
        """The FSC of B / W, each summed into the nearest unpadded voxel."""
        coarse = PaddedGrid(self.grid.box, 1, self.grid.size)
        x, y, z = np.moveaxis(round_away(self.grid.points / self.grid.padding), -1, 0)
        index = np.ravel_multi_index(
            (z + coarse.radius + 1, y + coarse.radius + 1, x), coarse.shape
        )

        def gathered(values: np.ndarray) -> np.ndarray:
            return np.bincount(index.ravel(), values.ravel(), np.prod(coarse.shape))

        inside = coarse.radii.ravel() <= coarse.radius
        first, second = (
            fourier.divide(gathered(v.data.real) + 1j * gathered(v.data.imag), gathered(v.weights))
            for v in (self, other)
        )
        shells = coarse.shells.ravel()[inside]
        fsc = fourier.shell_correlation(first[inside], second[inside], shells, coarse.box)
        fsc[0] = 1
        return fsc

    def inner_means(self, values: np.ndarray) -> np.ndarray:
        inside = self.grid.radii < self.grid.radius
        return fourier.shell_means(values[inside], self.grid.shells[inside], self.grid.box)

    def noise_variance(self) -> np.ndarray:
        weights = self.inner_means(self.weights)
        return fourier.divide(np.ones(len(weights)), self.grid.padding**self.grid.rank * weights)

    def signal(self, tau2: np.ndarray) -> np.ndarray:
        cell = self.grid.padding**self.grid.rank
        return cell * tau2[np.minimum(self.grid.shells, len(tau2) - 1)]

    def completeness(self, tau2: np.ndarray) -> np.ndarray:
        return self.inner_means((self.signal(tau2) * self.weights >= 1).astype(float))

    def reconstruct(self, tau2: np.ndarray | None) -> np.ndarray:
        """tau2 includes the factor T; None makes an unregularised map."""
        grid, weights = self.grid, self.weights
        inside = grid.radii < grid.radius
        if tau2 is not None:
            signal = self.signal(tau2)
            with np.errstate(divide="ignore"):
                added = np.where(signal > 0, 1 / signal, 1000 / weights)
            weights = weights + np.where(
                inside & (grid.shells >= FIRST_REGULARISED_SHELL), added, 0
            )

        bands = np.minimum(grid.radii // grid.padding, grid.size // 2 - 1).astype(int)
        floor = fourier.shell_means(weights[inside], bands[inside], grid.box) / 1000
        volume = grid.series(fourier.divide(self.data, np.maximum(weights, floor[bands])))
        return fourier.fade_corners(volume) / grid.taper
