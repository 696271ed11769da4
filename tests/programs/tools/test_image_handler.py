"""firn_image_handler against RELION's, against known answers, and on bad input."""

import re

import numpy as np
import pytest

from support import jobs, maps, mrc, star

BOX = 24
LIST = {
    "optics": {
        "OpticsGroup": [1],
        "ImagePixelSize": [2.0],
        "Voltage": [300.0],
        "SphericalAberration": [2.7],
        "ImageSize": [BOX],
    },
    "particles": {
        "ImageName": ["3@stack.mrcs", "1@two.mrcs", "1@stack.mrcs"],
        "OpticsGroup": [1] * 3,
    },
}


@pytest.fixture
def project(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"map.mrc": BOX, "other.mrc": BOX, "image.mrc": 1, "stack.mrcs": 5, "two.mrcs": 2}
    for name, depth in shapes.items():
        mrc.write(tmp_path / name, rng.normal(0.3, 1, (depth, BOX, BOX)), 2)
    mrc.write(tmp_path / "mask.mrc", rng.uniform(0.1, 1, (BOX, BOX, BOX)), 2)
    star.write(tmp_path / "list.star", LIST)
    return tmp_path


def handle(project, flags, program="firn"):
    words = flags.replace("OUT", f"{program}/out").split()
    return jobs.run_companion(project, program, f"{program}_image_handler", words)


def result(project, flags, extension="mrc"):
    folder = handle(project, f"{flags} --o OUT.{extension}").succeeded().folder
    return mrc.read(folder / f"out.{extension}")


@pytest.mark.parametrize(
    "flags",
    [
        "map.mrc --lowpass 9",
        "map.mrc --lowpass 8 --highpass 24 --filter_edge_width 5 --angpix 2.2",
        "map.mrc --bfactor -50 --threshold_above 1.5 --threshold_below -1",
        "map.mrc --lowpass 9 --highpass 20 --directional Z",
        "map.mrc --adjust_power other.mrc",
        "map.mrc --rescale_angpix 3.1 --new_box 17",
        "map.mrc --rescale_angpix 1.5 --force_header_angpix 7",
        "map.mrc --invert_hand --shift_x 2.25 --shift_z -1.5",
        "map.mrc --subtract other.mrc --optimise_scale_subtract --mask_optimise_subtract mask.mrc",
        "map.mrc --divide mask.mrc --shift_com",
        "map.mrc --flipY",
        "map.mrc --add other.mrc --new_box 30",
        "map.mrc --flipZ",
        "map.mrc --multiply mask.mrc --sym D3",
        "image.mrc --LoG 12 --multiply_constant 3",
        "image.mrc --flipX",
        "image.mrc --flipXY",
        "2@stack.mrcs --flipmXY",
        "stack.mrcs --subtract_constant 2 --lowpass 10 --rescale_angpix 3",
        "stack.mrcs --average",
        "stack.mrcs --avg_first 2 --avg_last 4",
        "stack.mrcs --avg_bin 2",
        "list.star --bfactor 80",
    ],
)
def test_edits_equal_relions(project, flags):
    name = "out.mrcs" if re.search("--avg_bin|list.star|stack.mrcs --sub", flags) else "out.mrc"
    paths = []
    for program in "firn", "relion":
        handle(project, f"--i {flags} --o {program}_{name}", program).succeeded()
        paths.append(project / f"{program}_{name}")
    ours, theirs = map(mrc.read, paths)
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() < 1e-4 * theirs.std()
    if not re.search("--av|XY", flags):  # these lose their pixel size in RELION
        assert mrc.pixel_angstrom(paths[0]) == pytest.approx(mrc.pixel_angstrom(paths[1]))


@pytest.mark.parametrize(
    "flags",
    [
        "stack.mrcs --stats",
        "list.star --stats",
        "map.mrc --com",
        "map.mrc --power",
        "map.mrc --fsc other.mrc",
        "image.mrc --fsc 2@stack.mrcs",
    ],
)
def test_reports_equal_relions(project, flags):
    number = r"(?<![\w#.])-?\d+(?:\.\d+)?(?:e[-+]\d+)?(?![\w@])"
    ours, theirs = (
        handle(project, f"--i {flags}", p).succeeded().stdout for p in ("firn", "relion")
    )
    theirs = re.sub("NOTE: .*", "", theirs)
    assert re.sub(number, "", ours).split() == re.sub(number, "", theirs).split()
    numbers = [np.array(re.findall(number, text), float) for text in (ours, theirs)]
    assert numbers[0] == pytest.approx(numbers[1], rel=1e-4, abs=2e-6)


def test_every_edit_that_is_asked_for_is_made(project):
    ours = result(project, "--i map.mrc --multiply_constant 2 --add_constant 1 --flipX --flipY")
    assert np.allclose(ours, (2 * mrc.read(project / "map.mrc") + 1)[:, ::-1, ::-1], atol=1e-6)


def test_random_phases_keep_the_amplitudes_and_the_coarse_detail(project):
    before = mrc.read(project / "map.mrc")
    after = result(project, "--i map.mrc --phase_randomise 8")
    assert np.allclose(np.abs(np.fft.rfftn(after)), np.abs(np.fft.rfftn(before)), atol=1e-2)
    fsc = maps.fsc(before, after)
    assert fsc[:6].min() > 0.9999 and np.abs(fsc[7:]).max() < 0.15


