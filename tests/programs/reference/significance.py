"""Which samples are significant, and which other answers a near tie allows.

The model is discontinuous in two places: the last significant coarse sample and the heaviest fine
one. With a few dozen particles, one rounding error there moves a map by up to a percent. Where the
choice is that close, the reference can therefore follow a witness: the same particle as the
program under test wrote it. A witness has no other influence.
"""

from collections.abc import Iterator

import numpy as np

# Errors that a backend may make, in ln(weight) and in a correlation.
COARSE_TIE, FINE_TIE, CORRELATION_TIE = 0.05, 0.005, 2e-4


def select(log_weights: np.ndarray, fraction: float, cap: int = 0) -> tuple[np.ndarray, int]:
    """The significant samples, and the length of the run that decides them."""
    ordered = np.sort(log_weights[np.isfinite(log_weights)])[::-1]
    running = np.cumsum(np.exp(ordered - ordered[0]))
    length = min(1 + int((running <= fraction * running[-1]).sum()), cap or np.inf, len(ordered))
    return log_weights >= ordered[length - 1], int(length)


def near_selections(
    log_weights: np.ndarray, fraction: float, cap: int, length: int, tie: float
) -> Iterator[np.ndarray]:
    """The sets of this length that errors of `tie` could make significant."""
    shortest, longest = (
        select(log_weights, fraction and 1 - (1 - fraction) * np.exp(error), cap)[1]
        for error in (tie, -tie)
    )
    if not shortest <= length <= longest:
        return
    values = log_weights.ravel()
    order = np.argsort(-values)
    kept = np.isin(np.arange(values.size), order[:length])
    yield kept.reshape(log_weights.shape)
    for inside in order[max(0, length - 2) : length]:
        for outside in order[length : length + 2]:
            if values[inside] - values[outside] < tie:
                swapped = kept.copy()
                swapped[[inside, outside]] = False, True
                yield swapped.reshape(log_weights.shape)
