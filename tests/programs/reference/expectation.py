"""Each particle's posterior, in two passes, and the sums that maximisation needs."""

from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from . import draws, fourier, priors, significance
from .fourier import PaddedGrid, Window
from .geometry import Grid, euler_angles, round_away
from .optics import Optics
from .state import Model, Particle, Settings, same_poses


@dataclass(frozen=True)
class Plan:
    """What is fixed for one iteration. Sizes are on the model's grid."""

    settings: Settings
    optics: list[Optics]
    grid: Grid
    padded: PaddedGrid
    coarse_size: int
    alignment_size: int
    iteration: int
    correlation: bool
    only_classes: dict[int, int]  # by row
    witnesses: dict[int, Particle] = field(default_factory=dict)  # by row; see significance.py
    inserts_residuals: bool = False


@dataclass
class Sums:
    """The sums over one half set, each weighted by the posterior."""

    data: np.ndarray  # B, [class, z, y, x]
    weights: np.ndarray  # W
    directions: np.ndarray  # [class, direction]
    residuals: np.ndarray  # [optics group, shell]
    optics_weights: np.ndarray
    scale_cross: np.ndarray  # by group
    scale_power: np.ndarray
    premultiplied_ctf: np.ndarray  # of g C^2, by shell
    class_offsets: np.ndarray  # [class, xy]
    squared_offset: np.ndarray = field(default_factory=lambda: np.zeros(()))

    @staticmethod
    def zeros(plan: Plan, model: Model) -> "Sums":
        volumes = (len(model.classes), *plan.padded.shape)
        return Sums(
            data=np.zeros(volumes, dtype=complex),
            weights=np.zeros(volumes),
            directions=np.zeros((len(model.classes), len(plan.grid.pixels))),
            residuals=np.zeros(model.noise.shape),
            optics_weights=np.zeros(len(plan.optics)),
            scale_cross=np.zeros(len(model.scales)),
            scale_power=np.zeros(len(model.scales)),
            premultiplied_ctf=np.zeros(model.box // 2 + 1),
            class_offsets=np.zeros((len(model.classes), 2)),
        )

    def plus(self, other: "Sums") -> "Sums":
        return Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def particle_mask(
    settings: Settings, model: Model, box: int, pixel: float, rank: int
) -> np.ndarray:
    diameter = particle_diameter(settings, model)
    return fourier.soft_step(fourier.radii(box, rank), diameter / (2 * pixel), settings.maskedge)


def particle_diameter(settings: Settings, model: Model) -> float:
    return settings.particle_diameter or (model.box - settings.maskedge) * model.pixel


def expect(plan: Plan, model: Model, particles: list[Particle]) -> tuple[list[Particle], Sums]:
    sums = Sums.zeros(plan, model)
    spectra = [plan.padded.transform(reference.volume) for reference in model.classes]
    results = []
    for group in range(len(plan.optics)):
        search = Search(plan, model, spectra, group, sums)
        results += [search.visit(p) for p in particles if p.optics_group == group]
        search.back_project()
    return results, sums


@dataclass(frozen=True)
class Prepared:
    """A particle's image, over the window of the current size."""

    particle: Particle
    shift_px: np.ndarray
    masked: np.ndarray  # X
    unmasked: np.ndarray  # Y
    outer_power: np.ndarray  # of X by image shell, zero up to R
    ctf: np.ndarray
    transfer: np.ndarray  # P = scale * transfer * slice
    scale: float


@dataclass(frozen=True)
class FineSamples:
    """The outcome of pass 2."""

    poses: np.ndarray
    parents: np.ndarray  # [pose, offset]: whether significant in pass 1
    log_weights: np.ndarray  # [pose, child orientation, offset, child offset]
    log_evidence: float
    log_likelihood: float

    def gap(self, witness: Particle) -> float:
        """In the best weight or, under correlation, where that is 1, in the best score."""
        if witness.best_weight == 1:
            return abs(self.log_likelihood - witness.log_likelihood)
        return abs(np.exp(self.log_weights.max() - self.log_evidence) - witness.best_weight)


class Search:
    """The particles of one optics group. A pose is a pair (class, coarse orientation)."""

    def __init__(self, plan: Plan, model: Model, spectra: list[np.ndarray], group: int, sums: Sums):
        self.plan, self.model, self.spectra, self.sums = plan, model, spectra, sums
        self.optics = plan.optics[group]
        self.length = self.optics.box * self.optics.pixel
        self.box_ratio = self.length / (model.box * model.pixel)
        self.window = self.window_of(plan.padded.size)
        self.q = self.window.k @ self.optics.magnification.T / self.box_ratio
        self.in_reference = np.hypot(*self.q.T) <= plan.padded.size // 2 + 1e-9
        self.model_shells = round_away(np.arange(self.optics.box // 2 + 1) / self.box_ratio)
        self.variance = np.append(model.noise[group], np.inf)[
            np.minimum(self.model_shells, model.box // 2 + 1)
        ]
        self.shell = np.minimum(self.window.shell, self.optics.box // 2)
        self.known_slices: dict[tuple[int, int, int], np.ndarray] = {}
        self.planes: dict[tuple[int, int], np.ndarray] = {}  # by pose: [B or W, child, pixel]

    def window_of(self, model_size: int) -> Window:
        size = 2 * ceil(self.box_ratio * model_size / 2 - 1e-9)
        return fourier.window(min(self.optics.box // 2 * 2, size))

    def points(self, orientations: np.ndarray, level: int, pixels: np.ndarray) -> np.ndarray:
        """[orientation, child, pixel, xyz] on the padded grid."""
        rows = self.plan.grid.matrices(orientations, level)[:, :, :2]
        return self.plan.padded.padding * self.q[pixels] @ rows

    def slices(self, poses: np.ndarray, level: int) -> np.ndarray:
        """[pose, child, pixel]. Particles share them, so each is made once."""
        keys = [(level, c, orientation) for c, orientation in poses.tolist()]
        inside = self.in_reference & (self.window.radius <= self.window.size // 2)
        for c, spectrum in enumerate(self.spectra):
            new = [key for key in keys if key[1] == c and key not in self.known_slices]
            if new:
                values = np.zeros((len(new), self.plan.grid.children(level), len(inside)), complex)
                points = self.points(np.array(new)[:, 2], level, inside)
                values[..., inside] = self.plan.padded.read(spectrum, points)
                self.known_slices.update(zip(new, values, strict=True))
        return np.array([self.known_slices[key] for key in keys])

    def phases(self, shifts: np.ndarray) -> np.ndarray:
        return np.exp(-2j * np.pi * (shifts @ self.window.k.T) / self.length)

    def prepare(self, particle: Particle) -> Prepared:
        settings, optics = self.plan.settings, self.optics
        box = optics.box
        shift_px = round_away(particle.origin / optics.pixel)
        x, y = box - shift_px
        image = np.pad(particle.image, box)[y : y + box, x : x + box]
        if settings.norm:
            image = image * self.model.norm_average / particle.norm

        mask = particle_mask(settings, self.model, box, optics.pixel, 2)
        if settings.zero_mask:
            masked = fourier.fade_into_mean(image, mask)
        else:
            variance = np.nan_to_num(self.variance, posinf=0)
            fill = draws.noise_fill(settings.random_seed, particle.row, variance, box)
            masked = mask * image + (1 - mask) * fill

        correction = optics.correction(self.window.k, self.plan.optics)
        whole = fourier.window(box)
        outer = whole.in_disc & (whole.shell > self.window.size // 2)
        power = np.abs(whole.take(fourier.transform(masked))) ** 2  # RELION leaves the MTF in this
        ctf = optics.ctf(self.window.k, particle.defocus, settings.ctf_mode)
        transfer = ctf**2 if optics.premultiplied else ctf
        if settings.ctf_uncorrected_ref and self.plan.iteration == 1:
            transfer = np.ones(len(ctf))
        return Prepared(
            particle=particle,
            shift_px=shift_px,
            masked=self.window.take(fourier.transform(masked)) * correction,
            unmasked=self.window.take(fourier.transform(image)) * correction,
            outer_power=fourier.shell_sums(outer * power, whole.shell, box),
            ctf=ctf,
            transfer=transfer,
            scale=self.model.scales[particle.group],
        )

    def scores(self, image: Prepared, poses: np.ndarray, level: int, size: int) -> np.ndarray:
        """-E, or the correlation, as [pose, child orientation, offset, child offset]."""
        radius = self.window_of(size).size // 2
        kx, ky = self.window.k.T
        used = (kx <= radius) & (ky > -radius) & (ky <= radius)
        weight = np.ones(len(used))
        if not self.plan.correlation:
            used &= self.window.in_disc & (self.shell <= radius) & (self.shell > 0)
            weight = 1 / self.variance[self.shell]
        transfer = image.scale * image.transfer * (self.window.radius <= radius)

        shifts = self.plan.grid.shifts(level)
        shifted = (image.masked * self.phases(shifts.reshape(-1, 2)) * weight**0.5)[:, used]
        predicted = self.slices(poses, level)[..., used] * (transfer * weight**0.5)[used]
        shifted, predicted = _real_pairs(shifted), _real_pairs(predicted)
        cross = predicted @ shifted.T
        image_power = (shifted**2).sum(axis=1)
        predicted_power = (predicted**2).sum(axis=1, keepdims=True)
        if self.plan.correlation:
            scores = cross / np.sqrt(image_power * predicted_power)
        else:
            scores = cross - image_power / 2 - predicted_power / 2
        return scores.reshape(len(poses), -1, *shifts.shape[:2])

    def coarse_priors(self, image: Prepared) -> tuple[np.ndarray, np.ndarray]:
        """The poses to search, and the logarithm of the prior as [pose, offset]."""
        plan, particle = self.plan, image.particle
        prior = priors.orientation_prior(particle, self.model, plan.settings, plan.grid)
        classes = np.arange(len(prior)) == plan.only_classes.get(
            particle.row, np.arange(len(prior))
        )
        prior[~classes] = 0
        # The mean of a learned prior includes the directions that have dropped to zero.
        local = any(priors.angular_sigmas(plan.settings, plan.grid))
        mean = prior[prior > 0].mean() if local else prior[classes].mean()
        offsets = priors.log_offset_prior(
            particle, image.shift_px, self.optics.pixel, self.model, plan.grid
        )
        poses = np.argwhere(prior > 0)
        log_prior = np.log(prior[prior > 0] / mean)[:, None] + offsets[poses[:, 0]]
        return poses, log_prior * (not plan.correlation)

    def visit(self, particle: Particle) -> Particle:
        """Adds a particle to the sums, and returns it with its new values."""
        plan, settings = self.plan, self.plan.settings
        witness = plan.witnesses.get(particle.row)
        fraction = 0 if plan.correlation else settings.adaptive_fraction
        image = self.prepare(particle)

        poses, log_prior = self.coarse_priors(image)
        log_weights = self.scores(image, poses, 0, plan.coarse_size)[:, 0, :, 0] + log_prior
        kept, count = significance.select(log_weights, fraction, settings.maxsig)
        fine = self.second_pass(image, poses, log_prior, kept)
        if witness:
            tie = significance.CORRELATION_TIE if plan.correlation else significance.COARSE_TIE
            length = witness.significant_count
            for other in significance.near_selections(
                log_weights, fraction, settings.maxsig, length, tie
            ):
                if (other != kept).any():
                    rival = self.second_pass(image, poses, log_prior, other)
                    if length != count or rival.gap(witness) < fine.gap(witness):
                        fine, count = rival, length

        best, angles, origin = self.heaviest(image, fine, witness)
        if plan.correlation:
            gamma = np.zeros(fine.log_weights.shape)
            gamma[best] = 1
        else:
            if plan.grid.oversampling:
                survivors, _ = significance.select(fine.log_weights, fraction)
            else:
                survivors = fine.parents[:, None, :, None]
            gamma = survivors * np.exp(fine.log_weights - fine.log_evidence)
        residual = self.add(image, fine.poses, gamma)

        norm = particle.norm / self.model.norm_average * np.sqrt(2 * residual.sum())
        return replace(
            particle,
            class_index=int(fine.poses[best[0], 0]),
            angles=angles,
            origin=origin,
            norm=norm if settings.norm else particle.norm,
            best_weight=gamma[best],
            significant_count=count,
            log_likelihood=fine.log_likelihood,
        )

    def second_pass(
        self, image: Prepared, poses: np.ndarray, log_prior: np.ndarray, kept: np.ndarray
    ) -> FineSamples:
        """Scores the children of the kept samples; without oversampling, every coarse sample."""
        plan, level = self.plan, self.plan.grid.oversampling
        if level > 0:
            alive = kept.any(axis=1)
            poses, kept = poses[alive], kept[alive]
            log_prior = np.where(kept, log_prior[alive], -np.inf)
        log_weights = self.scores(image, poses, level, plan.alignment_size)
        log_weights += log_prior[:, None, :, None]
        peak = log_weights.max()
        if plan.correlation:
            return FineSamples(poses, kept, log_weights, peak, peak)
        log_evidence = peak + np.log(np.exp(log_weights - peak).sum())
        variance = self.variance[self.shell[self.window.in_disc & (self.shell > 0)]]
        constant = np.log(2 * np.pi * variance[np.isfinite(variance)]).sum()
        constant += image.outer_power.sum() / 2
        return FineSamples(poses, kept, log_weights, log_evidence, log_evidence - constant)

    def heaviest(
        self, image: Prepared, fine: FineSamples, witness: Particle | None
    ) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
        """The index, Euler angles and origin of the best sample."""
        grid, level = self.plan.grid, self.plan.grid.oversampling

        def described(index: tuple[int, ...]) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
            matrix = grid.matrices(fine.poses[index[0], 1:], level)[0, index[1]]
            origin = image.shift_px * self.optics.pixel + grid.shifts(level)[index[2:]]
            angles = euler_angles(matrix)
            if self.model.rank == 2:  # rot and tilt stay as they came
                angles[:2] = image.particle.angles[:2]
            return index, angles, origin

        if witness:
            tie = significance.CORRELATION_TIE if self.plan.correlation else significance.FINE_TIE
            for rival in np.argwhere(fine.log_weights > fine.log_weights.max() - tie):
                index, angles, origin = described(tuple(rival))
                found = replace(
                    witness, class_index=fine.poses[index[0], 0], angles=angles, origin=origin
                )
                if same_poses([found], [witness], self.plan.settings.sym)[0]:
                    return index, angles, origin
        return described(np.unravel_index(fine.log_weights.argmax(), fine.log_weights.shape))

    def add(self, image: Prepared, poses: np.ndarray, gamma: np.ndarray) -> np.ndarray:
        """Adds the samples with weights gamma, and returns the residual power by image shell."""
        particle, sums, grid = image.particle, self.sums, self.plan.grid
        alive = gamma.any(axis=(1, 2, 3))
        poses, gamma = poses[alive], gamma[alive].reshape(alive.sum(), gamma.shape[1], -1)
        shifts = grid.shifts(grid.oversampling).reshape(-1, 2)

        # The sums over shifts of Gamma and of Gamma exp(-2 pi i k.t / L), [pose, child, pixel].
        total = gamma.sum(axis=2, keepdims=True)
        phase = (gamma.reshape(-1, len(shifts)) @ _real_pairs(self.phases(shifts))).view(complex)
        phase = phase.reshape(*total.shape[:2], -1)

        weighted_ctf = image.scale * image.ctf
        data, weight = weighted_ctf * image.unmasked, weighted_ctf**2
        if self.optics.premultiplied:
            data, weight = image.unmasked, weighted_ctf * image.ctf
            sums.premultiplied_ctf += fourier.shell_sums(
                weight * self.window.in_disc, self.model_shells[self.shell], self.model.box
            )
        variance = self.variance[self.shell]
        planes = np.stack([phase * (data / variance), total * (weight / variance)], axis=1)
        slices = self.slices(poses, grid.oversampling)
        if self.plan.inserts_residuals:
            planes[:, 0] -= planes[:, 1] * slices
        for (c, orientation), plane in zip(poses.tolist(), planes, strict=True):
            self.planes[c, orientation] = self.planes.get((c, orientation), 0) + plane

        cross = ((phase * slices.conj()).sum(axis=1) * image.masked).real * image.transfer
        power = (total * np.abs(slices) ** 2).sum(axis=1) * image.transfer**2
        squares = total.sum() * np.abs(image.masked) ** 2
        squares += (image.scale**2 * power - 2 * image.scale * cross).sum(axis=0)
        residual = fourier.shell_sums(squares * self.window.in_disc, self.shell, self.optics.box)
        residual += image.outer_power
        by_model_shell = fourier.shell_sums(residual, self.model_shells, self.model.box)
        sums.residuals[particle.optics_group] += by_model_shell
        sums.optics_weights[particle.optics_group] += total.sum()

        strong = np.array([np.append(c.ssnr > 3, False) for c in self.model.classes])
        strong = strong[:, np.minimum(self.model_shells[self.shell], strong.shape[1] - 1)]
        strong = strong[poses[:, 0]] & self.window.in_disc
        sums.scale_cross[particle.group] += cross[strong].sum()
        sums.scale_power[particle.group] += power[strong].sum()

        directions = poses[:, 0], poses[:, 1] // grid.psi_count
        np.add.at(sums.directions, directions, total.sum(axis=(1, 2)))
        origins, by_shift = image.shift_px * self.optics.pixel + shifts, gamma.sum(axis=1)
        centres = priors.prior_origins(particle, self.optics.pixel, self.model)[poses[:, 0], None]
        sums.squared_offset += (by_shift * ((origins - centres) ** 2).sum(axis=2)).sum()
        np.add.at(sums.class_offsets, poses[:, 0], by_shift @ origins)
        return residual

    def back_project(self) -> None:
        inside = self.in_reference & self.window.in_disc
        for c in {c for c, _ in self.planes}:
            orientations = [orientation for other, orientation in self.planes if other == c]
            planes = np.array([self.planes[c, i] for i in orientations])[..., inside]
            points = self.points(np.array(orientations), self.plan.grid.oversampling, inside)
            self.sums.data[c] += self.plan.padded.spread(planes[:, 0], points)
            self.sums.weights[c] += self.plan.padded.spread(planes[:, 1].real, points)


def _real_pairs(values: np.ndarray) -> np.ndarray:
    """Rows of alternating real and imaginary parts, whose dot product is Re(a conj(b))."""
    return np.ascontiguousarray(values).view(float).reshape(-1, 2 * values.shape[-1])
