"""--nonuniform and --auto_mask."""

import shutil
import subprocess

import numpy as np
import pytest

from support import comparison, jobs, mrc, star
from support.cases import HALVES, Case, small
from support.options import OPTIONS

BOTH = "--nonuniform --auto_mask"
SMALL = Case("both", small(count=40, symmetry="c2", contrast=1), f"{HALVES} {BOTH}", 2)
MEMBRANE = """--i truth.star --ref reference.mrc --ini_high 20 --ctf --norm --zero_mask
    --flatten_solvent --particle_diameter 135 --auto_refine --split_random_halves --random_seed 1
    --healpix_order 2 --auto_local_healpix_order 2 --offset_range 1 --offset_step 1 --maxsig 10"""
BOX = 32


def refine(project, name, flags):
    return jobs.run_firn(project, name, f"{MEMBRANE} {flags}".split()).succeeded()


def finish(run, number, ranks=0, backend=()):
    words = ["--continue", f"{run.stem(number)}_optimiser.star", "--force_converge", *backend]
    return jobs.run_firn(run.project, f"{run.name}_end", words, ranks).succeeded()


def half_map(run, number, half):
    return mrc.read(run.project / f"{run.stem(number)}_half{half}_class001.mrc")


def reported_fsc(run, number):
    return comparison.read_iteration(run, number).models[0].classes[0].fsc


@pytest.fixture(scope="module")
def membrane(tmp_path_factory):
    """One stack, whose halves are the even and the odd images."""
    project = tmp_path_factory.mktemp("membrane")
    flags = f"--belt 44 --box {BOX} --particles 400 --per_micrograph 400 --snr 0.1 --shift 0 --j 1"
    subprocess.run([jobs.firn_program("firn_simulate"), "--o", project, *flags.split()], check=True)
    blocks = star.read(project / "truth.star")
    blocks["particles"]["RandomSubset"] = ["1", "2"] * 200
    star.write(project / "truth.star", blocks)
    return project


@pytest.fixture(scope="module")
def first_iterations(membrane):
    variants = {"plain": "", "local": "--nonuniform", "both": BOTH}
    return {n: refine(membrane, n, f"{flags} --auto_iter_max 1") for n, flags in variants.items()}


def with_images(membrane, project, change):
    shutil.copytree(membrane, project, dirs_exist_ok=True)
    stack = project / "Particles" / "mic0000.mrcs"
    mrc.write(stack, change(mrc.read(stack)), 5)
    return project


def test_the_quarters_add_up_to_the_half_sets(first_iterations):
    states = (comparison.read_iteration(first_iterations[n], 1) for n in ("local", "plain"))
    assert list(comparison.violations(comparison.errors(*states, "c1"))) == ["maps"]


def test_the_core_keeps_its_detail_and_the_rest_loses_its_noise(membrane, first_iterations):
    core, true_map = (mrc.read(membrane / name) for name in ("core_mask.mrc", "truth_1.mrc"))

    def error_in_detail(name):
        error = half_map(first_iterations[name], 1, 1) - true_map
        return np.fft.ifftn(np.fft.fftn(error) * np.clip((radii(3) - 6) / 6, 0, 1)).real

    plain, local = error_in_detail("plain"), error_in_detail("local")
    assert local[core == 1].std() < plain[core == 1].std()
    assert local[core == 0].std() < 0.8 * plain[core == 0].std()


def test_the_mask_follows_the_protein(membrane, first_iterations):
    core, masked = mrc.read(membrane / "core_mask.mrc"), half_map(first_iterations["both"], 1, 1)
    unmasked = half_map(first_iterations["local"], 1, 1)
    assert comparison.relative_error(masked[core == 1], unmasked[core == 1]) < 0.01
    assert np.count_nonzero(masked) < 0.7 * np.count_nonzero(unmasked)


def test_one_half_does_not_shape_the_others_filter_or_mask(membrane, first_iterations, tmp_path):
    def turn_second_half(images):
        images[1::2] = images[1::2].transpose(0, 2, 1).copy()
        return images

    project = with_images(membrane, tmp_path, turn_second_half)
    # The first noise spectrum is of all images, so both runs start from the same checkpoint.
    words = ["--continue", "both/run_it000_optimiser.star", "--allow_changed_inputs"]
    runs = [jobs.run_firn(at, "again", words).succeeded() for at in (membrane, project)]
    assert comparison.relative_error(*(half_map(run, 1, 1) for run in runs)) < 1e-5
    assert comparison.relative_error(*(half_map(run, 1, 2) for run in runs)) > 0.1


