"""Unusual input gives the usual result, and bad input a clear error before the first iteration."""

import gzip

import numpy as np
import pytest

from support import comparison, jobs, mrc, star
from support.cases import HALVES, TINY
from support.edits import (
    drop_column,
    edit_bytes,
    edit_table,
    edit_text,
    edit_values,
    nothing,
    remove,
    set_field,
    set_header_word,
    set_values,
    without_optics_table,
)

# Row i of the particles, from 0, is on this line plus i.
FIRST_LINE = 31
MASKED = "--solvent_mask mask.mrc"

# By name: the damage, further flags, and what the message must hold.
FAULTS = {
    "missing particles": (remove("particles.star"), "", ["particles.star"]),
    "empty STAR file": (edit_text(lambda text: ""), "", ["particles.star"]),
    "no particles": (
        edit_text(lambda text: text[: text.index("000001@")]),
        "",
        ["particles.star", "no particles"],
    ),
    "truncated row": (edit_text(lambda text: text[:-30]), "", [f"line {FIRST_LINE + 23}"]),
    "extra field": (set_field("DefocusU", 2, "1\t2"), "", [f"line {FIRST_LINE + 2}"]),
    "repeated label": (
        edit_text(lambda text: text.replace("_rlnDefocusV", "_rlnDefocusU")),
        "",
        ["rlnDefocusU"],
    ),
    "malformed number": (
        set_field("DefocusU", 3, "27,000.0"),
        "",
        ["particles.star", f"line {FIRST_LINE + 3}", "rlnDefocusU", "27,000.0"],
    ),
    "infinite number": (set_field("DefocusV", 3, "inf"), "", ["rlnDefocusV"]),
    "no defocus": (drop_column("particles", "DefocusU"), "", ["rlnDefocusU"]),
    "no amplitude contrast": (
        drop_column("optics", "AmplitudeContrast"),
        "",
        ["rlnAmplitudeContrast", "--amplitude_contrast"],
    ),
    "undefined optics group": (
        set_field("OpticsGroup", 5, "7"),
        "",
        [f"line {FIRST_LINE + 5}", "optics group 7"],
    ),
    "image in both halves": (
        set_field("ImageName", 1, "000001@stack00.mrcs"),
        HALVES,
        ["stack00.mrcs", "half"],
    ),
    "empty half": (
        edit_table("particles", lambda table: table.update(RandomSubset=["1"] * table.row_count)),
        HALVES,
        ["half set 2", "rlnRandomSubset"],
    ),
    "missing stack": (remove("stack01.mrcs"), "", ["stack01.mrcs", f"line {FIRST_LINE + 12}"]),
    "truncated stack": (
        edit_bytes("stack01.mrcs", lambda content: content[:-100]),
        "",
        ["stack01.mrcs", "truncated"],
    ),
    "stack of another box": (
        edit_values("stack01.mrcs", lambda stack: stack[:, :12, :12]),
        "",
        ["stack01.mrcs", "12", "16"],
    ),
    "image 0": (set_field("ImageName", 0, "0@stack00.mrcs"), "", [f"line {FIRST_LINE}", "stack00"]),
    "image past the end": (
        set_field("ImageName", 0, "13@stack00.mrcs"),
        "",
        [f"line {FIRST_LINE}", "image 13", "stack00.mrcs"],
    ),
    "image with a NaN": (set_values("stack01.mrcs", (6, 3, 4), np.nan), "", ["7", "stack01.mrcs"]),
    "constant image": (set_values("stack01.mrcs", 6, 1), "", ["stack01.mrcs", "constant"]),
    "outlier": (set_values("stack01.mrcs", (6, 3, 4), 1e9), "", ["stack01.mrcs", "outlier"]),
    "missing reference": (remove("class1.mrc"), "", ["class1.mrc"]),
    "truncated reference": (
        edit_bytes("class1.mrc", lambda content: content[:9000]),
        "",
        ["class1.mrc", "truncated"],
    ),
    "text as a reference": (
        edit_bytes("class1.mrc", lambda _: b"ATOM\n" * 999),
        "",
        ["class1.mrc"],
    ),
    "absurd box": (set_header_word("class1.mrc", 0, 2**30), "", ["class1.mrc", str(2**30)]),
    "reference with a NaN": (set_values("class1.mrc", (1, 2, 3), np.nan), "", ["class1.mrc"]),
    "zero reference": (set_values("class1.mrc", ..., 0), "", ["class1.mrc", "zero"]),
    "reference of another pixel size": (
        edit_values("class1.mrc", np.copy, pixel=5.5),
        "",
        ["class1.mrc", "5.5", "--trust_ref_size"],
    ),
    "missing mask": (remove("mask.mrc"), MASKED, ["mask.mrc"]),
    "mask far outside its range": (set_values("mask.mrc", 8, 3), MASKED, ["mask.mrc", "3"]),
    "unknown option": (nothing, "--tau2_fugde 4", ["--tau2_fugde", "--tau2_fudge"]),
    "bad value": (nothing, "--K two", ["--K", "two"]),
    "unknown symmetry": (nothing, "--sym q7", ["q7"]),
    "classes with halves": (nothing, f"{HALVES} --K 2", ["--K"]),
}
UNBUILT = ["--som", "--sgd", "--offset_range_z 10"]
FAULTS |= {flag: (nothing, flag, [flag.split()[0]]) for flag in UNBUILT}


