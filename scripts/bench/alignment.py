"""Comparing what was found without a reference, in a frame of its own, with the true maps."""

import numpy as np

from .formats import Array, Table
from .geometry import ANGLES, euler_matrices, turn
from .simulate import PAD, corners, padded_spectrum, to_host, xp

WORKING_BOX = 64  # larger images are reduced to this


def reduced(values: Array) -> Array:
    """An image or a map in at most WORKING_BOX pixels."""
    first = (len(values) - WORKING_BOX) // 2
    if first <= 0:
        return values
    spectrum = np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(values)))
    kept = spectrum[(slice(first, first + WORKING_BOX),) * values.ndim]
    return np.asarray(np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(kept)).real))


class Transform:
    """That of a map, at any frequencies below the Nyquist frequency."""

    def __init__(self, volume: Array) -> None:
        self.spectrum = padded_spectrum(xp.asarray(volume))

    def at(self, k: Array) -> Array:
        """k is [..., xyz], in cycles per box."""
        mirrored = k[..., 0] < 0
        position = np.moveaxis(PAD * np.where(mirrored[..., None], -k, k), -1, 0)
        values = to_host(sum(self.spectrum[i] * w for i, w in corners(list(xp.asarray(position)))))
        return np.where(mirrored, values.conj(), values)


def frequencies(box: int, dimensions: int) -> Array:
    """Those of rfftn, as [..., xyz]."""
    axes = [np.fft.fftfreq(box, 1 / box)] * (dimensions - 1) + [np.arange(box // 2 + 1.0)]
    return np.stack(np.meshgrid(*axes, indexing="ij")[::-1], axis=-1)


def best_correlation(average: Array, transform: Transform, views: Array, radius: float) -> float:
    """With the projection, among these orientations and at any shift, that fits best in a disc."""
    box, k = len(average), frequencies(len(average), 2)
    inside = np.linalg.norm(k, axis=-1) < box // 2 - 1
    planes = np.zeros((len(views), *inside.shape), complex)
    planes[:, inside] = transform.at(k[inside] @ views[:, :2])
    line = np.arange(box) - box // 2
    disc = np.hypot(line[:, None], line) < radius
    target = disc * (average - average[disc].mean())
    overlaps = np.fft.irfft2(np.fft.rfft2(target) * planes.conj())
    best = -1.0
    for plane, overlap in zip(planes, overlaps):
        place = np.unravel_index(overlap.argmax(), overlap.shape)
        projection = np.roll(np.fft.irfft2(plane), place, (0, 1))
        best = max(best, float(np.corrcoef(projection[disc], average[disc])[0, 1]))
    return best


def average_correlation(
    averages: Array, found: Table, truth: Table, maps: list[Array], radius_px: float
) -> float:
    """The mean over the particles of their class's correlation with a projection of the truth.

    The projections tried are the true views of up to 60 members, turned as the job turned them."""
    transforms = [Transform(reduced(volume)) for volume in maps]
    radius_px *= min(1, WORKING_BOX / averages.shape[-1])
    classes, states = (t["rlnClassNumber"].astype(int) - 1 for t in (found, truth))
    psi = truth["rlnAnglePsi"].astype(float) - found["rlnAnglePsi"].astype(float)
    views = euler_matrices(truth | {"rlnAnglePsi": psi})
    scores = np.zeros(len(averages))
    for c in np.unique(classes):
        members = np.flatnonzero(classes == c)[:60]
        scores[c] = max(
            best_correlation(
                reduced(averages[c]), transforms[s], views[members[states[members] == s]], radius_px
            )
            for s in np.unique(states[members])
        )
    return float(scores[classes].mean())


def centre_of(volume: Array) -> Array:
    """Of the densest tenth, as x, y, z from the middle of the box."""
    dense = np.argwhere(volume > np.quantile(volume, 0.9))
    return np.asarray(np.average(dense, 0, volume[tuple(dense.T)])[::-1] - len(volume) // 2)


class Fit:
    """How well a map, turned and shifted, matches the truth up to a shell."""

    def __init__(self, transform: Transform, truth: Array, shell: float) -> None:
        k = frequencies(len(truth), 3)
        radius = np.linalg.norm(k, axis=-1)
        inside = (radius > 1) & (radius <= shell)
        self.transform, self.box, self.k = transform, len(truth), k[inside]
        self.weights = radius[inside]  # or the first shells would decide alone
        self.target = self.weights * np.fft.rfftn(np.fft.ifftshift(truth))[inside]

    def score(self, rotations: Array, shifts: Array) -> Array:
        """The moved map has at r what the map has at rotation @ (r - shift)."""
        values = self.weights * self.transform.at(self.k @ rotations.swapaxes(-1, -2))
        values = values * np.exp(-2j * np.pi * shifts @ self.k.T / self.box)
        return np.asarray((values @ self.target.conj()).real / np.linalg.norm(values, axis=-1))

    def climb(self, rotation: Array, shift: Array, degrees: float) -> tuple[float, Array, Array]:
        """Steps along one of the six coordinates at a time, and halves the step at a summit."""
        moves = [(axis, sign) for axis in range(3) for sign in (-1, 1)]
        while True:
            turns = [rotation @ turn(axis, sign * degrees) for axis, sign in moves]
            steps = [shift + sign * degrees / 6 * np.eye(3)[axis] for axis, sign in moves]
            rotations = np.array([rotation] * 7 + turns)
            shifts = np.array([shift] + steps + [shift] * 6)
            scores = self.score(rotations, shifts)
            best = int(scores.argmax())
            rotation, shift = rotations[best], shifts[best]
            degrees /= 2 if best == 0 else 1
            if degrees < 0.1:
                return float(scores[best]), rotation, shift


def aligned(volume: Array, truth: Array) -> Array:
    """The map in the frame of the truth, mirrored if that fits better."""
    box, transform = len(truth), Transform(volume)
    rng = np.random.default_rng(0)
    angles = np.degrees([rng.uniform(-np.pi, np.pi, 3000), np.arccos(rng.uniform(-1, 1, 3000))])
    proper = euler_matrices(dict(zip(ANGLES, [*angles, rng.uniform(0, 360, 3000)])))
    rotations = np.concatenate([proper, -proper])
    shifts = centre_of(truth) - centre_of(volume) @ rotations
    starts = np.argsort(-Fit(transform, truth, 5).score(rotations, shifts))[:12]
    medium = Fit(transform, truth, 8)
    climbs = [medium.climb(rotations[i], shifts[i], 8) for i in starts]
    _, rotation, shift = max(climbs, key=lambda climb: climb[0])
    _, rotation, shift = Fit(transform, truth, min(16, box // 2 - 2)).climb(rotation, shift, 1)

    k = frequencies(box, 3)
    inside = np.linalg.norm(k, axis=-1) < box // 2 - 0.5
    spectrum = np.zeros(inside.shape, complex)
    spectrum[inside] = transform.at(k[inside] @ rotation.T)
    spectrum *= np.exp(-2j * np.pi * k @ shift / box)
    return np.asarray(np.fft.fftshift(np.fft.irfftn(spectrum, truth.shape, (0, 1, 2))))
