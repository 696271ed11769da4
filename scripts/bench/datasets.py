"""Makes the data of a workload once, and finds it again."""

import multiprocessing
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np

from .experiments import Experiment
from .formats import read_mrc, read_star, write_mrc, write_star
from .geometry import ANGLES, ORIGINS
from .workloads import Data

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class BenchmarkError(Exception):
    """A fault that is reported without a traceback."""


def in_own_process(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """A program's peak memory counts that of its parent, so this process must stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def check_sources(data: Data, sources: Path | None) -> None:
    if isinstance(data.specimen, Experiment):
        names = data.specimen.table, data.specimen.true_map
        if not sources or not all((sources / name).exists() for name in names):
            raise BenchmarkError(data.specimen.needs)
    elif sources and not (sources / data.specimen.model).exists():
        raise BenchmarkError(
            f"{sources / data.specimen.model} is missing. It is {data.specimen.source}. "
            "Without --data, a built-in specimen is used."
        )


def copy_experimental(data: Data, experiment: Experiment, sources: Path, folder: Path) -> None:
    """The "truth" is other people's estimate. Stacks become float32, which RELION 3.1 needs."""
    project = (sources / experiment.table).parent
    for stack in project.rglob("*.mrcs"):
        copy = folder / stack.relative_to(project)
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_mrc(copy, read_mrc(stack), data.angpix)
    shutil.copyfile(sources / experiment.true_map, folder / "truth_1.mrc")
    blocks = read_star(sources / experiment.table)
    posed = blocks["particles"]
    known = {k: v for k, v in posed.items() if k not in (*ANGLES, *ORIGINS, "rlnRandomSubset")}
    classes = {"rlnClassNumber": np.ones(len(posed["rlnImageName"]), int)}
    write_star(folder / "truth.star", blocks | {"particles": posed | classes})
    write_star(folder / "particles.star", blocks | {"particles": known})


def make(data: Data, sources: Path | None, folder: Path, seed: int) -> None:
    # Imported late, because it may load CuPy and take hold of the GPU.
    from .simulate import simulate, simulate_tilts, write_reference

    if isinstance(data.specimen, Experiment):
        assert sources
        copy_experimental(data, data.specimen, sources, folder)
        truth = read_mrc(folder / "truth_1.mrc")
        write_reference(folder, truth, data.specimen.reference_limit, 1, data)
    else:
        model = sources / data.specimen.model if sources else None
        (simulate_tilts if data.tilts else simulate)(
            data, data.specimen.states(model), folder, seed
        )


def prepare(data: Data, sources: Path | None, work: Path, seed: int) -> Path:
    """The folder of a data set, which has its name only once it is complete."""
    folder = work / f"{'' if sources else 'builtin-'}{data.name}-seed{seed}"
    if not folder.exists():
        unfinished = work / f"{folder.name}.unfinished"
        unfinished.mkdir(parents=True, exist_ok=True)
        in_own_process(make, data, sources, unfinished, seed)
        unfinished.rename(folder)
    return folder
