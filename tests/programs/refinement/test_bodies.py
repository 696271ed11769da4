"""Multi-body refinement: what it finds, its files, continuing, ranks and bad input."""

import shutil

import numpy as np
import pytest

from support import bodies, jobs, machines, maps, mrc, star, truth
from support.comparison import relative_error
from support.page import Page

POSE = ["OriginXAngst", "OriginYAngst", "AngleRot", "AngleTilt", "AnglePsi"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return bodies.write_project(tmp_path_factory.mktemp("bodies"), 150, "--anisotropy 3")


@pytest.fixture(scope="module")
def usual(project):
    return bodies.refine(project, "usual").succeeded()


@pytest.fixture(scope="module")
def small_project(tmp_path_factory):
    return bodies.write_project(tmp_path_factory.mktemp("few"), 24)


@pytest.fixture
def few(small_project, tmp_path):
    return shutil.copytree(small_project, tmp_path / "project")


def read(run, ending, iteration=None):
    path = run.project / f"{run.stem(iteration)}_{ending}"
    return mrc.read(path) if ending.endswith(".mrc") else star.read(path)


def poses(blocks, name):
    return np.array([blocks[name].reals(label) for label in POSE]).T


def twist_error_deg(run, iteration=None):
    blocks = read(run, "data.star", iteration)
    planted = blocks["particles"].reals("_firnMotionAngle")
    return np.std(bodies.twist_deg(run.project, blocks) - planted)


def likeness(project, volume, body):
    """The mean FSC with the true map within a body's mask."""
    mask = mrc.read(project / bodies.MASKS[body])
    return maps.fsc(volume * mask, mrc.read(project / "truth_1.mrc") * mask)[1:].mean()


def check_motion_is_found(run):
    assert twist_error_deg(run) < 3  # the angles themselves spread by 8.7 degrees
    consensus = mrc.read(run.project / "consensus/run_class001.mrc")
    for body in range(2):
        found = likeness(run.project, read(run, f"body{body + 1:03}.mrc"), body)
        assert found > likeness(run.project, consensus, body)


def test_the_motion_is_found_and_the_maps_gain(usual):
    check_motion_is_found(usual)


def test_the_same_on_a_gpu(project, usual, device):
    run = bodies.refine(project, "gpu", " ".join(device)).succeeded()
    check_motion_is_found(run)
    assert (
        relative_error(read(run, "half1_body002.mrc", 1), read(usual, "half1_body002.mrc", 1))
        < 0.02
    )


@pytest.mark.parametrize(
    "flags",
    ["--exhaustive", "--multibody_norm_overlap", "--auto_local_healpix_order 4 --healpix_order 2"],
)
def test_other_searches_find_it_too(project, flags):
    run = bodies.refine(project, "other", f"{flags} --auto_iter_max 2").succeeded()
    assert twist_error_deg(run, 2) < 5


def test_ranks_agree_with_one_process(project, usual):
    run = bodies.refine(project, "ranks", ranks=3).succeeded()
    for name in (
        "body001.mrc",
        "body002.mrc",
        "half1_body002_unfil.mrc",
        "half2_body001_unfil.mrc",
    ):
        assert relative_error(read(run, name), read(usual, name)) < 0.02
    assert (
        np.median(
            abs(
                poses(read(run, "data.star"), "images_body_2")
                - poses(read(usual, "data.star"), "images_body_2")
            )
        )
        < 0.02
    )


def test_a_continued_job_goes_on_alike(project, usual):
    words = ["--continue", f"{usual.stem(1)}_optimiser.star", "--auto_iter_max", "2", "--j", "1"]
    run = jobs.run_firn(project, "continued", words).succeeded()
    assert (
        relative_error(read(run, "half2_body002.mrc", 2), read(usual, "half2_body002.mrc", 2))
        < 1e-3
    )
    assert list(Page(run.folder / "report.html").iterations) == [2, 1, 0]


def test_the_consensus_is_kept(project, usual):
    assert "do not take over" not in usual.stdout
    start = max((project / "consensus").glob("run_it*_data.star"))
    before, after = star.read(start), read(usual, "data.star")
    for label in (*POSE, "NormCorrection", "RandomSubset"):
        assert after["particles"][label] == before["particles"][label]
    old = star.read(start.with_name(start.name.replace("data", "half1_model")))
    new = read(usual, "half1_model.star", 1)
    assert new["model_groups"] == old["model_groups"]
    for label in ("NormCorrectionAverage", "SigmaOffsetsAngst"):
        assert new["model_general"][label] == old["model_general"][label]
    assert (poses(read(usual, "data.star", 0), "images_body_1") == [0, 0, 0, 90, 0]).all()


def test_the_page_shows_each_body(usual):
    live = Page(usual.folder / "report.html")
    words = ["--i", "usual/", "--o", "page/report.html"]
    again = jobs.run_companion(usual.project, "page", "firn_report", words).succeeded()
    for page in (live, Page(again.folder / "report.html")):
        assert page.under("h1") == ["Multi-body refinement"]
        assert {"Body 1", "Body 2"} <= set(page.under("h2")) & set(page.under("text"))
        assert (page.figures["Bodies"], "Class" in page.text) == ("2", False)


def test_a_fixed_body_stays_and_gets_half_maps_at_the_end(few):
    bodies.write_bodies(few, BodySigmaAngles=[0, 15], BodySigmaOffsetAngst=[0, 4])
    run = bodies.refine(few, "job", ranks=3).succeeded()
    for half in (1, 2):
        name = f"half{half}_body001.mrc"
        assert np.array_equal(read(run, name, 2), read(run, name, 0))
        assert likeness(few, read(run, f"half{half}_body001_unfil.mrc"), 0) > 0.3
    blocks = read(run, "data.star")
    assert (poses(blocks, "images_body_1") == [0, 0, 0, 90, 0]).all()
    assert poses(blocks, "images_body_2").std(0).min() > 0.1
    assert read(run, "model.star")["model_bodies"]["BodyKeepFixed"] == ["1", "0"]


def test_the_priors_hold_each_kind_of_movement(project):
    """Rot turns about z here, and psi about an axis across it."""
    changes = {"BodySigmaTilt": [15, 15], "BodySigmaPsi": [0.05, 15], "BodySigmaOffset": [1, 0.01]}
    bodies.write_bodies(
        project, "narrow.star", BodySigmaAngles=None, BodySigmaOffsetAngst=None, **changes
    )
    run = bodies.refine(project, "narrow", "--multibody_masks narrow.star --auto_iter_max 1")
    blocks = read(run.succeeded(), "data.star", 1)
    first, second = (
        np.median(abs(poses(blocks, f"images_body_{b}") - [0, 0, 0, 90, 0]), 0) for b in (1, 2)
    )
    assert first[4] < 0.1 * second[4] and first[2] > 1
    assert second[:2].max() < 0.2 * first[:2].min()


def test_a_body_starts_from_its_own_map_and_all_are_filtered(few):
    bodies.write_bodies(few, BodyReferenceName=["None", "truth_1.mrc"])
    run = bodies.refine(few, "job", "--ini_high 30 --auto_iter_max 1").succeeded()
    first, second = (read(run, f"half2_body00{b}.mrc", 0) for b in (1, 2))
    assert maps.fsc(second, mrc.read(few / "truth_1.mrc"))[1:3].min() > 0.9999
    for volume in (first, second):
        spectrum = abs(np.fft.rfftn(volume))
        assert spectrum[maps.shells(24)[:, :, :13] > 6].max() < 1e-5 * spectrum.max()


def test_without_subtraction_a_map_holds_the_whole_particle(few):
    words = ["--continue", bodies.CONSENSUS, *bodies.FLAGS.split()[:-1], "--auto_iter_max", "1"]
    whole = jobs.run_firn(few, "whole", words).succeeded()
    alone = bodies.refine(few, "alone", "--auto_iter_max 1").succeeded()
    other = (
        mrc.read(few / bodies.MASKS[0])
        * (mrc.read(few / bodies.MASKS[1]) == 0)
        * mrc.read(few / "truth_1.mrc")
    )
    held = [
        (read(run, "half1_body002.mrc", 1) * other).sum() / (other**2).sum()
        for run in (whole, alone)
    ]
    assert held[0] > 0.4 and abs(held[1]) < 0.25 * held[0]


def test_relion_and_firn_continue_each_other(few):
    coarse = "--auto_iter_max 1 --healpix_order 2 --auto_local_healpix_order 2"
    ours = bodies.refine(few, "ours", coarse).succeeded()
    command = [*jobs.LAUNCHER, "3", jobs.relion_program("relion_refine_mpi"), "--o", "theirs/run"]
    command += ["--continue", f"{ours.stem(1)}_optimiser.star", "--reconstruct_subtracted_bodies"]
    job = jobs.Job(few, "theirs", command, {})
    written = job.folder / "run_it002_sampling.star"
    machines.wait_until(lambda: written.exists() or job.process.poll() is not None)
    (job.folder / "RELION_JOB_ABORT_NOW").touch()
    theirs = job.wait()
    names = [
        {path.name[9:] for path in run.folder.glob(f"run_it00{n}*")}
        for n, run in ((1, ours), (2, theirs))
    ]
    assert names[0] == names[1]
    for ending in ("data.star", "half1_model.star"):
        mine, others = read(ours, ending, 1), read(theirs, ending, 2)
        for block in (name for name in others if "bod" in name):
            assert set(others[block]) - set(mine[block]) <= {"SpectralOrientabilityContribution"}

    words = ["--continue", f"{theirs.stem(2)}_optimiser.star", "--auto_iter_max", "3", "--j", "1"]
    again = jobs.run_firn(few, "again", words).succeeded()
    assert "reconstruct_subtracted_bodies" in (few / f"{again.stem(3)}_optimiser.star").read_text()
    twists = [
        bodies.twist_deg(few, read(run, "data.star", n))
        for n, run in enumerate((ours, theirs, again), 1)
    ]
    assert np.corrcoef(twists).min() > 0.7


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"BodyMaskName": None}, ["'bodies.star'", "rlnBodyMaskName"]),
        ({"BodyMaskName": ["lower.mrc", "lost.mrc"]}, ["'bodies.star' line 11", "lost.mrc"]),
        ({"BodyMaskName": ["counts.mrc", "upper.mrc"]}, ["line 10", "counts.mrc"]),
        ({"BodyMaskName": ["lower.mrc", "zeros.mrc"]}, ["line 11", "zeros.mrc"]),
        ({"BodyRotateRelativeTo": [2, 3]}, ["line 11", "rlnBodyRotateRelativeTo is 3"]),
        ({"BodyRotateRelativeTo": [1, 1]}, ["line 10", "another of the 2 bodies"]),
        ({"BodySigmaAngles": None}, ["rlnBodySigmaAngles is missing"]),
        ({"BodySigmaOffsetAngst": None}, ["rlnBodySigmaOffsetAngst is missing"]),
        ({"BodySigmaAngles": [10, -1]}, ["line 11", "cannot be negative"]),
        ({"BodySigmaAngles": [0, 0], "BodySigmaOffsetAngst": [0, 0]}, ["none can move"]),
        ({label: rows[:1] for label, rows in bodies.COLUMNS.items()}, ["2 to 100 bodies"]),
    ],
)
def test_a_bad_body_file_is_refused(few, changes, words):
    mrc.write(few / "counts.mrc", 255 * mrc.read(few / "lower.mrc"), bodies.PIXEL)
    mrc.write(few / "zeros.mrc", np.zeros((24, 24, 24)), bodies.PIXEL)
    bodies.write_bodies(few, **changes)
    maps.assert_refused(bodies.refine(few, "job"), *words)


