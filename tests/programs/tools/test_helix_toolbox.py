"""firn_helix_toolbox against RELION 3.1's."""

import re

import numpy as np
import pytest

from support import jobs, mrc

NEW = "--boxdim 40 --angpix 2 --cyl_outer_diameter"
HELIX = f"--simulate_helix {NEW} 30 --subunit_diameter 17 --rise 6.3 --twist -47"
TUBE = "--angpix 2 --cyl_outer_diameter 52 --cyl_inner_diameter 9"


def run(project, who, line):
    words = [*line.split(), *(() if "--search" in line else ("--o", f"{who}/map.mrc"))]
    return jobs.run_companion(project, who, f"{who}_helix_toolbox", words)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolbox")
    helix = mrc.read(run(folder, "firn", HELIX).succeeded().folder / "map.mrc")
    noise = np.random.default_rng(1).normal(0, 0.1, helix.shape)
    mrc.write(folder / "helix.mrc", helix * (1 + noise), 2)
    mrc.write(folder / "noise.mrc", 1 + noise, 3)
    return folder


@pytest.mark.parametrize(
    "line",
    [
        f"--cylinder {NEW} 31",
        f"--cylinder {NEW} 41 --cyl_inner_diameter 25 --width 3 --sphere_percentage 0.7",
        f"--cylinder {NEW} 41 --cyl_inner_diameter 15 --polar --topbottom_ratio 0.4 --boxdim 41",
        HELIX,
        f"{HELIX} --sym_Cn 3 --rise 2.1 --boxdim 41 --sphere_percentage 0.99",
        f"{HELIX} --rise 10 --sphere_percentage 0.99",
        f"{HELIX} --polar --cyl_inner_diameter 13 --topbottom_ratio 0.3 --width 2",
        f"--impose --i helix.mrc {TUBE} --rise 6.3 --twist -47 --z_percentage 0.4",
        "--spherical_mask --i noise.mrc --sphere_percentage 0.63 --width 3",
        "--central_mask --i noise.mrc --z_percentage 0.33 --angpix 2",
    ],
)
def test_maps_agree_with_relions(project, line):
    assert run(project, "relion", line).status == 0
    run(project, "firn", line).succeeded()
    paths = [project / who / "map.mrc" for who in ("firn", "relion")]
    np.testing.assert_allclose(*map(mrc.read, paths), 0, 1e-4)
    assert mrc.pixel_angstrom(paths[0]) == mrc.pixel_angstrom(paths[1])


@pytest.mark.parametrize("rises", ["--rise_min 6 --rise_max 7", "--rise_min 6.3 --rise_max 6.3"])
def test_the_search_agrees_with_relions(project, rises):
    line = f"--search --i helix.mrc {TUBE} {rises} --twist_min -50 --twist_max -43"
    pattern = r"Done! Refined helical rise = (\S+) Angstroms, twist = (\S+) degrees\."
    ours, theirs = (
        [float(value) for value in re.findall(pattern, run(project, who, line).stdout)[0]]
        for who in ("firn", "relion")
    )
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert ours == pytest.approx([6.3, -47], rel=0.02)


def test_the_pixel_size_comes_from_the_header(project):
    line = "--impose --i helix.mrc --cyl_outer_diameter 52 --rise 6.3 --twist -47"
    folders = (
        run(project, "firn", f"{line} {more}").succeeded().folder for more in ("", "--angpix 2")
    )
    np.testing.assert_array_equal(*(mrc.read(folder / "map.mrc") for folder in folders))


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("--boxdim 40", "give one of"),
        ("--impose --i helix.mrc --rise 5", "--impose needs --cyl_outer_diameter --twist"),
        (f"--cylinder {NEW} 90", "--cyl_outer_diameter 90 must be between 2 and 80 A"),
        (f"--impose --i helix.mrc {TUBE} --rise 20 --twist 5", "must be at least 0.5"),
        (f"--impose --i helix.mrc {TUBE} --rise -5 --twist 5", "negative twist"),
        (f"{HELIX} --polar", "--cyl_inner_diameter -1 must be between"),
        ("--cut_out --i helix.mrc", "--cut_out is not supported"),
    ],
)
def test_bad_lines_are_refused(project, line, phrase):
    outcome = run(project, "firn", line)
    assert (outcome.status, outcome.markers) == (1, ["FAILURE"])
    assert phrase in outcome.stderr


def test_an_option_of_another_mode_is_noted(project):
    line = f"--impose --i helix.mrc {TUBE} --rise 6.3 --twist -47 --sym_Cn 3"
    text = run(project, "firn", line).succeeded().stdout
    assert "--sym_Cn has no effect with --impose" in text and text.count("no effect") == 1
