"""firn_auto from picks to a map, on real and simulated particles and on noise; see docs/auto.md.

PYTHONPATH=scripts python3 -m bench.auto --work trial --data FOLDER [--gpu] [TRIAL[:SEEDS]...]
"""

import argparse
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist

import numpy as np

from . import specimens
from .datasets import BenchmarkError, check_sources, prepare
from .experiments import Experiment
from .formats import read_mrc, read_star, write_mrc, write_star
from .jobs import split_command, time_process
from .score import resolution_to_truth
from .workloads import BETAGAL, FERRITIN, REFINE, WORKLOADS, Data


@dataclass(frozen=True)
class Trial:
    data: Data
    flags: str  # of firn_auto
    table: str = ""  # of real picks, in the folder of --data
    simulation: str = ""  # flags of firn_simulate
    candidates: float = 0  # each image is noise, and the best of so many for a template


BETAGAL_PICKS = "particles/betagal/particles_ctf.star"
FERRITIN_PICKS = "particles/apoferritin/particles.star"
JUNK = "--junk 0.3 --empty 0.15 --signal_spread 0.2"
LOBES = Data(specimens.PHANTOM, 1, 2500, 48, 2.6, 100, 0.06)
NOISE = Data(specimens.PHANTOM, 1, 1000, 32, 3.5, 88, 1)
TEMPLATES = "--noise none --shift 0 --defocus_min 15000 --defocus_max 15000"
TRIALS = {
    "betagal": Trial(BETAGAL, "--sym D2", BETAGAL_PICKS),
    "ferritin": Trial(FERRITIN, "--sym O", FERRITIN_PICKS),
    "betagal-free": Trial(BETAGAL, "", BETAGAL_PICKS),
    "ferritin-free": Trial(FERRITIN, "", FERRITIN_PICKS),
    "betagal-wrong": Trial(BETAGAL, "--sym C3", BETAGAL_PICKS),
    "ribosome": Trial(Data(specimens.RIBOSOME, 1, 3000, 96, 4, 300, 0.05), "", simulation=JUNK),
    "ribosome-fine": Trial(
        Data(specimens.RIBOSOME, 1, 3000, 192, 2, 300, 0.025), "", simulation=JUNK
    ),
    "barrel": Trial(
        Data(specimens.BARREL, 1, 2000, 96, 2.8, 220, 0.02, "D7"), "--sym D7", simulation=JUNK
    ),
    "lobes": Trial(LOBES, "", simulation=JUNK),
    "lobes-free": Trial(replace(LOBES, symmetry="C4"), "", simulation=JUNK),
    "noise": Trial(NOISE, "", simulation=TEMPLATES, candidates=1),
    "template": Trial(NOISE, "", simulation=TEMPLATES, candidates=1e6),
    "full-small": Trial(WORKLOADS["full-small"].data, "--sym C3"),
}
BEST_OPTIONS = "--nonuniform --auto_mask"


def run(command: str, folder: Path, log: Path) -> float:
    return time_process(split_command(command), folder, log)["seconds"]


def replace_by_noise(folder: Path, trial: Trial, seed: int) -> None:
    """The best of many images differs from any other only along the template."""
    rng = np.random.default_rng(seed)
    for stack in sorted(folder.rglob("*.mrcs")):
        templates = read_mrc(stack).astype(float)
        templates /= np.linalg.norm(templates, axis=(1, 2), keepdims=True)
        noise = rng.normal(size=templates.shape)
        tails = -np.expm1(np.log(rng.uniform(size=len(noise))) / trial.candidates)
        best = -np.array([NormalDist().inv_cdf(tail) for tail in tails])
        noise += (best - (noise * templates).sum((1, 2)))[:, None, None] * templates
        write_mrc(stack, noise, trial.data.angpix)


def make_data(name: str, args: argparse.Namespace, seed: int) -> Path:
    trial = TRIALS[name]
    data = replace(trial.data, particles=round(trial.data.particles * args.scale))
    check_sources(data, args.data)
    if not trial.table and not trial.simulation:
        return prepare(data, args.data, args.work, 1)
    folder: Path = args.work / f"{name}-seed{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(data.specimen, Experiment):
        shutil.copyfile(args.data / data.specimen.true_map, folder / "truth_1.mrc")
        return folder
    flags = (
        f"{trial.simulation} --particles {trial.data.particles} --box {data.box}"
        f" --angpix {data.angpix} --snr {data.snr} --sym {data.symmetry} --seed {seed} --j 1"
    )
    if data.specimen.model:
        flags += f" --model {args.data / data.specimen.model}"
    run(f"firn_simulate --o . {flags}", folder, folder / "simulate.out")
    if trial.candidates:
        replace_by_noise(folder, trial, seed)
    return folder


