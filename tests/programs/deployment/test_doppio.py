"""What Doppio (ccpem-pipeliner 1.6) sends to RELION's programs, and reads from their logs and
folders for its summaries and result pages. Extraction and subtraction have theirs with their other
tests."""

import ast

import numpy as np
import pytest

from support import jobs, maps, mrc, planted, star


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    flags = "--particles 60 --snr 100 --beam_tilt 1 --anisotropy 3 --hide_optics"
    folder = planted.simulate(tmp_path_factory.mktemp("doppio"), flags)
    truth = mrc.read(folder / "truth_1.mrc")
    for half in (1, 2):
        noise = np.random.default_rng(half).normal(0, 3 * truth.std(), truth.shape)
        mrc.write(folder / f"half{half}.mrc", truth + noise, planted.ANGPIX)
    planted.write_postprocess(folder / "post.star", ["truth_1.mrc"] * 2, np.ones(17))
    return folder


def run(project, program, words):
    words = [*words.replace("OUT", program).split(), "--j", "1"]
    return jobs.run_companion(project, program, f"firn_{program}", words).succeeded()


def line_with(outcome, phrase):
    (line,) = (line for line in outcome.stdout.splitlines() if phrase in line)
    return line


@pytest.mark.parametrize("mask", ["--mask mask.mrc", ""])
def test_the_log_has_the_histogram_of_local_resolution(project, mask):
    words = f"--locres --locres_sampling 14 --i half1.mrc --o OUT/relion {mask}"
    outcome = run(project, "postprocess", words)
    bins = [line.split() for line in outcome.stdout.splitlines() if line.startswith("[")]
    assert {len(words) for words in bins} == {3}
    assert bins[0][0] == "[-INF," and bins[-1][1] == "+INF]:"
    edges = [float(words[0].strip("[,")) for words in bins[1:]]
    counts = np.array([int(words[2]) for words in bins[1:-1]])

    values = mrc.read(outcome.folder / "relion_locres.mrc")
    values = values[(values > 0) & (mrc.read(project / "mask.mrc") > (0.5 if mask else -1))]
    assert counts.sum() == len(values)
    assert [edges[0], edges[-1]] == pytest.approx([values.min(), values.max()], abs=1e-4)
    centres = np.convolve(edges, [0.5, 0.5], "valid")
    assert centres @ counts / len(values) == pytest.approx(values.mean(), abs=edges[1] - edges[0])
    assert line_with(outcome, "+ randomize phases beyond:").split()[-2] == "25.6"


def test_the_log_has_the_resolution_and_the_b_factor_as_last_words(project):
    outcome = run(project, "postprocess", "--i half1.mrc --o OUT/post --adhoc_bfac -20")
    resolution = star.read(outcome.folder / "post.star")["general"].real("FinalResolution")
    assert line_with(outcome, "+ apply b-factor").split()[-1] == "-20"
    last = line_with(outcome, "+ FINAL RESOLUTION:").split()[-1]
    assert float(last) == pytest.approx(resolution, abs=1e-4)


def test_the_log_has_the_aligning_angles(project):
    """Doppio asks for --no_recentre, which RELION calls --keep_centre."""
    turn = np.exp(1j * np.radians(20)) * np.array([6, 6j, -6, -6j]) * [1, 0.5, 1, 0.5]
    points = np.stack([turn.real, turn.imag, np.zeros(4)], 1)
    mrc.write(project / "turned.mrc", maps.blobs(24, points, 1.5), 2)
    words = "--i turned.mrc --sym D2 --o OUT/aligned.mrc --nr_uniform 20 --no_recentre --only_rot"
    outcome = run(project, "align_symmetry", words)
    words = line_with(outcome, "The refined solution is").split()
    rot, tilt, psi = (float(words[i]) for i in (6, 9, 12))
    assert [abs(rot + psi), tilt] == pytest.approx([20, 0], abs=1)
    assert "x = 0.00, y = 0.00, z = 0.00" in outcome.stdout


def test_the_log_has_the_centre_of_each_class_average(project):
    centres = np.array([[2, -3, 0], [-1, 4, 0]])
    mrc.write(project / "a.mrcs", np.stack([maps.blobs(24, c[None], 1.5)[12] for c in centres]), 2)
    outcome = run(project, "image_handler", "--i a.mrcs --shift_com --o OUT/centred.mrcs")
    lines = [line.split() for line in outcome.stdout.splitlines() if "Center of mass: x= " in line]
    assert np.array([words[4:9:2] for words in lines], float) == pytest.approx(centres, abs=1e-3)


def test_the_log_has_the_statistics_of_discarded_images(project):
    words = "--i truth.star --o OUT/particles.star --discard_on_stats --discard_sigma 1.5"
    outcome = run(project, "star_handler", words)
    images = np.concatenate([mrc.read(path) for path in project.glob("Particles/*.mrcs")])
    for phrase, values in (("average", images.mean((1, 2))), ("stddev ", images.std((1, 2)))):
        found = ast.literal_eval(line_with(outcome, f"{phrase} Image value").split("=")[1].strip())
        assert found == pytest.approx([values.mean(), values.std()], rel=0.01)
    kept = star.read(outcome.folder / "particles.star")["particles"].row_count
    assert int(line_with(outcome, "Discarded").split()[1]) == 60 - kept > 0


def test_removed_duplicates_are_one_block(project):
    blocks = star.read(project / "truth.star")
    blocks["particles"]["CoordinateX"] = [1000 * (row // 2) for row in range(60)]
    blocks["particles"]["CoordinateY"] = [0] * 60
    star.write(project / "pairs.star", blocks)
    words = "--i pairs.star --o OUT/particles.star --remove_duplicates 30"
    folder = run(project, "star_handler", words).folder
    (removed,) = star.read(folder / "particles_removed.star").values()
    assert removed.row_count == 30


def test_ctf_refinement_leaves_pictures_of_its_fits(project):
    words = "--i particles.star --f post.star --o OUT/ --fit_beamtilt --fit_aberr --fit_aniso"
    folder = run(project, "ctf_refine", words).folder
    assert (folder / "aberr_delta-phase_iter-fit_optics-group_1_N-4.mrc").exists()
    optics = star.read(folder / "particles_ctf_refine.star")["optics"]
    # Half way to Nyquist along x, which is 8 Fourier pixels.
    tilt, along_x, along_y = (
        mrc.read(folder / f"{stem}fit_optics-group_1.mrc")[0, 64, 96]
        for stem in ("beamtilt_delta-phase_iter-", "mag_disp_x_", "mag_disp_y_")
    )
    assert [along_x, along_y] == pytest.approx(8 * (planted.matrices(optics)[0, :, 0] - [1, 0]))
    per_mrad = -2e-3 * np.pi * 2.7e7 * planted.WAVELENGTH**2 / (4 * planted.ANGPIX) ** 3
    assert tilt == pytest.approx(per_mrad * planted.tilts(optics)[0, 0], rel=0.1) and tilt != 0
