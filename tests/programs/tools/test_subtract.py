"""firn_particle_subtract against RELION, across ranks, and on bad input."""

import shutil
from ast import literal_eval
from functools import cache

import numpy as np
import pytest

from support import edits, jobs, maps, mrc, star, tables, truth
from support.comparison import relative_error
from support.specimen import Specimen

REFINE = "--i particles.star --ctf --norm --scale --zero_mask --particle_diameter 70 --ini_high 40"
REFINE += " --keep_grey_scale --dont_check_norm"
CLASSIFY = f"{REFINE} --ref classes.star --K 2 --iter 1 --skip_align --j 1"
OPTIMISER = "job/run_it001_optimiser.star"


@pytest.fixture(scope="module")
def classified(tmp_path_factory):
    """Gives the folder of one iteration of RELION's or firn's classification."""

    @cache
    def folder_of(optics, by="firn"):
        folder = tmp_path_factory.mktemp("specimen")
        kinds = tuple(optics.split())
        Specimen(count=32, classes=2, optics=kinds, micrographs=2, posed=True).write(folder)
        classify = jobs.run_firn if by == "firn" else jobs.run_relion
        classify(folder, "job", CLASSIFY.split()).succeeded()
        return folder

    return folder_of


@pytest.fixture
def project(classified, tmp_path):
    copy = shutil.copytree(classified("magnified finer"), tmp_path / "project")
    shutil.rmtree(copy / "firn", ignore_errors=True)
    return copy


def run(project, words, program="firn", ranks=0, mask=("--mask", "lobe.mrc")):
    common = ["--i", OPTIMISER, *mask, "--o", f"{program}/"]
    common += ["--j", "1"] if program == "firn" else []
    shutil.rmtree(project / program / "Particles", ignore_errors=True)  # RELION would append
    name = f"{program}_particle_subtract"
    return jobs.run_companion(project, program, name, common + words.split(), ranks)


def subtracted(project, words, program="firn", **how):
    """The blocks, and the images by their original names."""
    outcome = run(project, words, program, **how)
    assert outcome.status == 0, outcome.stderr
    blocks = star.read(outcome.folder / "particles_subtracted.star")
    rows, read = blocks["particles"], cache(mrc.read)
    names = (name.split("@") for name in rows["ImageName"])
    images = [read(project / stack)[int(number) - 1] for number, stack in names]
    return blocks, dict(zip(rows["ImageOriginalName"], images, strict=True))


