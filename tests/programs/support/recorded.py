"""One iteration of RELION 3.1.3, kept in data/ for machines without it.

`python3 -m support.recorded`, in tests/programs, makes the files again.
"""

import shutil
import tempfile
from pathlib import Path

from . import comparison, jobs
from .cases import Case
from .specimen import Specimen

FOLDER = jobs.SOURCE_ROOT / "data" / "one_iteration"
CASE = Case(
    "recorded",
    Specimen(
        count=100,
        box=16,
        pixel=6.0,
        classes=2,
        symmetry="c2",
        contrast=0.3,
        optics=("magnified", "aberrated"),
    ),
    "--ref classes.star --perturb 0 --ini_high 24 --tau2_fudge 2",
)
KEPT = (
    "particles.star",
    "stack*.mrcs",
    "class*",
    "relion/run_it001_*.star",
    "relion/*_it001_*.mrc",
)


def copy(project: Path) -> Path:
    shutil.copytree(FOLDER, project, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return project


def check(run: jobs.Outcome) -> None:
    """Asserts that a run in a copy of the folder gave RELION's first iteration."""
    expected = comparison.read_iteration(jobs.Outcome(run.project, "relion", 0, "", ""), 1)
    actual = comparison.read_iteration(run.succeeded(), 1)
    found = comparison.errors(actual, expected, CASE.settings.sym)
    assert not comparison.violations(found, comparison.MOVED_BY_TIES)


def record() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = CASE.write(Path(scratch))
        jobs.run_relion(project, "relion", CASE.words).succeeded()
        (FOLDER / "relion").mkdir(parents=True, exist_ok=True)
        for path in (path for pattern in KEPT for path in project.glob(pattern)):
            shutil.copyfile(path, FOLDER / path.relative_to(project))


if __name__ == "__main__":
    record()
