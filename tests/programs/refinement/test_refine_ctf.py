"""firn_refine --refine_ctf."""

import re
import shutil

import numpy as np
import pytest

from support import jobs, maps, mrc, planted, star

# Larger than is usual, since these few small images tell little.
PARTICLES = "--defocus_error 300 --beam_tilt 1.5 --anisotropy 3 --hide_optics --snr 0.3"
PARTICLES += " --particles 200 --per_micrograph 25 --optics_groups 2"


def refine(project, name, flags="--i particles.star --refine_ctf", ranks=0, backend=()):
    return jobs.run_firn(project, name, [*planted.REFINE.split(), *flags.split(), *backend], ranks)


def shells_to_truth(run):
    """The sum of the FSC with the true map: the number of shells that are resolved, in effect."""
    mask = mrc.read(run.project / "mask.mrc")
    paths = (run.folder / "run_class001.mrc", run.project / "truth_1.mrc")
    return maps.fsc(*(mrc.read(path) * mask for path in paths)).sum()


def fitted_before(run):
    """The iterations that a fit went before."""
    return [int(n) for n in re.findall(r"(?s)refinement: done.*?Iteration= (\d+)", run.stdout)]


def assert_same_values(run, other, number=None, limit=1):
    paths = (job.project / f"{job.stem(number)}_data.star" for job in (run, other))
    left = planted.errors(*paths)
    assert max(left["defocus"], 100 * left["tilt"], 100 * left["anisotropy"]) < limit, left


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return planted.simulate(tmp_path_factory.mktemp("planted"), PARTICLES)


@pytest.fixture(scope="module")
def whole(project):
    return refine(project, "whole", "--i particles.star --refine_ctf --resume").succeeded()


def test_the_map_comes_close_to_that_of_the_true_values(project, whole, backend):
    run = refine(project, "on_device", backend=backend).succeeded() if backend else whole
    true, wrong = (
        refine(project, name, f"--i {name}.star").succeeded() for name in ("truth", "particles")
    )
    best, worst = shells_to_truth(true), shells_to_truth(wrong)
    assert shells_to_truth(run) > best - (best - worst) / 4 and best - worst > 0.5
    assert "CTF refinement" not in wrong.stdout and run.stderr == ""
    before = planted.errors(wrong.folder / "run_data.star", project / "truth.star")
    after = planted.errors(run.folder / "run_data.star", project / "truth.star")
    assert all(after[name] < 0.45 * before[name] for name in before), after


def test_right_values_stay_right_with_three_particles_a_micrograph(tmp_path, backend):
    planted.simulate(tmp_path, "--particles 150 --per_micrograph 3 --snr 0.2")
    run = refine(tmp_path, "right", backend=backend).succeeded()
    left = planted.errors(run.folder / "run_data.star", tmp_path / "truth.star")
    assert fitted_before(run) and left.pop("defocus") < 25 and max(left.values()) < 1e-3, left


def test_the_final_file_has_relions_labels_and_the_pixel_size_stays(whole):
    assert "_firn" not in (whole.folder / "run_data.star").read_text()
    optics = star.read(whole.folder / "run_data.star")["optics"]
    assert {"BeamTiltX", "OddZernike", "EvenZernike"} <= set(optics)
    assert abs(np.linalg.det(planted.matrices(optics)).mean() - 1) < 1e-3


def test_a_job_continued_between_two_fits_equals_the_unbroken_one(project, whole):
    first, second = fitted_before(whole)[:2]
    words = ["--continue", f"{whole.stem(first)}_optimiser.star", "--j", "1"]
    rest = jobs.run_firn(project, "rest", words)
    assert fitted_before(rest.succeeded()) == fitted_before(whole)[1:]
    assert_same_values(whole, rest, second)
    assert_same_values(whole, rest)
    assert (
        maps.fsc(*(mrc.read(job.folder / "run_class001.mrc") for job in (whole, rest))).min()
        > 0.999
    )


def test_a_job_resumed_just_before_a_fit_equals_the_unbroken_one(project, whole, tmp_path):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    last = fitted_before(whole)[-1]
    for path in (tmp_path / "whole").glob("run_*"):
        if not (number := re.search(r"_it(\d+)", path.name)) or int(number[1]) >= last:
            path.unlink()
    again = refine(tmp_path, "whole", "--i particles.star --refine_ctf --resume").succeeded()
    assert fitted_before(again) == [last]
    assert_same_values(whole, again)


