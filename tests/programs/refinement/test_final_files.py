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

    words = ["--continue", "job/run_it003_optimiser.star", "--j", "1"]
    idle = jobs.run_firn(tmp_path, "job", words).succeeded()
    assert "nothing to do" in idle.stderr
    check_copies(idle, 3, maps)


@pytest.mark.parametrize(
    ("flags", "name"),
    [("--local_symmetry local.star", "class002"), ("--ref {}", "half1_class002_unfil")],
)
def test_no_input_is_replaced_by_a_result(tmp_path, flags, name):
    Specimen(count=40).write(tmp_path)
    path = tmp_path / f"job/run_{name}.mrc"
    path.parent.mkdir()
    before = (tmp_path / "mask.mrc").read_bytes()
    path.write_bytes(before)
    columns = {f"Origin{axis}Angst": [0] for axis in "XYZ"} | {"MaskName": [path]}
    columns |= {"AngleRot": [90], "AngleTilt": [0], "AnglePsi": [0]}
    star.write(tmp_path / "local.star", {"": columns})
    words = f"{COMMON} --ref class1.mrc --iter 1 {flags.format(path)}".split()
    assert "would replace the input" in jobs.run_firn(tmp_path, "job", words).stderr
    assert path.read_bytes() == before
