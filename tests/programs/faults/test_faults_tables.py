"""Tables that parse, but would give a wrong result if they were taken at their word."""

import re
import shlex
import subprocess

import numpy as np
import pytest
from test_faults_input import STACKS, assert_refused

from support import commands, jobs, mrc, star
from support.edits import drop_column, edit_table, edit_values, set_field

COUNT = 24
WITH_CTF = ("class3d", "reconstruct", "project", "subtract", "ctf_refine")
WITH_HALVES = {"refine3d": "", "ctf_refine": "", "reconstruct": "--subset 1"}
ANGLES = ("AngleRot", "AngleTilt", "AnglePsi")


def call(project, line):
    """Without --pipeline_control, as from a terminal."""
    program, *words = shlex.split(line)
    words = [jobs.firn_program(program), *words]
    return subprocess.run(words, cwd=project, capture_output=True, text=True, check=False)


def succeed(project, line):
    result = call(project, line)
    assert result.returncode == 0, result.stderr
    return result


def update(project, block="particles", **columns):
    edit_table(block, lambda table: table.update(columns))(project)


def rows(path):
    return star.read(path)["particles"]


def assert_usual(run, usual, tolerance=0):
    """Added columns aside."""
    found = commands.results(run.succeeded().folder)
    commands.assert_same({key: found[key] for key in usual}, usual, tolerance)


# ---- Numbers that are not finite ----


@pytest.mark.parametrize("name", [*WITH_CTF, "edit_images", "star_handler", "symmetry_expand"])
def test_nan_in_an_unused_column_is_carried_through(workplace, undisturbed, name):
    update(workplace, CtfFigureOfMerit=["-nan", "NaN", "<NA>", "inf"] + [0.5] * (COUNT - 4))
    run = commands.run(workplace, name)
    assert_usual(run, undisturbed(name))
    for path in run.folder.glob("*.star"):
        table = star.read(path).get("particles")
        if table:
            scores = table.reals("CtfFigureOfMerit")
            assert np.mean(scores == 0.5) == pytest.approx(20 / COUNT)
            assert np.isnan(scores).mean() == pytest.approx(3 / COUNT)


@pytest.mark.parametrize(
    ("name", "label"),
    [(name, "DefocusV") for name in WITH_CTF]
    + [(name, "AngleTilt") for name in ("class3d", "reconstruct", "symmetry_expand")],
)
def test_nan_in_a_used_column_is_an_error(workplace, name, label):
    set_field(label, 3, "nan")(workplace)
    assert_refused(commands.run(workplace, name), f"particles.star.*line 40.*rln{label}")


@pytest.mark.parametrize("name", [*WITH_CTF, "edit_images", "star_handler"])
def test_unused_places_priors_and_numbers_may_be_nan(workplace, undisturbed, name):
    labels = ["CoordinateX", "CoordinateY", "AngleTiltPrior", "HelicalTrackLength", "NrOfFrames"]
    labels += ["ClassNumber"] * (name != "subtract") + ["NormCorrection"] * (name == "reconstruct")
    update(workplace, **{label: ["nan"] * COUNT for label in labels})
    run = commands.run(workplace, name)
    usual = {key: values for key, values in undisturbed(name).items() if key[-1] not in labels}
    assert_usual(run, usual)
    for path in run.folder.glob("*.star"):
        if table := star.read(path).get("particles"):
            assert all(
                np.isnan(table.reals(label)).all() for label in ("CoordinateX", "NrOfFrames")
            )


@pytest.mark.parametrize(
    ("name", "flags", "label"),
    [
        ("class3d", "--sigma_ang 5", "AngleTiltPrior"),
        ("refine3d", "--healpix_order 0", "AnglePsiPrior"),
        ("class2d", "", "OriginXPriorAngst"),
        ("class3d", "", "NormCorrection"),
    ],
)
def test_nan_in_a_prior_or_norm_that_a_search_uses_is_an_error(workplace, name, flags, label):
    update(workplace, **{label: [1, "nan"] + [1] * (COUNT - 2)})
    assert_refused(commands.run(workplace, name, flags), f"particles.star.*rln{label} is 'nan'")


