"""firn_variability on a planted motion and on a rigid specimen, and the ways it must fail."""

import shutil
import subprocess

import numpy as np
import pytest

from support import commands, jobs, maps, mrc, star
from support.page import Page

BOX, ANGPIX = 24, 5.0
USUAL = "--i truth.star --k 2 --iter 6 --frames 3 --particle_diameter 100"


def simulate(project, flags):
    """What turns is the smaller part, above z = 0."""
    specimen = maps.blobs(BOX, maps.scattered(40, 0.3 * BOX, seed=1), 0.9)
    specimen[BOX // 2 :] *= 0.6
    mrc.write(project / "specimen.mrc", specimen, ANGPIX)
    words = f"--map specimen.mrc --o . --j 1 --particles 500 --signal_spread 0.2 --snr 3 {flags}"
    command = [jobs.firn_program("firn_simulate"), *words.split()]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    return project


def start(project, name, flags="", backend=(), ranks=0):
    words = [*f"{USUAL} --o {name}/run --j 1 {flags}".split(), *backend]
    return jobs.run_companion(project, name, "firn_variability", words, ranks)


def analyse(*arguments, **named):
    return start(*arguments, **named).succeeded().folder


def column(path, label):
    """In the order of the images' names."""
    table = star.read(path)["particles"]
    return table.reals(label)[np.argsort(table["ImageName"])]


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


def repeats(folder):
    return list(star.read(folder / "run_components.star")["components"].integers("_firnRepeats"))


def follows_the_motion(project, folder):
    angles = column(project / "truth.star", "_firnMotionAngle")
    return abs(correlation(column(folder / "run_data.star", "_firnComponent1"), angles))


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("moving"), "--motion 20 --optics_groups 2")


@pytest.fixture(scope="module")
def usual(moving):
    return analyse(moving, "usual")


def test_the_first_component_follows_the_motion(moving, usual, backend):
    folder = analyse(moving, "gpu", "", backend) if backend else usual
    assert follows_the_motion(moving, folder) > 0.9
    assert repeats(folder)[0] == 1
    first = column(folder / "run_data.star", "_firnComponent1")
    assert abs(first.mean()) < 0.1 and 0.8 < first.std() < 1.1
    np.testing.assert_allclose(first, column(usual / "run_data.star", "_firnComponent1"), atol=0.02)


def test_the_maps_show_the_motion(moving, usual):
    mean, component, variance, mask = (
        mrc.read(usual / f"run_{name}.mrc")
        for name in ("mean", "component001", "variance", "variance_mask")
    )
    truth = mrc.read(moving / "truth_1.mrc")
    assert mean.shape == truth.shape and correlation(mean, truth) > 0.9
    assert np.vdot(mean, truth) / np.vdot(truth, truth) == pytest.approx(1, abs=0.15)

    frames = [mrc.read(usual / f"run_component001_frame{i:03}.mrc") for i in (1, 2, 3)]
    places = star.read(usual / "run_components.star")["frames"].reals("_firnCoordinate")[:3]
    slope = (frames[2] - frames[0]) / (places[2] - places[0])
    assert correlation(slope, component) > 0.7 and correlation(frames[1], mean) > 0.95
    # A component is filtered more strongly than the frames are.
    assert 0.9 < np.vdot(slope, component) / np.vdot(component, component) < 1.7

    turning = mrc.read(moving / "turning_mask.mrc")
    assert variance.min() >= 0 and np.vdot(variance, turning) > 0.7 * variance.sum()
    assert mask.min() == 0 and mask.max() == 1 and np.vdot(variance, mask) > 0.7 * variance.sum()
    assert mask.mean() < 0.4


def test_the_table_keeps_its_rows_and_columns(moving, usual):
    found, given = (
        star.read(p)["particles"] for p in (usual / "run_data.star", moving / "truth.star")
    )
    assert set(found) == {*given, "RandomSubset", "_firnComponent1", "_firnComponent2"}
    assert all(found[label] == given[label] for label in given)
    again = analyse(moving, "again", "--i usual/run_data.star --k 1 --iter 1")
    assert "_firnComponent2" not in star.read(again / "run_data.star")["particles"]


