"""firn_preprocess against RELION's, against known answers, and on bad input."""

import gzip
import re
import shutil

import numpy as np
import pytest

from support import edits, jobs, maps, mrc, star

HEIGHT, WIDTH, BOX = 120, 150, 32
NAMES = [f"Motion/job002/Movies/{name}.mrc" for name in "ba"]
OPTICS = {
    "OpticsGroupName": ["first", "second"],
    "OpticsGroup": [1, 2],
    "MicrographOriginalPixelSize": [1.5, 2.0],
    "Voltage": [300.0, 200.0],
    "SphericalAberration": [2.7, 1.4],
    "AmplitudeContrast": [0.1, 0.07],
}
MICROGRAPHS = {
    "MicrographName": NAMES,
    "OpticsGroup": [1, 2],
    "DefocusU": [5000.0, 6000.0],
    "DefocusV": [5500.0, 6500.0],
    "DefocusAngle": [30.0, 40.0],
    "CtfMaxResolution": [4.5, 3.5],
}
# The last two boxes cross the edge.
PICKS = {
    "CoordinateX": [50.7, 90.0, 5.5, 149.0],
    "CoordinateY": [60.2, 40.0, 110.9, -3.5],
    "AutopickFigureOfMerit": [0.5, 0.1, 0.9, 0.3],
    "ParticleSelectionType": [1, 2, 2, 1],
}
PICK_FILES = {
    ".box": "30 40 33 33\n70.7\t50.2 40 50 -3\n",
    ".txt": "x y\n30 40\n100.7 90.2\n",
    "_ends.star": "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n5 30\n100.5 70\n"
    "130 110\n110 20\n",
    "_ends.box": "10 20 21 21 -1\n110 60 21 21 -2\n100 90 20 20 -1\n30 70 20 20 -2\n",
    "_ends.coords": " Box 1\n20 30\n20 50\n120 60\n120 40\n20 30\n"
    " Box 2\n90 90\n99 90\n60 20\n50 20\n90 90\n",
    "_segments.box": "#micrograph: a.mrc\n#helix: (20.0, 30.0),(100.0, 70.0),32\n20.0\t30.0\n"
    "60.5\t50.0\n#helix: (130, 100),(120, 50),32\n130\t100\n120\t50\n",
    "_segments.coords": " x y psi\n20 30 10\n100 30 10\n20 50 -5\n",
    "_segments.star": "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n_rlnHelicalTubeID\n"
    "_rlnAngleTiltPrior\n_rlnAnglePsiPrior\n_rlnHelicalTrackLengthAngst\n_rlnAnglePsiFlipRatio\n"
    "5 30 1 90 20 0 0.5\n100.5 70 1 80 25 10 0.3\n16 100 2 80 -70 0 0.3\n",
}
PICKED = "--coord_dir Pick/job004/ --coord_suffix _pick.star"
AGAIN = "--reextract_data_star data.star"
NORM = "--norm --bg_radius 12"
HELIX = f"--helix --helical_outer_diameter 26 {NORM} --coord_dir Pick/job004/ --coord_suffix"
TUBES = "--helical_tubes --helical_nr_asu 3 --helical_rise 11"
CUT = f"{TUBES} --helical_cut_into_segments"


def write_micrographs(path, optics=None, **columns):
    optics = OPTICS | {"MicrographPixelSize": [1.5, 2.0]} | (optics or {})
    star.write(path, {"optics": optics, "micrographs": MICROGRAPHS | columns})


def write_particles(path):
    optics = {label: values[::-1] for label, values in OPTICS.items()}
    optics |= {"OpticsGroup": [1, 2], "ImagePixelSize": [2.0, 1.5], "ImageSize": [16, 16]}
    particles = {
        "ImageName": ["1@old_a.mrcs", "1@old_b.mrcs", "2@old_a.mrcs"],
        "MicrographName": [NAMES[1], "Other/job001/Movies/b.mrc", NAMES[1]],
        "OpticsGroup": [1, 2, 1],
    }
    rng = np.random.default_rng(2)
    for labels, low, high in [
        ("CoordinateX CoordinateY", 30, 90),
        ("DefocusU DefocusV", 7000, 8000),
        ("DefocusAngle AngleRot AngleTilt AnglePsi AngleTiltPrior AnglePsiPrior", 0, 180),
        ("OriginXAngst OriginYAngst", -8, 8),
    ]:
        particles |= {label: rng.uniform(low, high, 3) for label in labels.split()}
    optics |= {"ImageDimensionality": [2, 2], "EvenZernike": ["[0,0,9,20]", "[0.2,5,0,0]"]}
    star.write(path, {"optics": optics, "particles": particles})


