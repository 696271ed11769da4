"""The verdict on preferred views and the directional FSC, in refinement and post-processing."""

import shutil

import numpy as np
import pytest

from support import jobs, maps, mrc, star

SIMULATE = "--particles 400 --box 24 --angpix 6 --sym C1 --snr 1 --shift 0.5 --j 1"
PREFERRED = "--preferred_views 0.9 --preferred_rot 30 --preferred_tilt 60"
REFINE = (
    "--i truth.star --ref truth_1.mrc --ini_high 20 --ctf --particle_diameter 120 --auto_refine "
    "--split_random_halves --healpix_order 3 --auto_local_healpix_order 3 --offset_range 1 "
    "--flatten_solvent --zero_mask --j 1"
)


def run(project, name, program, words):
    return jobs.run_companion(project, name, program, words.split()).succeeded()


def postprocess(project, half, name="post", flags=""):
    outcome = run(project, name, "firn_postprocess", f"--i {half} --o {name}/post --j 1 {flags}")
    return outcome, star.read(outcome.folder / "post.star")


def factor_of(blocks):
    return blocks["views"].real("_firnSamplingCompensationFactor")


def unit(rot_deg, tilt_deg):
    rot, tilt = np.radians(rot_deg), np.radians(tilt_deg)
    return np.stack([np.sin(tilt) * np.cos(rot), np.sin(tilt) * np.sin(rot), np.cos(tilt)], -1)


@pytest.mark.parametrize(("flags", "verdict"), [("", "even"), (PREFERRED, "strongly_preferred")])
def test_the_verdict_is_right_for_simulated_particles(tmp_path, flags, verdict):
    run(tmp_path, "simulated", "firn_simulate", f"--o . {SIMULATE} {flags}")
    refined = jobs.run_firn(tmp_path, "job", REFINE.split()).succeeded()
    for half in (1, 2):
        shutil.copy(
            refined.folder / f"run_half{half}_class001_unfil.mrc", tmp_path / f"half{half}.mrc"
        )
    results = [
        (refined, star.read(refined.folder / "run_views.star")),
        postprocess(tmp_path, "job/run_half1_class001_unfil.mrc", flags="--auto_mask"),
        postprocess(tmp_path, "half1.mrc", "alone"),
    ]
    run(tmp_path, "again", "firn_report", "--i job/ --o again/report.html")
    for page in [tmp_path / "again", *(outcome.folder for outcome, _ in results)]:
        text = (page / "report.html").read_text()
        assert (
            f"Views: {verdict.replace('_', ' ').capitalize()}" in text and "Directional FSC" in text
        )
    for (outcome, blocks), source in zip(results, ["poses", "poses", "noise"], strict=True):
        views = blocks["views"]
        assert views["_firnViewsVerdict"] == [verdict]
        assert views["_firnSamplingMeasuredFrom"] == [source]
        assert f"views are {verdict.replace('_', ' ')}" in outcome.stdout
        assert ("strongly preferred" in outcome.stderr) == bool(flags)
        tolerance = 0.3 if source == "noise" else 1e-3  # so small a box needs wide cones
        assert factor_of(blocks) == pytest.approx(factor_of(results[0][1]), abs=tolerance)
        weakest = unit(views.real("_firnLeastSampledRot"), views.real("_firnLeastSampledTilt"))
        assert not flags or abs(weakest @ unit(30, 60)) > np.cos(np.radians(15))


def write_refinement(folder, rot, tilt, group="C1", helix=None):
    """Just what post-processing reads of one."""
    signal = maps.blobs(16, maps.scattered(9, 4, 1), 1)
    for half in (1, 2):
        noise = np.random.default_rng(half).normal(size=signal.shape) / 10
        mrc.write(folder / f"run_half{half}_class001_unfil.mrc", signal + noise, 4)
    units, twist = helix or (1, 0.0)
    general = {"IsHelix": [int(bool(helix))], "NrHelicalAsymUnits": [units]}
    classes = {"HelicalTwist": [twist]}
    star.write(folder / "run_model.star", {"model_general": general, "model_classes": classes})
    star.write(folder / "run_sampling.star", {"sampling_general": {"SymmetryGroup": [group]}})
    star.write(folder / "run_data.star", {"particles": {"AngleRot": rot, "AngleTilt": tilt}})
    return postprocess(folder, "run_half1_class001_unfil.mrc")


