"""firn_postprocess against RELION's, under MPI, and on bad input.

Both programs draw the same random phases, so every output must agree to rounding."""

import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest

from support import jobs, maps, mrc, star

BOX, PIXEL = 32, 2.0
INPUT = "--i run_half1.mrc"
USUAL = f"{INPUT} --mask mask.mrc"
CASES = {
    "fitted": f"{USUAL} --auto_bfac --autob_lowres 16 --autob_highres 7 --molweight 40",
    "given": f"{USUAL} --adhoc_bfac -80 --low_pass -1 --half_maps --mtf mtf.star --mtf_angpix 1.5",
    "unweighted": f"{USUAL} --skip_fsc_weighting --low_pass 6 --filter_edge_width 5 --angpix 2.01",
    "plain": f"{USUAL} --skip_fsc_weighting --mtf mtf.star --randomize_at_A 12 --random_seed 7",
    "poor_mask": f"{USUAL} --mask blurred_side.mrc",
    "forced": f"{USUAL} --mask blurred_side.mrc --force_mask",
}
OWN_BLOCKS = ("views", "directions", "directional_fsc")
LOCAL = f"{INPUT} --locres --locres_sampling 16 --adhoc_bfac -40"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The particle is sharper towards +x."""
    folder = tmp_path_factory.mktemp("postprocess")
    points = maps.scattered(60, 9, 1)
    sharp = points[:, 0] > 0
    signal = maps.blobs(BOX, points[sharp], 1.1) + 0.4 * maps.blobs(BOX, points[~sharp], 2.2)
    for half in (1, 2):
        noise = np.random.default_rng(half).normal(size=signal.shape)
        mrc.write(folder / f"run_half{half}.mrc", signal + 0.2 * noise, PIXEL)
    radius = np.sqrt(((np.indices(signal.shape) - BOX // 2) ** 2).sum(axis=0))
    mask = 0.5 + 0.5 * np.cos(np.pi * np.clip((radius - 10) / 4, 0, 1))
    for name, values, pixel in [
        ("mask", mask, PIXEL),
        ("blurred_side", maps.blobs(BOX, np.array([[-13, 0, 0]]), 2.5), PIXEL),
        ("coarse_mask", mask[::2, ::2, ::2], 2 * PIXEL),
        ("bright_mask", 3 * mask, PIXEL),
        ("other_pixel", signal, 3),
        ("bare_half1", signal, 0),
        ("bare_half2", mask, 0),
        ("nan", np.where(signal > 1, np.nan, signal), PIXEL),
    ]:
        mrc.write(folder / f"{name}.mrc", values, pixel)
    (folder / "cut.mrc").write_bytes((folder / "mask.mrc").read_bytes()[:9000])
    frequencies = np.linspace(0, 0.5, 2001)
    curve = {"ResolutionInversePixel": frequencies, "MtfValue": np.exp(-3 * frequencies)}
    star.write(folder / "mtf.star", {"mtf": curve})
    star.write(folder / "zero.star", {"mtf": curve | {"MtfValue": 0.3 - frequencies}})
    star.write(folder / "falling.star", {"mtf": {k: v[::-1] for k, v in curve.items()}})
    star.write(folder / "no_values.star", {"mtf": {"ResolutionInversePixel": frequencies}})
    return folder


def run(project, name, words, program="firn_postprocess", ranks=0):
    words = ["--o", f"{name}/post", *words.split()]
    return jobs.run_companion(project, name, program, words, ranks)


def assert_same_maps(ours, theirs, tolerance=1e-4):
    names = sorted(path.name for path in theirs.folder.glob("*.mrc"))
    assert names == sorted(path.name for path in ours.folder.glob("*.mrc"))
    for name in names:
        expected = mrc.read(theirs.folder / name)
        if "filtered" in name and theirs.name.startswith("relion"):
            expected /= 2  # RELION 3.1 filters the sum of the halves, and 5.0 their mean
        difference = np.abs(mrc.read(ours.folder / name) - expected).max()
        assert difference < tolerance * np.abs(expected).max(), name
        pixels = [mrc.pixel_angstrom(outcome.folder / name) for outcome in (ours, theirs)]
        assert pixels[0] == pytest.approx(pixels[1])


def blocks_of(outcome):
    """RELION puts lines that are not STAR between the curves of local resolution."""
    lines = next(outcome.folder.glob("*.star")).read_text().splitlines()
    path = outcome.folder.with_suffix(".txt")
    path.write_text("\n".join(line for line in lines if not line.startswith(" kk=")))
    return star.read(path)


def check_equals_relion(project, name, words):
    ours = run(project, name, words).succeeded()
    theirs = run(project, f"relion_{name}", words, "relion_postprocess").succeeded()
    assert_same_maps(ours, theirs)
    found, expected = blocks_of(ours), blocks_of(theirs)
    assert [block for block in found if block not in OWN_BLOCKS] == list(expected)
    for block, table in expected.items():
        assert block == "general" or list(found[block]) == list(table)
        for label in table:
            if label.startswith(("Unfiltered", "MaskName")):
                assert found[block][label] == table[label]
            else:
                close = pytest.approx(table.reals(label), rel=1e-4, abs=1e-4)
                assert found[block].reals(label) == close, label
    written = {path.name for path in ours.folder.iterdir()}
    assert {path.name for path in theirs.folder.iterdir() if path.suffix != ".lst"} <= written
    assert ("unmasked one is used" in ours.stderr) == ("Skip masking" in theirs.stderr)
    return ours


@pytest.mark.parametrize("name", CASES)
def test_outputs_equal_relions(project, name):
    outcome = check_equals_relion(project, name, CASES[name])
    assert ("unmasked one is used" in outcome.stderr) == (name == "poor_mask")


@pytest.mark.parametrize("flags", ["--auto_bfac", "--locres --locres_sampling 50"])
def test_real_half_maps_give_relions_outputs(project, flags):
    data = maps.real_maps()
    words = f"--i {data}/betagal_reference_box64.mrc --o real_mask/mask.mrc --lowpass 15 "
    words += "--ini_threshold 0.02 --extend_inimask 2 --width_soft_edge 3"
    jobs.run_companion(project, "real_mask", "firn_mask_create", words.split()).succeeded()
    words = f"--i {data}/betagal_half1.mrc --mask real_mask/mask.mrc {flags}"
    assert check_equals_relion(project, f"real_{flags[2:6]}", words).stderr == ""


def test_without_a_mask_all_curves_are_the_plain_fsc(project):
    outcome = run(project, "bare", "--i run_half2.mrc --interpolate").succeeded()
    expected = maps.fsc(*(mrc.read(project / f"run_half{half}.mrc") for half in (1, 2)))
    xml = ElementTree.parse(outcome.folder / "post_fsc.xml")
    for curve in (
        blocks_of(outcome)["fsc"].reals("FourierShellCorrelationUnmaskedMaps"),
        [float(y.text) for y in xml.iter("y")],
        np.loadtxt(outcome.folder / "post_fsc.dat")[:, 1],
    ):
        assert curve == pytest.approx(expected, abs=1e-5)
    last = np.argmax(expected < 0.143) - 1
    crossing = np.interp(0.143, expected[[last + 1, last]], [last + 1, last])
    printed = outcome.stdout.split("+ FINAL RESOLUTION:")[1].split()[:2]
    expected = [BOX * PIXEL / last, BOX * PIXEL / crossing]
    assert [float(word.strip("()")) for word in printed] == pytest.approx(expected, abs=1e-3)
    assert (outcome.folder / "logfile.pdf").read_bytes().startswith(b"%PDF")
    assert f"{expected[0]:.2f}" in (outcome.folder / "report.html").read_text()


@pytest.fixture(scope="module")
def local(project):
    return run(project, "local", f"{LOCAL} --j 1").succeeded()


@pytest.mark.parametrize(
    "flags",
    ["", "--locres_randomize_at 12 --locres_minres 9 --locres_maskrad 7 --locres_edgwidth 9"],
)
def test_local_resolution_equals_relions(project, flags):
    name = "local_other" if flags else "local_usual"
    words = f"{LOCAL} {flags}" + (" --mtf mtf.star --mask mask.mrc" if flags else "")
    assert check_equals_relion(project, name, words).stderr == ""


def test_local_resolution_finds_the_sharp_side(local):
    row = mrc.read(local.folder / "post_locres.mrc")[BOX // 2, BOX // 2]
    assert row[22] < row[10] - 1


def test_the_default_pixel_size_of_a_form_gives_way_to_the_header(project, local):
    outcome = run(project, "form", f"{LOCAL} --j 1 --angpix 1.0").succeeded()
    assert "--angpix 1.0001" in outcome.stderr
    assert_same_maps(outcome, local, 1e-9)


def test_ranks_and_threads_change_nothing(project, local):
    shared = run(project, "local_mpi", f"{LOCAL} --j 2", ranks=3).succeeded()
    assert blocks_of(shared) == blocks_of(local)
    assert_same_maps(shared, local, 1e-6)


def test_under_mpi_an_error_is_printed_once(project):
    maps.assert_refused(run(project, "bad_mpi", f"{LOCAL} --mask cut.mrc", ranks=2), "cut.mrc")


def test_a_mask_on_another_grid_is_resampled(project):
    outcome = run(project, "coarse", f"{INPUT} --mask coarse_mask.mrc").succeeded()
    assert "box 16 at 4 A" in outcome.stderr and "box 32 at 2 A" in outcome.stderr
    whole, masked = (mrc.read(outcome.folder / name) for name in ("post.mrc", "post_masked.mrc"))
    assert np.abs(masked - whole * mrc.read(project / "mask.mrc")).max() < 0.05 * whole.max()


@pytest.mark.parametrize("lowest", [3, 5])
def test_no_b_factor_is_fitted_to_noise(project, lowest):
    """The map ends at 5.3 A."""
    words = f"{INPUT} --auto_bfac --autob_lowres {lowest}"
    outcome = run(project, f"no_fit{lowest}", words).succeeded()
    assert "not sharpened" in outcome.stderr
    assert blocks_of(outcome)["general"].real("BfactorUsedForSharpening") == 0


def test_without_weights_the_b_factor_is_fitted_up_to_the_resolution(project):
    def general(name, flags):
        words = f"{USUAL} --auto_bfac --autob_lowres 16 --skip_fsc_weighting {flags}"
        return blocks_of(run(project, name, words).succeeded())["general"]

    found = general("unweighted_fit", "")
    limit = found.real("FinalResolution") - 0.01
    limited, whole = (general(f"fit_to_{n:.0f}", f"--autob_highres {n}") for n in (limit, 1))
    label = "BfactorUsedForSharpening"
    assert found.real(label) == limited.real(label) < whole.real(label) - 20


@pytest.mark.parametrize("flags", ["", "--mask mask.mrc --randomize_at_A 12", LOCAL])
@pytest.mark.parametrize(("factor", "message"), [(2, "copies of one map"), (-1, "unrelated")])
def test_halves_that_can_show_no_resolution_are_refused(project, flags, factor, message):
    mrc.write(project / "changed.mrc", factor * mrc.read(project / "run_half1.mrc") + 1, PIXEL)
    words = f"{INPUT} --i2 changed.mrc {flags}"
    maps.assert_refused(run(project, "bad", words), message, "--trust_half_maps")
    if not flags:
        run(project, "trusted", f"{words} --trust_half_maps").succeeded()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--i mask.mrc", "--i2"),
        ("--i absent_half1.mrc", "absent_half1.mrc"),
        ("--i2 cut.mrc", "cut.mrc"),
        ("--i2 nan.mrc", "nan.mrc"),
        ("--i2 coarse_mask.mrc", "box 16"),
        ("--i2 other_pixel.mrc", "at 3 A"),
        ("--i2 run_half1.mrc", "the same map"),
        ("--i bare_half1.mrc", "--angpix"),
        ("--mask bright_mask.mrc", "from 0 to 3"),
        ("--mask mask.mrc --randomize_at_fsc -0.9", "never drops"),
        ("--mask mask.mrc --randomize_at_A 100", "--randomize_at_A 100"),
        ("--mtf no_values.star", "rlnMtfValue"),
        ("--mtf zero.star", "must be positive"),
        ("--mtf falling.star", "must rise"),
        ("--auto_bfac --adhoc_bfac -50", "either"),
        ("--skip_fsc_weighting --adhoc_bfac -90000", "overflow"),
        ("--locres --auto_bfac", "--adhoc_bfac"),
        ("--locres --locres_sampling 200", "no sphere"),
        ("--locres --locres_sampling 0.5", "half a pixel"),
        ("--o run --half_maps", "would replace"),
        ("--o mask --mask mask.mrc", "would replace"),
        ("--o mtf --mtf mtf.star", "would replace"),
        ("--ampl_corr", "--ampl_corr"),
    ],
)
def test_bad_input_is_refused(project, words, message):
    maps.assert_refused(run(project, "bad", f"{INPUT} {words}"), message)


def test_abort_and_full_disk(project):
    maps.check_abort(project, "firn_postprocess", [*LOCAL.split(), "--o", "aborted/post"])
    maps.check_full_disk(project, "firn_postprocess", [*INPUT.split(), "--o", "full/post"])
