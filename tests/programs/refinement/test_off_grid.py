"""Auto-refinement without --exhaustive, whose poses leave the grid."""

import shutil
import subprocess

import numpy as np
import pytest

from reference.geometry import orientation_distance
from support import comparison, jobs, maps, mrc, star, truth
from support.options import OPTIONS

BOX, ANGPIX = 32, 5
REFINE = """--i particles.star --ref reference.mrc --firstiter_cc --ini_high 25 --ctf --norm
    --auto_refine --split_random_halves --particle_diameter 125 --maskedge 3 --flatten_solvent
    --zero_mask --healpix_order 1 --auto_local_healpix_order 3 --offset_range 3 --offset_step 1.5
    --sym D2 --random_seed 1"""


def refine(project, name, flags="", ranks=0):
    return jobs.run_firn(project, name, f"{REFINE} {flags}".split(), ranks).succeeded()


def continued(run, number, name, flags=""):
    words = ["--continue", f"{run.stem(number)}_optimiser.star", *flags.split()]
    return jobs.run_firn(run.project, name, words).succeeded()


def last_iteration(run):
    return int(max(run.folder.glob("run_it*_optimiser.star")).name[6:9])


def poses(run, number=None):
    return star.read(run.project / f"{run.stem(number)}_data.star")["particles"]


def turns(particles, others, symmetry="d2"):
    return orientation_distance(truth.angles(particles), truth.angles(others), symmetry)


def final_map(run):
    return mrc.read(run.folder / "run_class001.mrc")


def assert_same_result(run, other, symmetry="d2"):
    """Rounding may tip a decision of a climb, which moves that pose within its peak."""
    assert last_iteration(run) == last_iteration(other)
    assert np.quantile(turns(poses(run), poses(other), symmetry), 0.9) < 0.2
    assert comparison.relative_error(final_map(run), final_map(other)) < 0.01


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("off_grid")
    flags = f"--box {BOX} --angpix {ANGPIX} --particles 200 --sym D2 --snr 0.3 --shift 1 --j 1"
    command = [jobs.firn_program("firn_simulate"), "--o", folder, *flags.split()]
    subprocess.run(command, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def whole(project):
    return refine(project, "whole")


def test_it_is_as_accurate_as_relions_schedule_in_fewer_iterations(project, whole):
    runs = whole, refine(project, "exhaustive", "--exhaustive")
    known = star.read(project / "truth.star")["particles"]
    errors = [np.median(turns(poses(run), known)) for run in runs]
    shells = [maps.fsc(final_map(run), mrc.read(project / "truth_1.mrc")).sum() for run in runs]
    assert errors[0] < 1.15 * errors[1] and shells[0] > 0.99 * shells[1], (errors, shells)
    assert last_iteration(whole) < last_iteration(runs[1])


def test_a_job_continued_at_any_stage_equals_the_unbroken_one(whole):
    for number in range(1, last_iteration(whole) + 1, 2):
        assert_same_result(continued(whole, number, f"from{number}"), whole)


def test_ranks_do_not_change_the_result(project, whole):
    assert_same_result(refine(project, "ranks", ranks=3), whole)


def test_a_gpu_finds_the_same_poses(project, whole, device):
    number = last_iteration(whole)
    run = continued(whole, number, "gpu", " ".join(device))
    assert_same_result(run, whole)


def test_a_continued_job_may_change_schedule(whole):
    number = last_iteration(whole)
    grid = continued(whole, number, "grid", f"--exhaustive --auto_iter_max {number + 1}")
    assert "Off the grid" not in grid.stdout and "has converged" not in grid.stdout
    back = continued(grid, number + 1, "back", "--forget exhaustive,auto_iter_max")
    assert "Off the grid" in back.stdout and "has converged" in back.stdout
    assert np.median(turns(poses(back), poses(whole))) < 1.5


def test_a_relaxed_symmetry_keeps_relions_schedule(project):
    """Particles change between the related poses long after the FSC has stalled."""
    flags = "--i truth.star --sym C1 --relax_sym C2 --healpix_order 3 --auto_iter_max 2"
    assert "Off the grid" not in refine(project, "relaxed", flags).stdout


def test_relion_continues_the_job(whole):
    number = last_iteration(whole)
    words = ["--continue", f"{whole.stem(number)}_optimiser.star", "--force_converge"]
    run = jobs.run_relion(whole.project, "relion", words, ranks=3).succeeded()
    found, expected = (
        {label: np.array(column)[np.argsort(table["ImageName"])] for label, column in table.items()}
        for table in (poses(run), poses(whole))
    )
    assert np.median(turns(star.Table(found), star.Table(expected))) < 4


def test_shifts_keep_to_the_range(project):
    """The true origins have a deviation of 1 pixel, and the grid reaches up to a step further."""
    flags = REFINE.replace("--firstiter_cc", "") + " --offset_range 1 --offset_step 0.5"
    run = jobs.run_firn(project, "narrow", f"{flags} --auto_iter_max 1".split()).succeeded()
    known = star.read(project / "truth.star")["particles"]
    found, true = (np.abs(truth.origins(table)).max() / ANGPIX for table in (poses(run, 1), known))
    assert "Off the grid" in run.stdout and 1.2 < found < 1.5 and true > 2.5


def test_poses_keep_to_the_tilt_limit(project):
    """A third of the true poses are side views. A fine sample may lie a step beyond the limit."""
    flags = "--i truth.star --limit_tilt -40 --healpix_order 2 --auto_iter_max 1"
    words = f"{REFINE.replace('--firstiter_cc', '')} {flags}".split()
    tilts = poses(jobs.run_firn(project, "top", words).succeeded(), 1).reals("AngleTilt")
    assert np.minimum(tilts, 180 - tilts).max() < 40 + 15


def test_substituted_noise_does_not_correlate(project, whole, tmp_path):
    """Chen et al. 2013. Phases are random beyond shell 8."""
    shutil.copytree(project, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run_*"))
    generator, k = np.random.default_rng(1), np.fft.fftfreq(BOX, 1 / BOX)
    beyond = np.hypot(k[:, None], np.arange(BOX // 2 + 1)) > 8.5
    for path in sorted((tmp_path / "Particles").glob("*.mrcs")):
        spectra = np.fft.rfft2(stack := mrc.read(path))
        noise = np.fft.rfft2(generator.normal(size=stack.shape))
        spectra[:, beyond] = (np.abs(spectra) * np.exp(1j * np.angle(noise)))[:, beyond]
        mrc.write(path, np.fft.irfft2(spectra), ANGPIX)
    signal, noise = (
        star.read(run.folder / "run_model.star")["model_class_1"].reals("GoldStandardFsc")
        for run in (whole, refine(tmp_path, "noise"))
    )
    # Five shells of some 1,000 pairs, of which the symmetry leaves a quarter independent.
    limit = 3 / np.sqrt(5 * 1000 / 4)
    assert noise[7] > 0.5 and abs(noise[11:16].mean()) < limit < signal[11:16].mean() / 2


def test_a_continued_helix_equals_the_unbroken_one(tmp_path):
    case = OPTIONS["screw_halves"].with_specimen(contrast=1)
    words = [word for word in case.words if word != "--exhaustive"] + ["--auto_iter_max", "20"]
    run = jobs.run_firn(case.write(tmp_path), "whole", words).succeeded()
    assert "Off the grid" in run.stdout
    assert_same_result(continued(run, 2, "rest"), run, case.specimen.symmetry)