DRAWS = np.random.default_rng(1)
ANY_ROT, ANY_TILT = (
    DRAWS.uniform(-180, 180, 4000),
    np.degrees(np.arccos(DRAWS.uniform(-1, 1, 4000))),
)
SIDE, NEAR = np.full(4000, 90.0), DRAWS.normal(size=(2, 4000)) * 8


@pytest.mark.parametrize(
    ("rot", "tilt", "group", "helix", "factor", "verdict"),
    [
        (ANY_ROT, ANY_TILT, "C1", None, 1, "even"),
        (ANY_ROT[:30], ANY_TILT[:30], "C1", None, 0.95, "even"),
        (ANY_ROT, SIDE, "C1", None, 8 / np.pi**2, "even"),
        (ANY_ROT, abs(NEAR[0]), "C7", None, 0, "strongly_preferred"),
        (20 + NEAR[0], 65 + NEAR[1], "C1", None, 0, "strongly_preferred"),
        (20 + NEAR[0], 65 + NEAR[1], "I", None, 0.97, "even"),
        (NEAR[0], SIDE, "C1", (17, 22.0), 8 / np.pi**2, "even"),
        (NEAR[0], SIDE, "C1", (3, -1.0), 0, "strongly_preferred"),
    ],
)
def test_the_factor_has_its_known_values(tmp_path, rot, tilt, group, helix, factor, verdict):
    outcome, blocks = write_refinement(tmp_path, rot, tilt, group, helix)
    assert factor_of(blocks) == pytest.approx(factor, abs=0.05)
    assert blocks["views"]["_firnViewsVerdict"] == [verdict]
    assert ("side views of a helix" in outcome.stdout) == bool(helix)


def test_poses_that_cannot_be_used_leave_the_noise_to_judge(tmp_path):
    outcome, blocks = write_refinement(tmp_path, ANY_ROT, SIDE, "Q3")
    assert blocks["views"]["_firnSamplingMeasuredFrom"] == ["noise"]
    assert factor_of(blocks) > 0.9 and "without the poses" in outcome.stdout


def test_the_cones_find_the_direction_that_lacks_detail(tmp_path):
    box, k = 40, np.fft.fftfreq(40, 1 / 40)
    draws = np.random.default_rng(1).normal(size=(3, box, box, box))
    gains = 2 * np.exp(-((k[:, None, None] / 5) ** 2) - (k[:, None] / 12) ** 2 - (k / 12) ** 2)
    halves = np.fft.ifftn(np.fft.fftn(draws[0]) * gains).real + draws[1:]
    for half in (1, 2):
        mrc.write(tmp_path / f"half{half}.mrc", halves[half - 1], 2)
    _, blocks = postprocess(tmp_path, "half1.mrc")
    curves, directions = blocks["directional_fsc"], blocks["directions"]
    assert curves.reals("_firnFscAllDirections")[1:] == pytest.approx(
        maps.fsc(*halves)[1:], abs=1e-4
    )

    # A cone is made of whole cells, so its rim is a little ragged.
    a, b = np.fft.rfftn(halves, axes=(1, 2, 3))
    kz, ky, kx = np.meshgrid(k, k, np.arange(21), indexing="ij")
    for name, along in (("X", kx), ("Z", kz)):
        cone = along**2 >= np.cos(np.radians(20)) ** 2 * (kx**2 + ky**2 + kz**2)
        for shell in range(10, 20):
            u, v = (half[cone & (maps.shells(box) == shell)] for half in (a, b))
            plain = np.vdot(u, v).real / np.linalg.norm(u) / np.linalg.norm(v)
            assert curves.reals(f"_firnFscAlong{name}")[shell] == pytest.approx(plain, abs=0.1)

    # Signal and noise have that ratio at 1.26 widths of the Gaussian.
    angstrom, tilt = directions.reals("_firnDirectionalResolution"), directions.reals("AngleTilt")
    assert np.median(angstrom[tilt < 25]) == pytest.approx(80 / (1.26 * 5), rel=0.25)
    assert np.median(angstrom[tilt > 85]) == pytest.approx(80 / (1.26 * 12), rel=0.25)
    assert blocks["views"]["_firnViewsVerdict"] == ["even"]
