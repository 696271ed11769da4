"""Unusual and bad input, in every program that it can reach."""

import gzip
import re
from itertools import pairwise

import numpy as np
import pytest

from support import commands, mrc, star
from support.commands import PROGRAMS, having
from support.edits import (
    drop_column,
    edit_bytes,
    edit_table,
    edit_text,
    edit_values,
    remove,
    set_field,
    set_header_word,
    set_values,
)

STACKS = ("stack00.mrcs", "stack01.mrcs")


def cut(name):
    return edit_bytes(name, lambda content: content[:-100])


# By name: the trait that it reaches, the damage, and patterns that the message must match.
FAULTS = {
    "cut row": ("table", edit_text(lambda text: text[:-30]), r"particles.star.*line 60"),
    "commas": ("table", set_field("DefocusU", 3, "27,000.0"), r"line 40.*rlnDefocusU"),
    "no rows": ("images", edit_text(lambda text: text.split("000001@")[0]), "particles.star"),
    "optics group": ("table", set_field("OpticsGroup", 5, "7"), r"line 42.*optics group 7"),
    "no defocus": ("ctf", drop_column("particles", "DefocusV"), "rlnDefocusV"),
    "no contrast": ("ctf", drop_column("optics", "AmplitudeContrast"), "rlnAmplitudeContrast"),
    "missing stack": ("images", remove(STACKS[1]), r"line 49.*stack01"),
    "cut stack": ("images", cut(STACKS[1]), r"line 49.*stack01"),
    "other box": ("judges", edit_values(STACKS[1], lambda s: s[:, :12, :12]), r"line 49.*stack01"),
    "image 0": ("images", set_field("ImageName", 0, "0@stack00.mrcs"), r"line 37.*stack00"),
    "image 13": ("images", set_field("ImageName", 0, "13@stack00.mrcs"), r"line 37.*stack00"),
    "constant": ("judges", set_values(STACKS[1], 6, 1), r"7.*stack01.*--skip_bad_images"),
    "cut map": ("map", cut("class1.mrc"), "class1.mrc"),
    "absurd box": ("map", set_header_word("class1.mrc", 0, 2**30), "class1.mrc"),
    "NaN in a map": ("map", set_values("class1.mrc", (1, 2, 3), np.nan), "class1.mrc"),
    "zero map": ("nonzero", set_values("class1.mrc", ..., 0), "class1.mrc.*zero"),
    "zero mask": ("mask", set_values("mask.mrc", ..., 0), "mask.mrc"),
    "mask of 3": ("mask", set_values("mask.mrc", 8, 3), "mask.mrc.*3"),
}
# These share all of the reading with class3d.
ALIKE = ("refine3d", "class2d", "gradient2d", "initial_model")

# The editor of tables is the tool that mends these, so it must take them.
EDITABLE = (("no rows", "star_handler"), ("optics group", "star_handler"))


def assert_refused(run, pattern):
    assert (run.status, run.markers) == (1, ["FAILURE"]), run.stdout + run.stderr
    assert run.stderr.count("ERROR:") == 1, run.stderr
    message = run.stderr[run.stderr.index("ERROR:") :]
    assert all(re.search(part, message) for part in pattern.split(".*")), message
    assert not commands.results(run.folder)
    assert not list(run.folder.rglob(".*"))


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        (key, name)
        for key, row in FAULTS.items()
        for name in having(row[0])
        if name not in ALIKE and (key, name) not in EDITABLE
    ]
    + [("constant", name) for name in ALIKE],
)
def test_bad_input_is_a_clear_error(workplace, fault, name):
    _, damage, pattern = FAULTS[fault]
    damage(workplace)
    assert_refused(commands.run(workplace, name), pattern)


@pytest.mark.parametrize("name", {row.executable: name for name, row in PROGRAMS.items()}.values())
def test_a_wrong_option_and_an_unwritable_output_are_clear_errors(workplace, name):
    assert_refused(commands.run(workplace, name, "--pipline_control a"), "--pipeline_control")
    row = PROGRAMS[name]
    output = row.words.split(f"{row.output} job/")[1].split(" ")[0]
    assert_refused(commands.run(workplace, name, f"{row.output} film.box/{output}"), "film.box")


def in_foreign_dress(project):
    """All at once, and the stacks are found only from the table's folder."""
    (project / "moved").mkdir()
    for name, new in zip(STACKS, ("stack 00.mrcs", "stack01.mrc"), strict=True):
        set_header_word(name, 10, 0)(project)  # no pixel size
        (project / name).rename(project / "moved" / new)
    text = re.sub(r"(\d+)@stack00", r'"\1@stack_00', (project / "particles.star").read_text())
    text = text.replace("00.mrcs", '00.mrcs"').replace("01.mrcs", "01.mrc").replace(" ", "\t")
    text = text.replace("stack_00", "stack 00").replace('"000005', '\n# remark\n"000005')
    text = "\ufeffA title\n" + text.replace("DefocusU", "defocusu").replace("\n", "\r\n").rstrip()
    (project / "moved" / "particles.star").write_bytes(gzip.compress(text.encode()))
    (project / "particles.star").unlink()


