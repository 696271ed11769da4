"""The table of expected figures: reading it, judging by it, and recording it."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from bench.score import Figures

from .machine import Failure

DEVIATIONS = 5
# A tolerance is at least this share of its figure, and at least this much.
USUAL_FLOOR = (0.05, 1e-4)
FLOORS = {
    "reported_resolution_A": (0.1, 0.0),  # it moves by whole shells
    "average_correlation": (0.0, 0.01),
    "same_pose": (0.0, 0.1),  # near ties may go either way
    "fsc_deficit": (0.05, 0.002),
    "coarse_fsc_deficit": (0.0, 0.1),  # a wrong shape has about 0.4
    "beam_tilt_error_mrad": (0.0, 0.05),
    "twist_deg": (0.0, 0.15),
    "rise_A": (0.0, 0.15),
}
HEADING = "# What scripts/regress expects, and writes with --record.\n"


@dataclass(frozen=True)
class Expectation:
    value: float
    tolerance: float

    def admits(self, figure: float) -> bool:
        return abs(figure - self.value) <= self.tolerance  # never true of NaN


Expectations = dict[str, dict[str, Expectation]]


def read(path: Path) -> Expectations:
    table: Expectations = {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if words := line.split("#")[0].split():
            try:
                job, figure, value, tolerance = words
                table.setdefault(job, {})[figure] = Expectation(float(value), float(tolerance))
            except ValueError:
                raise Failure(f"{path}, line {number}: not job, figure, value, tolerance") from None
    return table


def write(path: Path, table: Expectations) -> None:
    lines = [HEADING, f"{'# job':25} {'figure':23} {'expected':>10} {'tolerance':>10}\n"]
    lines += [
        f"{job:25} {figure:23} {expected.value:10.4g} {expected.tolerance:10.2g}\n"
        for job, figures in sorted(table.items())
        for figure, expected in figures.items()
    ]
    partial = path.with_suffix(".partial")
    partial.write_text("".join(lines))
    partial.replace(path)


def summarise(runs: list[Figures]) -> dict[str, Expectation]:
    """What to expect of a job, from two or more runs of it."""
    expectations = {}
    for name in runs[0]:
        values = [run[name] for run in runs]
        if not all(map(math.isfinite, values)):
            raise Failure(f"{name} is not finite in every run, so nothing is recorded")
        mean, (share, least) = statistics.fmean(values), FLOORS.get(name, USUAL_FLOOR)
        tolerance = max(DEVIATIONS * statistics.stdev(values), share * abs(mean), least)
        expectations[name] = Expectation(round(mean, 6), tolerance)
    return expectations
