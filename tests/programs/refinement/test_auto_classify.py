"""--auto_classify finds the states that are there and no others; emptied classes start again."""

import re
import shutil
import zlib
from functools import cache

import numpy as np
import pytest

from support import jobs, mrc, star, truth
from support.page import Page

SIMULATED = "--box 24 --angpix 8 --snr 3 --shift 0.7 --signal_spread 0.2 --j 1 --seed 3"
MIXTURES = {
    "three": "--particles 500 --shares 5,3,2 --empty 0.1 --junk 0.1 --sym C4",
    "one": "--particles 300 --signal_spread 0.4 --preferred_views 0.6 --defocus_min 3000 --sym C4",
    "even": "--particles 300 --sym C4",
    "helix": "--particles 240 --box 32 --classes 2 --helical_rise 30 --helical_twist 50 --snr 1",
}
COMMON = "--i particles.star --ref reference.mrc --ini_high 40 --ctf --particle_diameter 150"
AUTO = f"{COMMON} --sym C4 --auto_classify --healpix_order 1 --random_seed 1 --j 1"
POSED = f"{AUTO} --i truth.star --skip_align"


@pytest.fixture(scope="module")
def mixtures(tmp_path_factory):
    @cache
    def project_of(name):
        project = tmp_path_factory.mktemp(name)
        words = merged(f"{SIMULATED} {MIXTURES[name]} --o .")
        assert jobs.run_companion(project, "made", "firn_simulate", words).status == 0
        return project

    return project_of


@pytest.fixture(scope="module")
def usual(mixtures):
    return classify(mixtures("three"), "usual", AUTO)


def merged(flags):
    """A later flag overrides an earlier one."""
    given = {flag.split()[0]: flag.split()[1:] for flag in flags.split("--")[1:]}
    return [word for flag, values in given.items() for word in (f"--{flag}", *values)]


def classify(project, name, flags, ranks=0):
    return jobs.run_firn(project, name, merged(flags), ranks).succeeded()


def particles_of(run):
    return star.read(run.folder / "run_data.star")["particles"]


def classes_of(run):
    return star.read(run.folder / "run_model.star")["model_classes"]


def counts_of(run):
    """By class, and by true state with junk and empty images as state 0."""
    found, true = particles_of(run), star.read(run.project / "truth.star")["particles"]
    assert found["ImageName"] == true["ImageName"]
    classes, states = found.reals("ClassNumber").astype(int), true.reals("ClassNumber").astype(int)
    counts = np.zeros((len(classes_of(run)["ReferenceImage"]), states.max() + 1), int)
    np.add.at(counts, (classes - 1, states), 1)
    return counts


def check_three_states(run):
    counts = counts_of(run)
    assert counts.argmax(1).tolist() == [1, 2, 3, 0], counts
    assert counts.max(1).sum() > 0.93 * counts.sum(), counts
    assert classes_of(run)["_firnIsJunk"] == ["0", "0", "0", "1"]


def test_it_finds_the_states_and_sets_junk_aside(usual):
    check_three_states(usual)
    assert usual.stderr == ""
    chances = particles_of(usual).reals("_firnClassProbability")
    assert chances.min() > 0.2 and chances.max() <= 1 and chances.mean() > 0.9
    shares = classes_of(usual).reals("ClassDistribution")
    assert shares == pytest.approx(counts_of(usual).sum(1) / 500, abs=0.005)


def test_each_class_has_half_maps_that_give_its_resolution(usual):
    model = star.read(usual.folder / "run_model.star")
    for number in 1, 2, 3:
        halves = [mrc.read(usual.folder / f"run_half{h}_class00{number}_unfil.mrc") for h in (1, 2)]
        written = model[f"model_class_{number}"].reals("GoldStandardFsc")
        assert truth.fsc(*halves)[1:9] == pytest.approx(written[1:9], abs=0.1)
        whole = mrc.read(usual.folder / f"run_class00{number}.mrc")
        likeness = [
            np.corrcoef(whole.ravel(), mrc.read(usual.project / f"truth_{state}.mrc").ravel())[0, 1]
            for state in (1, 2, 3)
        ]
        assert np.argmax(likeness) == number - 1 and max(likeness) > 0.9
    resolutions = model["model_classes"].reals("EstimatedResolution")
    assert resolutions[:3].max() < 25
    assert set(particles_of(usual)["RandomSubset"]) == {"1", "2"}


def test_the_page_shows_the_tree_also_when_it_is_made_from_the_files(usual):
    words = ["--i", "usual/", "--o", "again/page.html"]
    assert jobs.run_companion(usual.project, "again", "firn_report", words).stderr == ""
    for path in usual.folder / "report.html", usual.project / "again/page.html":
        page = Page(path)
        assert "Automatic 3D classification" in page.text and "Class 4: junk" in page.under("h2")
        assert page.under("p").count("Split") == 2 and page.text.count("no split repeats") >= 2
        assert min(page.iterations) == 0


