"""One global iteration on tilt stacks, each of which is a list of images with one pose."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from support import mrc, star

from . import draws, files, fourier, significance
from .expectation import Plan, Sums, particle_mask
from .geometry import euler_matrix
from .iteration import plan_iteration
from .maximisation import ssnr_gain, update_class
from .optics import Defocus, Optics
from .reconstruction import Volume
from .state import Model, Settings, State


@dataclass(frozen=True)
class Stack:
    images: np.ndarray
    projections: np.ndarray  # [image, 3, 3]
    defoci: list[Defocus]
    doses: np.ndarray
    origin: np.ndarray  # angstrom
    group: int
    first_number: int  # of its images, among all


@dataclass(frozen=True)
class Pose:
    class_index: int
    orientation: np.ndarray
    origin: np.ndarray
    weight: float


def columns(table: star.Table, pattern: str, names: str = "X Y Z") -> np.ndarray:
    return np.transpose([table.reals(pattern.format(name), 0) for name in names.split()])


def orientations(table: star.Table, pattern: str = "Angle{}") -> np.ndarray:
    return euler_matrix(*columns(table, pattern, "Rot Tilt Psi").T)


def read_stacks(project: Path, table: star.Table) -> list[Stack]:
    tomograms = star.read(project / "tomograms.star")["global"]
    own, origins = orientations(table, "TomoSubtomogram{}"), columns(table, "Origin{}Angst")
    stacks: list[Stack] = []
    for row, name in enumerate(table["TomoName"]):
        series = tomograms["TomoName"].index(name)
        frames = star.read(project / tomograms["TomoTiltSeriesStarFile"][series])[name]
        x, y, z = columns(frames, "Tomo{}", "XTilt YTilt ZRot").T
        turns = euler_matrix(0, -y, -z) @ euler_matrix(-90, -x, 90)
        centre = columns(table, "CenteredCoordinate{}Angst")[row] - own[row] @ origins[row]
        depths = tomograms.reals("TomoHand")[series] * turns[:, 2] @ centre
        values = columns(frames, "{}", "DefocusU DefocusV DefocusAngle CtfScalefactor")
        values[:, :2] += depths[:, None]
        seen = np.array(table["TomoVisibleFrames"][row].strip("[]").split(",")) == "1"
        stacks.append(
            Stack(
                images=mrc.read(project / table["ImageName"][row]).astype(float),
                projections=(turns @ own[row])[seen],
                defoci=[Defocus(u, v, angle, scale=s) for u, v, angle, s in values[seen]],
                doses=frames.reals("MicrographPreExposure")[seen],
                origin=origins[row],
                group=series,
                first_number=sum(len(stack.images) for stack in stacks),
            )
        )
    return stacks


class Search:
    """Arrays of pixels are [image, pixel], over the half disc of the current size."""

    def __init__(self, plan: Plan, model: Model, sums: Sums):
        self.plan, self.model, self.sums, self.optics = plan, model, sums, plan.optics[0]
        window = fourier.window(plan.padded.size)
        self.k, self.shell = window.k[window.in_disc], window.shell[window.in_disc]
        self.radius, self.variance = np.hypot(*self.k.T), model.noise[0, self.shell]
        self.inside = self.radius <= plan.padded.size // 2
        self.spectra = [plan.padded.transform(c.volume) for c in model.classes]
        grid, line = plan.grid, np.arange(-9, 10)
        cube = np.array(list(product(line, repeat=3))) * grid.offset_step
        self.offsets = cube[np.linalg.norm(cube, axis=1) <= grid.offset_range + 1e-6]

    def shifts(self, level: int) -> np.ndarray:
        """[coarse offset, child, xyz]"""
        children = np.array(list(product((np.arange(2**level) + 0.5) / 2**level - 0.5, repeat=3)))
        return (
            self.offsets[:, None]
            + (children + self.plan.grid.perturbation) * self.plan.grid.offset_step
        )

    def prepare(self, stack: Stack) -> None:
        settings, model, box = self.plan.settings, self.model, self.model.box
        mask = particle_mask(settings, model, box, model.pixel, 2)
        masked = []
        for number, image in enumerate(stack.images, stack.first_number):
            if settings.zero_mask:
                masked.append(fourier.fade_into_mean(image, mask))
            else:
                fill = draws.noise_fill(settings.random_seed, number, model.noise[0], box)
                masked.append(mask * image + (1 - mask) * fill)
        self.whole = np.array([fourier.transform(image) for image in masked])
        self.x = self.whole[:, self.k[:, 1], self.k[:, 0]]
        self.y = np.array([fourier.transform(i)[self.k[:, 1], self.k[:, 0]] for i in stack.images])
        s = np.maximum(self.radius / (box * model.pixel), 1e-30)
        self.h = np.array([self.optics.ctf(self.k, d, settings.ctf_mode) for d in stack.defoci])
        self.h *= np.exp(-stack.doses[:, None] / (2 * (0.245 * s**-1.665 + 2.81)))
        self.predict = self.inside * (self.h**2 if self.optics.premultiplied else self.h)
        self.q = self.k @ stack.projections[:, :2]  # [image, pixel, xyz]
        self.origin, self.scale = stack.origin, model.scales[stack.group]

    def phases(self, shifts: np.ndarray) -> np.ndarray:
        turns = np.einsum("fpi,ti->tfp", self.q, self.origin + shifts)
        return np.exp(-2j * np.pi * turns / (self.model.box * self.model.pixel))

    def points(self, matrices: np.ndarray) -> np.ndarray:
        return self.plan.padded.padding * (self.q * self.inside[:, None]) @ matrices[:, None]

    def scores(self, c: int, matrices: np.ndarray, shifts: np.ndarray, size: int) -> np.ndarray:
        """[orientation, shift], without the terms that no sample changes."""
        used, last = self.radius <= size // 2, self.plan.alignment_size // 2
        slices = self.plan.padded.read(self.spectra[c], self.points(matrices)[:, :, used])
        predicted, moved = (
            self.scale * self.predict[:, used] * slices,
            (self.x * self.phases(shifts))[..., used],
        )
        weight = ((self.shell > 0) / self.variance)[used]
        if self.plan.correlation:
            weight = np.where((self.k[:, 0] == 0) & (self.shell > 0) & (self.shell < last), 2, 1)[
                used
            ]
        cross = np.einsum("ofp,tfp->otf", predicted.conj() * weight, moved, optimize=True).real
        power = (weight * np.abs(predicted) ** 2).sum(axis=2)[:, None]
        if not self.plan.correlation:
            return (cross - power / 2).sum(axis=2)
        window = fourier.window(self.plan.alignment_size)
        norms = [(np.abs(window.take(spectrum)) ** 2).sum() for spectrum in self.whole]
        return (cross / np.sqrt(power * norms)).sum(axis=2)

    def visit(self, stack: Stack, only_class: int | None) -> Pose:
        plan, model, grid = self.plan, self.model, self.plan.grid
        self.prepare(stack)
        fraction, level = (
            0 if plan.correlation else plan.settings.adaptive_fraction,
            grid.oversampling,
        )
        # As in RELION, the origin in pixels is added to the offsets in angstrom.
        drifts = (stack.origin / model.pixel + self.offsets) * model.pixel / model.sigma_offset
        views = np.arange(len(grid.pixels) * grid.psi_count)
        with np.errstate(divide="ignore"):
            prior = np.log([c.direction_weights[views // grid.psi_count] for c in model.classes])
        prior = prior[..., None] - (drifts**2).sum(axis=1) / 2
        if plan.correlation:
            prior[np.isfinite(prior)] = 0
        if only_class is not None:
            prior[np.arange(len(prior)) != only_class] = -np.inf
        matrices, shifts = grid.matrices(views, 0)[:, 0], self.shifts(0)[:, 0]
        coarse = [self.scores(c, matrices, shifts, plan.coarse_size) for c in range(len(prior))]
        kept, _ = significance.select(prior + coarse, fraction)

        poses, shifts = np.argwhere(kept.any(axis=2)), self.shifts(level).reshape(-1, 3)
        fine = grid.matrices(poses[:, 1], level)
        logs = np.array(
            [
                self.scores(c, fine[i], shifts, plan.alignment_size)
                for i, c in enumerate(poses[:, 0])
            ]
        )
        logs += np.repeat(np.where(kept, prior, -np.inf)[tuple(poses.T)], 8**level, axis=1)[:, None]
        gamma = np.exp(logs - logs.max())
        survivors, _ = significance.select(logs, fraction)
        gamma = survivors * gamma / (1 if plan.correlation else gamma.sum())
        self.add(stack, poses, fine, shifts, gamma)
        i, child, t = np.unravel_index(gamma.argmax(), gamma.shape)
        return Pose(poses[i, 0], fine[i, child], stack.origin + shifts[t], gamma.max())

    def add(
        self,
        stack: Stack,
        poses: np.ndarray,
        fine: np.ndarray,
        shifts: np.ndarray,
        gamma: np.ndarray,
    ) -> None:
        sums, padded, box, count = self.sums, self.plan.padded, self.model.box, len(stack.images)
        data, weight = self.scale * self.h * self.y, (self.scale * self.h) ** 2
        if self.optics.premultiplied:
            data, weight = self.y, self.scale * self.h**2
            sums.premultiplied_ctf += fourier.shell_sums(weight.mean(axis=0), self.shell, box)
        squares, all_phases = gamma.sum() * np.abs(self.x) ** 2, self.phases(shifts)
        for (c, view), matrices, weights in zip(poses, fine, gamma, strict=True):
            points, total = self.points(matrices), weights.sum(axis=1)[:, None, None]
            phase, slices = (
                np.tensordot(weights, all_phases, 1),
                padded.read(self.spectra[c], points),
            )
            sums.data[c] += padded.spread(self.inside * phase * data / self.variance, points)
            sums.weights[c] += padded.spread(self.inside * total * weight / self.variance, points)
            sums.directions[c, view // self.plan.grid.psi_count] += total.sum()
            cross = self.predict * (self.x * phase * slices.conj()).real.sum(axis=0)
            power = self.predict**2 * (total * np.abs(slices) ** 2).sum(axis=0)
            squares += self.scale**2 * power - 2 * self.scale * cross
            strong = self.model.classes[c].ssnr[self.shell] > 3
            sums.scale_cross[stack.group] += cross[:, strong].sum()
            sums.scale_power[stack.group] += power[:, strong].sum()
        whole = fourier.window(box)
        outer = whole.in_disc & (whole.shell > padded.size // 2)
        power = sum(np.abs(whole.take(spectrum)) ** 2 for spectrum in self.whole)
        sums.residuals[0] += fourier.shell_sums(squares.sum(axis=0), self.shell, box) / count
        sums.residuals[0] += fourier.shell_sums(outer * power, whole.shell, box) / count
        sums.optics_weights += gamma.sum()
        sums.squared_offset += gamma.sum(axis=(0, 1)) @ ((stack.origin + shifts) ** 2).sum(axis=1)


def iterate(project: Path, root: str, number: int, settings: Settings) -> tuple[list[Pose], Model]:
    """Iteration `number` of a job, from its files of the iteration before and its own grid."""
    stem = f"{root}_it{number - 1:03}"
    blocks = star.read(project / f"{stem}_data.star")
    model, stacks = (
        files.read_model(project, f"{stem}_model.star", 1),
        read_stacks(project, blocks["particles"]),
    )
    premultiplied = blocks["optics"].real("CtfDataAreCtfPremultiplied") == 1
    optics = Optics(model.box, model.pixel, premultiplied=premultiplied)
    grid = files.read_grid(project, f"{root}_it{number:03}", settings.oversampling)
    plan = plan_iteration(
        settings,
        State(number - 1, [optics], [], [model], settings.incr_size, False),
        grid,
        grid.step,
        False,
    )
    sums = Sums.zeros(plan, model)
    search = Search(plan, model, sums)
    splits = settings.K > 1 and number == 1
    poses = [
        search.visit(
            stack, draws.class_split(settings.random_seed, row, settings.K) if splits else None
        )
        for row, stack in enumerate(stacks)
    ]
    total, whole = sums.optics_weights.sum(), fourier.window(model.box)
    classes = []
    for c, old in enumerate(model.classes):
        volume = Volume(plan.padded, sums.data[c], sums.weights[c]).completed(settings.sym)
        new = update_class(plan, old, volume, None, ssnr_gain(model, sums))
        classes.append(replace(new, weight=sums.directions[c].sum() / total))
    scales = fourier.divide(sums.scale_cross, sums.scale_power)
    return poses, replace(
        model,
        classes=classes,
        noise=sums.residuals / (2 * np.bincount(whole.shell[whole.in_disc]) * total),
        scales=scales / scales[[stack.group for stack in stacks]].mean(),
        sigma_offset=float(np.sqrt(max(sums.squared_offset / (3 * total), 2))),
    )
