"""--continue and --resume: from firn's checkpoints, from RELION's, and from damaged ones."""

import gzip
import os
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

from support import comparison, jobs, mrc, star
from support.cases import CASES, HALVES, TINY

POSED = TINY.with_specimen(posed=True, priors=True, symmetry="c2")
HELIX = """--helix --helical_outer_diameter 48 --maskedge 2 --helical_twist_initial 30
    --helical_rise_initial 9 --helical_nr_asu 2 --helical_symmetry_search --helical_twist_min 26
    --helical_twist_max 34 --helical_rise_min 9 --helical_rise_max 9 --sigma_tilt 8 --sigma_psi 8"""
# The flags, and the iterations to continue from. All end with iteration 3 or converge.
BROKEN_JOBS = {
    "classes": (TINY.with_flags("--K 2 --firstiter_cc --ctf_uncorrected_ref"), (0, 1, 2)),
    "unlabelled": (POSED.with_flags("--sigma_psi 20 --bimodal_psi --dont_skip_gridding"), (1,)),
    "helix": (POSED.with_flags(HELIX), (2,)),
}
FIXTURE = jobs.SOURCE_ROOT / "data" / "checkpoint-1"


def continued(run, number, name, flags="", ranks=0):
    words = ["--continue", f"{run.stem(number)}_optimiser.star", *flags.split()]
    return jobs.run_firn(run.project, name, words, ranks)


def general(run, number, kind):
    path = sorted(run.project.glob(f"{run.stem(number)}_*{kind}.star"))[0]
    return star.read(path)[f"{kind}_general"]


def assert_same(run, other, number, symmetry, ignored=comparison.MOVED_BY_TIES):
    states = (comparison.read_iteration(job, number) for job in (run, other))
    assert not comparison.violations(comparison.errors(*states, symmetry), ignored)


def assert_same_tables(run, other, number):
    """Every number of the STAR files, but for the rounding of the checkpoint."""
    for path in run.project.glob(f"{run.stem(number)}_*.star"):
        if number is None and "_it" in path.name:
            continue
        texts = (path.read_text(), (other.folder / path.name).read_text())
        words = [re.sub(r"(?m)^#.*", "", text).split() for text in texts]
        numbers = [[float(w) for w in some if re.fullmatch(r"[-\d][-+.\de]*", w)] for some in words]
        np.testing.assert_allclose(*numbers, rtol=5e-3, atol=1e-3, err_msg=path.name)


def assert_refused(run, *phrases):
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert run.stderr.count("ERROR:") == 1
    for phrase in phrases:
        assert phrase in run.stderr
    assert not list(run.folder.glob("run_it*")) or run.name == "first"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("run_*")}


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    project = TINY.write(tmp_path_factory.mktemp("master"))
    return jobs.run_firn(project, "first", [*TINY.words, "--iter", "3", "--resume"]).succeeded()


@pytest.fixture
def first(master, tmp_path):
    """A copy of a finished job of three iterations, in another place."""
    shutil.copytree(master.project, tmp_path, dirs_exist_ok=True)
    return jobs.Outcome(tmp_path, "first", 0, master.stdout, "")


def again(run, flags=""):
    words = [*TINY.words, "--iter", "3", "--resume", *flags.split()]
    return jobs.run_firn(run.project, "first", words)


# ---- The unbroken run ----


@pytest.mark.parametrize("name", BROKEN_JOBS)
def test_a_continued_job_equals_the_unbroken_one(tmp_path, name):
    case, breaks = BROKEN_JOBS[name]
    whole = jobs.run_firn(case.write(tmp_path), "whole", [*case.words, "--iter", "3"]).succeeded()
    for number in breaks:
        rest = continued(whole, number, f"from{number}").succeeded()
        assert rest.stderr == ""
        assert_same(whole, rest, 3, case.specimen.symmetry)
        assert_same_tables(whole, rest, 3)
        assert_same_tables(whole, rest, number)


@pytest.mark.parametrize("ranks", [0, 3])
def test_a_continued_refinement_converges_like_the_unbroken_one(projects, ranks):
    case, project = CASES["convergence"], projects("convergence")
    whole = jobs.Outcome(project, "whole", 0, "", "")
    if not whole.folder.exists():
        jobs.run_firn(project, "whole", case.words).succeeded()
    last = len(list(whole.folder.glob("run_it*_optimiser.star"))) - 1
    number = last - 2 if ranks else last  # only firn's own record says that the next one is final
    rest = continued(whole, number, f"rest{ranks}", ranks=ranks).succeeded()
    assert max(rest.folder.glob("run_it*_optimiser.star")).name == f"run_it{last:03}_optimiser.star"
    assert_same(whole, rest, last + 1, case.specimen.symmetry)
    assert_refused(continued(whole, None, "final"), "has converged")


