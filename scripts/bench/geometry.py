"""Rotations, in RELION's conventions."""

import numpy as np

from .formats import Array, Table

ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS = ("rlnOriginXAngst", "rlnOriginYAngst")


def turn(axis: int, degrees: float) -> Array:
    """Right-handed rotation of column vectors about x (0), y (1) or z (2)."""
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[[i, i, j, j], [i, j, i, j]] = c, -s, s, c
    return matrix


def point_group(name: str) -> Array:
    """The rotations of Cn or Dn, with the main axis on z and a two-fold axis on x."""
    fold = int(name[1:])
    flips = (0, 180) if name[0] == "D" else (0,)
    return np.array(
        [turn(2, 360 * i / fold) @ turn(0, flip) for flip in flips for i in range(fold)]
    )


def euler_matrices(table: Table) -> Array:
    """One matrix a row; its first two rows are the image axes in the map's frame."""
    radians = np.radians([table[k].astype(float) for k in ANGLES])
    (ca, cb, cg), (sa, sb, sg) = np.cos(radians), np.sin(radians)
    rows = [
        [cg * cb * ca - sg * sa, cg * cb * sa + sg * ca, -cg * sb],
        [-sg * cb * ca - cg * sa, -sg * cb * sa + cg * ca, sg * sb],
        [sb * ca, sb * sa, cb],
    ]
    return np.moveaxis(np.array(rows), 2, 0)
