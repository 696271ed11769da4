"""Experimental beta-galactosidase particles, from the folder that FIRN_TEST_DATA names."""

import os
from pathlib import Path

import numpy as np
import pytest

from reference.geometry import orientation_distance
from support import jobs, mrc, star, truth

FLAGS = """--i particles.star --ref reference.mrc --firstiter_cc --ini_high 30 --ctf --norm --scale
    --auto_refine --split_random_halves --low_resol_join_halves 40 --auto_local_healpix_order 3
    --auto_ignore_angles --auto_resol_angles --particle_diameter 200 --flatten_solvent --zero_mask
    --healpix_order 2 --offset_range 5 --offset_step 2 --sym D2 --random_seed 1 --j 2"""


@pytest.fixture
def data():
    folder = Path(os.environ.get("FIRN_TEST_DATA", "")).resolve()
    if not (folder / "particles" / "betagal" / "particles_posed.star").exists():
        pytest.skip("FIRN_TEST_DATA does not name a folder with particles/betagal")
    return folder


def check_refinement(data, project, flags):
    """Refines without the published poses, which come from a larger set and a finer sampling."""
    blocks = star.read(data / "particles" / "betagal" / "particles_posed.star")
    published = blocks["particles"]
    blocks["particles"] = {
        label: column
        for label, column in published.items()
        if not label.startswith(("Angle", "Origin"))
    }
    star.write(project / "particles.star", blocks)
    (project / "Extract").symlink_to(data / "particles" / "betagal" / "Extract")
    (project / "reference.mrc").symlink_to(data / "maps" / "betagal_reference_box64.mrc")
    run = jobs.run_firn(project, "job", FLAGS.split() + flags).succeeded()

    found = star.read(run.folder / "run_data.star")["particles"]
    rows = [found["ImageName"].index(name) for name in published["ImageName"]]
    distances = orientation_distance(truth.angles(found)[rows], truth.angles(published), "d2")
    general = star.read(run.folder / "run_model.star")["model_general"]
    known = sum(mrc.read(data / "maps" / f"betagal_half{half}.mrc") for half in (1, 2))
    fsc = truth.fsc(mrc.read(run.folder / "run_class001.mrc"), known)
    assert np.median(distances) < 2.5
    assert general.real("CurrentResolution") < 10
    assert fsc[1:16].min() > 0.8


def test_refinement_finds_the_published_poses(data, tmp_path):
    check_refinement(data, tmp_path, [])


def test_gpu_refinement_finds_the_published_poses(device, data, tmp_path):
    check_refinement(data, tmp_path, device)
