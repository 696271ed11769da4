"""The starting model, and one step of expectation and maximisation."""

from dataclasses import replace
from math import ceil, pi

import numpy as np

from . import draws, fourier
from .expectation import Plan, expect, particle_diameter, particle_mask
from .geometry import Grid, round_away
from .maximisation import resolution_shell, ssnr_gain, update_class, update_parameters
from .reconstruction import Volume
from .state import Model, Particle, Reference, Settings, State


def initial_noise(
    settings: Settings, model: Model, particles: list[Particle], half: int
) -> np.ndarray:
    """[optics group, shell], for images on the model's grid. The mean image has both halves."""
    images = [p.image for p in particles]
    if settings.zero_mask:
        mask = particle_mask(settings, model, model.box, model.pixel, 2)
        images = [fourier.fade_into_mean(image, mask) for image in images]
    powers = np.array([fourier.mean_power(image) for image in images])
    groups = np.array([p.optics_group if p.half == half else -1 for p in particles])
    noise = np.array([powers[groups == g].mean(axis=0) for g in range(len(model.noise))])
    noise -= fourier.mean_power(np.mean(images, axis=0))
    for spectrum in noise:
        for shell in np.flatnonzero(spectrum < 0):
            spectrum[shell] = spectrum[shell - 1] if shell else spectrum[spectrum > 0][0]
    return noise


def initial_class(
    settings: Settings, model: Model, volume: np.ndarray, particle_count: int
) -> Reference:
    if settings.ini_high:
        volume = fourier.lowpass(volume, model.box * model.pixel / settings.ini_high)
    tau2 = settings.tau2_fudge * fourier.mean_power(volume)
    weight = 1 / len(model.classes)
    ssnr = particle_count * weight * tau2 / model.noise.mean(axis=0)
    if volume.ndim == 3:
        ssnr[1:] /= 2 * np.arange(1, len(ssnr))
    return replace(model.classes[0], volume=volume, weight=weight, tau2=tau2, ssnr=ssnr)


def with_first_resolution(settings: Settings, state: State) -> State:
    """RELION's files of iteration 0 do not hold the resolution that it starts from."""
    model = state.models[0]
    shell = resolution_shell(model, settings.auto_refine)
    if settings.ini_high:
        shell = int(round_away(model.box * model.pixel / settings.ini_high))
    return replace(state, models=[replace(m, resolution_shell=shell) for m in state.models])


def plan_iteration(
    settings: Settings, state: State, grid: Grid, previous_step: float, last: bool
) -> Plan:
    model, iteration = state.models[0], state.iteration + 1
    length = model.box * model.pixel
    increment = state.size_increment
    if state.high_fsc_at_limit and model.average_pmax > 0.1:
        increment = int(round_away(model.box / 8))
    largest = model.box // 2 * 2
    size = largest if last else min(largest, 2 * (model.resolution_shell + increment))

    alignment_size = size
    if settings.strict_highres_exp:
        alignment_size = min(size, 2 * int(round_away(length / settings.strict_highres_exp)))
    coarse_size = alignment_size
    if grid.oversampling and not settings.strict_highres_exp:
        arc = pi * particle_diameter(settings, model) * previous_step / 360
        margin = 1.2 if model.rank == 3 else 1.5
        coarse_size = min(size, settings.coarse_size or size, 2 * ceil(margin * length / arc))

    only_classes = {}
    if settings.K > 1 and not settings.ref.endswith(".star"):
        for p in state.particles:
            if settings.firstiter_cc and iteration == 1:
                only_classes[p.row] = 0
            elif iteration == 1 + settings.firstiter_cc:
                only_classes[p.row] = draws.class_split(settings.random_seed, p.row, settings.K)
    return Plan(
        settings=settings,
        optics=state.optics,
        grid=grid,
        padded=fourier.PaddedGrid(model.box, settings.pad, size, model.rank),
        coarse_size=coarse_size,
        alignment_size=alignment_size,
        iteration=iteration,
        correlation=settings.always_cc or (settings.firstiter_cc and iteration == 1),
        only_classes=only_classes,
    )