def as_foreign_map(name):
    """Gzipped and big-endian, with an extended header and x along the sections."""

    def change(content):
        header = np.frombuffer(content, "<i4", 256).copy()
        header[[16, 18, 23]] = 3, 1, 80
        values = np.frombuffer(content, "<f4", offset=1024).reshape(header[:3]).transpose(2, 1, 0)
        swapped = header.astype(">i4").tobytes()
        start = swapped[:208] + b"MAP \x11\x11\0\0" + swapped[216:]
        return gzip.compress(start + b"x" * 80 + values.astype(">f4").tobytes())

    return edit_bytes(name, change)


@pytest.mark.parametrize("name", sorted({*having("table"), *having("map")}))
def test_unusual_files_give_the_usual_result(workplace, undisturbed, name):
    flags = ""
    if name in having("table"):
        in_foreign_dress(workplace)
        flags = re.search(r"--\w+ particles.star", PROGRAMS[name].words)[0].replace(" ", " moved/")
    for path in ("class1.mrc", "mask.mrc"):
        as_foreign_map(path)(workplace)
    run = commands.run(workplace, name, flags).succeeded()
    commands.assert_same(commands.results(run.folder), undisturbed(name))


@pytest.mark.parametrize("name", sorted({*having("images")} - {*ALIKE}))
def test_half_floats_beyond_four_gigabytes_are_read(workplace, name):
    stack, skipped = mrc.read(workplace / STACKS[1]).astype("<f2"), 9_000_000
    mrc.write(workplace / STACKS[1], stack, 6)
    usual = commands.results(commands.run(workplace, name).succeeded().folder)
    header = np.fromfile(workplace / STACKS[1], "<i4", 256)
    header[[2, 3, 9]] = skipped + len(stack), 12, skipped + len(stack)
    with (workplace / STACKS[1]).open("wb") as file:
        file.write(header.tobytes())
        file.seek(skipped * stack[0].nbytes, 1)  # a hole, which takes no room
        file.write(stack.tobytes())
    edit_text(lambda text: re.sub(r"(\d+@stack01)", r"9\1", text))(workplace)
    run = commands.run_afresh(workplace, name)
    (workplace / STACKS[1]).unlink()
    commands.assert_same(commands.results(run.succeeded().folder), usual)


@pytest.mark.parametrize("name", having("judges"))
def test_skipping_bad_images_equals_a_run_without_their_rows(workplace, name):
    for index, value in ((1, np.nan), (4, 0), ((7, 3, 3), 1e9)):
        set_values(STACKS[0], index, value)(workplace)
    run = commands.run(workplace, name, "--skip_bad_images").succeeded()
    (listed,) = run.folder.glob("*skipped.star")
    assert listed.name in run.stderr
    images = star.read(listed)["particles"]["ImageName"]
    assert images == [f"00000{number}@stack00.mrcs" for number in (2, 5, 8)]
    skipping = commands.results(run.folder)
    edit_text(lambda text: re.sub(r"00000[258]@stack00.*\n", "", text))(workplace)
    commands.assert_same(skipping, commands.results(commands.run_afresh(workplace, name).folder))


@pytest.mark.parametrize("name", having("mask"))
def test_a_mask_of_another_box_and_range_is_fitted(workplace, undisturbed, name):
    edit_values("mask.mrc", lambda mask: np.pad(mask, 4, constant_values=-0.05))(workplace)
    run = commands.run(workplace, name).succeeded()
    assert re.search(r"mask.mrc.*24.*16", run.stderr)
    assert re.search(r"mask.mrc.*-0.05", run.stdout)
    found = commands.results(run.folder)
    found.pop(("run_solvent_mask.mrc",), None)
    commands.assert_same(found, undisturbed(name), 1e-4)


@pytest.mark.parametrize("name", sorted({*having("judges")} - {*ALIKE}))
def test_repeated_images_are_counted(workplace, name):
    set_field("ImageName", 2, "000001@stack00.mrcs")(workplace)
    run = commands.run(workplace, name).succeeded()
    assert re.search(r"\b1 .*(repeat|several rows|more than one row)", run.stdout + run.stderr)


@pytest.mark.parametrize("name", ["refine3d", "ctf_refine"])
def test_half_sets_must_be_independent(workplace, name):
    set_field("ImageName", 1, "000001@stack00.mrcs")(workplace)
    assert_refused(commands.run(workplace, name), "stack00.*half")
    edit_table("particles", lambda table: table.update(RandomSubset=[1] * 24))(workplace)
    assert_refused(commands.run(workplace, name), "half set 2")


