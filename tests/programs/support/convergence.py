"""Replays an auto-refinement's decisions from its files."""

import pytest

from reference import files, iteration
from reference.schedule import Schedule
from reference.state import Settings

from . import comparison, star
from .jobs import Outcome


def check_schedule(settings: Settings, run: Outcome) -> list[int]:
    """Asserts that each decision is the reference's, given the run's poses, resolutions and
    accuracies. Returns the HEALPix order of each iteration."""
    before = iteration.with_first_resolution(settings, comparison.read_iteration(run, 0))
    grid = files.read_grid(run.project, run.stem(1), settings.oversampling)
    schedule, orders = Schedule(settings, grid.order, grid.offset_range, grid.offset_step), []
    for number, state in comparison.iterations(run, 0):
        last = bool(state.unfiltered_halves)
        stem, model = run.stem(None if last else number), before.models[0]
        assert last == schedule.converged, f"iteration {number}"
        if number > 1:
            path = run.project / f"{stem}{'' if last else '_half1'}_model.star"
            classes = star.read(path)["model_classes"]
            accuracies = map(classes.real, ("AccuracyRotations", "AccuracyTranslationsAngst"))
            schedule.update_sampling(model, *accuracies)
        grid = files.read_grid(run.project, stem, settings.oversampling)
        expected = schedule.order, schedule.offset_range, schedule.offset_step
        found = grid.order, grid.offset_range, grid.offset_step
        assert found == pytest.approx(expected, rel=1e-5), f"iteration {number}"
        orders.append(grid.order)

        shells = state.models[0].resolution_shell - model.resolution_shell
        schedule.count(before.particles, state.particles, shells / (model.box * model.pixel))
        if not last:
            _check_counters(schedule, run, stem)
        before = state
    return orders


def _check_counters(schedule: Schedule, run: Outcome, stem: str) -> None:
    written = star.read(run.project / f"{stem}_optimiser.star")["optimiser_general"]
    expected = {
        "ChangesOptimalOrientations": schedule.changes[0],
        "ChangesOptimalOffsets": schedule.changes[1],
        "NumberOfIterWithoutResolutionGain": schedule.without_gain,
        "NumberOfIterWithoutChangingAssignments": schedule.without_change,
    }
    found = {label: written.real(label) for label in expected}
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-4), stem
