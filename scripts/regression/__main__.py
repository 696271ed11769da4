"""Runs each kind of job on small simulated data, and compares its figures with those expected.

The exit status is 0 if every check passed, 1 if one failed, and 2 if they could not be made.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench.score import Figures
from regression import companions, datasets, expected, motions, refinements, tomography
from regression.machine import LAYOUTS, Failure, Machine
from regression.run import Run

JOBS = companions.JOBS | refinements.JOBS | motions.JOBS | tomography.JOBS
RECORDED_SEEDS = range(1, 9)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="regress", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)} (default: all)")
    add(
        "--layouts",
        metavar="A,B",
        help=f"any of {', '.join(LAYOUTS)}; an error if one cannot run (default: all that can)",
    )
    add("--launcher", default="mpirun -n 3", help="starts the ranks (default: %(default)s)")
    add("--j", type=int, default=2, help="threads of each process (default: %(default)s)")
    add(
        "--work",
        type=Path,
        metavar="FOLDER",
        help="keep the files in a new folder inside this one, which all ranks must see (default: a"
        " temporary folder, kept only if a check fails)",
    )
    add(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="for each program (default: %(default)s)",
    )
    add(
        "--expected",
        type=Path,
        default=datasets.DATA / "regression.txt",
        metavar="FILE",
        help="the expected figures (default: %(default)s)",
    )
    add("--record", action="store_true", help="measure these jobs' figures anew, into that file")
    args = parser.parse_args()
    args.layouts = args.layouts.split(",") if args.layouts else []
    for kind, names, known in (("job", args.jobs, JOBS), ("layout", args.layouts, LAYOUTS)):
        for name in set(names) - set(known):
            parser.error(f"there is no {kind} '{name}'; choose from {', '.join(known)}")
    if args.j < 1 or not args.timeout > 0 or not args.launcher.strip():
        parser.error("--j and --timeout must be positive, and --launcher a command")
    return args


def choose_layouts(machine: Machine, asked: list[str]) -> list[str]:
    layouts = []
    for layout in asked or LAYOUTS:
        if not (obstacle := machine.obstacle(layout)):
            layouts.append(layout)
        elif asked:
            raise Failure(f"the layout {layout} cannot run: {obstacle}")
        else:
            print(f"skip  {'every job':25} {layout:7} {obstacle}")
    return layouts


def measure(machine: Machine, work: Path, name: str, layout: str, seed: int) -> Figures:
    job = JOBS[name]
    folder = work / job.dataset.name
    run = Run(machine, layout, seed, job.dataset, folder, f"{name}-{layout}-{seed}")
    try:
        run.output("").mkdir(parents=True)
        if not (folder / "posed.star").exists():
            datasets.simulate(job.dataset, machine, folder)
        return job.measure(run)
    except (OSError, LookupError, ValueError) as error:
        raise Failure(f"{type(error).__name__}: {error}; see {run.output('')}") from error


def judge(figures: Figures, table: dict[str, expected.Expectation]) -> list[tuple[bool, str]]:
    checks = []
    for name in figures | dict.fromkeys(table, 0.0):
        if name in figures and name in table:
            found, known = figures[name], table[name]
            text = f"{name:22} {found:9.4g}  expected {known.value:g} +- {known.tolerance:g}"
            checks.append((known.admits(found), text))
        else:
            checks.append((False, f"{name} is not {'expected' if name in figures else 'measured'}"))
    return checks or [(True, "found no fault")]


def check(machine: Machine, work: Path, plan: dict[str, list[str]], path: Path) -> bool:
    table = expected.read(path)
    count = 0
    failed: Counter[str] = Counter()
    for name, layouts in plan.items():
        for layout in layouts:
            try:
                checks = judge(measure(machine, work, name, layout, 1), table.get(name, {}))
            except Failure as failure:
                checks = [(False, str(failure))]
            for passed, text in checks:
                print(f"{'ok' if passed else 'FAIL':5} {name:25} {layout:7} {text}", flush=True)
                failed[f"{name} ({layout})"] += not passed
            count += len(checks)
    if failed := +failed:
        print(f"FAILED: {sum(failed.values())} of {count} checks, in {', '.join(failed)}")
        return False
    tried = [layout for layout in LAYOUTS if any(layout in some for some in plan.values())]
    print(f"PASSED: {count} checks of {len(plan)} of {len(JOBS)} jobs; layouts: {', '.join(tried)}")
    return True


def record(machine: Machine, work: Path, plan: dict[str, list[str]], path: Path) -> None:
    table = expected.read(path) if path.exists() else {}
    for name, layouts in plan.items():
        runs = [measure(machine, work, name, how, n) for how in layouts for n in RECORDED_SEEDS]
        table[name] = expected.summarise(runs)
        for figure in table[name]:
            print(f"{name:25} {figure:22}", *(f"{run[figure]:.4g}" for run in runs), flush=True)
    expected.write(path, table)
    print(f"Recorded in {path}")


def regress(args: argparse.Namespace) -> bool:
    programs = Path(os.environ["FIRN_BIN"]).resolve()
    if not (programs / "firn_refine").exists():
        raise Failure(f"{programs} has no firn_refine: build firn, or name its folder in FIRN_BIN")
    machine = Machine(programs, shlex.split(args.launcher), args.j, args.timeout)
    print(f"Programs: {programs}\n{machine.version()}\n")
    layouts = choose_layouts(machine, args.layouts)
    plan = {
        name: usable
        for name in args.jobs or JOBS
        if (usable := [layout for layout in JOBS[name].layouts if layout in layouts])
    }
    if not plan:
        raise Failure("none of these jobs runs in these layouts")

    if args.work:
        args.work.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix="firn-regress-", dir=args.work)).resolve()
    passed = False
    try:
        if args.record:
            record(machine, work, plan, args.expected)
        passed = args.record or check(machine, work, plan, args.expected)
    finally:
        if (passed and not args.work) or not any(work.iterdir()):
            shutil.rmtree(work)
        else:
            print(f"The files are in {work}")
    return passed


if __name__ == "__main__":
    try:
        sys.exit(0 if regress(parse_arguments()) else 1)
    except (Failure, OSError) as problem:
        print(f"ERROR: {problem}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
