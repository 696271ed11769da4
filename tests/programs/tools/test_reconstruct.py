"""firn_reconstruct against RELION, across ranks and backends, and on bad input.

The optics have a magnification a little off identity. Without it some pixels lie exactly on the
sphere of the last shell, and rounding noise decides whether RELION inserts them."""

import shutil
from functools import cache

import numpy as np
import pytest

from support import edits, jobs, maps, mrc, star
from support.comparison import relative_error
from support.specimen import Specimen

HELIX = "--nr_helical_asu 4 --helical_rise 9 --helical_twist 33"
EWALD = "--ctf --ewald --mask_diameter 70"


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    """Gives the folder of particles with some optics, of which truth.star has the poses."""

    @cache
    def folder_of(optics, box=24):
        folder = tmp_path_factory.mktemp("specimen")
        Specimen(count=120, box=box, classes=2, optics=tuple(optics.split())).write(folder)
        blocks = star.read(folder / "truth.star")
        blocks["particles"]["ParticleFigureOfMerit"] = np.linspace(0, 2, 120)
        star.write(folder / "truth.star", blocks)
        curve = np.minimum(1, np.linspace(1.7, -0.1, box // 2 + 1))
        shells = np.arange(len(curve))
        star.write(
            folder / "fsc.star", {"fsc": {"SpectralIndex": shells, "GoldStandardFsc": curve}}
        )
        return folder

    return folder_of


@pytest.fixture
def project(specimens, tmp_path):
    return shutil.copytree(specimens("magnified"), tmp_path / "project")


def run(project, words, program="firn", ranks=0):
    common = ["--i", "truth.star", "--o", f"{program}/map.mrc"]
    if program == "firn":
        common += ["--j", "1", "--keep_grey_scale"]
    elif "--dont_skip_gridding" in words:
        words = words.replace("--dont_skip_gridding", "")
    else:
        common += ["--skip_gridding"]
    name = f"{program}_reconstruct"
    return jobs.run_companion(project, program, name, common + words.split(), ranks)


def map_of(project, words, program="firn", ranks=0):
    outcome = run(project, words, program, ranks)
    assert outcome.status == 0, outcome.stderr
    assert program != "firn" or outcome.markers == ["SUCCESS"]
    return mrc.read(outcome.folder / "map.mrc")


def fsc(a, b):
    """From shell 1 to the one below Nyquist."""
    return maps.fsc(a, b)[1:-1]


@pytest.mark.parametrize(
    ("optics", "words", "tolerance"),
    [
        ("magnified", "", 1e-4),
        ("magnified", "--ctf --sym D3", 1e-4),
        ("magnified", "--ctf --subset 2 --class 1 --pad 1", 1e-4),
        ("magnified", "--ctf --only_flip_phases --fom_weighting", 1e-4),
        ("magnified", "--ctf --ctf_phase_flipped --ctf_intact_first_peak --angpix 5", 1e-4),
        ("magnified", "--ctf --newbox 16", 1e-4),
        ("magnified", f"--ctf {HELIX} --sym C2", 1e-4),
        ("magnified", "--ctf --dont_skip_gridding", 1e-3),
        ("magnified", "--ctf --fsc fsc.star", 3e-3),  # RELION regularises the first shells too
        ("magnified", "--ctf --subtract class1.mrc", 3e-3),
        ("magnified", EWALD, 3e-3),
        ("magnified", f"{EWALD} --reverse_curvature --sectors 3 --width_mask_edge 2", 3e-3),
        ("magnified", f"{EWALD} --skip_weighting", 1e-2),
        ("aberrated", f"{EWALD} --skip_mask", 1e-4),
        ("aberrated", "--ctf", 3e-4),
        ("premultiplied", "--ctf", 1e-4),
        ("mtf mtf", "--ctf", 1e-4),
    ],
)
def test_map_equals_relions(specimens, optics, words, tolerance):
    project = specimens(optics)
    ours, theirs = map_of(project, words), map_of(project, words, "relion")
    assert fsc(ours, theirs).min() > 0.999
    assert relative_error(ours, theirs) < tolerance
    pixels = [mrc.pixel_angstrom(project / name / "map.mrc") for name in ("firn", "relion")]
    assert pixels[0] == pytest.approx(pixels[1])


@pytest.mark.parametrize(
    ("optics", "words", "shells"),
    [
        ("plain", "--ctf", 9),
        ("tilted", "--ctf", 9),
        ("magnified finer smaller", "--ctf", 9),
        ("magnified", "--ctf --maxres 12", 5),
    ],
)
def test_map_equals_relions_but_for_the_pixels_of_the_rim(specimens, optics, words, shells):
    project = specimens(optics)
    assert fsc(map_of(project, words), map_of(project, words, "relion"))[:shells].min() > 0.999


def test_the_sign_of_the_curvature_is_relions(project):
    """At the usual voltage and so coarse a pixel the sphere is all but flat."""
    blocks = star.read(project / "truth.star")
    blocks["optics"] |= {"Voltage": [5.0], "SphericalAberration": [0.0]}
    star.write(project / "truth.star", blocks)
    theirs = map_of(project, EWALD, "relion")
    assert fsc(map_of(project, EWALD), theirs).min() > 0.999
    assert fsc(map_of(project, f"{EWALD} --reverse_curvature"), theirs).min() < 0.999


@pytest.mark.parametrize("box", [24, 25])
def test_map_is_the_specimen(tmp_path, box):
    Specimen(count=150, box=box, contrast=100).write(tmp_path)
    truth = mrc.read(tmp_path / "class1.mrc")
    assert fsc(map_of(tmp_path, "--ctf"), truth)[:8].min() > 0.99


def test_threads_and_kernels_do_not_change_the_map(specimens, monkeypatch):
    """The box is large enough for several bricks of each colour."""
    project = specimens("magnified", 48)
    alone = map_of(project, "--ctf")
    assert np.array_equal(map_of(project, "--ctf --j 3"), alone)
    monkeypatch.setenv("FIRN_CPU_KERNELS", "portable")
    assert relative_error(map_of(project, "--ctf"), alone) < 1e-4


def test_ranks_agree(specimens):
    project = specimens("magnified finer smaller")
    alone = map_of(project, "--ctf --sym C3")
    assert relative_error(map_of(project, "--ctf --sym C3", ranks=3), alone) < 1e-5


def test_more_ranks_than_particles(project):
    blocks = star.read(project / "truth.star")
    blocks["particles"] = {label: rows[:1] for label, rows in blocks["particles"].items()}
    star.write(project / "truth.star", blocks)
    assert np.array_equal(map_of(project, "", ranks=2), map_of(project, ""))


@pytest.mark.parametrize(
    ("optics", "words", "ranks"),
    [
        ("aberrated finer", "--ctf --fom_weighting --sym C3 --fsc fsc.star", 0),
        ("premultiplied", f"--ctf --fom_weighting {HELIX}", 2),
        ("aberrated", "--maxres 12", 0),
    ],
)
def test_gpu_agrees(specimens, device, optics, words, ranks):
    project = specimens(optics)
    on_device = map_of(project, " ".join([words, *device]), ranks=ranks)
    assert relative_error(on_device, map_of(project, words)) < 1e-3


def spoil_images(project):
    for image in (7, 100):
        edits.set_values("stack00.mrcs", (image, 3, 3), np.nan)(project)


def without(label):
    def edit(project):
        blocks = star.read(project / "truth.star")
        for table in blocks.values():
            for name in [name for name in table if name.startswith(label)]:
                del table[name]
        star.write(project / "truth.star", blocks)

    return edit


def wrong_map(project):
    mrc.write(project / "class1.mrc", np.ones((16, 16, 16)), 4)


@pytest.mark.parametrize(
    ("edit", "words", "expected"),
    [
        (spoil_images, "", ["image 8 of", "image 101 of", "--skip_bad_images"]),
        (edits.edit_bytes("stack00.mrcs", lambda b: b[:-9]), "", ["stack00.mrcs"]),
        (without("Angle"), "", ["truth.star", "rlnAngleRot"]),
        (without("DefocusU"), "--ctf", ["rlnDefocusU"]),
        (without("RandomSubset"), "--subset 1", ["rlnRandomSubset"]),
        (without("ParticleFigure"), "--fom_weighting", ["rlnParticleFigureOfMerit"]),
        (wrong_map, "--subtract class1.mrc", ["box 16", "box 24"]),
        (edits.nothing, "--class 3", ["--class 3"]),
        (edits.nothing, "--fsc classes.star", ["classes.star", "rlnGoldStandardFsc"]),
        (edits.nothing, "--fsc fsc.star --newbox 16", ["13 shells", "has 9"]),
        (edits.nothing, "--o stack00.mrcs", ["would replace the input"]),
        (edits.nothing, "--o truth.star/map.mrc", ["truth.star"]),
        (edits.nothing, "--sym C0", ["C0"]),
        (edits.nothing, "--ewald", ["--mask_diameter"]),
        (edits.nothing, f"{EWALD} --gpu", ["only on the CPU"]),
        (edits.nothing, "--NN", ["--NN"]),
    ],
    ids=lambda value: "" if not isinstance(value, str) else value.replace("gpu", "device"),
)
def test_bad_input_is_an_error(project, edit, words, expected):
    edit(project)
    shutil.rmtree(project / "firn", ignore_errors=True)
    stack = (project / "stack00.mrcs").read_bytes()
    maps.assert_refused(run(project, words), *expected)
    assert (project / "stack00.mrcs").read_bytes() == stack


def test_a_followers_bad_image_is_reported_once(project):
    edits.set_values("stack00.mrcs", (100, 3, 3), np.nan)(project)
    outcome = run(project, "", ranks=2)
    assert outcome.markers == ["FAILURE"]
    assert outcome.stderr.count("image 101 of") == 1


def test_skipping_equals_leaving_out(project):
    spoil_images(project)
    skipped = map_of(project, "--ctf --skip_bad_images")
    listed = star.read(project / "firn" / "map_skipped.star")["particles"]["ImageName"]
    assert listed == ["000008@stack00.mrcs", "000101@stack00.mrcs"]
    blocks = star.read(project / "truth.star")
    blocks["particles"] = {k: np.delete(rows, (7, 100)) for k, rows in blocks["particles"].items()}
    star.write(project / "truth.star", blocks)
    assert np.array_equal(skipped, map_of(project, "--ctf"))


def test_the_output_folder_is_made(project):
    run(project, "--o new/folder/map.mrc").succeeded()
    assert mrc.read(project / "new/folder/map.mrc").shape == (24, 24, 24)


def test_full_disk_and_abort_leave_no_map(project):
    words = ["--i", "truth.star", "--j", "1", "--o"]
    maps.check_full_disk(project, "firn_reconstruct", [*words, "full/map.mrc"])
    maps.check_abort(project, "firn_reconstruct", [*words, "aborted/map.mrc"])
