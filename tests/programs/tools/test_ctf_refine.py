"""firn_ctf_refine against planted errors and against RELION, and the ways it must fail."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.fft import fftshift, ifftshift

from support import jobs, maps, mrc, planted, star

RESULT = "particles_ctf_refine.star"
CYCLE = (
    "--fit_beamtilt --odd_aberr_max_n 3 --fit_aberr",
    "--fit_aniso",
    "--fit_defocus --fit_mode fpmff",
)
EVERYTHING = " ".join(CYCLE)
BACKEND = []


@pytest.fixture(scope="module", params=["cpu", "gpu"], autouse=True)
def backend(request):
    """Every test runs on each backend, in projects of its own."""
    BACKEND[:] = request.getfixturevalue("device") if request.param == "gpu" else []


def start(project, name, flags, particles="particles.star", program="firn", ranks=0):
    words = ["--i", particles, "--f", "post.star", "--o", f"{name}/", "--j", "1", *flags.split()]
    words += BACKEND if program == "firn" else []
    return jobs.run_companion(project, name, f"{program}_ctf_refine", words, ranks)


def fit(project, name, flags, *rest, **named):
    """Gives the path of the new particles."""
    return start(project, name, flags, *rest, **named).succeeded().folder / RESULT


def edited(project, name, edit, source="truth.star"):
    blocks = star.read(project / source)
    edit(blocks["optics"], blocks["particles"])
    star.write(project / name, blocks)
    return name


def add(table, labels, values):
    for label in labels.split():
        table[label] = list(table.reals(label, 0) + values)


def by_micrograph(table, values):
    return np.asarray(values)[np.unique(table["MicrographName"], return_inverse=True)[1]]


@pytest.fixture(scope="module")
def refined(tmp_path_factory, backend):
    """A refinement on the wrong values, with its own poses, half maps and FSC."""
    flags = f"{planted.ERRORS} --particles 400 --per_micrograph 40 --optics_groups 2 --snr 1"
    project = planted.simulate(tmp_path_factory.mktemp("refined"), flags)
    jobs.run_firn(project, "wrong", ["--i", "particles.star", *planted.REFINE.split()]).succeeded()
    halves = [f"wrong/run_half{half}_class001_unfil.mrc" for half in (1, 2)]
    masked = (mrc.read(project / name) * mrc.read(project / "mask.mrc") for name in halves)
    planted.write_postprocess(project / "post.star", halves, maps.fsc(*masked))
    return project


@pytest.fixture(scope="module")
def exact(tmp_path_factory, backend):
    """Strong particles, with the true map for both halves."""
    flags = "--particles 60 --per_micrograph 20 --snr 100 --trefoil 1 --fourth_order 1"
    flags += " --beam_tilt 4 --anisotropy 3 --hide_optics"
    project = planted.simulate(tmp_path_factory.mktemp("exact"), flags)
    fsc = np.ones(planted.BOX // 2 + 1)
    planted.write_postprocess(project / "post.star", ["truth_1.mrc"] * 2, fsc)
    return project


# ---- Planted errors ----


def cycle(project, program):
    path = "wrong/run_data.star"
    for number, flags in enumerate(CYCLE):
        path = fit(project, f"{program}{number}", flags, path, program)
    return planted.errors(path, project / "truth.star")


def test_one_job_removes_most_of_each_error(refined):
    run = start(refined, "all", EVERYTHING, "wrong/run_data.star").succeeded()
    before = planted.errors(refined / "particles.star", refined / "truth.star")
    after = planted.errors(run.folder / RESULT, refined / "truth.star")
    assert all(after[name] < 0.45 * before[name] for name in before), after
    assert 250 < int(re.search(r"off by about (\d+) A", run.stdout)[1]) < 350
    assert run.stderr == ""
    assert (run.folder / "logfile.pdf").read_bytes().startswith(b"%PDF")


def test_three_jobs_leave_no_more_error_than_relions(refined):
    theirs, ours = cycle(refined, "relion"), cycle(refined, "firn")
    # Where both are limited by the same noise, they come out within a few per cent.
    assert all(ours[name] < 1.05 * theirs[name] for name in ours), (ours, theirs)


def test_exact_values_stay(exact):
    left = planted.errors(fit(exact, "stay", EVERYTHING, "truth.star"), exact / "truth.star")
    assert left["defocus"] < 15 and left["tilt"] < 0.03 and left["anisotropy"] < 0.05, left


def test_large_aberrations_are_found_together(exact):
    """The tilt turns the phase at Nyquist by 8 radians."""
    path = fit(exact, "large", "--fit_beamtilt --odd_aberr_max_n 5 --fit_aberr --fit_aniso")
    assert planted.errors(path, exact / "truth.star")["anisotropy"] < 0.1
    path = fit(exact, "kept", EVERYTHING + " --keep_astig --fit_mode fffff")
    found, truth = star.read(path), star.read(exact / "truth.star")
    assert found["particles"]["DefocusU"] == truth["particles"]["DefocusU"]
    assert planted.errors(path, exact / "truth.star")["tilt"] < 0.1


def test_zernike_terms_give_the_planted_phases(exact):
    def forget(optics, _):
        for label in ("BeamTiltX", "BeamTiltY", "OddZernike", "EvenZernike"):
            del optics[label]

    flags = "--fit_beamtilt --odd_aberr_max_n 5 --fit_aberr --even_aberr_max_n 6"
    paths = (fit(exact, "terms", flags, edited(exact, "bare.star", forget)), exact / "truth.star")
    found, truth = (phases(star.read(path)["optics"]) for path in paths)
    assert np.abs(found - truth).max() < 0.1


def phases(optics):
    """The odd and the even one, on three rings."""
    ring = np.outer([0.1, 0.18, 0.26], np.exp(1j * np.linspace(0, np.pi, 12))).ravel()
    s = np.stack([ring.real, ring.imag], 1)
    odd, even = (planted.zernike_phases(optics, f"{kind}Zernike", s)[0] for kind in ("Odd", "Even"))
    tilt = np.abs(ring) ** 2 * (s @ planted.tilts(optics)[0])
    return np.array([odd - 2e-3 * np.pi * 2.7e7 * planted.WAVELENGTH**2 * tilt, even])


def test_a_beam_tilt_alone_keeps_the_other_terms(exact):
    name = edited(exact, "tilted.star", lambda optics, _: add(optics, "BeamTiltX", 0.7))
    path = fit(exact, "tilt", "--fit_beamtilt --xr0_t 6 --xr1_t 5", name)
    assert planted.errors(path, exact / "truth.star")["tilt"] < 0.03
    assert (
        star.read(path)["optics"]["OddZernike"] == star.read(exact / name)["optics"]["OddZernike"]
    )


def test_each_letter_of_the_mode_fits_its_value(exact):
    def spoil(_, table):
        add(table, "DefocusU DefocusV", by_micrograph(table, [-1500, 200, 900]))
        add(table, "DefocusU", by_micrograph(table, [200, -300, 100]))
        add(table, "PhaseShift CtfBfactor", by_micrograph(table, [15, -10, 5]))
        add(table, "SphericalAberration", by_micrograph(table, [1.7, 3.5, 2.7]))

    name = edited(exact, "spoilt.star", spoil)
    for mode, slack in (("mmmmm", 1), ("mpmmm", 1), ("ppppp", 5)):
        path = fit(exact, mode, f"--fit_defocus --fit_mode {mode}", name)
        table, left = star.read(path)["particles"], planted.errors(path, exact / "truth.star")
        assert left["defocus"] < 10 * slack and left["astigmatism"] < 10 * slack, mode
        assert planted.rms(table.reals("PhaseShift")) < 0.5 * slack, mode
        assert planted.rms(table.reals("SphericalAberration") - 2.7) < 0.05 * slack, mode
        assert planted.rms(table.reals("CtfBfactor")) < 3 * slack, mode
        assert len(set(table["PhaseShift"])) == (60 if mode[0] == "p" else 3)


def test_other_programs_use_a_particles_own_spherical_aberration(exact):
    def project(name, edit):
        words = ["--i", "truth_1.mrc", "--ang", edited(exact, f"{name}.star", edit), "--ctf"]
        jobs.run_companion(exact, name, "firn_project", [*words, "--o", f"{name}/p"]).succeeded()
        return mrc.read(exact / name / "p.mrcs")

    own = project("own", lambda _, table: set_column(table, "SphericalAberration", 9))
    group = project("group", lambda optics, _: set_column(optics, "SphericalAberration", 9))
    # The beam tilt's phase grows with the group's, so only the amplitudes are alike.
    own, group = (np.abs(np.fft.rfft2(images))[:, :-1, :-1] for images in (own, group))
    assert planted.rms(own - group) < 0.01 * planted.rms(own)


def test_a_narrow_prior_lets_a_whole_micrograph_move(exact):
    def spoil(_, table):
        add(table, "DefocusU DefocusV", by_micrograph(table, [0, 1200, 0]))

    name = edited(exact, "off.star", spoil)
    path = fit(exact, "off", "--fit_defocus --bf_only --defocus_spread 10", name)
    assert planted.errors(path, exact / "truth.star")["defocus"] < 20


def test_bfactors_agree_with_relions(refined):
    def columns(program):
        path = fit(refined, f"b_{program}", "--fit_bfacs", "wrong/run_data.star", program)
        return star.read(path)["particles"]

    ours, theirs = columns("firn"), columns("relion")
    for label, limit in (("CtfBfactor", 3), ("CtfScalefactor", 0.03)):
        assert abs(np.median(ours.reals(label) - theirs.reals(label))) < limit
        assert np.corrcoef(ours.reals(label), theirs.reals(label))[0, 1] > 0.9


def test_the_prior_helps_weak_particles(refined):
    flags = "--fit_defocus --fit_mode fpfff --kmin_defocus 4"
    paths = (
        fit(refined, name, flags + extra, "wrong/run_data.star")
        for name, extra in (("prior", ""), ("plain", " --no_defocus_prior"))
    )
    prior, plain = (planted.errors(path, refined / "truth.star")["defocus"] for path in paths)
    assert prior < 250 < plain


# ---- Little to go on ----


@pytest.fixture(scope="module")
def weak(tmp_path_factory, backend):
    """Right values, three particles a micrograph, and half maps from these particles."""
    flags = "--particles 300 --per_micrograph 3 --optics_groups 3 --snr 0.1"
    project = planted.simulate(tmp_path_factory.mktemp("weak"), flags)
    for half in (1, 2):
        words = f"--i truth.star --subset {half} --sym D2 --ctf --j 1 --o half{half}.mrc"
        jobs.run_companion(project, f"h{half}", "firn_reconstruct", words.split()).succeeded()
    halves = ["half1.mrc", "half2.mrc"]
    masked = (mrc.read(project / name) * mrc.read(project / "mask.mrc") for name in halves)
    planted.write_postprocess(project / "post.star", halves, maps.fsc(*masked))
    return project


@pytest.mark.parametrize("mode", ["fpmff", "mmmmf", "mpmff", "ppppf"])
def test_right_values_stay_right(weak, mode):
    run = start(weak, mode, f"{EVERYTHING} --fit_mode {mode}", "truth.star").succeeded()
    left = planted.errors(run.folder / RESULT, weak / "truth.star")
    assert left.pop("defocus") < 15 and max(left.values()) < 1e-3, left
    found = star.read(run.folder / RESULT)
    assert not found["particles"].reals("PhaseShift", 0).any()
    assert found["particles"].reals("SphericalAberration", 2.7) == pytest.approx(2.7)
    for label in ("OddZernike", "EvenZernike"):
        assert set("".join(found["optics"][label])) == set("[0,]")
    assert "astigmatism (U - V) changes by 0 A" in run.stdout
    assert run.stdout.count("changed by 0.00") == 3 * 5


def test_a_strong_or_weak_particle_does_not_pass_for_another_defocus(tmp_path):
    """At 18 A the CTF has not reached its first peak, and grows with the defocus."""
    words = "--o . --particles 200 --box 32 --angpix 9 --snr 3 --defocus_max 15000 --j 1"
    jobs.run_companion(tmp_path, "simulated", "firn_simulate", words.split()).succeeded()
    mrc.write(tmp_path / "mask.mrc", planted.sphere(0.5), 9)
    planted.write_postprocess(tmp_path / "post.star", ["truth_1.mrc"] * 2, np.ones(17))

    def spoil(_, table):
        table["RandomSubset"] = [1, 2] * 100
        table["CtfScalefactor"] = list(np.random.default_rng(1).normal(1, 0.15, 200))

    path = fit(tmp_path, "fit", "--fit_defocus --bf_only", edited(tmp_path, "varied.star", spoil))
    assert planted.errors(path, tmp_path / "truth.star")["defocus"] < 25


def test_only_the_micrograph_and_the_group_that_are_off_change(weak):
    def spoil(optics, table):
        add(optics, "BeamTiltX", np.array([0, 1, 0]))
        off = by_micrograph(table, np.arange(100) == 7)
        add(table, "DefocusU", 500 * off)
        add(table, "DefocusV", -500 * off)

    name = edited(weak, "few.star", spoil)
    run = start(weak, "few", "--fit_beamtilt --fit_defocus --fit_mode fpmff", name).succeeded()
    found, truth = star.read(run.folder / RESULT), star.read(weak / "truth.star")
    z = planted.rings(found) - planted.rings(truth)
    left = np.hypot((z[:, 0, 0] - z[:, 1, 1]) / 2, z[:, 0, 1])
    off = by_micrograph(truth["particles"], np.arange(100) == 7)
    assert left[off].max() < 200 and left[~off].max() < 10
    tilts = np.linalg.norm(planted.tilts(found["optics"]), axis=1)
    assert tilts[1] < 0.3 and tilts[[0, 2]].max() < 0.02
    assert 0.7 < float(re.search(r"group 2: .*changed by (\S+)", run.stdout)[1]) < 1.3


def test_errors_as_small_as_the_noise_are_reduced(weak):
    """No micrograph shows its own error clearly, and a free fit would leave about as much."""

    def spoil(_, table):
        errors = by_micrograph(table, np.random.default_rng(1).normal(0, 80, 100))
        add(table, "DefocusU", errors)
        add(table, "DefocusV", -errors)

    name = edited(weak, "slight.star", spoil)
    paths = (weak / name, fit(weak, "slight", "--fit_defocus --fit_mode fpmff", name))
    before, after = (planted.errors(path, weak / "truth.star")["astigmatism"] for path in paths)
    assert after < 0.7 * before


# ---- The same result ----


@pytest.mark.parametrize("layout", ["ranks", "threads", "little memory"])
def test_the_layout_changes_nothing(refined, layout, monkeypatch):
    def run(name, flags="", ranks=0):
        return fit(refined, name, f"{EVERYTHING} {flags}", "wrong/run_data.star", ranks=ranks)

    alone = refined / "all" / RESULT if (refined / "all" / RESULT).exists() else run("all")
    if layout == "little memory":
        monkeypatch.setenv("FIRN_CPU_PATHS", "small")
        monkeypatch.setenv("FIRN_GPU_PATHS", "small,stream")
    ranks = 2 if BACKEND else 3  # a small card has no room for three
    other = run("other", "--j 3" if layout == "threads" else "", ranks if layout == "ranks" else 0)
    assert max(planted.errors(other, alone).values()) < 1e-2


def test_stacks_of_half_floats_give_the_result_of_the_same_values_in_floats(exact, tmp_path):
    shutil.copytree(exact, tmp_path, dirs_exist_ok=True)
    paths = []
    for name, mode in (("floats", 2), ("halves", 12)):
        for stack in (tmp_path / "Particles").glob("mic????.mrcs"):
            mrc.write(stack, mrc.read(stack).astype(np.float16), planted.ANGPIX, mode=mode)
        paths.append(fit(tmp_path, name, EVERYTHING))
    assert max(planted.errors(*paths).values()) < 1e-2


def test_images_of_another_box_are_compared_at_their_own_scale(exact):
    """The same field of view in an odd box of smaller pixels."""
    for stack in (exact / "Particles").glob("mic????.mrcs"):
        spectra = fftshift(np.fft.fft2(ifftshift(mrc.read(stack), (1, 2))), (1, 2))
        padded = ifftshift(np.pad(spectra, ((0, 0), (2, 3), (2, 3))), (1, 2))
        mrc.write(stack.with_suffix(".wide.mrcs"), fftshift(np.fft.ifft2(padded).real, (1, 2)), 0)

    def widen(optics, table):
        optics["ImageSize"], optics["ImagePixelSize"] = [37], [planted.ANGPIX * 32 / 37]
        table["ImageName"] = [name.replace(".mrcs", ".wide.mrcs") for name in table["ImageName"]]

    truth = edited(exact, "wide.star", widen)
    name = edited(exact, "far.star", lambda _, table: add(table, "DefocusU DefocusV", 400), truth)
    path = fit(exact, "wide", "--fit_defocus --fit_mode fmfff", name)
    assert planted.errors(path, exact / truth)["defocus"] < 15


def test_every_flag_of_relion_is_known():
    theirs, ours = (
        set(
            re.findall(
                r"--\w+", subprocess.run([path, "--help"], capture_output=True, text=True).stdout
            )
        )
        for path in (jobs.relion_program("relion_ctf_refine"), jobs.firn_program("firn_ctf_refine"))
    )
    assert theirs <= ours


# ---- Faults ----


def assert_refused(run, *phrases):
    maps.assert_refused(run, *phrases)
    assert not (run.folder / RESULT).exists()


def set_column(table, label, value):
    table[label] = [value] * table.row_count


BAD_PARTICLES = {
    "rlnRandomSubset": lambda _, table: table.pop("RandomSubset"),
    "rlnRandomSubset is 0": lambda _, table: set_column(table, "RandomSubset", 0),
    "rlnAngleTilt": lambda _, table: table.pop("AngleTilt"),
    "rlnDefocusV": lambda _, table: set_column(table, "DefocusV", "nan"),
    "rlnMicrographName": lambda _, table: table.pop("MicrographName"),
    "--voltage": lambda optics, _: optics.pop("Voltage"),
    "Premultiplied": lambda optics, _: set_column(optics, "CtfDataAreCtfPremultiplied", 1),
    "CtfCorrected": lambda optics, _: set_column(optics, "CtfDataAreCtfCorrected", 1),
    "no spherical aberration": lambda optics, _: set_column(optics, "SphericalAberration", 0),
    "contrast is opposite": lambda _, table: set_column(table, "CtfScalefactor", -1),
    "do not match the half maps": lambda _, table: set_column(table, "OriginXAngst", 76),
}
BAD_FLAGS = {
    "": "nothing to fit",
    "--fit_defocus --fit_mode fpx": "--fit_mode fpx",
    "--fit_bfacs --bfac_min_B 400": "--bfac_max_B",
    "--fit_aniso --kmin_mag 2": "no shell",
    "--fit_aniso --ctf_pad": "--ctf_pad",
    "--fit_aniso --f truth.star": "rlnUnfilteredMapHalf1",
    "--fit_aniso --f truth.star --m1 truth_1.mrc --m2 truth_1.mrc": "data_fsc",
    "--fit_aniso --m2 absent.mrc": "absent.mrc",
    "--fit_aniso --m1 small.mrc": "box 16",
    "--fit_aniso --m1 small.mrc --m2 small.mrc": "17 shells",
    "--fit_aniso --m1 cut.mrc": "cut.mrc",
    "--fit_aniso --mask cut.mrc": "cut.mrc",
}


@pytest.mark.parametrize("phrase", BAD_PARTICLES)
def test_unusable_particles_are_refused(exact, phrase):
    name = edited(exact, "bad.star", BAD_PARTICLES[phrase])
    assert_refused(start(exact, "bad", "--fit_defocus --fit_beamtilt", name), "bad.star", phrase)


@pytest.mark.parametrize("flags", BAD_FLAGS)
def test_unusable_flags_and_maps_are_refused(exact, flags):
    mrc.write(exact / "small.mrc", np.ones((16, 16, 16)), planted.ANGPIX)
    (exact / "cut.mrc").write_bytes((exact / "mask.mrc").read_bytes()[:50000])
    assert_refused(start(exact, "bad", flags), BAD_FLAGS[flags])


def test_a_bad_image_is_named_once_or_skipped(exact, tmp_path):
    shutil.copytree(exact, tmp_path, dirs_exist_ok=True)
    stack = mrc.read(tmp_path / "Particles/mic0002.mrcs")
    stack[4, 3, 3] = np.nan
    mrc.write(tmp_path / "Particles/mic0002.mrcs", stack, planted.ANGPIX)
    assert_refused(start(tmp_path, "stops", "--fit_defocus", "truth.star", ranks=2), "mic0002")
    path = fit(tmp_path, "skips", "--fit_defocus --skip_bad_images", "truth.star")
    skipped = star.read(path.with_name("particles_ctf_refine_skipped.star"))["particles"]
    assert skipped["ImageName"] == ["000005@Particles/mic0002.mrcs"]
    assert star.read(path)["particles"].row_count == 59


def test_an_input_is_never_overwritten(exact):
    (exact / "same").mkdir()
    before = (exact / "truth.star").read_bytes()
    (exact / "same" / RESULT).write_bytes(before)
    maps.assert_refused(start(exact, "same", "--fit_aniso", f"same/{RESULT}"), "overwrite")
    assert (exact / "same" / RESULT).read_bytes() == before


def test_a_request_to_abort_and_a_full_disk_stop_the_job(exact):
    words = ["--i", "truth.star", "--f", "post.star", "--fit_defocus", *BACKEND, "--j", "1", "--o"]
    maps.check_abort(exact, "firn_ctf_refine", [*words, "aborted"])
    assert not (exact / "aborted" / RESULT).exists()
    maps.check_full_disk(exact, "firn_ctf_refine", [*words, "full"])
