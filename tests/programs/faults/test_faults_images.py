"""Images and references that are readable, but not as a job takes them to be: unnormalised, of the
opposite contrast, on another grey scale, or one of a pair of half maps."""

import re
import shutil

import numpy as np
import pytest

from support import commands, jobs, mrc
from support.cases import HALVES, TINY
from support.commands import having
from support.edits import drop_column, edit_table, edit_text, edit_values
from support.options import OPTIONS

STACKS = ("stack00.mrcs", "stack01.mrcs")
COUNTS = ((7, 50), (0.01, -3))  # a scale and a level for each stack
READERS = [*having("judges"), "difference_map"]
NORMALISED = "normalised as they are read"
CORRELATED = "as with --firstiter_cc"


def normalise(images):
    y, x = np.indices(images.shape[1:]) - images.shape[1] // 2
    corners = images[:, np.hypot(x, y) > images.shape[1] / 2].astype(float)
    return (images - corners.mean(axis=1)[:, None, None]) / corners.std(axis=1)[:, None, None]


def change_scale(project, changes=COUNTS):
    for stack, (scale, level) in zip(STACKS, changes, strict=True):
        edit_values(stack, lambda images, a=scale, b=level: a * images + b)(project)


def maps_of(outcome):
    found = commands.results(outcome.succeeded().folder)
    return {key: values for key, values in found.items() if len(key) == 1}


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.fixture(scope="module")
def plain_project(tmp_path_factory):
    """Enough particles to tell a stack's contrast, each normalised, without norm corrections."""
    project = commands.write_project(tmp_path_factory.mktemp("plain"), count=48, contrast=1)
    for stack in STACKS:
        edit_values(stack, normalise)(project)
    edit_table("particles", lambda table: table.update(NormCorrection=np.ones(48)))(project)
    return project


@pytest.fixture
def project(plain_project, tmp_path):
    return shutil.copytree(plain_project, tmp_path / "project")


@pytest.mark.parametrize(
    "name, ranks", [*((name, 0) for name in READERS), ("class3d", 3), ("reconstruct", 2)]
)
def test_unnormalised_images_give_the_normalised_result(project, name, ranks):
    usual = commands.run(project, name).succeeded()
    assert "normalised" not in usual.stdout + usual.stderr
    expected = maps_of(usual) or commands.results(usual.folder)
    change_scale(project)
    shutil.rmtree(usual.folder)
    run = commands.run(project, name, ranks=ranks).succeeded()
    assert run.stdout.count(NORMALISED) == 1
    commands.assert_same(maps_of(run) or commands.results(run.folder), expected, 0.01)


def test_the_note_gives_the_background_and_other_stacks_stay(project):
    change_scale(project, [(7, 50), (1, 0)])
    run = commands.run(project, "reconstruct").succeeded()
    assert re.search(r"50% of the images .* mean 50 and standard deviation 7\.", run.stdout)


@pytest.mark.parametrize(
    "pixel, deviation, contrast",
    [(8.0, 0.1, 100), (1.5, 0.1, 100), (1.5, 1, 4)],
    ids=["noiseless", "filling the box", "strong on unit noise"],
)
def test_images_of_much_signal_keep_their_scale(tmp_path, pixel, deviation, contrast):
    TINY.with_specimen(box=32, pixel=pixel, deviation=deviation, contrast=contrast).write(tmp_path)
    found = []
    for flags in ([], ["--keep_grey_scale"]):
        words = ["--i", "truth.star", "--o", "job/map.mrc", "--ctf", "--j", 1, *flags]
        found.append(maps_of(jobs.run_companion(tmp_path, "job", "firn_reconstruct", words)))
    commands.assert_same(*found)


def test_premultiplied_and_subtracted_images_are_ordinary(tmp_path):
    project = commands.write_project(tmp_path, contrast=0.5, optics=("premultiplied",))
    for stack in STACKS:  # as if the noise had been multiplied too
        edit_values(stack, lambda images: 0.6 * images)(project)
    assert NORMALISED not in commands.run(project, "reconstruct").succeeded().stdout
    commands.run(project, "subtract", "--new_box 12").succeeded().folder.rename(project / "less")
    shutil.copytree(project / "less", project / "job")
    run = commands.run(project, "reconstruct", "--i less/particles_subtracted.star").succeeded()
    assert NORMALISED not in run.stdout


