"""Gradient optimisation in 2D, for initial models and for 3D classes."""

import os
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from reference import gradient
from support import comparison, jobs, mrc, star
from support.cases import TINY, Case, small
from support.planar import planar

# Normalised images, so that a first visit and a later one see them on one scale.
IMAGES = small(box=16, pixel=6.0, symmetry="c2", classes=2, count=40, deviation=1, contrast=0.6)
GRADIENT = "--grad --grad_ini_subset 16 --grad_fin_subset 24 --grad_write_iter 1 --incr_size 10"
BUSY = f"{GRADIENT} --K 3 --center_classes --class_inactivity_threshold 0.97 --grad_write_iter 4"
MODES = {
    "2d": planar("2d", BUSY, IMAGES, iterations=10, without="--ref --ini_high"),
    "initial": Case(
        "initial",
        IMAGES,
        f"{BUSY} --K 2 --denovo_3dref --healpix_order 0 --pad 1 --maxsig 10",
        10,
        without="--ref --ini_high --norm --scale",
    ),
    "3d": Case(
        "3d",
        IMAGES,
        f"{BUSY} --firstiter_cc --grad_em_iters 1 --healpix_order 0 --maxsig 10",
        10,
    ),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return MODES["2d"].write(tmp_path_factory.mktemp("gradient"))


@pytest.fixture(scope="module")
def run_of(project):
    return cache(lambda mode: jobs.run_firn(project, mode, MODES[mode].words).succeeded())


def last_violations(run, other, symmetry="c1"):
    states = [comparison.read_iteration(job, 10) for job in (run, other)]
    found = comparison.errors(*states, symmetry)
    found["noise spectra"] /= 10  # files keep four digits of these images' noise
    return comparison.violations(found, comparison.MOVED_BY_TIES)


def general(run, number, kind):
    return star.read(run.project / f"{run.stem(number)}_{kind}.star")[f"{kind}_general"]


# ---- The update ----


def read_moments(run, number, grid, class_count):
    """From the files, which have the layout of RELION's, onto the reference's grid."""

    def part(order, index):
        stem = run.project / f"{run.stem(number)}_{order}moment"
        if grid.rank == 2:
            pairs = mrc.read(Path(f"{stem}.mrcs"))[index][None]
        else:
            pairs = mrc.read(Path(f"{stem}{index + 1:03}.mrc"))
        values = np.full(grid.shape, order - 1, complex)
        inner = grid.radii < min(grid.radius, pairs.shape[1] // 2)
        x, y, z = grid.points[inner].T
        z, y = z + len(pairs) // 2, y + pairs.shape[1] // 2
        values[inner] = pairs[z, y, 2 * x] + 1j * pairs[z, y, 2 * x + 1]
        return values

    return [
        gradient.Moments(np.array([part(1, c), part(1, class_count + c)]), part(2, c).real)
        for c in range(class_count)
    ]


# A long first phase, in which the step and T stay as they begin.
FIRST_PARTICLES = f"""{GRADIENT} --random_seed 0 --maxsig 8 --mu 0.8 --grad_ini_frac 0.89
    --grad_fin_frac 0.01"""
PLAIN_STEPS = {
    "images": (planar("images", f"{FIRST_PARTICLES} --sym c1", IMAGES, iterations=5), 0.9, 1),
    "maps": (Case("maps", IMAGES, f"{FIRST_PARTICLES} --ref classes.star", 5), 0.3, 4),
}


@pytest.mark.parametrize("name", PLAIN_STEPS)
def test_steps_equal_the_reference(project, backend, name):
    case, length, fudge = PLAIN_STEPS[name]
    run = jobs.run_firn(project, name, [*case.words, *backend]).succeeded()
    for number, actual in comparison.iterations(run, 2):
        plan, state = comparison.reference_plan(case.settings, run, number, actual)
        count = len(state.models[0].classes)
        before, after = (read_moments(run, n, plan.padded, count) for n in (number - 1, number))
        step = gradient.Step(16, length, fudge, 0.8)
        expected, moments = gradient.iterate(plan, state, before, step)
        found = comparison.errors(actual, expected, case.settings.sym)
        found["noise spectra"] /= 10
        assert not comparison.violations(found), number
        for own, plain in zip(after, moments, strict=True):
            assert np.linalg.norm(own.first - plain.first) < 2e-3 * np.linalg.norm(plain.first)
            assert np.median(np.abs(own.second - plain.second)[plain.second != 1]) < 1e-5


def test_the_schedule_has_relions_values(project):
    """RELION 5.0.1 gave these for the same flags."""
    flags = "--ref views.star --grad_ini_subset 30 --grad_fin_subset 38 --maxsig 1"
    case = planar("schedule", f"{GRADIENT} {flags}", IMAGES, iterations=20)
    run = jobs.run_firn(project, "schedule", case.words).succeeded()
    found = [
        (
            general(run, number, "optimiser").real("SgdSubsetSize"),
            general(run, number, "optimiser").real("GradCurrentStepsize"),
            general(run, number, "model").real("Tau2FudgeFactor"),
        )
        for number in (1, 6, 7, 8, 10, 16, 19, 20)
    ]
    expected = [
        (30, 0.899999, 1.000000),
        (30, 0.894059, 1.029703),
        (31, 0.864389, 2.500000),
        (32, 0.729152, 3.970297),
        (33, 0.335611, 3.999997),
        (38, 0.300001, 4.000000),
        (38, 0.300000, 4.000000),
        (-1, 0.300000, 4.000000),
    ]
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize(
    "flag",
    [
        "--grad_ini_frac 0.5",
        "--grad_fin_frac 0.5",
        "--grad_ini_subset 20",
        "--grad_fin_subset 30",
        "--grad_stepsize 0.6",
        "--grad_stepsize_scheme plain",
        "--tau2_fudge_scheme 2-step",
        "--mu 0.5",
        "--grad_em_iters 2",
        "--class_inactivity_threshold 0",
        "--no_init_blobs",
        "--maxsig 2",
    ],
)
def test_each_flag_has_an_effect(run_of, flag):
    usual = run_of("2d")
    run = jobs.run_firn(usual.project, "flag", MODES["2d"].with_flags(flag).words).succeeded()
    assert "maps" in last_violations(run, usual)


def test_a_dwindled_class_becomes_a_copy_and_sits_out_a_step(project):
    case = MODES["2d"].with_flags("--grad_write_iter 1")
    run = jobs.run_firn(
        project,
        "copied",
        replace(case, without=f"{case.without} --flatten_solvent --center_classes").words,
    )
    log = run.succeeded().stdout
    before, rest = log.split(" has dwindled, and starts again as a copy of class ", 1)
    copy, original = int(before.split()[-1]) - 1, int(rest.split()[0]) - 1
    number = before.count("Gradient optimisation iteration")
    assert number > 3
    old, new = (comparison.read_iteration(run, n).models[0].classes for n in (number - 1, number))
    assert (new[copy].volume == old[original].volume).all()
    assert (new[original].volume != old[original].volume).any()
    assert new[copy].weight == new[original].weight
    assert sum(c.weight for c in new) == pytest.approx(1, abs=1e-5)


def test_batches_are_drawn_afresh_and_only_some_iterations_are_written(run_of):
    run = run_of("2d")
    assert [path.name[6:9] for path in sorted(run.folder.glob("*_optimiser.star"))] == [
        "000",
        "004",
        "008",
        "010",
    ]
    classes = [
        comparison.column(comparison.read_iteration(run, n).particles, "class_index")
        for n in (4, 10)
    ]
    assert 24 < (classes[0] >= 0).sum() < 40
    assert (classes[1] >= 0).all()


# ---- Ranks and checkpoints ----


@pytest.mark.parametrize(
    ("mode", "route"), [("2d", "all"), ("initial", "all messages"), ("3d", "all")]
)
def test_ranks_agree(run_of, mode, route):
    alone = run_of(mode)
    assert "has dwindled" in alone.stdout
    run = jobs.run_firn(alone.project, "ranks", MODES[mode].words, 3, {"FIRN_EXCHANGE": route})
    assert not last_violations(run.succeeded(), alone)


@pytest.mark.parametrize(("mode", "ranks"), [("2d", 3), ("initial", 0), ("3d", 0)])
def test_a_continued_job_equals_the_unbroken_one(run_of, mode, ranks):
    whole = run_of(mode)
    words = ["--continue", f"{whole.stem(4)}_optimiser.star"]
    run = jobs.run_firn(whole.project, f"continued_{mode}", words, ranks).succeeded()
    assert not last_violations(run, whole)


def test_resuming_passes_over_a_checkpoint_with_damaged_moments(run_of):
    whole = run_of("initial")
    folder = shutil.copytree(whole.folder, whole.project / "resumed")
    (folder / "run_it010_optimiser.star").unlink()
    (folder / "run_it008_1moment004.mrc").write_bytes(b"")
    run = jobs.run_firn(whole.project, "resumed", [*MODES["initial"].words, "--resume"]).succeeded()
    assert "run_it008_1moment004.mrc' is cut short" in run.stdout + run.stderr
    assert "Continuing after iteration 4" in run.stdout
    assert not last_violations(run, whole)


@pytest.mark.parametrize("mode", MODES)
def test_a_gpu_agrees_with_the_cpu(project, device, mode):
    """Over few iterations, since a search that keeps few samples magnifies small differences."""
    words = replace(MODES[mode], iterations=3).words
    runs = [jobs.run_firn(project, f"on{len(d)}", [*words, *d]).succeeded() for d in (device, [])]
    states = [comparison.read_iteration(run, 3) for run in runs]
    assert comparison.errors(*states, "c1")["maps"] < 1e-2


# ---- The lines of RELION 5's GUI ----

RESOURCES = "--dont_combine_weights_via_disc --pool 3 --j 1 --pipeline_control job/"
SHARED = (
    f"--i particles.star --ctf --particle_diameter 67 --flatten_solvent --zero_mask {RESOURCES}"
)
CLASS2D = f"""relion_refine --o job/run {SHARED} --pad 2 --tau2_fudge 2 --K 3 --center_classes
    --oversampling 1 --psi_step 12 --offset_range 5 --offset_step 2 --norm --scale"""
VDAM = "--grad --class_inactivity_threshold 0.1 --grad_write_iter 10"
GUI_JOBS = {
    "classical": (f"{CLASS2D} --iter 3", "run_it003_classes.mrcs"),
    "gradient": (
        f"""{CLASS2D} {VDAM} --iter 4 && relion_refine --continue job/run_it004_optimiser.star
        --o job/run {VDAM} --iter 6 {RESOURCES} --pad 2 --tau2_fudge 2 --particle_diameter 67
        --oversampling 1 --psi_step 12 --offset_range 5 --offset_step 2""",
        "run_it006_classes.mrcs",
    ),
    "initial": (
        f"""relion_refine --o job/run --iter 4 --grad --denovo_3dref {SHARED} --K 1 --sym C1 --pad 1
        --oversampling 1 --healpix_order 1 --offset_range 6 --offset_step 2 --auto_sampling
        --tau2_fudge 4 && rm -f job/RELION_JOB_EXIT_SUCCESS && relion_align_symmetry
        --i job/run_it004_model.star --o job/initial_model.mrc --sym D2 --apply_sym
        --select_largest_class --pipeline_control job/""",
        "initial_model.mrc",
    ),
}


@pytest.mark.parametrize("name", GUI_JOBS)
def test_the_guis_lines_run_through_the_links(tmp_path, name):
    line, result = GUI_JOBS[name]
    TINY.write(tmp_path)
    links = Path(jobs.firn_program("firn_refine")).parents[1] / "relion-compat"
    done = subprocess.run(
        " ".join(line.split()),
        shell=True,
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{links}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert " firn_refine" in done.stdout and "hands this job over" not in done.stdout
    assert (tmp_path / "job" / "RELION_JOB_EXIT_SUCCESS").exists()
    assert mrc.read(tmp_path / "job" / result).std() > 0
