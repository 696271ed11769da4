"""Plants CTF errors in simulated particles, and measures how much of them each program removes.

    PYTHONPATH=scripts python3 -m bench.ctf FOLDER [--peer /usr/bin] [--seed 1] [--j 1]

firn's programs must be on PATH. Finished steps are kept in FOLDER and not repeated.
"""

import argparse
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

from .formats import Array, Table, read_mrc, read_star, write_mrc, write_star
from .score import reported_resolution, shell_correlation

BOX, ANGPIX, DIAMETER, WAVELENGTH = 96, 1.2, 84, 0.01968762
SIMULATE = (
    f"--particles 3000 --per_micrograph 50 --box {BOX} --angpix {ANGPIX} --sym D2 --snr 0.05"
    " --optics_groups 2 --defocus_error 300 --beam_tilt 0.5 --anisotropy 1 --hide_optics"
)
REFINE = (
    f"--ref reference.mrc --sym D2 --particle_diameter {DIAMETER} --ini_high 10 --ctf --norm"
    " --scale --auto_refine --split_random_halves --low_resol_join_halves 40 --flatten_solvent"
    " --zero_mask --healpix_order 2 --offset_range 5 --offset_step 2 --random_seed 1"
)
# The three jobs that RELION's tutorial runs, in its order.
CYCLE = (
    "--fit_beamtilt --odd_aberr_max_n 3 --fit_aberr",
    "--fit_aniso",
    "--fit_defocus --fit_mode fpmff",
)


def run(folder: Path, name: str, command: str) -> tuple[float, float]:
    """Runs a step unless it has been done. Gives its wall and CPU seconds."""
    record = folder / f"{name}.seconds"
    if not record.exists():
        start, before = time.perf_counter(), os.times()
        with (folder / f"{name}.log").open("w") as log:
            subprocess.run(command.split(), cwd=folder, stdout=log, stderr=log, check=True)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        record.write_text(f"{time.perf_counter() - start} {cpu}")
    wall, cpu = map(float, record.read_text().split())
    return wall, cpu


def column(table: Table, label: str, default: float) -> Array:
    rows = len(next(iter(table.values())))
    return table[label].astype(float) if label in table else np.full(rows, default)


def optics_values(optics: Table) -> tuple[Array, Array]:
    """Each group's beam tilt and magnification matrix."""
    tilts = np.stack([column(optics, f"rlnBeamTilt{axis}", 0) for axis in "XY"], 1)
    entries = [column(optics, f"rlnMagMat{i}{j}", i == j) for i in (0, 1) for j in (0, 1)]
    return tilts, np.stack(entries, 1).reshape(-1, 2, 2)


def even_defoci(optics: Table) -> Array:
    """The defocus that best stands for each group's even aberrations, up to 3.5 angstrom."""
    if "rlnEvenZernike" not in optics:
        return column(optics, "rlnEvenZernike", 0)
    terms = np.array([text[1:-1].split(",") for text in optics["rlnEvenZernike"]], float)
    s2 = np.linspace(0, 3.5**-2, 100)
    phases = terms[:, [0, 2, 6]] @ [s2**0, 2 * s2 - 1, 6 * s2**2 - 6 * s2 + 1]
    return np.asarray(-(phases @ s2) / (np.pi * WAVELENGTH * s2 @ s2))


def defoci(blocks: dict[str, Table]) -> Array:
    """The mean defocus that each image shows, in the order of the images' names."""
    table = blocks["particles"]
    groups = table["rlnOpticsGroup"].astype(int) - 1
    matrices = optics_values(blocks["optics"])[1][groups]
    mean = (table["rlnDefocusU"].astype(float) + table["rlnDefocusV"].astype(float)) / 2
    mean += even_defoci(blocks["optics"])[groups]
    return np.asarray(mean * np.linalg.det(matrices))[np.argsort(table["rlnImageName"])]


def errors(path: Path, truth_path: Path) -> tuple[float, float, float]:
    """Root mean squares of defocus in angstrom, of beam tilt in mrad and of anisotropy in %."""
    found, truth = read_star(path), read_star(truth_path)
    (tilts, matrices), (true_tilts, true_matrices) = (
        optics_values(blocks["optics"]) for blocks in (found, truth)
    )
    stretches = np.linalg.svd(matrices @ np.linalg.inv(true_matrices), compute_uv=False)
    return (
        float(np.sqrt(np.mean((defoci(found) - defoci(truth)) ** 2))),
        float(np.sqrt(np.mean(((tilts - true_tilts) ** 2).sum(1)))),
        float(100 * np.sqrt(np.mean((stretches[:, 0] - stretches[:, 1]) ** 2))),
    )


