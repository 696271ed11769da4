"""Initial models from several seeds, and whether one refines as well as the true map does."""

from dataclasses import replace
from pathlib import Path
from subprocess import run

from .datasets import BenchmarkError, in_own_process
from .jobs import split_command, time_job
from .score import Figures, score_in_own_frame
from .workloads import REFINE, Workload

GOOD_RESOLUTION_A = 30
SEEDS = [1, 2, 3, 4, 5]


def make_model(command: list[str], workload: Workload, job: Path, seed: int) -> Figures:
    """As in RELION's GUI, the job runs in C1, and the symmetry is then aligned and imposed."""
    data = workload.data
    figures = time_job(command, replace(workload, data=replace(data, symmetry="C1")), job, seed)
    model = max(job.glob("run_it*_model.star")).relative_to(job.parent)
    flags = f"--o {job.name}/initial_model.mrc --sym {data.symmetry} --select_largest_class"
    words = [*split_command("firn_align_symmetry"), "--i", str(model), "--apply_sym"]
    result = run([*words, *flags.split()], cwd=job.parent, capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"firn_align_symmetry failed: {result.stderr.strip()}")
    return figures | in_own_process(score_in_own_frame, data, job, "initial_model.mrc")


def refine_from(
    command: list[str], workload: Workload, reference: str, job: Path, seed: int
) -> Figures:
    refinement = replace(workload, flags=REFINE.replace("reference.mrc", reference))
    figures = time_job(command, refinement, job, seed)
    return figures | in_own_process(score_in_own_frame, workload.data, job, "run_class001.mrc")


def trial_breaches(models: list[Figures], refined: Figures, from_truth: Figures) -> list[str]:
    good = sum(model["resolution_to_truth_A"] <= GOOD_RESOLUTION_A for model in models)
    phrases = []
    if 5 * good < 4 * len(models):
        phrases.append(f"only {good} of {len(models)} models reach {GOOD_RESOLUTION_A} A")
    if not refined["resolution_to_truth_A"] <= 1.05 * from_truth["resolution_to_truth_A"]:
        phrases.append("the refinement from the model is more than 5% coarser")
    return phrases
