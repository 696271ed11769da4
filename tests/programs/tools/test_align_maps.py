"""firn_align_maps on maps whose motion is known."""

import numpy as np
import pytest

from reference.geometry import euler_matrix, point_group
from support import jobs, maps, mrc, star

BOX, PIXEL, SIGMA = 32, 6.0, 8.0
POINTS = maps.scattered(40, 60, 1)
MIRROR = np.diag([-1, 1, 1])


def write(path, points, box=BOX, pixel=PIXEL, noise=0.0, sigma=SIGMA):
    """Places and widths are in angstrom."""
    clean = maps.blobs(box, points / pixel, sigma / pixel)
    draws = np.random.default_rng(box).normal(size=clean.shape)
    mrc.write(path, clean + noise * clean.std() * draws, pixel)
    return clean


def run(project, words="", name="job"):
    words = f"--i map.mrc --ref ref.mrc --o {name}/aligned.mrc --j 1 {words}".split()
    return jobs.run_companion(project, name, "firn_align_maps", words)


def fit_of(outcome):
    general = star.read(outcome.succeeded().folder / "aligned_fit.star")["general"]
    return {label.removeprefix("_firn"): np.ravel(value)[0] for label, value in general.items()}


def moved(points, fit):
    matrix = euler_matrix(*(float(fit[f"Angle{name}"]) for name in ("Rot", "Tilt", "Psi")))
    shift = [float(fit[f"Shift{axis}Angst"]) for axis in "XYZ"]
    return points @ (matrix @ MIRROR if int(fit["Mirrored"]) else matrix).T + shift


def miss_angstrom(points, others):
    return np.linalg.norm(points[:, None] - others, axis=2).min(axis=1).max()


@pytest.mark.parametrize(
    ("mirrored", "box", "pixel"), [(False, BOX, PIXEL), (True, 41, 5.3), (True, 72, 2.5)]
)
def test_a_planted_motion_is_recovered_across_grids(tmp_path, mirrored, box, pixel):
    planted = euler_matrix(box * 7, 63, -110) @ (MIRROR if mirrored else np.eye(3))
    points = POINTS @ planted.T + [7, -4, 9]
    write(tmp_path / "map.mrc", points, box, pixel, noise=0.2)
    mrc.write(tmp_path / "map.mrc", 40 * mrc.read(tmp_path / "map.mrc") - 25, pixel)
    reference = write(tmp_path / "ref.mrc", POINTS)
    outcome = run(tmp_path)
    fit = fit_of(outcome)

    assert int(fit["Mirrored"]) == mirrored
    assert np.abs(moved(points, fit) - POINTS).max() < 0.1 * PIXEL
    aligned = mrc.read(outcome.folder / "aligned.mrc")
    correlation = np.corrcoef(aligned.ravel(), reference.ravel())[0, 1]
    assert float(fit["Correlation"]) == pytest.approx(correlation, abs=1e-4)
    assert correlation > 0.98
    assert aligned.mean() == pytest.approx(40 * reference.mean() - 25, abs=0.1)
    assert float(fit["OtherHandFeatureCorrelation"]) < float(fit["FeatureCorrelation"]) - 0.1
    curve = star.read(outcome.folder / "aligned_fit.star")["fsc"].reals("FourierShellCorrelation")
    np.testing.assert_allclose(curve[1:], maps.fsc(aligned, reference)[1:], atol=1e-3)
    assert outcome.stderr == ""


def test_large_maps_are_polished(tmp_path):
    points = POINTS @ euler_matrix(20, 100, 250).T + [3, 1, -2]
    write(tmp_path / "map.mrc", points, 80, 2.4, sigma=4)
    write(tmp_path / "ref.mrc", POINTS, 80, 2.4, sigma=4)
    fit = fit_of(run(tmp_path, "--keep_hand"))
    assert np.abs(moved(points, fit) - POINTS).max() < 0.1
    assert float(fit["Correlation"]) > 0.9999


