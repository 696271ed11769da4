"""Whole helical jobs. Single iterations are compared with RELION's in test_options.py."""

import re
from dataclasses import replace

import numpy as np
import pytest

from support import comparison, jobs, mrc, star, truth
from support.cases import HALVES, Case
from support.edits import drop_column, edit_table
from support.filaments import SEGMENTS, Filaments
from support.options import OPTIONS, SCREW

# A user's classification of a C14 tube, with the diameters halved to fit the specimen.
TUBE_FLAGS = """--i particles.star --ref class1.mrc --ini_high 40 --dont_combine_weights_via_disc
    --pool 3 --pad 2 --skip_gridding --ctf --ctf_intact_first_peak --iter 25 --tau2_fudge 4
    --particle_diameter 300 --K 3 --flatten_solvent --zero_mask --oversampling 1 --healpix_order 2
    --offset_range 5 --offset_step 2 --sym C14 --norm --scale
    --helix --helical_inner_diameter 195 --helical_outer_diameter 260 --ignore_helical_symmetry
    --helical_keep_tilt_prior_fixed --sigma_tilt 5 --sigma_psi 3.33333 --sigma_rot 0
    --j 1 --random_seed 1 --keep_grey_scale"""
TUBE = Case(
    "tube",
    Filaments(
        count=100,
        box=32,
        pixel=10.5,
        symmetry="c14",
        contrast=2.9,  # along the axis; a side view with its CTF has 0.5
        deviation=1,
        optics=("plain",),
        micrographs=2,
        twist_deg=8,
        rise=84,
        radius=113,
        width=12,
    ),
)


@pytest.fixture(scope="module")
def tube(tmp_path_factory):
    return TUBE.write(tmp_path_factory.mktemp("tube"))


def turn(first, second, period=360):
    return np.abs((first - second + period / 2) % period - period / 2)


def errors_across(run, number):
    """Of the origins, in angstrom."""
    found, known = (
        star.read(run.project / name)["particles"]
        for name in (f"{run.stem(number)}_data.star", "truth.star")
    )
    psi = np.radians(known.reals("AnglePsi"))
    return np.sum(
        (truth.origins(found) - truth.origins(known)) * np.c_[np.sin(psi), np.cos(psi)], 1
    )


def check_priors(found):
    assert turn(found.reals("AnglePsiPrior"), found.reals("AnglePsi")).max() < 1e-4
    assert set(found.reals("AngleTiltPrior")) == {90}
    assert set(found.reals("AnglePsiFlipRatio")) == {0.5}
    assert np.abs(found.reals("AngleTilt") - 90).max() < 15 + 7.5


def check_tube(run):
    assert run.succeeded().stderr == ""
    known = star.read(run.project / "truth.star")["particles"]
    first, last = (star.read(run.folder / f"run_it{n:03}_data.star")["particles"] for n in (1, 25))
    check_priors(first)
    check_priors(last)
    psi = known.reals("AnglePsi")
    assert np.mean(turn(first.reals("AnglePsi"), psi) < 90) > 0.7  # the priors have half right
    assert np.median(turn(last.reals("AnglePsi"), psi, 180)) < 3.75  # half a fine step
    assert np.sqrt(np.mean(errors_across(run, 25) ** 2)) < 4.5

    largest = np.argmax(np.bincount(last.integers("ClassNumber")))
    volume = mrc.read(run.folder / f"run_it025_class{largest:03}.mrc")
    assert truth.fsc(volume, mrc.read(run.project / "class1.mrc"))[1:4].min() > 0.7


def test_a_tube_is_classified_on_three_ranks(tube):
    check_tube(jobs.run_firn(tube, "ranks", TUBE_FLAGS.split(), ranks=3))


def test_a_tube_is_classified_by_two_followers_on_one_gpu(device, tube):
    check_tube(jobs.run_firn(tube, "shared", [*TUBE_FLAGS.split(), *device, "0:0"], ranks=3))


def test_a_missing_gpu_is_an_error_that_lists_the_devices(device, tube):
    words, only_one = [*TUBE_FLAGS.split(), *device, "6:7"], {"CUDA_VISIBLE_DEVICES": "0"}
    run = jobs.run_firn(tube, "missing", words, ranks=3, environment=only_one)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.search(r"ERROR:.*\b6\b.*\b0\b", run.stderr, re.DOTALL), run.stderr


@pytest.fixture(scope="module")
def short_tube(tmp_path_factory):
    """Two filaments and one iteration."""
    case = TUBE.with_specimen(count=2 * SEGMENTS)
    project = case.write(tmp_path_factory.mktemp("short_tube"))
    return case, jobs.run_firn(project, "all", [*TUBE_FLAGS.split(), "--iter", "1"]).succeeded()


