"""Refinement and classification of tilt stacks."""

import os
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from reference import files, tilts
from reference.state import parse_settings
from support import jobs, maps, mrc, star

COMMON = "--ios optimisation_set.star --ctf --random_seed 1 --j 1 --nr_parts_sigma2noise 999"
COARSE = f"{COMMON} --ref truth_1.mrc --particle_diameter 70 --ini_high 25 --incr_size 3"
COARSE += " --healpix_order 0 --offset_range 1 --offset_step 1 --scale --iter 1 --exhaustive"
USUAL = f"{COMMON} --ref reference.mrc --particle_diameter 90 --ini_high 25 --zero_mask"
USUAL += " --flatten_solvent --norm --scale --healpix_order 1 --offset_range 3 --offset_step 2"
REFINE = f"{USUAL} --auto_refine --split_random_halves --firstiter_cc --low_resol_join_halves 40"
SETS = {
    "few": "--particles 8 --box 24 --tilts 4 --tilt_step 30 --snr 0.1",
    "plain": "--particles 8 --box 24 --tilts 4 --tilt_step 30 --snr 0.1 --dont_premultiply",
    "many": "--particles 40 --box 32 --tilts 7 --tilt_step 16 --snr 0.2 --float16",
    "states": "--particles 160 --box 32 --tilts 5 --tilt_step 22 --snr 0.5 --classes 2",
}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    @cache
    def simulated(name):
        flags = f"--o job/ --j 1 --angpix 4 --shift 0.7 --lost_tilts 0.15 {SETS[name]}".split()
        flags += ["--per_micrograph", int(flags[flags.index("--particles") + 1]) // 2]
        folder = tmp_path_factory.mktemp(name)
        return jobs.run_companion(folder, "job", "firn_simulate", flags).succeeded().folder

    return simulated


def run(project, name, flags, backend=(), ranks=0, environment=None):
    name += "_gpu" * bool(backend)
    return jobs.run_firn(project, name, [*flags.split(), *backend], ranks, environment)


def particles(outcome, iteration=None):
    return star.read(outcome.project / f"{outcome.stem(iteration)}_data.star")["particles"]


def poses(table):
    return tilts.orientations(table), tilts.columns(table, "Origin{}Angst")


def distances(first, second):
    """In degrees and in angstrom."""
    cosines = ((first[0] * second[0]).sum(axis=(1, 2)) - 1) / 2
    return np.degrees(np.arccos(np.clip(cosines, -1, 1))), np.linalg.norm(
        first[1] - second[1], axis=1
    )


def same_poses(first, second):
    turns, moves = distances(first, second)
    return (turns < 0.1) & (moves < 0.01)


def errors(outcome, iteration=None):
    truth = star.read(outcome.project / "truth.star")["particles"]
    return distances(poses(particles(outcome, iteration)), poses(truth))


def relative(found, wanted):
    return np.linalg.norm(np.subtract(found, wanted)) / np.linalg.norm(wanted)


def check_iteration(outcome, flags, number):
    settings = parse_settings(flags.split())
    best, wanted = tilts.iterate(outcome.project, outcome.stem(), number, settings)
    table = particles(outcome, number)
    found = files.read_model(outcome.project, f"{outcome.stem(number)}_model.star", 1)
    expected = np.array([p.orientation for p in best]), np.array([p.origin for p in best])
    assert same_poses(poses(table), expected).all()
    assert list(table.integers("ClassNumber") - 1) == [p.class_index for p in best]
    assert table.reals("MaxValueProbDistribution") == pytest.approx(
        [p.weight for p in best], abs=2e-3
    )
    assert found.sigma_offset == pytest.approx(wanted.sigma_offset, rel=1e-3)
    for own, other in zip(found.classes, wanted.classes, strict=True):
        assert own.weight == pytest.approx(other.weight, abs=1e-3)
        assert relative(own.volume, other.volume) < 1e-3
        assert relative(own.ssnr, other.ssnr) < 1e-3
    if not settings.always_cc:
        assert found.noise == pytest.approx(wanted.noise, rel=1e-4)
        assert found.scales == pytest.approx(wanted.scales, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "flags", "last"),
    [
        ("few", "--zero_mask --K 2 --iter 2", 2),
        ("plain", "--sym C2 --pad 1", 1),
        ("few", "--zero_mask --always_cc", 1),
        ("few", "--zero_mask --oversampling 0", 1),
    ],
)
def test_an_iteration_agrees_with_the_reference(sets, backend, name, flags, last):
    flags = f"{COARSE.replace('--iter 1', '--iter 1' * (last == 1))} {flags}"
    outcome = run(sets(name), f"exact{len(flags)}", flags, backend).succeeded()
    check_iteration(outcome, flags, last)