def test_the_page_has_movies_and_plots(usual):
    page = Page(usual / "report.html")
    assert page.state == "Finished" and page.figures["Particles"] == "500"
    assert page.picture_names.count("Surface") == 2
    assert "Components 1 and 2" in page.under("h2") and "run_variance_mask.mrc" in page.text


def test_a_mask_confines_the_components(moving):
    folder = analyse(moving, "masked", "--mask turning_mask.mrc")
    assert follows_the_motion(moving, folder) > 0.9
    power = mrc.read(folder / "run_component001.mrc") ** 2
    assert power[mrc.read(moving / "turning_mask.mrc") == 0].sum() < 0.02 * power.sum()


def test_a_coarser_resolution_gives_smaller_frames_of_the_same_level(moving):
    folder = analyse(moving, "coarse", "--resolution 17")
    assert follows_the_motion(moving, folder) > 0.85
    frame, mean = (folder / f"run_{name}.mrc" for name in ("component001_frame002", "mean"))
    assert mrc.read(frame).shape == (16,) * 3 and mrc.pixel_angstrom(frame) == pytest.approx(7.5)
    assert mrc.read(frame).std() == pytest.approx(mrc.read(mean).std(), rel=0.1)


@pytest.mark.parametrize("flags", ["", "--preferred_views 0.7 --empty 0.1 --defocus_max 40000"])
def test_nothing_repeats_on_a_rigid_specimen(tmp_path, flags):
    folder = analyse(simulate(tmp_path, flags), "rigid", "--iter 18")
    assert repeats(folder) == [0, 0]
    assert not (folder / "run_variance_mask.mrc").exists()
    # The images cannot show the mean's own scale, so nothing but care keeps it out.
    first, mean = (mrc.read(folder / f"run_{name}.mrc") for name in ("component001", "mean"))
    assert abs(correlation(first, mean)) < 0.3
    assert "Does not repeat" in Page(folder / "report.html").text


def test_a_symmetry_is_kept(tmp_path):
    project = simulate(tmp_path, "--sym C4 --motion 20")
    folder = analyse(project, "c4", "--sym C4")
    assert follows_the_motion(project, folder) > 0.9
    inner = mrc.read(folder / "run_component001.mrc")[1:, 1:, 1:]
    assert correlation(inner, np.rot90(inner, axes=(1, 2))) > 0.99


def as_refined(project, edit, **files):
    """The truth, changed, as the results of a classification with those files."""
    blocks = star.read(project / "truth.star")
    del blocks["particles"]["_firnMotionAngle"]
    edit(blocks)
    star.write(project / "r_data.star", blocks)
    for stem in "r", "r_it002":
        star.write(project / f"{stem}_model.star", {"model_general": {"NrClasses": [1]}})
    for name in "optimiser", "sampling":
        general = files.get(name, {"CurrentIteration": [2]})
        star.write(project / f"r_it002_{name}.star", {f"{name}_general": general})


def test_poses_in_an_asymmetric_unit_are_spread_over_the_refinements_group(tmp_path):
    def fold(blocks):
        blocks["particles"]["AngleRot"] = blocks["particles"].reals("AngleRot") % 30

    project = simulate(tmp_path, "--sym C12 --motion 12 --preferred_views 1 --preferred_tilt 90")
    as_refined(project, fold, sampling={"SymmetryGroup": ["C12"]})
    shutil.copy(project / "r_data.star", project / "selected.star")
    assert "leave gaps" in start(project, "gaps", "--i selected.star --iter 1").succeeded().stderr
    outcome = start(project, "job", "--i r_data.star").succeeded()
    assert "leave gaps" not in outcome.stderr
    mean, truth = (mrc.read(project / name) for name in ("job/run_mean.mrc", "truth_1.mrc"))
    assert correlation(mean, truth) > 0.9
    given, used = (column(project / n, "AngleRot") for n in ("r_data.star", "job/run_data.star"))
    steps = (used - given) / 30
    assert np.allclose(steps, steps.round(), atol=1e-3) and len(set(steps.round() % 12)) == 12