def check_refusal(run, expected):
    assert (run.status, run.markers) == (1, ["FAILURE"]), run.stderr
    assert run.stderr.count("ERROR:") == 1, run.stderr
    message = run.stderr[run.stderr.index("ERROR:") :]
    assert not [text for text in expected if text not in message], message
    assert "Expectation iteration" not in run.stdout
    assert not list(run.folder.glob("run_it001*"))


@pytest.mark.parametrize(
    ("name", "ranks"),
    [(name, 0) for name in FAULTS]
    + [(name, 3) for name in ("unknown option", "missing stack", "image with a NaN")],
)
def test_bad_input_is_a_clear_error(tmp_path, name, ranks):
    damage, flags, expected = FAULTS[name]
    damage(TINY.write(tmp_path))
    check_refusal(jobs.run_firn(tmp_path, "job", TINY.words + flags.split(), ranks), expected)


def test_a_missing_device_is_an_error_and_not_a_run_on_the_cpu(tmp_path):
    words, hidden = [*TINY.words, "--gpu"], {"CUDA_VISIBLE_DEVICES": ""}
    check_refusal(jobs.run_firn(TINY.write(tmp_path), "job", words, environment=hidden), ["--gpu"])


def as_big_endian(content):
    words = np.frombuffer(content, "<u4").byteswap()
    words[52:54] = np.frombuffer(b"MAP \x11\x11\0\0", "<u4")
    return words.tobytes()


def with_extended_header(project):
    set_header_word("class1.mrc", 23, 80)(project)
    edit_bytes("class1.mrc", lambda content: content[:1024] + b"x" * 80 + content[1024:])(project)


def with_swapped_axes(project):
    edit_values("class1.mrc", lambda volume: volume.transpose(2, 1, 0))(project)
    set_header_word("class1.mrc", 16, 3)(project)
    set_header_word("class1.mrc", 18, 1)(project)


def with_renamed_stack(name):
    def rename(project):
        (project / "stack00.mrcs").rename(project / name)
        edit_table(
            "particles",
            lambda table: table.update(
                ImageName=[image.replace("stack00.mrcs", name) for image in table["ImageName"]]
            ),
        )(project)

    return rename


def in_another_folder(project):
    (project / "moved").mkdir()
    for path in [project / "particles.star", *project.glob("*.mrcs")]:
        path.rename(project / "moved" / path.name)


def with_micrographs_reversed(table):
    for column in table.values():
        column[:] = column[12:] + column[:12]


