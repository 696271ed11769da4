"""How close a finished job came to the truth."""

import itertools
from pathlib import Path

import numpy as np

from .formats import Array, Table, read_mrc, read_star
from .geometry import ORIGINS, euler_matrices, point_group
from .workloads import Data

Figures = dict[str, float]


def shell_correlation(a: Array, b: Array) -> Array:
    n = len(a)
    full, half = np.fft.fftfreq(n, 1 / n) ** 2, np.arange(n // 2 + 1) ** 2
    shell = np.rint(np.sqrt(full[:, None, None] + full[:, None] + half)).astype(int).ravel()
    fa, fb = np.fft.rfftn(a).ravel(), np.fft.rfftn(b).ravel()
    ab, aa, bb = (
        np.bincount(shell, (p * q.conj()).real)[: n // 2] for p, q in ((fa, fb), (fa, fa), (fb, fb))
    )
    return np.asarray(ab / np.sqrt(np.maximum(aa * bb, 1e-300)))


def resolution_to_truth(volume: Array, truth: Array, data: Data) -> float:
    """Where the FSC with the true map, inside a soft sphere, first falls to 0.5, in angstrom."""
    axis = ((np.arange(data.box) - data.box // 2) * data.angpix) ** 2
    radius = np.sqrt(axis[:, None, None] + axis[:, None] + axis)
    mask = np.clip((data.diameter / 2 - radius) / (5 * data.angpix), 0, 1)
    fsc = shell_correlation(volume * mask, truth * mask)
    if not fsc[1] >= 0.5:
        return float("inf")
    shell = next((i for i in range(2, len(fsc)) if not fsc[i] >= 0.5), None)
    if shell is None:
        return data.box * data.angpix / len(fsc)
    crossing = shell - 1 + (fsc[shell - 1] - 0.5) / (fsc[shell - 1] - fsc[shell])
    return float(data.box * data.angpix / crossing)


def angular_errors(found: Table, truth: Table, symmetry: str) -> Array:
    """Degrees from the nearest symmetry copy of the true pose."""
    a, b = euler_matrices(found), euler_matrices(truth)
    trace = np.einsum("nij,gjk,nik->ng", a, point_group(symmetry), b).max(1)
    return np.asarray(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))


def helical_figures(found: Table, truth: Table) -> Figures:
    """A helix may settle anywhere along and around its axis, so only the axis is compared."""
    along = (euler_matrices(found)[:, :, 2] * euler_matrices(truth)[:, :, 2]).sum(1)
    errors = np.degrees(np.arccos(np.minimum(np.abs(along), 1)))
    return {
        "median_angle_error_deg": float(np.median(errors)),
        "right_polarity": float((along > 0).mean()),
    }


def paired_particles(path: Path, truth_path: Path) -> tuple[Table, Table]:
    """A job's particles and the true ones in the same order."""
    tables = (read_star(p)["particles"] for p in (path, truth_path))
    found, truth = ({k: v[np.argsort(t["rlnImageName"])] for k, v in t.items()} for t in tables)
    if not np.array_equal(found["rlnImageName"], truth["rlnImageName"]):
        raise ValueError(f"{path} does not list the input's particles")
    return found, truth


def without_empty(found: Table, truth: Table) -> tuple[Table, Table]:
    present = truth["rlnClassNumber"].astype(int) > 0
    return {k: v[present] for k, v in found.items()}, {k: v[present] for k, v in truth.items()}


def reported_resolution(model: Path) -> float:
    return float(read_star(model)["model_general"]["rlnCurrentResolution"][0])


def score_in_own_frame(data: Data, job: Path, name: str) -> Figures:
    """For a map of the job that may have any orientation, and either hand."""
    from .alignment import aligned  # late, like the simulator that it uses

    truth = read_mrc(job.parent / "truth_1.mrc")
    volume = aligned(read_mrc(job / name), truth)
    last = max(job.glob("run_it*_data.star")).name.removesuffix("_data.star")
    stem = "run" if (job / "run_model.star").exists() else last
    return {
        "iterations": int(last.removeprefix("run_it")),
        "resolution_to_truth_A": resolution_to_truth(volume, truth, data),
        "reported_resolution_A": reported_resolution(job / f"{stem}_model.star"),
    }


def planar_figures(data: Data, folder: Path, stack: Path, found: Table, truth: Table) -> Figures:
    """The view spread is the median angle between a particle's true view and its class's mean."""
    from .alignment import average_correlation

    classes, views = found["rlnClassNumber"].astype(int), euler_matrices(truth)[:, 2]
    groups = [views[classes == c] for c in np.unique(classes)]
    cosines = np.concatenate([v @ v.sum(0) / np.linalg.norm(v.sum(0)) for v in groups])
    maps = [read_mrc(folder / f"truth_{state + 1}.mrc") for state in range(data.states)]
    radius_px = data.diameter / 2 / data.angpix
    return {
        "classes_used": len(groups),
        "view_spread_deg": float(np.median(np.degrees(np.arccos(np.clip(cosines, -1, 1))))),
        "average_correlation": average_correlation(read_mrc(stack), found, truth, maps, radius_px),
    }


def sorting_figures(found: Table, truth: Table, data: Data) -> Figures:
    """Each class stands for the state that is commonest in it, or for the empty images. A state is
    found if the classes that stand for it hold half of its particles."""
    classes, states = (t["rlnClassNumber"].astype(int) for t in (found, truth))
    counts = np.zeros((classes.max() + 1, data.states + 1))
    np.add.at(counts, (classes, states), 1)
    right = counts.argmax(1)[classes] == states
    recall = np.array([right[states == state + 1].mean() for state in range(data.states)])
    is_used = counts.sum(1) >= 0.005 * len(classes)
    return {
        "classes_used": int(is_used.sum()),
        "classes_of_states": int((is_used & (counts.argmax(1) > 0)).sum()),
        "states_found": int((recall >= 0.5).sum()),
        "right_class": float(right[states > 0].mean()),
        "mean_recall": float(recall.mean()),
        "empty_set_aside": float(right[states == 0].mean()) if (states == 0).any() else 1.0,
    }


def judged_classes(classes: Array, states: Array, data: Data) -> dict[int, int]:
    """The state that each judged class is compared with. Of a mixture with given shares, only the
    main class of the commonest state is judged, or of the middle one among equals."""
    if data.shares:
        main = int(np.median(np.flatnonzero(np.array(data.shares) == max(data.shares))))
        return {int(np.bincount(classes[states == main]).argmax()): main}
    orders = (np.array(order) for order in itertools.permutations(range(data.states)))
    return dict(enumerate(max(orders, key=lambda order: int((order[classes] == states).sum()))))


def score(data: Data, folder: Path, job: Path) -> Figures:
    """`job` holds the outputs of `--o job/run`; `folder` holds the data set."""
    last = max(job.glob("run_it*_data.star")).name.removesuffix("_data.star")
    stem = "run" if (job / "run_data.star").exists() else last
    converged = stem == "run" and (job / f"{last}_half1_model.star").exists()
    everything = paired_particles(job / f"{stem}_data.star", folder / "truth.star")
    found, truth = without_empty(*everything)
    figures: Figures = {
        "iterations": int(last.removeprefix("run_it")),
        "reported_resolution_A": reported_resolution(job / f"{stem}_model.star"),
    }
    if (stack := job / f"{stem}_classes.mrcs").exists():
        return figures | planar_figures(data, folder, stack, found, truth)

    classes, states = (t["rlnClassNumber"].astype(int) - 1 for t in (found, truth))
    match = judged_classes(classes, states, data)
    if converged:
        figures["half_set_resolution_A"] = reported_resolution(job / f"{last}_half1_model.star")
    if data.shares and not converged:
        figures |= sorting_figures(*everything, data)
    elif data.states > 1 and not data.shares:
        figures["right_class"] = float((np.array([*match.values()])[classes] == states).mean())
    if data.helical:
        if data.states == 1:
            helix = read_star(job / f"{stem}_model.star")["model_classes"]
            figures["twist_deg"] = float(helix["rlnHelicalTwist"][0])
            figures["rise_A"] = float(helix["rlnHelicalRise"][0])
        return figures | helical_figures(found, truth)

    resolutions = [
        resolution_to_truth(
            read_mrc(job / f"{stem}_class{k + 1:03d}.mrc"),
            read_mrc(folder / f"truth_{state + 1}.mrc"),
            data,
        )
        for k, state in match.items()
    ]
    figures["resolution_to_truth_A"] = float(np.mean(resolutions))
    if "rlnAngleRot" in truth:
        errors = angular_errors(found, truth, data.symmetry)
        figures["median_angle_error_deg"] = float(np.median(errors))
    if data.simulated:
        labels = [*ORIGINS, "rlnOriginZAngst"] if data.tilts else ORIGINS
        misses = [found[k].astype(float) - truth[k].astype(float) for k in labels]
        figures["median_origin_error_A"] = float(np.median(np.linalg.norm(misses, axis=0)))
    return figures
