"""The contrast transfer function and the other properties of an optics group."""

from dataclasses import dataclass, field
from math import factorial

import numpy as np


@dataclass(frozen=True)
class Defocus:
    """What the CTF takes from a particle's row."""

    u_angstrom: float
    v_angstrom: float
    angle_deg: float
    phase_shift_deg: float = 0
    b_angstrom2: float = 0
    scale: float = 1


@dataclass(frozen=True)
class CtfMode:
    enabled: bool = True
    intact_first_peak: bool = False
    phase_flipped: bool = False
    only_flip_phases: bool = False


@dataclass(frozen=True)
class Optics:
    box: int
    pixel: float
    voltage_kv: float = 300
    cs_mm: float = 2.7
    amplitude_contrast: float = 0.1
    magnification: np.ndarray = field(default_factory=lambda: np.eye(2))
    even_zernike: tuple[float, ...] = ()
    odd_zernike: tuple[float, ...] = ()
    beam_tilt_mrad: tuple[float, float] = (0, 0)
    premultiplied: bool = False
    mtf: np.ndarray | None = None  # rows of 1/angstrom and of values

    @property
    def wavelength(self) -> float:
        volts = 1000 * self.voltage_kv
        return 12.2643247 / np.sqrt(volts * (1 + 0.978466e-6 * volts))

    def frequencies(self, k: np.ndarray) -> np.ndarray:
        """Magnified, in 1/angstrom."""
        return k @ self.magnification.T / (self.box * self.pixel)

    def ctf(self, k: np.ndarray, defocus: Defocus, mode: CtfMode) -> np.ndarray:
        if not mode.enabled:
            return np.ones(len(k))
        s = self.frequencies(k)
        s2 = (s**2).sum(axis=1)
        astigmatism = np.cos(2 * (np.arctan2(s[:, 1], s[:, 0]) - np.radians(defocus.angle_deg)))
        u, v = defocus.u_angstrom, defocus.v_angstrom
        chi = (
            np.pi * self.wavelength * ((u + v) / 2 + (u - v) / 2 * astigmatism) * s2
            - np.pi / 2 * self.cs_mm * 1e7 * self.wavelength**3 * s2**2
            + np.radians(defocus.phase_shift_deg)
            + np.arcsin(self.amplitude_contrast)
            - _zernike_sum(s, self.even_zernike, first_degree=0)
        )
        wave = np.where(mode.intact_first_peak & (np.abs(chi) < np.pi / 2), 1, np.sin(chi))
        ctf = wave * np.exp(-defocus.b_angstrom2 * s2 / 4)
        if mode.phase_flipped:
            ctf = np.abs(ctf)
        elif mode.only_flip_phases:
            ctf = np.sign(wave)
        return np.copysign(np.maximum(np.abs(defocus.scale * ctf), 1e-8), ctf)

    def odd_phase(self, k: np.ndarray) -> np.ndarray:
        """The observed transform carries exp(+i odd_phase)."""
        s = self.frequencies(k)
        tilt = (s**2).sum(axis=1) * (s @ self.beam_tilt_mrad) * 1e-3
        tilt *= -2 * np.pi * self.cs_mm * 1e7 * self.wavelength**2
        return tilt + _zernike_sum(s, self.odd_zernike, first_degree=1)

    def correction(self, k: np.ndarray, all_groups: list["Optics"]) -> np.ndarray:
        """Removes the odd aberrations and the MTF relative to the mean of all groups."""
        s = np.hypot(*k.T) / (self.box * self.pixel)
        factor = np.exp(-1j * self.odd_phase(k))
        if self.mtf is not None:
            mean = np.mean([np.interp(s, *g.mtf) for g in all_groups if g.mtf is not None], axis=0)
            factor *= mean / np.interp(s, *self.mtf)
        return factor


def _zernike_sum(s: np.ndarray, coefficients: tuple[float, ...], first_degree: int) -> np.ndarray:
    rho, alpha = np.hypot(*s.T), np.arctan2(s[:, 1], s[:, 0])
    terms = [(n, m) for n in range(first_degree, 9, 2) for m in range(-n, n + 1, 2)]
    total = np.zeros(len(s))
    for coefficient, (n, m) in zip(coefficients, terms, strict=False):
        high, low = (n + abs(m)) // 2, (n - abs(m)) // 2
        radial = sum(
            (-1) ** i * factorial(n - i) * rho ** (n - 2 * i)
            / (factorial(i) * factorial(high - i) * factorial(low - i))
            for i in range(low + 1)
        )  # fmt: skip
        total += coefficient * radial * (np.cos(m * alpha) if m >= 0 else np.sin(-m * alpha))
    return total
