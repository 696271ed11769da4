"""What follows a multi-body refinement: firn_flex_analyse and firn_particle_subtract."""

import shutil
from functools import cache

import numpy as np
import pytest

from reference.geometry import euler_matrix
from support import bodies, jobs, maps, mrc, star, truth
from support.comparison import relative_error
from support.page import Page

INPUT = "--PCA_orient --model job/run_model.star --data job/run_data.star --bodies bodies.star"
SCORES = "analyse_projections_along_eigenvectors_all_particles.txt"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = bodies.write_project(tmp_path_factory.mktemp("flex"), 90)
    bodies.refine(folder, "job").succeeded()
    return folder


def analyse(project, name, flags="", program="firn", ranks=0):
    shutil.rmtree(project / name, ignore_errors=True)
    words = f"{INPUT} --o {name}/analyse {flags}".split()
    return jobs.run_companion(project, name, f"{program}_flex_analyse", words, ranks)


def numbers(path, first_column=0, first_row=1):
    lines = path.read_text().splitlines()[first_row:]
    return np.array([line.split()[first_column:] for line in lines], dtype=float)


def scores(run):
    lines = (run.folder / SCORES).read_text().splitlines()
    return {line.split()[0]: np.array(line.split()[1:], dtype=float) for line in lines}


@pytest.fixture(scope="module")
def ours(project):
    return analyse(
        project, "ours", "--do_maps --k 2 --maps_per_movie 5 --write_pca_projections"
    ).succeeded()


def test_the_first_component_is_the_motion(project, ours):
    rows = star.read(project / "job/run_data.star")["particles"]
    first = [scores(ours)[name][0] for name in rows["ImageName"]]
    assert abs(np.corrcoef(first, rows.reals("_firnMotionAngle"))[0, 1]) > 0.9


def test_relion_reads_the_job_and_agrees(project, ours):
    flags = "--do_maps --k 2 --maps_per_movie 5 --write_pca_projections"
    theirs = analyse(project, "theirs", flags, "relion").succeeded()
    weights, vectors = (
        [numbers(run.folder / f"analyse_{name}.dat") for run in (ours, theirs)]
        for name in ("pca_weights", "eigenvectors")
    )
    assert relative_error(*weights) < 1e-4
    signs = np.sign((vectors[0] * vectors[1]).sum(1))
    assert abs(vectors[0] - signs[:, None] * vectors[1]).max() < 1e-3
    mine, others = scores(ours), scores(theirs)
    assert (
        relative_error([mine[name] for name in mine], [signs * others[name] for name in mine])
        < 1e-4
    )
    names = [{path.name for path in run.folder.glob("analyse_*")} for run in (ours, theirs)]
    assert names[0] >= {name for name in names[1] if not name.endswith(".lst")}


def test_a_movie_turns_each_body_about_its_own_centre(project, tmp_path):
    """Here the second body tilts by 90 degrees in half of the particles, and nothing else moves."""
    copy = shutil.copytree(project, tmp_path / "project")
    blocks = star.read(copy / "job/run_data.star")
    blocks["particles"] = {
        label: rows for label, rows in blocks["particles"].items() if label[0] != "_"
    }
    for body in (1, 2):
        blocks[f"images_body_{body}"] |= {
            label: [0] * 90 for label in ("AngleRot", "AnglePsi", "OriginXAngst", "OriginYAngst")
        }
        blocks[f"images_body_{body}"]["AngleTilt"] = [90, 90 - 90 * (body == 2)] * 45
    star.write(copy / "job/run_data.star", blocks)
    mask = mrc.read(copy / bodies.MASKS[1])
    spot = bodies.centre(copy, 1) + np.array([1, 0, 1])
    mrc.write(copy / "job/run_body002.mrc", maps.blobs(24, spot[None], 0.7), bodies.PIXEL)
    mrc.write(
        copy / "job/run_body001.mrc", 1e-3 * mrc.read(copy / "job/run_body001.mrc"), bodies.PIXEL
    )
    run = analyse(copy, "movie", "--do_maps --k 1 --maps_per_movie 2").succeeded()
    frames = [mrc.read(run.folder / f"analyse_component001_bin00{n}.mrc") for n in (1, 2)]
    peaks = [np.array(np.unravel_index(frame.argmax(), mask.shape))[::-1] - 12 for frame in frames]
    turn = bodies.turns(copy, star.read(copy / "job/run_data.star"), 1)[1]
    turned = bodies.centre(copy, 1) + turn @ (spot - bodies.centre(copy, 1))
    assert np.array_equal(peaks[1], spot) and abs(peaks[0] - turned).max() < 0.6


def test_enough_movies_explain_the_share(project):
    run = analyse(project, "share", "--do_maps --v 0.95 --maps_per_movie 1", ranks=2).succeeded()
    shares = [
        float(line.split()[4][:-1]) for line in run.stdout.splitlines() if "+ Component" in line
    ]
    count = len(list(run.folder.glob("*_bin001.mrc")))
    assert sum(shares[: count - 1]) < 95 <= sum(shares[:count])


def test_the_page_has_movies_and_charts(ours):
    page = Page(ours.folder / "analyse_report.html")
    assert {"Component 1", "Component 2", "What each component explains"} <= set(page.under("h2"))
    assert (page.figures["Bodies"], page.figures["Particles"]) == ("2", "90")


