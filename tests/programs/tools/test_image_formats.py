"""MRC, TIFF and PNG files, in and out of firn_image_handler, against mrcfile, tifffile and PIL."""

import io
import os
from pathlib import Path

import numpy as np
import pytest

from support import jobs, maps, mrc

mrcfile = pytest.importorskip("mrcfile")
tifffile = pytest.importorskip("tifffile")
Image = pytest.importorskip("PIL.Image")

REAL_FILES = [
    "formats/cistem_montage.mrc",
    "formats/digitalmicrograph.tif",
    "formats/emd_3001.map.gz",
    "formats/fei_extended_header.mrc.gz",
    "formats/relion_float16.mrc",
    "maps/EMD-3197.map",
    "maps/betagal_half1.mrc",
    "maps/betagal_half2.mrc",
    "maps/betagal_reference_box64.mrc",
    "maps/emd_5625.map.gz",
]


def handle(project, source, name, *flags):
    words = ["--i", source, "--o", f"job/{name}", *flags]
    return jobs.run_companion(project, "job", "firn_image_handler", words)


def convert(project, source, name, *flags) -> Path:
    outcome = handle(project, source, name, *flags).succeeded()
    assert outcome.stderr == ""
    return outcome.folder / name


def assert_valid(path):
    complaints = io.StringIO()
    assert mrcfile.validate(str(path), print_file=complaints), complaints.getvalue()


def noise(kind, shape=(3, 37, 50)):
    rng = np.random.default_rng(0)
    if np.issubdtype(kind, np.floating):
        return rng.normal(1, 2, shape).astype(kind)
    return rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_are_read_whole_and_right(tmp_path, name):
    source = Path(os.environ.get("FIRN_TEST_DATA", "")).resolve() / name
    if not source.exists():
        pytest.skip(f"FIRN_TEST_DATA does not name a folder with {name}")
    path = convert(tmp_path, source, "out.mrc")
    assert_valid(path)
    if source.suffix == ".tif":
        assert np.array_equal(mrc.read(path)[0], tifffile.imread(source)[::-1])
        return
    with mrcfile.open(source, permissive=True) as theirs, mrcfile.open(path) as ours:
        header = theirs.header
        stored = [int(header.maps), int(header.mapr), int(header.mapc)]
        values = theirs.data.reshape(header.nz, header.ny, header.nx)
        assert np.array_equal(
            mrc.read(path), values.transpose([stored.index(a) for a in (3, 2, 1)])
        )
        assert float(ours.voxel_size.x) == pytest.approx(float(theirs.voxel_size.x))
        starts = [header.nzstart, header.nystart, header.nxstart]
        assert (ours.header.nxstart, ours.header.origin) == (starts[stored.index(1)], header.origin)


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        (np.uint8, {"rowsperstrip": 5}),
        (np.int8, {"compression": "zlib"}),
        (np.uint16, {"compression": "zlib", "predictor": True, "tile": (16, 32)}),
        (np.int16, {"byteorder": ">", "rowsperstrip": 1}),
        (np.uint32, {"bigtiff": True}),
        (np.int32, {"tile": (48, 16), "byteorder": ">"}),
        (np.float16, {}),
        (np.float32, {"compression": "zlib", "byteorder": ">"}),
        (np.float64, {"tile": (16, 16)}),
    ],
)
def test_every_kind_of_tiff_is_read_with_its_rows_reversed(tmp_path, kind, how):
    values = noise(kind)
    tifffile.imwrite(tmp_path / "in.tif", values, photometric="minisblack", **how)
    expected = values[:, ::-1].astype(np.float32)
    assert np.array_equal(mrc.read(convert(tmp_path, "in.tif", "out.mrcs")), expected)


def test_a_page_of_an_lzw_tiff_is_read_with_its_pixel_size(tmp_path):
    values = noise(np.uint16)
    first, *others = (Image.fromarray(page) for page in values)
    how = {"compression": "tiff_lzw", "resolution_unit": 3, "resolution": 8e7}
    first.save(tmp_path / "in.tif", save_all=True, append_images=others, **how)
    path = convert(tmp_path, "3@in.tif", "out.mrc")
    assert np.array_equal(mrc.read(path)[0], values[2, ::-1])
    assert mrc.pixel_angstrom(path) == pytest.approx(1.25)


