"""Groups with mirrors and groups from files, and the lists that firn_refine prints."""

import re
import subprocess

import numpy as np
import pytest

from reference.geometry import euler_matrix
from support import jobs, mrc, star
from support.cases import TINY


def printed(program, *words):
    return subprocess.run([program, *words], capture_output=True, text=True, check=True).stdout


def operators(name, program=None):
    text = printed(
        program or jobs.firn_program("firn_refine"), "--sym", name, "--print_symmetry_ops"
    )
    found = re.findall(r" R\(\d+\)= \n(.*\n.*\n.*)", text)
    assert f"group {name}, with the following {len(found)} transformation" in text.splitlines()[1]
    return np.array([rows.split() for rows in found], dtype=float).reshape(-1, 3, 3)


def distances(ours, theirs):
    return np.abs(ours[:, None] - theirs).max(axis=(2, 3)).min(axis=1)


NAMES = "C3 D4 T Ci Cs C3v C4v C3h C4h S2 S6 D3v D3h D4h Td Th Oh Ih I1h I3h I4h"


@pytest.mark.parametrize("name", NAMES.split())
def test_the_operators_are_relions(name):
    ours, theirs = operators(name), operators(name, jobs.relion_program("relion_refine"))
    assert len(ours) == len(theirs)
    assert distances(theirs, ours).max() < 1e-4


def test_the_list_is_laid_out_as_relions():
    programs = jobs.firn_program("firn_refine"), jobs.relion_program("relion_refine")
    for name in ("C2", "Ci"):
        texts = [printed(program, "--sym", name, "--print_symmetry_ops") for program in programs]
        ours, theirs = (re.sub(r"angles:.*", "", text).splitlines()[1:] for text in texts)
        assert ours == theirs


@pytest.mark.parametrize(("name", "count"), [("S4", 4), ("D2v", 8), ("D4d", 16)])
def test_groups_without_an_inversion_have_none(name, count):
    found = operators(name)
    assert len(found) == count
    assert distances(-np.eye(3)[None], found).min() > 0.1
    assert distances((found[:, None] @ found).reshape(-1, 3, 3), found).max() < 1e-6
    assert np.linalg.det(found).sum() == pytest.approx(0, abs=1e-6)


def test_labels_are_listed_with_their_types():
    text = printed(jobs.firn_program("firn_refine"), "--print_metadata_labels")
    types = dict(re.findall(r"(?m)^ *(rln\w+) \((\w+)\) *: \S", text))
    assert len(types) > 250
    assert [types[f"rln{name}"] for name in ("DefocusU", "ClassNumber")] == ["double", "int"]


def test_a_file_of_a_named_group_gives_that_groups_job(tmp_path):
    text = "\ufeff# D2\r\nrot_axis 2 0 0 1\r\n\r\n; and\r\nrot_axis 2 3.0 0.0001 0 # x\r\n"
    (TINY.write(tmp_path) / "my.sym").write_bytes(text.encode())
    runs = [
        jobs.run_firn(tmp_path, name[:2], TINY.with_flags(f"--sym {name}").words).succeeded()
        for name in ("my.sym", "D2")
    ]
    np.testing.assert_array_equal(*(mrc.read(r.folder / "run_it001_class001.mrc") for r in runs))


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("rot_axis 2 0 0 1\nrot_axis 3 0 0\n", "'my.sym', line 2: expected"),
        ("rot_axis 2 0 0 0\n", "line 1"),
        ("# nothing\n", "no generator"),
        ("rot_axis 5 0 0 1\nrot_axis 4 1 0 0\n", "form no point group"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, phrase):
    (tmp_path / "my.sym").write_text(text)
    run = jobs.run_firn(tmp_path, "job", TINY.with_flags("--sym my.sym").words)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert phrase in run.stderr