def test_jobs_that_cannot_work_are_refused(few):
    maps.assert_refused(bodies.refine(few, "a", "--nonuniform"), "--nonuniform does not go with")
    fresh = ["--i", "truth.star", "--ref", "reference.mrc", "--ctf", "--particle_diameter", "105"]
    run = jobs.run_firn(few, "b", [*fresh, "--multibody_masks", "bodies.star"])
    maps.assert_refused(run, "as --continue")

    halves = "--auto_refine --split_random_halves --auto_iter_max 1 --healpix_order 1 --sym c2"
    shutil.copy(few / "lower.mrc", few / "aside.mrc")
    mrc.write(few / "aside.mrc", np.roll(mrc.read(few / "aside.mrc"), 3, 2), bodies.PIXEL)
    bodies.write_bodies(few, "aside.star", BodyMaskName=["aside.mrc", "upper.mrc"])
    jobs.run_firn(few, "c2", [*fresh, *halves.split()]).succeeded()
    run = bodies.refine(
        few, "c", "--continue c2/run_it001_optimiser.star --multibody_masks aside.star"
    )
    maps.assert_refused(run, "body 1 ('aside.mrc') lies off the axes", "symmetry_expand")

    files = {path: path.read_bytes() for path in (few / "consensus").glob("run_*")}
    assert "would replace the files of the consensus" in bodies.refine(few, "consensus").stderr
    assert files == {path: path.read_bytes() for path in files}
    for path in (few / "consensus").glob("run_it*"):
        path.unlink()
    maps.assert_refused(bodies.refine(few, "d"), "consensus/run_itNNN_optimiser.star")


