"""The programs around refinement, each beside its twin in RELION."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from .jobs import split_command, time_process
from .score import Figures

BOX = 256
PARTICLES = 2000
SIDE_A = 256

# Both programs start from these files, which firn makes once.
PREPARATIONS = (
    "simulate --o . --box {box} --angpix {angpix} --particles {particles} --per_micrograph 50"
    " --sym C4 --snr 0.1 --micrographs",
    "refine --i truth.star --ref truth_1.mrc --o posed/run --iter 1 --skip_align --ctf --sym C4"
    " --split_random_halves"
    " --particle_diameter 200 --flatten_solvent --zero_mask --norm --scale --ini_high 8",
    "particle_symmetry_expand --i truth.star --o many.star --sym I2",
    "reconstruct --i posed/run_it001_data.star --subset 1 --o half1.mrc --ctf --sym C4",
    "reconstruct --i posed/run_it001_data.star --subset 2 --o half2.mrc --ctf --sym C4",
    "mask_create --i truth_1.mrc --o mask.mrc --ini_threshold 0.002 --width_soft_edge 6",
    "postprocess --i half1.mrc --i2 half2.mrc --mask mask.mrc --o post/postprocess",
)


@dataclass(frozen=True)
class Job:
    """The flags write into out/. RELION fills the cores with "ranks" or "threads", or cannot."""

    program: str
    flags: str
    parallel: str = ""


JOBS = {
    "reconstruct": Job("reconstruct", "--i truth.star --o out/map.mrc --ctf", "ranks"),
    "locres": Job("postprocess", "--i half1.mrc --o out/local --locres --adhoc_bfac -50", "ranks"),
    "postprocess": Job("postprocess", "--i half1.mrc --mask mask.mrc --o out/post --auto_bfac"),
    "mask_create": Job(
        "mask_create",
        "--i truth_1.mrc --o out/mask.mrc --lowpass 15 --ini_threshold 0.002 --extend_inimask 3"
        " --width_soft_edge 6",
        "threads",
    ),
    "align_symmetry": Job("align_symmetry", "--i truth_1.mrc --o out/map.mrc --sym C4 --apply_sym"),
    "project": Job("project", "--i truth_1.mrc --ang truth.star --o out/views --ctf"),
    "particle_subtract": Job(
        "particle_subtract", "--i posed/run_it001_optimiser.star --mask mask.mrc --o out/", "ranks"
    ),
    "ctf_refine": Job(
        "ctf_refine",
        "--i posed/run_it001_data.star --f post/postprocess.star --o out/ --fit_defocus"
        " --fit_mode fpmff",
        "threads",
    ),
    "preprocess": Job(
        "preprocess",
        "--i micrographs_ctf.star --coord_dir ./ --coord_suffix _pick.star --extract --norm"
        " --extract_size {box} --bg_radius {radius} --invert_contrast --part_dir out/"
        " --part_star out/particles.star",
        "ranks",
    ),
    "image_handler": Job("image_handler", "--i half1.mrc --o out/map.mrc --lowpass 10"),
    "star_handler": Job(
        "star_handler", "--i many.star --o out/upper.star --select rlnAngleTilt --maxval 90"
    ),
    "symmetry_expand": Job("particle_symmetry_expand", "--i truth.star --o out/all.star --sym I2"),
}


def _prepare(work: Path, sizes: dict[str, float]) -> Path:
    folder = work / "companions-{particles}-{box}".format_map(sizes)
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    for line in PREPARATIONS:
        command = split_command(f"firn_{line.format_map(sizes)}")
        time_process(command, unfinished, unfinished / "preparing.log")
    return unfinished.rename(folder)


def _peer_command(job: Job, peer: Path, threads: int) -> list[str]:
    program = str(peer.absolute() / f"relion_{job.program}")
    if job.parallel == "ranks" and threads > 1:
        return [*split_command(f"mpirun -n {threads}"), f"{program}_mpi"]
    return [program, "--j", str(threads)] if job.parallel == "threads" else [program]


def time_companion(
    name: str, work: Path, peer: Path | None, threads: int, scale: float
) -> dict[str, Figures]:
    """The scale multiplies the particles and, below 1, the box too."""
    box = max(64, 2 * round(min(scale, 1) * BOX / 2))
    sizes = {"box": box, "radius": box * 3 // 8, "angpix": SIDE_A / box}
    sizes["particles"] = max(100, round(scale * PARTICLES))
    folder, job = _prepare(work, sizes), JOBS[name]
    commands = {"firn": split_command(f"firn_{job.program} --j {threads}")}
    if peer:
        commands["peer"] = _peer_command(job, peer, threads)
    columns = {}
    for label, command in commands.items():
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out").mkdir()
        words = command + job.flags.format_map(sizes).split()
        columns[label] = time_process(words, folder, folder / f"{name}-{label}.log")
    return columns
