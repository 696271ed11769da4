"""The jobs of firn_refine."""

import re
from dataclasses import replace

import numpy as np

from bench.alignment import aligned
from bench.formats import read_mrc, read_star
from bench.score import Figures, angular_errors, paired_particles, score

from . import datasets
from .machine import LAYOUTS
from .run import Job, Run, ctf_figures, fsc_deficit, map_figures

PLANAR = "--i particles.star --K 6 --psi_step 12 --offset_range 3"
AUTO = "--auto_refine --split_random_halves --ref reference.mrc --low_resol_join_halves 40"
LOCAL = f"{AUTO} --i posed.star --offset_range 1 --offset_step 1"
MEMBRANE = f"{LOCAL} --ini_high 20 --healpix_order 2 --auto_local_healpix_order 2 --maxsig 20"
ANGLE, ORIGIN = "median_angle_error_deg", "median_origin_error_A"


def refine(run: Run, flags: str, symmetric: bool = True) -> None:
    data = run.dataset.data
    symmetry = data.symmetry if symmetric else "C1"
    run.firn(
        "refine",
        f"--o {run.out}/run --ctf --flatten_solvent --zero_mask --random_seed {run.seed}"
        f" --particle_diameter {data.diameter} --sym {symmetry} {flags}",
    )


def scored(run: Run, *names: str) -> Figures:
    figures = score(run.dataset.data, run.folder, run.folder / run.out)
    return {name: figures[name] for name in names}


def refined(run: Run) -> Figures:
    figures = scored(run, ANGLE, ORIGIN, "reported_resolution_A")
    return figures | map_figures(run.output("run_class001.mrc"), run.true_map())


def class2d(run: Run) -> Figures:
    refine(run, f"{PLANAR} --iter 12 --tau2_fudge 2 --center_classes")
    return scored(run, "average_correlation")


def gradient(run: Run) -> Figures:
    refine(run, f"{PLANAR} --grad --iter 30 --grad_ini_subset 100 --grad_fin_subset 200")
    return scored(run, "average_correlation")


def initial_model(run: Run) -> Figures:
    """About one start in eight ends in a wrong shape, so the more symmetric of two counts."""
    flags = "--grad --denovo_3dref --iter 60 --pad 1 --healpix_order 1 --offset_range 3"
    models = []
    for seed in (2 * run.seed - 1, 2 * run.seed):
        start = replace(run, seed=seed, out=f"{run.out}/seed{seed}")
        start.output("").mkdir()
        refine(start, f"--i particles.star {flags}", symmetric=False)
        start.prepare(
            "align_symmetry",
            f"--i {start.out}/run_it060_model.star --o {start.out}/model.mrc --apply_sym"
            f" --sym {run.dataset.data.symmetry}",
        )
        correlations = re.findall(r"copies under \w+: (\S+)", start.output("log.txt").read_text())
        models.append((float(correlations[0]), start.output("model.mrc")))
    model = aligned(read_mrc(max(models)[1]), run.true_map())
    return {"coarse_fsc_deficit": fsc_deficit(model, run.true_map(), 8)}


def class3d(run: Run) -> Figures:
    refine(
        run,
        "--i particles.star --ref reference.mrc --ini_high 20 --K 2 --iter 10 --tau2_fudge 4"
        " --offset_range 3 --norm --scale",
    )
    return scored(run, "right_class", ORIGIN, "resolution_to_truth_A")


def auto_refine(run: Run) -> Figures:
    refine(run, f"{AUTO} --i particles.star --ini_high 25 --offset_range 3 --norm --scale")
    return refined(run)


def helix(run: Run) -> Figures:
    refine(
        run,
        f"{AUTO} --i particles.star --ini_high 20 --offset_range 3 --helix --sigma_tilt 5"
        " --sigma_psi 3.33 --helical_keep_tilt_prior_fixed --helical_outer_diameter 88"
        " --helical_z_percentage 0.4 --helical_symmetry_search"
        " --helical_twist_initial 64 --helical_twist_min 62 --helical_twist_max 69"
        " --helical_rise_initial 14.6 --helical_rise_min 13 --helical_rise_max 15",
    )
    return scored(run, ANGLE, "right_polarity", "twist_deg", "rise_A")


def membrane(run: Run, flag: str) -> Figures:
    """Both options act on the half maps, where they take noise and detergent away."""
    refine(run, f"{MEMBRANE} {flag}")
    half = max(run.output("").glob("run_it*_half1_class001.mrc"))
    figures = scored(run, ANGLE) | map_figures(run.output("run_class001.mrc"), run.true_map())
    outside = read_mrc(run.folder / "core_mask.mrc") == 0
    return figures | {"solvent_deviation": float(read_mrc(half)[outside].std())}


def refine_ctf(run: Run) -> Figures:
    refine(
        run,
        f"{LOCAL} --refine_ctf --ini_high 5 --maskedge 3 --healpix_order 3"
        " --auto_local_healpix_order 3",
    )
    figures = ctf_figures(run.output("run_data.star"), run.folder / "truth.star")
    return figures | map_figures(run.output("run_class001.mrc"), run.true_map())


def checkpoint(run: Run) -> Figures:
    """Continues a job of a released version. Its truth is the poses that followed then."""
    fixture = datasets.DATA / "checkpoint-1"
    for path in fixture.iterdir():
        if not (run.folder / path.name).exists():
            (run.folder / path.name).symlink_to(path)
    run.firn("refine", f"--continue job/run_it002_optimiser.star --o {run.out}/run")
    found, then = paired_particles(run.output("run_data.star"), fixture / "next.star")
    general = read_star(run.output("run_model.star"))["model_general"]
    return {
        "same_pose": float(np.mean(angular_errors(found, then, "D2") < 0.1)),
        "reported_resolution_A": float(general["rlnCurrentResolution"][0]),
    }


JOBS = {
    "class2d": Job(class2d, datasets.STRONG, LAYOUTS),
    "gradient": Job(gradient, datasets.STRONG, LAYOUTS),
    "initial_model": Job(initial_model, datasets.STRONG, LAYOUTS),
    "class3d": Job(class3d, datasets.MIXTURE, LAYOUTS),
    "auto_refine": Job(auto_refine, datasets.SINGLE, LAYOUTS),
    "helix": Job(helix, datasets.HELIX, LAYOUTS),
    "nonuniform": Job(lambda run: membrane(run, "--nonuniform"), datasets.MEMBRANE, LAYOUTS),
    "auto_mask": Job(lambda run: membrane(run, "--auto_mask"), datasets.MEMBRANE, LAYOUTS),
    "refine_ctf": Job(refine_ctf, datasets.ABERRATED, LAYOUTS),
    "checkpoint": Job(checkpoint, datasets.CLEAN, LAYOUTS),
}
