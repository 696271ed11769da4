"""firn_auto, firn_shrink and firn_initial_model, on a small simulated C4 protein."""

import re
import shlex
import shutil
import signal
import subprocess
import time
from statistics import NormalDist

import numpy as np
import pytest

from support import jobs, maps, mrc, star

SPECIMEN = "--box 24 --angpix 4.5 --sym C4 --shift 0.6 --per_micrograph 100 --seed 4"
QUICK = "--particle_diameter 88 --starts 2 --j 2"
RESULTS = ["map.mrc", "half1.mrc", "half2.mrc", "mask.mrc", "particles.star"]
# Markup and a space in the name, and stacks that are found only from the table's folder.
PICKS = "<i>my picks/particles.star"


def run(project, name, program, flags, picks=PICKS, ranks=0):
    words = ["--i", picks, "--o", name, *flags.split()]
    return jobs.run_companion(project, name, program, words, ranks)


def simulate(project, name, flags):
    jobs.run_companion(project, name, "firn_simulate", ["--o", name, *flags.split()]).succeeded()
    return project / name


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("auto")
    simulate(folder, PICKS.split("/")[0], f"{SPECIMEN} --particles 400 --snr 0.7 --empty 0.3")
    return folder


@pytest.fixture(scope="module")
def solved(project):
    return run(project, "solved", "firn_auto", QUICK).succeeded()


def fsc_with_truth(project, path):
    truth = project / PICKS.replace("particles.star", "truth_1.mrc")
    words = ["--i", path, "--ref", truth, "--o", "fit/map.mrc"]
    jobs.run_companion(project, "fit", "firn_align_maps", words).succeeded()
    return maps.fsc(mrc.read(project / "fit/map.mrc"), mrc.read(truth))


def worked(outcome):
    return re.findall(r"(?m)^ (\w+): firn_", outcome.stdout)


def assert_refused(outcome, *phrases):
    assert (outcome.status, outcome.markers) == (1, ["FAILURE"]), outcome.stdout
    page = (outcome.folder / "report.html").read_text()
    for phrase in phrases:
        assert phrase in outcome.stderr and phrase in page, outcome.stderr
    assert not any((outcome.folder / name).exists() for name in RESULTS)


def test_picks_become_the_true_map_with_its_symmetry_and_without_the_junk(project, solved):
    assert fsc_with_truth(project, "solved/map.mrc")[1:9].min() > 0.8
    assert "C4 holds" in solved.stdout and solved.stderr == ""
    truth = star.read(project / PICKS.replace("particles", "truth"))["particles"]
    kept = star.read(solved.folder / "particles.star")["particles"]["ImageName"]
    names = {re.sub(r"^0*|@.*/", " ", name) for name in kept}
    is_kept = np.array([re.sub(r"^0*|@.*/", " ", name) in names for name in truth["ImageName"]])
    is_real = truth.integers("ClassNumber") > 0
    assert is_kept[is_real].mean() > 0.9 and is_kept[~is_real].mean() < 0.15
    assert {mrc.read(solved.folder / name).shape for name in RESULTS[:4]} == {(24, 24, 24)}


def test_the_page_gives_each_decision_and_links_to_its_steps(solved):
    page = (solved.folder / "report.html").read_text()
    decisions = re.findall(r"(?m)^ => (.*?): (.*?)\. ", solved.stdout)
    subjects = "Junk in 2D,Initial model,Junk in 3D,States,Check,Symmetry,Views,Resolution"
    assert set(subjects.split(",")) <= {subject for subject, _ in decisions}
    assert all(f"<b>{decision}.</b>" in page.replace("Å", "A") for _, decision in decisions)
    links = set(re.findall(r'href="([^"]+)"', page))
    assert len(links) > 5 and all((solved.folder / link).exists() for link in links)
    assert "<i>my" not in page and "&#60;i&#62;my picks" in page


def test_a_step_s_command_repeats_its_result(project, solved):
    words = shlex.split((solved.folder / "PostProcess/note.txt").read_text())
    words[words.index("--o") + 1] = "again/postprocess"
    jobs.run_companion(project, "again", words[0], words[1:]).succeeded()
    assert np.array_equal(
        *(mrc.read(project / p) for p in ("again/postprocess.mrc", "solved/map.mrc"))
    )


