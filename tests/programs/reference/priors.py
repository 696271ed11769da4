"""The prior of a coarse sample, on the unperturbed grid: orientation term times offset term."""

import numpy as np

from .geometry import Grid, angle_between, angle_difference, euler_matrix, point_group
from .state import Model, Particle, Settings


def angular_sigmas(settings: Settings, grid: Grid) -> list[float]:
    """Rot, tilt and psi; all zero in a global search."""
    if settings.auto_refine and grid.order >= settings.auto_local_healpix_order:
        return [2 * grid.step / 2**grid.oversampling] * 3
    if settings.sigma_ang:
        return [settings.sigma_ang] * 3
    return [settings.sigma_rot, settings.sigma_tilt, settings.sigma_psi]


def orientation_prior(
    particle: Particle, model: Model, settings: Settings, grid: Grid
) -> np.ndarray:
    """[class, orientation]"""
    sigmas = angular_sigmas(settings, grid)
    if not any(sigmas):
        learned = np.array([reference.direction_weights for reference in model.classes])
        if learned.shape[1] != len(grid.pixels):  # the order has changed
            learned = np.ones((len(model.classes), len(grid.pixels)))
        return np.repeat(learned, grid.psi_count, axis=1)

    rot, tilt, psi = particle.angles if all(sigmas) else particle.prior_angles
    views = euler_matrix(*grid.directions, 0)[:, 2] @ point_group(settings.sym)
    if sigmas[0] and sigmas[1]:
        distances = angle_between(views, euler_matrix(rot, tilt, 0)[2])
    elif sigmas[0]:
        # RELION measures from the plane through the z axis, so rot + 180 degrees is as likely.
        distances = np.degrees(np.arcsin(np.abs(views @ euler_matrix(rot, 0, 0)[1])))
    else:
        distances = angle_difference(np.degrees(np.arccos(views[..., 2])), tilt)
    prior = np.outer(
        _truncated_gaussian(distances.min(axis=0), max(sigmas[:2])),
        _truncated_gaussian(angle_difference(grid.psi, psi), sigmas[2]),
    )
    return np.outer([reference.weight > 0 for reference in model.classes], prior)


def _truncated_gaussian(distances: np.ndarray, sigma: float) -> np.ndarray:
    if not sigma:
        return np.full(len(distances), 1 / len(distances))
    weights = np.exp(-((distances / sigma) ** 2) / 2) * (distances < 3 * sigma)
    if not weights.any():
        weights[distances.argmin()] = 1
    return weights / weights.sum()


def prior_origins(particle: Particle, pixel: float, model: Model) -> np.ndarray:
    """[class, xy] in angstrom. As in RELION, a 2D class's mean offset is taken for pixels."""
    if model.rank == 2:
        return pixel * np.array([reference.mean_offset for reference in model.classes])
    return np.tile(particle.prior_origin, (len(model.classes), 1))


def log_offset_prior(
    particle: Particle, shift_px: np.ndarray, pixel: float, model: Model, grid: Grid
) -> np.ndarray:
    """[class, offset], scaled to a mean of 1. As in RELION, offsets in angstrom are added to
    lengths in pixels."""
    mixed = shift_px + grid.offsets - prior_origins(particle, pixel, model)[:, None] / pixel
    exponent = -(pixel**2) * (mixed**2).sum(axis=2) / (2 * model.sigma_offset**2)
    exponent -= exponent.max()
    return exponent - np.log(np.exp(exponent).mean())