def worst_error(ours, theirs):
    assert ours.keys() == theirs.keys()
    return max(relative_error(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize(
    ("optics", "by", "words"),
    [
        ("aberrated premultiplied", "relion", ""),
        ("mtf mtf", "firn", "--new_box 16"),
        ("magnified finer", "firn", "--recenter_on_mask --new_box 16"),
        ("magnified finer", "firn", "--center_x 3 --center_y -2 --center_z 5 --ignore_class"),
    ],
)
def test_particles_equal_relions(classified, optics, by, words):
    project = classified(optics, by)
    (our_blocks, ours), (blocks, theirs) = (
        subtracted(project, words, p) for p in ("firn", "relion")
    )
    assert worst_error(ours, theirs) < 1e-5
    assert our_blocks["optics"]["ImageSize"] == blocks["optics"]["ImageSize"]
    rows, expected = our_blocks["particles"], blocks["particles"]
    assert [label for label in rows if not label.startswith("_firn")] == list(expected)
    assert [name.split("/")[-1] for name in rows["ImageName"]] == [
        name.split("/")[-1] for name in expected["ImageName"]
    ]
    for label in ("OriginXAngst", "OriginYAngst", "AngleRot"):
        assert rows.reals(label) == pytest.approx(expected.reals(label), abs=2e-4)


def test_each_half_loses_its_own_map(tmp_path):
    Specimen(count=32, optics=("magnified",), micrographs=2, posed=True).write(tmp_path)
    words = f"{REFINE} --ref class1.mrc --auto_refine --split_random_halves --healpix_order 1 --j 1"
    jobs.run_firn(tmp_path, "job", [*words.split(), "--auto_iter_max", "2"])
    _, theirs = subtracted(tmp_path, "", "relion", ranks=2)
    assert worst_error(subtracted(tmp_path, "")[1], theirs) < 1e-5


def test_ranks_and_other_tables_give_the_same_images(project):
    _, alone = subtracted(project, "--recenter_on_mask")
    blocks, shared = subtracted(project, "--recenter_on_mask", ranks=3)
    assert worst_error(shared, alone) == 0
    assert blocks["particles"]["ImageName"][-1].endswith("subtracted_rank3_opticsgroup2.mrcs")

    blocks = star.read(project / "job/run_it001_data.star")
    blocks["particles"] = {label: rows[:9:-2] for label, rows in blocks["particles"].items()}
    star.write(project / "some.star", blocks)
    _, some = subtracted(project, "--recenter_on_mask --data some.star --float16")
    assert len(some) == 11
    assert 0 < worst_error(some, {name: alone[name] for name in some}) < 1e-3


def test_reverting_restores_names_and_boxes(project):
    blocks, _ = subtracted(project, "--new_box 16")
    words = ["--revert", "firn/particles_subtracted.star", "--o", "back"]
    jobs.run_companion(project, "back", "firn_particle_subtract", words).succeeded()
    reverted = star.read(project / "back/original.star")
    assert reverted["optics"]["ImageSize"] == ["24", "32"]
    assert reverted["particles"]["ImageName"] == blocks["particles"]["ImageOriginalName"]
    assert reverted["particles"]["ImageOriginalName"] == blocks["particles"]["ImageName"]


def test_without_a_mask_the_whole_map_is_subtracted(project):
    _, whole = subtracted(project, "", mask=())
    assert worst_error(whole, subtracted(project, "")[1]) > 0.01
    maps.assert_refused(run(project, "--recenter_on_mask", mask=()), "needs --mask")
    assert worst_error(whole, subtracted(project, "", "relion", mask=())[1]) < 1e-5


def revert(project, path, *words):
    words = ["--revert", path, "--o", "back", *words]
    return jobs.run_companion(project, "back", "firn_particle_subtract", words)


def reverted_rows(project, path, *words):
    return star.read(revert(project, path, *words).succeeded().folder / "original.star")[
        "particles"
    ]


def test_reverting_undoes_each_recentring(project):
    before = star.read(project / "job/run_it001_data.star")["particles"]
    once = subtracted(project, "--recenter_on_mask --new_box 16")[0]["particles"]
    rows = reverted_rows(project, "firn/particles_subtracted.star")
    assert rows["ImageName"] == before["ImageName"]
    assert np.abs(truth.origins(once) - truth.origins(before)).max() > 5
    assert truth.origins(rows) == pytest.approx(truth.origins(before), abs=1e-4)

    shutil.move(project / "back/original.star", project / "there.star")
    rows = reverted_rows(project, "there.star")
    assert truth.origins(rows) == pytest.approx(truth.origins(once), abs=1e-4)

    again = "--data firn/particles_subtracted.star --center_x 3 --center_y 1 --center_z 2 --o two/"
    words = ["--i", OPTIMISER, "--j", "1", *again.split()]
    jobs.run_companion(project, "two", "firn_particle_subtract", words).succeeded()
    rows = reverted_rows(project, "two/particles_subtracted.star")
    assert truth.origins(rows) == pytest.approx(truth.origins(once), abs=1e-4)


def test_joined_subtractions_can_be_reverted(project):
    before = star.read(project / "job/run_it001_data.star")["particles"]
    subtracted(project, "--recenter_on_mask")
    shutil.move(project / "firn/particles_subtracted.star", project / "centred.star")
    subtracted(project, "")
    tables.edit(project, "--combine", "--i", "centred.star firn/particles_subtracted.star")
    twice = np.tile(truth.origins(before), (2, 1))
    assert truth.origins(reverted_rows(project, "edited.star")) == pytest.approx(twice, abs=1e-4)


def test_reverting_follows_poses_that_were_refined_since(project):
    blocks, _ = subtracted(project, "--center_x 3 --center_y 0 --center_z 0")
    rows = blocks["particles"]
    for label, value in {"AngleRot": "0", "AngleTilt": "0", "AnglePsi": "180"}.items():
        rows[label] = [value] * rows.row_count
    star.write(project / "refined.star", blocks)
    text = (project / "refined.star").read_text()
    (project / "refined.star").write_text(text.replace("_rln_firn", "_firn"))
    shifts = np.stack([rows.reals(f"_firnImageShift{axis}") for axis in "XY"], 1)
    centre = 3 * mrc.pixel_angstrom(project / "job/run_it001_class001.mrc")
    expected = truth.origins(rows) + shifts + [-centre, 0]
    assert truth.origins(reverted_rows(project, "refined.star")) == pytest.approx(
        expected, abs=1e-4
    )


def test_reverting_a_recentring_without_a_record_is_refused(project):
    path = "relion/particles_subtracted.star"
    blocks, _ = subtracted(project, "--recenter_on_mask --new_box 16", "relion")
    maps.assert_refused(revert(project, path), "centred them anew", "--keep_origins")
    rows = reverted_rows(project, path, "--keep_origins")
    assert np.array_equal(truth.origins(rows), truth.origins(blocks["particles"]))


def test_subtracted_particles_are_extracted_again_where_they_were_centred(project):
    blocks = star.read(project / "job/run_it001_data.star")
    rows = blocks["particles"]
    rows["CoordinateX"] = rows["CoordinateY"] = ["40"] * rows.row_count
    star.write(project / "placed.star", blocks)
    names = sorted(set(rows["MicrographName"]))
    for name in names:
        (project / name).parent.mkdir(exist_ok=True)
        mrc.write(project / name, np.ones((1, 80, 80)), 4)
    columns = {"MicrographName": names, "MicrographPixelSize": [4] * len(names)}
    star.write(project / "micrographs.star", {"": columns})

    def origins_after(path, flags):
        words = f"--i micrographs.star --extract --extract_size 8 --part_star cut/p.star {flags}"
        words = [*words.split(), "--recenter", "--reextract_data_star", path]
        outcome = jobs.run_companion(project, "cut", "firn_preprocess", words).succeeded()
        table = star.read(outcome.folder / "p.star")["particles"]
        return truth.origins(table) - 4 * np.stack([table.reals(f"Coordinate{a}") for a in "XY"], 1)

    subtracted(project, "--data placed.star --center_x 3 --center_y 0 --center_z 0")
    pixel = mrc.pixel_angstrom(project / "job/run_it001_class001.mrc")
    expected = origins_after("placed.star", f"--recenter_x 3 --ref_angpix {pixel}")
    assert origins_after("firn/particles_subtracted.star", "") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("label", ["NormCorrection", "MicrographName"])
def test_particles_whose_scale_is_unknown_are_refused(project, label):
    blocks = star.read(project / "job/run_it001_data.star")
    del blocks["particles"][label]
    blocks["particles"].setdefault("MicrographName", ["other.mrc"] * 32)
    star.write(project / "some.star", blocks)
    maps.assert_refused(run(project, "--data some.star"), "some.star", "--ignore_missing_scales")
    assert len(subtracted(project, "--data some.star --ignore_missing_scales")[1]) == 32


def test_the_log_has_relions_lines_that_doppio_reads(project):
    def summary(program):
        log = run(project, "--center_x 3 --center_y -2 --center_z 5", program).stdout
        lines = log.replace(program, "").splitlines()
        return [line.strip() for line in lines if "re-centred" in line or "Saved STAR" in line]

    centred, saved = summary("firn")
    assert (literal_eval(centred.split(":")[1].strip()), saved.split()[5]) == ((3, -2, 5), "32")
    assert [centred, saved] == summary("relion")


def test_its_own_output_is_not_replaced_while_it_is_the_input(project):
    subtracted(project, "")
    shutil.copy(project / "firn/particles_subtracted.star", project / "again.star")
    words = ["--i", OPTIMISER, "--mask", "lobe.mrc", "--o", "firn/", "--data", "again.star"]
    outcome = jobs.run_companion(project, "firn", "firn_particle_subtract", words)
    assert "would replace the input" in outcome.stderr


def test_bad_images_can_be_skipped(project):
    _, everything = subtracted(project, "")
    edits.set_values("stack01.mrcs", (2, 3, 3), np.inf)(project)
    _, rest = subtracted(project, "--skip_bad_images")
    del everything["000003@stack01.mrcs"]
    assert worst_error(rest, everything) == 0
    assert star.read(project / "firn/particles_skipped.star")["particles"].row_count == 1


def wrong_class(project):
    blocks = star.read(project / "job/run_it001_data.star")
    blocks["particles"]["ClassNumber"][5] = "3"
    star.write(project / "some.star", blocks)


@pytest.mark.parametrize(
    ("edit", "words", "expected"),
    [
        (edits.set_values("stack03.mrcs", (2, 3, 3), np.nan), "", "image 3 of"),
        (edits.set_values("lobe.mrc", (2, 3, 3), 5), "", "lobe.mrc"),
        (edits.remove("job/run_it001_class002.mrc"), "", "run_it001_class002.mrc"),
        (wrong_class, "--data some.star", "rlnClassNumber 3"),
        (edits.nothing, "--i particles.star", "optimiser_general"),
        (edits.nothing, "--new_box 28", "larger than the box"),
        (edits.nothing, "--center_x 1", "--center_y"),
        (edits.nothing, "--revert particles.star", "rlnImageOriginalName"),
    ],
)
def test_bad_input_is_an_error(project, edit, words, expected):
    edit(project)
    outcome = run(project, words)
    maps.assert_refused(outcome, expected)
    assert not list(outcome.folder.glob("*.star")) + list(outcome.folder.glob("Particles/.*"))


def test_abort_leaves_no_table(project):
    words = ["--i", OPTIMISER, "--mask", "lobe.mrc", "--j", "1", "--o", "aborted"]
    maps.check_abort(project, "firn_particle_subtract", words)
    assert not list((project / "aborted").glob("*.star"))