def radii(dimensions):
    return np.sqrt(
        sum(axis**2 for axis in np.meshgrid(*[np.fft.fftfreq(BOX, 1 / BOX)] * dimensions))
    )


@pytest.fixture(scope="module")
def third_iteration(membrane):
    return refine(membrane, "third", f"{BOTH} --auto_iter_max 3")


@pytest.mark.parametrize("flags", ["--nonuniform", "--auto_mask", BOTH])
def test_substituted_noise_does_not_correlate(membrane, third_iteration, tmp_path, flags):
    """Chen et al. 2013. A mask spreads a shell over its neighbours, so two are left out."""

    def randomise_phases(images):
        noise = np.fft.fft2(np.random.default_rng(1).normal(size=images.shape))
        return np.fft.ifft2(
            np.fft.fft2(images) * np.where(radii(2) > 9, noise / abs(noise), 1)
        ).real

    project = with_images(membrane, tmp_path, randomise_phases)
    run = refine(project, "job", f"{flags} --auto_iter_max 3")
    assert reported_fsc(third_iteration, 3)[12 : BOX // 2].mean() > 0.25
    for fsc in (reported_fsc(run, 3), reported_fsc(finish(run, 3), None)):
        assert fsc[7] > 0.5 and fsc[12 : BOX // 2].mean() < 0.08


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    project = SMALL.write(tmp_path_factory.mktemp("small"))
    return jobs.run_firn(project, "alone", [*SMALL.words, "--resume"]).succeeded()


@pytest.mark.parametrize("exchange", ["all", "all hosts=2"])
def test_ranks_do_not_change_the_result(alone, exchange):
    environment = {"FIRN_EXCHANGE": exchange}
    run = jobs.run_firn(alone.project, "ranks", SMALL.words, 3, environment).succeeded()
    assert not comparison.job_violations(SMALL, run, alone)


@pytest.mark.parametrize(("paths", "gpus"), [("", "0"), ("small", "0"), ("page", "0"), ("", "0,0")])
def test_gpu_agrees_with_the_cpu(device, alone, paths, gpus):
    environment = {"FIRN_GPU_PATHS": paths} if paths else {}
    device = [*device, gpus]
    run = jobs.run_firn(alone.project, "device", SMALL.words + device, 0, environment).succeeded()
    assert not comparison.job_violations(SMALL, run, alone)
    ends = finish(run, 2, backend=device), finish(alone, 2)
    assert (
        comparison.relative_error(*(mrc.read(e.folder / "run_class001.mrc") for e in ends)) < 0.01
    )


def test_a_continued_or_resumed_job_keeps_both_options(alone, tmp_path):
    shutil.copytree(alone.project, tmp_path, dirs_exist_ok=True)
    for path in [*tmp_path.glob("alone/run_it002*"), *tmp_path.glob("alone/RELION_*")]:
        path.unlink()
    for name, words in {
        "continued": ["--continue", "alone/run_it001_optimiser.star"],
        "alone": [*SMALL.words, "--resume"],
    }.items():
        run = jobs.run_firn(tmp_path, name, words).succeeded()
        assert comparison.relative_error(half_map(run, 2, 2), half_map(alone, 2, 2)) < 1e-3


@pytest.mark.parametrize(
    "case",
    [
        OPTIONS["screw_halves"],
        Case("gridded", small(count=100), f"{HALVES} --dont_skip_gridding"),
        Case("odd", small(count=100, box=25), f"{HALVES} --pad 1 --firstiter_cc", 2),
    ],
    ids=lambda case: case.name,
)
def test_other_kinds_of_job_give_maps_like_the_usual_ones(tmp_path, case):
    case.write(tmp_path)
    runs = [
        jobs.run_firn(tmp_path, name, case.words + flags.split()).succeeded()
        for name, flags in (("both", BOTH), ("plain", ""))
    ]
    assert comparison.relative_error(*(half_map(run, case.iterations, 1) for run in runs)) < 0.3


@pytest.mark.parametrize(
    ("flags", "count", "message"),
    [
        ("--nonuniform", 4, "add --split_random_halves"),
        ("--auto_mask", 4, "add --split_random_halves"),
        (f"{HALVES} --auto_mask --solvent_mask mask.mrc", 4, "give only one"),
        (f"{HALVES} --nonuniform", 3, "has only one image"),
    ],
)
def test_impossible_requests_are_refused(tmp_path, flags, count, message):
    case = Case("refused", small(count=count), flags)
    run = jobs.run_firn(case.write(tmp_path), "job", case.words)
    assert (run.status, run.markers) == (1, ["FAILURE"]) and message in run.stderr