def test_a_second_run_repeats_only_what_follows_from_a_change(project, solved, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    again = run(copy, "solved", "firn_auto", QUICK.replace("--j 2", "--j 1 --resume")).succeeded()
    assert worked(again) == []
    assert re.findall("=> .*", again.stdout) == re.findall("=> .*", solved.stdout)

    selection = copy / "solved/Select3D/particles.star"
    selection.write_text("".join(selection.read_text().rstrip().splitlines(True)[:-20]))
    edited = run(copy, "solved", "firn_auto", QUICK).succeeded()
    assert worked(edited)[0] == "Refine3D" and worked(edited)[-1] == "PostProcess"
    counts = [
        star.read(edited.folder / name)["particles"].row_count
        for name in ("earlier_1/particles.star", "particles.star")
    ]
    assert counts[0] - counts[1] == 20


def test_a_stopped_job_goes_on_under_mpi(project):
    reference = PICKS.replace("particles.star", "truth_1.mrc")
    words = ["--i", PICKS, "--o", "stopped", "--ref", reference, "--sym", "c4", *QUICK.split()]
    job = jobs.Job(project, "stopped", [jobs.firn_program("firn_auto"), *words], {})
    while not (job.folder / "Refine3D/run_it001_optimiser.star").exists():
        assert job.process.poll() is None, job.wait().stderr
        time.sleep(0.005)
    job.process.send_signal(signal.SIGTERM)
    stopped = job.wait()
    assert stopped.markers == ["ABORTED"] and not (job.folder / "map.mrc").exists()

    resumed = jobs.run_companion(project, "stopped", "firn_auto", [*words, "--j", 1], 3).succeeded()
    assert "Class3D: done before" in resumed.stdout and "Initial" not in worked(resumed)
    assert fsc_with_truth(project, "stopped/map.mrc")[1:9].min() > 0.8


def make_noise(project, name, candidates):
    """Each image is the best of so many for a template, and so is special only along it."""
    flags = "--particles 100 --noise none --defocus_min 15000 --defocus_max 15000"
    folder = simulate(project, name, f"{SPECIMEN.replace('0.6', '0')} {flags}")
    random = np.random.default_rng(1)
    for stack in sorted(folder.rglob("*.mrcs")):
        templates = mrc.read(stack)
        templates = templates / np.linalg.norm(templates, axis=(1, 2), keepdims=True)
        noise = random.normal(size=templates.shape)
        tails = -np.expm1(np.log(random.uniform(size=len(noise))) / candidates)
        best = -np.array([NormalDist().inv_cdf(tail) for tail in tails])
        noise += (best - (noise * templates).sum((1, 2)))[:, None, None] * templates
        mrc.write(stack, noise, 4.5)
    return f"{name}/particles.star"


def test_pure_noise_fails(project):
    picks = make_noise(project, "noise", 1)
    outcome = run(project, "of_noise", "firn_auto", f"{QUICK} --max_starts 2", picks)
    assert_refused(outcome, "no structure was found")


def test_picked_noise_fails_although_its_half_maps_agree(project, solved):
    picks = make_noise(project, "picked", 1e6)
    (project / "of_picked").mkdir()
    shutil.copy(solved.folder / "map.mrc", project / "of_picked")
    flags = f"{QUICK} --sym C4 --ref picked/truth_1.mrc"
    outcome = run(project, "of_picked", "firn_auto", flags, picks)
    assert_refused(outcome, "no structure was found")
    assert (outcome.folder / "earlier_1/map.mrc").exists()


@pytest.mark.parametrize("program", ["firn_auto", "firn_initial_model"])
@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--particle_diameter 200", "larger than the images, which are 108 A wide"),
        ("--particle_diameter 8.8", "under a tenth"),
        ("--particle_diameter 88 --sym X3", "--sym"),
        ("--particle_diameter 88 --max_starts 3", "below --starts 6"),
    ],
)
def test_mistakes_are_found_before_any_step(project, program, flags, phrase):
    outcome = run(project, "mistaken", program, flags)
    assert_refused(outcome, phrase)
    assert worked(outcome) == []


def test_the_input_is_never_replaced(project, solved):
    before = (solved.folder / "particles.star").read_bytes()
    words = ["--i", "solved/particles.star", "--o", "solved", *QUICK.split()]
    result = subprocess.run(
        [jobs.firn_program("firn_auto"), *words], cwd=project, capture_output=True, text=True
    )
    assert result.returncode == 1 and "would replace the input" in result.stderr
    assert (solved.folder / "particles.star").read_bytes() == before