def write_symmetric_specimen(project, group, count=40, box=24):
    """Clean projections of blobs. Gives the map."""
    random = np.random.default_rng(3)
    centres = np.vstack(random.normal(0, 3, (5, 3)).clip(-5, 5) @ group)
    grid = np.moveaxis(np.indices((box,) * 3)[::-1] - box // 2, 0, -1)
    volume = sum(np.exp(-((grid - c) ** 2).sum(-1) / 4) for c in centres) / np.sqrt(4 * np.pi)
    tilt = np.degrees(np.arccos(random.uniform(-1, 1, count)))
    angles = random.uniform(-180, 180, count), tilt, random.uniform(-180, 180, count)
    images = [
        sum(np.exp(-((grid[0, ..., :2] - c) ** 2).sum(-1) / 4) for c in (centres @ a.T)[:, :2])
        for a in euler_matrix(*angles)
    ]
    mrc.write(project / "map.mrc", volume, 4)
    mrc.write(project / "all.mrcs", random.normal(images, 0.1), 4)
    optics = {"OpticsGroup": [1], "ImagePixelSize": [4], "ImageSize": [box], "Voltage": [300]}
    optics |= {"SphericalAberration": [2.7], "AmplitudeContrast": [0.1], "ImageDimensionality": [2]}
    rows = {"ImageName": [f"{i + 1}@all.mrcs" for i in range(count)], "OpticsGroup": [1] * count}
    rows |= {"MicrographName": ["a.mrc"] * count}
    rows |= dict(zip(("AngleRot", "AngleTilt", "AnglePsi"), angles, strict=True))
    star.write(project / "particles.star", {"optics": optics, "particles": rows})
    return volume


def orientations(path):
    rows = star.read(path)["particles"]
    return euler_matrix(*(rows.reals(f"Angle{name}") for name in ("Rot", "Tilt", "Psi")))


@pytest.mark.parametrize("name", ["Cs", "C3v", "tilted.sym"])
def test_every_view_is_found_and_the_map_has_the_symmetry(tmp_path, backend, name):
    """Half of these views lie where a mirror's asymmetric unit has only their mirror images."""
    (tmp_path / "tilted.sym").write_text("rot_axis 3 1 2 2\nmirror_plane 1 2 2\n")
    name = str(tmp_path / name) if "." in name else name
    group = operators(name)
    volume = write_symmetric_specimen(tmp_path, group)
    line = """--i particles.star --ref map.mrc --iter 1 --healpix_order 2 --offset_range 0
        --zero_mask --firstiter_cc --keep_grey_scale --dont_check_norm
        --random_seed 1 --tau2_fudge 100"""
    run = jobs.run_firn(tmp_path, "job", [*line.split(), "--sym", name, *backend]).succeeded()
    found, true = (
        orientations(tmp_path / p) for p in ("job/run_it001_data.star", "particles.star")
    )
    errors = np.abs((true[:, None] @ group - found[:, None])[:, :, :2]).max(axis=(2, 3)).min(axis=1)
    assert np.mean(errors < 0.3) >= 0.85
    made = mrc.read(run.folder / "run_it001_class001.mrc")
    assert np.corrcoef(made.ravel(), volume.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("name", ["Cs", "Ci", "D4h", "Td", "my.sym"])
def test_a_reconstruction_agrees_with_relions(tmp_path, name):
    TINY.with_specimen(optics=("magnified",), symmetry="c1").write(tmp_path)
    (tmp_path / "my.sym").write_text("rot_axis 3 1 2 2\nmirror_plane 1 2 2\n")
    maps = []
    for who in ("firn", "relion"):
        line = f"--i truth.star --o {who}/map.mrc --sym {name} --skip_gridding".split()
        line += ["--keep_grey_scale"] * (who == "firn")
        assert jobs.run_companion(tmp_path, who, f"{who}_reconstruct", line).status == 0
        maps.append(mrc.read(tmp_path / who / "map.mrc"))
    np.testing.assert_allclose(*maps, 0, 1e-3 * maps[1].max())


def test_expanded_particles_show_the_same_images(tmp_path):
    group = operators("C2v")
    write_symmetric_specimen(tmp_path, group, count=3)
    line = ["--i", "particles.star", "--o", "job/all.star", "--sym", "C2v"]
    jobs.run_companion(tmp_path, "job", "firn_particle_symmetry_expand", line).succeeded()
    expected = (orientations(tmp_path / "particles.star")[:, None] @ group).reshape(-1, 3, 3)
    assert orientations(tmp_path / "job/all.star")[:, :2] == pytest.approx(
        expected[:, :2], abs=1e-6
    )