def test_ranks_share_the_fit_and_all_use_its_values(project, whole):
    number = fitted_before(whole)[0]
    flags = f"--i particles.star --refine_ctf --auto_iter_max {number}"
    ranks = refine(project, "ranks", flags, 3).succeeded()
    assert_same_values(whole, ranks, number)
    paths = (project / f"{job.stem(number)}_half1_class001.mrc" for job in (whole, ranks))
    assert maps.fsc(*map(mrc.read, paths))[:-3].min() > 0.999


@pytest.mark.parametrize(("gpus", "ranks"), [("0", 0), ("0,0", 0), ("0:0", 3)])
def test_a_gpu_makes_the_fit_that_the_cpu_makes(project, whole, device, gpus, ranks):
    number = fitted_before(whole)[0]
    words = ["--continue", f"{whole.stem(number - 1)}_optimiser.star", "--auto_iter_max", number]
    run = jobs.run_firn(project, "same_fit", [*map(str, words), *device, gpus], ranks).succeeded()
    assert_same_values(whole, run, number)


def test_a_gpu_gets_the_tables_of_each_fit(project, whole, device):
    """It starts with tables in use, which the next fit replaces."""
    first, second = fitted_before(whole)[:2]
    words = ["--continue", f"{whole.stem(first)}_optimiser.star", "--auto_iter_max", str(second)]
    run = jobs.run_firn(project, "gpu", [*words, *device]).succeeded()
    assert_same_values(whole, run, second, limit=20)
    paths = (project / f"{job.stem(second)}_half1_class001.mrc" for job in (whole, run))
    assert maps.fsc(*map(mrc.read, paths))[:-3].min() > 0.99


def test_the_fsc_does_not_rise_where_the_images_are_noise(project, tmp_path, backend):
    """Phases are random beyond shell 10. The masks carry a little signal two shells further."""
    shutil.copytree(project, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run_*"))
    generator, k = np.random.default_rng(1), np.fft.fftfreq(planted.BOX, 1 / planted.BOX)
    beyond = np.hypot(k[:, None], np.arange(planted.BOX // 2 + 1)) > 10.5
    for path in sorted((tmp_path / "Particles").glob("*.mrcs")):
        spectra = np.fft.rfft2(stack := mrc.read(path))
        noise = np.fft.rfft2(generator.normal(size=stack.shape))
        spectra[:, beyond] = (np.abs(spectra) * np.exp(1j * np.angle(noise)))[:, beyond]
        mrc.write(path, np.fft.irfft2(spectra), planted.ANGPIX)
    run = refine(tmp_path, "noise", backend=backend).succeeded()
    assert fitted_before(run)
    halves = star.read(run.folder / "run_model.star")["model_class_1"]
    fsc = halves.reals("GoldStandardFsc")
    # Four shells of some 1,200 pairs, of which the symmetry leaves a quarter independent.
    assert fsc[6] > 0.8 and fsc[13:].mean() < 3 / np.sqrt(4 * 1200 / 4), fsc


def test_a_coarse_map_is_left_alone_until_a_continued_job_asks(project):
    run = refine(project, "coarse", "--i particles.star --refine_ctf --refine_ctf_at 2").succeeded()
    assert "--refine_ctf has changed nothing" in run.stdout
    assert (
        max(planted.errors(run.folder / "run_data.star", project / "particles.star").values())
        < 1e-9
    )
    words = ["--continue", f"{run.stem(2)}_optimiser.star", "--refine_ctf_at", "7", "--j", "1"]
    later = jobs.run_firn(project, "later", [*words, "--strict_highres_exp", "5"]).succeeded()
    assert set(re.findall(r"half maps up to (\S+) A", later.stdout)) == {"5.12"}


def test_ctfs_that_cannot_be_refined_are_refused_at_the_start(project):
    blocks = star.read(project / "particles.star")
    blocks["optics"]["CtfDataAreCtfPremultiplied"] = ["1", "1"]
    star.write(project / "multiplied.star", blocks)
    for flags, phrase in (
        ("--i multiplied.star --refine_ctf", "rlnCtfDataAreCtfPremultiplied"),
        ("--i particles.star --refine_ctf --ctf_phase_flipped", "--ctf_phase_flipped"),
    ):
        maps.assert_refused(refine(project, "refused", flags), "--refine_ctf", phrase)
    words = ["--i", "particles.star", "--ref", "reference.mrc", "--ctf", "--refine_ctf"]
    maps.assert_refused(jobs.run_firn(project, "refused", words), "needs --auto_refine")