def test_it_finds_them_on_a_gpu(mixtures, device):
    check_three_states(classify(mixtures("three"), "gpu", f"{AUTO} --gpu"))


def test_it_finds_them_under_mpi(usual):
    words = ["--continue", "usual/run_it002_optimiser.star", "--j", "1"]
    run = jobs.run_firn(usual.project, "mpi", words, ranks=3).succeeded()
    check_three_states(run)
    assert mrc.read(run.folder / "run_half2_class003_unfil.mrc").std() > 0


def test_a_continued_job_ends_as_one_that_ran_through(usual):
    words = ["--continue", str(sorted(usual.folder.glob("*_optimiser.star"))[-2]), "--j", "1"]
    continued = jobs.run_firn(usual.project, "continued", words).succeeded()
    same = particles_of(continued).reals("ClassNumber") == particles_of(usual).reals("ClassNumber")
    assert same.mean() > 0.98
    groups = (star.read(run.folder / "run_model.star") for run in (usual, continued))
    assert len({tuple(model["model_state_groups"]["_firnParentGroup"]) for model in groups}) == 1
    assert "finished already" in classify(usual.project, "usual", f"{AUTO} --resume").stdout


def test_one_state_stays_one_class_whatever_its_views_defoci_and_strengths(mixtures):
    run = classify(mixtures("one"), "job", AUTO)
    assert classes_of(run)["_firnIsJunk"] == ["0"]


def test_k_bounds_the_classes_with_the_junk(mixtures):
    for bound, marks in (1, "0"), (3, "001"):
        run = classify(mixtures("three"), f"bound{bound}", f"{POSED} --K {bound}")
        assert "".join(classes_of(run)["_firnIsJunk"]) == marks


def test_without_alignment_the_poses_stay(mixtures):
    run = classify(mixtures("three"), "posed", POSED)
    check_three_states(run)
    given = star.read(run.project / "truth.star")["particles"]
    assert truth.angles(particles_of(run)) == pytest.approx(truth.angles(given), abs=1e-4)
    assert truth.origins(particles_of(run)) == pytest.approx(truth.origins(given), abs=1e-4)


def test_states_differ_only_within_the_mask_until_the_finished_job_goes_on_without_it(mixtures):
    project = mixtures("three")
    whole, second, third = (mrc.read(project / f"truth_{state}.mrc") for state in (1, 2, 3))
    near_second, near_third = (abs(whole - other) > 0.1 * whole.max() for other in (second, third))
    mrc.write(project / "lobe.mrc", (near_third & ~near_second).astype(float), 8)
    run = classify(project, "masked", f"{POSED} --solvent_mask lobe.mrc")
    counts = counts_of(run)
    assert counts.argmax(0).tolist() == [len(counts) - 1, 0, 0, 1], counts

    last = max(run.folder.glob("*_optimiser.star"))
    check_three_states(
        classify(project, "unmasked", f"--continue {last} --forget solvent_mask --j 1")
    )
    assert (project / "unmasked/run_half1_class004_unfil.mrc").exists()


def test_it_sorts_the_segments_of_helices(mixtures):
    flags = (
        f"{AUTO} --sym C1 --particle_diameter 220 --healpix_order 2 --helix --sigma_tilt 5"
        " --sigma_psi 3 --helical_outer_diameter 170 --helical_rise_initial 30 --ini_high 25"
        " --helical_twist_initial 50 --helical_z_percentage 0.3"
    )
    counts = counts_of(classify(mixtures("helix"), "job", flags))
    assert counts.shape == (2, 3) and counts.max(1).sum() > 0.9 * counts.sum(), counts


def test_a_state_in_two_frames_becomes_one_class(mixtures):
    """A third of the particles come turned upside down, which local searches cannot mend."""
    project = mixtures("even")
    blocks = star.read(project / "truth.star")
    table = blocks["particles"]
    given, turned = truth.angles(table), np.arange(300) % 3 == 0
    for axis, (name, sign) in enumerate([("AngleRot", -1), ("AngleTilt", -1), ("AnglePsi", 1)]):
        table[name] = np.where(turned, 180 * (axis > 0) + sign * given[:, axis], given[:, axis])
    star.write(project / "turned.star", blocks)
    flags = f"{AUTO} --i turned.star --healpix_order 3 --sigma_ang 2 --ref truth_1.mrc"
    run = classify(project, "turned", flags)
    assert "in another frame" in run.stdout and classes_of(run)["_firnIsJunk"].count("0") == 1
    assert np.mean(abs(truth.angles(particles_of(run))[:, 1] - given[:, 1]) < 10) > 0.9


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--auto_refine --split_random_halves", "keeps its own half sets"),
        ("--grad", "leave out --grad"),
        ("--ref two.star", "lists 2 references"),
    ],
)
def test_it_refuses_what_does_not_go_with_it(mixtures, flags, words):
    project = mixtures("three")
    star.write(project / "two.star", {"list": {"ReferenceImage": ["truth_1.mrc", "truth_2.mrc"]}})
    run = jobs.run_firn(project, "refused", merged(f"{AUTO} {flags}"))
    assert run.status != 0 and words in run.stderr


