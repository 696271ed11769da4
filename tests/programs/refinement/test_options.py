"""Options beyond the reference: against RELION where it can be followed, else by their effect."""

import numpy as np
import pytest

from support import comparison, jobs, mrc, star, truth
from support.cases import HALVES, TINY, Case, small
from support.edits import edit_values, with_second_images, without_optics_table
from support.options import OPTIONS


def run_case(case, project, backend, name="job", ranks=0):
    return jobs.run_firn(project, name, case.words + backend, ranks).succeeded()


def read_block(run, number, kind, block):
    return star.read(run.project / f"{run.stem(number)}_{kind}.star")[block]


@pytest.mark.parametrize("name", [name for name, case in OPTIONS.items() if case.relion])
def test_firn_agrees_with_relion(projects, usual_run, name):
    relion = jobs.run_relion(projects(name), "relion", OPTIONS[name].words)
    assert relion.status == 0, relion.stderr
    case = OPTIONS[name]
    assert not comparison.job_violations(case, usual_run(name), relion, case.not_in_relion)


@pytest.mark.parametrize("name", OPTIONS)
def test_gpu_agrees_with_the_cpu(device, projects, usual_run, name):
    run = run_case(OPTIONS[name], projects(name), device, "device")
    assert not comparison.job_violations(OPTIONS[name], run, usual_run(name))


@pytest.mark.parametrize("path", ["uncached", "stream", "small"])
@pytest.mark.parametrize("name", ["given_poses", "smaller_box", "tube", "screw"])
def test_other_gpu_paths_agree_with_the_cpu(device, projects, usual_run, name, path):
    words, environment = OPTIONS[name].words + device, {"FIRN_GPU_PATHS": path}
    run = jobs.run_firn(projects(name), path, words, environment=environment).succeeded()
    assert not comparison.job_violations(OPTIONS[name], run, usual_run(name))


@pytest.mark.parametrize("name", ["screw_search", "smoothing"])
def test_ranks_do_not_change_the_result(projects, usual_run, name):
    run = run_case(OPTIONS[name], projects(name), [], "ranks", ranks=3)
    assert not comparison.job_violations(OPTIONS[name], run, usual_run(name))


def test_skip_maximize_writes_the_poses_of_one_iteration_and_no_map(tmp_path, backend):
    whole = run_case(TINY, TINY.write(tmp_path), backend, "whole")
    once = run_case(TINY.with_flags("--skip_maximize"), tmp_path, backend)
    found, expected = (read_block(*at, "data", "particles") for at in ((once, None), (whole, 1)))
    assert truth.angles(found) == pytest.approx(truth.angles(expected))
    assert truth.origins(found) == pytest.approx(truth.origins(expected))
    assert not list(once.folder.glob("run_it001*"))


def test_a_reference_and_a_mask_of_another_pixel_size_are_resampled(tmp_path, backend):
    """RELION 3.1 refines on the reference's grid instead."""
    case = Case("native", small(count=4), "--solvent_mask mask.mrc --trust_ref_size")
    native = run_case(case, case.write(tmp_path), backend, "native")
    frequencies = np.fft.fftfreq(24)
    finer = np.cos(2 * np.pi * (np.arange(-16, 16)[:, None, None] * 3.5 / 4
        - np.arange(-12, 12)[:, None]) * frequencies).mean(axis=2)  # fmt: skip
    finer[np.abs(np.arange(-16, 16)) * 3.5 > 48] = 0

    def interpolate(volume):
        return np.einsum("az,by,cx,zyx->abc", finer, finer, finer, volume, optimize=True)

    for name in ("class1.mrc", "mask.mrc"):
        edit_values(name, interpolate, pixel=3.5)(tmp_path)
    resampled = run_case(case, tmp_path, backend)
    for number in (0, 1):
        maps = [mrc.read(tmp_path / f"{r.stem(number)}_class001.mrc") for r in (resampled, native)]
        assert comparison.relative_error(*maps) < 0.01


def test_an_old_file_is_converted_as_by_relion(tmp_path):
    specimen = small(count=4, optics=("magnified", "tilted"), posed=True, priors=True)
    case = Case("old", specimen, "--iter 1", edit=without_optics_table)
    runs = run_case(case, case.write(tmp_path), []), jobs.run_relion(tmp_path, "relion", case.words)
    for block, labels in {
        "optics": "ImagePixelSize ImageSize Voltage AmplitudeContrast BeamTiltX BeamTiltY",
        "particles": "OpticsGroup OriginXAngst OriginYAngst OriginXPriorAngst DefocusU",
    }.items():
        ours, theirs = (read_block(run, 0, "data", block) for run in runs)
        for label in labels.split():
            assert ours.reals(label) == pytest.approx(theirs.reals(label), abs=1e-5), label