@pytest.mark.parametrize("label", ["DefocusU", "AngleRot", "ClassNumber", "Unknown"])
def test_a_selection_drops_nan(workplace, label):
    update(workplace, **{label: [1, "nan"] + [2] * (COUNT - 2)})
    succeed(workplace, f"firn_star_handler --i particles.star --o kept.star --select rln{label}")
    assert list(rows(workplace / "kept.star").reals(label)) == [1] + [2] * (COUNT - 2)
    line = f"firn_star_handler --i particles.star --operate rln{label} --add_to 1"
    assert re.search(f"rln{label}", call(workplace, line).stderr)


def test_a_nan_defocus_matters_only_with_the_ctf(workplace):
    set_field("DefocusU", 3, "nan")(workplace)
    succeed(workplace, "firn_reconstruct --i particles.star --o map.mrc --j 1")
    assert np.isfinite(mrc.read(workplace / "map.mrc")).all()


def test_extraction_carries_a_failed_score(workplace):
    blocks = star.read(workplace / "micrographs.star")
    blocks["micrographs"].update(DefocusU=[15000], CtfFigureOfMerit=["-nan"])
    star.write(workplace / "micrographs.star", blocks)
    run = commands.run(workplace, "extract").succeeded()
    assert np.isnan(rows(run.folder / "particles.star").reals("CtfFigureOfMerit")).all()


@pytest.mark.parametrize(
    "flags",
    [
        "--select rlnDefocusU --maxval 5",
        "--select_by_str rlnImageName --select_include nothing",
        "--select_by_str rlnImageName --select_exclude stack",
    ],
)
def test_a_selection_that_keeps_nothing_is_an_error(workplace, flags):
    result = call(workplace, f"firn_star_handler --i particles.star --o kept.star {flags}")
    assert result.returncode == 1
    assert "keeps no row" in result.stderr
    assert not (workplace / "kept.star").exists()


# ---- MTF tables ----

MTF = "data_mtf\nloop_\n_rlnResolutionInversePixel\n_rlnMtfValue\n0 1\n0.25 0.6\n0.5 0.3\n"


def test_text_below_an_mtf_is_ignored(workplace):
    (workplace / "mtf.star").write_text(MTF)
    flags = "--mtf mtf.star --mtf_angpix 6"
    usual = commands.results(commands.run(workplace, "postprocess", flags).succeeded().folder)
    (workplace / "mtf.star").write_text(MTF + "\n____\nBest wishes\n'tis 2019\nloop_\n12\n")
    run = commands.run_afresh(workplace, "postprocess", flags)
    assert_usual(run, usual)
    assert "line 9" in run.stdout


@pytest.mark.parametrize("end", ["0,6 0,2\n", "0.6\n", "0.6 nan\n", "some words\n0.6 0.2\n"])
def test_a_damaged_mtf_row_is_no_footer(workplace, end):
    (workplace / "mtf.star").write_text(MTF + end)
    run = commands.run(workplace, "postprocess", "--mtf mtf.star --mtf_angpix 6")
    assert_refused(run, "mtf.star.*line 8")


# ---- CTFs ----


@pytest.mark.parametrize("name", WITH_CTF)
def test_options_supply_missing_optics_values(workplace, undisturbed, name):
    optics, flags = star.read(workplace / "particles.star")["optics"], ""
    options = {"Voltage": "voltage", "SphericalAberration": "cs", "ImagePixelSize": "angpix"}
    for label, option in (options | {"AmplitudeContrast": "amplitude_contrast"}).items():
        drop_column("optics", label)(workplace)
        flags += f" --{option} {optics[label][0]}"
    assert_refused(
        commands.run(workplace, name), "rlnVoltage.*--voltage.*--cs.*--amplitude_contrast"
    )
    assert_usual(commands.run_afresh(workplace, name, flags), undisturbed(name))


@pytest.mark.parametrize("name", WITH_CTF)
@pytest.mark.parametrize(("factor", "cause"), [(1e-4, "micrometres"), (-1, "negative")])
def test_mistaken_defoci_are_refused_and_the_remedy_works(
    workplace, undisturbed, name, factor, cause
):
    table = rows(workplace / "particles.star")
    update(
        workplace,
        **{k: [f"{x:.12g}" for x in factor * table.reals(k)] for k in ("DefocusU", "DefocusV")},
    )
    run = commands.run(workplace, name)
    assert_refused(run, f"{cause}.*--trust_defocus")
    if name == "reconstruct":
        commands.run_afresh(workplace, name, "--trust_defocus").succeeded()
        remedy = re.search(r"firn_star_handler [^,]*", run.stderr)[0]
        succeed(workplace, f"{remedy} --i particles.star --o right.star")
        assert_usual(
            commands.run_afresh(workplace, name, "--i right.star"), undisturbed(name), 1e-5
        )


