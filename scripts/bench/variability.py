"""firn_variability on the particles of a refinement's workload."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .formats import read_star
from .jobs import time_job, time_process
from .score import Figures
from .workloads import WORKLOADS, Workload


@dataclass(frozen=True)
class Analysis:
    workload: Workload
    flags: str = "--k 3"
    refines: bool = True  # otherwise the particles have their true poses


_MOTION = WORKLOADS["cpu-motion"]
ANALYSES = {
    "cpu-variability": Analysis(_MOTION),
    "cpu-rigid-variability": Analysis(
        replace(_MOTION, data=replace(_MOTION.data, states=1, shares=(1.0,)))
    ),
    "full-variability": Analysis(WORKLOADS["full-refine"], "--k 3 --resolution 8", refines=False),
}


def score_components(folder: Path, job: Path, moves: bool) -> Figures:
    """The states of a motion are numbered in the order of their angles."""
    components = read_star(job / "run_components.star")["components"]
    figures = {"components_that_repeat": float(components["firnRepeats"].astype(int).sum())}
    found, truth = (
        read_star(path)["particles"] for path in (job / "run_data.star", folder / "truth.star")
    )
    first = found["firnComponent1"].astype(float)[np.argsort(found["rlnImageName"])]
    states = truth["rlnClassNumber"].astype(int)[np.argsort(truth["rlnImageName"])]
    if states.std() > 0:
        means = np.bincount(states, first) / np.maximum(np.bincount(states), 1)
        figures["component_1_between_states"] = float(means[states].var() / first.var())
    if moves:
        figures["component_1_with_angle"] = float(abs(np.corrcoef(first, states)[0, 1]))
    return figures


def analyse(
    analysis: Analysis, refine: list[str], program: list[str], folder: Path, seed: int
) -> Figures:
    """The figures are those of firn_variability alone."""
    particles, job = "truth.star", folder / "job-variability"
    if analysis.refines:
        time_job(refine, analysis.workload, folder / "job-consensus", seed)
        particles = "job-consensus/run_data.star"
    shutil.rmtree(job, ignore_errors=True)
    job.mkdir()
    flags = (
        f"--i {particles} --o {job.name}/run --random_seed {seed}"
        f" --particle_diameter {analysis.workload.data.diameter} {analysis.flags}"
    )
    figures = time_process(program + flags.split(), folder, job / "run.out")
    return figures | score_components(
        folder, job, analysis.workload.data.states == _MOTION.data.states
    )
