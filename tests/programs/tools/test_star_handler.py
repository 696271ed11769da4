"""firn_star_handler: each operation against RELION 3.1, and where it differs on purpose."""

import re
import resource

import numpy as np
import pytest

from support import jobs, mrc, star, tables


@pytest.fixture
def folder(tmp_path):
    """a.star, with its stack, and b.star, which shares an optics group and half of the images."""
    ours, other = tables.particles(60, 1), tables.particles(40, 2)
    other["ImageName"][20:] = [f"{i + 1}@b.mrcs" for i in range(20)]
    star.write(tmp_path / "a.star", {"optics": tables.optics(), "particles": ours})
    renamed = tables.optics(OpticsGroupName=["third", "second"])
    star.write(tmp_path / "b.star", {"optics": renamed, "particles": other})
    images = np.random.default_rng(3).normal(size=(60, 8, 8))
    images[7] += 3
    images[11] *= 4
    mrc.write(tmp_path / "a.mrcs", images, 2)
    return tmp_path


def rows_of(folder):
    return star.read(folder / "a.star")["particles"]


LIKE_RELION = [
    "--select rlnDefocusU --minval 12000 --maxval 15000.5",
    "--select rlnClassNumber --minval 2 --maxval 3",
    "--select_by_str rlnMicrographName --select_include mic1",
    "--select_by_str rlnMicrographName --select_exclude 2.m",
    "--discard_on_stats",
    "--discard_on_stats --discard_label rlnImageName --discard_sigma 0.4",
    "--remove_duplicates 50",
    "--remove_duplicates 20 --image_angpix 0.7",
    "--compare b.star --label1 rlnImageName",
    "--compare b.star --label1 rlnCoordinateX --label2 rlnCoordinateY --max_dist 4",
    "--combine --check_duplicates rlnImageName --i ?.star",
    "--split --nr_split 7",
    "--split --size_split 25",
    "--split --nr_split 2 --size_split 9",
    "--operate rlnDefocusU --operate2 rlnDefocusV --multiply_by 1.5 --add_to -20",
    "--operate rlnClassNumber --multiply_by 1.5",
    "--operate rlnMicrographName --set_to x.mrc",
    "--remove_column rlnAngleRot",
    "--add_column rlnPhaseShift --add_column_value 12.5",
    "--add_column rlnAngleTiltPrior --copy_column_from rlnAngleTilt",
    "--center --center_X 3 --center_Y -2.5 --center_Z 7",
]


@pytest.mark.parametrize("line", LIKE_RELION)
def test_operation_gives_relions_files(folder, line):
    for name in ("relion", "firn"):
        words = [*([] if "--i " in line else ["--i", "a.star"]), *line.split()]
        words += ["--o", f"{name}/particles.star"]
        jobs.run_companion(folder, name, f"{name}_star_handler", words).succeeded()
    names = sorted(path.name for path in (folder / "relion").glob("*.star"))
    assert names and names == sorted(path.name for path in (folder / "firn").glob("*.star"))
    for name in names:
        ours, theirs = star.read(folder / "firn" / name), star.read(folder / "relion" / name)
        if name == "RELION_OUTPUT_NODES.star":
            nodes = ours["output_nodes"]
            assert nodes["PipeLineNodeName"] == [f"firn/{part}" for part in names[1:]]
            assert nodes["PipeLineNodeType"] == theirs["output_nodes"]["PipeLineNodeType"]
            assert set(nodes["PipeLineNodeTypeLabel"]) == {"ParticleGroupMetadata.star.relion"}
            continue
        if name == "particles_removed.star":  # RELION's block has no name
            theirs = {"particles": theirs[""]}
        assert list(ours) == list(theirs) and theirs["particles"].row_count > 0
        for block in theirs:
            tables.assert_same(ours[block], theirs[block], 2e-5)  # RELION's last decimal


def test_histogram_counts_each_value_once(folder):
    def bins(*more):
        done = tables.run(folder, "--i", "a.star", "--hist_column", "rlnAngleTilt", *more)
        return [float(n) for n in re.findall(r"^\[.*: ([\d.]+)$", done.stdout, re.MULTILINE)]

    words = ["--hist_bins", 6, "--hist_min", 30, "--hist_max", 150]
    edges = [-np.inf, *range(30, 151, 20), np.inf]
    counts = np.histogram(rows_of(folder).reals("AngleTilt"), edges)[0]
    assert bins(*words) == list(counts)
    shares = bins(*words, "--in_percent", "--show_cumulative")
    assert shares == pytest.approx(counts.cumsum() / 0.6, abs=0.01)
    assert sum(bins()) == 60
    assert (folder / "out.eps").read_text().startswith("%!PS")


