"""What the headers of maps and masks say, in every program that reads one: origins, and
placeholders for the pixel size."""

import gzip
import shutil

import numpy as np
import pytest

from support import jobs, maps, mrc, planted

BOX, PIXEL = planted.BOX, planted.ANGPIX
PLACES = {"origin": {"origin": (-30.5, 12, 100)}, "start": {"start": (-16, -10, 7)}}
REFINE = f"{planted.REFINE} --i truth.star --healpix_order 1 --auto_local_healpix_order 1"


def run(project, name, program, words):
    words = [*words.split(), "--j", "1"]
    return jobs.run_companion(project, name, f"firn_{program}", words)


def copy(project, source, name, **place):
    shutil.copy(project / source, project / name)
    mrc.place(project / name, **place)


def centre_angstrom(path):
    """Of the density, as a viewer shows it."""
    weights = np.maximum(mrc.read(path), 0) ** 2
    index = [(weights * axis).sum() / weights.sum() for axis in np.indices(weights.shape)[::-1]]
    return mrc.corner_angstrom(path) + np.array(index) * mrc.pixel_angstrom(path)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = planted.simulate(tmp_path_factory.mktemp("headers"), "--particles 40 --snr 2")
    truth = mrc.read(folder / "truth_1.mrc")
    for half in (1, 2):
        noise = np.random.default_rng(half).normal(0, 3 * truth.std(), truth.shape)
        mrc.write(folder / f"half{half}.mrc", truth + noise, PIXEL)
    mrc.write(folder / "blob.mrc", maps.blobs(BOX, np.array([[2, -3, 1]]), 2), PIXEL)
    for kind, place in PLACES.items():
        for name in ("half1", "half2", "mask", "reference", "blob"):
            copy(folder, f"{name}.mrc", f"{kind}_{name}.mrc", **place)
    for pixel in (0, 1):
        mrc.write(folder / f"mask{pixel}.mrc", mrc.read(folder / "mask.mrc"), pixel)
    planted.write_postprocess(folder / "post.star", ["half1.mrc", "half2.mrc"], np.ones(17))
    words = [*REFINE.split(), "--auto_iter_max", "1"]
    jobs.run_firn(folder, "refined", words).succeeded()
    return folder


# ---- Origins ----

MAKERS = {
    "mask_create": "--i KIND_blob.mrc --lowpass 8 --ini_threshold 0.1 --o OUT/mask.mrc",
    "postprocess": "--i KIND_half1.mrc --mask KIND_mask.mrc --half_maps --o OUT/post",
    "postprocess local": "--i KIND_half1.mrc --locres --locres_sampling 20 --o OUT/post",
    "align_symmetry": "--i KIND_reference.mrc --sym C1 --o OUT/map.mrc",
    "align_maps": "--i half1.mrc --ref KIND_half2.mrc --local --o OUT/map.mrc",
    "image_handler": "--i KIND_blob.mrc --lowpass 8 --o OUT/map.mrc",
    "reconstruct": "--i truth.star --ctf --subtract KIND_reference.mrc --o OUT/map.mrc",
    "simulate": "--map KIND_blob.mrc --particles 2 --o OUT",
    "refine": f"{REFINE} --ref KIND_reference.mrc --solvent_mask KIND_mask.mrc --auto_iter_max 1 "
    "--o OUT/run",
}


def assert_all_at(outcome, source):
    paths = list(outcome.folder.glob("*.mrc"))
    assert paths and "origins differ" not in outcome.stderr
    for path in paths:
        assert mrc.corner_angstrom(path) == pytest.approx(mrc.corner_angstrom(source)), path


