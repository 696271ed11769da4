"""The new model from the sums of an iteration."""

from dataclasses import replace

import numpy as np

from . import fourier
from .expectation import Plan, Sums
from .reconstruction import Volume
from .state import Model, Particle, Reference

LOWEST_RESOLUTION_SHELL = 5
SMALLEST_OFFSET_VARIANCE = 2.0


def update_parameters(plan: Plan, model: Model, sums: Sums, particles: list[Particle]) -> Model:
    """Everything but the maps and their spectra."""
    settings, total = plan.settings, sums.optics_weights.sum()
    first_correlation = settings.firstiter_cc and plan.iteration == 1
    classes = [
        replace(reference, weight=directions.sum() / total, direction_weights=directions / total)
        for reference, directions in zip(model.classes, sums.directions, strict=True)
    ]
    if model.rank == 2:
        pairs = zip(classes, sums.class_offsets / total, strict=True)
        classes = [replace(reference, mean_offset=offset) for reference, offset in pairs]
    log_likelihood = sum(p.log_likelihood for p in particles)
    model = replace(
        model,
        classes=classes,
        current_size=plan.padded.size,
        log_likelihood=log_likelihood / total if plan.correlation else log_likelihood,
        average_pmax=sum(p.best_weight for p in particles) / total,
    )
    if settings.norm:
        model = replace(model, norm_average=sum(p.norm for p in particles) / total)
    if not settings.fix_sigma_offset:
        variance = max(sums.squared_offset / (2 * total), SMALLEST_OFFSET_VARIANCE)
        model = replace(model, sigma_offset=float(np.sqrt(variance)))
    if not settings.fix_sigma_noise and not plan.correlation:
        model = replace(model, noise=_noise(model, sums))
    if settings.scale and len(model.scales) > 1 and not first_correlation:
        model = replace(model, scales=_scales(sums, particles))
    return model


def _pixel_counts(model: Model) -> np.ndarray:
    whole = fourier.window(model.box)
    return np.bincount(whole.shell[whole.in_disc])


def _noise(model: Model, sums: Sums) -> np.ndarray:
    noise = sums.residuals / (2 * _pixel_counts(model) * sums.optics_weights[:, None])
    for shell in range(1, noise.shape[1]):
        noise[:, shell] = np.where(noise[:, shell] < 1e-14, noise[:, shell - 1], noise[:, shell])
    return noise


def _scales(sums: Sums, particles: list[Particle]) -> np.ndarray:
    scales = np.where(sums.scale_power > 0, fourier.divide(sums.scale_cross, sums.scale_power), 1)
    median = np.sort(scales)[len(scales) // 2]
    scales = np.clip(scales, median / 5, median * 5)
    return scales / scales[[p.group for p in particles]].mean()


def ssnr_gain(model: Model, sums: Sums) -> np.ndarray | float:
    """With premultiplied images, RELION 5 multiplies the SSNR by the mean of g C^2."""
    if not sums.premultiplied_ctf.any():
        return 1
    return sums.premultiplied_ctf / (_pixel_counts(model) * sums.optics_weights.sum())


def update_class(
    plan: Plan,
    reference: Reference,
    volume: Volume,
    fsc: np.ndarray | None,
    gain: np.ndarray | float,
) -> Reference:
    """The unflattened map. Its prior comes from the FSC, or else from the previous map."""
    grid, fudge = plan.padded, plan.settings.tau2_fudge
    if reference.weight == 0:
        return replace(reference, volume=np.zeros(reference.volume.shape))
    sigma2 = volume.noise_variance()
    if fsc is None:
        inside = grid.inside
        power = np.abs(grid.transform(reference.volume)[inside]) ** 2 / 2
        tau2 = fourier.shell_means(power, grid.shells[inside], grid.box)
        ssnr = fourier.divide(gain * fudge * tau2, sigma2)
    else:
        clamped = np.clip(fsc, 0.001, 0.999)
        ssnr = fudge * clamped / (1 - clamped)
        tau2 = ssnr * sigma2
    return replace(
        reference,
        volume=volume.reconstruct(fudge * tau2),
        ssnr=ssnr,
        tau2=tau2,
        sigma2=sigma2,
        completeness=volume.completeness(fudge * tau2),
    )


def resolution_shell(model: Model, auto_refine: bool) -> int:
    best = LOWEST_RESOLUTION_SHELL
    for reference in model.classes:
        ssnr = reference.ssnr[: model.box // 2]
        shell = int(np.argmax(np.append(ssnr[1:], 0) < 1))
        highest = np.flatnonzero(ssnr > 1).max(initial=0)
        best = max(best, int(highest) if auto_refine and highest > shell + 3 else shell)
    return best
