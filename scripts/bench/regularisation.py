"""What --nonuniform and --auto_mask gain and cost; see docs/regularisation.md.

PYTHONPATH=scripts python3 -m bench.regularisation --work trial [--data FOLDER] [SPECIMEN...]
"""

import argparse
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .datasets import BenchmarkError, check_sources, prepare
from .formats import read_mrc
from .jobs import run_job, split_command
from .score import Figures, resolution_to_truth
from .specimens import PHANTOM
from .workloads import WORKLOADS, Data, Workload


@dataclass(frozen=True)
class Trial:
    workload: Workload
    simulation: str | None  # flags of firn_simulate; None for the experimental particles


FLAGS = (
    "--ref reference.mrc --ini_high 12 --auto_refine --split_random_halves --ctf --flatten_solvent"
    " --zero_mask --norm --scale --healpix_order 2 --auto_local_healpix_order 3 --offset_range 3"
    " --offset_step 2 --low_resol_join_halves 40"
)
IMAGING = "--shift 0.7 --ref_lowpass 12 --defocus_min 6000 --defocus_max 15000 --per_micrograph 50"
BUNDLE = Data(PHANTOM, 1, 1500, 48, 2.6, 115, 0.05)
TRIALS = {
    "membrane": Trial(Workload(BUNDLE, FLAGS), f"{IMAGING} --belt 44"),
    "bare": Trial(
        Workload(replace(BUNDLE, snr=0.04), FLAGS), f"{IMAGING} --belt 44 --belt_contrast 0"
    ),
    "lobes": Trial(Workload(Data(PHANTOM, 1, 600, 48, 2.6, 100, 0.05, "C4"), FLAGS), IMAGING),
    "real": Trial(WORKLOADS["real-refine"], None),
}
VARIANTS = {
    "plain": "",
    "nonuniform": "--nonuniform",
    "auto_mask": "--auto_mask",
    "both": "--nonuniform --auto_mask",
}
COLUMNS = ["resolution_A", "median_angle_error_deg", "reported_resolution_A", "iterations"]


def make_data(name: str, sources: Path | None, work: Path, seed: int) -> Path:
    data, simulation = TRIALS[name].workload.data, TRIALS[name].simulation
    if simulation is None:
        check_sources(data, sources)
        return prepare(data, sources, work, 1)
    folder = work / f"{name}-seed{seed}"
    flags = (
        f"{simulation} --particles {data.particles} --box {data.box} --angpix {data.angpix}"
        f" --snr {data.snr} --sym {data.symmetry} --seed {seed} --j 1"
    )
    command = [*split_command("firn_simulate"), "--o", str(folder), *flags.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder


def unfiltered_resolution(data: Data, job: Path) -> float:
    """Of the sum of the unregularised half maps, so that only better alignment counts."""
    first, second = (read_mrc(job / f"run_half{h}_class001_unfil.mrc") for h in (1, 2))
    truth, core = read_mrc(job.parent / "truth_1.mrc"), job.parent / "core_mask.mrc"
    mask = read_mrc(core) if core.exists() else np.ones_like(truth)
    return resolution_to_truth((first + second) * mask, truth * mask, data)


def run_variant(trial: Trial, variant: str, folder: Path, seed: int, threads: int) -> Figures:
    command = split_command(f"firn_refine --j {threads} {VARIANTS[variant]}")
    figures = run_job(command, trial.workload, folder / f"{variant}-seed{seed}", seed)
    resolution = unfiltered_resolution(trial.workload.data, folder / f"{variant}-seed{seed}")
    return figures | {"resolution_A": resolution}


def print_row(name: str, variant: str, runs: list[Figures]) -> None:
    each = ", ".join(f"{run['resolution_A']:.2f}" for run in runs)
    means = (np.mean([run[column] for run in runs]) for column in [*COLUMNS, "cpu_seconds"])
    print(name, variant, each, *(f"{mean:.2f}" for mean in means), sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("specimens", nargs="*", help=f"of {', '.join(TRIALS)}; default: all")
    parser.add_argument("--work", type=Path, required=True, help="folder for data and jobs")
    parser.add_argument("--data", type=Path, help="as for scripts/benchmark; adds 'real'")
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3, 4])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    names = args.specimens or [n for n, t in TRIALS.items() if t.simulation or args.data]
    if unknown := set(names) - set(TRIALS):
        parser.error(f"unknown specimens: {', '.join(sorted(unknown))}")

    print("specimen", "options", "each seed", *COLUMNS, "cpu_seconds", sep=" | ")
    for name in names:
        folders = {seed: make_data(name, args.data, args.work, seed) for seed in args.seeds}
        for variant in args.variants:
            runs = [
                run_variant(TRIALS[name], variant, folder, seed, args.threads)
                for seed, folder in folders.items()
            ]
            print_row(name, variant, runs)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"ERROR: {error}")