@pytest.mark.parametrize("kernels", ["portable", "avx2"])
def test_other_kernels_and_threads_find_the_same_poses(sets, refined, kernels):
    environment = {"FIRN_CPU_KERNELS": kernels, "FIRN_CPU_PATHS": "small"}
    flags = REFINE.replace("--j 1", "--j 2") + " --auto_iter_max 2"
    outcome = run(sets("many"), kernels, flags, environment=environment)
    if "FIRN_CPU_KERNELS" in outcome.stderr:
        pytest.skip(outcome.stderr)
    assert same_poses(poses(particles(outcome, 2)), poses(particles(refined, 2))).mean() > 0.9


def test_the_screen_keeps_the_poses_of_an_exhaustive_search(sets, backend):
    whole = run(sets("many"), "whole", f"{USUAL} --iter 1 --exhaustive").succeeded()
    screened = run(sets("many"), "screened", f"{USUAL} --iter 1", backend).succeeded()
    assert same_poses(poses(particles(screened, 1)), poses(particles(whole, 1))).mean() >= 0.95


def test_a_gpu_climbs_to_the_peaks_of_the_cpu(sets, device):
    flags = REFINE.replace("--firstiter_cc", "--auto_iter_max 1").replace("90", "70")
    host, card = (run(sets("few"), "climbed", flags, words) for words in ([], device))
    turns, moves = distances(poses(particles(host, 1)), poses(particles(card, 1)))
    assert turns.max() < 0.2
    assert moves.max() < 0.1


def test_an_iteration_finds_the_poses_of_relion_5(sets):
    project, flags = sets("many"), f"{USUAL} --iter 1 --perturb 0"
    command = [jobs.relion5_program("relion_refine"), "--o", "relion/run", "--cpu", *flags.split()]
    theirs = jobs.Job(project, "relion", command, {}).wait().succeeded()
    ours = run(project, "ours", f"{flags} --exhaustive").succeeded()
    assert same_poses(poses(particles(ours, 1)), poses(particles(theirs, 1))).mean() >= 0.99

    more = ["--continue", f"{ours.stem(1)}_optimiser.star", "--iter", "2"]
    command = [command[0], "--o", "back/run", *more]  # with --cpu it would round the origins
    back = jobs.Job(project, "back", command, {}).wait().succeeded()
    forth = run(
        project, "forth", f"--continue {theirs.stem(1)}_optimiser.star --iter 2"
    ).succeeded()
    assert same_poses(poses(particles(forth, 2)), poses(particles(back, 2))).mean() >= 0.9


@pytest.fixture(scope="module")
def refined(sets):
    return run(sets("many"), "refined", REFINE).succeeded()


def check_refinement(outcome):
    turns, moves = errors(outcome.succeeded())
    assert np.median(turns) < 5
    assert np.median(moves) < 2
    final, truth = (
        mrc.read(outcome.project / n) for n in (f"{outcome.stem()}_class001.mrc", "truth_1.mrc")
    )
    assert maps.fsc(final, truth)[1:6].min() > 0.9


def test_a_refinement_finds_the_truth_and_names_its_files(refined):
    check_refinement(refined)
    for stem in (refined.stem(1), refined.stem()):
        (names,) = star.read(refined.project / f"{stem}_optimisation_set.star").values()
        assert names["TomoParticlesFile"] == [f"{stem}_data.star"]
        assert names["TomoTomogramsFile"] == ["tomograms.star"]
        data = star.read(refined.project / f"{stem}_data.star")
        assert data["general"].real("TomoSubTomosAre2DStacks") == 1
        sampling = star.read(refined.project / f"{stem}_sampling.star")["sampling_general"]
        assert sampling.real("Is3DTranslationalSampling") == 1
    assert (refined.folder / "report.html").exists()


def test_a_refinement_with_regularisers(sets, backend):
    check_refinement(
        run(sets("many"), "regularised", f"{REFINE} --nonuniform --auto_mask", backend)
    )


