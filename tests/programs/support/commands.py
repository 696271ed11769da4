"""One small command for every program and kind of job, all on one project, and a file system that
misbehaves. A new program is one more row of PROGRAMS."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import jobs, mrc, star
from .cases import COMMON, HALVES, TINY
from .edits import edit_values
from .planar import add_views

SPECIMEN = TINY.with_specimen(posed=True, deviation=1, contrast=1.5).specimen
# At how many moments each job is disturbed.
MISHAP_COUNT = int(os.environ.get("FIRN_TEST_MISHAPS", "1"))


@dataclass(frozen=True)
class Program:
    """The words write into the folder job/. Traits say which mishaps can reach the command:

    table     it reads particles.star      ctf       and needs its CTF columns
    images    it reads the two stacks      judges    and has --skip_bad_images
    map       it reads class1.mrc          nonzero   which is of no use if it is all zero
    mask      it reads mask.mrc            compares  it compares the images with a reference
    """

    executable: str
    words: str
    traits: str = ""
    mpi: bool = False
    output: str = "--o"


def _refine(flags: str, traits: str = "") -> Program:
    words = COMMON.replace("--ref class1.mrc --ini_high 20", "--particle_diameter 67 --maxsig 10")
    words = words.replace("--keep_grey_scale", "")
    flags = f"{words} --o job/run --iter 2 --healpix_order 0 {flags}"
    return Program("firn_refine", flags, f"table ctf images judges {traits}", mpi=True)


_GUIDED = "--ref class1.mrc --ini_high 20 --solvent_mask mask.mrc --sym d2"
_GRADIENT = "--grad --grad_ini_subset 12 --grad_fin_subset 16 --grad_write_iter 2 --iter 4"
_VOLUME = "map nonzero mask compares"
_POSED = "table ctf images judges"
REFINEMENTS = {
    "class3d": _refine(f"{_GUIDED} --K 2", _VOLUME),
    "refine3d": _refine(
        f"{_GUIDED} {HALVES} --healpix_order 1 --auto_local_healpix_order 1 --auto_ignore_angles",
        _VOLUME,
    ),
    "auto_classify": _refine(f"{_GUIDED} --auto_classify --skip_align --iter 4", _VOLUME),
    "class2d": _refine("--ref views.star --psi_step 30", "compares"),
    "gradient2d": _refine(f"{_GRADIENT} --K 2 --psi_step 30"),
    "initial_model": _refine(f"{_GRADIENT} --denovo_3dref --pad 1"),
}
PROGRAMS = REFINEMENTS | {
    "bodies": Program(
        "firn_refine",
        "--continue halves/run_it001_optimiser.star --multibody_masks bodies.star --o job/run "
        "--reconstruct_subtracted_bodies --healpix_order 1 --auto_local_healpix_order 1",
        mpi=True,
    ),
    "flex_analyse": Program(
        "firn_flex_analyse",
        "--PCA_orient --model parts/run_model.star --data parts/run_data.star --bodies bodies.star "
        "--o job/analyse --do_maps --k 1 --maps_per_movie 2",
    ),
    "reconstruct": Program(
        "firn_reconstruct", "--i particles.star --o job/map.mrc --ctf", _POSED, mpi=True
    ),
    "difference_map": Program(
        "firn_reconstruct",
        "--i particles.star --o job/map.mrc --ctf --subtract class1.mrc",
        "map nonzero compares",
    ),
    "project": Program(
        "firn_project",
        "--i class1.mrc --mask mask.mrc --ang particles.star --ctf --subtract_exp --o job/views",
        f"{_POSED} map mask compares",
    ),
    "subtract": Program(
        "firn_particle_subtract",
        "--i first/run_it001_optimiser.star --data particles.star --mask lobe.mrc --o job/",
        f"{_POSED} compares",
        mpi=True,
    ),
    "subtract_mask": Program(
        "firn_particle_subtract",
        "--i first/run_it001_optimiser.star --mask mask.mrc --o job/",
        "mask",
    ),
    "ctf_refine": Program(
        "firn_ctf_refine",
        "--i particles.star --f post/postprocess.star --m1 class1.mrc --m2 half2.mrc "
        "--mask mask.mrc --o job/ --fit_defocus --fit_mode fpfff --kmin_defocus 100",
        f"{_POSED} {_VOLUME}",
        mpi=True,
    ),
    "variability": Program(
        "firn_variability",
        "--i particles.star --mask mask.mrc --o job/run --k 1 --frames 2 --iter 2 --sym d2",
        f"{_POSED} mask",
        mpi=True,
    ),
    "postprocess": Program(
        "firn_postprocess",
        "--i class1.mrc --i2 half2.mrc --mask mask.mrc --o job/postprocess --adhoc_bfac -20",
        "map nonzero mask",
    ),
    "postprocess_auto_mask": Program(
        "firn_postprocess",
        "--i class1.mrc --i2 half2.mrc --auto_mask --o job/postprocess",
        "map nonzero",
    ),
    "locres": Program(
        "firn_postprocess",
        "--i class1.mrc --i2 half2.mrc --o job/local --locres --locres_sampling 40",
        "map nonzero",
        mpi=True,
    ),
    "mask_create": Program("firn_mask_create", "--i class1.mrc --o job/mask.mrc", "map"),
    "align_symmetry": Program(
        "firn_align_symmetry", "--i class1.mrc --sym c2 --only_rot --o job/map.mrc", "map nonzero"
    ),
    "align_maps": Program(
        "firn_align_maps",
        "--i class1.mrc --ref half2.mrc --mask mask.mrc --local --o job/map.mrc",
        "map nonzero mask",
    ),
    "edit_map": Program("firn_image_handler", "--i class1.mrc --o job/map.mrc --lowpass 20", "map"),
    "edit_images": Program(
        "firn_image_handler", "--i particles.star --o job/all.mrcs --lowpass 20", "table images"
    ),
    "stack_create": Program("firn_stack_create", "--i particles.star --o job/all", "table images"),
    "helix_toolbox": Program(
        "firn_helix_toolbox",
        "--impose --i class1.mrc --o job/map.mrc --cyl_outer_diameter 50 --rise 9 --twist 40",
        "map nonzero",
    ),
    "extract": Program(
        "firn_preprocess",
        "--i micrographs.star --extract --extract_size 16 --coord_dir ASINPUT --coord_suffix .box "
        "--part_dir job/ --part_star job/particles.star",
        mpi=True,
        output="--part_star",
    ),
    "tomo_subtomo": Program(
        "firn_tomo_subtomo", "--i tilts/optimisation_set.star --o job/ --b 16 --stack2d", mpi=True
    ),
    "tomo_reconstruct": Program(
        "firn_tomo_reconstruct_particle",
        "--p tilts/truth.star --t tilts/tomograms.star --o job/ --b 16",
        mpi=True,
    ),
    "shrink": Program(
        "firn_shrink", "--i particles.star --o job/ --particle_diameter 67", "table images judges"
    ),
    "operate": Program(
        "firn_preprocess",
        "--operate_on stack01.mrcs --operate_out job/stack.mrcs --invert_contrast",
        output="--operate_out",
    ),
    "star_handler": Program(
        "firn_star_handler",
        "--i particles.star --o job/kept.star --discard_on_stats",
        "table images",
    ),
    "select": Program("firn_select", "--i first/ --largest --o job/kept.star --o_map job/map.mrc"),
    "symmetry_expand": Program(
        "firn_particle_symmetry_expand", "--i particles.star --o job/copies.star --sym c2", "table"
    ),
    "simulate": Program(
        "firn_simulate", "--map class1.mrc --box 16 --particles 4 --o job/", "map nonzero"
    ),
    "report": Program("firn_report", "--i first/ --o job/page.html"),
}


def having(*traits: str) -> list[str]:
    return [name for name, row in PROGRAMS.items() if set(traits) <= set(row.traits.split())]


def write_project(project: Path, **changes: object) -> Path:
    """Changes are to the specimen."""
    specimen = TINY.with_specimen(**vars(SPECIMEN) | changes).specimen
    specimen.write(project)
    add_views(project)
    random = np.random.default_rng(1)
    # The views are along twofold axes: without noise, rounding would choose between two psi.
    edit_values("views.mrcs", lambda views: random.normal(views, 0.2 * views.std()))(project)
    volume = mrc.read(project / "class1.mrc")
    noise = random.normal(0, 0.2 * volume.std(), volume.shape)
    mrc.write(project / "half2.mrc", volume + noise, specimen.pixel)
    optics = star.read(project / "particles.star")["optics"] | {"MicrographPixelSize": [6.0]}
    del optics["ImagePixelSize"], optics["ImageSize"], optics["ImageDimensionality"]
    micrographs = {"MicrographName": ["film.mrc"], "OpticsGroup": [1]}
    star.write(project / "micrographs.star", {"optics": optics, "micrographs": micrographs})
    mrc.write(project / "film.mrc", random.normal(size=(1, 40, 50)), specimen.pixel)
    (project / "film.box").write_text("2 3 16 16\n20 15 16 16\n")
    parts = {"BodyMaskName": ["lobe.mrc", "mask.mrc"], "BodySigmaAngles": [10, 10]}
    star.write(project / "bodies.star", {"": parts | {"BodySigmaOffsetAngst": [5, 5]}})
    for name, flags, folder in (
        ("class3d", "--K 1 --iter 1", "first"),
        ("postprocess", "", "post"),
        ("simulate", "--tilts 3 --per_micrograph 2 --micrographs", "tilts"),
        ("refine3d", "--sym c1 --auto_iter_max 1", "halves"),
        ("bodies", "--force_converge", "parts"),
    ):
        run(project, name, flags).succeeded().folder.rename(project / folder)
    for path in (project / "post").glob("*.star"):
        path.write_text(path.read_text().replace("job/", "post/"))
    return project


def command(name: str, flags: str = "", mpi: bool = False) -> list[str]:
    """Flags override the row's."""
    row = PROGRAMS[name]
    given = {
        flag.split()[0]: flag.split()[1:] for flag in f"{row.words} --j 1 {flags}".split("--")[1:]
    }
    words = [word for flag, values in given.items() for word in (f"--{flag}", *values)]
    return [jobs.firn_program(row.executable + "_mpi" * mpi), *words]