@pytest.mark.parametrize("kind", PLACES)
@pytest.mark.parametrize("maker", MAKERS)
def test_maps_keep_the_origin(project, maker, kind):
    name = f"{maker.replace(' ', '_')}_{kind}"
    words = MAKERS[maker].replace("KIND", kind).replace("OUT", name)
    outcome = run(project, name, maker.split()[0], words).succeeded()
    assert_all_at(outcome, project / f"{kind}_blob.mrc")
    if maker == "refine":
        words = ["--continue", f"{name}/run_it000_optimiser.star", "--j", "1"]
        later = jobs.run_firn(project, f"{name}_later", words).succeeded()
        assert_all_at(later, project / f"{kind}_blob.mrc")


@pytest.mark.parametrize("kind", PLACES)
@pytest.mark.parametrize(
    "flags",
    ["--new_box 21", "--new_box 40", "--rescale_angpix 2.5", "--rescale_angpix 1.1 --new_box 36"],
)
def test_a_resized_map_overlays_its_source(project, kind, flags):
    run(project, "resized", "image_handler", f"--i {kind}_blob.mrc --o resized/a.mrc {flags}")
    expected = centre_angstrom(project / f"{kind}_blob.mrc")
    assert centre_angstrom(project / "resized/a.mrc") == pytest.approx(expected, abs=0.02)
    (project / "resized/a.mrc").unlink()


def test_an_ordinary_map_stays_at_zero(project):
    run(project, "zero", "image_handler", "--i blob.mrc --o zero/a.mrc --new_box 20").succeeded()
    assert not mrc.corner_angstrom(project / "zero/a.mrc").any()


def test_a_resampled_reference_is_overlaid(project):
    words = "--i origin_blob.mrc --o wide/blob.mrc --rescale_angpix 2.5 --new_box 26"
    run(project, "wide", "image_handler", words).succeeded()
    words = f"{REFINE} --ref wide/blob.mrc --trust_ref_size --auto_iter_max 1 --o from_wide/run"
    outcome = run(project, "from_wide", "refine", words).succeeded()
    expected = mrc.corner_angstrom(project / "origin_blob.mrc")
    found = mrc.corner_angstrom(outcome.folder / "run_it001_half1_class001.mrc")
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("flags", ["", "--lowpass 8 --extend_inimask 2 --width_soft_edge 2"])
def test_the_mask_of_an_oblong_map_overlays_it(project, flags):
    mrc.write(project / "oblong.mrc", mrc.read(project / "blob.mrc")[5:28, :26], PIXEL)
    mrc.place(project / "oblong.mrc", start=(3, -8, 40))
    words = f"--i oblong.mrc --ini_threshold 0.2 {flags} --o oblong/mask.mrc"
    path = run(project, "oblong", "mask_create", words).succeeded().folder / "mask.mrc"
    assert mrc.read(path).shape == (23, 26, BOX)
    assert centre_angstrom(path) == pytest.approx(centre_angstrom(project / "oblong.mrc"), abs=0.02)


def test_the_mask_of_a_crystal_keeps_its_cell(project):
    """Its columns run along z, its rows along x, and its voxels are neither equal nor square."""
    source = maps.real_maps().parent / "formats/emd_3001.map.gz"
    words = f"--i {source} --ini_threshold 0.3 --o crystal/mask.mrc"
    path = run(project, "crystal", "mask_create", words).succeeded().folder / "mask.mrc"
    theirs, ours = (
        np.frombuffer(content, "<i4", 256)
        for content in (gzip.decompress(source.read_bytes()), path.read_bytes())
    )
    assert list(ours[:7]) == [*theirs[[1, 2, 0]], 2, *theirs[[5, 6, 4]]]
    cells = [words.view("<f4")[10:16] / [*words[7:10], 1, 1, 1] for words in (theirs, ours)]
    assert cells[1] == pytest.approx(cells[0], rel=1e-5)


# ---- Masks ----

