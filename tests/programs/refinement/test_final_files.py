"""A classification leaves its results under names without the iteration."""

import pytest

from support import jobs, star
from support.specimen import Specimen

COMMON = "--i particles.star --K 2 --ctf --particle_diameter 60 --healpix_order 1 --j 1"
KINDS = {
    "3D": ("--ref class1.mrc", ["_class001.mrc", "_class002.mrc"]),
    "2D": ("--psi_step 30", ["_classes.mrcs"]),
    "2D by gradient": ("--psi_step 30 --grad", ["_classes.mrcs"]),
}


def check_copies(run, iteration, maps):
    for ending in [*maps, "_data.star"]:
        fixed, numbered = (run.project / (run.stem(n) + ending) for n in (None, iteration))
        assert fixed.read_bytes() == numbered.read_bytes() and not fixed.samefile(numbered)
    classes = star.read(run.project / f"{run.stem()}_model.star")["model_classes"]
    named = {name.split("@")[-1] for name in classes["ReferenceImage"]}
    assert named == {run.stem() + ending for ending in maps}


@pytest.mark.parametrize("kind", KINDS)
def test_the_fixed_names_hold_the_last_iteration(tmp_path, kind):
    flags, maps = KINDS[kind]
    Specimen(count=40).write(tmp_path)
    run = jobs.run_firn(tmp_path, "job", f"{COMMON} {flags} --iter 2".split()).succeeded()
    check_copies(run, 2, maps)
    assert "job/run_model.star and job/run_data.star" in run.stdout

    words = ["--continue", "job/run_it002_optimiser.star", "--iter", "3", "--j", "1"]
    check_copies(jobs.run_firn(tmp_path, "job", words).succeeded(), 3, maps)