# The other flags are hints and defaults, or are needed for the job to run.
OPTIONAL = """ini_high ctf ctf_intact_first_peak tau2_fudge flatten_solvent zero_mask offset_range
    sym norm scale helix helical_inner_diameter helical_keep_tilt_prior_fixed sigma_tilt
    sigma_psi"""
CHANGED = {"particle_diameter": 280, "helical_outer_diameter": 240, "sigma_rot": 3}


@pytest.mark.parametrize("flag", [*OPTIONAL.split(), *CHANGED])
def test_each_flag_of_the_tube_has_an_effect(short_tube, flag):
    case, whole = short_tube
    other = f"--{flag} {CHANGED[flag]} " if flag in CHANGED else ""
    words = re.sub(rf"--{flag}\s[^-]*", other, TUBE_FLAGS).split()
    run = jobs.run_firn(whole.project, flag, [*words, "--iter", "1"]).succeeded()
    assert comparison.job_violations(case, run, whole)


def test_the_flip_ratio_is_the_chance_of_the_other_polarity(tmp_path, backend):
    """With no signal the prior decides. RELION honours the ratio only for some psi priors."""
    for ratio in (0.1, 0.9):
        case = OPTIONS["likely_polarity"].with_specimen(contrast=1e-3, flip_ratio=ratio, count=20)
        run = jobs.run_firn(case.write(tmp_path), "job", case.words + backend).succeeded()
        before, after = (
            star.read(run.folder / f"run_it00{n}_data.star")["particles"].reals("AnglePsiPrior")
            for n in (0, 1)
        )
        assert np.mean(turn(before, after) > 90) == round(ratio)


def test_origins_in_symmetry_mode_are_right_across_the_filament(tmp_path, backend):
    """The true offsets scatter by 2.7 angstrom, and the fine step is 1."""
    case = Case("across", Filaments(contrast=2), f"{SCREW} --offset_step 0.5 --ini_high 10", 2)
    run = jobs.run_firn(case.write(tmp_path), "job", case.words + backend).succeeded()
    assert np.sqrt(np.mean(errors_across(run, 2) ** 2)) < 1.5


def test_half_sets_keep_filaments_whole_and_are_balanced(tmp_path):
    case = Case("split", Filaments(count=6 * SEGMENTS, micrographs=2), f"{SCREW} {HALVES}")
    drop_column("particles", "RandomSubset")(case.write(tmp_path))

    def halves(seed):
        run = jobs.run_firn(tmp_path, seed, [*case.words, "--random_seed", seed]).succeeded()
        table = star.read(run.folder / "run_it001_data.star")["particles"]
        filaments = table.integers("RandomSubset").reshape(-1, SEGMENTS)
        assert (filaments == filaments[:, :1]).all()
        return filaments[:, 0].tolist()

    splits = [halves(seed) for seed in "123"]
    assert all(sorted(split) == [1, 1, 1, 2, 2, 2] for split in splits)
    assert len(set(map(tuple, splits))) > 1
    edit_table("particles", lambda table: table.update(RandomSubset=[1, 2] * 3 * SEGMENTS))(
        tmp_path
    )
    assert halves("01") == splits[0]  # given halves that divide filaments are drawn again
    drop_column("particles", "HelicalTubeID")(tmp_path)
    assert sorted(halves("4")) == [1, 1, 1, 2, 2, 2]  # by micrograph
    edit_table("particles", lambda table: table.update(MicrographName=["a.mrc"] * 6 * SEGMENTS))(
        tmp_path
    )
    run = jobs.run_firn(tmp_path, "one", case.words)
    assert run.markers == ["FAILURE"] and "--keep_halves" in run.stderr
    jobs.run_firn(tmp_path, "kept", [*case.words, "--keep_halves"]).succeeded()


def test_a_helical_refinement_finds_the_twist_and_the_rise(tmp_path, backend):
    flags = f"{HALVES} --auto_local_healpix_order 2 --auto_ignore_angles --helical_nr_asu 3"
    case = replace(OPTIONS["screw_search"], iterations=0).with_flags(f"{flags} --perturb 0.5")
    run = jobs.run_firn(case.write(tmp_path), "job", case.words + backend).succeeded()
    classes = star.read(run.folder / "run_model.star")["model_classes"]
    assert classes.real("HelicalTwist") == pytest.approx(case.specimen.twist_deg, abs=1)
    assert classes.real("HelicalRise") == pytest.approx(case.specimen.rise, abs=0.3)
    steps = [
        star.read(run.folder / name)["sampling_general"].real("HelicalOffsetStep")
        for name in ("run_it001_sampling.star", "run_sampling.star")
    ]
    assert 0 < steps[1] < steps[0]
