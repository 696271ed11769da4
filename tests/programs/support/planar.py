"""Small 2D classifications."""

from pathlib import Path

import numpy as np

from . import mrc, star
from .cases import Case, small
from .filaments import Filaments
from .specimen import Specimen


def add_views(project: Path) -> None:
    """Writes three projections as views.mrcs and views.star, and masks disc.mrc and spot.mrc."""
    volume, pixel = mrc.read(project / "class1.mrc"), mrc.pixel_angstrom(project / "class1.mrc")
    views = [volume.sum(1).T, volume.sum(2).T, volume.sum(0)]  # a filament lies along x in two
    mrc.write(project / "views.mrcs", np.array(views), pixel)
    names = [f"{number:06}@views.mrcs" for number in (1, 2, 3)]
    star.write(project / "views.star", {"references": {"ReferenceImage": names}})
    for name, source in (("disc", "mask"), ("spot", "lobe")):
        section = mrc.read(project / f"{source}.mrc")[len(volume) // 2]
        mrc.write(project / f"{name}.mrc", section[None], pixel)


def planar(name: str, flags: str = "", specimen: Specimen | None = None, **more: object) -> Case:
    flags = f"--ref views.star --psi_step 30 {flags}"
    specimen = specimen or small(symmetry="c1", count=30)
    return Case(name, specimen, flags, edit=add_views, **{"iterations": 2} | more)


POSED = small(symmetry="c1", posed=True)
CENTRES = "mean offsets of classes, absolute"
BAND = "--helical_outer_diameter 57 --maskedge 4 --sigma_psi 10 --psi_step 10"
# The reference models these.
PLAIN = {
    case.name: case
    for case in (
        planar("views", "--tau2_fudge 2 --offset_range 3"),
        planar("near_psi", "--sigma_psi 20 --pad 1", POSED),
        planar("correlated", "--firstiter_cc --oversampling 2"),
    )
}
# RELION is the only oracle of these. docs/classification.md explains what is not compared.
SPECIAL = {
    case.name: case
    for case in (
        planar("given_poses", "--skip_align", POSED, iterations=1, not_in_relion=(CENTRES,)),
        planar("masks", "--solvent_mask disc.mrc --solvent_mask2 spot.mrc --strict_lowres_exp 40"),
        planar("filtered_region", "--lowpass_mask spot.mrc --lowpass 30", iterations=1),
        planar(
            "gridding", "--dont_skip_gridding", iterations=1, without="--ini_high", map_leeway=10
        ),
        planar("band", f"{BAND} --bimodal_psi", Filaments(posed=True)),
        planar(
            "one_rise",
            f"{BAND} --helix --helical_rise_initial 13",
            Filaments(),
            iterations=1,
            not_in_relion=(CENTRES, "share of other poses", "twists and rises"),
        ),
    )
}
