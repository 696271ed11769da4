"""Debian's RELION 3.1 against the reference and against firn, and as a reader of firn's files."""

import re
import subprocess
from dataclasses import replace

import pytest

from support import comparison, convergence, jobs, mrc, star, truth
from support.cases import CASES
from support.options import UNSHIFTED

COMPARABLE = [name for name, case in CASES.items() if case.relion and case.iterations]
# A second iteration shows what a first cannot: learned priors, norms and scales in use.
FOLLOWED_FURTHER = ("classes", "halves", "correlation")


def unperturbed(name):
    case = CASES[name].with_flags("--perturb 0")
    return case if name in FOLLOWED_FURTHER else replace(case, iterations=1)


@pytest.fixture(scope="module")
def relion_run(projects):
    runs = {}

    def run_of(name):
        if name not in runs:
            runs[name] = jobs.run_relion(projects(name), "relion", unperturbed(name).words)
        return runs[name]

    return run_of


def check_reference(case, run):
    assert run.status == 0, run.stderr
    assert not comparison.violations(comparison.start_errors(case.settings, run))
    for number, actual in comparison.iterations(run, case.iterations):
        expected = comparison.reference_step(case.settings, run, number, actual)
        found = comparison.errors(actual, expected, case.settings.sym)
        assert not comparison.violations(found, case.not_in_relion), f"iteration {number}"


def tool(project, *words):
    command = [jobs.relion_program(words[0]), *words[1:]]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", COMPARABLE)
def test_the_reference_agrees_with_relion(relion_run, name):
    check_reference(unperturbed(name), relion_run(name))


def test_the_reference_agrees_with_relion_on_mixed_sizes(projects):
    case = replace(CASES["mixed_sizes"], iterations=1).with_flags(f"{UNSHIFTED} --perturb 0")
    relion = jobs.run_relion(projects(case.name), "relion", case.words)
    check_reference(case, relion)
    firn = jobs.run_firn(projects(case.name), "firn", case.words).succeeded()
    ours, theirs = (comparison.read_iteration(run, 0).models[0].noise for run in (firn, relion))
    # RELION resamples to a whole number of pixels, and firn to the exact pixel size.
    assert ours[:, :-1] == pytest.approx(theirs[:, :-1], rel=0.2)


def test_the_reference_follows_relion_to_convergence(projects):
    """With a perturbed grid, through a change of sampling, to the joined last iteration."""
    case = CASES["convergence"]
    run = jobs.run_relion(projects(case.name), "relion", case.words)
    assert len(set(convergence.check_schedule(case.settings, run))) > 1
    check_reference(case, run)


@pytest.mark.parametrize("name", COMPARABLE)
def test_firn_agrees_with_relion(projects, relion_run, name):
    case, relion = replace(unperturbed(name), iterations=1), relion_run(name)
    firn = jobs.run_firn(projects(name), "firn", case.words).succeeded()
    actual, expected = (comparison.read_iteration(run, 1) for run in (firn, relion))
    found = comparison.errors(actual, expected, case.settings.sym)
    assert not comparison.violations(found, case.not_in_relion + comparison.MOVED_BY_TIES)

    ours, theirs = (
        star.read(run.project / f"{run.stem(1)}_sampling.star") for run in (firn, relion)
    )
    for label in ("AngleRot", "AngleTilt"):
        directions = theirs["sampling_directions"].reals(label)
        assert ours["sampling_directions"].reals(label) == pytest.approx(directions, abs=1e-4)

    ours, theirs = (
        star.read(run.project / f"{run.stem(1)}_optimiser.star")["optimiser_general"]
        for run in (firn, relion)
    )
    for label in ("ChangesOptimalOrientations", "ChangesOptimalOffsets", "ChangesOptimalClasses"):
        assert ours.real(label) == pytest.approx(theirs.real(label), rel=1e-4), label
    # Each program draws its own two dozen trial errors.
    for label in ("OverallAccuracyRotations", "OverallAccuracyTranslationsAngst"):
        assert ours.real(label) == pytest.approx(theirs.real(label), rel=0.25), label


@pytest.fixture(scope="module")
def refined(projects):
    jobs.relion_program("relion_refine")
    return jobs.run_firn(projects("convergence"), "firn", CASES["convergence"].words).succeeded()


def test_relion_postprocess_accepts_the_half_maps(refined):
    names = [f"{refined.stem()}_half{half}_class001_unfil.mrc" for half in (1, 2)]
    words = ["--i", names[0], "--mask", "mask.mrc", "--o", "firn/post", "--randomize_at_A", "20"]
    assert "FINAL RESOLUTION" in tool(refined.project, "relion_postprocess", *words)

    curve = star.read(refined.folder / "post.star")["fsc"]
    specimen = CASES["convergence"].specimen
    assert curve.reals("AngstromResolution")[1] == pytest.approx(specimen.box * specimen.pixel)
    fsc = truth.fsc(*(mrc.read(refined.project / name) for name in names))
    assert curve.reals("FourierShellCorrelationUnmaskedMaps") == pytest.approx(fsc, abs=1e-4)
    assert fsc[:5].min() > 0.8


def test_relion_reconstructs_the_map_from_the_written_poses(refined):
    words = ["--i", "firn/run_data.star", "--o", "firn/again.mrc", "--ctf", "--skip_gridding"]
    tool(refined.project, "relion_reconstruct", *words, "--sym", "d3")
    again, written = (mrc.read(refined.folder / name) for name in ("again.mrc", "run_class001.mrc"))
    assert truth.fsc(again, written)[1:5].min() > 0.9  # beyond, the unregularised map is noisy


def test_relion_reads_the_statistics_of_a_map(refined):
    line = tool(refined.project, "relion_image_handler", "--i", "firn/run_class001.mrc", "--stats")
    printed = {name: float(value) for name, value in re.findall(r"(\w+) ?= ([-\d.e]+)", line)}
    volume = mrc.read(refined.folder / "run_class001.mrc")
    assert printed["maxval"] == pytest.approx(volume.max(), rel=1e-4)
    assert printed["angpix"] == CASES["convergence"].specimen.pixel


@pytest.mark.parametrize("name", ["classes", "aberrations", "halves"])
def test_relion_continues_a_run_of_firn(projects, name):
    """Its next iteration is firn's, so it has read the whole state."""
    case, project = CASES[name].with_flags("--perturb 0"), projects(name)
    jobs.relion_program("relion_refine")
    firn = jobs.run_firn(project, "first", case.words).succeeded()
    words = ["--continue", f"{firn.stem(1)}_optimiser.star", "--dont_combine_weights_via_disc"]
    halves = case.settings.split_random_halves
    words += ["--auto_iter_max", "2"] if halves else []
    relion = jobs.run_relion(project, "continued", words, ranks=3 if halves else 0)
    assert relion.status == 0, relion.stderr
    actual, expected = (comparison.read_iteration(run, 2) for run in (firn, relion))
    found = comparison.errors(actual, expected, case.settings.sym)
    assert not comparison.violations(found, comparison.MOVED_BY_TIES)
