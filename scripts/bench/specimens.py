"""Atom clouds of the simulated specimens, one per conformational state, centred, in angstrom.

Each is made from an atomic model, or without one from a built-in stand-in of about that size.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .formats import Array, read_atoms
from .geometry import point_group, turn


@dataclass(frozen=True)
class Specimen:
    name: str
    model: str  # below the folder of --data
    source: str
    states: Callable[[Path | None], list[Array]]
    helical: bool = False


def domains(centres: Array, radius: float, rng: np.random.Generator) -> Array:
    """A chain curled up in a sphere about each centre, as dense as protein."""
    position = np.zeros_like(centres)
    heading = np.zeros_like(centres)
    residues = []
    for _ in range(round(4 / 3 * np.pi * radius**3 / 135)):
        outside = np.linalg.norm(position, axis=1, keepdims=True) > radius
        heading += rng.normal(0, 0.6, centres.shape) - outside * position / radius
        heading /= np.linalg.norm(heading, axis=1, keepdims=True)
        position += 3.8 * heading
        residues.append(centres + position)
    atoms = np.repeat(np.concatenate(residues), 8, axis=0)
    return np.asarray(rng.normal(atoms, 1.5))


def lobe(
    centre: tuple[float, ...], semi_axes: tuple[float, ...], rng: np.random.Generator
) -> Array:
    """Domains on an irregular grid that fills an ellipsoid."""
    grid = 34.0 * (np.array(list(np.ndindex(7, 7, 7))) - 3) + rng.normal(0, 6, (343, 3))
    return domains(grid[np.linalg.norm(grid / semi_axes, axis=1) < 1] + centre, 19, rng)


def ribosome(model: Path | None) -> tuple[Array, Array]:
    """The atoms, and which of them belong to the small subunit."""
    if model:
        atoms, chains = read_atoms(model)
        small = np.char.startswith(chains, "A")
    else:
        rng = np.random.default_rng(1)
        subunits = lobe((-35, 0, 0), (60, 90, 80), rng), lobe((60, 0, 0), (35, 65, 95), rng)
        atoms = np.concatenate(subunits)
        small = np.arange(len(atoms)) >= len(subunits[0])
    return atoms - atoms.mean(0), small


def with_turned_part(atoms: Array, part: Array, axis: int, degrees: float) -> Array:
    pivot = atoms[part].mean(0)
    return np.where(part[:, None], (atoms - pivot) @ turn(axis, degrees).T + pivot, atoms)


def without_lobe(atoms: Array, part: Array, outward: float, radius: float) -> Array:
    """The lobe lies that share of the way from the part's centre to its farthest atom."""
    centre = atoms[part].mean(0)
    tip = atoms[part][np.argmax(np.linalg.norm(atoms[part] - centre, axis=1))]
    distances = np.linalg.norm(atoms - (outward * tip + (1 - outward) * centre), axis=1)
    return np.asarray(atoms[distances >= radius])


def ribosome_states(model: Path | None) -> list[Array]:
    """70S; large subunit alone; small subunit turned by 15 degrees; a 45 A lobe of it removed;
    small subunit rolled by 8 degrees; a 35 A lobe of the large subunit removed."""
    atoms, small = ribosome(model)
    return [
        atoms,
        atoms[~small],
        with_turned_part(atoms, small, 2, 15),
        without_lobe(atoms, small, 0.7, 45),
        with_turned_part(atoms, small, 0, 8),
        without_lobe(atoms, ~small, 0.6, 35),
    ]


def ratchet_states(model: Path | None) -> list[Array]:
    """One motion in nine steps: the small subunit turned by -10 to 10 degrees."""
    atoms, small = ribosome(model)
    return [with_turned_part(atoms, small, 2, degrees) for degrees in np.linspace(-10, 10, 9)]


def subunit(model: Path | None) -> Array:
    """One GroEL chain, the building block of the symmetric specimens."""
    if model:
        atoms, chains = read_atoms(model)
        atoms = atoms[chains == "A"]
    else:
        centres = np.array([[-3.0, 6, -21], [6, -8, 0], [-8, 3, 21]])
        atoms = domains(centres, 16, np.random.default_rng(1))
    return np.asarray(atoms - atoms.mean(0))


def ring(atoms: Array, fold: int) -> Array:
    return np.concatenate([atoms @ rotation.T for rotation in point_group(f"C{fold}")])


def helix(atoms: Array, twist: float, rise: float, length: float) -> Array:
    reach = int(length / 2 / rise) + 3
    return np.concatenate(
        [atoms @ turn(2, twist * i).T + (0, 0, rise * i) for i in range(-reach, reach + 1)]
    )


def barrel_states(model: Path | None) -> list[Array]:
    """Fourteen subunits in exact D7."""
    top = ring(subunit(model) + np.array([58, 0, 40]), 7)
    return [np.concatenate([top, top @ turn(0, 180).T])]


def trimer_states(model: Path | None) -> list[Array]:
    """170 kDa in C3."""
    return [ring(subunit(model) + np.array([27, 0, 0]), 3)]


def tube_states(model: Path | None) -> list[Array]:
    """Three C14 helical tubes whose walls lie at diameters of about 390 to 520 A."""
    atoms, across, outward = subunit(model), np.array([0, 24, 0]), np.array([1, 0, 0])
    pair = np.concatenate([atoms - across, atoms @ turn(0, 70).T + across])
    return [helix(ring(pair + radius * outward, 14), 6, 70, 768) for radius in (218, 228, 238)]


def filament_states(model: Path | None) -> list[Array]:
    """A one-start helix with twist 65.9 degrees and rise 14 A."""
    return [helix(subunit(model) + np.array([45, 0, 0]), 65.9, 14, 320)]


def no_states(_model: Path | None) -> list[Array]:
    return []


RIBOSOME = Specimen(
    "ribosome",
    "models/4v5a_70S_ribosome_C1.cif.gz",
    "assembly 1 of PDB entry 4V5A, as gzipped mmCIF",
    ribosome_states,
)
BARREL = Specimen(
    "barrel", "models/1mnf_groel_D7.pdb.gz", "PDB entry 1MNF, in gzipped PDB format", barrel_states
)
RATCHET = Specimen("ratchet", RIBOSOME.model, RIBOSOME.source, ratchet_states)
TRIMER = Specimen("trimer", BARREL.model, BARREL.source, trimer_states)
TUBE = Specimen("tube", BARREL.model, BARREL.source, tube_states, helical=True)
FILAMENT = Specimen("filament", BARREL.model, BARREL.source, filament_states, helical=True)
# Stand for firn_simulate's specimens in the scoring, which asks one only whether it is helical.
PHANTOM = Specimen("phantom", "", "firn_simulate", no_states)
SCREW = Specimen("screw", "", "firn_simulate", no_states, helical=True)
