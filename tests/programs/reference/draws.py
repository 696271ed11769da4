"""firn's random draws: Philox 4x32-10 (Salmon et al. 2011), keyed by seed, purpose and particle."""

import numpy as np
from numpy.typing import ArrayLike

from .geometry import round_away

CLASS_SPLIT, NOISE_FILL = 2, 5
WORD = np.uint64(0xFFFFFFFF)
WORD_BITS = np.uint64(32)


def philox(counter: tuple[ArrayLike, ...], key: tuple[int, int]) -> list[np.ndarray]:
    words = [np.asarray(word).astype(np.uint64) for word in np.broadcast_arrays(*counter)]
    for turn in range(10):
        first, second = np.uint64(0xD2511F53) * words[0], np.uint64(0xCD9E8D57) * words[2]
        words = [
            (second >> WORD_BITS ^ words[1] ^ np.uint64(key[0] + turn * 0x9E3779B9)) & WORD,
            second & WORD,
            (first >> WORD_BITS ^ words[3] ^ np.uint64(key[1] + turn * 0xBB67AE85)) & WORD,
            first & WORD,
        ]
    return [word.astype(np.int64) for word in words]


def class_split(seed: int, particle: int, class_count: int) -> int:
    uniform = (philox((0, 0, particle, 0), (seed, CLASS_SPLIT))[0] + 0.5) / 2**32
    return int(uniform * class_count)


def noise_fill(seed: int, particle: int, variance: np.ndarray, box: int) -> np.ndarray:
    """An image whose Fourier components have this variance by shell."""
    row, kx = np.indices((box, box // 2 + 1))
    ky = np.where(2 * row > box, row - box, row)
    mirrored = ((kx == 0) | (2 * kx == box)) & (ky < 0)
    index = np.where(mirrored, -ky, row) * (box // 2 + 1) + kx
    words = philox((index, 0, particle, 0), (seed, NOISE_FILL))
    amplitude = np.sqrt(-2 * np.log(((words[0] >> 9) + 0.5) / 2**23))
    normal = amplitude * np.exp(2j * np.pi * (words[1] >> 8) / 2**24)
    shell = np.minimum(round_away(np.hypot(kx, ky)), box // 2)
    spectrum = np.where(mirrored, normal.conj(), normal) * np.sqrt(variance[shell])
    return np.fft.fftshift(np.fft.irfft2(spectrum, (box, box))) * box**2
