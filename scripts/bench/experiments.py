"""The experimental particles, which the folder of --data holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Experiment:
    name: str
    credit: str
    table: str  # with its stacks beside it
    reference_limit: float  # the starting map is the true one down to so many angstrom
    sources: str

    @property
    def true_map(self) -> str:
        return f"maps/{self.name}_reference_box64.mrc"

    @property
    def needs(self) -> str:
        return (
            f"this workload needs experimental particles in the folder of --data:\n  {self.table}\n"
            f"      {self.credit}, with the stacks that it names\n  {self.true_map}\n"
            f"      an independent map in the same box and frame\n{self.sources}"
        )


BETAGAL = Experiment(
    "betagal",
    "beta-galactosidase (Namba group, EMPIAR-10204)",
    "particles/betagal/particles_posed.star",
    30,
    """\
The images (CC0; box 64 at 3.54 A, 200 kV) are those of RELION's tutorial. On GitHub, the stacks are
in Conecsion/sppractice (Extract/job009; its defocus values are wrong), poses and defocus values in
3dem/emtable (emtable/tests/star/refine3d/run_it016_data.star; match them by coordinate), and the
map in nglviewer/ngl (data/betaGal.mrc; crop it and turn it by 90 degrees about z).""",
)
APOFERRITIN = Experiment(
    "apoferritin",
    "horse spleen apoferritin (EMPIAR-10146)",
    "particles/apoferritin/particles.star",
    18,
    """\
The images (box 64 at 3 A, 300 kV) are from the data of cisTEM's tutorial. On GitHub, the
micrographs are in jianlin-cheng/AutoCryoPicker and the picks in Joac1137/cryo-em_classification.
Fit one defocus to each micrograph, and compute the map from PDB entry 4V1W.""",
)