def test_a_checkpoint_of_format_1_opens(tmp_path):
    """Never make this fixture again: it stands for the files of every released version."""
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    old = jobs.Outcome(tmp_path, "job", 0, "", "")
    new = continued(old, 2, "new").succeeded()
    assert new.stderr == ""
    assert "# firn option exhaustive\n" in (new.folder / "run_optimiser.star").read_text()
    found, expected = (
        star.read(tmp_path / name)["particles"] for name in ("new/run_data.star", "next.star")
    )
    for label in ("AngleRot", "AngleTilt", "AnglePsi", "OriginXAngst", "NormCorrection"):
        assert np.mean(np.abs(found.reals(label, 0) - expected.reals(label, 0)) < 1e-3) > 0.9


def test_a_checkpoint_without_a_record_of_its_inputs_resumes(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    line = (tmp_path / "job/run_it002_optimiser.star").read_text().splitlines()[1]
    run = jobs.run_firn(tmp_path, "job", [*line.split()[1:], "--resume"]).succeeded()
    assert "after iteration 2" in run.stdout and "Refinement has converged" in run.stdout
    assert not list(run.folder.glob("earlier_*"))


# ---- Options ----


def test_new_options_take_effect_and_are_stored(first):
    flags = "--iter 4 --healpix_order 2 --sigma_ang 9 --tau2_fudge 3 --no_norm --offset 7"
    second = continued(first, 3, "second", f"{flags} --fix_sigma_offset").succeeded()
    third = continued(second, 4, "third", "--iter 5 --sigma_psi 11 --forget maxsig").succeeded()
    expected = {
        ("sampling", "HealpixOrder"): 2,
        ("sampling", "PsiStep"): 15,
        ("model", "SigmaPriorRotAngle"): 9,
        ("model", "SigmaPriorPsiAngle"): 11,
        ("model", "Tau2FudgeFactor"): 3,
        ("model", "SigmaOffsetsAngst"): 7,
        ("optimiser", "DoCorrectNorm"): 0,
        ("optimiser", "MaximumSignificantPoses"): -1,
        ("optimiser", "DoZeroMask"): 1,
    }
    assert {key: general(third, 5, key[0]).reals(key[1])[0] for key in expected} == expected


def test_a_sampling_turns_skipped_alignment_on_again(first):
    second = continued(first, 3, "second", "--iter 4 --skip_align").succeeded()
    for flags, skips in (("", 1), ("--healpix_order 1 --offset_range 2", 0)):
        third = continued(second, 4, f"third{skips}", f"--iter 5 {flags}").succeeded()
        assert general(third, 5, "optimiser").integers("DoSkipAlign")[0] == skips
        assert bool(list(third.folder.glob("*.bild"))) != skips


def test_the_first_line_may_be_repeated(first):
    assert_same(first, continued(first, 2, "next", " ".join(TINY.words[:-2])).succeeded(), 3, "d2")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--K 2", "--K 2: the job started with 1"),
        ("--i truth.star", "started with particles.star"),
        ("--helix", "--helix: the job started without it"),
        ("--iter 1", "iteration 2 is done already"),
        ("--forget sym", "'sym' is not an option that a continued job can change"),
        ("--force_converge", "auto-refinement"),
    ],
)
def test_an_option_that_cannot_take_effect_is_an_error(first, flags, phrase):
    assert_refused(continued(first, 2, "next", flags), phrase)


def test_any_file_name_survives_a_checkpoint(tmp_path):
    name = "my 'mask' \\n #1 .mrc"
    shutil.copy(TINY.write(tmp_path) / "lobe.mrc", tmp_path / name)
    words = [*TINY.words, "--solvent_mask", name, "--iter", "2"]
    whole = jobs.run_firn(tmp_path, "a job", words).succeeded()
    rest = continued(whole, 1, "rest").succeeded()
    maps = [mrc.read(run.folder / "run_it002_class001.mrc") for run in (whole, rest)]
    assert comparison.relative_error(*maps) < 1e-3


# ---- Damage ----

DAMAGE = {
    "is missing": Path.unlink,
    "is cut short": lambda path: os.truncate(path, path.stat().st_size - 40),
    "was altered": lambda path: path.write_bytes(path.read_bytes().replace(b"1", b"2", 1)),
}


@pytest.mark.parametrize(
    ("member", "cause"),
    [("class001.mrc", cause) for cause in ("is missing", "is cut short")]
    + [(f"{kind}.star", "was altered") for kind in ("data", "model", "sampling", "optimiser")]
    + [("optimiser.star", "is cut short")],
)
def test_a_damaged_member_is_named_with_the_newest_complete_checkpoint(first, member, cause):
    DAMAGE[cause](first.folder / f"run_it003_{member}")
    (first.folder / "run_it002_data.star").unlink()
    assert_refused(
        continued(first, 3, "next", "--iter 4"),
        f"'first/run_it003_{member}'",
        cause,
        "newest complete checkpoint is first/run_it001_optimiser.star",
    )


def test_the_record_has_sizes_and_checksums_as_documented(first):
    text = (first.folder / "run_it003_optimiser.star").read_bytes()
    assert text.splitlines()[2] == b"# firn format 1"
    body, end = text.rsplit(b"# firn end ", 1)
    assert int(end, 16) == zlib.crc32(body)
    files = re.findall(r"(?m)^# firn file (\d+) (\w+) (.*)$", text.decode())
    assert len(files) == 4
    for size, checksum, name in files:
        content = (first.folder / name).read_bytes()
        assert (int(size), int(checksum, 16)) == (len(content), zlib.crc32(content))