def resolution_in_either_hand(folder: Path, job: Path, volume: str, data: Data) -> float:
    flags = f"--i {job / volume} --ref truth_1.mrc --o {job}/aligned.mrc --j 1"
    run(f"firn_align_maps {flags}", folder, job / "align.out")
    return resolution_to_truth(
        read_mrc(job / "aligned.mrc"), read_mrc(folder / "truth_1.mrc"), data
    )


def refine_clean_particles(folder: Path, data: Data, resources: str, seed: int) -> float:
    """From the true map, as one who knew the truth would."""
    job = folder / f"clean-seed{seed}"
    job.mkdir(exist_ok=True)
    truth, picks = (read_star(folder / name) for name in ("truth.star", "particles.star"))
    known = truth["particles"]
    clean = known["rlnImageName"][known["rlnClassNumber"].astype(int) > 0]
    kept = np.isin(picks["particles"]["rlnImageName"], clean)
    rows = {label: column[kept] for label, column in picks["particles"].items()}
    write_star(job / "clean.star", picks | {"particles": rows})
    flags = (
        f"--i {job}/clean.star --o {job}/run --particle_diameter {data.diameter} {BEST_OPTIONS}"
        f" --sym {data.symmetry} {REFINE.replace('high 40', f'high {data.diameter / 8}')}"
    )
    run(f"firn_refine {flags} --random_seed {seed} {resources}", folder, job / "run.out")
    flags = f"--i {job}/run_half1_class001_unfil.mrc --o {job}/map --auto_mask --j 1"
    run(f"firn_postprocess {flags}", folder, job / "postprocess.out")
    return resolution_in_either_hand(folder, job, "map.mrc", data)


def run_trial(name: str, seed: int, args: argparse.Namespace) -> str:
    trial, folder = TRIALS[name], make_data(name, args, seed)
    job = folder / f"auto-seed{seed}"
    shutil.rmtree(job, ignore_errors=True)
    job.mkdir()
    resources = f"--j {args.threads}{' --gpu' if args.gpu else ''}"
    flags = (
        f"--i {args.data / trial.table if trial.table else 'particles.star'} --o {job}"
        f" --particle_diameter {trial.data.diameter} {trial.flags} --random_seed {seed} {resources}"
    )
    try:
        seconds = run(f"firn_auto {flags}", folder, job / "run.out")
    except BenchmarkError:
        return f"failed: {(job / 'run.out').read_text().rpartition('ERROR: ')[2].strip()[-400:]}"
    log = (job / "run.out").read_text()
    facts = [
        f"{resolution_in_either_hand(folder, job, 'map.mrc', trial.data):.2f} A to the truth",
        f"{seconds:.0f} s",
        f"{len(read_star(job / 'particles.star')['particles']['rlnImageName'])} particles",
        *re.findall(r"=> (?:Resolution|Symmetry): (.*?)\. ", log),
        *re.findall(r"Of (\d+ independent starts, \d+ found the same)", log),
        *re.findall(r"WARNING: (.{0,60})", log),
    ]
    if not trial.table:
        facts.append(f"clean: {refine_clean_particles(folder, trial.data, resources, seed):.2f} A")
    return " | ".join(facts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials", nargs="+", help=f"of {', '.join(TRIALS)}; :3-5 gives seeds")
    parser.add_argument("--work", type=Path, required=True, help="folder for data and jobs")
    parser.add_argument("--data", type=Path, required=True, help="as for scripts/benchmark")
    parser.add_argument("--scale", type=float, default=1, help="share of full-small's particles")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--at_once", type=int, default=1, help="trials that run side by side")
    args = parser.parse_args()
    args.work, args.data = args.work.absolute(), args.data.absolute()
    runs = []
    for word in args.trials:
        name, _, seeds = word.partition(":")
        if name not in TRIALS:
            parser.error(f"unknown trial: {name}")
        first, _, last = (seeds or "1").partition("-")
        runs += [(name, seed) for seed in range(int(first), int(last or first) + 1)]

    def report(name: str, seed: int) -> None:
        print(f"{name} | seed {seed} | {run_trial(name, seed, args)}", flush=True)

    with ThreadPoolExecutor(args.at_once) as pool:
        for future in [pool.submit(report, *each) for each in runs]:
            future.result()


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"ERROR: {error}")
