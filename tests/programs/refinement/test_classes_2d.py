"""2D classification against the reference and against RELION, on ranks, and continued."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from reference import fourier
from support import comparison, jobs, mrc, star
from support.cases import small
from support.edits import edit_values
from support.planar import PLAIN, SPECIAL, planar

CASES = PLAIN | SPECIAL
BLIND = planar(
    "blind", "--K 3 --center_classes", iterations=3, without="--ref --ini_high"
).with_specimen(micrographs=2)


@pytest.fixture(scope="module")
def project_of(tmp_path_factory):
    cases = CASES | {"blind": BLIND}
    return cache(lambda name: cases[name].write(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def relion_run(project_of):
    return cache(
        lambda name: jobs.run_relion(
            project_of(name), "relion", CASES[name].with_flags("--perturb 0").words
        )
    )


@pytest.fixture(scope="module")
def blind_run(project_of):
    return jobs.run_firn(project_of("blind"), "alone", BLIND.words).succeeded()


def averages(run, number):
    return mrc.read(run.project / f"{run.stem(number)}_classes.mrcs")


def last_violations(run, other, number):
    states = [comparison.read_iteration(job, number) for job in (run, other)]
    return comparison.violations(comparison.errors(*states, "c1"), comparison.MOVED_BY_TIES)


@pytest.mark.parametrize("name", PLAIN)
def test_iterations_equal_the_reference(project_of, backend, name):
    case = CASES[name]
    run = jobs.run_firn(project_of(name), "firn", [*case.words, *backend]).succeeded()
    assert not comparison.violations(comparison.start_errors(case.settings, run))
    for number, actual in comparison.iterations(run, case.iterations):
        expected = comparison.reference_step(case.settings, run, number, actual)
        assert not comparison.violations(comparison.errors(actual, expected, "c1")), number


@pytest.mark.parametrize("name", CASES)
def test_iterations_equal_relions(project_of, relion_run, name):
    case, relion = CASES[name].with_flags("--perturb 0"), relion_run(name)
    assert relion.status == 0, relion.stderr
    run = jobs.run_firn(project_of(name), "unperturbed", case.words).succeeded()
    assert not comparison.job_violations(case, run, relion, case.not_in_relion)
    unmasked = [mrc.read(job.folder / "run_unmasked_classes.mrcs") for job in (run, relion)]
    assert comparison.relative_error(*unmasked) < 1e-3 * case.map_leeway


def test_each_program_continues_the_others_job(relion_run):
    """RELION 3.1 does not continue its own 2D jobs exactly, so that is what it is held to."""
    relion = relion_run("views")
    words = ["--continue", f"{relion.stem(1)}_optimiser.star"]
    run = jobs.run_firn(relion.project, "taken_up", words).succeeded()
    assert not last_violations(run, relion, 2)
    own = jobs.run_relion(relion.project, "own", words)
    back = jobs.run_relion(relion.project, "back", ["--continue", f"{run.stem(1)}_optimiser.star"])
    assert back.status == 0, back.stderr
    assert comparison.relative_error(averages(back, 2), averages(own, 2)) < 1e-3


def test_ranks_and_threads_agree_without_a_reference(blind_run):
    words = [*BLIND.words, "--j", "2"]
    run = jobs.run_firn(blind_run.project, "ranks", words, 3, {"FIRN_EXCHANGE": "all messages"})
    assert not comparison.job_violations(BLIND, run.succeeded(), blind_run)


def test_a_continued_job_equals_the_unbroken_one(blind_run):
    for number in (0, 1):
        words = ["--continue", f"{blind_run.stem(number)}_optimiser.star"]
        run = jobs.run_firn(blind_run.project, f"from{number}", words).succeeded()
        assert not last_violations(run, blind_run, 3)


def test_a_start_without_blobs_has_the_radial_profile_of_the_images(project_of):
    case = replace(BLIND, iterations=0, without="--ref --ctf --zero_mask")
    words = case.with_flags("--no_init_blobs --K 1 --ini_high 12 --iter 0").words
    run = jobs.run_firn(project_of("blind"), "mean", words).succeeded()
    images = np.concatenate([mrc.read(path) for path in run.project.glob("stack*.mrcs")])
    rings = fourier.radii(24, 2).astype(int) // 2
    profiles = [
        fourier.shell_means(image, rings, 10)
        for image in (averages(run, 0)[0], fourier.lowpass(images.mean(0), 8))
    ]
    assert comparison.relative_error(*profiles) < 0.1


def test_blobs_differ_between_classes_and_stay_in_the_mask(blind_run):
    blobs = averages(blind_run, 0)
    assert np.corrcoef(blobs.reshape(3, -1))[np.triu_indices(3, 1)].max() < 0.999
    assert not blobs[:, fourier.radii(24, 2) > 0.35 * 24 + 5].any()


def test_centring_brings_an_average_to_the_middle(tmp_path):
    case = planar("centred", "--ref 000003@views.mrcs --center_classes --offset_range 6")
    case.write(tmp_path)
    edit_values("views.mrcs", lambda views: np.roll(views, 3, axis=2))(tmp_path)

    def offset_px(words):
        (image,) = np.maximum(averages(jobs.run_firn(tmp_path, "job", words).succeeded(), 1), 0)
        return np.hypot(
            *(np.indices(image.shape) - 12).reshape(2, -1) @ image.ravel() / image.sum()
        )

    assert offset_px(case.words) < 0.4
    assert offset_px(replace(case, without="--center_classes").words) > 1


def test_a_stack_gives_one_class_an_image_and_one_image_is_split(project_of):
    case = replace(CASES["views"], iterations=1)
    runs = [
        jobs.run_firn(project_of("views"), f"given{i}", case.with_flags(flags).words).succeeded()
        for i, flags in enumerate(("", "--ref views.mrcs", "--ref 1@views.mrcs --K 2"))
    ]
    assert (averages(runs[0], 1) == averages(runs[1], 1)).all()
    first, second = averages(runs[2], 1)
    assert first.any() and second.any() and (first != second).any()


@pytest.mark.parametrize(
    ("flags", "label", "block", "test"),
    [
        ("--allow_coarser_sampling --psi_step 2", "PsiStep", "sampling", lambda step: step > 10),
        (
            "--auto_sampling --auto_ignore_angles --auto_resol_angles --psi_step 90",
            "PsiStep",
            "sampling",
            lambda step: step == 45,
        ),
        ("--fast_subsets --K 1 --iter 20", "SgdSubsetSize", "optimiser", lambda size: size == 100),
    ],
)
def test_the_schedule_has_its_2d_rules(tmp_path, flags, label, block, test):
    case = planar("rules", flags, small(box=16, pixel=6.0, count=110), iterations=0)
    case = case.with_flags("--ref 1@views.mrcs" if "fast" in flags else "--iter 2")
    run = jobs.run_firn(case.write(tmp_path), "job", case.words).succeeded()
    table = star.read(tmp_path / f"{run.stem(2)}_{block}.star")[f"{block}_general"]
    assert test(table.real(label))


@pytest.mark.parametrize(
    ("flags", "edit", "message"),
    [
        ("--solvent_mask mask.mrc", None, "mask.mrc.* needs one square image"),
        ("--ref class1.mrc --solvent_mask disc.mrc", None, "disc.mrc"),
        ("", lambda views: views * [[[1]], [[np.nan]], [[1]]], "2@views.mrcs' is not finite"),
        ("", lambda views: views * [[[1]], [[1]], [[0]]], "3@views.mrcs' is all zero"),
        ("", lambda views: views[:, 2:-2, 2:-2], "box 20 .* --trust_ref_size"),
        ("--ref 1@views.mrcs --auto_refine --split_random_halves", None, "needs a 3D map"),
        ("--helical_outer_diameter 50", None, "rlnAnglePsiPrior"),
        ("--helix", None, "--helical_rise_initial"),
    ],
)
def test_bad_input_is_refused(tmp_path, flags, edit, message):
    case = CASES["views"].with_flags(flags)
    case.write(tmp_path)
    if edit:
        edit_values("views.mrcs", edit)(tmp_path)
    run = jobs.run_firn(tmp_path, "job", case.words)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.search(message, run.stderr), run.stderr
