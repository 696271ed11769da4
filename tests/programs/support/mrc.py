"""Little-endian MRC files of mode 2, and of mode 12 for reading. Arrays are [z, y, x]."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

HEADER_BYTES = 1024
KINDS = {2: "<f4", 12: "<f2"}


def read(path: Path) -> np.ndarray:
    content = path.read_bytes()
    words = np.frombuffer(content, "<i4", 24)
    kind = KINDS[int(words[3])]
    values = np.frombuffer(content, kind, offset=HEADER_BYTES + int(words[23]))
    return values.reshape(tuple(words[2::-1])).astype(float)


def pixel_angstrom(path: Path) -> float:
    header = path.read_bytes()[:HEADER_BYTES]
    return float(np.frombuffer(header, "<f4")[10] / np.frombuffer(header, "<i4")[7])


def corner_angstrom(path: Path) -> np.ndarray:
    """Where a viewer puts the first voxel: at ORIGIN if that is set, and else at its index."""
    words = np.frombuffer(path.read_bytes()[:HEADER_BYTES], "<i4")
    origin = words.view("<f4")[49:52].astype(float)
    return origin if origin.any() else words[4:7] * pixel_angstrom(path)


def place(path: Path, origin: ArrayLike = (0, 0, 0), start: ArrayLike = (0, 0, 0)) -> None:
    content = bytearray(path.read_bytes())
    content[16:28] = np.array(start, "<i4").tobytes()
    content[196:208] = np.array(origin, "<f4").tobytes()
    path.write_bytes(content)


def write(path: Path, values: np.ndarray, pixel_angstrom: float, mode: int = 2) -> None:
    words = np.zeros(HEADER_BYTES // 4, "<i4")
    reals = words.view("<f4")
    words[0:3] = words[7:10] = values.shape[::-1]
    words[3] = mode
    reals[10:13] = words[0:3] * pixel_angstrom
    reals[13:16] = 90
    words[16:19] = 1, 2, 3
    words[52:54] = np.frombuffer(b"MAP \x44\x41\0\0", "<i4")
    path.write_bytes(words.tobytes() + values.astype(KINDS[mode]).tobytes())