@pytest.mark.parametrize(
    ("limits", "name", "low", "high"),
    [
        ("--select_eigenvalue_min -0.6", "min-1", -0.6, np.inf),
        ("--select_eigenvalue_min -3 --select_eigenvalue_max 2.5", "min-3_max3", -3, 2.5),
    ],
)
def test_a_selection_has_the_consensus_rows_within_the_limits(
    project, ours, limits, name, low, high
):
    run = analyse(project, "some", f"--select_eigenvalue 2 {limits}").succeeded()
    blocks = star.read(run.folder / f"analyse_eval002_select_{name}.star")
    wanted = [image for image, values in scores(ours).items() if low < values[1] < high]
    assert list(blocks) == ["optics", "particles"]
    assert blocks["particles"]["ImageName"] == wanted and 0 < len(wanted) < 90


def test_a_body_s_mask_is_not_replaced(project):
    path = project / "masks/analyse_body001_mask.mrc"
    path.parent.mkdir()
    path.write_bytes(before := (project / bodies.MASKS[1]).read_bytes())
    bodies.write_bodies(project, "own.star", BodyMaskName=[bodies.MASKS[0], path])
    outcome = analyse(project, "over", "--bodies own.star --o masks/analyse")
    assert "would replace the input" in outcome.stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model consensus/run_model.star", "not the _model.star file of a multi-body"),
        ("--data consensus/run_data.star", "no block data_images_body_1"),
        ("--data job/run_it000_data.star", "the same poses in all particles"),
        ("--data shuffled.star", "no longer in the order"),
        ("--bodies three.star", "lists 3 bodies, but 'job/run_model.star' has 2"),
        ("--do_maps --k 13", "only 12 components"),
        ("--select_eigenvalue 13", "only 12 components"),
        ("--do_maps --maps_per_movie 91", "only 90 particles"),
        ("--select_eigenvalue 1 --select_eigenvalue_min 2 --select_eigenvalue_max 1", "below"),
        ("--select_eigenvalue 1 --select_eigenvalue_min 5000", "scores along component 1 run from"),
        ("--select_eigenvalue_max 1", "add --select_eigenvalue"),
    ],
)
def test_bad_input_is_refused(project, flags, words):
    lines = (project / "job/run_data.star").read_text().splitlines()
    first = next(i for i, line in enumerate(lines) if "@" in line)
    lines[first : first + 2] = lines[first + 1], lines[first]
    (project / "shuffled.star").write_text("\n".join(lines))
    bodies.write_bodies(
        project, "three.star", **{label: [*rows, rows[1]] for label, rows in bodies.COLUMNS.items()}
    )
    maps.assert_refused(analyse(project, "bad", flags), words)


# ---- Subtraction ----


def subtract(project, name, flags="", program="firn"):
    last = max((project / "job").glob("run_it*_optimiser.star")).relative_to(project)
    words = f"--i {last} --mask upper.mrc --o {name}/ {flags}".split()
    run = jobs.run_companion(
        project, name, f"{program}_particle_subtract", words, 2 * (program == "relion")
    )
    assert run.status == 0, run.stderr
    blocks = star.read(run.folder / "particles_subtracted.star")
    assert list(blocks) == ["optics", "particles"]
    rows = blocks["particles"]
    names, read = (name.split("@") for name in rows["ImageName"]), cache(mrc.read)
    images = np.array([read(project / stack)[int(number) - 1] for number, stack in names])
    order = np.argsort(rows["ImageOriginalName"])
    return euler_matrix(*truth.angles(rows).T)[order], truth.origins(rows)[order], images[order]


@pytest.mark.parametrize("flags", ["", "--recenter_on_mask"])
def test_subtracted_particles_have_relions_poses(project, flags):
    name = "centred" if flags else "plain"
    ours, theirs = (
        subtract(project, program + name, flags, program) for program in ("firn", "relion")
    )
    assert abs(ours[0] - theirs[0]).max() < 1e-4
    assert abs(ours[1] - theirs[1]).max() < 1e-3
    # RELION misplaces the projections by up to half a pixel.
    assert np.corrcoef(ours[2].ravel(), theirs[2].ravel())[0, 1] > 0.95


def test_only_the_kept_body_is_left(project):
    subtract(project, "left")
    words = ["--i", "left/particles_subtracted.star", "--o", "left/map.mrc", "--ctf"]
    jobs.run_companion(project, "left", "firn_reconstruct", words).succeeded()
    volume, whole = (mrc.read(project / name) for name in ("left/map.mrc", "job/run_body002.mrc"))
    resting, turning = (mrc.read(project / name) for name in bodies.MASKS)
    assert maps.fsc(volume * turning, whole * turning)[1:8].min() > 0.95
    other = resting * (turning == 0) * mrc.read(project / "job/run_body001.mrc")
    assert abs((volume * other).sum()) < 0.25 * (other**2).sum()  # its map is damped


def test_a_selection_can_be_subtracted(project):
    run = analyse(project, "chosen", "--select_eigenvalue 1 --select_eigenvalue_min 0").succeeded()
    path = "chosen/analyse_eval001_select_min0.star"
    names = sorted(star.read(run.project / path)["particles"]["ImageName"])
    everyone = sorted(star.read(project / "job/run_data.star")["particles"]["ImageName"])
    places = [everyone.index(name) for name in names]
    for some, whole in zip(
        subtract(project, "few", f"--data {path}"), subtract(project, "all"), strict=True
    ):
        assert np.allclose(some, whole[places], atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--mask is required"),
        ("--mask upper.mrc --data truth.star", "not in 'job/run_data.star'"),
    ],
)
def test_a_subtraction_without_poses_is_refused(project, flags, words):
    flags = f"--i job/run_optimiser.star --o refused/ {flags}"
    maps.assert_refused(
        jobs.run_companion(project, "refused", "firn_particle_subtract", flags.split()), words
    )