@pytest.mark.parametrize("name", having("images"))
def test_shuffled_rows_are_read_stack_by_stack(workplace, undisturbed, name):
    order = np.random.default_rng(1).permutation(24)
    edit_table("particles", lambda t: t.update({k: np.array(v)[order] for k, v in t.items()}))(
        workplace
    )
    run = commands.run(workplace, name, mishap="look 1 24 */stack0?.mrcs").succeeded()
    files = [file for _, file in commands.mishaps(workplace)]
    assert len(files) == 24
    assert sum(a != b for a, b in pairwise(files)) <= 3  # each half set may make its own pass
    if stack := {"project": "views.mrcs", "edit_images": "all.mrcs"}.get(name):
        assert np.array_equal(
            commands.results(run.folder)[stack,], undisturbed(name)[stack,][order]
        )


def test_thousands_of_tiny_groups_stay_bounded_and_continue(workplace):
    def multiply(table):
        table.update({label: column * 100 for label, column in table.items()})
        table["MicrographName"] = [f"{row}.mrc" for row in range(table.row_count)]
        table["OpticsGroup"] = [row % 300 + 1 for row in range(table.row_count)]

    def multiply_optics(table):
        table.update({label: column * 300 for label, column in table.items()})
        table.update(OpticsGroup=range(1, 301), OpticsGroupName=[f"g{g}" for g in range(300)])

    edit_table("particles", multiply)(workplace)
    edit_table("optics", multiply_optics)(workplace)
    run = commands.run(workplace, "class3d", "--skip_align").succeeded()
    assert run.stdout.count("2400 of 2400 scale groups have fewer") == 1
    whole = commands.results(run.folder)
    assert all(np.isfinite(values).all() for values in whole.values())
    scales = whole["run_it002_model.star", "model_groups", "GroupScaleCorrection"]
    assert 0 < scales.max() <= 25.01 * scales.min()
    (run.folder / "run_it002_optimiser.star").unlink()
    commands.run(workplace, "class3d", "--skip_align --resume").succeeded()
    commands.assert_same(commands.results(run.folder), whole, 1e-3)


@pytest.fixture(scope="module")
def odd_project(tmp_path_factory):
    return commands.write_project(tmp_path_factory.mktemp("odd"), box=17)


@pytest.mark.parametrize(
    "name", sorted({*having("images"), *having("map"), "operate"} - {"simulate"})
)
def test_an_odd_box_works(odd_project, name):
    found = commands.results(commands.run_afresh(odd_project, name).succeeded().folder)
    assert found
    for key, values in found.items():
        assert np.isfinite(values).all(), key
        assert len(key) > 1 or "moment" in key[0] or values.shape[1:] == (17, 17), key


# A command, and an option whose file is then also one of its outputs.
CLASHES = [
    ("class3d", "--i", "particles.star", "run_it002_data.star"),
    ("class3d", "--ref", "class1.mrc", "run_it000_class002.mrc"),
    ("class3d", "--solvent_mask", "mask.mrc", "run_solvent_mask.mrc"),
    ("refine3d", "--ref", "class1.mrc", "run_class001.mrc"),
    ("class2d", "--ref", "views.mrcs", "run_it002_classes.mrcs"),
    ("reconstruct", "--i", "particles.star", "map.mrc"),
    ("difference_map", "--subtract", "class1.mrc", "map.mrc"),
    ("project", "--ang", "particles.star", "views.star"),
    ("subtract", "--data", "particles.star", "particles_subtracted.star"),
    ("ctf_refine", "--i", "particles.star", "particles_ctf_refine.star"),
    ("postprocess", "--mask", "mask.mrc", "postprocess_masked.mrc"),
    ("locres", "--i2", "half2.mrc", "local_locres_filtered.mrc"),
    ("mask_create", "--i", "class1.mrc", "mask.mrc"),
    ("align_symmetry", "--i", "class1.mrc", "map.mrc"),
    ("align_maps", "--ref", "half2.mrc", "map.mrc"),
    ("helix_toolbox", "--i", "class1.mrc", "map.mrc"),
    ("stack_create", "--i", "particles.star", "all.star"),
    ("edit_map", "--i", "class1.mrc", "map.mrc"),
    ("edit_images", "--i", "stack01.mrcs", "all.mrcs"),
    ("extract", "--i", "micrographs.star", "particles.star"),
    ("operate", "--operate_on", "stack01.mrcs", "stack.mrcs"),
    ("star_handler", "--i", "particles.star", "kept.star"),
    ("symmetry_expand", "--i", "particles.star", "copies.star"),
    ("simulate", "--map", "class1.mrc", "truth_1.mrc"),
]


@pytest.mark.parametrize(("name", "option", "source", "output"), CLASHES)
def test_an_input_is_never_replaced(workplace, name, option, source, output):
    (workplace / "job").mkdir()
    content = (workplace / source).read_bytes()
    (workplace / "job" / output).write_bytes(content)
    (workplace / f"link_{source}").symlink_to(f"job/{output}")
    run = commands.run(workplace, name, f"{option} link_{source}")
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert "input" in run.stderr
    assert (run.folder / output).read_bytes() == content
