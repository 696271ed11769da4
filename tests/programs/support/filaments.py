"""Segments of seeded helical filaments."""

from dataclasses import dataclass

import numpy as np

from reference.geometry import point_group

from .specimen import Specimen

SEGMENTS = 10  # in each filament


@dataclass(frozen=True)
class Filaments(Specimen):
    """Each segment lies one rise further along its filament than the last. The priors are those of
    an extraction: a tilt of 90 degrees, and a psi that is right but for the polarity."""

    count: int = 30
    optics: tuple[str, ...] = ("magnified",)
    twist_deg: float = 50
    rise: float = 13
    radius: float = 17
    width: float = 4.5  # of a blob
    flip_ratio: float = 0.5

    @property
    def diameter(self) -> float:
        return 0.89 * self.box * self.pixel

    def _blobs(self, random: np.random.Generator) -> list[np.ndarray]:
        """A subunit is a blob and a smaller one, whose place depends on the class."""
        reach = round(self.box * self.pixel / (2 * self.rise))
        turns = np.repeat(np.arange(-reach, reach + 1), 2)
        smaller = np.arange(len(turns)) % 2
        classes = []
        for c in range(self.classes):
            azimuth = np.radians(self.twist_deg * (turns + 0.75 * smaller))
            radius = self.radius - 1.5 * self.width * c * smaller
            z = self.rise * (turns + smaller / 3)
            centres = np.c_[radius * np.cos(azimuth), radius * np.sin(azimuth), z]
            widths = self.width * 0.5 ** (smaller / 3)
            inside = np.abs(z) <= self.box * self.pixel / 2
            copies = [np.c_[centres @ g, widths][inside] for g in point_group(self.symmetry)]
            classes.append(np.vstack(copies))
        return classes

    def _truth(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        filament, segment = np.divmod(np.arange(self.count), SEGMENTS)
        psi = random.uniform(-180, 180, self.count)[filament] + random.normal(0, 1, self.count)
        across = random.normal(0, self.pixel * 2 / 3, self.count)
        return {
            "AngleRot": _wrapped(
                random.uniform(-180, 180, self.count)[filament] + self.twist_deg * segment
            ),
            "AngleTilt": random.normal(90, 3, self.count)[filament],
            "AnglePsi": _wrapped(psi),
            "OriginXAngst": across * np.sin(np.radians(psi)),
            "OriginYAngst": across * np.cos(np.radians(psi)),
            "ClassNumber": np.arange(self.count) % self.classes + 1,
        }

    def _guesses(
        self, random: np.random.Generator, truth: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        filament, segment = np.divmod(np.arange(self.count), SEGMENTS)
        reversed_ = (filament % 2 == 1) & (not self.posed)
        columns = {
            "HelicalTubeID": filament % -(-self.count // SEGMENTS // self.micrographs) + 1,
            "HelicalTrackLengthAngst": float(self.rise) * segment,
            "RandomSubset": filament % 2 + 1,
            "AngleTiltPrior": np.full(self.count, 90.0),
            "AnglePsiPrior": _wrapped(truth["AnglePsi"][filament * SEGMENTS] + 180 * reversed_),
            "AnglePsiFlipRatio": np.full(self.count, self.flip_ratio),
        }
        return columns | super()._guesses(random, truth)


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180