@pytest.fixture
def project(tmp_path):
    rng = np.random.default_rng(1)
    picks = tmp_path / "Pick/job004/Movies"
    for folder in picks, (tmp_path / NAMES[0]).parent:
        folder.mkdir(parents=True)
    for name in NAMES:
        values = 10 + 2 * rng.normal(size=(1, HEIGHT, WIDTH)) + 0.02 * np.arange(WIDTH)
        mrc.write(tmp_path / name, values, 1.5)
    for stem in "ab":
        star.write(picks / f"{stem}_pick.star", {"": PICKS})
        for suffix, text in PICK_FILES.items():
            (picks / f"{stem}{suffix}").write_text(text)
    write_micrographs(tmp_path / "micrographs.star")
    write_particles(tmp_path / "data.star")
    return tmp_path


def words_for(name, flags):
    common = f"--i micrographs.star --extract --extract_size {BOX} --part_dir {name}/"
    return f"{common} --part_star {name}/particles.star {flags}".split()


def extract(project, flags, name="ours", program="firn_preprocess", ranks=0):
    return jobs.run_companion(project, name, program, words_for(name, flags), ranks)


def particles_of(outcome):
    return star.read(outcome.succeeded().folder / "particles.star")["particles"]


def images_of(outcome):
    names = (name.split("@") for name in particles_of(outcome)["ImageName"])
    return np.array([mrc.read(outcome.project / path)[int(i) - 1] for i, path in names])


def assert_same_content(ours, theirs, file):
    mine, other = (star.read(outcome.folder / file) for outcome in (ours, theirs))
    assert list(mine) == list(other)
    for block, table in other.items():
        table.pop("HelicalTrackLength", None)  # RELION leaves a stray one for Ximdisp's tubes
        assert set(mine[block]) ^ set(table) <= {"CtfDataArePhaseFlipped"}  # only firn marks them
        for label, values in table.items():
            if label == "EvenZernike":
                continue
            if label.endswith("Name"):
                assert mine[block][label] == [v.replace(theirs.name, ours.name) for v in values]
            else:
                assert mine[block].reals(label) == pytest.approx(table.reals(label), abs=2e-5)


def assert_refused(outcome, *words):
    maps.assert_refused(outcome, *words)
    assert not (outcome.folder / "particles.star").exists()


@pytest.mark.parametrize(
    "flags",
    [
        f"{PICKED} --scale 16 --norm --bg_radius 6 --invert_contrast",
        f"{PICKED} --scale 48 {NORM} --no_ramp --extract_bias_x 3",
        f"{PICKED} --phase_flip --window 36",
        f"{PICKED} --premultiply_ctf --premultiply_extract_size 48 --ctf_intact_first_peak {NORM}",
        "--coord_dir Pick/job004/ --coord_suffix .box",
        "--coord_dir Pick/job004/ --coord_suffix .txt",
        f"{AGAIN} --reset_offsets --window 20",
        f"{AGAIN} --recenter --recenter_x 2 --recenter_y -1 --recenter_z 3 --ref_angpix 5",
        f"{AGAIN} --premultiply_ctf --scale 24 --norm --bg_radius 9",
        f"{AGAIN} --helix --helical_outer_diameter 26 {NORM}",
        f"{HELIX} _ends.star {CUT} --helical_bimodal_angular_priors",
        f"{HELIX} _ends.star {TUBES}",
        f"{HELIX} _ends.box {CUT}",
        f"{HELIX} _ends.coords {CUT}",
        f"{HELIX} _segments.star",
        f"{HELIX} _segments.box",
        f"{HELIX} _segments.coords",
    ],
)
def test_extraction_equals_relions(project, flags):
    ours = extract(project, flags)
    theirs = extract(project, flags, "theirs", "relion_preprocess")
    assert ours.stderr == ""
    for file in "particles.star", "Movies/a_extract.star":
        assert_same_content(ours, theirs, file)
    expected = images_of(theirs)
    assert np.abs(images_of(ours) - expected).max() < 1e-4 * expected.std()
    stacks = [outcome.folder / "Movies/a.mrcs" for outcome in (ours, theirs)]
    assert mrc.pixel_angstrom(stacks[0]) == pytest.approx(mrc.pixel_angstrom(stacks[1]))