# By name: the change, and further flags.
VARIANTS = {
    "CRLF, a byte-order mark and tabs": (
        edit_text(lambda text: "\ufeff" + text.replace(" ", "\t").replace("\n", "\r\n").rstrip()),
        "",
    ),
    "a blank line and a comment in a loop": (
        edit_text(lambda text: text.replace("000005@", "\n# a remark\n000005@")),
        "",
    ),
    "labels in lower case": (edit_text(lambda text: text.replace("DefocusU", "defocusu")), ""),
    "gzipped particles": (edit_bytes("particles.star", gzip.compress), ""),
    "no optics table": (without_optics_table, ""),
    "an optics value from an option": (drop_column("optics", "Voltage"), "--voltage 300"),
    "rows out of order": (edit_table("particles", with_micrographs_reversed), ""),
    "a space in a stack's name": (with_renamed_stack("a stack.mrcs"), ""),
    "a stack named .mrc": (with_renamed_stack("stack00.mrc"), ""),
    "stacks beside the STAR file": (in_another_folder, "--i moved/particles.star"),
    "a gzipped reference": (edit_bytes("class1.mrc", gzip.compress), ""),
    "a big-endian reference": (edit_bytes("class1.mrc", as_big_endian), ""),
    "an extended header": (with_extended_header, ""),
    "another axis order": (with_swapped_axes, ""),
    "a wrong pixel size in the header": (edit_values("class1.mrc", np.copy, 1), "--ref_angpix 6"),
    "hints": (nothing, "--preread_images --pool 30 --cpu --scratch_dir scratch"),
    "no room to cache images": (nothing, "--max_memory 0"),
}


def result(run):
    table = star.read(run.succeeded().folder / "run_it001_data.star")["particles"]
    labels = ("AngleRot", "AnglePsi", "OriginXAngst", "NormCorrection", "LogLikeliContribution")
    volume = mrc.read(run.folder / "run_it001_class001.mrc")
    return [table[label] for label in labels], volume.tobytes()


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return result(jobs.run_firn(TINY.write(tmp_path_factory.mktemp("usual")), "job", TINY.words))


@pytest.mark.parametrize("name", VARIANTS)
def test_unusual_input_gives_the_usual_result(tmp_path, usual, name):
    change, flags = VARIANTS[name]
    change(TINY.write(tmp_path))
    assert result(jobs.run_firn(tmp_path, "job", TINY.words + flags.split())) == usual


def test_unknown_columns_are_carried_to_the_output(tmp_path):
    notes = [f"note {row}" for row in range(TINY.specimen.count)]
    edit_table("particles", lambda table: table.update(MyOwnNote=notes))(TINY.write(tmp_path))
    run = jobs.run_firn(tmp_path, "job", TINY.words).succeeded()
    assert star.read(run.folder / "run_it001_data.star")["particles"]["MyOwnNote"] == notes


def test_skipping_a_bad_image_equals_a_run_without_its_row(tmp_path):
    set_values("stack00.mrcs", 4, np.nan)(TINY.write(tmp_path))
    skipping = jobs.run_firn(tmp_path, "skipping", [*TINY.words, "--skip_bad_images"])
    edit_table("particles", lambda table: [column.pop(4) for column in table.values()])(tmp_path)
    assert result(skipping) == result(jobs.run_firn(tmp_path, "without", TINY.words))
    listed = star.read(skipping.folder / "run_skipped.star")["particles"]
    assert listed["ImageName"] == ["000005@stack00.mrcs"]


def test_images_that_stay_unnormalised_draw_one_warning(tmp_path):
    words = [word for word in TINY.words if word != "--dont_check_norm"]
    run = jobs.run_firn(TINY.write(tmp_path), "warned", words).succeeded()
    assert run.stderr.count("not normalised") == 1
    assert jobs.run_firn(tmp_path, "silenced", TINY.words).succeeded().stderr == ""


def test_a_reference_and_a_mask_of_another_box_are_fitted(tmp_path):
    words = [*TINY.words, *MASKED.split(), "--trust_ref_size"]
    fitting = jobs.run_firn(TINY.write(tmp_path), "fitting", words).succeeded()
    for name in ("class1.mrc", "mask.mrc"):
        edit_values(name, lambda volume: np.pad(volume, 4))(tmp_path)
    padded = jobs.run_firn(tmp_path, "padded", words).succeeded()
    assert "mask.mrc" in padded.stderr
    states = [comparison.read_iteration(run, 1) for run in (padded, fitting)]
    assert not comparison.violations(comparison.errors(*states, "d2"))


def test_a_particle_that_fits_no_pose_is_harmless(tmp_path):
    def amplify(stack):
        stack[3] *= 1000
        return stack

    edit_values("stack00.mrcs", amplify)(TINY.write(tmp_path))
    words = [*TINY.words, "--iter", "3", "--nr_parts_sigma2noise", "2"]
    state = comparison.read_iteration(jobs.run_firn(tmp_path, "job", words).succeeded(), 3)
    assert all(0 < particle.best_weight <= 1 for particle in state.particles)
    assert np.isfinite(state.models[0].classes[0].volume).all()