# The file that shows the mask's effect, and the words.
USERS = {
    "postprocess": ("post_masked.mrc", "--i half1.mrc --mask MASK --o OUT/post"),
    "project": ("p.mrc", "--i reference.mrc --mask MASK --o OUT/p.mrc"),
    "refine": (
        "run_it001_half1_class001.mrc",
        f"{REFINE} --solvent_mask MASK --auto_iter_max 1 --o OUT/run",
    ),
    "particle_subtract": (
        "Particles/*.mrcs",
        "--i refined/run_it001_optimiser.star --mask MASK --o OUT/",
    ),
    "ctf_refine": (
        "particles_ctf_refine.star",
        "--i truth.star --f post.star --mask MASK --fit_defocus --no_defocus_prior --o OUT/",
    ),
}


def use_mask(project, program, mask):
    name = f"{program}_{mask}_job"
    pattern, words = USERS[program]
    words = words.replace("MASK", f"{mask}.mrc").replace("OUT", name)
    outcome = run(project, name, program, words).succeeded()
    return outcome, min(outcome.folder.glob(pattern)).read_bytes()


@pytest.mark.parametrize("program", USERS)
def test_a_mask_is_used_voxel_for_voxel_whatever_its_placeholder_or_origin(project, program):
    _, expected = use_mask(project, program, "mask")
    for mask in ("mask0", "mask1", "start_mask"):
        outcome, result = use_mask(project, program, mask)
        assert result == expected, mask
        assert ("origins differ" in outcome.stderr) == (mask == "start_mask")
        assert ("voxel for voxel" in outcome.stdout) == (mask != "start_mask")


def test_a_cropped_mask_with_a_placeholder_is_refused_until_it_is_set(project):
    mrc.write(project / "cropped.mrc", mrc.read(project / "mask.mrc")[1:-1, 1:-1, 1:-1], 1)
    words = "--i half1.mrc --o cropped/post --mask"
    outcome = run(project, "cropped", "postprocess", f"{words} cropped.mrc")
    assert outcome.markers == ["FAILURE"] and "--force_header_angpix" in outcome.stderr
    remedy = f"--i cropped.mrc --force_header_angpix {PIXEL} --o set/mask.mrc"
    run(project, "set", "image_handler", remedy).succeeded()
    words = words.replace("cropped", "mended")
    run(project, "mended", "postprocess", f"{words} set/mask.mrc").succeeded()


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("postprocess", "--i half1.mrc --i2 origin_half2.mrc --o pair/post"),
        ("mask_create", "--i blob.mrc --or start_blob.mrc --o pair/mask.mrc"),
        ("image_handler", "--i origin_blob.mrc --multiply mask.mrc --o pair/map.mrc"),
        ("image_handler", "--i half1.mrc --fsc start_half2.mrc"),
    ],
)
def test_maps_whose_origins_differ_draw_a_warning(project, program, words):
    assert "origins differ" in run(project, "pair", program, words).succeeded().stderr


def test_one_place_in_both_spellings_draws_no_warning(project):
    corner = mrc.corner_angstrom(project / "start_mask.mrc")
    copy(project, "mask.mrc", "spelt.mrc", origin=corner)
    words = "--i start_half1.mrc --mask spelt.mrc --o spelt/post"
    assert "origins" not in run(project, "spelt", "postprocess", words).succeeded().stderr


def test_half_maps_with_a_placeholder_need_the_pixel_size(project):
    for half in (1, 2):
        mrc.write(project / f"unit_half{half}.mrc", mrc.read(project / f"half{half}.mrc"), 1)
    words = "--i unit_half1.mrc --mask mask.mrc --o unit/post"
    maps.assert_refused(run(project, "unit", "postprocess", words), "placeholder", "--angpix")
    outcome = run(project, "unit", "postprocess", f"{words} --angpix {PIXEL}").succeeded()
    expected = use_mask(project, "postprocess", "mask")[1]
    found = mrc.read(outcome.folder / "post_masked.mrc").ravel()
    assert found == pytest.approx(np.frombuffer(expected, "<f4", offset=1024), abs=1e-5)
