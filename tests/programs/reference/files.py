"""Reads the files of an iteration, as firn and RELION 3.1 or 5 write them.

A stem is `folder/root_itNNN`, or `folder/root` for the end of an auto-refinement. Names inside the
files are relative to `project`.
"""

from functools import cache
from math import ceil
from pathlib import Path

import numpy as np

from support import mrc, star

from .geometry import IN_PLANE, Grid, nearest_pixels
from .optics import Defocus, Optics
from .state import Model, Particle, Reference, State

ANGLES = ("AngleRot", "AngleTilt", "AnglePsi")


def read_state(project: Path, stem: str) -> State:
    halves = (project / f"{stem}_half1_model.star").exists()
    prefixes = [f"{stem}_half1", f"{stem}_half2"] if halves else [stem]
    optics, particles = read_particles(project, f"{stem}_data.star", halves)
    models = [read_model(project, f"{prefix}_model.star", len(optics)) for prefix in prefixes]
    if "_it" not in Path(stem).name:
        unfiltered = [mrc.read(project / f"{stem}_half{h}_class001_unfil.mrc") for h in (1, 2)]
        return State(-1, optics, particles, models, 0, False, tuple(unfiltered))
    optimiser = star.read(project / f"{stem}_optimiser.star")["optimiser_general"]
    return State(
        iteration=int(optimiser.real("CurrentIteration")),
        optics=optics,
        particles=particles,
        models=models,
        size_increment=int(optimiser.real("IncrementImageSize")),
        high_fsc_at_limit=bool(optimiser.real("HasHighFscAtResolLimit")),
    )


def read_grid(project: Path, stem: str, oversampling: int) -> Grid:
    """The grid that the iteration searched."""
    blocks = star.read(project / f"{stem}_sampling.star")
    general, order, pixels = blocks["sampling_general"], IN_PLANE, np.zeros(1, int)
    if directions := blocks.get("sampling_directions"):
        order = int(general.real("HealpixOrder"))
        pixels = nearest_pixels(order, directions.reals("AngleRot"), directions.reals("AngleTilt"))
    return Grid(
        order=order,
        pixels=pixels,
        psi_count=ceil(360 / general.real("PsiStep") - 1e-4),
        offset_range=general.real("OffsetRange"),
        offset_step=general.real("OffsetStep"),
        oversampling=oversampling,
        perturbation=general.real("SamplingPerturbInstance"),
    )


def read_particles(project: Path, name: str, halves: bool) -> tuple[list[Optics], list[Particle]]:
    blocks = star.read(project / name)
    optics = [_read_optics(project, blocks["optics"], i) for i in range(blocks["optics"].row_count)]
    table = blocks["particles"]
    read_stack = cache(lambda stack: mrc.read(project / stack))
    particles = []
    for row, image_name in enumerate(table["ImageName"]):
        number, stack = image_name.split("@")
        image = read_stack(stack)[int(number) - 1]
        particles.append(_read_particle(row, _row(table, row), image, halves))
    return optics, particles


def _row(table: star.Table, row: int) -> dict[str, str]:
    return {label: column[row] for label, column in table.items()}


def _read_particle(row: int, fields: dict[str, str], image: np.ndarray, halves: bool) -> Particle:
    def real(label: str, default: float = 0) -> float:
        return float(fields.get(label, default))

    return Particle(
        row=row,
        name=fields["ImageName"],
        image=image,
        optics_group=int(fields["OpticsGroup"]) - 1,
        group=int(real("GroupNumber", 1)) - 1,
        half=int(fields["RandomSubset"]) - 1 if halves else 0,
        defocus=Defocus(
            *map(real, ("DefocusU", "DefocusV", "DefocusAngle", "PhaseShift", "CtfBfactor")),
            scale=real("CtfScalefactor", 1),
        ),
        angles=np.array([real(label) for label in ANGLES]),
        origin=np.array([real(f"Origin{axis}Angst") for axis in "XY"]),
        prior_angles=np.array([real(f"{label}Prior", real(label)) for label in ANGLES]),
        prior_origin=np.array([real(f"Origin{axis}PriorAngst") for axis in "XY"]),
        norm=real("NormCorrection", 1),
        class_index=int(real("ClassNumber")) - 1,
        best_weight=real("MaxValueProbDistribution"),
        significant_count=int(real("NrOfSignificantSamples")),
        log_likelihood=real("LogLikeliContribution"),
    )