def test_a_tiff_micrograph_gives_relions_particles(project):
    tifffile = pytest.importorskip("tifffile")
    counts = np.random.default_rng(3).integers(0, 200, (HEIGHT, WIDTH), dtype=np.uint8)
    names = [name.replace(".mrc", ".tif") for name in NAMES]
    for name in names:
        tifffile.imwrite(project / name, counts, compression="zlib")
    write_micrographs(project / "micrographs.star", MicrographName=names)
    ours = images_of(extract(project, PICKED))
    assert np.array_equal(ours[1], counts[::-1][24:56, 74:106])
    assert np.array_equal(ours, images_of(extract(project, PICKED, "r", "relion_preprocess")))


def test_a_stack_is_finished_as_by_relion(project):
    mrc.write(project / "in.mrcs", np.random.default_rng(4).normal(5, 2, (3, BOX, BOX)), 2)
    for name in "firn", "relion":
        words = f"--operate_on in.mrcs --operate_out {name}/out.mrcs --scale 24 {NORM}".split()
        jobs.run_companion(project, name, f"{name}_preprocess", words).succeeded()
    ours, theirs = (mrc.read(project / name / "out.mrcs") for name in ("firn", "relion"))
    assert np.abs(ours - theirs).max() < 1e-4


def test_the_band_of_a_rescaled_filament_keeps_its_width(project):
    segment = images_of(extract(project, f"{HELIX} _segments.star --scale 24"))[0]
    y, x = np.mgrid[-12:12, -12:12]
    outside = np.abs(y * np.cos(np.radians(25)) + x * np.sin(np.radians(25))) > 13 / 2.0
    assert (segment[outside].mean(), segment[outside].std()) == pytest.approx((0, 1), abs=1e-5)


def test_a_window_after_rescaling_is_centred(project):
    scaled = images_of(extract(project, f"{PICKED} --scale 24"))
    windowed = images_of(extract(project, f"{PICKED} --scale 24 --window 16"))
    assert np.array_equal(windowed, scaled[:, 4:20, 4:20])


def test_particles_can_take_the_ctf_and_optics_of_their_micrographs(project):
    outcome = extract(project, f"{AGAIN} --keep_ctfs_micrographs")
    particles = particles_of(outcome)
    assert particles.reals("DefocusU").tolist() == [5000, 6000, 6000]
    voltages = star.read(outcome.folder / "particles.star")["optics"].reals("Voltage")
    assert voltages[particles.integers("OpticsGroup") - 1].tolist() == [300, 200, 200]


def test_dust_is_replaced_by_noise(project):
    values = mrc.read(project / NAMES[0])
    values[0, 60, 50], values[0, 62, 50] = 500, -500
    mrc.write(project / NAMES[0], values, 1.5)
    dusty = images_of(extract(project, f"{PICKED} {NORM}"))[0]
    clean = images_of(extract(project, f"{PICKED} {NORM} --white_dust 6 --black_dust 6"))[0]
    assert np.argwhere(np.abs(dusty - clean) > 1e-4).tolist() == [[16, 16], [18, 16]]
    assert np.abs(clean).max() < 6