def test_an_input_in_a_step_s_folder_is_not_replaced(project, solved):
    shutil.copytree(solved.folder / "Small", project / "inside/Small")
    path = project / "inside/Small/particles.star"
    before = path.read_bytes()
    outcome = run(project, "over", "firn_auto", f"{QUICK} --o inside", picks=path)
    assert "the step Small would replace the input" in outcome.stderr
    assert path.read_bytes() == before


def test_phase_flipped_picks_keep_their_defoci(project):
    simulate(project, "raw", f"{SPECIMEN} --particles 150 --snr 2 --micrographs")
    words = """--i micrographs_ctf.star --reextract_data_star truth.star --extract --extract_size 24
        --part_dir cut/ --part_star cut.star --phase_flip --norm --bg_radius 10 --invert_contrast"""
    jobs.run_companion(project / "raw", "cut", "firn_preprocess", words.split()).succeeded()
    flags = f"{QUICK} --sym C4 --ref raw/reference.mrc"
    outcome = run(project, "flipped", "firn_auto", flags, picks="raw/cut.star").succeeded()
    assert "--refine_ctf" not in (outcome.folder / "Refine3D/note.txt").read_text()
    assert fsc_with_truth(project, "flipped/map.mrc")[1:7].min() > 0.8


def test_starts_are_ranked_and_agree_under_mpi(project, solved):
    flags = "--particle_diameter 88 --starts 2 --sym C4 --j 1"
    picks = "solved/Select3D/particles.star"
    outcome = run(project, "starts", "firn_initial_model", flags, picks, ranks=2).succeeded()
    starts = star.read(outcome.folder / "starts.star")["starts"]
    likelihoods = starts.reals("_firnRelativeLogLikelihood")
    assert likelihoods[0] == 0 and (np.diff(likelihoods) <= 0).all()
    assert starts.reals("_firnAgreement")[1:].max() > 0.7 and outcome.stderr == ""
    assert fsc_with_truth(project, "starts/initial_model.mrc")[1:7].min() > 0.8


def test_starts_that_disagree_begin_again_without_the_junk(tmp_path):
    flags = "--box 24 --angpix 4.5 --shift 0.6 --particles 500 --snr 0.7 --junk 0.45 --seed 1"
    truth = star.read(simulate(tmp_path, "picks", flags) / "truth.star")["particles"]
    flags = "--particle_diameter 88 --starts 2 --max_starts 4 --j 1"
    folder = run(tmp_path, "job", "firn_initial_model", flags, "picks/particles.star").folder
    starts = star.read(folder / "starts.star")["starts"]
    assert sorted(starts.reals("_firnStart")) == [3, 4]
    kept = star.read(folder / "Trial03/run_data.star")["particles"]["ImageName"]
    is_kept = np.isin(np.arange(1, 501), [int(name.split("@")[0]) for name in kept])
    is_real = truth.integers("ClassNumber") > 0
    # A wrong map of so small a box tells only the junk that has contrast of its own.
    assert is_kept[is_real].mean() > 0.8 and is_kept[~is_real].mean() < 0.75


def test_a_wrong_symmetry_does_not_pass_unnoticed(project, solved):
    flags = f"{QUICK} --max_starts 3 --sym C3"
    outcome = run(
        project, "threefold", "firn_initial_model", flags, "solved/Select3D/particles.star"
    )
    assert "--sym C3 may be wrong" in outcome.stderr


def test_small_copies_keep_their_rows_and_their_content(project):
    flags = "--particle_diameter 88 --new_angpix 9 --max_particles 50"
    small = run(project, "small", "firn_shrink", flags).succeeded().folder
    tables = star.read(small / "particles.star")
    assert tables["optics"].reals("ImagePixelSize") == [9] and tables["particles"].row_count == 50
    copies = mrc.read(small / "particles.mrcs")
    for copy, name in zip(copies, tables["particles"]["ImageOriginalName"], strict=True):
        number, stack = name.split("@")
        image = mrc.read((project / PICKS).parent / stack)[int(number) - 1]
        cropped = np.fft.fftshift(np.fft.fft2(image))[6:18, 6:18]
        expected = np.fft.ifft2(np.fft.ifftshift(cropped)).real
        assert np.corrcoef(copy.ravel(), expected.ravel())[0, 1] > 0.85