def centre_of_mass(run, number):
    """Of the positive density, in pixels along z, y and x."""
    mass = np.maximum(mrc.read(run.project / f"{run.stem(number)}_class001.mrc"), 0)
    return np.tensordot(np.indices(mass.shape) - len(mass) // 2, mass, 3) / mass.sum()


def test_center_classes_moves_the_centre_of_mass_to_the_origin(tmp_path, backend):
    """The specimen is lopsided. RELION 3.1 lacks the option."""
    case = Case("lopsided", small(symmetry="c1", contrast=3, posed=True), "--skip_rotate", 2)
    shift = edit_values("class1.mrc", lambda volume: np.roll(volume, 2, axis=0))
    shift(case.write(tmp_path))
    plain = run_case(case, tmp_path, backend, "plain")
    centred = run_case(case.with_flags("--center_classes"), tmp_path, backend)
    before, after = (np.linalg.norm(centre_of_mass(run, 1)) for run in (plain, centred))
    assert before > 0.7 and after < 0.3 * before


def test_solvent_correct_fsc_is_the_masked_curve_less_what_the_mask_adds(tmp_path, backend):
    """Beyond the first shells the curve rests on random phases, so only its trend is known."""
    flags = f"{HALVES} --solvent_mask lobe.mrc --solvent_correct_fsc --incr_size 10"
    case = Case("corrected", small(count=40, symmetry="c2", contrast=0.8), flags)
    run = run_case(case, case.write(tmp_path), backend)
    halves = [mrc.read(run.folder / f"run_it001_half{h}_class001_unfil.mrc") for h in (1, 2)]
    masked = truth.fsc(*(half * mrc.read(tmp_path / "lobe.mrc") for half in halves))
    first_corrected = np.argmax(truth.fsc(*halves) < 0.8) + 2
    found = comparison.read_iteration(run, 1).models[0].classes[0].fsc
    assert 2 < first_corrected < len(found) - 2
    assert found[:first_corrected] == pytest.approx(masked[:first_corrected], abs=1e-4)
    assert found[first_corrected:] != pytest.approx(masked[first_corrected:], abs=0.01)
    assert (
        found.min() >= 0 and found[first_corrected:].mean() < masked[first_corrected:].mean() + 0.1
    )


def test_auto_sampling_refines_the_grid_of_a_classification(tmp_path, backend):
    """RELION 3.1 lacks the option."""
    flags = "--auto_sampling --auto_local_healpix_order 2 --maxsig 20"
    case = Case("automatic", small(box=16, pixel=6.0, contrast=2), flags, 9)
    run = run_case(case, case.write(tmp_path), backend)
    first, last = (read_block(run, n, "sampling", "sampling_general") for n in (1, 9))
    assert (first.real("HealpixOrder"), last.real("HealpixOrder") > 1) == (1, True)
    assert last.real("OffsetStep") < first.real("OffsetStep")
    sigma = read_block(run, 9, "model", "model_general").real("SigmaPriorPsiAngle")
    assert sigma == pytest.approx(last.real("PsiStep"))


def test_fast_subsets_start_with_fresh_draws_of_1500_particles(tmp_path, backend):
    specimen = small(count=20, box=12, pixel=8.0, posed=True)
    case = Case("subsets", specimen, "--fast_subsets --skip_align", 20)
    blocks = star.read(case.write(tmp_path) / "particles.star")
    blocks["particles"] = {label: column * 100 for label, column in blocks["particles"].items()}
    star.write(tmp_path / "particles.star", blocks)
    run = run_case(case, tmp_path, backend)

    def visited(number):
        return np.sum(read_block(run, number, "data", "particles").integers("ClassNumber") > 0)

    def noise_of_the_map(number):
        return read_block(run, number, "model", "model_class_1").reals("ReferenceSigma2")[2]

    assert visited(1) == 1500
    assert visited(2) == pytest.approx(1500 + 0.75 * 500, abs=40)
    assert noise_of_the_map(6) / noise_of_the_map(5) == pytest.approx(0.75, abs=0.05)


# ---- Ending an auto-refinement by hand ----

UNFINISHED = Case("unfinished", small(), f"{HALVES} --perturb 0", edit=with_second_images)


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory):
    return run_case(UNFINISHED, UNFINISHED.write(tmp_path_factory.mktemp("unfinished")), [])


def ending(unfinished, flag):
    checkpoint = f"{unfinished.stem(1)}_optimiser.star"
    return ["--continue", checkpoint, "--dont_combine_weights_via_disc", flag]


def check_same_end(run, other):
    states = [comparison.read_iteration(job.succeeded(), 2) for job in (run, other)]
    assert not comparison.violations(comparison.errors(*states, "d2"), comparison.MOVED_BY_TIES)


def test_a_forced_end_agrees_with_relion(unfinished):
    """The last iteration inserts the images of rlnReconstructImageName."""
    words = ending(unfinished, "--force_converge")
    relion = jobs.run_relion(unfinished.project, "relion", words, ranks=3)
    check_same_end(jobs.run_firn(unfinished.project, "firn", words), relion)


def test_joining_the_halves_ends_the_refinement(unfinished):
    """RELION 3.1 does not stop after this flag, so it is no oracle."""
    flags = "--join_random_halves", "--force_converge"
    check_same_end(
        *(jobs.run_firn(unfinished.project, f[2:], ending(unfinished, f)) for f in flags)
    )


def test_a_forced_end_on_the_gpu_agrees_with_the_cpu(device, unfinished):
    words = ending(unfinished, "--force_converge")
    run = jobs.run_firn(unfinished.project, "device", words + device)
    check_same_end(run, jobs.run_firn(unfinished.project, "host", words))


def test_only_the_last_iteration_inserts_the_second_images(unfinished, backend):
    """They are the first images, inverted."""
    run = jobs.run_firn(
        unfinished.project, "last", ending(unfinished, "--force_converge") + backend
    )
    run.succeeded()
    known = mrc.read(unfinished.project / "class1.mrc")
    before = mrc.read(unfinished.folder / "run_it001_half1_class001.mrc")
    assert truth.fsc(before, known)[1:4].min() > 0.8
    assert truth.fsc(mrc.read(run.folder / "run_class001.mrc"), known)[1:4].max() < -0.8