def test_a_list_of_picks_is_filtered_and_written_again(project):
    files = [f"Pick/job004/Movies/{stem}_pick.star" for stem in "ab"]
    listed = {"MicrographName": NAMES[::-1], "MicrographCoordinates": files}
    star.write(project / "picks.star", {"coordinate_files": listed})
    flags = "--coord_list picks.star --minimum_pick_fom 0.2 --selection_type 1 --float16"
    first = extract(project, f"{flags} --pick_star ours/picks.star")
    assert particles_of(first).reals("CoordinateX").tolist() == [50.7, 149, 50.7, 149]
    again = extract(project, "--coord_list ours/picks.star", "again")
    assert np.array_equal(images_of(first), images_of(again).astype(np.float16))


def test_the_old_layout_gzip_and_windows_text_give_the_same(project):
    flags = "--coord_dir Pick/job004 --coord_suffix .txt"
    usual = extract(project, flags, "usual")
    old = MICROGRAPHS | {label: OPTICS[label] for label in list(OPTICS)[3:]}
    old |= {"Magnification": [10000.0] * 2, "DetectorPixelSize": [1.5, 2.0]}
    old |= {"MicrographName": [NAMES[0] + ".gz", NAMES[1]]}
    del old["OpticsGroup"]
    star.write(project / "micrographs.star", {"": old})
    (project / f"{NAMES[0]}.gz").write_bytes(gzip.compress((project / NAMES[0]).read_bytes()))
    (project / "Pick/job004/Movies/a.txt").write_bytes(b"\xef\xbb\xbf30\t40\r\n\r\n100.7 90.2")
    ours = extract(project, flags)
    assert np.array_equal(images_of(ours), images_of(usual))
    optics = star.read(ours.folder / "particles.star")["optics"]
    assert optics.reals("ImagePixelSize").tolist() == [1.5, 2]
    assert optics.reals("Voltage").tolist() == [300, 200]


def test_ranks_and_threads_change_nothing(project):
    def content(**how):
        flags = f"{PICKED} --scale 24 {NORM} --white_dust 2 --j {1 if how else 2}"
        folder = extract(project, flags, **how).succeeded().folder
        files = [(folder / name).read_bytes() for name in ("particles.star", "Movies/a.mrcs")]
        shutil.rmtree(folder)
        return files

    assert content() == content(ranks=3)


def test_only_what_is_unfinished_is_extracted(project):
    whole = images_of(extract(project, PICKED))
    stack = project / "ours/Movies/a.mrcs"
    stack.write_bytes(stack.read_bytes()[:-4])
    (project / NAMES[0]).unlink()
    assert np.array_equal(images_of(extract(project, f"{PICKED} --only_do_unfinished")), whole)


def move_a_pick(project):
    moved = PICKS | {"CoordinateX": [55.0, 90.0, 5.5, 149.0]}
    star.write(project / "Pick/job004/Movies/a_pick.star", {"": moved})


def change_defocus(project):
    write_micrographs(project / "micrographs.star", DefocusU=[5000.0, 9000.0])


def change_voltage(project):
    write_micrographs(project / "micrographs.star", {"Voltage": [300.0, 100.0]})


@pytest.mark.parametrize(
    ("flags", "edit", "kept"),
    [
        ("", edits.nothing, 2),
        ("--invert_contrast", edits.nothing, 0),
        ("--bg_radius 10", edits.nothing, 0),
        ("--no_ramp", edits.nothing, 0),
        ("--white_dust 2", edits.nothing, 0),
        ("--float16", edits.nothing, 0),
        ("--premultiply_extract_size 48", edits.nothing, 0),
        ("--extract_size 64 --window 32", edits.nothing, 0),
        ("--extract_bias_y 2", edits.nothing, 0),
        ("--minimum_pick_fom 0.2", edits.nothing, 0),
        ("", move_a_pick, 1),
        ("", change_defocus, 1),
        ("", change_voltage, 1),
        ("", edits.set_values(NAMES[1], (0, 40, 90), 30), 1),
    ],
)
def test_stacks_of_other_settings_or_inputs_are_made_again(project, flags, edit, kept):
    common = f"{PICKED} {NORM} --phase_flip"
    stacks = sorted(extract(project, common).succeeded().folder.glob("Movies/*.mrcs"))
    dates = [path.stat().st_mtime_ns for path in stacks]
    edit(project)
    again = extract(project, f"{common} {flags} --only_do_unfinished")
    fresh = extract(project, f"{common} {flags}", "fresh")
    assert np.array_equal(images_of(again), images_of(fresh))
    assert_same_content(again, fresh, "particles.star")
    assert sum(path.stat().st_mtime_ns in dates for path in stacks) == kept


