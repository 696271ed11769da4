"""A projection of a job's iterations to a million particles on many GPUs, from measured stages.

One GPU's log gives the stages of each iteration. firn_exchange_timing gives the exchange at each
iteration's size, on the route of a job without NCCL: from the GPU to its host, among the eight
followers of a host, and through MPI between eight hosts. Those hosts are ranks of this machine,
so the network is taken to be as fast as MPI is here. Start-up and the writing of files are left
out."""

import json
import math
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .datasets import BenchmarkError
from .jobs import firn_command, split_command, time_job
from .layouts import on_ranks
from .score import Figures
from .workloads import Workload

PARTICLES, GPUS_PER_HOST, GPU_COUNTS = 1_000_000, 8, (1, 8, 64)
BARRIERS = 40  # at least as many as an iteration has
MASK_EDGE_PX = 5
SEARCH = ("image_wait", "prepare", "coarse", "fine", "backproject", "expect_other")

Timings = dict[int, Figures]  # by current size; 0 has what does not depend on it, whole maps too


@dataclass(frozen=True)
class Iteration:
    size: int
    seconds: Figures  # by the log's stages
    setup_s: float  # the part of the search that does not depend on the number of particles
    joins_halves: bool = False


@dataclass(frozen=True)
class Job:
    particles: int
    box: int
    classes: int
    halves: bool
    iterations: list[Iteration]


@dataclass(frozen=True)
class Routes:
    device: Timings
    within_host: Timings
    between_hosts: Timings


def read_iterations(log: str, halves: bool) -> list[Iteration]:
    found = re.findall(r"current= (\d+).*?\n Time \d+: (.*?)\n Work \d+:(.*?)\n", log, re.DOTALL)
    return [
        Iteration(
            int(size),
            {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", times)},
            float(re.findall(r"search_setup\.seconds=(\S+)", work)[0]),
            halves and number == len(found),
        )
        for number, (size, times, work) in enumerate(found, 1)
    ]


def time_exchange(command: list[str], flags: list[str]) -> Timings:
    timing = subprocess.run([*command, *flags], capture_output=True, text=True)
    if timing.returncode:
        raise BenchmarkError(timing.stderr.strip())
    return {line["size"]: line for line in map(json.loads, timing.stdout.splitlines())}


def measure_routes(job: Job, radius_px: float, threads: int) -> Routes:
    sizes = ",".join(map(str, sorted({iteration.size for iteration in job.iterations})))
    flags = f"--box {job.box} --radius {radius_px} --sizes {sizes} --K {job.classes}".split()
    flags += ["--j", str(max(1, threads // GPUS_PER_HOST)), *(["--halves"] if job.halves else [])]
    program = "firn_exchange_timing"
    return Routes(
        time_exchange(split_command(program), flags),
        time_exchange(on_ranks(GPUS_PER_HOST, program), flags),
        time_exchange(on_ranks(GPUS_PER_HOST, program, GPU_COUNTS[-1] // GPUS_PER_HOST), flags),
    )


def project_iteration(job: Job, iteration: Iteration, routes: Routes, gpus: int) -> Figures:
    seconds, device = iteration.seconds, routes.device[iteration.size]
    searching = sum(seconds.get(stage, 0) for stage in SEARCH) - iteration.setup_s
    searching *= PARTICLES / job.particles / gpus
    references, maximising = seconds["references"], seconds["maximise"]
    if gpus == 1:
        return {
            "expectation_s": searching + iteration.setup_s,
            "serial_s": references + seconds.get("accuracy", 0) + maximising,
        }

    # A GPU searches one half. It makes its share of the references if they are smaller than maps.
    legs = [routes.within_host, routes.between_hosts][: 1 + (gpus > GPUS_PER_HOST)]
    setup = iteration.setup_s / (2 if job.halves else 1)
    if iteration.size <= job.box // 2:
        share = math.ceil(job.classes / GPUS_PER_HOST) / job.classes
        copies = (job.classes + 1) * (2 if job.halves else 1)
        references = references * share + copies * device["pack_s"] * 1.3  # a cube over a ball
    makers = 1 if iteration.joins_halves else 2 if job.halves else job.classes
    maximising *= math.ceil(makers / gpus) / makers

    # In each step of a sum a GPU packs or adds. Then one rank of a host deals with the other hosts,
    # while the rest add within it.
    def time_of(leg: Timings) -> float:
        sized = leg[iteration.size]
        return sized["joined_s"] if iteration.joins_halves else sized["sums_s"] + sized["fsc_s"]

    volumes = 2 if iteration.joins_halves else 1.125 if job.halves else job.classes
    sums = volumes * max(device["pack_s"], len(legs) * device["add_s"])
    within = time_of(routes.within_host)
    sums += max(within * 8 / 7, time_of(legs[1])) if legs[1:] else within

    # The last maps stay on the leader's host, and small references travel in place of maps. Eight
    # followers share the unpacking of a map, which one did on each of the hosts that were timed.
    farthest = legs[-1][0]
    sent = iteration.size if "maps_s" in legs[-1][iteration.size] else 0
    maps = legs[-1][sent]["maps_s"] - legs[-1][sent]["unpacking_s"] + legs[0][sent]["unpacking_s"]
    serving = farthest["batches_s"]
    return {
        "expectation_s": max(searching + setup + serving / gpus, serving),
        "serial_s": references + seconds.get("accuracy", 0) + maximising,
        "sums_s": sums,
        "maps_s": 0 if iteration.joins_halves else maps,
        "barriers_s": BARRIERS * sum(leg[0]["barrier_s"] for leg in legs),
    }


def project(job: Job, routes: Routes) -> dict[str, Figures]:
    columns: dict[str, Figures] = {}
    for gpus in GPU_COUNTS:
        parts = [project_iteration(job, iteration, routes, gpus) for iteration in job.iterations]
        column = {stage: sum(part[stage] for part in parts) for stage in parts[0]}
        column["seconds"] = sum(column.values())
        column["speed_up"] = columns.get("1 GPU", column)["seconds"] / column["seconds"]
        columns[f"{gpus} GPU{'s' * (gpus > 1)}"] = column
    return columns


def measure_and_project(workload: Workload, folder: Path, threads: int) -> dict[str, Figures]:
    """Leaves the measured times of the exchange beside the job's log."""
    needed = ("--ref", "--pad 2", "--flatten_solvent")
    if not workload.on_gpu or not all(flag in workload.flags for flag in needed):
        raise BenchmarkError("--projection is for 3D classifications and refinements on a GPU")
    data, place = workload.data, folder / "job-projection"
    time_job(firn_command(workload, threads), workload, place, 1)
    classes = int([*re.findall(r"--K (\d+)", workload.flags), 1][0])
    iterations = read_iterations((place / "run.out").read_text(), workload.splits_halves)
    job = Job(data.particles, data.box, classes, workload.splits_halves, iterations)
    routes = measure_routes(job, data.diameter / data.angpix / 2 + MASK_EDGE_PX, threads)
    (place / "routes.json").write_text(json.dumps(vars(routes)))
    return project(job, routes)