@pytest.mark.parametrize(
    ("u", "v", "cause"),
    [
        (1, 1e-4, "only one of"),
        (-1, 1, "only one of"),
        (*[np.resize([1, -1], COUNT)] * 2, "negative"),
    ],
)
def test_defoci_that_are_partly_converted_are_refused(workplace, u, v, cause):
    table = rows(workplace / "particles.star")
    update(workplace, DefocusU=u * table.reals("DefocusU"), DefocusV=v * table.reals("DefocusV"))
    assert_refused(commands.run(workplace, "reconstruct"), f"{cause}.*--trust_defocus")


def test_an_unset_ctf_scale_is_one(workplace, undisturbed):
    update(workplace, CtfScalefactor=[0] * COUNT)
    assert_usual(commands.run(workplace, "reconstruct"), undisturbed("reconstruct"))


def test_a_few_odd_defoci_are_accepted(workplace):
    for label in ("DefocusU", "DefocusV"):
        set_field(label, 0, "-3000")(workplace)
        set_field(label, 1, "0")(workplace)
    assert not commands.run(workplace, "reconstruct").succeeded().stderr


def test_an_auto_refinement_does_not_forget_the_ctf(workplace):
    words = [word for word in commands.command("refine3d")[1:] if word != "--ctf"]
    line = f"firn_refine {' '.join(words)} --dry_run"
    forgotten = call(workplace, line)
    assert forgotten.returncode == 1
    assert re.search("add --ctf, or --no_ctf", forgotten.stderr)
    assert "defoci" not in succeed(workplace, f"{line} --no_ctf").stderr
    assert "has defoci" in succeed(workplace, f"{line} --pipeline_control job/").stderr
    drop_column("particles", "DefocusU")(workplace)
    assert "defoci" not in succeed(workplace, line).stderr


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("class3d", "--ctf_phase_flipped"),
        ("reconstruct", "--ctf_phase_flipped"),
        ("project", "--ctf_phase_flip"),
    ],
)
def test_marked_images_are_taken_as_phase_flipped(workplace, undisturbed, name, flag):
    update(workplace, "optics", CtfDataArePhaseFlipped=[1])
    assert_usual(commands.run(workplace, name), undisturbed(name, flag))


def test_firn_marks_the_images_that_it_flips(workplace):
    run = commands.run(workplace, "project", "--ctf_phase_flip").succeeded()
    assert star.read(run.folder / "views.star")["optics"]["CtfDataArePhaseFlipped"] == ["1"]
    blocks = star.read(workplace / "micrographs.star")
    blocks["micrographs"].update(DefocusU=[15000])
    star.write(workplace / "micrographs.star", blocks)
    run = commands.run_afresh(workplace, "extract", "--phase_flip").succeeded()
    optics = star.read(run.folder / "particles.star")["optics"]
    assert list(optics.integers("CtfDataArePhaseFlipped")) == [1]
    update(workplace, "optics", CtfDataArePhaseFlipped=[1])
    assert_refused(commands.run_afresh(workplace, "ctf_refine"), "PhaseFlipped")


@pytest.mark.parametrize("name", WITH_CTF)
def test_the_table_wins_over_a_stack_header(workplace, undisturbed, name):
    edit_values(STACKS[1], lambda images: images, pixel=1.5)(workplace)
    run = commands.run(workplace, name)
    assert re.search(r"Note:.*stack01.* 1\.5 A.* 6 A", run.stdout)
    assert_usual(run, undisturbed(name))


# ---- Angles ----


@pytest.mark.parametrize(
    ("name", "flags"),
    [("class3d", flags) for flags in ("--sigma_ang 5", "--skip_align", "--sigma_tilt 5")]
    + [(name, "") for name in ("refine3d", "reconstruct", "subtract", "ctf_refine")],
)
def test_jobs_that_need_angles_refuse_particles_without(workplace, name, flags):
    update(workplace, AngleRot=[0] * COUNT, AngleTilt=[0] * COUNT)  # as after a 2D classification
    assert_refused(commands.run(workplace, name, flags), "particles.star.*0 in every row")
    for label in ANGLES:
        drop_column("particles", label)(workplace)
    assert_refused(commands.run(workplace, name, flags), "particles.star.*rlnAngle")