def test_a_failed_second_run_leaves_no_table_of_the_first(project):
    extract(project, PICKED).succeeded()
    edits.set_values(NAMES[1], (0, 40, 90), np.nan)(project)
    assert_refused(extract(project, f"{PICKED} --invert_contrast"), "not finite")


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"OriginXAngst": [0.0, 0.0], "OriginYAngst": [0.0, 0.0]},
        {"ImageName": ["1@gone.mrcs", "2@gone.mrcs"]},
        {"ImageName": ["1@gone.mrcs", "2@gone.mrcs"], "ImagePixelSize": [3.0, 4.0]}
        | {label: OPTICS[label] for label in list(OPTICS)[3:]},
    ],
)
def test_re_extraction_needs_only_micrograph_x_and_y(project, more):
    rows = {"MicrographName": NAMES, "CoordinateX": [50.0, 90.0], "CoordinateY": [60.0, 40.0]}
    star.write(project / "data.star", {"": rows | more})
    outcome = extract(project, f"{AGAIN} --recenter")
    first, second = (mrc.read(project / name)[0] for name in NAMES)
    assert np.array_equal(images_of(outcome), [first[44:76, 34:66], second[24:56, 74:106]])
    particles, optics = (
        particles_of(outcome),
        star.read(outcome.folder / "particles.star")["optics"],
    )
    groups = particles.integers("OpticsGroup") - 1
    assert optics.reals("Voltage")[groups].tolist() == [300, 200]
    assert optics.reals("ImagePixelSize")[groups].tolist() == [1.5, 2]
    assert particles.reals("DefocusU").tolist() == [5000, 6000]


def test_origins_in_pixels_of_an_unknown_size_are_refused(project):
    rows = {"MicrographName": NAMES[:1], "CoordinateX": [50], "CoordinateY": [60], "OriginX": [3]}
    star.write(project / "data.star", {"": rows})
    assert_refused(extract(project, AGAIN), "data.star", "rlnOriginX", "rlnImagePixelSize")


def test_the_log_has_relions_lines_that_doppio_reads(project):
    def summary(outcome):
        log = outcome.succeeded().stdout.replace(outcome.name, "")
        return [line.split() for line in re.findall("(?:Joining meta|Written out).*", log)]

    (project / "Pick/job004/Movies/a_pick.star").unlink()
    joined, written = summary(extract(project, PICKED))
    assert (joined[6], written[5]) == ("1", "4")
    assert [joined, written] == summary(extract(project, PICKED, "theirs", "relion_preprocess"))


def test_a_micrograph_without_picks_is_reported_and_its_old_particles_stay_out(project):
    extract(project, PICKED).succeeded()
    (project / "Pick/job004/Movies/a_pick.star").unlink()
    outcome = extract(project, PICKED)
    assert set(particles_of(outcome)["MicrographName"]) == {NAMES[0]}
    assert "1 of 2 micrographs" in outcome.stderr and "a_pick.star" in outcome.stderr


def test_a_column_that_only_some_picks_have_is_left_out_with_a_warning(project):
    star.write(project / "Pick/job004/Movies/a_pick.star", {"": PICKS | {"AnglePsi": [9.0] * 4}})
    outcome = extract(project, PICKED)
    assert "AnglePsi" not in particles_of(outcome) and "rlnAnglePsi" in outcome.stderr


def test_a_micrograph_may_be_wider_than_the_largest_box(project):
    values = np.random.default_rng(5).normal(size=(1, 40, 11520)).astype(np.float32)
    mrc.write(project / NAMES[0], values, 1.5)
    (project / "Pick/job004/Movies/b.txt").write_text("11000 20\n")
    images = images_of(extract(project, "--coord_dir Pick/job004/ --coord_suffix .txt"))
    assert np.array_equal(images[0], values[0, 4:36, 10984:11016])