def test_other_blocks_and_all_digits_outlive_an_operation(tmp_path):
    text = "data_general\n_mine 'a b'\n"
    text += "data_particles\nloop_\n_rlnDefocusU\n_myScore\n_rlnClassNumber\n"
    (tmp_path / "a.star").write_text(text + "12345.123456789 0.5 1\n2 1e1 2\n3 7 3\n")
    blocks = tables.edit(tmp_path, "--i", "a.star", "--select", "_myScore", "--maxval", "7")
    assert blocks["general"] == {"_mine": ["a b"]}
    assert blocks["particles"]["_myScore"] == ["0.5", "7"]
    assert blocks["particles"].real("DefocusU") == 12345.123456789


def test_another_block_can_be_chosen_and_kept_alone(folder):
    words = ["--i", "a.star", "--i_tablename", "optics", "--select", "rlnVoltage", "--minval", 250]
    blocks = tables.edit(folder, *words)
    assert (blocks["optics"]["OpticsGroupName"], blocks["particles"].row_count) == (["first"], 60)
    assert list(tables.edit(folder, *words, "--ignore_optics")) == ["optics"]


def test_a_column_of_the_optics_table_is_changed_there(folder):
    blocks = tables.edit(folder, "--i", "a.star", "--operate", "rlnVoltage", "--add_to", "1")
    assert list(blocks["optics"].reals("Voltage")) == [301, 201]
    assert "Voltage" not in blocks["particles"]


def test_a_shuffled_split_is_seeded_and_loses_no_row(folder):
    def order(*seed):
        done = tables.run(
            folder, "--i", "a.star", "--split", "--nr_split", 2, "--random_order", *seed
        )
        parts = [star.read(folder / f"out_split{i}.star")["particles"] for i in (1, 2)]
        return parts[0]["ImageName"] + parts[1]["ImageName"], done.stdout

    first, log = order()
    assert first != sorted(first) == rows_of(folder)["ImageName"]
    seed = int(re.findall(r"--random_seed (\d+)", log)[0])
    assert order("--random_seed", seed)[0] == first != order("--random_seed", seed + 1)[0]


@pytest.mark.parametrize("distance", [0, 1, 2.5])
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_points_match_as_in_a_search_of_all_pairs(tmp_path, dimensions, distance):
    labels = ["CoordinateX", "CoordinateY", "CoordinateZ"][:dimensions]
    reach = [400, 25, 9][dimensions - 1]
    points = np.random.default_rng(4).integers(-reach, reach, (2, 200, dimensions))
    for name, own in zip("ab", points, strict=True):
        columns = dict(zip(labels, own.T, strict=True)) | {"ImageId": range(200)}
        star.write(tmp_path / f"{name}.star", {"particles": columns})
    words = [word for i, label in enumerate(labels, 1) for word in (f"--label{i}", f"rln{label}")]
    tables.run(tmp_path, "--i", "a.star", "--compare", "b.star", *words, "--max_dist", distance)
    near = ((points[0][:, None] - points[1]) ** 2).sum(axis=2) <= distance**2
    assert near.any()
    for name, wanted in ("both", near.any(1)), ("only1", ~near.any(1)), ("only2", ~near.any(0)):
        found = star.read(tmp_path / f"out_{name}.star")["particles"].integers("ImageId")
        assert list(found) == list(np.flatnonzero(wanted))


def test_groups_of_one_name_but_other_values_stay_apart(folder):
    tilted = tables.optics(OpticsGroup=[7, 2], BeamTiltX=[0.5, 0.0])
    rows = tables.particles(2, 5, "c.mrcs") | {"OpticsGroup": [2, 7], "ImageId": [1, 2]}
    star.write(folder / "c.star", {"optics": tilted, "particles": rows})
    done = tables.run(folder, "--combine", "--i", "a.star c.star")
    blocks = star.read(folder / "out.star")
    assert blocks["optics"]["OpticsGroupName"] == ["first", "second", "first_3"]
    assert list(blocks["optics"].reals("BeamTiltX")) == [0, 0, 0.5]
    assert blocks["particles"]["OpticsGroup"] == [*rows_of(folder)["OpticsGroup"], "2", "3"]
    assert "group 3 becomes first_3" in done.stderr and "rlnImageId is dropped" in done.stderr


def test_joining_reports_repeats_and_passes_over_empty_files(folder):
    star.write(folder / "empty.star", {"particles": {"ImageName": []}})
    words = ["--combine", "--i", "empty.star a.star b.star", "--check_duplicates", "rlnImageName"]
    assert "000020@a.mrcs" in tables.run(folder, *words).stderr
    joined = star.read(folder / "out.star")["particles"]
    assert (list(joined), joined.row_count) == (list(rows_of(folder)), 100)


OLD_LAYOUT = {
    "ImageName": ["1@a.mrcs", "2@a.mrcs"],
    "MicrographName": ["m.mrc", "m.mrc"],
    "CoordinateX": [100, 110],
    "CoordinateY": [0, 0],
    "AngleRot": [0, 0],
    "AngleTilt": [90, 0],
    "AnglePsi": [0, 0],
    "OriginX": [0, 4],
    "OriginY": [0, 0],
    "DetectorPixelSize": [3, 3],
    "Magnification": [10000, 10000],
}


