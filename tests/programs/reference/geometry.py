"""Euler angles, point groups and the search grid. Angles are in degrees."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

Z_AXIS = (0.0, 0.0, 1.0)
IN_PLANE = -1
GOLDEN = (1 + 5**0.5) / 2
POLYHEDRAL_GENERATORS = {
    "t": [(3, Z_AXIS), (2, (0.0, 2**0.5, 1.0))],
    "o": [(4, Z_AXIS), (3, (1.0, 1.0, 1.0))],
    "i": [(2, Z_AXIS), (5, (1.0, 0.0, GOLDEN)), (3, (0.0, 1.0, GOLDEN**2))],
}


def round_away(values: ArrayLike) -> np.ndarray:
    """Rounds halves away from zero."""
    return (np.sign(values) * np.floor(np.abs(values) + 0.5)).astype(int)


def _turn(angle: np.ndarray, first: int, second: int) -> np.ndarray:
    matrix = np.zeros((*angle.shape, 3, 3)) + np.eye(3)
    matrix[..., first, first] = matrix[..., second, second] = np.cos(np.radians(angle))
    matrix[..., first, second] = np.sin(np.radians(angle))
    matrix[..., second, first] = -matrix[..., first, second]
    return matrix


def euler_matrix(rot: ArrayLike, tilt: ArrayLike, psi: ArrayLike) -> np.ndarray:
    """Rz(psi) Ry(tilt) Rz(rot), which takes map coordinates to image coordinates."""
    rot, tilt, psi = (np.asarray(angle, dtype=float) for angle in (rot, tilt, psi))
    return _turn(psi, 0, 1) @ _turn(tilt, 2, 0) @ _turn(rot, 0, 1)


def euler_angles(matrix: np.ndarray) -> np.ndarray:
    """The inverse of euler_matrix, away from the south pole."""
    if matrix[2, 2] == 1:
        return np.degrees([0, 0, np.arctan2(matrix[0, 1], matrix[0, 0])])
    rot = np.arctan2(matrix[2, 1], matrix[2, 0])
    psi = np.arctan2(matrix[1, 2], -matrix[0, 2])
    return np.degrees([rot, np.arccos(matrix[2, 2]), psi])


def angle_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.degrees(2 * np.arcsin(np.minimum(1, np.linalg.norm(first - second, axis=-1) / 2)))


def angle_difference(first: np.ndarray, second: float) -> np.ndarray:
    return np.abs((first - second + 180) % 360 - 180)


def orientation_distance(first: np.ndarray, second: np.ndarray, symmetry: str) -> np.ndarray:
    """The mean angle between the rows of two sets of Euler angles, at the best symmetry mate."""
    mates = euler_matrix(*first.T)[:, None] @ point_group(symmetry)
    return angle_between(mates, euler_matrix(*second.T)[:, None]).mean(axis=2).min(axis=1)


@cache
def point_group(name: str) -> np.ndarray:
    """All rotations of Cn, Dn, T, O or I, the identity first."""
    name = name.lower()
    generators = POLYHEDRAL_GENERATORS.get(name) or [(int(name[1:]), Z_AXIS)]
    if name[0] == "d":
        generators = [*generators, (2, (1.0, 0.0, 0.0))]
    group = [np.eye(3)]
    for member in group:
        for fold, axis in generators:
            cross = np.cross(np.eye(3), np.array(axis) / np.linalg.norm(axis))
            angle = 2 * np.pi / fold
            turn = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
            if np.abs(np.array(group) - member @ turn).max(axis=(1, 2)).min() > 1e-6:
                group.append(member @ turn)
    # Exact zeros keep rounding noise out of voxels that no particle reaches.
    return np.array(group).round(12)


def healpix_angles(order: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rot and tilt of nested pixels, by the inverse HEALPix projection (Gorski et al. 2005)."""
    face = pixels >> 2 * order
    east, west = (
        (sum(((pixels >> 2 * bit + axis) & 1) << bit for bit in range(order)) + 0.5) / 2**order
        for axis in (0, 1)
    )
    height = east + west - face // 4  # -2 at the south pole, 2 at the north pole
    squeeze = np.minimum(1, 2 - np.abs(height))
    z = np.where(squeeze < 1, np.sign(height) * (1 - squeeze**2 / 3), 2 * height / 3)
    rot = 45 * (2 * (face % 4) + (face // 4 != 1) + (east - west) / squeeze)
    return 180 - (180 - rot) % 360, np.degrees(np.arccos(z))


def nearest_pixels(order: int, rot: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    centres = euler_matrix(*healpix_angles(order, np.arange(12 * 4**order)), 0)[:, 2]
    return np.array([np.argmax(centres @ view) for view in euler_matrix(rot, tilt, 0)[:, 2]])


@dataclass(frozen=True)
class Grid:
    """The samples of one iteration. Orientation i has direction i // psi_count."""

    order: int  # IN_PLANE for a 2D classification, which has one direction
    pixels: np.ndarray  # of the directions in the asymmetric unit
    psi_count: int
    offset_range: float  # angstrom
    offset_step: float
    oversampling: int
    perturbation: float  # in coarse steps

    @property
    def step(self) -> float:
        return 360 / self.psi_count if self.order == IN_PLANE else 60 / 2**self.order

    def children(self, level: int) -> int:
        return (2 if self.order == IN_PLANE else 8) ** level

    @cached_property
    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        if self.order == IN_PLANE:
            return np.zeros(1), np.zeros(1)
        return healpix_angles(self.order, self.pixels)

    @cached_property
    def psi(self) -> np.ndarray:
        return np.arange(self.psi_count) * 360 / self.psi_count

    @cached_property
    def offsets(self) -> np.ndarray:
        """Coarse and unperturbed, in angstrom."""
        reach = int(self.offset_range / self.offset_step) + 1
        square = _square(np.arange(-reach, reach + 1)) * self.offset_step
        return square[(square**2).sum(axis=1) < self.offset_range**2 + 0.001]

    def shifts(self, level: int) -> np.ndarray:
        """[coarse offset, child, xy] in angstrom, perturbed."""
        return (
            self.offsets[:, None] + (_square(_split(level)) + self.perturbation) * self.offset_step
        )

    def matrices(self, orientations: np.ndarray, level: int) -> np.ndarray:
        """[orientation, child, 3, 3], perturbed."""
        direction, psi_index = np.divmod(orientations, self.psi_count)
        psi = (psi_index[:, None] + _split(level)) * 360 / self.psi_count
        if self.order == IN_PLANE:
            return euler_matrix(0, 0, psi + self.perturbation * self.step)
        children = self.pixels[direction, None] * 4**level + np.arange(4**level)
        rot, tilt = healpix_angles(self.order + level, children)
        plain = euler_matrix(rot[:, :, None], tilt[:, :, None], psi[:, None, :])
        turn = self.perturbation * self.step
        return plain.reshape(len(orientations), -1, 3, 3) @ euler_matrix(turn, turn, turn)


def _split(level: int) -> np.ndarray:
    return (np.arange(2**level) + 0.5) / 2**level - 0.5


def _square(line: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
