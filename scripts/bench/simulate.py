"""Particle images with known poses and classes.

Uses CuPy where it has a GPU. The noise then differs; its statistics do not.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .formats import Array, Table, write_mrc, write_star
from .geometry import ANGLES, ORIGINS, euler_matrices
from .workloads import Data

PAD = 3  # finer than the programs under test, so that they do not share our interpolation error
PER_MICROGRAPH, PER_FILAMENT = 200, 20
VOLTAGE_KV, CS_MM, AMPLITUDE_CONTRAST, WAVELENGTH = 300.0, 2.7, 0.1, 0.019687

DeviceArray = Any  # an array of the module xp
xp: Any
try:
    import cupy

    cupy.cuda.runtime.getDeviceCount()
    xp = cupy
except (ImportError, RuntimeError):
    xp = np


def to_host(array: DeviceArray) -> Array:
    return np.asarray(array if xp is np else array.get())


def squared_frequency(box: int, angpix: float) -> DeviceArray:
    full, half = xp.fft.fftfreq(box, angpix) ** 2, xp.fft.rfftfreq(box, angpix) ** 2
    return full[:, None, None] + full[None, :, None] + half


def filtered(volume: DeviceArray, gain: DeviceArray) -> DeviceArray:
    return xp.fft.irfftn(xp.fft.rfftn(volume) * gain, volume.shape, (0, 1, 2)).astype(xp.float32)


def write_reference(
    folder: Path, volume: DeviceArray, limit: float, gain: DeviceArray, data: Data
) -> None:
    """The starting map, with no detail finer than `limit` angstrom."""
    passed = gain * (squared_frequency(data.box, data.angpix) < 1 / limit**2)
    write_mrc(folder / "reference.mrc", to_host(filtered(xp.asarray(volume), passed)), data.angpix)


def corners(position: list[DeviceArray]) -> Iterator[tuple[tuple[DeviceArray, ...], DeviceArray]]:
    """The eight (index, weight) pairs of trilinear interpolation at x, y, z."""
    low = [xp.floor(p) for p in position]
    for step in np.ndindex(2, 2, 2):
        wx, wy, wz = (p - f if s else 1 - (p - f) for p, f, s in zip(position, low, step))
        x, y, z = ((f + s).astype(xp.int32) for f, s in zip(low, step))
        yield (z, y, x), wx * wy * wz


def density(atoms: Array, data: Data) -> DeviceArray:
    """Equal atoms with B = 80 A^2, less 70% at low resolution for the displaced solvent."""
    n = data.box
    grid = xp.asarray(atoms / data.angpix + n // 2)
    grid = grid[((grid >= 0) & (grid < n - 1)).all(1)]
    volume: DeviceArray = sum(
        xp.bincount((z * n + y) * n + x, w, n**3) for (z, y, x), w in corners(list(grid.T))
    )
    s2 = squared_frequency(n, data.angpix)
    return filtered(
        volume.reshape(n, n, n), xp.exp(-80 * s2 / 4) * (1 - 0.7 * xp.exp(-250 * s2 / 4))
    )


def padded_spectrum(volume: DeviceArray) -> DeviceArray:
    n = len(volume)
    taper = (xp.sinc((xp.arange(n) - n // 2) / (PAD * n)) ** 2).astype(xp.float32)
    padded = xp.pad(volume / (taper[:, None, None] * taper[:, None] * taper), (PAD - 1) * n // 2)
    return xp.fft.rfftn(xp.fft.ifftshift(padded)).astype(xp.complex64)


def signal(spectrum: DeviceArray, rows: Table, data: Data) -> DeviceArray:
    """Projections with CTF and shift applied, in real space."""
    n = data.box
    column = {k: xp.asarray(v, xp.float32)[:, None] for k, v in rows.items() if v.dtype.kind == "f"}
    ky, kx = xp.meshgrid(xp.fft.fftfreq(n, 1 / n), xp.arange(n // 2 + 1.0), indexing="ij")
    inside = kx**2 + ky**2 < (n // 2 - 1) ** 2
    kx, ky = kx[inside].astype(xp.float32), ky[inside].astype(xp.float32)
    axes = xp.asarray(euler_matrices(rows) * PAD, xp.float32)
    position = [axes[:, 0, i, None] * kx + axes[:, 1, i, None] * ky for i in range(3)]
    mirrored = position[0] < 0
    values: DeviceArray = sum(
        spectrum[at] * w for at, w in corners([xp.where(mirrored, -p, p) for p in position])
    )
    values = xp.where(mirrored, values.conj(), values)

    s2 = (kx**2 + ky**2) / (n * data.angpix) ** 2
    u, v = column["rlnDefocusU"], column["rlnDefocusV"]
    azimuth = xp.arctan2(ky, kx) - xp.radians(column["rlnDefocusAngle"])
    defocus = (u + v + (u - v) * xp.cos(2 * azimuth)) / 2
    phase = np.pi * WAVELENGTH * s2 * (defocus - CS_MM * 1e7 * WAVELENGTH**2 * s2 / 2)
    shift = (column[ORIGINS[0]] * kx + column[ORIGINS[1]] * ky) / (n * data.angpix)
    plane = xp.zeros((len(axes), n, n // 2 + 1), xp.complex64)
    plane[:, inside] = (
        values * xp.sin(phase + np.arcsin(AMPLITUDE_CONTRAST)) * xp.exp(2j * np.pi * shift)
    )
    return xp.fft.fftshift(xp.fft.irfft2(plane), (1, 2))


def noise(count: int, data: Data, seed: int) -> DeviceArray:
    """Unit variance, with twice the power at low resolution, as ice gives."""
    white = xp.random.default_rng(seed).standard_normal(
        (count, data.box, data.box), dtype=xp.float32
    )
    s2 = squared_frequency(data.box, data.angpix)[0]
    gain = xp.sqrt(1 + xp.exp(-400 * s2 / 4)).astype(xp.float32)
    images = xp.fft.irfft2(xp.fft.rfft2(white) * gain)
    return images / images.std()


def draw_particles(data: Data, rng: np.random.Generator) -> tuple[Table, Table]:
    """What a user would know of each particle, and the hidden truth."""
    n = data.particles
    micrograph, slot = np.divmod(np.arange(n), PER_MICROGRAPH)
    defocus = rng.uniform(8000, 25000, n)[micrograph] + rng.normal(0, 300, n)
    names = [f"{s + 1:06d}@Particles/mic{m:04d}.mrcs" for m, s in zip(micrograph, slot)]
    known: Table = {
        "rlnImageName": np.array(names),
        "rlnMicrographName": np.array([f"Movies/mic{m:04d}.mrc" for m in micrograph]),
        "rlnOpticsGroup": np.ones(n, int),
        "rlnDefocusU": defocus + 200,
        "rlnDefocusV": defocus - 200,
        "rlnDefocusAngle": rng.uniform(0, 180, n)[micrograph],
    }
    angles = [
        rng.uniform(-180, 180, n),
        np.degrees(np.arccos(rng.uniform(-1, 1, n))),
        rng.uniform(-180, 180, n),
    ]
    state = (
        rng.choice(data.states, n, p=data.shares)
        if data.shares
        else rng.integers(data.states, size=n)
    )
    if data.helical:
        filament, segment = np.divmod(np.arange(n), PER_FILAMENT)
        state, direction = state[filament], angles[2][filament]
        angles[1] = rng.normal(90, 3, n)
        angles[2] = direction + 180 * rng.integers(2, size=n)[filament] + rng.normal(0, 2, n)
        known |= {
            "rlnHelicalTubeID": slot // PER_FILAMENT + 1,
            "rlnHelicalTrackLengthAngst": segment * 70.0,
            "rlnAngleTiltPrior": np.full(n, 90.0),
            "rlnAnglePsiPrior": direction,
            "rlnAnglePsiFlipRatio": np.full(n, 0.5),
        }
    origins = rng.normal(0, 1.5 * data.angpix, (2, n))
    truth: Table = dict(zip(ANGLES + ORIGINS, [*angles, *origins]))
    truth["rlnClassNumber"] = np.where(rng.random(n) < data.empty, 0, state + 1)  # 0 is empty
    return known, truth


def transfer_to_first_peak(data: Data, defocus: float) -> DeviceArray:
    """The part of the CTF that --ctf_intact_first_peak leaves in a map."""
    phase = np.pi * WAVELENGTH * defocus * squared_frequency(data.box, data.angpix)
    return xp.sin(xp.minimum(phase + np.arcsin(AMPLITUDE_CONTRAST), np.pi / 2))


def optics_table(data: Data) -> Table:
    optics = {
        "rlnOpticsGroupName": "opticsGroup1",
        "rlnOpticsGroup": 1,
        "rlnVoltage": VOLTAGE_KV,
        "rlnSphericalAberration": CS_MM,
        "rlnAmplitudeContrast": AMPLITUDE_CONTRAST,
        "rlnImagePixelSize": data.angpix,
        "rlnImageSize": data.box,
        "rlnImageDimensionality": 2,
    }
    return {k: np.array([v]) for k, v in optics.items()}


def simulate(data: Data, states: list[Array], folder: Path, seed: int) -> None:
    """Writes particles.star, its stacks, reference.mrc, truth.star and the true maps."""
    (folder / "Particles").mkdir(parents=True, exist_ok=True)
    known, truth = draw_particles(data, np.random.default_rng(seed))
    rows = known | truth
    volumes = [density(atoms, data) for atoms in states[: data.states]]
    spectra = [padded_spectrum(volume) for volume in volumes]
    sample = signal(spectra[0], {k: v[:PER_MICROGRAPH] for k, v in rows.items()}, data)
    gain = float(np.sqrt(data.snr / float(sample.var())))

    for micrograph, first in enumerate(range(0, data.particles, PER_MICROGRAPH)):
        batch = {k: v[first : first + PER_MICROGRAPH] for k, v in rows.items()}
        images = noise(len(batch["rlnImageName"]), data, seed * 100000 + micrograph)
        spread = np.random.default_rng([seed, micrograph]).lognormal(
            0, data.signal_spread, len(images)
        )
        for state in np.setdiff1d(batch["rlnClassNumber"], [0]):
            mine = batch["rlnClassNumber"] == state
            chosen = {k: v[mine] for k, v in batch.items()}
            strength = xp.asarray(gain * spread[mine, None, None], xp.float32)
            images[xp.asarray(mine)] += strength * signal(spectra[state - 1], chosen, data)
        images = images.astype(xp.float16 if data.half_floats else xp.float32)
        write_mrc(folder / f"Particles/mic{micrograph:04d}.mrcs", to_host(images), data.angpix)

    for number, volume in enumerate(volumes, 1):
        write_mrc(folder / f"truth_{number}.mrc", to_host(gain * volume), data.angpix)
    names = [f"truth_{state + 1}.mrc" for state in range(data.states)]
    if data.empty:  # a class for the empty images
        write_mrc(folder / "faint.mrc", to_host(0.02 * gain * volumes[0]), data.angpix)
        names.append("faint.mrc")
    write_star(folder / "truths.star", {"model_classes": {"rlnReferenceImage": np.array(names)}})
    defocus = float(known["rlnDefocusU"].mean())
    left_in = transfer_to_first_peak(data, defocus) if data.intact_first_peak else 1
    write_reference(folder, sum(volumes) / len(volumes), 18, gain * left_in, data)
    write_star(folder / "truth.star", {"optics": optics_table(data), "particles": rows})
    write_star(folder / "particles.star", {"optics": optics_table(data), "particles": known})


def simulate_tilts(data: Data, states: list[Array], folder: Path, seed: int) -> None:
    """The same files, and tomograms.star, from firn_simulate. The tilts span 120 degrees, and the
    whole series gets 120 electrons a square angstrom."""
    maps = [folder / f"source_{number + 1}.mrc" for number in range(data.states)]
    for path, atoms in zip(maps, states, strict=False):
        write_mrc(path, to_host(density(atoms, data)), data.angpix)
    flags = (
        f"--o . --map {','.join(path.name for path in maps)} --particles {data.particles}"
        f" --snr {data.snr} --tilts {data.tilts} --tilt_step {120 / (data.tilts - 1)}"
        f" --dose_per_tilt {120 / data.tilts} --defocus_min 20000 --defocus_max 40000 --shift 1"
        f" --per_micrograph 100 --ref_lowpass 30 --seed {seed}{' --float16' * data.half_floats}"
    )
    command = ["firn_simulate", *flags.split()]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
