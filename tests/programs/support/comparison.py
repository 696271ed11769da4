"""How far the files of an iteration are from another account of it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from reference import files, iteration
from reference.expectation import Plan
from reference.geometry import orientation_distance
from reference.state import Model, Particle, Settings, State, same_poses

from . import mrc, star
from .cases import Case
from .jobs import Outcome

# Relative errors, unless the name says otherwise. The first three are firn's promise. The others
# allow for the digits that the files keep and for an error of 0.005 in the exponent of a weight.
TOLERANCES = {
    "share of other poses": 0.01,
    "noise spectra": 1e-4,
    "maps": 1e-3,
    "share of other orientations": 0.01,
    "unfiltered half maps": 5e-3,  # with so few particles, some voxels hold one faint sample
    "significant counts": 0.05,
    "best weights": 5e-3,
    "log-likelihoods, absolute": 0.02,
    "norm corrections": 1e-4,
    "mean norm correction": 1e-4,
    "group scales": 1e-3,
    "width of the offset prior": 1e-3,
    "class weights": 1e-3,
    "direction weights": 2e-3,
    "mean offsets of classes, absolute": 1e-3,
    "signal spectra": 5e-3,
    "map noise spectra": 1e-3,
    "SSNR": 5e-3,
    "FSC, absolute": 1e-3,
    "completeness, absolute": 0.02,
    "size and resolution, absolute": 0,
    "size increment, absolute": 0,
    "sampling": 1e-5,
    "priors and track lengths, absolute": 0.01,
    "twists and rises": 1e-3,
}
# A GPU keeps transforms in 14 bits. That moves all scores of a particle nearly alike, so it shows
# in the likelihood of a strong one, and hardly in its weights.
WITH_KEPT_TRANSFORMS = TOLERANCES | {"log-likelihoods, absolute": 0.06}
# One particle on the other side of a near tie can move these beyond their tolerances. Two programs
# cannot be each other's witness, so they are not compared on these.
MOVED_BY_TIES = ("best weights", "log-likelihoods, absolute", "direction weights")


def reference_plan(
    settings: Settings, run: Outcome, number: int, witness: State
) -> tuple[Plan, State]:
    """For this iteration, with the state that the run wrote before it.

    The plan takes the grid from the run, and follows the witness in near ties."""
    last = bool(witness.unfiltered_halves)
    before, after = run.stem(number - 1), run.stem(None if last else number)
    state = files.read_state(run.project, before)
    grid = files.read_grid(run.project, after, settings.oversampling)
    if number == 1:
        state, previous_step = iteration.with_first_resolution(settings, state), grid.step
    else:
        previous_step = files.read_grid(run.project, before, settings.oversampling).step
    plan = iteration.plan_iteration(settings, state, grid, previous_step, last)
    return replace(
        plan, witnesses={particle.row: particle for particle in witness.particles}
    ), state


def reference_step(settings: Settings, run: Outcome, number: int, witness: State) -> State:
    """What the reference makes of the state that a run wrote before this iteration."""
    plan, state = reference_plan(settings, run, number, witness)
    mask = mrc.read(run.project / settings.solvent_mask) if settings.solvent_mask else None
    return iteration.iterate(plan, state, mask, bool(witness.unfiltered_halves))


def read_iteration(run: Outcome, number: int) -> State:
    """The last iteration of an auto-refinement has no number in its file names."""
    numbered = (run.project / f"{run.stem(number)}_data.star").exists()
    return files.read_state(run.project, run.stem(number if numbered else None))


def iterations(run: Outcome, count: int) -> Iterator[tuple[int, State]]:
    """Each iteration from 1 to count or, if that is 0, to convergence."""
    for number in range(1, (count or 999) + 1):
        state = read_iteration(run, number)
        yield number, state
        if state.unfiltered_halves:
            return


def start_errors(settings: Settings, run: Outcome) -> dict[str, float]:
    """Iteration 0 against what the reference derives from the run's input."""
    names = [settings.ref] * settings.K
    if settings.ref.endswith(".star"):
        names = star.read(run.project / settings.ref)["references"]["ReferenceImage"]
    state, found = read_iteration(run, 0), []
    for half, model in enumerate(state.models):
        noise = model.noise  # the reference does not resample images
        if len({(optics.box, optics.pixel) for optics in state.optics}) == 1:
            noise = iteration.initial_noise(settings, model, state.particles, half)
        count = sum(particle.half == half for particle in state.particles)
        classes = [
            iteration.initial_class(settings, model, files.read_map(run.project, name), count)
            for name in names
        ]
        found.append(_model_errors(model, replace(model, noise=noise, classes=classes)))
    return _worst(found)


def errors(actual: State, expected: State, symmetry: str) -> dict[str, float]:
    """By the names of TOLERANCES."""
    found = [_particle_errors(actual.particles, expected.particles, symmetry)]
    found += [_model_errors(*pair) for pair in zip(actual.models, expected.models, strict=True)]
    for pair in zip(actual.unfiltered_halves, expected.unfiltered_halves, strict=True):
        found.append({"unfiltered half maps": relative_error(*pair)})
    if not actual.unfiltered_halves:
        gap = abs(actual.size_increment - expected.size_increment)
        gap += actual.high_fsc_at_limit != expected.high_fsc_at_limit
        found.append({"size increment, absolute": gap})
    return _worst(found)