def test_bodies_on_the_axis_keep_the_symmetry(few):
    words = "--i truth.star --ref reference.mrc --ctf --particle_diameter 105 --sym c2 --j 1"
    words += " --auto_refine --split_random_halves --auto_iter_max 1 --healpix_order 1"
    jobs.run_firn(few, "c2", words.split()).succeeded()
    for name in bodies.MASKS:
        mask = mrc.read(few / name)
        mrc.write(few / name, (mask + np.roll(mask[:, ::-1, ::-1], 1, (1, 2))) / 2, bodies.PIXEL)
    run = bodies.refine(few, "job", "--continue c2/run_it001_optimiser.star --auto_iter_max 1")
    volume = read(run.succeeded(), "half1_body002.mrc", 1)[:, 1:, 1:]
    assert relative_error(volume[:, ::-1, ::-1], volume) < 1e-3


def test_later_jobs_drop_the_bodies_blocks(project, usual):
    words = ["--i", "usual/run_data.star", "--o", "some/rows.star", "--split", "--nr_split", "2"]
    jobs.run_companion(project, "some", "firn_star_handler", words).succeeded()
    assert list(star.read(project / "some/rows_split1.star")) == ["optics", "particles"]
    words = ["--i", "usual/run_data.star", "--o", "more/rows.star", "--sym", "C2"]
    jobs.run_companion(project, "more", "firn_particle_symmetry_expand", words).succeeded()
    assert list(star.read(project / "more/rows.star")) == ["optics", "particles"]
    words = ["--i", "usual/", "--auto", "--o", "none/rows.star"]
    assert "has bodies" in jobs.run_companion(project, "none", "firn_select", words).stderr
    words = "--i usual/run_data.star --ref reference.mrc --ctf --particle_diameter 105 --iter 0"
    run = jobs.run_firn(project, "later", words.split()).succeeded()
    assert list(read(run, "data.star", 0)) == ["optics", "particles"]
    assert np.allclose(
        truth.angles(read(run, "data.star", 0)["particles"]),
        truth.angles(read(usual, "data.star")["particles"]),
    )
