"""firn_align_symmetry --sym auto, on half maps whose symmetry is known."""

import re

import numpy as np
import pytest

from reference.geometry import euler_matrix, point_group
from support import jobs, maps, mrc

BOX, PIXEL, SIGMA = 32, 4.0, 1.0
PLANTED, SHIFT = euler_matrix(40, 63, -110), np.array([0.7, -0.8, 0.4])


def copies(group, unit):
    return np.concatenate([unit @ operator.T for operator in point_group(group)])


def symmetric_points(group, seed=1):
    points = copies(group, maps.scattered(max(2, 60 // len(point_group(group))), 11, seed))
    return points - points.mean(axis=0)


def on_sphere(count, seed):
    points = maps.scattered(count, 1, seed)
    return 9 * points / np.linalg.norm(points, axis=1)[:, None]


def density(points):
    return maps.blobs(BOX, points @ PLANTED.T + SHIFT, SIGMA)


def examine(folder, signal, words="", noise=0.15, second=None):
    for half, values in enumerate([signal, signal if second is None else second], 1):
        draws = np.random.default_rng(half).normal(size=signal.shape)
        mrc.write(folder / f"run_half{half}.mrc", values + noise * draws, PIXEL)
    words = f"--i run_half1.mrc --sym auto --o job/aligned.mrc --j 1 {words}".split()
    return jobs.run_companion(folder, "job", "firn_align_symmetry", words)


def group_of(outcome):
    return re.search(r"Point group: (\w+)", outcome.succeeded().stdout)[1].lower()


@pytest.mark.parametrize("group", ["c2", "c6", "c13", "d2", "d4", "d7", "t", "o", "i"])
def test_the_planted_group_is_found_with_its_axes(tmp_path, group):
    points = symmetric_points(group)
    if group == "c13":  # at the rim, where 13 copies are resolved
        points = copies(group, np.array([[11, 0, -2], [9, 3, 2], [10, -1, 5.0]]))
    outcome = examine(tmp_path, density(points), "--apply_sym")
    assert group_of(outcome) == group and "evidence is strong" in outcome.stdout
    angles = re.findall(r"= (-?[\d.]+)", re.search("refined solution(.*)", outcome.stdout)[1])
    turn, operators = euler_matrix(*map(float, angles)) @ PLANTED, point_group(group)
    traces = np.einsum("aij,bij->ab", turn @ operators @ turn.T, operators).max(axis=1)
    assert traces.min() > 1 + 2 * np.cos(np.radians(2))
    aligned = mrc.read(outcome.folder / "aligned.mrc")
    assert aligned.std() > 0.75 * density(points).std()


def test_an_asymmetric_map_gets_c1(tmp_path):
    outcome = examine(tmp_path, density(maps.scattered(60, 11, 1)), "--apply_sym")
    assert group_of(outcome) == "c1" and "approximate" not in outcome.stdout


def test_a_pseudo_symmetry_is_not_taken_for_the_group(tmp_path):
    unit = maps.scattered(15, 11, 1)
    other = unit @ euler_matrix(90, 0, 0).T + np.random.default_rng(5).normal(size=unit.shape) / 2
    outcome = examine(tmp_path, density(copies("c2", np.concatenate([unit, other]))))
    assert group_of(outcome) == "c2" and "C4 is only approximate" in outcome.stdout


def test_one_extra_subunit_breaks_the_group(tmp_path):
    points = copies("d3", maps.scattered(60, 9, 1))
    extra = maps.scattered(8, 2, 2) + np.array([9, 3, 4])
    outcome = examine(tmp_path, density(np.concatenate([points, extra])))
    assert group_of(outcome) == "c1" and "one part of the map differs" in outcome.stdout


def test_a_round_shell_supports_nothing(tmp_path):
    shells = [density(on_sphere(2000, seed)) / 10 for seed in (1, 2)]
    outcome = examine(tmp_path, shells[0], second=shells[1])
    assert group_of(outcome) == "c1"
    assert group_of(examine(tmp_path, shells[0])) == "c1"


def test_faint_features_on_a_shell_are_enough(tmp_path):
    radius = np.linalg.norm(np.indices((BOX,) * 3).T[..., ::-1] - BOX // 2 - SHIFT[::-1], axis=-1)
    shell = 5 * np.exp(-((radius.T - 9) ** 2) / 4)
    assert group_of(examine(tmp_path, shell + density(copies("o", on_sphere(2, 1))))) == "o"


def test_a_smooth_shape_is_no_strong_evidence(tmp_path):
    z, y, x = np.indices((BOX,) * 3) - BOX // 2
    ellipsoid = np.exp(-((x / 8) ** 2) - (y / 6) ** 2 - (z / 4) ** 2)
    assert "strong" not in examine(tmp_path, ellipsoid).succeeded().stdout


def test_an_imposed_symmetry_or_one_map_is_weak_evidence(tmp_path):
    def symmetrised(values):
        return values + np.roll(values[:, ::-1, ::-1], (1, 1), (1, 2))

    signal = maps.blobs(BOX, maps.scattered(30, 11, 1), SIGMA)
    first, second = (
        symmetrised(signal + 0.1 * np.random.default_rng(seed).normal(size=signal.shape))
        for seed in (1, 2)
    )
    outcome = examine(tmp_path, first, "--apply_sym", noise=0, second=second)
    maps.assert_refused(outcome, "evidence for C2 is not strong", "--sym C2")
    assert "was imposed" in outcome.stdout
    mrc.write(tmp_path / "alone.mrc", first, PIXEL)
    outcome = examine(tmp_path, first, "--i alone.mrc")
    assert group_of(outcome) == "c2" and "one map cannot" in outcome.stdout


def test_real_half_maps_show_their_group(tmp_path):
    path = maps.real_maps() / "betagal_half1.mrc"
    assert group_of(examine(tmp_path, np.zeros((8, 8, 8)), f"--i {path}")) == "d2"


@pytest.mark.parametrize(
    ("words", "message"),
    [("--i2 run_half1.mrc", "same map"), ("--i2 gone.mrc", "gone.mrc"), ("--only_rot", "all axes")],
)
def test_bad_input_is_refused(tmp_path, words, message):
    maps.assert_refused(examine(tmp_path, np.zeros((BOX,) * 3), words), message)
