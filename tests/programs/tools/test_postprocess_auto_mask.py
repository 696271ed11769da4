"""firn_postprocess --auto_mask."""

import re

import numpy as np
import pytest

from support import jobs, maps, mrc, star

BOX, PIXEL = 40, 4.0
POINTS = maps.scattered(60, 8, 1)
SIGNAL = maps.blobs(BOX, POINTS, 1.1)
RADIUS = np.sqrt(((np.indices(SIGNAL.shape) - BOX // 2) ** 2).sum(axis=0))


def write_halves(folder, signal=SIGNAL, noise=0.25, scale=1.0, level=0.0):
    halves = [
        scale * (signal + noise * np.random.default_rng(half).normal(size=signal.shape)) + level
        for half in (1, 2)
    ]
    for half, values in enumerate(halves, 1):
        mrc.write(folder / f"run_half{half}.mrc", values, PIXEL)
    mrc.write(folder / "mean.mrc", (halves[0] + halves[1]) / 2, PIXEL)


def run(project, words, name="job"):
    words = f"--i run_half1.mrc --o {name}/post --j 1 {words}".split()
    return jobs.run_companion(project, name, "firn_postprocess", words)


def mask_of(outcome):
    return mrc.read(outcome.succeeded().folder / "post_automask.mrc")


def general_of(outcome):
    return star.read(outcome.succeeded().folder / "post.star")["general"]


@pytest.mark.parametrize(("noise", "scale", "level"), [(0.25, 1, 0), (1, 1e-3, 0), (0.25, 50, -80)])
def test_the_mask_holds_the_particle_and_no_solvent_on_any_scale(tmp_path, noise, scale, level):
    write_halves(tmp_path, noise=noise, scale=scale, level=level)
    mask = mask_of(run(tmp_path, "--auto_mask"))
    assert (mask * SIGNAL).sum() > 0.96 * SIGNAL.sum()
    assert mask[RADIUS > 18].max() == 0
    assert np.abs(np.diff(mask, axis=0)).max() < 0.4


def test_it_equals_a_job_that_is_given_its_mask_and_beats_one_without(tmp_path):
    write_halves(tmp_path)
    automatic, plain = run(tmp_path, "--auto_mask"), run(tmp_path, "", "plain")
    assert general_of(automatic)["MaskName"] == ["job/post_automask.mrc"]
    resolution = general_of(automatic).real("FinalResolution")
    assert resolution < general_of(plain).real("FinalResolution")
    assert "--auto_mask" in plain.stdout and plain.stderr == ""
    assert [path.name for path in plain.folder.glob("*.mrc")] == ["post.mrc"]

    sharpened = mrc.read(automatic.folder / "post_masked.mrc")
    again = run(tmp_path, "--mask job/post_automask.mrc")
    assert general_of(again).real("FinalResolution") == resolution
    assert np.array_equal(mrc.read(again.folder / "post_masked.mrc"), sharpened)
    assert (again.folder / "post_automask.mrc").exists()


@pytest.mark.parametrize(
    "given",
    ["--inimask_threshold 0.5 --extend_inimask 3 --width_mask_edge 6", "--extend_inimask 0"],
)
def test_given_values_make_the_mask_of_mask_create(tmp_path, given):
    write_halves(tmp_path)
    outcome = run(tmp_path, f"--auto_mask {given}").succeeded()
    lowpass, used = re.search(r"halves at (\S+) A, with (.*), fills", outcome.stdout).groups()
    assert given in used
    used = used.replace("inimask_threshold", "ini_threshold").replace("mask_edge", "soft_edge")
    words = f"--i mean.mrc --o made/mask.mrc --lowpass {lowpass} {used}".split()
    made = jobs.run_companion(tmp_path, "made", "firn_mask_create", words).succeeded()
    np.testing.assert_allclose(mask_of(outcome), mrc.read(made.folder / "mask.mrc"), atol=1e-5)


def test_local_resolution_counts_within_it(tmp_path):
    write_halves(tmp_path)
    outcome = run(tmp_path, "--auto_mask --locres --locres_sampling 50")
    assert mask_of(outcome).max() == 1 and "Within the mask" in outcome.stdout


def test_real_half_maps_keep_their_protein(tmp_path):
    folder = maps.real_maps()
    outcome = run(tmp_path, f"--i {folder}/betagal_half1.mrc --auto_mask")
    reference = mrc.read(folder / "betagal_reference_box64.mrc")
    assert mask_of(outcome)[reference > 0.3 * reference.max()].min() > 0.9
    assert mask_of(outcome).mean() < 0.25 and outcome.stderr == ""


@pytest.mark.parametrize(
    ("signal", "words", "message"),
    [
        (SIGNAL, "--mask mean.mrc", "either --auto_mask or --mask"),
        (SIGNAL, "--inimask_threshold 99", "would leave nothing"),
        (SIGNAL, "--inimask_threshold -99", "would leave the whole box"),
        (SIGNAL, "--extend_inimask -15", "would be empty"),
        (0 * SIGNAL, "", "no density above the noise"),
    ],
)
def test_a_mask_that_cannot_be_made_is_an_error(tmp_path, signal, words, message):
    write_halves(tmp_path, signal)
    maps.assert_refused(run(tmp_path, f"--auto_mask {words}"), message)