def test_the_old_layout_keeps_its_origins_in_pixels(folder):
    star.write(folder / "old.star", {"": OLD_LAYOUT})
    moved = tables.edit(folder, "--i", "old.star", "--center", "--center_Z", "2")[""]
    assert list(moved) == list(OLD_LAYOUT) and list(moved.reals("OriginX")) == [2, 4]
    for distance, left in (17, 2), (19, 1):  # the centres are 6 pixels of 3 A apart
        blocks = tables.edit(folder, "--i", "old.star", "--remove_duplicates", distance)
        assert blocks[""].row_count == left
    joined = tables.edit(folder, "--combine", "--i", "old.star a.star")
    assert list(joined["optics"].reals("ImagePixelSize")) == [3, 2, 4]
    assert joined["particles"].reals("OriginXAngst")[1] == 12


def test_an_image_that_is_not_finite_is_discarded_and_named(folder):
    images = mrc.read(folder / "a.mrcs")
    images[2, 0, 0] = np.nan
    mrc.write(folder / "a.mrcs", images, 2)
    assert "000003@a.mrcs" in tables.run(folder, "--i", "a.star", "--discard_on_stats").stderr
    kept = star.read(folder / "out.star")["particles"]["ImageName"]
    assert {name[:6] for name in set(rows_of(folder)["ImageName"]) - set(kept)} == {
        "000003",
        "000008",
        "000012",
    }


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("--o a.star", "would replace the input 'a.star'"),
        ("--o new/../a.star", "would replace the input"),
        ("--o out.star.gz", "plain STAR file"),
        ("--o a.mrcs", "plain STAR file"),
        ("--operate rlnDefocus --set_to 1", "lacks the column rlnDefocus"),
        ("--o a.mrcs/out.star", "a file of that name is in the way"),
        ("--select rlnDefocus", "lacks the column rlnDefocus; it has rlnImageName"),
        ("--select rlnImageName", "rlnImageName must hold numbers"),
        ("--select rlnDefocusU --minval 2 --maxval 1", "--minval is above"),
        ("--select_by_str rlnDefocusU --select_include 1", "holds numbers"),
        ("--select_by_str rlnImageName", "needs either --select_include"),
        ("--minval 3", "--minval needs --select"),
        ("--split --nr_split 2 --center", "two operations"),
        ("--split", "needs a positive --nr_split"),
        ("--operate rlnDefocusU --set_to 27,000", "needs a finite number"),
        ("--operate rlnClassNumber --set_to 1.5", "needs a whole number"),
        ("--operate rlnClassNumber --multiply_by 1e300", "cannot hold"),
        ("--operate rlnDefocusU --multiply_by 1e308", "not a finite number"),
        ("--add_column rlnGroupName --copy_column_from rlnClassNumber", "holds text"),
        ("--discard_on_stats --discard_label rlnMicrographName", "'a.star', line"),
        ("--i_tablename nothing", "has no block data_nothing"),
        ("--passthrough b.star", "not a cryoSPARC .cs file"),
        ("--combine_picks", "--combine_picks"),
    ],
)
def test_bad_requests_are_refused(folder, line, phrase):
    tables.assert_refused(folder, ["--i", "a.star", *line.split()], phrase)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("out_split2.star", "--split --nr_split 2"),
        ("out_removed.star", "--remove_duplicates 5"),
        ("out_only2.star", "--compare b.star --label1 rlnImageName"),
    ],
)
def test_no_file_is_written_if_a_later_one_would_replace_the_input(folder, name, line):
    (folder / "a.star").rename(folder / name)
    tables.assert_refused(folder, ["--i", name, *line.split()], "would replace the input")


def test_undefined_optics_groups_and_missing_images_are_refused(folder):
    rows = tables.particles(2, 1) | {"OpticsGroup": [1, 3], "ImageName": ["1@a.mrcs", "61@a.mrcs"]}
    star.write(folder / "c.star", {"optics": tables.optics(), "particles": rows})
    for words in ["--center"], ["--combine"], ["--remove_duplicates", "1"]:
        tables.assert_refused(folder, ["--i", "c.star", *words], "'c.star'", "optics group 3")
    tables.assert_refused(folder, ["--i", "c.star", "--discard_on_stats"], "has no image 61")


def test_a_full_disk_leaves_no_file(folder):
    limits = {resource.RLIMIT_FSIZE: 2000}
    tables.assert_refused(folder, ["--i", "a.star"], "out.star", "too large", limits=limits)


def test_an_abort_request_is_honoured(folder):
    (folder / "job").mkdir()
    (folder / "job" / "RELION_JOB_ABORT_NOW").touch()
    words = ["--i", "a.star", "--o", "job/out.star"]
    outcome = jobs.run_companion(folder, "job", "firn_star_handler", words)
    assert (outcome.status, outcome.markers) == (2, ["ABORTED"])
    assert not (folder / "job" / "out.star").exists()