def test_ranks_find_the_poses_of_one_process(sets, refined):
    flags = REFINE.replace(
        "--ios optimisation_set.star", "--i particles.star --tomograms tomograms.star"
    )
    outcome = run(sets("many"), "ranks", flags, ranks=3)
    check_refinement(outcome)
    assert same_poses(poses(particles(outcome, 2)), poses(particles(refined, 2))).mean() > 0.9


def test_a_job_continues_without_its_optimisation_set(refined, tmp_path):
    project = shutil.copytree(refined.project, tmp_path / "project")
    (project / "optimisation_set.star").unlink()
    outcome = run(project, "again", f"--continue {refined.stem(2)}_optimiser.star --j 1")
    check_refinement(outcome)
    assert same_poses(poses(particles(outcome, 3)), poses(particles(refined, 3))).mean() > 0.9


def test_given_poses_are_kept_and_sorted_into_classes(sets, backend):
    project = sets("states")
    star.write(project / "maps.star", {"": {"ReferenceImage": ["truth_1.mrc", "truth_2.mrc"]}})
    flags = "--i truth.star --tomograms tomograms.star --ref maps.star --ctf --zero_mask --j 1"
    outcome = run(project, "sorted", f"{flags} --skip_align --iter 1", backend).succeeded()
    truth = star.read(project / "truth.star")["particles"]
    assert same_poses(poses(particles(outcome, 1)), poses(truth)).all()
    assert np.equal(particles(outcome, 1)["ClassNumber"], truth["ClassNumber"]).mean() > 0.95


def test_variability_tells_two_states_apart(sets, backend):
    project = sets("states")
    flags = "--i truth.star --tomograms tomograms.star --o motion/run --k 1 --resolution 16 --j 1"
    words = [*flags.split(), "--particle_diameter", "90", *backend]
    outcome = jobs.run_companion(project, "motion", "firn_variability", words).succeeded()
    table = star.read(outcome.folder / "run_data.star")["particles"]
    (label,) = (label for label in table if "Component" in label)
    assert abs(np.corrcoef(table.reals(label), table.reals("ClassNumber"))[0, 1]) > 0.8


def test_auto_classify_finds_two_states(sets):
    flags = f"{COMMON} --ref reference.mrc --ini_high 25 --particle_diameter 90 --auto_classify"
    flags += " --healpix_order 1"
    found = particles(run(sets("states"), "auto", flags).succeeded()).integers("ClassNumber")
    truth = star.read(sets("states") / "truth.star")["particles"].integers("ClassNumber")
    assert max((found == truth).mean(), (found == 3 - truth).mean()) > 0.9


def test_an_initial_model_is_a_map(sets):
    flags = f"{COMMON} --grad --iter 4 --particle_diameter 90 --zero_mask --healpix_order 1 --pad 1"
    outcome = run(sets("many"), "initial", f"{flags} --offset_range 3 --offset_step 2").succeeded()
    found = mrc.read(outcome.project / f"{outcome.stem(4)}_class001.mrc")
    assert maps.fsc(found, mrc.read(outcome.project / "truth_1.mrc"))[1] > 0.8


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{REFINE} --refine_ctf", "--refine_ctf does not work on tilt stacks"),
        (USUAL.replace("--ios optimisation_set", "--i particles"), "--tomograms"),
        (USUAL.replace("--ios optimisation_set", "--trajectories x --i particles"), "--tomograms"),
        (USUAL.replace("--offset_step 2", "--offset_step 0.05"), "too many offsets"),
    ],
)
def test_what_cannot_work_is_refused(sets, flags, message):
    maps.assert_refused(run(sets("many"), f"refused{len(flags)}", flags), message)


def test_a_warp_export_is_refined(tmp_path):
    source = Path(os.environ.get("FIRN_TEST_DATA", "absent")) / "formats/tomography/warptools"
    if not source.exists():
        pytest.skip("FIRN_TEST_DATA has no WarpTools export")
    project = shutil.copytree(source, tmp_path / "project")
    (found,) = project.glob("*_optimisation_set.star")
    flags = f"--ios {found.name} --ctf --zero_mask --skip_align --iter 1 --j 1 --no_init_blobs"
    outcome = run(project, "warp", flags).succeeded()
    assert np.isfinite(particles(outcome, 1).reals("LogLikeliContribution")).all()
    assert mrc.read(project / f"{outcome.stem(1)}_class001.mrc").std() > 0