def test_oblong_images_and_odd_boxes_keep_their_scale_and_centre(project):
    y, x = np.mgrid[-20:21, -32:32]
    mrc.write(project / "oblong.mrc", np.exp(-((x - 8) ** 2 + (y + 4) ** 2) / 32)[None], 1)
    y, x = np.mgrid[-10:10, -16:16]
    ours = result(project, "--i oblong.mrc --lowpass 4 --rescale_angpix 2")[0]
    assert (
        np.abs(ours - np.exp(-((x - 4) ** 2 + (y + 2) ** 2) / 8)).max() < 0.05
    )  # the mean pads it

    mrc.write(project / "odd.mrc", maps.blobs(31, np.array([[4, 0, -2]]), 3), 1)
    ours = result(project, "--i odd.mrc --rescale_angpix 2 --invert_hand")
    assert np.abs(ours - maps.blobs(16, np.array([[-2, 0, -1]]), 1.5)).max() < 0.02


def test_a_suffix_gives_each_stack_a_twin_and_a_star_file_that_lists_them(project):
    handle(project, "--i list.star --o small --rescale_angpix 4 --j 3").succeeded()
    blocks = star.read(project / "list_small.star")
    assert (blocks["optics"].real("ImagePixelSize"), blocks["optics"].real("ImageSize")) == (4, 12)
    expected = result(project, "--i list.star --rescale_angpix 4 --j 1", "mrcs")
    names = (name.split("@") for name in blocks["particles"]["ImageName"])
    assert np.array_equal([mrc.read(project / path)[int(i) - 1] for i, path in names], expected)
    assert star.read(project / "list_out.mrcs.star")["particles"]["ImageName"][2] == (
        "000003@firn/out.mrcs"
    )


def test_values_that_are_not_finite_are_named_or_replaced(project):
    values = mrc.read(project / "stack.mrcs")
    values[3, 2, 1] = np.nan
    mrc.write(project / "stack.mrcs", values, 2)
    outcome = handle(project, "--i stack.mrcs --o OUT.mrcs")
    maps.assert_refused(outcome, "000004@stack.mrcs", "(1, 2, 0)", "--remove_nan")
    assert not list(outcome.folder.glob("*out.mrcs*"))
    ours = result(project, "--i stack.mrcs --remove_nan --replace_nan 7", "mrcs")
    assert np.array_equal(ours, np.nan_to_num(values, nan=7))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("map.mrc --lowpass 9", ["--o"]),
        ("map.mrc --o ./map.mrc --flipX", ["map.mrc", "replace an input"]),
        ("map.mrc --o other.mrc --add other.mrc", ["other.mrc", "replace an input"]),
        ("map.mrc --o OUT.spi", ["out.spi", "format"]),
        ("map.mrc --o OUT.png", ["out.png", "12@"]),
        ("map.mrc --o OUT.mrc --add image.mrc", ["24 x 24 x 24", "24 x 24 x 1"]),
        ("map.mrc --o OUT.mrc --divide_constant 0", ["--divide_constant"]),
        ("map.mrc --o OUT.mrc --multiply_constant 1e6 --float16", ["out.mrc", "65504"]),
        ("map.mrc --o OUT.tif --bfactor -1e5", ["out.tif", "not finite"]),
        ("map.mrc --o OUT.mrc --rescale_angpix 1e-9", ["--rescale_angpix", "4096"]),
        ("map.mrc --o OUT.mrc --new_box 5000", ["--new_box", "4096"]),
        ("image.mrc --o OUT.mrc --sym C2", ["image.mrc", "--sym"]),
        ("6@stack.mrcs --stats", ["stack.mrcs", "no image 6"]),
        ("stack.mrcs --o OUT.mrc --avg_last 6", ["--avg_last", "5 images"]),
        ("bare.mrc --o OUT.mrc --lowpass 9", ["bare.mrc", "--angpix"]),
        ("cut.mrc --stats", ["cut.mrc", "truncated"]),
        ("wide.mrc --stats", ["wide.mrc", "32000"]),
        ("bad.star --o x", ["bad.star", "no image 0", "'gone.mrcs' does not exist"]),
    ],
)
def test_bad_input_is_refused(project, flags, words):
    content = (project / "map.mrc").read_bytes()
    (project / "cut.mrc").write_bytes(content[:-1])
    (project / "wide.mrc").write_bytes(np.int32(32001).tobytes() + content[4:])
    mrc.write(project / "bare.mrc", np.ones((1, 8, 8)), 0)
    star.write(project / "bad.star", {"": {"ImageName": ["0@stack.mrcs", "1@gone.mrcs"]}})
    outcome = handle(project, f"--i {flags}")
    maps.assert_refused(outcome, *words)
    assert not list(outcome.folder.glob("*out.*"))
    assert (project / "map.mrc").read_bytes() == content


def test_an_abort_request_leaves_no_file(project):
    maps.check_abort(project, "firn_image_handler", ["--i", "map.mrc", "--o", "aborted/out.mrc"])


@pytest.mark.parametrize("name", ["out.mrc", "out.tif", "out.png"])
def test_a_full_disk_leaves_no_file(project, name):
    mrc.write(project / "noise.mrc", np.random.default_rng(1).uniform(size=(1, 99, 99)), 1)
    maps.check_full_disk(project, "firn_image_handler", ["--i", "noise.mrc", "--o", f"full/{name}"])
