"""firn_particle_symmetry_expand against RELION 3.1."""

import numpy as np
import pytest

from reference.geometry import euler_matrix
from support import star, tables

PROGRAM = "firn_particle_symmetry_expand"
COUNT = 12


@pytest.fixture
def folder(tmp_path):
    blocks = {"optics": tables.optics(), "particles": tables.particles(COUNT, 1)}
    star.write(tmp_path / "a.star", blocks)
    return tmp_path


def both(folder, line):
    return [
        tables.edit(folder, "--i", "a.star", *line.split(), program=program)["particles"]
        for program in (PROGRAM, "relion_particle_symmetry_expand")
    ]


def take_orientations(table):
    """By particle, copy and element."""
    angles = [np.array(table.pop(label), dtype=float) for label in tables.ANGLES]
    return np.array([euler_matrix(*row) for row in zip(*angles, strict=True)]).reshape(COUNT, -1, 9)


@pytest.mark.parametrize("group", ["C5", "D7", "T", "O", "I", "I1", "I3", "I4"])
def test_point_groups_give_relions_poses_with_the_original_first(folder, group):
    ours, theirs = both(folder, f"--sym {group}")
    a, b = take_orientations(ours), take_orientations(theirs)
    tables.assert_same(ours, theirs)
    # RELION's operators have six digits, and near a pole its angles have fewer.
    same = np.abs(a[:, :, None] - b[:, None]).max(axis=3) < 1e-3
    assert same[:, 0, 0].all() and (same.sum(axis=1) == 1).all() and (same.sum(axis=2) == 1).all()


@pytest.mark.parametrize(
    "steps", ["--asu 3", "--asu 4", "--frac_sampling 4", "--frac_sampling 3 --frac_range 0.2"]
)
def test_helices_give_relions_rows(folder, steps):
    ours, theirs = both(folder, f"--helix --twist -22.03 --rise 4.75 {steps}")
    assert ours.row_count > COUNT
    tables.assert_same(ours, theirs, 2e-5)


def test_origins_in_pixels_move_by_the_rise_in_pixels(tmp_path):
    row = {"AngleRot": [10], "AngleTilt": [90], "AnglePsi": [0], "OriginX": [1], "OriginY": [0]}
    star.write(tmp_path / "old.star", {"": row})
    words = ["--i", "old.star", "--helix", "--twist", "30", "--rise", "5", "--asu", "3"]
    tables.assert_refused(tmp_path, words, "give --angpix", program=PROGRAM)
    rows = tables.edit(tmp_path, *words, "--angpix", "2", program=PROGRAM)[""]
    assert list(rows.reals("OriginX")) == [-1.5, 1, 3.5]
    assert list(rows.reals("AngleRot")) == [40, 10, -20]


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("--sym Q3", "--sym"),
        ("", "nothing to expand"),
        ("--sym C2 --o a.star", "would replace the input"),
        ("--asu 3", "--asu needs --helix"),
        ("--helix --rise 5", "either --asu or --frac_sampling"),
        ("--helix --asu 3", "needs --twist and --rise"),
        ("--helix --asu 3 --rise 5 --sym C2", "two expansions"),
    ],
)
def test_bad_requests_are_refused(folder, line, phrase):
    tables.assert_refused(folder, ["--i", "a.star", *line.split()], phrase, program=PROGRAM)


def test_particles_without_poses_are_refused(tmp_path):
    star.write(tmp_path / "a.star", {"particles": {"ImageName": ["1@a.mrcs"]}})
    tables.assert_refused(
        tmp_path, ["--i", "a.star", "--sym", "C2"], "rlnAngleRot", program=PROGRAM
    )