def test_all_bad_micrographs_are_named_before_any_work(project):
    (project / NAMES[0]).write_bytes((project / NAMES[0]).read_bytes()[:5000])
    (project / NAMES[1]).unlink()
    outcome = extract(project, PICKED)
    assert_refused(outcome, "micrographs.star", "b.mrc", "truncated", "a.mrc' does not exist")
    assert not (outcome.folder / "Movies").exists()


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_pixel_that_is_not_finite_is_named(project, ranks):
    values = mrc.read(project / NAMES[1])
    values[0, 40, 90] = np.nan
    mrc.write(project / NAMES[1], values, 1.5)
    outcome = extract(project, PICKED, ranks=ranks)
    assert_refused(outcome, "a.mrc", "particle 2", "not finite")
    assert not list(outcome.folder.glob("Movies/*a.mrcs*"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("30 40\n1,200.5 30\n", ["a.txt", "line 2"]),
        ("30 40\nnan 30\n", ["a.txt", "line 2"]),
        ("30\n", ["a.txt", "line 1"]),
        ("30 40\n1e30 40\n", ["particle 2", "outside", "a.mrc"]),
    ],
)
def test_bad_picks_are_refused(project, text, words):
    (project / "Pick/job004/Movies/a.txt").write_text(text)
    assert_refused(extract(project, "--coord_dir Pick/job004/ --coord_suffix .txt"), *words)


@pytest.mark.parametrize(
    ("flags", "columns", "words"),
    [
        (f"{PICKED} --norm", {}, ["--bg_radius"]),
        (f"{PICKED} --scale 16 {NORM}", {}, ["--bg_radius 12", "16"]),
        (f"{PICKED} --minimum_pick_fom 5", {}, ["no particle"]),
        (f"{PICKED} --project3d", {}, ["--project3d"]),
        ("--coord_suffix _none.star", {}, ["b_none.star"]),
        (f"{HELIX} _pick.star", {}, ["rlnHelicalTubeID", "a_pick.star"]),
        (f"{AGAIN} --recenter --recenter_z 3", {}, ["--ref_angpix"]),
        (f"{AGAIN} --part_star data.star", {}, ["data.star", "replace an input"]),
        (PICKED, {"OpticsGroup": [1, 7]}, ["optics group 7"]),
        (PICKED, {"MicrographName": [NAMES[0], "Movies/b.tif"]}, ["share a stack", "b.tif"]),
        (f"{PICKED} --phase_flip", {"optics": {"Voltage": [3e5, 2e5]}}, ["rlnVoltage"]),
    ],
)
def test_wrong_requests_are_refused(project, flags, columns, words):
    write_micrographs(project / "micrographs.star", **columns)
    assert_refused(extract(project, flags), *words)


@pytest.mark.parametrize("defoci", [[0.5, 0.6], [-5000.0, -6000.0]])
def test_defoci_that_cannot_be_meant_are_not_applied(project, defoci):
    write_micrographs(project / "micrographs.star", DefocusU=defoci, DefocusV=defoci)
    flags = f"{PICKED} --phase_flip"
    assert_refused(extract(project, flags), "micrographs.star", "8 of 8", "--trust_defocus")
    assert particles_of(extract(project, f"{flags} --trust_defocus")).real("DefocusU") == defoci[0]


def test_re_extraction_never_replaces_the_old_stacks(project):
    before = images_of(extract(project, PICKED))
    shutil.move(project / "ours/particles.star", project / "data.star")
    assert_refused(extract(project, f"{AGAIN} --invert_contrast"), "a.mrcs", "replace an input")
    assert np.array_equal(mrc.read(project / "ours/Movies/b.mrcs"), before[:4])


def test_an_abort_request_and_a_full_disk_leave_no_partial_file(project):
    maps.check_abort(project, "firn_preprocess", words_for("aborted", PICKED))
    for name in NAMES:
        shutil.move(project / name, project)
    write_micrographs(project / "micrographs.star", MicrographName=["b.mrc", "a.mrc"])
    flags = "--coord_dir Pick/job004/Movies --coord_suffix _pick.star"
    maps.check_full_disk(project, "firn_preprocess", words_for("full", flags))