def start(project: Path, name: str, flags: str = "", mishap: str = "", ranks: int = 0) -> jobs.Job:
    """tests/faults/mishap.c describes mishaps."""
    words = command(name, flags, ranks > 0)
    if mishap:
        library = Path(words[0]).parents[1] / "tests" / "faults" / "libmishap.so"
        assert library.exists(), f"{library} is missing: build the target mishap"
        (project / "mishaps.log").write_text("")
        sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        settings = [f"LD_PRELOAD={library}", f"ASAN_OPTIONS={sanitizer}", f"FIRN_MISHAP={mishap}"]
        words = ["env", *settings, "FIRN_MISHAP_LOG=mishaps.log", *words]
    return jobs.Job(project, "job", [*jobs.LAUNCHER, str(ranks), *words] if ranks else words, {})


def run(
    project: Path, name: str, flags: str = "", mishap: str = "", ranks: int = 0
) -> jobs.Outcome:
    return start(project, name, flags, mishap, ranks).wait()


def run_afresh(project: Path, name: str, flags: str = "", mishap: str = "") -> jobs.Outcome:
    shutil.rmtree(project / "job", ignore_errors=True)
    return run(project, name, flags, mishap)


def mishaps(project: Path) -> list[list[str]]:
    """The call and the final name of the file, for each call that went wrong in the last job."""
    lines = (project / "mishaps.log").read_text().splitlines()
    return [re.sub(r" (?:.*/)?\.(.*)\.\d+-\d+\.tmp$", r" \1", line).split() for line in lines]


def results(folder: Path) -> dict[tuple[str, ...], np.ndarray]:
    """The values of each map and stack, and each column of numbers, of a job's outputs."""
    found = {}
    for path in folder.rglob("[!.]*"):
        name = str(path.relative_to(folder))
        if name.startswith("earlier_"):
            continue
        if path.suffix in (".mrc", ".mrcs"):
            found[name,] = mrc.read(path)
        elif path.suffix == ".star" and not name.endswith("skipped.star"):
            for block, table in star.read(path).items():
                for label, column in table.items():
                    if all(re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", field) for field in column):
                        found[name, block, label] = table.reals(label)
    return found


def assert_same(found: dict, usual: dict, tolerance: float = 0) -> None:
    """The tolerance is a share of an array's largest value, or of 1 in a table if that is more."""
    assert found.keys() == usual.keys()
    for key, values in usual.items():
        scale = np.abs(values).max(initial=len(key) > 1)
        np.testing.assert_allclose(found[key], values, 0, tolerance * scale, err_msg=str(key))
