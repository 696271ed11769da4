"""The page that a job keeps, and firn_report."""

import gzip
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import jobs, machines, maps, mrc, star
from support.cases import TINY
from support.page import Page

CLASSES = [*TINY.words, "--K", "2", "--iter", "3"]
HALVES = [*TINY.words, "--auto_refine", "--split_random_halves"]
PICTURES = ["Surface", "Central slices", "Projections", "Views"]
MARKUP = "<script>a&amp;\"b'<img src=x onerror=c>"


def report(*words: object, status: int = 0) -> str:
    command = [jobs.firn_program("firn_report"), *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=jobs.TIMEOUT_SECONDS)
    assert result.returncode == status, result.stderr
    return result.stderr


def own_page(run: jobs.Outcome) -> Page:
    return Page(run.folder / "report.html")


@pytest.fixture
def remade(tmp_path):
    """Gives the page that firn_report makes, without a warning."""

    def make(path: Path) -> Page:
        assert report(path, "--o", tmp_path / "pages" / "a.html") == ""
        return Page(tmp_path / "pages" / "a.html")

    return make


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return TINY.write(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def classes(project):
    return jobs.run_firn(project, "classes", CLASSES).succeeded()


@pytest.fixture(scope="module")
def refined(project):
    first = jobs.run_firn(project, "refined", [*HALVES, "--auto_iter_max", "1"]).succeeded()
    assert "did not converge" in own_page(first).text
    words = ["--continue", f"{first.stem(1)}_optimiser.star", "--force_converge"]
    return jobs.run_firn(project, "refined", words).succeeded()


def check_classes(page: Page, run: jobs.Outcome, iteration: int) -> None:
    model = star.read(run.project / f"{run.stem(iteration)}_model.star")
    shares = model["model_classes"]["ClassDistribution"]
    assert (page.under("h1"), page.state) == (["3D classification"], "Finished")
    assert page.figures["Iteration"] == f"{iteration} of {iteration}"
    assert page.figures["Particles"] == str(TINY.specimen.count)
    resolution = model["model_general"].real("CurrentResolution")
    assert page.figures["Resolution"] == f"{resolution:.1f} Å"
    assert sorted(page.iterations) == list(range(iteration + 1))
    for number, share in enumerate(shares, 1):
        assert f"Class {number}{100 * float(share):.1f}%" in page.text
    numbers = star.read(run.project / f"{run.stem(iteration)}_data.star")["particles"]
    counts = [numbers["ClassNumber"].count(str(c + 1)) for c in range(len(shares))]
    assert re.findall(r"Å(\d+) particles?, accuracy", page.text) == list(map(str, counts))
    likelihood = model["model_general"].real("LogLikelihood")
    assert page.iterations[iteration][-1] == pytest.approx(likelihood, rel=1e-6)
    differences = [name for name in page.picture_names if name.startswith("Difference from")]
    assert len(differences) == len(shares) - 1
    assert [name for name in page.picture_names if name in PICTURES] == PICTURES * len(shares)
    assert {"Resolution", "Class shares", "Command"} <= set(page.under("h2"))


def check_same_but_for_rounding(text: str, other: str) -> None:
    """The files round a figure once more, so its last digit may differ by one."""
    decimal = re.compile(r"\d+\.\d+")
    assert decimal.split(text) == decimal.split(other)
    for pair in zip(decimal.findall(text), decimal.findall(other), strict=True):
        first, second = (int(number.replace(".", "")) for number in pair)
        assert abs(first - second) <= 1, (text, other)


def check_same(own: Page, other: Page) -> None:
    assert own.iterations.keys() == other.iterations.keys()
    for number, cells in own.iterations.items():
        assert cells == pytest.approx(other.iterations[number], rel=0.01, abs=0.011, nan_ok=True)
    assert own.figures.keys() == other.figures.keys()
    for name in own.figures.keys() - {"Time"}:
        check_same_but_for_rounding(own.figures[name], other.figures[name])
    assert own.under("h2") == other.under("h2")
    counts = [re.findall(r'data-particles="\d+"', page.source) for page in (own, other)]
    assert counts[0] == counts[1]
    assert own.picture_names == other.picture_names
    # The files round angles, which can move a view into the next cell.
    maps = [[one for one in page.pictures if one[0] != "Views"] for page in (own, other)]
    assert maps[0] == maps[1]


def test_a_classification_and_its_files_give_the_same_page(classes, remade):
    page = own_page(classes)
    check_classes(page, classes, 3)
    assert "Coarse search" in page.text
    assert "firn_refine --o classes/run" in page.text
    assert "refresh" not in page.source
    check_same(page, remade(classes.folder))


def test_the_leader_of_ranks_keeps_the_page(project):
    run = jobs.run_firn(project, "ranks", CLASSES, ranks=3).succeeded()
    check_classes(own_page(run), run, 3)


def test_a_gpu_job_keeps_the_page(project, device):
    run = jobs.run_firn(project, "device", [*CLASSES, *device]).succeeded()
    check_classes(own_page(run), run, 3)


def test_a_refinement_shows_its_final_resolution(refined, remade):
    page = own_page(refined)
    final = float(refined.stdout.split("masking) is:")[1].split()[0])
    assert page.under("h1") == ["3D auto-refinement"]
    assert page.figures["Resolution"] == f"{final:.1f} Å"
    assert "FSC 0.143, unmasked" in page.text
    assert "FSC between the half maps" in page.under("h2")
    assert (sorted(page.iterations), page.picture_names) == ([0, 1, 2], PICTURES)
    check_same(page, remade(refined.folder))


def test_an_automatic_mask_is_not_passed_off_as_none(project, remade):
    first = jobs.run_firn(project, "masked", [*HALVES, "--auto_mask", "--auto_iter_max", "1"])
    words = ["--continue", f"{first.succeeded().stem(1)}_optimiser.star", "--force_converge"]
    run = jobs.run_firn(project, "masked", words).succeeded()
    for page in own_page(run), remade(run.folder):
        assert "FSC 0.143, masked" in page.text


def without_reference(*more: str) -> list[str]:
    start = TINY.words.index("--ref")
    return [*TINY.words[:start], *TINY.words[start + 2 :], *more]


def test_the_gallery_of_2d_classes_starts_with_the_largest(project, remade):
    run = jobs.run_firn(project, "planar", without_reference("--K", "4", "--iter", "2")).succeeded()
    page = own_page(run)
    shares = star.read(run.folder / "run_it002_model.star")["model_classes"].reals(
        "ClassDistribution"
    )
    assert page.under("h1") == ["2D classification"]
    assert page.picture_names == [f"Class {c + 1}" for c in np.argsort(-shares) if shares[c] > 0]
    check_same(page, remade(run.folder))


def test_particles_that_a_gradient_job_has_not_seen_count_as_in_its_file(project, remade):
    words = without_reference("--grad", "--K", "2", "--iter", "2")
    words += ["--grad_ini_subset", "4", "--grad_fin_subset", "4"]
    run = jobs.run_firn(project, "subsets", words).succeeded()
    assert "firn_select --i subsets/run_it002_data.star" in own_page(run).text
    check_same(own_page(run), remade(run.folder))


def test_an_initial_model_shows_the_iterations_that_were_written(project, remade):
    words = without_reference("--grad", "--denovo_3dref", "--iter", "5", "--grad_write_iter", "3")
    words += ["--grad_ini_subset", "6", "--grad_fin_subset", "10"]
    run = jobs.run_firn(project, "gradient", words).succeeded()
    page = own_page(run)
    assert page.under("h1") == ["Initial model"]
    assert (sorted(page.iterations), page.picture_names) == ([0, 3, 5], PICTURES)
    check_same(page, remade(run.folder))


def test_a_job_continued_elsewhere_shows_its_earlier_iterations(project, classes, remade):
    words = ["--continue", f"{classes.stem(2)}_optimiser.star", "--iter", "4"]
    run = jobs.run_firn(project, "further", words).succeeded()
    page = own_page(run)
    check_classes(page, run, 4)
    assert page.iterations[1] == pytest.approx(own_page(classes).iterations[1], rel=0.01)
    assert page.text.count("firn_refine --o") == 2
    check_same(page, remade(run.folder))


def test_a_running_job_says_so_until_it_is_aborted(project, remade):
    job = jobs.start_firn(project, "endless", [*TINY.words, "--iter", "100000"])
    try:
        machines.wait_for_first_iteration(job)
        running = Page(job.folder / "report.html")
    finally:
        (job.folder / "RELION_JOB_ABORT_NOW").touch()
    page = own_page(job.wait())
    assert (running.state, page.state) == ("Running", "Aborted")
    assert 'http-equiv="refresh"' in running.source
    assert max(page.iterations) == machines.newest_iteration(job.folder)
    assert "The last complete checkpoint is endless/" in page.text
    assert (page.picture_names, "counts are of" in page.text) == (PICTURES, False)
    check_same(page, remade(job.folder))
    (job.folder / "RELION_JOB_EXIT_ABORTED").unlink()
    (job.folder / "run.err").unlink()
    assert remade(job.folder).state == "Not finished"


def test_a_failure_replaces_the_page_and_its_message_stays_text(project, classes):
    shutil.copytree(classes.folder, project / "failing")
    page = own_page(jobs.run_firn(project, "failing", [*CLASSES, "--ref", f"{MARKUP}.mrc"]))
    assert (page.state, page.iterations) == ("Failed", {})
    assert f"{MARKUP}.mrc" in page.under("pre")[0]


def test_names_commands_and_warnings_stay_text(project, remade):
    name = MARKUP.replace('"', "")  # a STAR file cannot quote everything
    words = [*HALVES, "--auto_iter_max", "1", "--solvent_mask", f"{name}.mrc"]
    mrc.write(project / f"{name}.mrc", np.ones((20, 20, 20)), 6.0)
    run = jobs.run_firn(project, name, words).succeeded()
    for page in own_page(run), remade(run.folder):
        assert page.under("code") == [f"{name}/run"]
        assert [text for text in page.under("pre") if f"{name}.mrc" in text]
        assert "--solvent_mask '<script>a&amp;b'\\''<img src=x onerror=c>.mrc'" in page.text


def test_a_page_that_cannot_be_written_is_one_warning(project):
    (project / "blocked" / "report.html").mkdir(parents=True)
    run = jobs.run_firn(project, "blocked", CLASSES).succeeded()
    assert run.stderr.count("WARNING: the job's page is not up to date") == 1
    assert "blocked/report.html" in run.stderr
    assert "report.html" in report(run.folder, status=1)


def test_a_dry_run_leaves_no_page(project):
    assert jobs.run_firn(project, "dry", [*CLASSES, "--dry_run"]).status == 0
    assert not (project / "dry" / "report.html").exists()


def test_a_shorter_rerun_hides_what_the_first_run_left(project, classes, remade):
    shutil.copytree(classes.folder, project / "rerun")
    run = jobs.run_firn(project, "rerun", [*CLASSES, "--iter", "1"]).succeeded()
    check_classes(remade(run.folder), run, 1)


def test_a_folder_may_be_moved_gzipped_and_damaged(tmp_path, classes, remade):
    folder = shutil.copytree(classes.folder, tmp_path / "moved")
    for path in [*folder.glob("run_it*.star"), *folder.glob("*.mrc")]:
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
    check_same(own_page(classes), remade(folder / "run"))
    assert remade(folder / "run_it002_data.star.gz").figures["Iteration"] == "2 of 3"

    damaged = ["run_it001_model.star", "run_it003_class002.mrc", "run_it003_data.star"]
    for name in damaged:
        (folder / name).write_text("data_a\nloop_\n_rlnAngleRot\nx\n")
    warnings = report(folder)
    page = Page(folder / "report.html")
    assert all(name in warnings and name in page.text for name in damaged)
    assert (sorted(page.iterations), page.picture_names) == ([0, 2, 3], PICTURES[:3])


def test_wrong_paths_are_errors(tmp_path, project, classes):
    assert f"'{tmp_path}/' holds no classification" in report(tmp_path, status=1)
    assert "absent/" in report(tmp_path / "absent" / "run", status=1)
    assert "no block data_fsc" in report(project / "particles.star", status=1)
    model = classes.folder / "run_it003_model.star"
    assert "must end in .html" in report(classes.folder, "--o", model, status=1)
    assert not list(tmp_path.iterdir())


def test_a_classification_by_relion(project, remade):
    words = [*CLASSES, "--iter", "1", "--healpix_order", "0", "--oversampling", "0"]
    run = jobs.run_relion(project, "relion", words).succeeded()
    page = remade(run.folder)
    check_classes(page, run, 1)
    assert "RELION 3.1" in page.text
    assert "relion_refine --o relion/run" in page.text


def test_times_and_errors_in_the_logs_of_relion(tmp_path, classes, remade):
    folder = shutil.copytree(classes.folder, tmp_path / "logs")
    (folder / "RELION_JOB_EXIT_SUCCESS").rename(folder / "RELION_JOB_EXIT_FAILURE")
    (folder / "run.out").write_text(
        " Expectation iteration 1 of 3\n000/??? sec ~\r0.50/1.50 min .. Other rank\n"
        "\r1.50/1.50 min ....\n"
        " Maximization ...\n000/??? sec ~\r  30/  30 sec ....\n"
    )
    (folder / "run.err").write_text(
        " WARNING: few\n  particles\n WARNING: few\nin: a.cpp, line 1\nERROR: \nNo <b>stack\n"
        "=== Backtrace  ===\nrelion_refine(main+0x47)\n"
    )
    page = remade(folder)
    assert (page.state, page.figures["Time"]) == ("Failed", "2 min 00 s")
    assert "Expectation1 min 30 s75%Maximisation30 s25%" in page.text
    assert page.under("pre") == ["No <b>stack", "few\n  particles"]


def postprocess(refined: jobs.Outcome, name: str, program: str, *more: str) -> jobs.Outcome:
    words = ["--i", f"{refined.stem()}_half1_class001_unfil.mrc", "--o", f"{name}/a", "--angpix", 6]
    return jobs.run_companion(refined.project, name, program, [*words, "--adhoc_bfac", -80, *more])


@pytest.mark.parametrize("program", ["firn_postprocess", "relion_postprocess"])
def test_post_processing(project, refined, remade, program):
    mrc.write(project / "ball.mrc", maps.blobs(16, np.zeros((1, 3)), 6), 6.0)
    words = ["--mask", "ball.mrc", "--randomize_at_A", "40", "--force_mask"]
    run = postprocess(refined, program, program, *words).succeeded()
    resolution = star.read(run.folder / "a.star")["general"].real("FinalResolution")
    for page in [remade(run.folder), *([own_page(run)] if "firn" in program else [])]:
        assert page.figures["Resolution"] == f"{resolution:.1f} Å"
        assert page.figures["B-factor"] == "-80.0 Å²"
        assert "FSC 0.143, mask-corrected" in page.text
        assert {"FSC between the half maps", "Guinier plot"} <= set(page.under("h2"))
        assert page.picture_names == ["Surface", "Slices through the mask", "Projections"]
        assert f"{program} --i refined/" in page.text


def test_local_resolution(refined, remade):
    run = postprocess(refined, "local", "firn_postprocess", "--locres").succeeded()
    page = own_page(run)
    local = mrc.read(run.folder / "a_locres.mrc")
    median = float(page.figures["Local resolution"].removesuffix(" Å"))
    assert local[local > 0].min() - 0.05 <= median <= local.max() + 0.05
    assert page.under("h1") == ["Local resolution"]
    assert page.pictures == remade(run.folder).pictures
    assert page.picture_names == PICTURES[:2] + PICTURES[:3]


@pytest.mark.parametrize(
    ("name", "kind", "figures"),
    [
        ("relion1_class2d", "2D classification", {"Resolution": "14.8 Å", "Particles": "1,099"}),
        (
            "relion5_class2d",
            "2D classification",
            {"Iteration": "25 of 25", "Changed class": "9.2%"},
        ),
        ("relion4_refine3d", "3D auto-refinement", {"Resolution": "3.35 Å", "Symmetry": "D2"}),
        ("relion5_postprocess.star", "Post-processing", {"B-factor": "-82.7 Å²"}),
        ("relion30_postprocess.star", "Post-processing", {"B-factor": "0.0 Å²"}),
    ],
)
def test_real_jobs_of_other_versions(remade, name, kind, figures):
    path = Path(os.environ.get("FIRN_TEST_DATA", "")).resolve() / "formats" / name
    if not path.exists():
        pytest.skip(f"FIRN_TEST_DATA does not name a folder with formats/{name}")
    page = remade(path)
    assert page.under("h1") == [kind]
    assert figures.items() <= page.figures.items()
