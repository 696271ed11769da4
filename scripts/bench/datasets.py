"""Makes the data of a workload once, and finds it again."""

import multiprocessing
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np

from .formats import read_mrc, read_star, write_mrc, write_star
from .geometry import ANGLES, ORIGINS
from .workloads import Data

POSED = "particles/betagal/particles_posed.star"
TRUE_MAP = "maps/betagal_reference_box64.mrc"
EXPERIMENTAL_NEEDS = f"""\
real-refine and real-initial need experimental particles in the folder of --data:
  {POSED}
      beta-galactosidase particles with CTF values and the poses of an earlier refinement, and
      beside it the stacks that it names: box 64 at 3.54 A, 200 kV
  {TRUE_MAP}
      an independent map in the same box and frame
The images are the Namba group's (EMPIAR-10204, CC0), as used in RELION's tutorial. On GitHub, the
stacks are in Conecsion/sppractice (Extract/job009; its defocus values are wrong), poses and defocus
values in 3dem/emtable (emtable/tests/star/refine3d/run_it016_data.star; match them by coordinate),
and the map in nglviewer/ngl (data/betaGal.mrc; crop it and turn it by 90 degrees about z)."""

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
    if not data.specimen:
        if not sources or not all((sources / name).exists() for name in (POSED, TRUE_MAP)):
            raise BenchmarkError(EXPERIMENTAL_NEEDS)
    elif sources and not (sources / data.specimen.model).exists():
        raise BenchmarkError(
            f"{sources / data.specimen.model} is missing. It is {data.specimen.source}. "
            "Without --data, a built-in specimen is used."
        )


def copy_experimental(data: Data, sources: Path, folder: Path) -> None:
    """The "truth" is other people's estimate. Stacks become float32, which RELION 3.1 needs."""
    project = (sources / POSED).parent
    for stack in project.rglob("*.mrcs"):
        copy = folder / stack.relative_to(project)
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_mrc(copy, read_mrc(stack), data.angpix)
    shutil.copyfile(sources / TRUE_MAP, folder / "truth_1.mrc")
    blocks = read_star(sources / POSED)
    posed = blocks["particles"]
    known = {k: v for k, v in posed.items() if k not in (*ANGLES, *ORIGINS, "rlnRandomSubset")}
    classes = {"rlnClassNumber": np.ones(len(posed["rlnImageName"]), int)}
    write_star(folder / "truth.star", blocks | {"particles": posed | classes})
    write_star(folder / "particles.star", blocks | {"particles": known})


def make(data: Data, sources: Path | None, folder: Path, seed: int) -> None:
    # Imported late, because it may load CuPy and take hold of the GPU.
    from .simulate import simulate, write_reference

    if data.specimen:
        model = sources / data.specimen.model if sources else None
        simulate(data, data.specimen.states(model), folder, seed)
    else:
        assert sources
        copy_experimental(data, sources, folder)
        write_reference(folder, read_mrc(folder / "truth_1.mrc"), 30, 1, data)


def prepare(data: Data, sources: Path | None, work: Path, seed: int) -> Path:
    """The folder of a data set, which has its name only once it is complete."""
    folder = work / f"{'' if sources else 'builtin-'}{data.name}-seed{seed}"
    if not folder.exists():
        unfinished = work / f"{folder.name}.unfinished"
        unfinished.mkdir(parents=True, exist_ok=True)
        in_own_process(make, data, sources, unfinished, seed)
        unfinished.rename(folder)
    return folder