def prepare(folder: Path, seed: int, threads: int) -> None:
    """Makes the particles, a file of their true CTFs without the poses, and a mask."""
    if not (folder / "particles.star").exists():
        command = f"firn_simulate {SIMULATE} --seed {seed} --j {threads} --o"
        subprocess.run([*command.split(), folder], check=True)
    truth, listed = read_star(folder / "truth.star"), read_star(folder / "particles.star")
    particles = {label: truth["particles"][label] for label in listed["particles"]}
    write_star(folder / "true.star", {"optics": truth["optics"], "particles": particles})
    radius = np.sqrt(((np.indices((BOX,) * 3) - BOX // 2) ** 2).sum(0))
    write_mrc(folder / "mask.mrc", np.clip((DIAMETER / 2 / ANGPIX + 2 - radius) / 6, 0, 1), ANGPIX)


def shell_to_truth(folder: Path, job: str) -> float:
    """Where the FSC of the final map with the true one falls to 0.5, within the mask."""
    mask = read_mrc(folder / "mask.mrc")
    maps = (read_mrc(folder / name) * mask for name in (f"{job}/run_class001.mrc", "truth_1.mrc"))
    fsc = np.append(shell_correlation(*maps), 0)
    shell = int(np.argmax(fsc[1:] < 0.5)) + 1
    return float(shell - 1 + (fsc[shell - 1] - 0.5) / (fsc[shell - 1] - fsc[shell]))


def print_row(name: str, folder: Path, star: str, seconds: tuple[float, float], rest: str) -> None:
    defocus, tilt, anisotropy = errors(folder / star, folder / "truth.star")
    print(
        f"{name:36} {defocus:8.0f} {tilt:8.3f} {anisotropy:10.3f}"
        f" {seconds[0]:8.1f} {seconds[1]:8.1f}  {rest}",
        flush=True,
    )


def refine(folder: Path, job: str, flags: str, threads: int) -> None:
    seconds = run(folder, job, f"firn_refine {REFINE} {flags} --o {job}/run --j {threads}")
    reported = reported_resolution(folder / job / "run_model.star")
    true_shell = shell_to_truth(folder, job)
    rest = (
        f"reported {reported:.2f} A (shell {BOX * ANGPIX / reported:.0f}),"
        f" to the truth {BOX * ANGPIX / true_shell:.2f} A (shell {true_shell:.1f})"
    )
    print_row(f"firn_refine, {job}", folder, f"{job}/run_data.star", seconds, rest)


def fit(folder: Path, name: str, program: str, jobs: tuple[str, ...], threads: int) -> None:
    """Chains jobs, all against the maps of the refinement on the wrong values."""
    star, wall, cpu = "wrong/run_data.star", 0.0, 0.0
    for number, flags in enumerate(jobs, 1):
        job = f"{name}{number}"
        (folder / job).mkdir(exist_ok=True)
        command = f"{program} --i {star} --f post/postprocess.star --o {job}/ {flags} --j {threads}"
        seconds = run(folder, job, command)
        star, wall, cpu = f"{job}/particles_ctf_refine.star", wall + seconds[0], cpu + seconds[1]
    print_row(f"{Path(program).name}, {len(jobs)} job(s)", folder, star, (wall, cpu), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the data and the jobs")
    parser.add_argument("--peer", type=Path, nargs="*", default=[], help="folders of RELION")
    parser.add_argument("--seed", type=int, default=1, help="of the particles")
    parser.add_argument("--j", type=int, default=1, help="threads of every program")
    args = parser.parse_args()
    if not shutil.which("firn_ctf_refine"):
        parser.error("firn's programs are not on PATH")
    folder = args.folder
    prepare(folder, args.seed, args.j)
    print(f"{'Error left in':36} defocus A tilt mrad anisotropy % wall s    CPU s")
    refine(folder, "true", "--i true.star", args.j)
    refine(folder, "wrong", "--i particles.star", args.j)
    halves = "wrong/run_half1_class001_unfil.mrc"
    run(folder, "post", f"firn_postprocess --i {halves} --mask mask.mrc --o post/postprocess")
    for number, peer in enumerate(args.peer, 1):
        fit(folder, f"peer{number}_", str(peer.resolve() / "relion_ctf_refine"), CYCLE, args.j)
    fit(folder, "cycle", "firn_ctf_refine", CYCLE, args.j)
    fit(folder, "together", "firn_ctf_refine", (" ".join(CYCLE),), args.j)
    refine(folder, "refine_ctf", "--i particles.star --refine_ctf", args.j)


if __name__ == "__main__":
    main()