def test_a_damaged_tree_is_an_error(usual, tmp_path):
    project = shutil.copytree(usual.project, tmp_path / "project")
    path = max(project.glob("usual/run_it*_model.star"))
    path.write_text(path.read_text().replace("_firnSettledCount", "_firnOther"))
    words = ["--i", "usual/", "--o", "page/page.html"]
    assert "not a tree" in jobs.run_companion(project, "page", "firn_report", words).stderr


# ---- Ordinary classification ----

MAPS_WITH_A_COPY = [f"truth_{state}.mrc" for state in (1, 2, 3, 1)]
PLAIN = f"{COMMON} --i good.star --sym C4 --skip_align --tau2_fudge 4 --flatten_solvent --j 1"


def with_emptied_class(project, name, flags=""):
    """Runs four iterations of two classes, and gives all particles to the first."""
    blocks = star.read(project / "truth.star")
    kept = blocks["particles"].reals("ClassNumber") > 0
    blocks["particles"] = {k: np.array(v)[kept] for k, v in blocks["particles"].items()}
    star.write(project / "good.star", blocks)
    stem = classify(project, name, f"{PLAIN} --K 2 --iter 4 --random_seed 1 {flags}").stem(4)
    model, data, optimiser = (project / f"{stem}_{k}.star" for k in ("model", "data", "optimiser"))
    model.write_text(re.sub(r"(class002.mrc +)\S+", r"\g<1>0", model.read_text()))
    blocks = star.read(data)
    blocks["particles"]["ClassNumber"] = ["1"] * int(kept.sum())
    star.write(data, blocks)
    body = re.sub(r"# firn (file|end) .*\n", "", optimiser.read_text())
    optimiser.write_text(f"{body}# firn end {zlib.crc32(body.encode()):08x}\n")
    return ["--continue", f"{stem}_optimiser.star", "--iter", "7", "--j", "1"]


def check_revived(run):
    assert "Class 2 had emptied, and starts again" in run.stdout
    kept = star.read(run.project / "good.star")["particles"].integers("ClassNumber")
    found = particles_of(run).integers("ClassNumber")
    shares = np.array([np.mean(found[kept == state] == 2) for state in (1, 2, 3)])
    assert shares.max() > 0.9 and np.minimum(shares, 1 - shares).max() < 0.1, shares


@pytest.mark.parametrize("ranks", [0, 3])
def test_an_emptied_class_starts_again_from_a_split(mixtures, ranks):
    words = with_emptied_class(mixtures("three"), f"revived{ranks}")
    check_revived(jobs.run_firn(mixtures("three"), f"revived{ranks}", words, ranks).succeeded())


def test_an_emptied_class_starts_again_on_a_gpu(mixtures, device):
    words = with_emptied_class(mixtures("three"), "revived")
    check_revived(jobs.run_firn(mixtures("three"), "revived", [*words, *device]).succeeded())


@pytest.mark.parametrize(
    ("mixture", "flags"), [("one", ""), ("three", "--exhaustive"), ("three", "--ref own.star")]
)
def test_it_stays_empty_without_a_split_or_where_it_has_a_meaning(mixtures, mixture, flags):
    project = mixtures(mixture)
    star.write(project / "own.star", {"list": {"ReferenceImage": ["truth_1.mrc"] * 2}})
    name = f"empty{len(flags)}"
    run = jobs.run_firn(project, name, with_emptied_class(project, name, flags)).succeeded()
    assert "class 2 ends up empty" in run.stdout and "starts again" not in run.stdout
    assert "Class 2 is empty." in Page(run.folder / "report.html").under("p")


def test_classes_that_end_up_alike_are_named(mixtures):
    project = mixtures("three")
    star.write(project / "twice.star", {"list": {"ReferenceImage": MAPS_WITH_A_COPY}})
    run = classify(project, "alike", f"{PLAIN} --i truth.star --ref twice.star --iter 1")
    assert classes_of(run)["_firnAlikeClass"] == ["0", "0", "0", "1"]
    assert re.findall(r"ends up .*", run.stdout) == ["ends up like class 1"]
    assert "Class 4 is like class 1." in Page(run.folder / "report.html").under("p")
