"""How far the files of an iteration are from another account of it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reference import files, iteration
from reference.geometry import orientation_distance
from reference.state import Model, Particle, Settings, State

from . import mrc
from .jobs import Outcome

# Relative errors, unless the name says otherwise.
TOLERANCES = {
    "share of other poses": 0.01,
    "noise spectra": 1e-4,
    "maps": 1e-3,
    "unfiltered half maps": 1e-3,
    "share of other significant counts": 0.1,
    "best weights": 5e-3,
    "log-likelihoods, absolute": 0.02,
    "norm corrections": 1e-4,
    "mean norm correction": 1e-4,
    "group scales": 1e-3,
    "width of the offset prior": 1e-3,
    "class weights": 1e-3,
    "direction weights": 2e-3,
    "signal spectra": 2e-3,
    "map noise spectra": 1e-3,
    "SSNR": 5e-3,
    "FSC, absolute": 1e-3,
    "completeness, absolute": 0.02,
    "sizes and resolution, absolute": 0,
}


def reference_step(settings: Settings, run: Outcome, number: int, last: bool = False) -> State:
    """What the reference makes of the state that a run wrote before this iteration."""
    before, after = run.stem(number - 1), run.stem(None if last else number)
    state = files.read_state(run.project, before)
    grid = files.read_grid(run.project, after, settings.oversampling)
    if number == 1:
        state, previous_step = iteration.with_first_resolution(settings, state), grid.step
    else:
        previous_step = files.read_grid(run.project, before, settings.oversampling).step
    mask = mrc.read(run.project / settings.solvent_mask) if settings.solvent_mask else None
    plan = iteration.plan_iteration(settings, state, grid, previous_step, last)
    return iteration.iterate(plan, state, mask, last)


def reference_start(settings: Settings, run: Outcome) -> State:
    """The run's iteration 0, with the maps and spectra that the reference derives from the input."""
    state = files.read_state(run.project, run.stem(0))
    volumes = [mrc.read(run.project / name) for name in _reference_names(settings, run.project)]
    models = []
    for half, model in enumerate(state.models):
        model = replace(model, noise=iteration.initial_noise(settings, model, state.particles, half))
        count = sum(particle.half == half for particle in state.particles)
        classes = [iteration.initial_class(settings, model, volume, count) for volume in volumes]
        models.append(replace(model, classes=classes))
    return replace(state, models=models)


def _reference_names(settings: Settings, project: Path) -> list[str]:
    if settings.ref.endswith(".star"):
        return files.star.read(project / settings.ref)["references"]["ReferenceImage"]
    return [settings.ref] * settings.K


def relative_error(actual: object, expected: object) -> float:
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1))


def _column(items: list, name: str) -> np.ndarray:
    return np.array([getattr(item, name) for item in items], dtype=float)


def _particle_errors(
    actual: list[Particle], expected: list[Particle], symmetry: str
) -> dict[str, float]:
    assert [p.name for p in actual] == [p.name for p in expected]

    def both(name: str) -> tuple[np.ndarray, np.ndarray]:
        return _column(actual, name), _column(expected, name)

    same = orientation_distance(*both("angles"), symmetry) < 0.01
    same &= np.abs(np.subtract(*both("origin"))).max(axis=1) < 0.001
    same &= np.equal(*both("class_index"))
    return {
        "share of other poses": 1 - same.mean(),
        "share of other significant counts": np.not_equal(*both("significant_count")).mean(),
        "best weights": relative_error(*both("best_weight")),
        "log-likelihoods, absolute": np.abs(np.subtract(*both("log_likelihood"))).max(),
        "norm corrections": relative_error(*both("norm")),
    }


def _model_errors(actual: Model, expected: Model) -> dict[str, float]:
    def both(name: str) -> tuple[np.ndarray, np.ndarray]:
        return _column(actual.classes, name), _column(expected.classes, name)

    def worst_class(name: str) -> float:
        return max(map(relative_error, *both(name)))

    def worst_shell(name: str) -> float:
        """Files give a value above 0.001 six decimals and no more."""
        first, second = both(name)
        error = np.abs(first - second) - 1e-6 * (second > 1e-3)
        return (error / np.maximum(second, 1e-6 * second.max() or 1)).max()

    return {
        "noise spectra": max(map(relative_error, actual.noise, expected.noise)),
        "maps": worst_class("volume"),
        "mean norm correction": relative_error(actual.norm_average, expected.norm_average),
        "group scales": relative_error(actual.scales, expected.scales),
        "width of the offset prior": relative_error(actual.sigma_offset, expected.sigma_offset),
        "class weights": relative_error(*both("weight")),
        "direction weights": relative_error(*both("direction_weights")),
        "signal spectra": worst_shell("tau2"),
        "map noise spectra": worst_shell("sigma2"),
        "SSNR": worst_shell("ssnr"),
        "FSC, absolute": np.abs(np.subtract(*both("fsc"))).max(),
        "completeness, absolute": np.abs(np.subtract(*both("completeness"))).max(),
        "sizes and resolution, absolute": abs(actual.current_size - expected.current_size)
        + abs(actual.resolution_shell - expected.resolution_shell),
    }


def errors(actual: State, expected: State, symmetry: str) -> dict[str, float]:
    """By the names of TOLERANCES."""
    found = [_particle_errors(actual.particles, expected.particles, symmetry)]
    found += [_model_errors(*pair) for pair in zip(actual.models, expected.models, strict=True)]
    for pair in zip(actual.unfiltered_halves, expected.unfiltered_halves, strict=True):
        found.append({"unfiltered half maps": relative_error(*pair)})
    return {name: float(np.max([part.get(name, 0) for part in found])) for name in TOLERANCES}


def violations(found: dict[str, float], ignored: tuple[str, ...] = ()) -> dict[str, str]:
    """Empty if all is within tolerance. A NaN is not."""
    return {
        name: f"{error:.3g} > {TOLERANCES[name]}"
        for name, error in found.items()
        if name not in ignored and not error <= TOLERANCES[name]
    }
