"""Measures of a result against what is known."""

import numpy as np

from reference import fourier
from reference.geometry import round_away

from .star import Table


def angles(table: Table) -> np.ndarray:
    return np.transpose([table.reals(f"Angle{name}") for name in ("Rot", "Tilt", "Psi")])


def origins(table: Table) -> np.ndarray:
    return np.transpose([table.reals(f"Origin{axis}Angst") for axis in "XY"])


def fsc(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    (spectrum, radius), (other, _) = fourier.half_spectrum(first), fourier.half_spectrum(second)
    return fourier.shell_correlation(spectrum, other, round_away(radius), len(first))
