"""A job under a root that another has used, and one whose inputs have changed since it began."""

import re
import shutil

import pytest

from support import commands, jobs, mrc
from support.cases import HALVES, TINY

MASKED = [*TINY.words, "--solvent_mask", "lobe.mrc"]
REFINEMENT = TINY.with_flags(HALVES).words


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("run_*")}


def iterations(folder):
    return sorted({int(path.name[6:9]) for path in folder.glob("run_it*")})


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    project = TINY.write(tmp_path_factory.mktemp("master"))
    jobs.run_firn(project, "job", [*MASKED, "--iter", "3"]).succeeded()
    jobs.run_firn(project, "halves", REFINEMENT).succeeded()
    last = ["--continue", "halves/run_it001_optimiser.star", "--force_converge"]
    jobs.run_firn(project, "halves", last).succeeded()
    return project


@pytest.fixture
def project(master, tmp_path):
    """Copies have new time stamps, which must not count as a change."""
    return shutil.copytree(master, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)


# ---- Refinements under a used root ----


@pytest.mark.parametrize("ranks", [0, 3])
def test_a_fresh_job_moves_the_earlier_files_aside(project, ranks):
    folder = project / "job"
    for name in ("it009_half1_body001.mrc", "optimisation_set.star", "it004_data.star.gz"):
        (folder / f"run_{name}").write_text("RELION's")
    before = contents(folder)
    others = ["run_it003_data_selected.star", "run_ct3_it004_data.star", "run_submit.script"]
    for name in others:
        (folder / name).write_text("the user's")
    run = jobs.run_firn(project, "job", TINY.words, ranks).succeeded()
    assert contents(folder / "earlier_1") == before
    assert run.stdout.count("job/earlier_1/") == 1
    assert all((folder / name).exists() for name in others)
    (folder / others[0]).unlink()
    assert iterations(folder) == [0, 1]
    jobs.run_firn(project, "job", TINY.words).succeeded()
    assert iterations(folder / "earlier_2") == [0, 1]


@pytest.mark.parametrize(
    ("flags", "status"), [("--ref absent.mrc", 1), ("--particle_diameter 7", 1), ("--dry_run", 0)]
)
def test_nothing_is_moved_for_a_job_that_does_not_start(project, flags, status):
    before = contents(project / "job")
    assert jobs.run_firn(project, "job", [*TINY.words, *flags.split()]).status == status
    assert contents(project / "job") == before


def test_a_diameter_in_another_unit_is_refused_unless_allowed(project):
    words = [*TINY.words, "--particle_diameter", "7"]
    assert "--allow_small_diameter" in jobs.run_firn(project, "new", words).stderr
    jobs.run_firn(project, "new", [*words, "--allow_small_diameter"]).succeeded()


def test_a_checkpoint_that_was_moved_aside_continues(project):
    """Without its format line it is RELION's, whose members go by their recorded paths."""
    jobs.run_firn(project, "job", [*TINY.words, "--K", "2"]).succeeded()
    path = project / "job/earlier_1/run_it001_optimiser.star"
    path.write_text(path.read_text().replace("# firn format 1", ""))
    run = jobs.run_firn(project, "new", ["--continue", str(path), "--iter", "2"]).succeeded()
    assert "classes= 1 " in run.stdout


@pytest.mark.parametrize(("source", "moved"), [("job", [2, 3]), ("copy", [0, 1, 2, 3])])
def test_a_continued_job_keeps_only_its_own_past(project, source, moved):
    shutil.copytree(project / "job", project / "copy")
    words = ["--continue", f"{source}/run_it001_optimiser.star", "--iter", "2"]
    jobs.run_firn(project, "job", words).succeeded()
    assert iterations(project / "job/earlier_1") == moved
    assert iterations(project / "job")[-2:] == [1, 2]


@pytest.mark.parametrize(
    "words", [REFINEMENT, ["--continue", "halves/run_it000_optimiser.star"]], ids=["fresh", "again"]
)
def test_an_unconverged_refinement_says_so_and_has_no_final_files(project, words):
    folder = project / "halves"
    assert "Not converged" not in (folder / "report.html").read_text()
    assert "converge" not in (folder / "run.out").read_text().splitlines()[-1]
    for extra in ([], ["--resume"]):
        run = jobs.run_firn(project, "halves", [*words, *extra]).succeeded()
        assert "did not converge" in run.stdout.splitlines()[-1]
    assert [name for name in contents(folder) if "_it" not in name] == []
    assert (folder / "earlier_1/run_class001.mrc").exists()
    assert "<title>Not converged" in (folder / "report.html").read_text()