def test_the_refinement_tells_its_diameter_and_that_phases_were_flipped(tmp_path):
    project = simulate(tmp_path, "--motion 20 --particles 60")
    told = {"ParticleDiameter": [90.0], "CtfDataArePhaseFlipped": [1]}
    as_refined(project, lambda blocks: None, optimiser=told)
    found = {}
    for name, flags in {
        "told": "--i r_data.star",
        "given": "--i truth.star --ctf_phase_flipped --particle_diameter 90",
    }.items():
        words = f"{flags} --o {name}/run --k 1 --iter 1 --frames 2 --j 1".split()
        folder = jobs.run_companion(project, name, "firn_variability", words).succeeded().folder
        found[name] = mrc.read(folder / "run_component001.mrc")
    np.testing.assert_allclose(found["told"], found["given"], atol=1e-6)
    over = jobs.run_companion(
        project, "over", "firn_variability", ["--i", "truth.star", "--o", "r"]
    )
    assert "would replace the _data.star of the refinement" in over.stderr


def test_threads_change_nothing(moving, usual):
    commands.assert_same(commands.results(analyse(moving, "j3", "--j 3")), commands.results(usual))


def test_ranks_give_the_same_result(moving, usual):
    found = commands.results(analyse(moving, "ranks", ranks=3))
    del found["run_variance_mask.mrc",]  # a threshold magnifies rounding
    commands.assert_same(found, {key: commands.results(usual)[key] for key in found}, 0.01)


def test_a_rank_without_particles_changes_nothing(workplace, undisturbed):
    found = commands.results(commands.run(workplace, "variability", ranks=4).succeeded().folder)
    commands.assert_same(found, undisturbed("variability"), 0.01)


# ---- Stopping and resuming ----


@pytest.fixture
def stopped(workplace):
    """A job that was killed when it came to its results."""
    commands.run(workplace, "variability", "--iter 4", "kill 1 1 *frame001*")
    assert (workplace / "job/run_checkpoint.star").exists()
    return workplace


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_job_resumes(stopped, undisturbed, ranks):
    outcome = commands.run(stopped, "variability", "--iter 4 --resume", ranks=ranks).succeeded()
    assert "goes on after iteration" in outcome.stdout and "Iteration 1 " not in outcome.stdout
    found, whole = commands.results(outcome.folder), undisturbed("variability", "--iter 4")
    commands.assert_same(found, whole, 0.01 if ranks else 0)


def test_resuming_names_what_has_changed(stopped):
    assert (
        "--k 2 has changed"
        in commands.run(stopped, "variability", "--iter 4 --k 2 --resume").stderr
    )
    shutil.copy(stopped / "lobe.mrc", stopped / "mask.mrc")
    outcome = commands.run(stopped, "variability", "--iter 4 --resume")
    assert outcome.markers == ["FAILURE"] and "--mask mask.mrc has changed" in outcome.stderr


def test_a_damaged_checkpoint_is_refused_and_can_be_left_behind(stopped):
    (path,) = stopped.glob("job/run_checkpoint_it*.mrcs")
    path.write_bytes(path.read_bytes()[:-4] + b"junk")
    outcome = commands.run(stopped, "variability", "--iter 4 --resume")
    assert outcome.markers == ["FAILURE"] and f"{path.name}' is cut short" in outcome.stderr
    commands.run(stopped, "variability", "--iter 4").succeeded()
    assert (stopped / "job/earlier_1/run_checkpoint.star").exists()
    assert not list(stopped.glob("job/*checkpoint*"))


# ---- Refusals ----


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--i particles.star", "rlnAngleRot"),
        ("--resolution 60", "--resolution 60 is too coarse"),
        ("--particle_diameter 15", "--particle_diameter 15"),
        ("--sym Q", "--sym"),
        ("--k 13", "--k"),
        ("--ctf --no_ctf", "not both"),
    ],
)
def test_bad_options_are_refused(moving, flags, words):
    outcome = start(moving, "refused", flags)
    assert outcome.markers == ["FAILURE"] and words in outcome.stderr


@pytest.mark.parametrize("flags", ["--i usual/run_data.star", "--mask usual/run_variance_mask.mrc"])
def test_inputs_are_not_overwritten(moving, usual, flags):
    before = commands.results(usual)
    outcome = start(moving, "over", f"{flags} --o usual/run")
    assert outcome.markers == ["FAILURE"] and "would replace the input" in outcome.stderr
    commands.assert_same(commands.results(usual), before)
    assert Page(usual / "report.html").state == "Finished"