def test_a_newer_format_is_refused_and_left_alone(first):
    path = first.folder / "run_it003_optimiser.star"
    path.write_text(path.read_text().replace("# firn format 1", "# firn format 2"))
    before = contents(first.folder)
    for run in (continued(first, 3, "next"), again(first)):
        assert_refused(run, "format 2", "newer firn")
    assert contents(first.folder) == before


def test_a_checkpoint_may_move_and_be_gzipped(first):
    moved = jobs.Outcome(first.project, "moved", 0, "", "")
    first.folder.rename(moved.folder)
    for path in moved.folder.glob("run_it002_[cd]*"):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    rest = continued(moved, 2, "rest").succeeded()
    assert_same_tables(moved, rest, 3)


def test_the_loaded_checkpoint_is_not_written_again(first):
    before = {name: data for name, data in contents(first.folder).items() if "_it0" in name}
    continued(first, 3, "first", "--iter 4").succeeded()
    assert contents(first.folder).items() > before.items()


# ---- Resuming ----


def test_resume_starts_afresh_and_then_has_nothing_to_do(first):
    assert "starts afresh" in first.stdout
    before = contents(first.folder)
    (first.project / "stack00.mrcs").unlink()
    assert "finished already" in again(first, "--j 2").succeeded().stdout
    assert contents(first.folder) == before


def test_resume_passes_over_what_is_damaged(first, master):
    (first.folder / "run_it003_optimiser.star").unlink()
    DAMAGE["is cut short"](first.folder / "run_it002_class001.mrc")
    run = again(first).succeeded()
    assert "run_it002_class001.mrc' is cut short" in run.stderr
    assert re.findall(r"Expectation iteration (\d)", run.stdout) == ["2", "3"]
    assert_same(master, run, 3, "d2")


def test_resume_does_not_take_or_overwrite_another_lines_checkpoints(first):
    before = contents(first.folder)
    assert_refused(again(first, "--tau2_fudge 2"), "comes from another command line")
    assert contents(first.folder) == before


def test_a_requeued_continuation_ignores_the_old_runs_later_checkpoints(first):
    for expected in (["2"], []):
        run = continued(first, 1, "first", "--iter 2 --tau2_fudge 2 --resume").succeeded()
        assert re.findall(r"Expectation iteration (\d)", run.stdout) == expected


def test_resume_of_a_converged_refinement_succeeds(tmp_path):
    case = TINY.with_flags(HALVES)
    begun = jobs.run_firn(case.write(tmp_path), "job", case.words).succeeded()
    assert_refused(continued(begun, 1, "next", "--healpix_order 2"), "chooses its own sampling")
    for phrase in ("Refinement has converged", "finished already"):
        assert phrase in continued(begun, 1, "job", "--force_converge --resume").succeeded().stdout


# ---- RELION's checkpoints ----


@pytest.fixture(scope="module", params=["classes", "halves"])
def relion(request, projects):
    """Two iterations on a grid that stays put, so that both programs search the same samples."""
    case = CASES[request.param].with_flags("--perturb 0")
    run = jobs.run_relion(projects(request.param), "relion", case.words)
    assert run.status == 0, run.stderr
    return case, run


def test_firn_continues_a_run_of_relion(relion):
    case, run = relion
    limit = "--auto_iter_max 2" if case.settings.split_random_halves else ""
    assert_same(continued(run, 1, "rest", limit).succeeded(), run, 2, case.specimen.symmetry)


@pytest.mark.parametrize("member", ["class001.mrc", "data.star", "model.star"])
def test_relions_members_are_checked_for_their_length(relion, tmp_path, member):
    shutil.copytree(relion[1].project, tmp_path, dirs_exist_ok=True)
    run = jobs.Outcome(tmp_path, "relion", 0, "", "")
    path = max(run.folder.glob(f"run_it002_*{member}"))
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-5]))
    assert_refused(continued(run, 2, "next"), path.name, "is relion/run_it001_optimiser.star")


def test_the_noise_of_relion_3s_groups_is_pooled(tmp_path):
    case = TINY.with_specimen(optics=("plain", "plain"), count=26)
    run = jobs.run_relion(case.write(tmp_path), "relion", case.words).succeeded()
    rest = continued(run, 1, "rest").succeeded()
    old, new = (star.read(job.folder / "run_it001_model.star") for job in (run, rest))
    counts = old["model_groups"].reals("GroupNrParticles")
    for optics, groups in ((1, [0, 1]), (2, [2, 3])):
        spectra = [old[f"model_group_{g + 1}"].reals("Sigma2Noise") for g in groups]
        expected = np.average(spectra, axis=0, weights=counts[groups])
        found = new[f"model_optics_group_{optics}"].reals("Sigma2Noise")
        np.testing.assert_allclose(found, expected, rtol=1e-5)