def _read_optics(project: Path, table: star.Table, row: int) -> Optics:
    fields = _row(table, row)

    def vector(label: str) -> tuple[float, ...]:
        return tuple(float(item) for item in fields.get(label, "[0]").strip("[]").split(","))

    mtf = None
    if len(set(table.get("MtfFileName", []))) > 1:
        (curve,) = star.read(project / fields["MtfFileName"]).values()
        pixel = float(fields["MicrographOriginalPixelSize"])
        mtf = np.array([curve.reals("ResolutionInversePixel") / pixel, curve.reals("MtfValue")])
    return Optics(
        box=int(fields["ImageSize"]),
        pixel=float(fields["ImagePixelSize"]),
        voltage_kv=float(fields["Voltage"]),
        cs_mm=float(fields["SphericalAberration"]),
        amplitude_contrast=float(fields["AmplitudeContrast"]),
        magnification=np.array(
            [[float(fields.get(f"MagMat{i}{j}", i == j)) for j in (0, 1)] for i in (0, 1)]
        ),
        even_zernike=vector("EvenZernike"),
        odd_zernike=vector("OddZernike"),
        beam_tilt_mrad=(float(fields.get("BeamTiltX", 0)), float(fields.get("BeamTiltY", 0))),
        premultiplied=fields.get("CtfDataAreCtfPremultiplied") == "1",
        mtf=mtf,
    )


def read_map(project: Path, name: str) -> np.ndarray:
    """A map, or the image `N@stack`."""
    number, _, path = name.rpartition("@")
    values = mrc.read(project / path)
    return values[int(number) - 1] if number else values


def read_model(project: Path, name: str, optics_count: int) -> Model:
    blocks = star.read(project / name)
    general, classes = blocks["model_general"], blocks["model_classes"]
    box, pixel = int(general.real("OriginalImageSize")), general.real("PixelSize")
    references = []
    for c, volume_name in enumerate(classes["ReferenceImage"]):
        spectra = blocks[f"model_class_{c + 1}"]
        directions = blocks.get(f"model_pdf_orient_class_{c + 1}") or star.Table()
        volume, weight = read_map(project, volume_name), classes.reals("ClassDistribution")[c]
        learned = directions.reals("OrientationDistribution", 0)
        references.append(
            Reference(
                volume=volume,
                weight=weight,
                direction_weights=learned if volume.ndim == 3 else np.array([weight]),
                mean_offset=np.array([classes.reals(f"ClassPriorOffset{a}", 0)[c] for a in "XY"]),
                ssnr=spectra.reals("SsnrMap"),
                tau2=spectra.reals("ReferenceTau2"),
                sigma2=spectra.reals("ReferenceSigma2"),
                fsc=spectra.reals("GoldStandardFsc"),
                completeness=spectra.reals("FourierCompleteness"),
            )
        )
    # RELION 3.1 has a noise spectrum for each group; give it one group an optics group.
    family = "model_optics_group" if "model_optics_group_1" in blocks else "model_group"
    noise = [blocks[f"{family}_{g + 1}"].reals("Sigma2Noise") for g in range(optics_count)]
    return Model(
        box=box,
        pixel=pixel,
        classes=references,
        noise=np.array(noise),
        scales=blocks["model_groups"].reals("GroupScaleCorrection"),
        norm_average=general.real("NormCorrectionAverage"),
        sigma_offset=general.real("SigmaOffsetsAngst"),
        resolution_shell=round(box * pixel / general.real("CurrentResolution")),
        current_size=int(general.real("CurrentImageSize")),
        log_likelihood=general.real("LogLikelihood"),
        average_pmax=general.real("AveragePmax"),
    )
