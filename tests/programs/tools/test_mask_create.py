"""firn_mask_create against RELION's, and on bad input."""

import numpy as np
import pytest

from support import jobs, maps, mrc

BOX, PIXEL = 24, 2.5
CASES = {
    "usual": "--i map.mrc --lowpass 12 --ini_threshold 0.3 --extend_inimask 2 --width_soft_edge 3",
    "fractions": "--i map.mrc --ini_threshold 0.9 --extend_inimask 2.5 --width_soft_edge 4.5",
    "shrunk": "--i map.mrc --ini_threshold 0.1 --extend_inimask -2 --width_soft_edge 2 --invert",
    "angpix": "--i map.mrc --lowpass 12 --angpix 2 --ini_threshold 0.5",
    "helix": "--i map.mrc --helix --z_percentage 0.35 --width_soft_edge 3",
    **{
        name: f"--i map.mrc --{name} other.mrc --ini_threshold 0.3 --width_soft_edge 2"
        for name in ("and", "or", "and_not", "or_not")
    },
    "oblong": "--i flat.mrc --ini_threshold 0.3 --extend_inimask 2 --width_soft_edge 3",
    "oblong_shrunk": "--i flat.mrc --ini_threshold 0.05 --extend_inimask -2",
    "ball": f"--denovo --box_size {BOX} --angpix 2 --outer_radius 5 --center_y 2 --center_z -3",
    "hollow": f"--denovo --box_size {BOX} --angpix 2 --inner_radius 4 --outer_radius 6.5 "
    "--center_x 1.5 --width_soft_edge 3 --invert",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    values = maps.blobs(BOX, maps.scattered(14, 10, 1), 1.6)  # reaches the faces of the box
    mrc.write(folder / "map.mrc", values, PIXEL)
    mrc.write(folder / "other.mrc", maps.blobs(BOX, maps.scattered(14, 8, 2), 2), PIXEL)
    mrc.write(folder / "small.mrc", values[:16, :16, :16], PIXEL)
    mrc.write(folder / "flat.mrc", values[:16], PIXEL)
    mrc.write(folder / "no_pixel.mrc", values, 0)
    mrc.write(folder / "nan.mrc", np.where(values > 1, np.nan, values), PIXEL)
    (folder / "cut.mrc").write_bytes((folder / "map.mrc").read_bytes()[:9000])
    return folder


def run(project, name, words, program="firn_mask_create"):
    return jobs.run_companion(project, name, program, ["--o", f"{name}/mask.mrc", *words.split()])


def check_equals_relion(project, name, words):
    ours = run(project, name, words).succeeded()
    theirs = run(project, f"relion_{name}", words, "relion_mask_create").succeeded()
    paths = [outcome.folder / "mask.mrc" for outcome in (ours, theirs)]
    assert ours.stderr == ""
    assert 0.01 < mrc.read(paths[1]).mean() < 0.99
    np.testing.assert_allclose(mrc.read(paths[0]), mrc.read(paths[1]), atol=1e-6)
    assert mrc.pixel_angstrom(paths[0]) == pytest.approx(mrc.pixel_angstrom(paths[1]))


@pytest.mark.parametrize("name", CASES)
def test_mask_equals_relions(project, name):
    check_equals_relion(project, name, CASES[name])


def test_mask_of_a_real_map_equals_relions(project):
    path = maps.real_maps() / "betagal_reference_box64.mrc"
    words = f"--i {path} --lowpass 15 --ini_threshold 0.02 --extend_inimask 2 --width_soft_edge 3"
    check_equals_relion(project, "real", words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--i absent.mrc", "absent.mrc"),
        ("--i cut.mrc", "cut.mrc"),
        ("--i nan.mrc", "nan.mrc"),
        ("--i map.mrc --and flat.mrc", "box 24 x 24 x 16"),
        ("--i map.mrc --ini_threshold 99 --width_soft_edge 3", "would be empty"),
        ("--i map.mrc --ini_threshold 99 --invert", "would be empty"),
        ("--i map.mrc --and_not map.mrc --ini_threshold 0.3", "would be empty"),
        ("--i map.mrc --ini_threshold 0.9 --extend_inimask -9", "would be empty"),
        ("--denovo --box_size 16 --angpix 2 --invert", "would be empty"),
        ("--i map.mrc --and small.mrc", "box 16"),
        ("--i map.mrc --and other.mrc --or other.mrc", "only one"),
        ("--i no_pixel.mrc --lowpass 15", "--angpix"),
        ("--i map.mrc --helix --z_percentage 30", "--z_percentage 30"),
        ("--i map.mrc --o ./map.mrc", "would replace"),
        ("--i map.mrc --or other.mrc:mrc --o other.mrc", "would replace"),
        ("--invert", "--i"),
        ("--denovo", "--box_size"),
    ],
)
def test_bad_input_is_refused(project, words, message):
    maps.assert_refused(run(project, "bad", words), message)


def test_abort_and_full_disk(project):
    maps.check_abort(project, "firn_mask_create", ["--i", "map.mrc", "--o", "aborted/mask.mrc"])
    maps.check_full_disk(project, "firn_mask_create", ["--i", "map.mrc", "--o", "full/mask.mrc"])