def job_violations(
    case: Case, run: Outcome, other: Outcome, ignored: tuple[str, ...] = ()
) -> dict[str, str]:
    """Those of the first iteration in which two runs of a case differ, if any."""
    ends = [iterations(job, case.iterations) for job in (run, other)]
    for (number, actual), (_, expected) in zip(*ends, strict=False):
        if bool(actual.unfiltered_halves) != bool(expected.unfiltered_halves):
            return {f"iteration {number}": "is the last of only one run"}
        found = _table_errors(run, other, None if actual.unfiltered_halves else number)
        if found["sampling"] <= TOLERANCES["sampling"]:
            found = _worst([found, errors(actual, expected, case.settings.sym)])
            found["maps"] /= case.map_leeway
        if beyond := violations(found, MOVED_BY_TIES + ignored):
            return {f"iteration {number}, {name}": text for name, text in beyond.items()}
    return {}


def violations(
    found: dict[str, float],
    ignored: tuple[str, ...] = (),
    tolerances: dict[str, float] = TOLERANCES,
) -> dict[str, str]:
    """Empty if all is within tolerance, which a NaN is not."""
    return {
        name: f"{error:.3g} > {tolerances[name]}"
        for name, error in found.items()
        if name not in ignored and not error <= tolerances[name]
    }


def relative_error(actual: object, expected: object) -> float:
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1))


def column(items: list, name: str) -> np.ndarray:
    return np.array([getattr(item, name) for item in items], dtype=float)


def _worst(found: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.max([part.get(name, 0) for part in found])) for name in TOLERANCES}


def _table_errors(run: Outcome, other: Outcome, number: int | None) -> dict[str, float]:
    """Of what the files hold beyond the reference's state."""

    def both(kind: str, block: str, labels: str) -> list[np.ndarray]:
        paths = [sorted(job.project.glob(f"{job.stem(number)}_{kind}.star"))[-1] for job in jobs]
        tables = [star.read(path).get(block, star.Table()) for path in paths]
        return [np.array([t.reals(label, 0) for label in labels.split()]) for t in tables]

    jobs = run, other
    steps = "HealpixOrder PsiStep OffsetRange OffsetStep HelicalOffsetStep"
    priors = "AngleRotPrior AngleTiltPrior AnglePsiPrior AnglePsiFlipRatio"
    gaps = np.subtract(*both("data", "particles", f"{priors} HelicalTrackLengthAngst"))
    gaps[:3] = (gaps[:3] + 180) % 360 - 180
    model = "model" if number is None else "*model"
    helices = both(model, "model_classes", "HelicalTwist HelicalRise")
    counts = [len(rots.T) for rots in both("sampling", "sampling_directions", "AngleRot")]
    if 1 in counts:  # RELION lists one direction where it searches none
        counts = [1, 1]
    return {
        "sampling": relative_error(*both("sampling", "sampling_general", steps))
        + relative_error(*counts),
        "priors and track lengths, absolute": np.abs(gaps).max(),
        "twists and rises": max(map(relative_error, *helices)),
    }


def _particle_errors(
    actual: list[Particle], expected: list[Particle], symmetry: str
) -> dict[str, float]:
    assert [p.name for p in actual] == [p.name for p in expected]

    def both(name: str) -> tuple[np.ndarray, np.ndarray]:
        return column(actual, name), column(expected, name)

    counts = both("significant_count")
    return {
        "share of other orientations": np.mean(
            orientation_distance(*both("angles"), symmetry) > 0.01
        ),
        "share of other poses": 1 - same_poses(actual, expected, symmetry).mean(),
        "significant counts": ((np.abs(np.subtract(*counts)) - 1) / counts[1].clip(1)).max(
            initial=0
        ),
        "best weights": relative_error(*both("best_weight")),
        "log-likelihoods, absolute": np.abs(np.subtract(*both("log_likelihood"))).max(),
        "norm corrections": relative_error(*both("norm")),
    }


def _model_errors(actual: Model, expected: Model) -> dict[str, float]:
    def both(name: str) -> tuple[np.ndarray, np.ndarray]:
        return column(actual.classes, name), column(expected.classes, name)

    def worst_shell(name: str, discount: np.ndarray | float = 1) -> float:
        """Files keep six decimals of a value above 0.001. Far below the peak is rounding noise."""
        first, second = both(name)
        error = np.abs(first - second) - 1e-6 * (second > 1e-3)
        return (discount * error / np.maximum(second, 1e-6 * second.max() or 1)).max()

    # With halves, SSNR = F / (1 - F) magnifies an error in the FSC near both ends of its range.
    fsc = both("fsc")[1]
    discount = np.where(fsc == 0, 1, np.maximum(4 * fsc * (1 - fsc), 0.004))
    directions = [weights / (weights.sum() or 1) for weights in both("direction_weights")]
    return {
        "noise spectra": max(map(relative_error, actual.noise, expected.noise)),
        "maps": max(map(relative_error, *both("volume"))),
        "mean norm correction": relative_error(actual.norm_average, expected.norm_average),
        "group scales": relative_error(actual.scales, expected.scales),
        "width of the offset prior": relative_error(actual.sigma_offset, expected.sigma_offset),
        "class weights": relative_error(*both("weight")),
        "mean offsets of classes, absolute": np.abs(np.subtract(*both("mean_offset"))).max(),
        "direction weights": relative_error(*directions),
        "signal spectra": worst_shell("tau2", discount),
        "map noise spectra": worst_shell("sigma2"),
        "SSNR": worst_shell("ssnr", discount),
        "FSC, absolute": np.abs(np.subtract(*both("fsc"))).max(),
        "completeness, absolute": np.abs(np.subtract(*both("completeness"))).max(),
        "size and resolution, absolute": abs(actual.current_size - expected.current_size)
        + abs(actual.resolution_shell - expected.resolution_shell),
    }
