"""Whole jobs: they find the truth, on any number of ranks, and stop when asked."""

import signal
import subprocess
import time

import numpy as np
import pytest

from reference.geometry import orientation_distance
from reference.state import parse_settings
from support import comparison, convergence, jobs, mrc, star, truth
from support.cases import CASES, TINY
from support.specimen import Specimen

# What RELION 5's GUI sends, but for the sizes and the symmetry of the specimen.
GUI_FLAGS = """--i particles.star --ref reference.mrc --firstiter_cc --trust_ref_size
    --dont_combine_weights_via_disc --pool 3 --pad 2 --ctf --flatten_solvent --zero_mask
    --oversampling 1 --healpix_order 2 --offset_range 5 --offset_step 2 --norm --scale
    --random_seed 1"""
CLASS3D = (
    f"{GUI_FLAGS} --ini_high 14 --particle_diameter 96 --iter 10 --tau2_fudge 4 --K 2 --sym C4"
)
REFINE3D = f"""{GUI_FLAGS} --ini_high 20 --particle_diameter 76 --auto_refine --split_random_halves
    --auto_local_healpix_order 4 --sym D2 --low_resol_join_halves 40"""


@pytest.fixture
def two_shapes(tmp_path):
    """From firn_simulate: a phantom with and without a lobe. The reference is their mean."""
    flags = "--o . --particles 240 --box 32 --sym C4 --classes 2 --snr 0.3 --ref_lowpass 10"
    command = [jobs.firn_program("firn_simulate"), *flags.split()]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    return tmp_path


@pytest.fixture
def one_shape(tmp_path):
    """From the tests' own simulator, with a reference on another grey scale."""
    specimen = Specimen(count=120, symmetry="d2", contrast=1.5, deviation=1, micrographs=4)
    specimen.write(tmp_path)
    mrc.write(tmp_path / "reference.mrc", 37 * mrc.read(tmp_path / "class1.mrc"), specimen.pixel)
    return tmp_path


def pose_errors(run, stem, symmetry):
    """Medians, in degrees and in angstrom."""
    found, known = (
        star.read(run.project / name)["particles"] for name in (f"{stem}_data.star", "truth.star")
    )
    assert found["ImageName"] == known["ImageName"]
    angles = orientation_distance(truth.angles(found), truth.angles(known), symmetry)
    origins = np.linalg.norm(truth.origins(found) - truth.origins(known), axis=1)
    return np.median(angles), np.median(origins)


def check_classification(run):
    assert run.succeeded().stderr == ""
    for number in range(11):
        written = {path.name for path in run.folder.glob(f"run_it{number:03}_*")}
        names = ["data.star", "model.star", "optimiser.star", "sampling.star"]
        names += [f"class00{c}{end}" for c in (1, 2) for end in (".mrc", "_angdist.bild")]
        assert written == {f"run_it{number:03}_{name}" for name in names}

    found, known = (
        star.read(path)["particles"].integers("ClassNumber")
        for path in (run.folder / "run_it010_data.star", run.project / "truth.star")
    )
    agreement = np.mean(found == known)
    assert max(agreement, 1 - agreement) > 0.9
    # Over shells 1 to 7, a class's FSC with the other shape falls to about 0.3.
    for c, shape in enumerate((1, 2) if agreement > 0.5 else (2, 1), 1):
        paths = run.folder / f"run_it010_class00{c}.mrc", run.project / f"truth_{shape}.mrc"
        assert truth.fsc(*map(mrc.read, paths))[1:8].min() > 0.5
    angle, origin = pose_errors(run, run.stem(10), "c4")
    assert angle < 18 and origin < 3.2


def check_refinement(run, exhaustive):
    assert run.succeeded().stderr == ""
    assert "Auto-refine: Refinement has converged" in run.stdout
    if exhaustive:
        assert max(convergence.check_schedule(parse_settings(REFINE3D.split()), run)) > 2
    assert ("Off the grid" in run.stdout) != exhaustive
    names = ["class001.mrc", "class001_angdist.bild"]
    names += [f"{kind}.star" for kind in ("data", "model", "optimiser", "sampling", "views")]
    names += [f"half{half}_class001_unfil.mrc" for half in (1, 2)]
    written = {path.name for path in run.folder.glob("run_*") if "_it" not in path.name}
    assert written == {f"run_{name}" for name in names}

    found, known = mrc.read(run.folder / "run_class001.mrc"), mrc.read(run.project / "class1.mrc")
    assert truth.fsc(found, known)[:8].min() > 0.9
    # The map has the grey scale of the particles, not that of the start.
    assert np.vdot(found, known) / np.vdot(known, known) == pytest.approx(1, abs=0.15)
    angle, origin = pose_errors(run, run.stem(), "d2")
    assert angle < 4 and origin < 1


