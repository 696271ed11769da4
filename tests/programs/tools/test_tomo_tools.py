"""firn_tomo_subtomo and firn_tomo_reconstruct_particle, on simulated tilt series."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import jobs, maps, mrc, star

EXTRACT, RECONSTRUCT = "tomo_subtomo", "tomo_reconstruct_particle"
FILES = "--p picks.star --t tomograms.star"
TILTS, COUNT = 9, 16
ORIGINS = [f"Origin{axis}Angst" for axis in "XYZ"]
CENTRES = [f"CenteredCoordinate{axis}Angst" for axis in "XYZ"]


def run(project, program, flags, name="job", ranks=0):
    words = f"--o {name}/ --j 1 {flags}".split()
    return jobs.run_companion(project, name, f"firn_{program}", words, ranks)


def simulate(folder, flags):
    flags += f" --tilts {TILTS} --tilt_step 12 --box 32 --angpix 4 --micrographs --shift 0.5"
    project = run(folder, "simulate", f"{flags} --particles {COUNT}").succeeded().folder
    blocks = star.read(project / "truth.star")
    blocks["particles"]["RandomSubset"] = [1, 2] * (COUNT // 2)
    write_particles(project / "picks.star", blocks)
    return project


def write_particles(path, blocks):
    star.write(path, {name: table for name, table in blocks.items() if name != "general"})


def edit(path, block, **columns):
    blocks = star.read(path)
    blocks[block] |= columns
    write_particles(path, blocks)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """No noise, and no neighbours."""
    return simulate(tmp_path_factory.mktemp("clean"), "--noise none --per_micrograph 1")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """The first particle leaves the images at some tilts, and the second is outside them."""
    project = simulate(tmp_path_factory.mktemp("noisy"), "--per_micrograph 8 --snr 0.5")
    x = star.read(project / "picks.star")["particles"].reals(CENTRES[0])
    edit(project / "picks.star", "particles", **{CENTRES[0]: [-370.0, 5000.0, *x[2:]]})
    return project


@pytest.fixture
def project(noisy, tmp_path):
    return shutil.copytree(noisy, tmp_path / "project")


def stacks(outcome):
    table = star.read(outcome.folder / "particles.star")["particles"]
    return [mrc.read(outcome.project / name) for name in table["ImageName"]]


def difference(found, wanted):
    assert found.shape == wanted.shape
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def assert_same_stacks(found, wanted, tolerance=1e-5):
    pairs = zip(stacks(found), stacks(wanted), strict=True)
    assert max(difference(*pair) for pair in pairs) <= tolerance


def test_stacks_are_those_that_the_simulator_makes_directly(clean):
    flags = f"{FILES} --b 32 --stack2d --no_circle_crop --dont_apply_offsets"
    outcome = run(clean, EXTRACT, flags, "plain").succeeded()
    truth = star.read(clean / "truth.star")["particles"]
    # The box cuts off a little of what the CTF spreads.
    for stack, name in zip(stacks(outcome), truth["ImageName"], strict=True):
        assert difference(stack, mrc.read(clean / name)) < 0.05


def test_simulated_stacks_lack_the_tilts_that_their_flags_say(tmp_path):
    flags = "--tilts 7 --particles 6 --box 16"
    whole = run(tmp_path, "simulate", flags, "whole").succeeded().folder
    some = run(tmp_path, "simulate", f"{flags} --lost_tilts 0.5", "some").succeeded().folder
    table = star.read(some / "particles.star")["particles"]
    visible = np.array([text[1:-1].split(",") for text in table["TomoVisibleFrames"]]) == "1"
    assert visible[:, 3].all() and not visible.all()
    for name, kept in zip(table["ImageName"], visible, strict=True):
        np.testing.assert_array_equal(mrc.read(some / name), mrc.read(whole / name)[kept])
    for wrong in ("--tilt_step 30", "--beam_tilt 1"):
        maps.assert_refused(run(tmp_path, "simulate", f"{flags} {wrong}"), wrong.split()[0])


@pytest.mark.parametrize(("box", "binning"), [(32, 1), (21, 1.55), (16, 2)])
def test_the_map_is_the_true_one_at_any_binning(clean, box, binning):
    """The second has an odd box and an odd window, which is no whole number of its pixels."""
    flags = f"{FILES} --b {box} --bin {binning} --taper 2"
    outcome = run(clean, RECONSTRUCT, flags, f"map{box}").succeeded()
    pixel = 4 * round(box * binning) / box
    assert mrc.pixel_angstrom(outcome.folder / "merged.mrc") == pytest.approx(pixel, 1e-5)
    # The true map's Fourier series, at the new voxels.
    k = np.fft.fftfreq(32, 4)
    waves = np.exp(2j * np.pi * np.outer((np.arange(box) - box // 2) * pixel, k))
    waves *= abs(k) < 0.5 / pixel
    spectrum = np.fft.fftn(np.fft.ifftshift(mrc.read(clean / "truth_1.mrc")))
    truth = np.einsum("abc,za,yb,xc->zyx", spectrum, waves, waves, waves, optimize=True).real
    assert maps.fsc(mrc.read(outcome.folder / "merged.mrc"), truth)[2:7].min() > 0.97
    halves = [mrc.read(outcome.folder / f"weight_half{half}.mrc") for half in (1, 2)]
    assert difference(mrc.read(outcome.folder / "weight_merged.mrc"), sum(halves)) < 1e-5


def test_the_table_describes_the_stacks(project):
    flags = f"{FILES} --b 24 --crop 16 --bin 2 --max_dose 20 --stack2d --float16"
    outcome = run(project, EXTRACT, flags).succeeded()
    assert f"1 of {COUNT} particles are left out" in outcome.stdout
    blocks = star.read(outcome.folder / "particles.star")
    assert blocks["general"].real("TomoSubTomosAre2DStacks") == 1
    assert [blocks["optics"].real(f"Image{size}") for size in ("PixelSize", "Size")] == [8, 16]
    table = blocks["particles"]
    assert table["TomoVisibleFrames"][-1] == "[0,1,1,1,1,1,1,1,0]"
    counts = [flags.count("1") for flags in table["TomoVisibleFrames"]]
    assert 0 < counts[0] < 7 and [len(stack) for stack in stacks(outcome)] == counts
    assert not any(table.reals(label).any() for label in ORIGINS)
    # The origins have moved into the coordinates, so the result is its own input.
    again = run(project, EXTRACT, flags.replace(FILES, "--i job/optimisation_set.star"), "again")
    assert_same_stacks(again.succeeded(), outcome, 1e-3)


def test_one_stack_of_tilts_in_the_old_layout_gives_the_same(project):
    usual = run(project, EXTRACT, f"{FILES} --b 16 --stack2d").succeeded()
    blocks = star.read(project / "tomograms.star")
    for name in blocks["global"].pop("TomoTiltSeriesStarFile"):
        blocks |= star.read(project / name)
    names = blocks["global"]["TomoName"]
    for name in names:
        images = [mrc.read(project / path) for path in blocks[name].pop("MicrographName")]
        mrc.write(project / f"{name}.st", np.concatenate(images), 4)
    blocks["global"]["TomoTiltSeriesName"] = [f"{name}.st:mrc" for name in names]
    star.write(project / "old.star", blocks)
    picks = star.read(project / "picks.star")["particles"]
    del picks["OpticsGroup"], picks["TomoParticleName"], picks["ImageName"]
    star.write(project / "bare.star", {"particles": picks})
    old = run(project, EXTRACT, "--p bare.star --t old.star --b 16 --stack2d", "old")
    assert_same_stacks(old.succeeded(), usual)


def write_trajectories(project, motion):
    names = star.read(project / "picks.star")["particles"]["TomoParticleName"]
    blocks = {name: dict(zip(ORIGINS, motion(), strict=True)) for name in names}
    star.write(project / "motion.star", blocks)
    text = (project / "motion.star").read_text()
    (project / "motion.star").write_text(f"data_general\n\n_rlnParticleNumber {COUNT}\n\n{text}")


def test_a_trajectory_moves_the_window(project):
    write_trajectories(project, lambda: np.outer([3.0, -2.0, 5.0], np.ones(TILTS)))
    flags = f"{FILES} --b 16 --stack2d --no_ctf"
    moving = run(project, EXTRACT, f"{flags} --mot motion.star", "moving").succeeded()
    table = star.read(project / "picks.star")["particles"]
    moved = {label: table.reals(label) + by for label, by in zip(CENTRES, (3, -2, 5), strict=True)}
    edit(project / "picks.star", "particles", **moved)
    assert_same_stacks(run(project, EXTRACT, flags).succeeded(), moving)
    assert "moving/motion.star" in (moving.folder / "optimisation_set.star").read_text()
    assert len(star.read(moving.folder / "motion.star")) == COUNT  # data_general, less one particle


def test_rows_of_one_name_get_stacks_of_their_own(project):
    usual = run(project, EXTRACT, f"{FILES} --b 16 --stack2d", "usual").succeeded()
    edit(project / "picks.star", "particles", TomoParticleName=["TS_001/1"] * COUNT)
    assert_same_stacks(run(project, EXTRACT, f"{FILES} --b 16 --stack2d").succeeded(), usual)


def test_only_what_was_made_from_the_same_inputs_counts_as_finished(project):
    flags = f"{FILES} --b 16 --stack2d --only_do_unfinished"
    run(project, EXTRACT, flags).succeeded()
    assert "2 tilt series were extracted before" in run(project, EXTRACT, flags).stdout
    (project / "job/Subtomograms/TS_002/3_stack2d.mrcs").unlink()
    assert "1 tilt series were extracted before" in run(project, EXTRACT, flags).stdout
    edit(project / "TiltSeries/TS_001.star", "TS_001", DefocusU=[9000.0] * TILTS)
    assert "1 tilt series were extracted before" in run(project, EXTRACT, flags).stdout
    changed = run(project, EXTRACT, f"{flags} --no_ic").succeeded()
    assert "extracted before" not in changed.stdout
    assert_same_stacks(changed, run(project, EXTRACT, f"{flags} --no_ic", "fresh"), 0)


def test_ranks_and_threads_change_nothing(project):
    for program, flags in ((EXTRACT, "--stack2d"), (RECONSTRUCT, "--sym C3")):
        alone = run(project, program, f"{FILES} --b 16 {flags}", f"alone_{program}").succeeded()
        shared = run(project, program, f"{FILES} --b 16 {flags} --j 2", program, 3).succeeded()
        paths = list(alone.folder.rglob("*.mrc*"))
        assert len(paths) >= 9
        for path in paths:
            twin = shared.folder / path.relative_to(alone.folder)
            assert difference(mrc.read(twin), mrc.read(path)) < 1e-5


def spoil_image(project):
    image = mrc.read(project / "TiltSeries/TS_001_005.mrc").copy()
    image[0, 7, 9] = np.nan
    mrc.write(project / "TiltSeries/TS_001_005.mrc", image, 4)


def zero_shifts(project):
    rows = {"TomoProjX": "[1,0,0,0]", "TomoProjY": "[0,1,0,0]", "TomoProjZ": "[0,0,1,0]"}
    edit(project / "TiltSeries/TS_001.star", "TS_001", **{k: [v] * TILTS for k, v in rows.items()})


def deform(project):
    coefficients = ["[0,0.5]"] * TILTS
    edit(project / "TiltSeries/TS_001.star", "TS_001", TomoDeformationCoefficients=coefficients)


def set_picks(**values):
    columns = {label: [value] * COUNT for label, value in values.items()}
    return lambda project: edit(project / "picks.star", "particles", **columns)


FAULTS = {
    "missing_image": (lambda p: (p / "TiltSeries/TS_002_004.mrc").unlink(), "TS_002_004.mrc"),
    "short_image": (lambda p: os.truncate(p / "TiltSeries/TS_002_004.mrc", 2000), "TS_002_004.mrc"),
    "other_size": (
        lambda p: mrc.write(p / "TiltSeries/TS_002_004.mrc", np.ones((1, 9, 9)), 4),
        "has 9 x 9 pixels",
    ),
    "nan_pixel": (spoil_image, "TS_001_005.mrc': pixel (9, 7) is not finite"),
    "missing_table": (lambda p: (p / "TiltSeries/TS_002.star").unlink(), "TS_002.star"),
    "unknown_series": (set_picks(TomoName="TS_009"), "'TS_009'"),
    "all_outside": (set_picks(CenteredCoordinateYAngst=1e5), "no particle of 'picks.star'"),
    "warp": (zero_shifts, "WarpTools"),
    "deformations": (deform, "2D deformations"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_is_named_and_nothing_is_written(project, fault):
    spoil, message = FAULTS[fault]
    spoil(project)
    for program, flags in ((EXTRACT, "--stack2d"), (RECONSTRUCT, "")):
        outcome = run(project, program, f"{FILES} --b 16 {flags}", program)
        maps.assert_refused(outcome, message)
        assert not list(outcome.folder.rglob("*.mrcs")) + list(outcome.folder.glob("*.star"))


def test_inputs_and_other_folders_are_spared(project):
    flags = "--i optimisation_set.star --b 16 --stack2d --o ."
    maps.assert_refused(run(project, EXTRACT, flags), "would replace the input")
    set_picks(TomoParticleName="../../TiltSeries/1")(project)
    maps.assert_refused(run(project, EXTRACT, f"{FILES} --b 16 --stack2d"), "take '..' out")


def test_halves_that_share_particles_are_refused_and_can_be_mended(project):
    blocks = star.read(project / "truth.star")
    blocks["particles"] = {label: column * 2 for label, column in blocks["particles"].items()}
    blocks["particles"]["RandomSubset"] = [1, 2] * (COUNT // 2) + [2, 1] * (COUNT // 2)
    write_particles(project / "picks.star", blocks)
    refused = run(project, RECONSTRUCT, f"{FILES} --b 16")
    maps.assert_refused(refused, "--keep_halves", "firn_star_handler")
    mend = refused.stderr[refused.stderr.index("firn_star_handler") :].split("\n")[0].split()
    subprocess.run([jobs.firn_program(mend[0]), *mend[1:]], cwd=project, check=True)
    mended = mend[mend.index("--o") + 1]
    run(project, RECONSTRUCT, f"--p {mended} --t tomograms.star --b 16").succeeded()


@pytest.mark.parametrize(
    ("program", "flags", "obstacle"),
    [
        (EXTRACT, "", "3D pseudo-subtomograms"),
        (EXTRACT, "--stack2d", "2D deformations"),
        (RECONSTRUCT, "--nr_helical_asu 3", "--nr_helical_asu"),
    ],
)
def test_links_hand_over_what_firn_leaves_out(project, program, flags, obstacle):
    deform(project)
    stand_in = project / f"relion_{program}"
    stand_in.write_text("#!/bin/sh\necho handed over\n")
    stand_in.chmod(0o755)
    link = Path(jobs.firn_program(f"firn_{program}")).parents[1] / "relion-compat" / stand_in.name
    words = [link, *f"{FILES} --o job/ --b 16 {flags}".split()]
    result = subprocess.run(
        words, cwd=project, env=os.environ | {"PATH": str(project)}, capture_output=True, text=True
    )
    assert obstacle in result.stdout and "handed over" in result.stdout


def test_post_processing_takes_and_extends_an_optimisation_set(project):
    run(project, RECONSTRUCT, f"{FILES} --b 32").succeeded()
    for given, name in (("job/", "post"), ("post/postprocess_", "again")):
        words = f"--ios {given}optimisation_set.star --o {name}/postprocess --auto_mask".split()
        outcome = jobs.run_companion(project, name, "firn_postprocess", words).succeeded()
        assert star.read(outcome.folder / "postprocess_optimisation_set.star")[""] == {
            "TomoParticlesFile": ["picks.star"],
            "TomoTomogramsFile": ["tomograms.star"],
            "TomoReferenceMap1File": ["job/half1.mrc"],
            "TomoReferenceMap2File": ["job/half2.mrc"],
            "TomoReferenceMaskFile": [f"{name}/postprocess_automask.mrc"],
            "TomoReferenceFscFile": [f"{name}/postprocess.star"],
        }


def run_both(project, program, flags):
    """With trajectories, aberrations and every optional column of a frame."""
    relion = jobs.relion5_program(f"relion_{program}")
    random = np.random.default_rng(1)
    write_trajectories(project, lambda: random.normal(0, 3, (3, TILTS)))
    optics = {"OddZernike": ["[0,0,900,500,0,0]"], "EvenZernike": ["[0,30,0,20]"]}
    edit(project / "picks.star", "optics", **optics)
    frames = {"PhaseShift": [20.0] * TILTS, "CtfBfactor": [50.0] * TILTS}
    edit(project / "TiltSeries/TS_002.star", "TS_002", **frames)
    slopes = {"TomoDefocusSlope": [1.0, 1.3], "CtfBfactorPerElectronDose": [0.0, 4.0]}
    edit(project / "tomograms.star", "global", TomoHand=[1, -1], **slopes)
    flags = f"{FILES} --mot motion.star {flags}"
    theirs = jobs.Job(project, "relion", [relion, *f"{flags} --o relion/ --j 1".split()], {}).wait()
    assert theirs.status == 0, theirs.stderr
    return run(project, program, flags).succeeded(), theirs


@pytest.mark.parametrize(
    "flags", ["--b 24 --crop 16 --bin 2", "--b 32 --max_dose 20 --apply_orientations --no_ic"]
)
def test_extraction_agrees_with_relion_5(project, flags):
    ours, theirs = run_both(project, EXTRACT, f"{flags} --stack2d")
    assert_same_stacks(ours, theirs, 1e-3)
    found, wanted = (
        star.read(job.folder / "particles.star")["particles"] for job in (ours, theirs)
    )
    assert found.keys() == wanted.keys()
    assert found["TomoVisibleFrames"] == wanted["TomoVisibleFrames"]
    for label in (*CENTRES, *ORIGINS, "TomoSubtomogramTilt", "AngleRot"):
        np.testing.assert_allclose(found.reals(label), wanted.reals(label), atol=1e-3)


@pytest.mark.parametrize("flags", ["--b 32 --crop 24", "--b 32 --crop 20 --sym C3 --SNR 2"])
def test_reconstruction_agrees_with_relion_5(project, flags):
    ours, theirs = run_both(project, RECONSTRUCT, f"{flags} --j_in 1 --j_out 1")
    for name in ("half1", "half2", "merged"):
        found, wanted = (mrc.read(job.folder / f"{name}.mrc") for job in (ours, theirs))
        # RELION's symmetry wraps data into the corners, from where they leak into the last shell.
        last = -1 if "--sym" in flags else None
        assert maps.fsc(found, wanted)[1:last].min() > 0.999
        assert last or difference(found, wanted) < 1e-3
        assert np.vdot(found, wanted) / np.vdot(found, found) == pytest.approx(1, abs=0.01)
