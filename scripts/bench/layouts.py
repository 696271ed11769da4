"""One job on the same cores, or the same GPU, as one process and as several followers."""

from pathlib import Path

from .jobs import split_command, time_job
from .score import Figures
from .workloads import Workload


def on_ranks(followers: int, program: str, hosts: int = 1) -> list[str]:
    """With several hosts, the ranks share nothing and all their traffic goes through MPI."""
    return [
        *split_command("env"),
        f"FIRN_EXCHANGE={f'hosts={hosts}' if hosts > 1 else ''}",
        *split_command(f"mpirun --bind-to none -n {followers + 1}"),
        *split_command(program),
    ]


def layouts(workload: Workload, threads: int) -> dict[str, list[str]]:
    """The first is the one that the others are compared with."""
    if workload.on_gpu:
        return {
            "1 follower": on_ranks(1, f"firn_refine_mpi --j {threads} --gpu 0"),
            "2 followers": on_ranks(2, f"firn_refine_mpi --j {max(1, threads // 2)} --gpu 0:0"),
        }
    followers = max(2, threads // 2)
    program = f"firn_refine_mpi --j {max(1, threads // followers)}"
    return {
        "1 process": split_command(f"firn_refine --j {threads}"),
        f"{followers} followers": on_ranks(followers, program),
        f"{followers} hosts": on_ranks(followers, program, followers),
    }


def time_layouts(workload: Workload, folder: Path, threads: int) -> dict[str, Figures]:
    columns: dict[str, Figures] = {}
    for label, command in layouts(workload, threads).items():
        job = folder / f"job-{label.replace(' ', '-')}"
        seconds = time_job(command, workload, job, 1)["seconds"]
        first = next(iter(columns.values()), {"seconds": seconds})
        columns[label] = {
            "seconds": seconds,
            "speed_up": first["seconds"] / seconds,
            "iterations": (job / "run.out").read_text().count("\n Time ") - 1,
        }
    return columns