def test_unnormalised_segments_give_the_same_helix(tmp_path):
    case = OPTIONS["dihedral_screw"].with_specimen(deviation=1, contrast=0.8)
    words = [word for word in case.words if word != "--keep_grey_scale"]
    usual = jobs.run_firn(case.write(tmp_path), "usual", words).succeeded()
    assert NORMALISED not in usual.stdout
    for stack in tmp_path.glob("*.mrcs"):
        edit_values(stack.name, lambda images: 7 * images + 50)(tmp_path)
    counts = jobs.run_firn(tmp_path, "counts", words).succeeded()
    ours, theirs = (mrc.read(run.folder / "run_it001_class001.mrc") for run in (counts, usual))
    assert likeness(ours, theirs) > 0.95
    assert ours.std() == pytest.approx(theirs.std(), rel=0.15)


def test_a_map_on_the_images_own_scale_is_subtracted_there(project):
    usual = maps_of(commands.run(project, "project"))
    change_scale(project, [(7, 0), (7, 0)])
    edit_values("class1.mrc", lambda volume: 7 * volume)(project)
    found = maps_of(commands.run_afresh(project, "project"))
    commands.assert_same(found, {key: 7 * values for key, values in usual.items()}, 1e-5)


def continued(project, iteration):
    words = ["--continue", f"job/run_it{iteration:03}_optimiser.star", "--j", "1"]
    return jobs.run_firn(project, "later", words).succeeded()


def assert_continues_alike(project, whole, iteration):
    found = maps_of(continued(project, iteration))
    last = {key: values for key, values in maps_of(whole).items() if "it002" in key[0]}
    assert last
    commands.assert_same({key: found[key] for key in last}, last, 1e-3)


@pytest.mark.parametrize("flags", ["", "--keep_grey_scale --firstiter_cc"])
def test_a_continued_job_keeps_to_its_grey_scale(project, flags):
    change_scale(project, [(0.1, 0), (0.1, 0)])
    assert_continues_alike(project, commands.run(project, "class3d", flags), 1)


def test_a_checkpoint_of_relions_keeps_its_grey_scale(project):
    change_scale(project, [(0.1, 0), (0.1, 0)])
    whole = commands.run(project, "class3d", "--keep_grey_scale --firstiter_cc --K 1")
    path = project / "job/run_it001_optimiser.star"
    path.write_text(re.sub(r"# firn .*\n|--keep_grey_scale", "", path.read_text()))
    ours = mrc.read(continued(project, 1).folder / "run_it002_class001.mrc")
    theirs = mrc.read(whole.folder / "run_it002_class001.mrc")
    assert ours.std() == pytest.approx(theirs.std(), rel=0.1)


def test_a_missing_angle_is_an_error(project):
    drop_column("particles", "AngleTilt")(project)
    for name in ("reconstruct", "project", "subtract"):
        run = commands.run(project, name)
        assert run.markers == ["FAILURE"] and "lacks the column rlnAngleTilt" in run.stderr


def test_a_map_of_another_pixel_size_is_not_subtracted(project):
    edit_values("class1.mrc", np.positive, pixel=5)(project)
    run = commands.run(project, "project")
    assert run.markers == ["FAILURE"] and "--angpix" in run.stderr
    commands.run_afresh(project, "project", "--angpix 6").succeeded()


@pytest.mark.parametrize("inverted", [STACKS, STACKS[1:]], ids=["all", "some"])
@pytest.mark.parametrize("name", having("compares"))
def test_opposite_contrast_is_an_error(project, name, inverted):
    for stack in inverted:
        edit_values(stack, np.negative)(project)
    run = commands.run(project, name)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert "opposite" in run.stderr and "--allow_opposite_contrast" in run.stderr
    assert [stack in run.stderr for stack in STACKS] == [False, len(inverted) == 1]
    assert not commands.results(run.folder)
    if name != "ctf_refine":  # which can fit nothing to such images
        commands.run_afresh(project, name, "--allow_opposite_contrast").succeeded()


