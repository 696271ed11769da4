"""Seeded particles of a few Gaussian blobs, whose projections are known in closed form."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from reference import fourier
from reference.geometry import euler_matrix, point_group
from reference.optics import CtfMode, Defocus, Optics

from . import mrc, star

BLOB_COUNT = 14


@dataclass(frozen=True)
class Specimen:
    """write() makes particles.star, truth.star, class1.mrc and so on, classes.star, and the masks
    mask.mrc, around the particle, and lobe.mrc, on one side of it."""

    count: int = 48
    box: int = 24
    pixel: float = 4.0
    classes: int = 1
    symmetry: str = "c1"
    contrast: float = 0.4  # deviation of a projection over that of the noise
    # STAR files keep seven digits of a number below 0.001 and as few as four of a larger one.
    # Faint images keep the noise spectra below that.
    deviation: float = 0.1
    optics: tuple[str, ...] = ("plain",)  # see _optics
    micrographs: int = 1  # in each optics group
    posed: bool = False  # particles.star has poses near the true ones, and norm corrections
    priors: bool = False  # and prior angles and origins
    seed: int = 1

    @property
    def diameter(self) -> float:
        return 0.7 * self.box * self.pixel

    def write(self, folder: Path) -> None:
        random = np.random.default_rng(self.seed)
        blobs = self._blobs(random)
        groups = [self._optics(kind) for kind in self.optics]
        truth = self._truth(random)
        model = Optics(self.box, self.pixel)
        projection = self._image(model, blobs[0], np.eye(3), np.zeros(2), None)
        height = self.contrast * self.deviation / projection.std()

        stacks: list[list[np.ndarray]] = [[] for _ in range(len(groups) * self.micrographs)]
        rows = []
        for i in range(self.count):
            micrograph = i * len(stacks) // self.count
            group = micrograph // self.micrographs
            defocus = self._defocus(random, self.optics[group])
            matrix = euler_matrix(*(truth[f"Angle{name}"][i] for name in ("Rot", "Tilt", "Psi")))
            origin = np.array([truth["OriginXAngst"][i], truth["OriginYAngst"][i]])
            image = self._image(groups[group], blobs[i % self.classes], matrix, origin, defocus)
            image *= height * (1 + 0.15 * np.cos(2.0 * micrograph))
            stacks[micrograph].append(image + random.normal(0, self.deviation, image.shape))
            rows.append(_particle_row(len(stacks[micrograph]), micrograph, group, defocus))

        for micrograph, images in enumerate(stacks):
            pixel = groups[micrograph // self.micrographs].pixel
            mrc.write(folder / f"stack{micrograph:02}.mrcs", np.array(images), pixel)
        columns = _columns(rows) | {"RandomSubset": np.arange(self.count) // self.classes % 2 + 1}
        optics = self._optics_table(folder, groups)
        star.write(folder / "truth.star", {"optics": optics, "particles": columns | truth})
        columns |= self._guesses(random, truth)
        star.write(folder / "particles.star", {"optics": optics, "particles": columns})
        self._write_maps(folder, blobs, height)

    def _blobs(self, random: np.random.Generator) -> list[np.ndarray]:
        """For each class, rows of x, y, z and width in angstrom. Classes share half their blobs."""
        operators = point_group(self.symmetry)
        count = max(4, BLOB_COUNT // len(operators))
        classes = []
        for _ in range(self.classes):
            views = random.normal(size=(count, 3))
            reach = 0.4 * self.diameter * random.uniform(0.3, 1, (count, 1))
            centres = views / np.linalg.norm(views, axis=1, keepdims=True) * reach
            blobs = np.hstack([centres, random.uniform(0.7, 1.5, (count, 1)) * self.pixel])
            if classes:
                blobs[::2] = classes[0][:count:2]
            classes.append(np.vstack([np.c_[blobs[:, :3] @ g, blobs[:, 3]] for g in operators]))
        return classes

    def _optics(self, kind: str) -> Optics:
        """A magnification a little off identity keeps every pixel off the sphere |q| = R, where
        rounding noise decides what RELION does."""
        plain = Optics(self.box, self.pixel)
        magnified = replace(plain, magnification=np.array([[1.021, 0.013], [-0.008, 0.983]]))
        return {
            "plain": plain,
            "magnified": magnified,
            "premultiplied": replace(magnified, premultiplied=True),
            "mtf": magnified,
            "aberrated": replace(
                plain,
                voltage_kv=200,
                amplitude_contrast=0.07,
                magnification=np.array([[0.976, -0.011], [0.017, 1.027]]),
                even_zernike=(0.05, 20, 0.1, -15, 900, 3, 0.02, -2, 700),
                odd_zernike=(2, -1.5, 250, 0.6, -0.4, -200),
            ),
            "tilted": replace(magnified, beam_tilt_mrad=(3, -2)),
            "finer": replace(magnified, box=self.box + 8, pixel=self.pixel * 0.8),
            "smaller": replace(magnified, box=self.box - 4),
        }[kind]

    def _truth(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        return {
            "AngleRot": random.uniform(-180, 180, self.count),
            "AngleTilt": np.degrees(np.arccos(random.uniform(-1, 1, self.count))),
            "AnglePsi": random.uniform(-180, 180, self.count),
            "OriginXAngst": random.normal(0, 0.8 * self.pixel, self.count),
            "OriginYAngst": random.normal(0, 0.8 * self.pixel, self.count),
            "ClassNumber": np.arange(self.count) % self.classes + 1,
        }

    def _guesses(
        self, random: np.random.Generator, truth: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        def near(label: str) -> np.ndarray:
            guess = truth[label] + random.normal(0, 3, self.count)
            return np.clip(guess, 1, 179) if "Tilt" in label else guess

        labels = [label for label in truth if label != "ClassNumber"]
        columns = {}
        if self.posed:
            columns = {label: near(label) for label in labels}
            columns["NormCorrection"] = random.uniform(0.9, 1.1, self.count)
        if self.priors:
            for label in labels:
                name = label.replace("Angst", "PriorAngst") if "Angst" in label else label + "Prior"
                columns[name] = near(label)
        return columns

    @staticmethod
    def _defocus(random: np.random.Generator, kind: str) -> Defocus:
        u = random.uniform(8000, 25000)
        defocus = Defocus(u, u - random.uniform(0, 1500), random.uniform(0, 180))
        if kind == "aberrated":
            return replace(defocus, phase_shift_deg=20.0, b_angstrom2=60.0, scale=0.9)
        return defocus

    def _image(
        self,
        optics: Optics,
        blobs: np.ndarray,
        matrix: np.ndarray,
        origin: np.ndarray,
        defocus: Defocus | None,
    ) -> np.ndarray:
        window = fourier.window(optics.box)
        s = optics.frequencies(window.k)
        width = blobs[:, 3]
        spectrum = np.exp(
            -2j * np.pi * s @ matrix[:2] @ blobs[:, :3].T
            - 2 * np.pi**2 * (s**2).sum(axis=1)[:, None] * width**2
        ) @ ((2 * np.pi) ** 1.5 * width**3 / (self.pixel * (self.box * self.pixel) ** 2))
        spectrum *= np.exp(2j * np.pi * window.k @ origin / (optics.box * optics.pixel))
        if defocus:
            spectrum *= optics.ctf(window.k, defocus, CtfMode()) ** (1 + optics.premultiplied)
            spectrum *= np.exp(1j * optics.odd_phase(window.k))
        half = np.zeros((optics.box, optics.box // 2 + 1), dtype=complex)
        half[window.k[:, 1], window.k[:, 0]] = spectrum
        return np.fft.fftshift(np.fft.irfft2(half, (optics.box,) * 2)) * optics.box**2

    def _optics_table(self, folder: Path, groups: list[Optics]) -> dict[str, list[object]]:
        rows = []
        for number, optics in enumerate(groups, 1):
            row: dict[str, object] = {
                "OpticsGroupName": f"optics{number}",
                "OpticsGroup": number,
                "ImagePixelSize": optics.pixel,
                "ImageSize": optics.box,
                "ImageDimensionality": 2,
                "Voltage": optics.voltage_kv,
                "SphericalAberration": optics.cs_mm,
                "AmplitudeContrast": optics.amplitude_contrast,
            }
            if set(self.optics) != {"plain"}:
                row |= {f"MagMat{i}{j}": v for (i, j), v in np.ndenumerate(optics.magnification)}
            if "aberrated" in self.optics:
                row["EvenZernike"] = str(list(optics.even_zernike or (0,) * 9)).replace(" ", "")
                row["OddZernike"] = str(list(optics.odd_zernike or (0,) * 6)).replace(" ", "")
            if "tilted" in self.optics:
                row["BeamTiltX"], row["BeamTiltY"] = optics.beam_tilt_mrad
            if "premultiplied" in self.optics:
                row["CtfDataAreCtfPremultiplied"] = int(optics.premultiplied)
            if "mtf" in self.optics:
                row |= {"MtfFileName": f"mtf{number}.star", "MicrographOriginalPixelSize": 3.0}
                frequency = np.linspace(0, 0.5, 101)
                curve = {
                    "ResolutionInversePixel": frequency,
                    "MtfValue": 0.4 ** (number * frequency),
                }
                star.write(folder / f"mtf{number}.star", {"mtf": curve})
            rows.append(row)
        return _columns(rows)

    def _write_maps(self, folder: Path, blobs: list[np.ndarray], height: float) -> None:
        z, y, x = (np.indices((self.box,) * 3) - self.box // 2) * self.pixel
        names = [f"class{c + 1}.mrc" for c in range(self.classes)]
        for name, rows in zip(names, blobs, strict=True):
            volume = sum(
                np.exp(-((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2) / (2 * width**2))
                for cx, cy, cz, width in rows
            )
            mrc.write(folder / name, height * volume, self.pixel)
        star.write(folder / "classes.star", {"references": {"ReferenceImage": names}})
        ellipsoid = np.sqrt(x**2 + y**2 + 1.5 * z**2)
        mask = fourier.soft_step(ellipsoid, 0.45 * self.diameter, 3 * self.pixel)
        mrc.write(folder / "mask.mrc", mask, self.pixel)
        ball = np.sqrt((x - 0.2 * self.diameter) ** 2 + (y - 0.1 * self.diameter) ** 2 + z**2)
        lobe = fourier.soft_step(ball, 0.2 * self.diameter, 2 * self.pixel)
        mrc.write(folder / "lobe.mrc", lobe, self.pixel)


def _particle_row(number: int, micrograph: int, group: int, defocus: Defocus) -> dict[str, object]:
    return {
        "ImageName": f"{number:06}@stack{micrograph:02}.mrcs",
        "MicrographName": f"micrograph{micrograph:02}.mrc",
        "OpticsGroup": group + 1,
        "DefocusU": defocus.u_angstrom,
        "DefocusV": defocus.v_angstrom,
        "DefocusAngle": defocus.angle_deg,
        "PhaseShift": defocus.phase_shift_deg,
        "CtfBfactor": defocus.b_angstrom2,
        "CtfScalefactor": defocus.scale,
    }


def _columns(rows: list[dict[str, object]]) -> dict[str, list[object]]:
    return {label: [row[label] for row in rows] for label in rows[0]}
