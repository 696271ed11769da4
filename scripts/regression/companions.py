"""The jobs of the other programs. All but local_resolution and starts have their program's name."""

import re

import numpy as np

from bench.alignment import Transform, frequencies
from bench.formats import Array, read_mrc, read_star, write_mrc
from bench.geometry import ORIGINS, euler_matrices, point_group
from bench.score import Figures, shell_correlation

from . import datasets
from .datasets import BOX
from .machine import LAYOUTS
from .run import Job, Run, ctf_figures, fsc_deficit, map_error, map_figures, relative_error

SERIAL, WITH_MPI = LAYOUTS[:1], LAYOUTS[:2]


def doctor(run: Run) -> Figures:
    """It judges by itself, and its exit status tells."""
    run.firn("doctor", "--megabytes 1")
    return {}


def projection_error(run: Run, images: Array) -> Figures:
    """Against central slices that NumPy takes from the true map, below Nyquist."""
    truth, k = run.true_particles(), frequencies(BOX, 2)
    inside = np.linalg.norm(k, axis=-1) < BOX // 2 - 1
    k = k[inside]
    slices = Transform(run.true_map()).at(k @ euler_matrices(truth)[:, :2])
    origins_px = np.array([truth[label].astype(float) for label in ORIGINS]).T
    origins_px /= run.dataset.data.angpix
    slices *= np.exp(2j * np.pi * origins_px @ k.T / BOX)
    found = np.fft.rfft2(np.fft.ifftshift(images, (1, 2)))[:, inside]
    return {"image_error": float(np.linalg.norm(found - slices) / np.linalg.norm(slices))}


def simulate(run: Run) -> Figures:
    return projection_error(run, run.images(run.folder / "truth.star"))


def project(run: Run) -> Figures:
    run.firn("project", f"--i truth_1.mrc --ang truth.star --o {run.out}/views")
    return projection_error(run, run.images(run.output("views.star")))


def preprocess(run: Run) -> Figures:
    run.firn(
        "preprocess",
        f"--i micrographs_ctf.star --coord_list coordinates.star --extract --extract_size {BOX}"
        f" --invert_contrast --part_dir {run.out}/ --part_star {run.out}/particles.star",
    )
    found, truth = map(run.images, (run.output("particles.star"), run.folder / "truth.star"))
    return {"image_error": relative_error(found, truth)}


def image_handler(run: Run) -> Figures:
    """There and back through TIFF, and a B-factor of 100."""
    stack, tiff = "Particles/mic0000.mrcs", f"{run.out}/images.tif"
    run.firn("image_handler", f"--i {stack} --o {tiff} --multiply_constant 2")
    run.firn("image_handler", f"--i {tiff} --o {run.out}/images.mrcs")
    run.firn("image_handler", f"--i truth_1.mrc --o {run.out}/blurred.mrc --bfactor 100")
    s2 = (frequencies(BOX, 3) ** 2).sum(-1) / (BOX * run.dataset.data.angpix) ** 2
    blurred = np.fft.irfftn(np.fft.rfftn(run.true_map()) * np.exp(-100 * s2 / 4))
    doubled = 2 * read_mrc(run.folder / stack)
    return {
        "image_error": relative_error(read_mrc(run.output("images.mrcs")), doubled),
        "map_error": map_error(read_mrc(run.output("blurred.mrc")), blurred),
    }


def star_handler(run: Run) -> Figures:
    run.firn(
        "star_handler", f"--i truth.star --o {run.out}/top.star --select rlnAngleTilt --maxval 90"
    )
    found, truth = read_star(run.output("top.star"))["particles"], run.true_particles()
    kept = truth["rlnAngleTilt"].astype(float) <= 90
    return {"wrong_columns": sum(not np.array_equal(found[k], truth[k][kept]) for k in truth)}


def select(run: Run) -> Figures:
    """From a file of particles alone, by their true classes."""
    run.firn("select", f"--i truth.star --classes 2 --o {run.out}/kept.star")
    found, truth = read_star(run.output("kept.star"))["particles"], run.true_particles()
    wanted = truth["rlnImageName"][truth["rlnClassNumber"] == "2"]
    return {"wrong_particles": len(set(found["rlnImageName"]) ^ set(wanted))}


def stack_create(run: Run) -> Figures:
    run.firn("stack_create", f"--i truth.star --o {run.out}/all")
    found, truth = read_mrc(run.output("all.mrcs")), run.images(run.folder / "truth.star")
    return {"image_error": relative_error(found, truth)}