@pytest.mark.parametrize(("name", "flags"), [("class3d", "--skip_align"), ("reconstruct", "")])
def test_angles_in_radians_are_refused_with_a_remedy_that_works(
    workplace, undisturbed, name, flags
):
    table = rows(workplace / "particles.star")
    update(workplace, **{label: np.radians(table.reals(label)) for label in ANGLES})
    run = commands.run(workplace, name, flags)
    assert_refused(run, "particles.star.*radians")
    remedy = re.search("firn_star_handler .*", run.stderr)[0]
    succeed(workplace, f"{remedy} --i particles.star --o degrees.star")
    (workplace / "degrees.star").replace(workplace / "particles.star")
    assert_usual(commands.run(workplace, name, flags), undisturbed(name, flags), 1e-3)


def test_numbered_segments_stay_in_one_half_without_helix(workplace):
    update(workplace, HelicalTubeID=np.arange(COUNT) // 6 + 1)
    run = commands.run(workplace, "refine3d").succeeded()
    table = rows(run.folder / "run_it000_data.star")
    halves = table.reals("RandomSubset").reshape(-1, 6)
    assert (halves == halves[:, :1]).all()
    assert set(halves[:, 0]) == {1, 2}


@pytest.mark.parametrize("flags", ["--sigma_ang 5", "--skip_align"])
def test_priors_stand_in_for_angles(workplace, undisturbed, flags):
    edit_table("particles", lambda t: t.update({k + "Prior": t.pop(k) for k in ANGLES}))(workplace)
    assert_usual(commands.run(workplace, "class3d", flags), undisturbed("class3d", flags))


def test_symmetry_mates_get_their_own_priors(workplace):
    edit_table("particles", lambda t: t.update({k + "Prior": t[k] for k in ANGLES}))(workplace)
    run = commands.run(workplace, "symmetry_expand", "--sym d2").succeeded()
    mates = rows(run.folder / "copies.star")
    for label in ANGLES:
        np.testing.assert_allclose(mates.reals(label + "Prior"), mates.reals(label), atol=1e-4)


def test_joining_keeps_origins_that_one_file_lacks(workplace):
    origins = rows(workplace / "particles.star").reals("OriginXAngst")
    handler = "firn_star_handler --i"
    succeed(workplace, f"{handler} particles.star --o b.star --remove_column rlnOriginXAngst")
    succeed(workplace, f"{handler} 'particles.star b.star' --o both.star --combine")
    assert list(rows(workplace / "both.star").reals("OriginXAngst")) == [*origins] + [0] * COUNT


def test_joining_keeps_original_images_that_one_file_lacks(workplace):
    names = rows(workplace / "particles.star")["ImageName"]
    (workplace / "whole.star").write_text((workplace / "particles.star").read_text())
    update(
        workplace, ImageOriginalName=names, ImageName=[f"{n + 1}@new.mrcs" for n in range(COUNT)]
    )
    succeed(workplace, "firn_star_handler --i 'whole.star particles.star' --o both.star --combine")
    assert rows(workplace / "both.star")["ImageOriginalName"] == 2 * names


# ---- One particle in several rows. Rows 0 and 1 are in different halves. ----

GRID = {"CoordinateX": 40.0 * (np.arange(COUNT) % 4), "CoordinateY": 40.0 * (np.arange(COUNT) // 4)}


def by_spelling(project):
    set_field("ImageName", 1, "1@first/../stack00.mrcs")(project)


def by_link(project):
    (project / "alias.mrcs").symlink_to(STACKS[0])
    set_field("ImageName", 1, "000001@alias.mrcs")(project)


def by_original(project):
    update(project, ImageOriginalName=[f"{max(row, 1)}@gone.mrcs" for row in range(COUNT)])


def by_place(project):
    update(project, **GRID)
    set_field("CoordinateX", 1, "0.5")(project)


def by_origin(project):
    update(project, **GRID, OriginXAngst=[0, 23] + [0] * (COUNT - 2), OriginYAngst=[0] * COUNT)
    set_field("CoordinateX", 1, "4")(project)


@pytest.mark.parametrize(
    ("name", "repeat"),
    [("refine3d", repeat) for repeat in (by_spelling, by_link, by_original, by_origin)]
    + [(name, by_place) for name in WITH_HALVES],
)
def test_halves_that_separate_copies_are_refused_and_can_be_mended(workplace, name, repeat):
    repeat(workplace)
    flags = WITH_HALVES[name]
    run = commands.run(workplace, name, flags)
    assert_refused(run, "1 of 23 particles.*--keep_halves.*stack00|alias")
    assert "1 of 24 rows repeat" in run.stdout
    kept = commands.run_afresh(workplace, name, f"{flags} --keep_halves").succeeded()
    assert "inflates" in kept.stderr

    succeed(workplace, re.search(r"firn_star_handler .*", run.stderr)[0])
    before, after = rows(workplace / "particles.star"), rows(workplace / "mended.star")
    assert after["RandomSubset"][0] == after["RandomSubset"][1]
    assert list(after.integers("RandomSubset")[2:]) == list(before.integers("RandomSubset")[2:])
    assert after["ImageName"] == before["ImageName"]
    commands.run_afresh(workplace, name, f"{flags} --i mended.star").succeeded()


def enlarge(project, times):
    """Every image again and again, as other particles of other micrographs."""
    edit_values(STACKS[0], lambda images: np.tile(images, (2 * times, 1, 1)))(project)
    update(project, **GRID)
    edit_table("particles", lambda t: t.update({k: list(v) * times for k, v in t.items()}))(project)
    numbers = range(COUNT * times)
    update(
        project,
        ImageName=[f"{n + 1}@{STACKS[0]}" for n in numbers],
        MicrographName=[f"m{n // COUNT:02}.mrc" for n in numbers],
    )


def first_halves(project):
    run = commands.run_afresh(project, "refine3d", "--auto_iter_max 1")
    return run, rows(run.folder / "run_it000_data.star").integers("RandomSubset")


def test_a_few_copies_are_moved_together(workplace):
    enlarge(workplace, 5)
    set_field("CoordinateX", 1, "0.5")(workplace)
    given = rows(workplace / "particles.star").integers("RandomSubset")
    run, halves = first_halves(workplace)
    assert "1 of 119 particles had copies in both half sets" in run.stdout
    assert halves[0] == halves[1]
    assert list(halves[2:]) == list(given[2:])
    maps = []
    for half in (1, 2):
        run = commands.run_afresh(workplace, "reconstruct", f"--subset {half}").succeeded()
        maps.append(mrc.read(run.folder / "map.mrc"))
    update(workplace, RandomSubset=halves)
    for half in (1, 2):
        run = commands.run_afresh(workplace, "reconstruct", f"--subset {half}").succeeded()
        assert np.array_equal(mrc.read(run.folder / "map.mrc"), maps[half - 1])


def test_two_extractions_of_the_same_picks_share_their_halves(workplace):
    enlarge(workplace, 2)
    names = [f"MotionCorr/job00{n // COUNT + 1}/m.mrc" for n in range(2 * COUNT)]
    update(workplace, MicrographName=names)
    drop_column("particles", "RandomSubset")(workplace)
    run, halves = first_halves(workplace)
    assert "24 of 48 rows repeat" in run.stdout
    assert list(halves[:COUNT]) == list(halves[COUNT:])


ROWS = np.arange(10 * COUNT)
RANDOM = np.random.default_rng(1).uniform(0, 25, (2, len(ROWS)))
MADE_UP = {
    "zeros": {"CoordinateX": 0 * ROWS, "CoordinateY": 0 * ROWS},
    "row numbers": {"CoordinateX": ROWS, "CoordinateY": 0 * ROWS},
    "random": {"CoordinateX": RANDOM[0], "CoordinateY": RANDOM[1]},
    "segments": {
        "CoordinateX": ROWS % 2 * 0.7 + ROWS // 2 * 40,
        "CoordinateY": 0 * ROWS,
        "HelicalTubeID": ROWS // 2 + 1,
    },
    "placeholder": {"ImageOriginalName": ["None"] * len(ROWS)},
}


@pytest.mark.parametrize("kind", MADE_UP)
def test_made_up_coordinates_and_segments_are_no_copies(workplace, kind):
    enlarge(workplace, 10)
    update(workplace, **MADE_UP[kind])
    assert "repeat" not in commands.run(workplace, "refine3d").succeeded().stdout


@pytest.mark.parametrize("name", ["refine3d", "ctf_refine"])
def test_an_empty_half_set_is_an_error(workplace, name):
    update(workplace, RandomSubset=[2] * COUNT)
    assert_refused(commands.run(workplace, name), "half set 1 is empty.*rlnRandomSubset.*afresh")
