"""One step of gradient optimisation, on a batch of the first particles."""

from dataclasses import dataclass, replace

import numpy as np

from . import fourier
from .expectation import Plan, expect
from .fourier import PaddedGrid
from .iteration import flattened
from .maximisation import resolution_shell, update_class, update_parameters
from .reconstruction import Volume
from .state import Model, State


@dataclass(frozen=True)
class Moments:
    """Of one class, on the padded grid."""

    first: np.ndarray  # [half, z, y, x]
    second: np.ndarray


@dataclass(frozen=True)
class Step:
    batch_size: int
    length: float
    fudge: float
    memory: float


def descend(
    grid: PaddedGrid, volume: np.ndarray, halves: list[Volume], old: Moments, step: Step
) -> tuple[np.ndarray, Moments]:
    inner = grid.radii < grid.radius
    gradients = np.array([half.data / np.maximum(1, half.weights) for half in halves])
    first = 0.9 * old.first + 0.1 * gradients if old.first.any() else gradients
    spread = np.abs(gradients[0] - gradients[1]) ** 2 / (np.abs(gradients.mean(0)) ** 2 + 1e-12)
    new = Moments(
        np.where(inner, first, old.first),
        np.where(inner, 0.999 * old.second + 0.001 * spread, old.second),
    )

    spectrum = grid.transform(volume * grid.taper)
    signal, noise = (halves[0].inner_means(np.abs(v)) for v in (spectrum, first[0] - first[1]))
    ratio = fourier.divide(2 * step.fudge * signal, noise)
    trust = (ratio / (1 + ratio))[np.minimum(grid.shells, len(ratio) - 1)]
    direction = new.first.mean(0) / (np.sqrt(new.second) + 1e-12)
    spectrum += inner * step.length * (trust * direction - (1 - trust) * spectrum)
    return fourier.fade_corners(grid.series(spectrum)), new


def _blended(old: Model, new: Model, memory: float) -> Model:
    def blend(before: object, after: object, names: str) -> dict:
        return {
            name: memory * getattr(before, name) + (1 - memory) * getattr(after, name)
            for name in names.split()
        }

    pairs = zip(old.classes, new.classes, strict=True)
    return replace(
        new,
        classes=[
            replace(b, **blend(a, b, "weight direction_weights mean_offset")) for a, b in pairs
        ],
        sigma_offset=np.sqrt(memory * old.sigma_offset**2 + (1 - memory) * new.sigma_offset**2),
        **blend(old, new, "noise scales norm_average"),
    )


def iterate(
    plan: Plan, state: State, moments: list[Moments], step: Step
) -> tuple[State, list[Moments]]:
    """Needs one group of particles, and some weight in every class."""
    settings, (old,) = plan.settings, state.models
    settings = type(settings)(**vars(settings) | {"tau2_fudge": step.fudge})
    plan = replace(plan, settings=settings, inserts_residuals=True)
    batch = state.particles[: step.batch_size]
    (even, even_sums), (odd, odd_sums) = (expect(plan, old, batch[half::2]) for half in (0, 1))
    estimate = update_parameters(plan, old, even_sums.plus(odd_sums), even + odd)
    model = _blended(old, estimate, step.memory)

    classes, new_moments = [], []
    for c, reference in enumerate(model.classes):
        halves = [
            Volume(plan.padded, sums.data[c], sums.weights[c]).completed(settings.sym)
            for sums in (even_sums, odd_sums)
        ]
        share = 1 - np.exp(-(3 * len(old.classes) + 10) * old.classes[c].weight)
        own = replace(step, length=step.length * share)
        volume, moved = descend(plan.padded, reference.volume, halves, moments[c], own)
        classes.append(replace(update_class(plan, reference, halves[0], None, 1), volume=volume))
        new_moments.append(moved)
    model = replace(model, classes=classes)
    model = replace(
        flattened(settings, model, None), resolution_shell=resolution_shell(model, False)
    )
    particles = sorted(even + odd, key=lambda p: p.row) + state.particles[step.batch_size :]
    return replace(state, particles=particles, models=[model]), new_moments