def particle_symmetry_expand(run: Run) -> Figures:
    run.firn("particle_symmetry_expand", f"--i truth.star --o {run.out}/mates.star --sym D3")
    found = euler_matrices(read_star(run.output("mates.star"))["particles"]).reshape(-1, 6, 1, 3, 3)
    mates = euler_matrices(run.true_particles())[:, None, None] @ point_group("D3")
    return {"matrix_error": float(np.abs(found - mates).max((3, 4)).min(1).max())}


def mask_create(run: Run) -> Figures:
    truth = run.true_map()
    run.firn(
        "mask_create",
        f"--i truth_1.mrc --o {run.out}/mask.mrc --ini_threshold {truth.max() / 4}"
        " --extend_inimask 1 --width_soft_edge 3",
    )
    mask = read_mrc(run.output("mask.mrc"))
    return {
        "voxels_missed": int((mask[truth > truth.max() / 3] != 1).sum()),
        "share_of_box": float(mask.mean()),
    }


def write_turned(run: Run) -> Array:
    """Gives the true map, and writes it as turned.mrc with its z axis along y."""
    truth = run.true_map()
    turned = np.roll(np.rot90(truth, 1, (0, 1)), 1, 0)
    write_mrc(run.output("turned.mrc"), turned, run.dataset.data.angpix)
    return truth


def align_maps(run: Run) -> Figures:
    truth = write_turned(run)
    run.firn("align_maps", f"--i {run.out}/turned.mrc --ref truth_1.mrc --o {run.out}/aligned.mrc")
    return {"fsc_deficit": fsc_deficit(read_mrc(run.output("aligned.mrc")), truth)}


def helix_toolbox(run: Run) -> Figures:
    run.firn(
        "helix_toolbox",
        "--search --i truth_1.mrc --cyl_outer_diameter 88 --z_percentage 0.4"
        " --twist_min 62 --twist_max 69 --rise_min 13 --rise_max 15",
    )
    log = run.output("log.txt").read_text()
    rise, twist = re.findall(r"Refined helical rise = (\S+) Angstroms, twist = (\S+) ", log)[0]
    return {"twist_deg": float(twist), "rise_A": float(rise)}


def align_symmetry(run: Run) -> Figures:
    """The axis must come back along z."""
    truth = write_turned(run)
    run.firn("align_symmetry", f"--i {run.out}/turned.mrc --o {run.out}/aligned.mrc --sym C4")
    found = read_mrc(run.output("aligned.mrc"))
    return {
        "asymmetry": relative_error(np.roll(np.rot90(found, 1, (1, 2)), 1, 1), found),
        "kept_mass": float(found.sum() / truth.sum()),
    }


def reconstruction_flags(run: Run, table: str, name: str) -> str:
    return f"--i {table} --o {run.out}/{name} --ctf --sym {run.dataset.data.symmetry}"


def reconstruct(run: Run) -> Figures:
    run.firn("reconstruct", reconstruction_flags(run, "truth.star", "map.mrc"))
    return map_figures(run.output("map.mrc"), run.true_map())


def prepare_halves(run: Run) -> str:
    """Makes half maps at the true poses, and gives the flags that post-process them."""
    for half in (1, 2):
        flags = reconstruction_flags(run, "posed.star", f"half{half}.mrc")
        run.prepare("reconstruct", f"{flags} --subset {half}")
    return f"--i {run.out}/half1.mrc --mask sphere.mrc --o {run.out}/post --random_seed {run.seed}"


def postprocess(run: Run) -> Figures:
    run.firn("postprocess", f"{prepare_halves(run)} --auto_bfac --autob_lowres 25")
    general = read_star(run.output("post.star"))["general"]
    return {
        "reported_resolution_A": float(general["rlnFinalResolution"][0]),
        "b_factor_A2": float(general["rlnBfactorUsedForSharpening"][0]),
    } | map_figures(run.output("post_masked.mrc"), run.true_map())


def local_resolution(run: Run) -> Figures:
    run.firn("postprocess", f"{prepare_halves(run)} --locres --adhoc_bfac -1")
    truth = run.true_map()
    inside = read_mrc(run.output("post_locres.mrc"))[truth > truth.max() / 4]
    figures = map_figures(run.output("post_locres_filtered.mrc"), truth)
    return figures | {"mean_resolution_A": float(inside.mean())}


def prepare_classification(run: Run) -> None:
    """One iteration at the true poses."""
    data = run.dataset.data
    run.prepare(
        "refine",
        f"--i posed.star --ref truth_1.mrc --o {run.out}/run --ctf --skip_align --iter 1"
        f" --particle_diameter {data.diameter} --sym {data.symmetry} --random_seed {run.seed}",
    )