@pytest.mark.parametrize("fault", ["cut", "half", "garbled", "colour", "uneven", "wide"])
def test_a_bad_tiff_gives_one_message_of_ours(tmp_path, fault):
    path = tmp_path / "in.tif"
    tifffile.imwrite(path, noise(np.uint16), photometric="minisblack", compression="zlib")
    content, cause = path.read_bytes(), "damaged or truncated"
    if fault in ("cut", "half"):
        path.write_bytes(content[: -9 if fault == "cut" else len(content) // 2])
    elif fault == "garbled":
        start = content.index(b"\x78\x9c")
        path.write_bytes(content[:start] + b"\xff" * 99 + content[start + 99 :])
    elif fault == "colour":
        cause = "colour"
        tifffile.imwrite(path, noise(np.uint8, (9, 9, 3)))
    elif fault == "uneven":
        cause = "page 4"
        tifffile.imwrite(path, noise(np.uint16, (9, 9)), append=True)
    else:
        cause = "32000"
        tifffile.imwrite(path, noise(np.uint8, (1, 32001)))
    outcome = handle(tmp_path, "in.tif", "out.mrc")
    maps.assert_refused(outcome, "in.tif", cause)
    assert len(outcome.stderr.strip().splitlines()) == 1


def test_a_written_tiff_is_read_back_by_others_and_by_firn(tmp_path):
    values = noise(np.float32)
    mrc.write(tmp_path / "in.mrcs", values, 1.06)
    path = convert(tmp_path, "in.mrcs", "out.tif")
    assert np.array_equal(tifffile.imread(path), values[:, ::-1])
    back = convert(tmp_path, path, "back.mrcs")
    assert np.array_equal(mrc.read(back), values)
    assert mrc.pixel_angstrom(back) == pytest.approx(1.06)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    ("source", "name"), [("in.mrc", "a.mrc"), ("in.mrc:mrcs", "a.mrcs"), ("2@in.mrc", "a.mrc")]
)
def test_maps_stacks_and_images_are_valid_in_both_precisions(tmp_path, source, name, half):
    values = noise(np.float32) * 0.1
    values[1, 0, :6] = 1e-6, -6.1e-5, 2**-25, 1 + 2**-11, 1 + 3 * 2**-11, 0
    values[1, -1, -5:] = values[1, 0, :5]  # beyond the last whole vector
    mrc.write(tmp_path / "in.mrc", values, 1.5)
    path = convert(tmp_path, source, name, *["--float16"] * half)
    assert_valid(path)
    expected = values[1] if "@" in source else values
    with mrcfile.open(path) as file:
        assert file.is_volume() == (source == "in.mrc")
        assert np.array_equal(file.data, expected.astype(np.float16 if half else np.float32))


@pytest.mark.parametrize("flags", [["--highpass", 20], ["--float16"]])
def test_a_mean_of_zero_and_a_large_variance_are_valid(tmp_path, flags):
    mrc.write(tmp_path / "in.mrc", 30 * noise(np.float32, (48, 48, 48)), 1)
    assert_valid(convert(tmp_path, "in.mrc", "out.mrc", *flags))


def test_pictures_have_the_range_and_the_colours_that_are_asked_for(tmp_path):
    mrc.write(tmp_path / "in.mrc", np.array([[[0.0, 1, 2, 3, 4], [2, 2, 2, 2, 2]]]), 1)

    def top_row(*flags):
        with Image.open(convert(tmp_path, "in.mrc", "out.png", *flags)) as picture:
            return np.array(picture)[0].tolist()

    assert top_row() == [0, 63, 127, 191, 255]
    assert top_row("--black", 1, "--white", 3) == [0, 0, 127, 255, 255]
    assert top_row("--sigma_contrast", 4) == [63, 95, 127, 159, 191]
    assert top_row("--colour_fire")[::2] == [[0, 0, 0], [254, 254, 254], [255, 0, 0]]
