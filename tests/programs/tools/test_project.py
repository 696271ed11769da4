"""firn_project against RELION and against closed forms, and on bad input."""

import shutil

import numpy as np
import pytest

from support import jobs, maps, mrc, star
from support.comparison import relative_error
from support.specimen import Specimen

BOX = 24


@pytest.fixture(scope="module")
def specimen(tmp_path_factory):
    """The rows are not in the order of their micrographs, and the images have little noise."""
    folder = tmp_path_factory.mktemp("specimen")
    Specimen(count=24, box=BOX, optics=("plain", "aberrated"), contrast=1000).write(folder)
    blocks = star.read(folder / "truth.star")
    blocks["particles"] = {label: rows[::-1] for label, rows in blocks["particles"].items()}
    star.write(folder / "views.star", blocks)
    return folder


@pytest.fixture
def project(specimen, tmp_path):
    return shutil.copytree(specimen, tmp_path / "project")


def run(project, words, program="firn", output="p"):
    common = ["--i", "class1.mrc", "--o", f"{program}/{output}"]
    common += ["--j", "1"] if program == "firn" else []
    return jobs.run_companion(project, program, f"{program}_project", common + words.split())


def images_of(project, words, program="firn"):
    many = "--ang " in words or "--nr_uniform" in words
    outcome = run(project, words, program, "p" if many else "p.mrc")
    assert outcome.status == 0, outcome.stderr
    return mrc.read(outcome.folder / ("p.mrcs" if many else "p.mrc"))


def off_the_rim(images, radius):
    """Rounding noise decides whether RELION projects a pixel at exactly the last radius."""
    k = np.fft.fftfreq(BOX, 1 / BOX)
    return np.fft.ifft2(np.fft.fft2(images) * (k[:, None] ** 2 + k**2 != radius**2)).real


@pytest.mark.parametrize(
    ("words", "radius"),
    [
        ("--rot 10 --tilt 33 --psi 70 --xoff 2 --yoff -1.3", 12),
        ("--ang views.star --mask lobe.mrc --pad 1 --angpix 5", 12),
        ("--ang views.star --ctf", 12),
        ("--ang views.star --ctf --ctf_phase_flip --ctf_intact_first_peak", 12),
        ("--ang views.star --ctf2 --maxres 13", 8),
        ("--ang views.star --ctf --subtract_exp", 12),
    ],
)
def test_projections_equal_relions(project, words, radius):
    ours, theirs = (off_the_rim(images_of(project, words, p), radius) for p in ("firn", "relion"))
    assert relative_error(ours, theirs) < 1e-4


def test_table_keeps_its_rows_and_names_the_projections(project):
    images_of(project, "--ang views.star")
    given, written = (star.read(project / n)["particles"] for n in ("views.star", "firn/p.star"))
    assert written["ImageName"] == [f"{i:06}@firn/p.mrcs" for i in range(1, 25)]
    assert list(written) == list(given)
    assert np.array_equal(written.reals("AngleRot"), given.reals("AngleRot"))


def test_all_optics_give_the_specimens_images(project):
    """Trilinear interpolation leaves a few percent."""
    aberrated = mrc.read(project / "stack01.mrcs") / (
        1 + 0.15 * np.cos(2)
    )  # its micrograph's scale
    errors = [
        relative_error(images_of(project, f"--ang truth.star --ctf {flag}")[12:], aberrated)
        for flag in ("--all_optics", "")
    ]
    assert errors[0] < 0.03 < 0.05 < errors[1]


def test_a_bare_table_of_angles_serves(project):
    angles = {"AngleRot": [10.0], "AngleTilt": [33.0], "AnglePsi": [70.0], "OriginX": [2.0]}
    star.write(project / "bare.star", {"": angles})
    single = images_of(project, "--rot 10 --tilt 33 --psi 70 --xoff 2")
    assert relative_error(images_of(project, "--ang bare.star"), single) < 1e-6


def test_odd_box_keeps_its_centre(project):
    z, y, x = np.indices((25, 25, 25)) - 12
    mrc.write(project / "class1.mrc", np.exp(-((x - 3) ** 2 + y**2 + z**2) / 6), 4)
    image = images_of(project, "--psi 90")[0]
    assert np.unravel_index(image.argmax(), image.shape) == (9, 12)


def test_random_views_are_uniform_and_listed(project):
    drawn = images_of(project, "--nr_uniform 400 --sigma_offset 6")
    rows = star.read(project / "firn/p.star")["particles"]
    assert np.mean(np.cos(np.radians(rows.reals("AngleTilt"))) ** 2) == pytest.approx(
        1 / 3, abs=0.05
    )
    assert rows.reals("OriginYAngst").std() == pytest.approx(6, rel=0.15)
    run(project, "--ang firn/p.star --float16", output="again").succeeded()
    assert relative_error(mrc.read(project / "firn/again.mrcs"), drawn) < 1e-3
    assert (project / "firn/again.mrcs").stat().st_size == 1024 + 2 * drawn.size


def test_noise_has_the_power_that_is_asked_for(project):
    clean = images_of(project, "--ang truth.star")
    noisy = images_of(project, "--ang truth.star --add_noise --white_noise 3")
    assert (noisy - clean).std() == pytest.approx(3, rel=0.03)

    def spectrum(deviation):
        return {"Sigma2Noise": [f"{deviation**2 / (2 * BOX**2):e}"] * (BOX // 2 + 1)}

    groups = {"GroupName": ["micrograph01.mrc", "micrograph00.mrc"]}
    old = {"model_groups": groups, "model_group_1": spectrum(5), "model_group_2": spectrum(2)}
    new = {f"model_optics_group_{g}": spectrum(d) for g, d in ((1, 2), (2, 5))}
    for blocks in (old, new | {"model_general": {"NrOpticsGroups": [2]}}):
        star.write(project / "model.star", blocks)
        noise = images_of(project, "--ang truth.star --add_noise --model_noise model.star") - clean
        assert (noise[:12].std(), noise[12:].std()) == pytest.approx((2, 5), rel=0.04)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--ang classes.star", "rlnAngleRot"),
        ("--ang views.star --o views", "would replace the input 'views.star'"),
        ("--ang views.star --o stack00", "would replace the input"),
        ("--o class1.mrc", "would replace the input"),
        ("--i stack00.mrcs", "stack00.mrcs"),
        ("--ctf", "--ang"),
        ("--ang views.star --rot 5", "only one of"),
        ("--ang views.star --add_noise", "--white_noise"),
        ("--ang views.star --add_noise --model_noise classes.star", "model_groups"),
    ],
)
def test_bad_input_is_an_error(project, words, expected):
    inputs = {path: path.read_bytes() for path in project.iterdir()}
    outcome = run(project, words)
    maps.assert_refused(outcome, expected)
    assert not list(outcome.folder.glob("*p.*"))
    assert all(path.read_bytes() == content for path, content in inputs.items())


def test_full_disk_and_abort_leave_nothing(project):
    words = ["--i", "class1.mrc", "--ang", "views.star", "--j", "1", "--o"]
    maps.check_full_disk(project, "firn_project", [*words, "full/p"])
    maps.check_abort(project, "firn_project", [*words, "aborted/p"])
    assert not list((project / "aborted").glob("*p.*"))
