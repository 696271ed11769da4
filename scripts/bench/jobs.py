"""Running and measuring one job."""

import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from .datasets import BenchmarkError, in_own_process
from .score import Figures, score
from .workloads import Workload

# RELION's leader polls for messages, which would take a core from the ranks that work.
QUIET_LEADER = [
    "sh",
    "-c",
    '[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec nice -n 19 "$@"; exec "$@"',
    "sh",
]


def split_command(command: str) -> list[str]:
    """Jobs run in the data's folder, so the program is looked for first."""
    words = shlex.split(command)
    program = shutil.which(words[0]) if words else None
    if not program:
        raise BenchmarkError(f"the program of the command '{command}' was not found")
    return [os.path.abspath(program), *words[1:]]


def firn_command(workload: Workload, threads: int, program: str = "firn_refine") -> list[str]:
    return split_command(f"{program} --j {threads}{' --gpu' if workload.on_gpu else ''}")


def peer_command(peer: str, workload: Workload, threads: int) -> list[str]:
    """`peer` is a command, or a folder of RELION's programs, for which this picks a layout."""
    if not Path(peer).is_dir():
        return split_command(peer)
    followers = 4 if workload.on_gpu else 2 if workload.splits_halves else 0
    program = Path(peer) / ("relion_refine_mpi" if followers else "relion_refine")
    command = split_command(shlex.quote(str(program.absolute())))
    command += ["--j", str(max(1, threads // max(1, followers))), "--preread_images"]
    if workload.on_gpu:
        command += ["--pool", "50", "--gpu"]
    else:
        usage = subprocess.run(
            [Path(peer).absolute() / "relion_refine", "--help"], capture_output=True
        )
        command += ["--pool", "30", *(["--cpu"] if b" --cpu " in usage.stdout else [])]
    if followers:
        return [*split_command(f"mpirun -n {followers + 1}"), *QUIET_LEADER, *command]
    return command


def time_process(command: list[str], folder: Path, log: Path) -> Figures:
    """The whole process is timed, from start-up to exit."""
    with log.open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        ending = log.read_text(errors="replace")[-600:].strip()
        raise BenchmarkError(
            f"the job ended with status {process.returncode}; {log} ends:\n{ending}"
        )
    return {
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "largest_process_MiB": usage.ru_maxrss // 1024,
    }


def time_job(command: list[str], workload: Workload, job: Path, seed: int) -> Figures:
    """`job` is a folder beside the data."""
    shutil.rmtree(job, ignore_errors=True)
    job.mkdir()
    data = workload.data
    flags = (
        f"--i particles.star --o {job.name}/run --particle_diameter {data.diameter}"
        f" --sym {data.symmetry} --random_seed {seed} {workload.flags}"
    )
    return time_process(command + flags.split(), job.parent, job / "run.out")


def run_job(command: list[str], workload: Workload, job: Path, seed: int) -> Figures:
    figures = time_job(command, workload, job, seed)
    try:
        return figures | in_own_process(score, workload.data, job.parent, job)
    except (OSError, KeyError, ValueError) as error:
        raise BenchmarkError(f"the files in {job} are not a finished job: {error!r}") from error