def test_classification_finds_both_shapes(two_shapes):
    check_classification(jobs.run_firn(two_shapes, "job", [*CLASS3D.split(), "--j", "2"]))


@pytest.mark.parametrize("flags", [[], ["--exhaustive"]])
def test_refinement_converges_to_the_truth(one_shape, flags):
    run = jobs.run_firn(one_shape, "job", REFINE3D.split() + flags, ranks=3)
    check_refinement(run, exhaustive=bool(flags))


def test_gpu_classification_finds_both_shapes(device, two_shapes):
    check_classification(jobs.run_firn(two_shapes, "job", [*CLASS3D.split(), *device, ""]))


@pytest.mark.parametrize("flags", [[], ["--exhaustive"]])
def test_gpu_refinement_converges_to_the_truth(device, one_shape, flags):
    run = jobs.run_firn(one_shape, "job", REFINE3D.split() + flags + device)
    check_refinement(run, exhaustive=bool(flags))


def check_same_job(case, run, other):
    assert not comparison.job_violations(case, run.succeeded(), other.succeeded())


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("convergence", ranks) for ranks in (1, 2, 3, 4)] + [("class_split", 3), ("noise_fill", 4)],
)
def test_ranks_do_not_change_the_result(projects, name, ranks):
    case = CASES[name]
    alone = jobs.run_firn(projects(name), f"alone{ranks}", case.words)
    check_same_job(case, jobs.run_firn(projects(name), f"ranks{ranks}", case.words, ranks), alone)


def test_gpu_serves_two_followers(device, projects):
    case, project = CASES["halves"], projects("halves")
    shared = jobs.run_firn(project, "shared", [*case.words, *device, "0:0"], ranks=3)
    check_same_job(case, shared, jobs.run_firn(project, "unshared", case.words + device))


def test_more_ranks_than_particles_change_nothing(tmp_path):
    case = TINY.with_specimen(count=2)
    project = case.write(tmp_path)
    alone = jobs.run_firn(project, "alone", case.words)
    check_same_job(case, jobs.run_firn(project, "ranks", case.words, ranks=4), alone)


def test_one_thread_repeats_bit_for_bit_and_another_seed_does_not(projects):
    case, project = CASES["class_split"], projects("class_split")

    def contents(seed):
        run = jobs.run_firn(project, "repeat", [*case.words, "--random_seed", seed]).succeeded()
        paths = [run.folder / "run_it003_data.star", run.folder / "run_it003_model.star"]
        maps = sorted(run.folder.glob("run_it003_class*.mrc"))
        return [path.read_text() for path in paths] + [mrc.read(path).tobytes() for path in maps]

    first = contents("5")
    assert contents("5") == first
    assert all(ours != theirs for ours, theirs in zip(contents("6"), first, strict=True))


def start_endless_job(project, ranks):
    """Returns once the job has written its first iteration."""
    job = jobs.start_firn(TINY.write(project), "job", [*TINY.words, "--iter", "100000"], ranks)
    while not (job.folder / "run_it001_optimiser.star").exists():
        assert job.process.poll() is None, job.wait().stderr
        time.sleep(0.01)
    return job


def check_aborted(run):
    assert (run.status, run.markers) == (2, ["ABORTED"]), run.stderr
    newest = max(run.folder.glob("run_it*_optimiser.star"))
    assert newest.name in run.stdout + run.stderr
    number = int(newest.name.split("_")[1][2:])
    assert comparison.read_iteration(run, number).iteration == number


@pytest.mark.parametrize("ranks", [0, 3])
def test_an_abort_request_stops_the_job(tmp_path, ranks):
    job = start_endless_job(tmp_path, ranks)
    (job.folder / "RELION_JOB_ABORT_NOW").touch()
    check_aborted(job.wait())
    assert (job.folder / "RELION_JOB_ABORT_NOW").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_job(tmp_path, number):
    job = start_endless_job(tmp_path, 0)
    job.process.send_signal(number)
    check_aborted(job.wait())


def test_every_visible_iteration_is_complete_after_a_kill(tmp_path):
    job = start_endless_job(tmp_path, 0)
    job.process.kill()
    run = job.wait()
    for path in run.folder.glob("run_it*_optimiser.star"):
        number = int(path.name.split("_")[1][2:])
        assert len(comparison.read_iteration(run, number).particles) == TINY.specimen.count