def particle_subtract(run: Run) -> Figures:
    """The images that are left must give the upper half of the map."""
    upper = np.clip((np.indices((BOX,) * 3)[0] - BOX // 2) / 4 + 0.5, 0, 1)
    write_mrc(run.output("upper.mrc"), upper, run.dataset.data.angpix)
    prepare_classification(run)
    run.firn(
        "particle_subtract",
        f"--i {run.out}/run_it001_optimiser.star --mask {run.out}/upper.mrc --o {run.out}/",
    )
    table = f"{run.out}/particles_subtracted.star"
    run.prepare("reconstruct", reconstruction_flags(run, table, "map.mrc"))
    return map_figures(run.output("map.mrc"), run.true_map() * upper)


def ctf_refine(run: Run) -> Figures:
    run.prepare("postprocess", prepare_halves(run))
    run.firn(
        "ctf_refine",
        f"--i posed.star --f {run.out}/post.star --o {run.out}/ --fit_beamtilt --fit_defocus"
        " --fit_mode fpfff",
    )
    return ctf_figures(run.output("particles_ctf_refine.star"), run.folder / "truth.star")


def report(run: Run) -> Figures:
    prepare_classification(run)
    run.firn("report", f"--i {run.out}/ --o {run.out}/again.html")
    page = run.output("again.html").read_text(encoding="utf-8")
    parts = ("<svg", "data:image/png", "</html>", str(run.dataset.data.particles))
    return {"parts_missing": sum(part not in page for part in parts)}


def shrink(run: Run) -> Figures:
    run.firn("shrink", f"--i particles.star --o {run.out}/ --particle_diameter 100 --new_angpix 8")
    found = run.images(run.output("particles.star")).reshape(-1, BOX * BOX // 4)
    middle = slice(BOX // 4, 3 * BOX // 4)
    spectra = np.fft.fftshift(np.fft.fft2(run.images(run.folder / "particles.star")), (1, 2))
    truth = np.fft.ifft2(np.fft.ifftshift(spectra[:, middle, middle], (1, 2))).real
    likeness = [np.corrcoef(a, b.ravel())[0, 1] for a, b in zip(found, truth)]
    return {"unlike_images": sum(value < 0.85 for value in likeness)}


def wrong_shells(run: Run, program: str, flags: str, result: str) -> Figures:
    """Of the coarser half, after alignment in either hand."""
    common = f"--i particles.star --o {run.out}/ --particle_diameter 100 --sym C4"
    run.firn(program, f"{common} --random_seed {run.seed} {flags}")
    run.prepare("align_maps", f"--i {run.out}/{result} --ref truth_1.mrc --o {run.out}/fit.mrc")
    fsc = shell_correlation(read_mrc(run.output("fit.mrc")), run.true_map())
    return {"wrong_shells": int((fsc[1 : BOX // 4] < 0.8).sum())}


def starts(run: Run) -> Figures:
    return wrong_shells(run, "initial_model", "--starts 2", "initial_model.mrc")


def auto(run: Run) -> Figures:
    return wrong_shells(run, "auto", "--ref reference.mrc", "map.mrc")


JOBS = {
    "doctor": Job(doctor, datasets.CLEAN, LAYOUTS),
    "simulate": Job(simulate, datasets.CLEAN, SERIAL),
    "project": Job(project, datasets.CLEAN, SERIAL),
    "preprocess": Job(preprocess, datasets.SINGLE, WITH_MPI),
    "image_handler": Job(image_handler, datasets.CLEAN, SERIAL),
    "star_handler": Job(star_handler, datasets.SINGLE, SERIAL),
    "select": Job(select, datasets.MIXTURE, SERIAL),
    "stack_create": Job(stack_create, datasets.SINGLE, SERIAL),
    "particle_symmetry_expand": Job(particle_symmetry_expand, datasets.SINGLE, SERIAL),
    "mask_create": Job(mask_create, datasets.SINGLE, SERIAL),
    "align_maps": Job(align_maps, datasets.CLEAN, SERIAL),
    "helix_toolbox": Job(helix_toolbox, datasets.HELIX, SERIAL),
    "align_symmetry": Job(align_symmetry, datasets.SINGLE, SERIAL),
    "reconstruct": Job(reconstruct, datasets.STRONG, LAYOUTS),
    "postprocess": Job(postprocess, datasets.SINGLE, WITH_MPI),
    "local_resolution": Job(local_resolution, datasets.SINGLE, WITH_MPI),
    "particle_subtract": Job(particle_subtract, datasets.STRONG, WITH_MPI),
    "ctf_refine": Job(ctf_refine, datasets.ABERRATED, LAYOUTS),
    "report": Job(report, datasets.SINGLE, SERIAL),
    "shrink": Job(shrink, datasets.SINGLE, SERIAL),
    "starts": Job(starts, datasets.STRONG, SERIAL),
    "auto": Job(auto, datasets.STRONG, WITH_MPI),
}