@pytest.mark.parametrize("group", ["d7", "o"])
def test_symmetric_shells_find_their_hand(tmp_path, group):
    unit = maps.scattered(4, 1, 3)
    unit *= np.array([[52], [55], [58], [61]]) / np.linalg.norm(unit, axis=1)[:, None]
    shell = np.concatenate([unit @ operator.T for operator in point_group(group)])
    points = shell @ (euler_matrix(40, 70, 10) @ MIRROR).T + [2, 3, -4]
    write(tmp_path / "map.mrc", points, noise=0.1)
    write(tmp_path / "ref.mrc", shell)
    fit = fit_of(run(tmp_path))
    assert int(fit["Mirrored"]) == 1
    assert miss_angstrom(moved(points, fit), shell) < 0.3 * PIXEL


def test_a_part_finds_its_place_in_the_whole(tmp_path):
    part = POINTS[POINTS[:, 0] > 0]
    points = (part - part.mean(axis=0)) @ euler_matrix(-50, 120, 80).T
    write(tmp_path / "map.mrc", points)
    write(tmp_path / "ref.mrc", POINTS)
    assert np.abs(moved(points, fit_of(run(tmp_path, "--keep_hand"))) - part).max() < PIXEL / 2


def test_a_symmetric_map_that_fits_stays_as_it_is(tmp_path):
    points = np.concatenate([POINTS[:9] @ operator.T for operator in point_group("d3")])
    write(tmp_path / "map.mrc", points, noise=1)
    outcome = run(tmp_path, "--ref map.mrc").succeeded()
    np.testing.assert_allclose(
        mrc.read(outcome.folder / "aligned.mrc"), mrc.read(tmp_path / "map.mrc"), atol=1e-4
    )


def test_local_and_keep_hand_hold(tmp_path):
    write(tmp_path / "ref.mrc", POINTS)
    near = POINTS @ euler_matrix(5, 8, 0).T + [3, 0, -3]
    write(tmp_path / "map.mrc", near)
    assert np.abs(moved(near, fit_of(run(tmp_path, "--local"))) - POINTS).max() < 0.1 * PIXEL
    write(tmp_path / "map.mrc", POINTS @ MIRROR)
    for flag in ("--local", "--keep_hand"):
        fit = fit_of(run(tmp_path, flag, flag[2:]))
        assert int(fit["Mirrored"]) == 0 and float(fit["FeatureCorrelation"]) < 0.7


def test_a_shared_round_shell_is_no_likeness(tmp_path):
    for name, seed in (("map", 1), ("ref", 2)):
        points = maps.scattered(1500, 1, seed)
        points *= 60 / np.linalg.norm(points, axis=1)[:, None]
        write(tmp_path / f"{name}.mrc", points, sigma=5)
    outcome = run(tmp_path, "--keep_hand")
    assert float(fit_of(outcome)["Correlation"]) > 0.9
    assert "not alike" in outcome.stderr


def test_a_real_half_map_is_laid_on_an_independent_map(tmp_path):
    folder = maps.real_maps()
    half = mrc.read(folder / "betagal_half1.mrc")
    mrc.write(tmp_path / "map.mrc", np.roll(half.transpose(1, 0, 2), 3, axis=2), 3.54)
    fit = fit_of(run(tmp_path, f"--ref {folder}/betagal_reference_box64.mrc"))
    assert int(fit["Mirrored"]) == 1
    assert float(fit["AgreementResolution"]) < 10.5


def test_bad_input_abort_and_full_disk(tmp_path):
    write(tmp_path / "map.mrc", POINTS)
    reference = write(tmp_path / "ref.mrc", POINTS)
    for name, pixel in (("none", 0), ("one", 1)):
        mrc.write(tmp_path / f"{name}.mrc", reference, pixel)
        maps.assert_refused(run(tmp_path, f"--ref {name}.mrc", name), f"{name}.mrc", "--ref_angpix")
    run(tmp_path, "--ref one.mrc --ref_angpix 6 --local").succeeded()
    words = ["--i", "map.mrc", "--ref", "ref.mrc", "--local", "--o"]
    maps.check_abort(tmp_path, "firn_align_maps", [*words, "aborted/map.mrc"])
    maps.check_full_disk(tmp_path, "firn_align_maps", [*words, "full/map.mrc"])
