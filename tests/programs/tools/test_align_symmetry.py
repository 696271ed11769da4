"""firn_align_symmetry on maps whose axes are known."""

import re
from pathlib import Path

import numpy as np
import pytest

from reference.geometry import euler_matrix, point_group
from support import jobs, maps, mrc, star

BOX, PIXEL = 32, 6.0
SHIFT = np.array([1.3, -0.8, 0.6])


def symmetric_points(group, box=BOX, seed=1):
    operators = point_group(group)
    unit = maps.scattered(max(2, 40 // len(operators)), 0.33 * box, seed)
    points = np.concatenate([unit @ operator.T for operator in operators])
    return points - points.mean(axis=0)


def run(project, name, words):
    words = ["--o", f"{name}/aligned.mrc", "--j", "1", *words.split()]
    return jobs.run_companion(project, name, "firn_align_symmetry", words)


def reported(outcome, line):
    text = re.search(rf"{line}(.*)", outcome.succeeded().stdout)[1]
    return np.array(re.findall(r"-?\d+\.\d+", text), float)


def misfit_deg(group, turn):
    """How far the turned operators are from the group's."""
    operators = point_group(group)
    traces = np.einsum("aij,bij->ab", turn @ operators @ turn.T, operators).max(axis=1)
    return np.degrees(np.arccos(np.clip((traces - 1) / 2, -1, 1))).max()


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize(
    ("group", "box"),
    [("c2", BOX), ("c5", 33), ("d2", BOX), ("d7", 48), ("t", BOX), ("o", BOX), ("i", BOX)],
)
def test_a_planted_rotation_is_recovered(tmp_path, group, box):
    points, planted = symmetric_points(group, box), euler_matrix(len(group) * 50, 63, box * 4)
    clean = maps.blobs(box, points @ planted.T + SHIFT, box / 22)
    noise = np.random.default_rng(2).normal(size=clean.shape) * 0.3 * clean.std()
    mrc.write(tmp_path / "map.mrc", clean + noise, PIXEL)
    outcome = run(tmp_path, "job", f"--i map.mrc --sym {group} --box_size 33 --apply_sym")

    found = euler_matrix(*reported(outcome, "refined solution"))
    assert misfit_deg(group, found @ planted) < 1.5  # up to twice the error of the rotation
    assert np.abs(reported(outcome, "Centre") - SHIFT)[:2].max() < (1 if group[0] == "c" else 0.1)
    moved = (points @ planted.T + SHIFT - reported(outcome, "Centre")) @ found.T
    aligned = mrc.read(outcome.folder / "aligned.mrc")
    assert correlation(aligned, maps.blobs(box, moved, box / 22)) > 0.985
    assert aligned.sum() == pytest.approx(clean.sum(), rel=0.03)
    assert outcome.stderr == ""


def test_faint_features_on_a_round_shell_are_enough(tmp_path):
    planted = euler_matrix(313, 116, 217)
    points = 0.7 * symmetric_points("i", seed=11) @ planted.T + SHIFT
    mrc.write(tmp_path / "map.mrc", maps.blobs(BOX, points, 1.3), PIXEL)
    outcome = run(tmp_path, "job", "--i map.mrc --sym I")
    assert misfit_deg("i", euler_matrix(*reported(outcome, "refined solution")) @ planted) < 1.5
    assert reported(outcome, "under I")[0] > 0.98


def test_a_real_map_that_is_aligned_stays(tmp_path):
    path = maps.real_maps() / "betagal_reference_box64.mrc"
    outcome = run(tmp_path, "job", f"--i {path} --sym D2")
    assert np.trace(euler_matrix(*reported(outcome, "refined solution"))) > 1 + 2 * np.cos(
        np.radians(0.5)
    )
    assert correlation(mrc.read(outcome.folder / "aligned.mrc"), mrc.read(path)) > 0.99


def test_only_rot_and_keep_centre_hold(tmp_path):
    points = symmetric_points("d3")
    turned = points @ euler_matrix(-80, 0, 0).T
    mrc.write(tmp_path / "map.mrc", maps.blobs(BOX, turned + SHIFT / 10, 1.5), PIXEL)
    outcome = run(tmp_path, "job", "--i map.mrc --sym D3 --only_rot --keep_centre")
    assert reported(outcome, "refined solution") == pytest.approx([0, 0, 20], abs=0.7)
    assert not reported(outcome, "Centre").any()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    turned = symmetric_points("d2") @ euler_matrix(10, 20, 30).T
    for k, points in enumerate([maps.scattered(30, 11, 5), turned, turned[:9]], 1):
        mrc.write(folder / f"class{k}.mrc", maps.blobs(BOX, points, 1.5), PIXEL)
    names = {"ReferenceImage": [f"class{k}.mrc" for k in (1, 2, 3)] + ["zero.mrc"]}
    shares = {"ClassDistribution": [0.3, 0.5, 0.2, 0], "EstimatedResolution": [30, 40, 25, 0]}
    star.write(folder / "run_model.star", {"model_classes": names | shares})
    star.write(folder / "no_shares.star", {"model_classes": names})
    star.write(folder / "no_classes.star", {"particles": names})
    mrc.write(folder / "zero.mrc", np.zeros((BOX,) * 3), PIXEL)
    mrc.write(folder / "nan.mrc", np.full((BOX,) * 3, np.nan), PIXEL)
    return folder


def test_the_guis_command_runs_through_the_link(project):
    link = Path(jobs.firn_program("firn_align_symmetry")).parents[1] / "relion-compat"
    command = f"{link}/relion_align_symmetry --i run_model.star --o gui/initial_model.mrc --sym D2"
    words = [*command.split(), "--apply_sym", "--select_largest_class"]
    outcome = jobs.Job(project, "gui", words, {}).wait().succeeded()
    aligned = mrc.read(outcome.folder / "initial_model.mrc")[1:, 1:, 1:]
    assert "class2.mrc" in outcome.stdout
    for axes in ((0, 1), (1, 2)):
        np.testing.assert_allclose(np.flip(aligned, axes), aligned, atol=1e-4)
    assert aligned.std() > 0.9 * mrc.read(project / "class2.mrc").std()


def test_c1_copies_the_largest_class(project):
    outcome = run(project, "c1", "--i run_model.star --select_largest_class --apply_sym --sym C1")
    path = outcome.succeeded().folder / "aligned.mrc"
    assert np.array_equal(mrc.read(path), mrc.read(project / "class2.mrc"))
    assert mrc.pixel_angstrom(path) == PIXEL


def test_a_class_of_junk_is_not_the_largest(project):
    classes = star.read(project / "run_model.star")["model_classes"]
    path = project / "junk_model.star"
    star.write(path, {"model_classes": classes | {"firnIsJunk": [0, 1, 0, 0]}})
    path.write_text(path.read_text().replace("_rlnfirn", "_firn"))
    outcome = run(project, "junk", f"--i {path.name} --select_largest_class --sym C1").succeeded()
    assert "Taking class 1 " in outcome.stdout


@pytest.mark.parametrize(("flag", "chosen"), [("", 2), ("--select_highest_resol", 3)])
def test_other_choices_pass_over_an_empty_class(project, flag, chosen):
    outcome = run(project, "choice", f"--i run_model.star --sym D2 --box_size 20 {flag}")
    assert f"Taking class {chosen} " in outcome.succeeded().stdout


def test_a_map_without_the_symmetry_draws_a_warning(project):
    outcome = run(project, "poor", "--i class1.mrc --sym D3").succeeded()
    assert "little D3 symmetry" in outcome.stderr


def test_a_symmetry_that_the_map_lacks_is_imposed_only_by_force(project):
    words = "--i class1.mrc --sym D3 --apply_sym"
    maps.assert_refused(run(project, "imposed", words), "little D3 symmetry", "--force_sym")
    run(project, "forced", f"{words} --force_sym").succeeded()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--i class1.mrc --sym D", "--sym"),
        ("--i zero.mrc --sym D2", "zero.mrc"),
        ("--i nan.mrc --sym D2", "nan.mrc"),
        ("--i run_model.star --sym D2 --select_largest_class --select_highest_resol", "only one"),
        ("--i no_shares.star --sym D2 --select_largest_class", "rlnClassDistribution"),
        ("--i no_classes.star --sym D2", "model_classes"),
        ("--i run_model.star --sym C1 --select_largest_class --o class3.mrc", "would replace"),
    ],
)
def test_bad_input_is_refused(project, words, message):
    maps.assert_refused(run(project, "bad", words), message)


def test_abort_and_full_disk(project):
    words = ["--i", "class2.mrc", "--sym"]
    maps.check_abort(project, "firn_align_symmetry", [*words, "D2", "--o", "aborted/map.mrc"])
    maps.check_full_disk(project, "firn_align_symmetry", [*words, "C1", "--o", "full/map.mrc"])
