"""Transforms, shells, masks and the padded grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from .geometry import round_away


def soft_step(radius: np.ndarray, start: float, width: float) -> np.ndarray:
    return 0.5 + 0.5 * np.cos(np.pi * np.clip((radius - start) / width, 0, 1))


@cache
def radii(box: int, dimensions: int) -> np.ndarray:
    """Each pixel's distance from the centre, which has index box // 2."""
    return np.sqrt(((np.indices((box,) * dimensions) - box // 2) ** 2).sum(axis=0))


def fade_into_mean(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return mask * values + (1 - mask) * np.average(values, weights=1 - mask)


def fade_corners(values: np.ndarray) -> np.ndarray:
    return fade_into_mean(values, soft_step(radii(len(values), values.ndim), len(values) / 2, 3))


def transform(image: np.ndarray) -> np.ndarray:
    """[ky, kx], to be indexed by signed frequencies."""
    return np.fft.fft2(np.fft.ifftshift(image)) / image.size


def shell_sums(values: np.ndarray, shells: np.ndarray, box: int) -> np.ndarray:
    return np.bincount(shells.ravel(), values.ravel(), box // 2 + 1)[: box // 2 + 1]


def shell_means(values: np.ndarray, shells: np.ndarray, box: int) -> np.ndarray:
    counts = shell_sums(np.ones(values.shape), shells, box)
    return shell_sums(values, shells, box) / np.maximum(counts, 1)


def half_spectrum(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The transform over the whole half space x >= 0, and each sample's |k|."""
    box = len(values)
    radius = np.fft.ifftshift(radii(box, values.ndim))[..., : box // 2 + 1]
    return np.fft.rfftn(np.fft.ifftshift(values)) / box**2, radius


def mean_power(values: np.ndarray) -> np.ndarray:
    """Half the mean squared amplitude of an image or map, by shell."""
    spectrum, radius = half_spectrum(values)
    return shell_means(np.abs(spectrum) ** 2 / 2, round_away(radius), len(values))


def lowpass(volume: np.ndarray, shell: float) -> np.ndarray:
    spectrum, radius = half_spectrum(volume)
    filtered = spectrum * soft_step(radius, shell - 1, 2) * len(volume) ** 2
    return np.fft.fftshift(np.fft.irfftn(filtered, volume.shape, range(volume.ndim)))


def shell_correlation(
    first: np.ndarray, second: np.ndarray, shells: np.ndarray, box: int
) -> np.ndarray:
    cross = shell_sums((first * second.conj()).real, shells, box)
    powers = [shell_sums(np.abs(values) ** 2, shells, box) for values in (first, second)]
    return divide(cross, np.sqrt(powers[0] * powers[1]))


def divide(numerator: np.ndarray, denominator: np.ndarray | float) -> np.ndarray:
    """Zero where the denominator is."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


@dataclass(frozen=True)
class Window:
    """The rectangle 0 <= kx <= n/2, -n/2 < ky <= n/2 of a transform, as a list of pixels."""

    size: int
    k: np.ndarray  # [pixel, xy]
    radius: np.ndarray
    shell: np.ndarray
    in_disc: np.ndarray  # in S(n), which has each Friedel pair up to shell n/2 once

    def take(self, spectrum: np.ndarray) -> np.ndarray:
        return spectrum[self.k[:, 1], self.k[:, 0]]


@cache
def window(size: int) -> Window:
    rows = range(-((size - 1) // 2), size // 2 + 1)
    k = np.array([(kx, ky) for ky in rows for kx in range(size // 2 + 1)])
    radius = np.hypot(*k.T)
    shell = round_away(radius)
    return Window(size, k, radius, shell, (shell <= size // 2) & ((k[:, 0] > 0) | (k[:, 1] >= 0)))


@dataclass(frozen=True)
class PaddedGrid:
    """The half space x >= 0 of a padded transform, [z, y, x], with a margin around radius pR.

    That of an image has three sections, of which only the middle one counts."""

    box: int
    padding: int
    size: int
    rank: int = 3

    @property
    def radius(self) -> int:
        return self.padding * (self.size // 2)

    @property
    def shape(self) -> tuple[int, int, int]:
        side = 2 * self.radius + 3
        return side if self.rank == 3 else 3, side, self.radius + 2

    @property
    def points(self) -> np.ndarray:
        """[z, y, x, xyz]"""
        return _points(self.shape)[0]

    @property
    def radii(self) -> np.ndarray:
        points, radii = _points(self.shape)
        return radii + 2 * self.radius * (self.rank == 2) * np.abs(points[..., 2])

    @property
    def shells(self) -> np.ndarray:
        return round_away(self.radii / self.padding)

    @property
    def inside(self) -> np.ndarray:
        """Up to radius pR. At full size the Nyquist frequency counts as positive."""
        signed = (2 * self.points > -self.padding * self.box).all(axis=-1)
        return signed & (self.radii <= self.radius)

    @property
    def taper(self) -> np.ndarray:
        """What trilinear interpolation does to a map."""
        return np.sinc(radii(self.box, self.rank) / (self.padding * self.box)) ** 2

    def transform(self, volume: np.ndarray) -> np.ndarray:
        side = self.padding * self.box
        padded = np.zeros((side,) * self.rank)
        padded[self._box_in_padding()] = volume / self.taper
        index = np.moveaxis(self.points % side, -1, 0)[: self.rank][::-1]
        spectrum = np.fft.fftn(padded)[tuple(index)] / self.box**2
        return np.where(self.inside, spectrum, 0)

    def series(self, spectrum: np.ndarray) -> np.ndarray:
        """The central box of the Fourier series, on the grey scale of transform()."""
        side = self.padding * self.box
        half = np.zeros((side,) * (self.rank - 1) + (side // 2 + 1,), dtype=complex)
        half[tuple(self.points[self.inside].T[: self.rank][::-1])] = spectrum[self.inside]
        padded = np.fft.irfftn(half, (side,) * self.rank, range(self.rank))
        return padded[self._box_in_padding()] * self.box**2

    def read(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Trilinear interpolation at [..., xyz]. A point with x < 0 reads its Friedel mate."""
        result = sum(weight * values.ravel()[index] for index, weight in self._corners(points))
        return np.where(points[..., 0] < 0, np.conj(result), result)

    def spread(self, values: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The adjoint of read()."""
        values = np.where(points[..., 0] < 0, values.conj(), values).ravel()
        result = np.zeros(np.prod(self.shape), dtype=values.dtype)
        for index, weight in self._corners(points.reshape(-1, 3)):
            result += np.bincount(index, weight * values.real, result.size)
            if np.iscomplexobj(values):
                result += 1j * np.bincount(index, weight * values.imag, result.size)
        return result.reshape(self.shape)

    def _corners(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        points = np.moveaxis(np.where(points[..., :1] < 0, -points, points), -1, 0).copy()
        lower = np.floor(points).astype(int)
        shares = (1 - (points - lower), points - lower)
        sections, rows, columns = self.shape
        first = ((lower[2] + sections // 2) * rows + lower[1] + rows // 2) * columns + lower[0]
        for z, y, x in product((0, 1), repeat=3):
            yield first + (z * rows + y) * columns + x, shares[x][0] * shares[y][1] * shares[z][2]

    def _box_in_padding(self) -> tuple[np.ndarray, ...]:
        line = np.arange(self.box) - self.box // 2
        return np.ix_(*[line] * self.rank)


@cache
def _points(shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    z, y, x = np.indices(shape)
    points = np.stack([x, y - shape[1] // 2, z - shape[0] // 2], axis=-1)
    return points, np.sqrt((points**2).sum(axis=-1))
