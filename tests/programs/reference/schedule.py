"""When an auto-refinement refines its sampling, and when it ends."""

from dataclasses import dataclass
from math import ceil, inf, pi

import numpy as np

from .geometry import orientation_distance
from .state import Model, Particle, Settings


@dataclass
class Schedule:
    """Lengths are in angstrom and angles in degrees."""

    settings: Settings
    order: int
    offset_range: float
    offset_step: float
    fine_enough: bool = False
    without_gain: int = 0
    without_change: int = 0
    changes: tuple[float, float] = (inf, inf)  # of orientations and of origins
    smallest_changes: tuple[float, float] = (inf, inf)

    def __post_init__(self) -> None:
        # RELION judges changes by the steps that the run began with, whatever the sampling is now.
        self.first_fine_steps = self.fine_steps

    @property
    def fine_steps(self) -> tuple[float, float]:
        split = 2**self.settings.oversampling
        return 60 / 2**self.order / split, self.offset_step / split

    @property
    def settled(self) -> bool:
        return self.without_change >= 1 or self.settings.auto_ignore_angles

    @property
    def converged(self) -> bool:
        return self.fine_enough and self.without_gain >= 1 and self.settled

    def update_sampling(self, model: Model, angle_accuracy: float, shift_accuracy: float) -> None:
        """At the start of every iteration but the first, with that iteration's accuracies."""
        settings = self.settings
        arc = pi * settings.particle_diameter * model.resolution_shell / (model.box * model.pixel)
        hurried = (
            settings.auto_resol_angles
            and 360 / ceil(arc) < self.fine_steps[0]
            and self.order + 1 != settings.auto_local_healpix_order
        )
        if not (self.settled and (self.without_gain >= 1 or hurried)):
            return
        self.fine_enough = self.fine_steps[0] < 0.75 * angle_accuracy
        if self.fine_enough:
            return
        step = 2**settings.oversampling * min(1.5, 0.75 * shift_accuracy)
        reach = max(1.5 * step, min(1.3 * self.offset_range, 5 * self.changes[1]))
        if reach > 4 * step:
            reach /= 2
        step = max(step, reach / 4)
        if step <= self.offset_step:
            self.offset_range, self.offset_step = reach, step
        self.order += 1
        self.without_gain = self.without_change = 0
        self.smallest_changes = inf, inf

    def count(self, before: list[Particle], after: list[Particle], resolution_gain: float) -> None:
        """At the end of every iteration. The gain is in 1/angstrom."""
        angles = [np.array([p.angles for p in particles]) for particles in (before, after)]
        moves = np.array([new.origin - old.origin for old, new in zip(before, after, strict=True)])
        self.changes = (
            orientation_distance(*angles, self.settings.sym).mean(),
            np.sqrt((moves**2).mean()),
        )
        rules = list(zip(self.changes, self.first_fine_steps, self.smallest_changes, strict=True))
        settled = all(now < 0.4 * step or 1.03 * now >= least for now, step, least in rules)
        settled &= self.smallest_changes[0] < inf  # never in the first iteration at a sampling
        self.without_change = self.without_change + 1 if settled else 0
        self.without_gain = self.without_gain + 1 if resolution_gain <= 1e-4 else 0
        self.smallest_changes = tuple(min(now, least) for now, _, least in rules)