def iterate(plan: Plan, state: State, solvent_mask: np.ndarray | None, last: bool) -> State:
    """`last` asks for the iteration that ends an auto-refinement."""
    settings = plan.settings
    particles, models, volumes, all_sums = [], [], [], []
    for half, model in enumerate(state.models):
        visited, sums = expect(plan, model, [p for p in state.particles if p.half == half])
        particles += visited
        all_sums.append(sums)
        models.append(update_parameters(plan, model, sums, visited))
        pairs = zip(sums.data, sums.weights, strict=True)
        volumes.append([Volume(plan.padded, *pair).completed(settings.sym) for pair in pairs])
    state = replace(
        state, iteration=plan.iteration, particles=sorted(particles, key=lambda p: p.row)
    )

    fsc = None
    if len(models) == 2:
        if last:
            unfiltered = tuple(volume.reconstruct(None) for (volume,) in volumes)
            state = replace(state, unfiltered_halves=unfiltered)
        first, second = _join_low_resolution(settings, models[0], volumes[0][0], volumes[1][0])
        volumes, fsc = [[first], [second]], first.correlation(second)
        state = _widen_margin(state, fsc, plan.padded.size)
        models = [replace(m, classes=[replace(m.classes[0], fsc=fsc)]) for m in models]
        if last:
            clamped = np.maximum(fsc, 0.001)
            fsc = np.sqrt(2 * clamped / (1 + clamped))
            both = all_sums[0].plus(all_sums[1])
            models = [update_parameters(plan, models[0], both, particles)]
            volumes = [[first.plus(second)]]

    for half, model in enumerate(models):
        gain = ssnr_gain(model, all_sums[half])
        pairs = zip(model.classes, volumes[half], strict=True)
        model = replace(model, classes=[update_class(plan, *pair, fsc, gain) for pair in pairs])
        model = replace(model, resolution_shell=resolution_shell(model, settings.auto_refine))
        if settings.firstiter_cc and plan.iteration == 1:
            model = _after_first_correlation(settings, model)
        if settings.flatten_solvent and not last:
            model = flattened(settings, model, solvent_mask)
        models[half] = model
    return replace(state, models=models)


def _join_low_resolution(
    settings: Settings, model: Model, first: Volume, second: Volume
) -> tuple[Volume, Volume]:
    if not settings.low_resol_join_halves:
        return first, second
    asked = ceil(model.box * model.pixel / settings.low_resol_join_halves)
    shell = min(asked, model.resolution_shell)
    return first.joined(second, shell), second.joined(first, shell)


def _widen_margin(state: State, fsc: np.ndarray, size: int) -> State:
    gap = np.argmax(fsc < 0.143) - np.argmax(fsc < 0.5)
    return replace(
        state,
        size_increment=max(state.size_increment, int(gap) + 5),
        high_fsc_at_limit=state.high_fsc_at_limit or fsc[size // 2 - 1] > 0.2,
    )


def _after_first_correlation(settings: Settings, model: Model) -> Model:
    classes = model.classes
    if settings.K > 1 and not settings.ref.endswith(".star"):
        classes = [replace(classes[0], weight=1 / settings.K)] * settings.K
    if not settings.ini_high:
        return replace(model, classes=classes)
    shell = model.box * model.pixel / settings.ini_high
    gain = fourier.soft_step(np.arange(model.box // 2 + 1), shell - 1, 2) ** 2
    classes = [
        replace(c, volume=fourier.lowpass(c.volume, shell), tau2=c.tau2 * gain, ssnr=c.ssnr * gain)
        for c in classes
    ]
    return replace(model, classes=classes, resolution_shell=int(round_away(shell)))


def flattened(settings: Settings, model: Model, mask: np.ndarray | None) -> Model:
    if mask is None:
        mask = particle_mask(settings, model, model.box, model.pixel, model.rank)
    return replace(model, classes=[replace(c, volume=c.volume * mask) for c in model.classes])
