"""Local symmetry, Fourier masks, fixed spectra, ranges of origins and limits on the sampling."""

from dataclasses import replace

import numpy as np
import pytest

from support import comparison, jobs, mrc, star
from support.cases import CASES, HALVES, TINY, Case, small
from support.planar import add_views

OPERATORS = {
    "MaskName": ["lobe.mrc", "lobe.mrc", "lobe.mrc", "edge.mrc"],
    "AngleRot": [0, 115, -20, 10],
    "AngleTilt": [0, 12, 50, 170],
    "AnglePsi": [0, 8, 33, -40],
    "OriginXAngst": [0, 3.3, -5, 2],
    "OriginYAngst": [0, -7.1, 2, 9.5],
    "OriginZAngst": [0, 4.4, 6, -13],
}


def write_priors(project):
    """The second mask touches a face of the box, and copies of the two overlap."""
    volume = mrc.read(project / "class1.mrc")
    box, pixel = len(volume), mrc.pixel_angstrom(project / "class1.mrc")
    z, y, x = np.indices(volume.shape) - box // 2
    edge = np.clip(2.5 - np.sqrt((x - 5) ** 2 + y**2 + (z + 1) ** 2) / 3, 0, 1)
    mrc.write(project / "edge.mrc", edge, pixel)
    star.write(project / "local.star", {"": OPERATORS})
    k = np.fft.fftfreq(box)
    weights = 0.6 + 0.4 * np.cos(9 * k[:, None, None] + 5 * k[:, None]) * np.cos(7 * k)
    mrc.write(project / "weights.mrc", weights[..., : box // 2 + 1], pixel)
    mrc.write(project / "plane.mrc", weights[:1, :, : box // 2 + 1], pixel)
    shells = np.arange(box // 2 + 1)
    star.write(project / "tau.star", {"": {"SpectralIndex": shells, "ReferenceTau2": TAU[shells]}})
    add_views(project)


TAU = np.array([9e-4, 8e-4, 2e-4, 5e-5, 2e-5, 9e-6, 5e-6, 3e-6, 2e-6, 1e-6, 1e-6, 1e-6, 1e-6])
PRIORS = {
    name: Case(name, specimen, f"{flags} --perturb 0", edit=write_priors)
    for name, specimen, flags in (
        ("local", small(classes=2), "--ref classes.star --local_symmetry local.star"),
        ("local_halves", small(), f"{HALVES} --local_symmetry local.star --firstiter_cc"),
        ("local_first", small(), "--local_symmetry local.star --firstiter_cc"),
        ("weighted", small(), "--fourier_mask weights.mrc --strict_lowres_exp 60"),
        ("unpadded", small(), "--fourier_mask weights.mrc --pad 1"),
        ("fixed", small(classes=2), "--ref classes.star --tau tau.star --tau2_fudge 3"),
    )
}


def read_maps(run):
    return np.array([mrc.read(path) for path in sorted(run.folder.glob("*it001*class00?.mrc"))])


@pytest.mark.parametrize("name", PRIORS)
def test_an_iteration_agrees_with_relion(tmp_path, name):
    case = PRIORS[name]
    relion = jobs.run_relion(case.write(tmp_path), "relion", case.words)
    assert relion.status == 0, relion.stderr
    firn = jobs.run_firn(tmp_path, "firn", case.words).succeeded()
    actual, expected = (comparison.read_iteration(run, 1) for run in (firn, relion))
    found = comparison.errors(actual, expected, "d2")
    assert not comparison.violations(found, comparison.MOVED_BY_TIES)
    ours, theirs = read_maps(firn), read_maps(relion)
    np.testing.assert_allclose(ours, theirs, 0, 1e-4 * np.abs(theirs).max())


ALL = "--local_symmetry local.star --fourier_mask weights.mrc --tau tau.star "
ALL += "--offset_range_x 9 --offset_range_y 30"
EVERYTHING = Case(
    "all", small(classes=2, posed=True), f"--ref classes.star {ALL}", 2, edit=write_priors
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    project = EVERYTHING.write(tmp_path_factory.mktemp("all"))
    return jobs.run_firn(project, "unbroken", EVERYTHING.words).succeeded()


def assert_same_job(run, unbroken, tolerances=comparison.TOLERANCES):
    actual, expected = (comparison.read_iteration(r, 2) for r in (run.succeeded(), unbroken))
    assert not comparison.violations(comparison.errors(actual, expected, "d2"), (), tolerances)


def test_ranks_continue_with_all_priors(unbroken):
    line = ["--continue", "unbroken/run_it001_optimiser.star"]
    assert_same_job(jobs.run_firn(unbroken.project, "continued", line, ranks=3), unbroken)
    stored = star.read(unbroken.folder / "run_it002_optimiser.star")["optimiser_general"]
    names = [stored[label][0] for label in ("LocalSymmetryFile", "FourierMask", "TauSpectrumName")]
    assert names == ["local.star", "weights.mrc", "tau.star"]
    assert [stored.real(f"OffsetRange{axis}") for axis in "XYZ"] == [9, 30, -1]
    assert (
        "OriginXPriorAngst" not in star.read(unbroken.folder / "run_it002_data.star")["particles"]
    )


@pytest.mark.parametrize("paths", ["", "page"])
def test_a_gpu_applies_all_priors(unbroken, device, paths):
    line, environment = [*EVERYTHING.words, *device], {"FIRN_GPU_PATHS": paths}
    run = jobs.run_firn(unbroken.project, f"device{paths}", line, 0, environment).succeeded()
    np.testing.assert_allclose(read_maps(run), read_maps(unbroken), 0, 2e-3 * read_maps(run).max())
    ours, theirs = (
        star.read(r.folder / "run_it001_model.star")["model_class_1"] for r in (run, unbroken)
    )
    assert ours.reals("SsnrMap") == pytest.approx(theirs.reals("SsnrMap"), rel=1e-2)


@pytest.mark.parametrize(
    ("flags", "name"), [("", "weights.mrc"), ("--ref views.star --psi_step 60", "plane.mrc")]
)
def test_an_even_fourier_mask_of_a_half_halves_the_signal(tmp_path, backend, flags, name):
    project = replace(TINY, edit=write_priors).write(tmp_path)
    mrc.write(project / name, np.full_like(mrc.read(project / name), 0.5), 1)
    spectra = []
    for job, more in (("plain", ""), ("masked", f"--fourier_mask {name}")):
        line = [*TINY.with_flags(f"{flags} {more}").words, *backend]
        run = jobs.run_firn(project, job, line).succeeded()
        shells = star.read(run.folder / "run_it001_model.star")["model_class_1"]
        spectra.append(shells.reals("ReferenceTau2"))
    assert spectra[1] == pytest.approx([0, *spectra[0][1:] / 2], rel=1e-4)


@pytest.mark.parametrize("flags", ["", HALVES])
def test_a_narrow_range_holds_the_origins_along_its_axis(tmp_path, backend, flags):
    """On the grid and off it. The input's origins are whole pixels, 6 A from the true ones."""
    case = TINY.with_specimen(posed=True, contrast=1).with_flags(f"{flags} --offset_step 1")
    blocks = star.read(case.write(tmp_path) / "particles.star")
    given = {
        axis: np.round(blocks["particles"].reals(f"Origin{axis}Angst") / 6 + 1) * 6 for axis in "XY"
    }
    blocks["particles"] |= {f"Origin{axis}Angst": given[axis] for axis in "XY"}
    star.write(tmp_path / "particles.star", blocks)
    line = case.with_flags("--offset_range_x 0.3 --offset_range_y 900 --perturb 0").words
    run = jobs.run_firn(tmp_path, "job", [*line, *backend]).succeeded()
    found = star.read(run.folder / "run_it001_data.star")["particles"]
    moved = {axis: np.abs(found.reals(f"Origin{axis}Angst") - given[axis]) for axis in "XY"}
    assert moved["X"].max() < 1.6  # the nearest fine samples are a quarter of a pixel away
    assert moved["Y"].mean() > 3


def orders(run):
    paths = sorted(run.folder.glob("run_it*_sampling.star"))
    return [int(star.read(path)["sampling_general"]["HealpixOrder"][0]) for path in paths]


@pytest.mark.parametrize("without", ["", "--exhaustive"])
def test_limits_on_the_angular_step(projects, without):
    """RELION 5 ends at the same orders."""
    case, project = replace(CASES["convergence"], without=without), projects("convergence")
    for flag, last_order in (("maximum_angular_sampling 16", 1), ("minimum_angular_sampling 1", 5)):
        run = jobs.run_firn(project, flag[:3] + without[2:], case.with_flags(f"--{flag}").words)
        assert max(orders(run.succeeded())) == last_order
        assert (run.folder / "run_class001.mrc").exists()


def test_a_job_aborts_at_a_resolution_and_can_go_on(tmp_path):
    line = [*TINY.with_flags("--abort_at_resolution 30").words, "--iter", "2"]
    run = jobs.run_firn(TINY.write(tmp_path), "job", line).succeeded()
    assert "exceeds --abort_at_resolution 30" in run.stdout
    assert (run.folder / "run_class001.mrc").exists()
    assert not (run.folder / "run_it002_optimiser.star").exists()
    line = ["--continue", "job/run_it001_optimiser.star", "--forget", "abort_at_resolution"]
    assert (jobs.run_firn(tmp_path, "job", line).folder / "run_it002_optimiser.star").exists()


def operators(**changes):
    return lambda project: star.write(project / "local.star", {"": OPERATORS | changes})


def spectrum(shells, values):
    columns = {"SpectralIndex": shells, "ReferenceTau2": values}
    return lambda project: star.write(project / "tau.star", {"": columns})


LOCAL = "--local_symmetry local.star"
REPEATED = {label: [*column, column[1]] for label, column in OPERATORS.items()}


@pytest.mark.parametrize(
    ("flags", "edit", "phrase"),
    [
        (LOCAL, operators(**REPEATED), "line 17: repeats an operator of 'lobe.mrc'"),
        (LOCAL, operators(MaskName=["mask.mrc", *["lobe.mrc"] * 3]), "'mask.mrc' has no operator"),
        (LOCAL, operators(MaskName=["absent.mrc"] * 4), "absent.mrc"),
        (f"{LOCAL} --ref views.star", None, "needs a 3D map"),
        ("--local_symmetry tau.star", None, "lacks the column"),
        ("--fourier_mask mask.mrc", None, "has 9 x 16 x 16"),
        ("--tau local.star", None, "needs rows with rlnSpectralIndex and rlnReferenceTau2"),
        ("--tau tau.star", spectrum([1, 9], [1, 1]), "shells are 0 to 8"),
        ("--tau tau.star", spectrum([1, 2], [1, -1]), "negative"),
        ("--offset_range_x 5", None, "come together"),
        (f"{HALVES} --blush --nonuniform", None, "--nonuniform makes the maps itself"),
    ],
)
def test_bad_priors_are_refused_at_the_start(tmp_path, flags, edit, phrase):
    replace(TINY, edit=write_priors).write(tmp_path)
    if edit:
        edit(tmp_path)
    run = jobs.run_firn(tmp_path, "job", TINY.with_flags(flags).words)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert phrase in run.stderr
    assert not list(run.folder.glob("*.star"))