@pytest.mark.parametrize(
    "name, ranks",
    [
        ("gradient2d", 0),
        ("initial_model", 0),
        ("refine3d", 3),
        ("subtract", 2),
        ("reconstruct", 0),
        ("reconstruct", 2),
    ],
)
def test_mixed_contrast_is_found_without_a_reference_and_by_ranks(project, name, ranks):
    edit_values(STACKS[1], np.negative)(project)
    run = commands.run(project, name, ranks=ranks)
    assert run.markers == ["FAILURE"]
    assert run.stderr.count("some stacks is opposite") == 1 and STACKS[1] in run.stderr


def copy_stacks(project, copies):
    for copy in range(copies):
        for stack in STACKS:
            shutil.copy(project / stack, project / f"{copy}{stack}")

    def repeat(text):
        head, rows = re.split(r"(?=000001@stack00)", text, maxsplit=1)
        return head + "".join(rows.rstrip().replace("@", f"@{i}") + "\n" for i in range(copies))

    edit_text(repeat)(project)


def test_every_opposite_stack_of_many_is_counted(project):
    """More stacks than the first look takes."""
    edit_values(STACKS[1], np.negative)(project)
    copy_stacks(project, 300)
    run = commands.run(project, "class3d")
    assert "300" in run.stderr and "stack00" not in run.stderr, run.stderr


@pytest.mark.parametrize("name", ["class3d", "reconstruct", "difference_map"])
def test_one_opposite_stack_of_many_is_an_error(project, name):
    copy_stacks(project, 55)
    edit_values("37stack01.mrcs", np.negative)(project)
    run = commands.run(project, name)
    assert run.markers == ["FAILURE"] and re.findall(r"\d+stack01", run.stderr) == ["37stack01"]
    if name == "reconstruct":
        commands.run_afresh(project, name, "--allow_opposite_contrast").succeeded()


@pytest.mark.parametrize(
    "name, reference, scale, ranks",
    [
        ("class3d", "class1.mrc", 100, 0),
        ("class3d", "class1.mrc", 0.2, 3),
        ("refine3d", "class1.mrc", 0.001, 0),
        ("class2d", "views.mrcs", 30, 0),
    ],
)
def test_another_grey_scale_is_as_with_firstiter_cc(project, name, reference, scale, ranks):
    assert CORRELATED not in commands.run(project, name).succeeded().stdout
    edit_values(reference, lambda values: scale * values)(project)
    flagged = commands.run_afresh(project, name, "--firstiter_cc")
    assert CORRELATED not in flagged.stdout
    expected = maps_of(flagged)
    shutil.rmtree(flagged.folder)
    run = commands.run(project, name, ranks=ranks)
    assert run.stdout.count(CORRELATED) == 1
    commands.assert_same(maps_of(run), expected, 1e-3 if ranks else 0)
    if name == "class3d" and not ranks:
        assert_continues_alike(project, run, 0)


def test_a_reference_loses_a_large_level(project):
    expected = maps_of(commands.run(project, "class3d", "--K 1 --iter 1"))
    edit_values("class1.mrc", lambda values: values + 30 * values.std())(project)
    run = commands.run_afresh(project, "class3d", "--K 1 --iter 1")
    assert run.stdout.count("which is subtracted") == 1
    commands.assert_same(maps_of(run), expected, 0.02)


@pytest.mark.parametrize("named, ranks", [(1, 0), (2, 3)])
def test_each_half_starts_from_its_own_half_map(project, named, ranks):
    volume = mrc.read(project / "class1.mrc")
    halves = volume, volume.transpose(1, 0, 2)
    (project / "half1").mkdir()
    for number, half in enumerate(halves, 1):
        mrc.write(project / f"half1/run_half{number}_unfil.mrc", half, commands.SPECIMEN.pixel)

    def starts(flags, *names):
        shutil.rmtree(project / "job", ignore_errors=True)
        flags += f" --ref half1/run_half{named}_unfil.mrc --ini_high -1 --K 1"
        run = commands.run(project, "class3d", flags, ranks=ranks).succeeded()
        return [mrc.read(run.folder / f"run_it000_{name}class001.mrc") for name in names]

    split = f"{HALVES} --auto_iter_max 1", "half1_", "half2_"
    own = halves[named - 1]
    np.testing.assert_allclose(starts(*split), halves, atol=1e-6)
    np.testing.assert_allclose(starts("--iter 0", ""), [own], atol=1e-6)
    (project / f"half1/run_half{3 - named}_unfil.mrc").unlink()
    np.testing.assert_allclose(starts(*split), [own, own], atol=1e-6)