# ---- Changed inputs ----


def change(path):
    """By as little as can be, and not in length."""
    content = bytearray(path.read_bytes())
    place = len(content) // 8 * 4
    if path.suffix == ".star":
        place = re.search(rb"\.\d", content[place:]).end() - 1 + place
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("name", ["particles.star", "stack01.mrcs", "class1.mrc", "lobe.mrc"])
def test_resume_names_an_input_that_has_changed(project, name, finished):
    words = [*MASKED, "--iter", "3", "--resume"]
    last = project / "job/run_it003_optimiser.star"
    last.unlink()
    if finished:  # by a resumed run, which must pass the first run's record on
        assert "after iteration 2" in jobs.run_firn(project, "job", words).succeeded().stdout
    before = contents(project / "job")
    change(project / name)
    run = jobs.run_firn(project, "job", words)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.findall(r"(?m)^ +'(.*)'$", run.stderr) == [name]
    assert contents(project / "job") == before
    jobs.run_firn(project, "job", [*words, "--allow_changed_inputs"]).succeeded()
    assert last.exists()


def test_resume_sees_a_change_of_a_listed_reference(project):
    (project / "maps.star").write_text("data_\nloop_\n_rlnReferenceImage\nclass1.mrc\n")
    words = [*TINY.words, "--ref", "maps.star", "--resume"]
    jobs.run_firn(project, "new", words).succeeded()
    change(project / "class1.mrc")
    assert "'class1.mrc'" in jobs.run_firn(project, "new", words).stderr


def test_resume_sees_a_change_of_the_half_map_that_the_line_does_not_name(project):
    for half in (1, 2):
        shutil.copy(project / "class1.mrc", project / f"half{half}.mrc")
    words = [*REFINEMENT, "--ref", "half1.mrc", "--resume"]
    jobs.run_firn(project, "new", words).succeeded()
    change(project / "half2.mrc")
    assert "'half2.mrc'" in jobs.run_firn(project, "new", words).stderr


def test_continuing_takes_an_edited_mask_but_not_other_images(project):
    words = ["--continue", "job/run_it003_optimiser.star", "--iter", "4"]
    change(project / "lobe.mrc")
    jobs.run_firn(project, "new", words).succeeded()
    mrc.write(project / "stack00.mrcs", mrc.read(project / "stack00.mrcs")[::-1], 6.0)
    run = jobs.run_firn(project, "new", words)
    assert run.status == 1 and "'stack00.mrcs'" in run.stderr


# ---- Companions ----


@pytest.fixture(scope="module")
def companions(tmp_path_factory):
    return commands.write_project(tmp_path_factory.mktemp("companions"))


@pytest.mark.parametrize(
    ("name", "leftover"),
    [
        ("postprocess", "postprocess_half1_masked.mrc"),
        ("locres", "local_histogram.eps"),
        ("reconstruct", "map_skipped.star"),
        ("project", "views_skipped.star"),
        ("subtract", "particles_skipped.star"),
        ("ctf_refine", "particles_ctf_refine_skipped.star"),
    ],
)
def test_a_companion_moves_aside_what_could_pass_for_its_result(companions, name, leftover):
    folder = companions / "job"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / leftover).write_text("earlier")
    assert commands.run(companions, name, "--i absent").status == 1
    assert (folder / leftover).exists()
    commands.run(companions, name).succeeded()
    assert not (folder / leftover).exists()
    assert (folder / "earlier_1" / leftover).read_text() == "earlier"


def test_a_split_leaves_no_part_of_an_earlier_one(project):
    for count in (3, 2):
        words = ["--i", "particles.star", "--o", "parts/a.star", "--split", "--nr_split", count]
        jobs.run_companion(project, "parts", "firn_star_handler", words).succeeded()
    found = [len(list(project.glob(f"parts/{place}a_split*"))) for place in ("", "earlier_1/")]
    assert found == [2, 3]


def test_half_maps_under_the_root_of_their_postprocessing_stay(companions):
    for source, half in (("class1.mrc", 1), ("half2.mrc", 2)):
        shutil.copy(companions / source, companions / f"own_half{half}.mrc")
    words = ["--i", "own_half1.mrc", "--o", "own", "--j", 1]
    jobs.run_companion(companions, "own", "firn_postprocess", words).succeeded()
    assert (companions / "own_half2.mrc").exists()
