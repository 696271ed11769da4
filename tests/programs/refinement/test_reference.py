"""The reference itself: known values, and that a comparison with it can fail."""

from dataclasses import replace

import numpy as np
import pytest

from reference import draws, fourier, significance
from reference.geometry import Grid, euler_matrix, healpix_angles, point_group
from reference.optics import CtfMode, Defocus, Optics
from support import comparison, jobs, recorded


def test_euler_matrix_takes_the_map_to_the_image():
    image_point = euler_matrix(30, 50, 70) @ (5, 2, -3)
    assert image_point[:2] == pytest.approx((1.236180, -5.641711), abs=1e-6)


def test_ctf_has_known_values():
    optics, k = Optics(box=100, pixel=1), np.array([(0, 0), (5, 0), (10, 5), (10, -5)])
    plain = optics.ctf(k, Defocus(15000, 12000, 30), CtfMode())
    assert plain == pytest.approx((0.1, 0.744660, -0.800504, -0.570024), abs=1e-6)
    damped = optics.ctf(k, Defocus(15000, 12000, 30, 20, 80, 0.9), CtfMode())
    assert damped == pytest.approx((0.390848, 0.403630, -0.383576, -0.572414), abs=1e-6)
    tilted = replace(optics, beam_tilt_mrad=(1, 0))
    assert tilted.odd_phase(np.array([(20, 10)])) == pytest.approx([-0.657552], abs=1e-6)


def test_grids_have_known_values():
    window = fourier.window(32)
    assert list(np.bincount(window.shell[window.in_disc])[:9]) == [1, 4, 6, 8, 16, 14, 20, 20, 24]
    assert np.ravel(healpix_angles(2, np.array([100]))) == pytest.approx((-157.5, 99.5941), 1e-6)
    assert [len(Grid(1, np.arange(48), 12, r, 2, 1, 0).offsets) for r in (6, 5)] == [29, 21]
    assert [len(point_group(name)) for name in ("c5", "d7", "t", "o", "i")] == [5, 14, 12, 24, 60]


def test_philox_gives_its_published_vector():
    words = draws.philox((0, 0, 0, 0), (0, 0))
    assert words == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_witness_decides_only_near_ties():
    def choices(weights, fraction, length):
        found = significance.near_selections(np.log(weights), fraction, 0, length, tie=0.05)
        return [list(np.flatnonzero(kept)) for kept in found]

    assert choices([0.6, 0.3, 0.06, 0.04], 0.8, 2) == [[0, 1]]
    assert choices([0.6, 0.3, 0.06, 0.04], 0.8, 3) == []
    assert choices([0.6, 0.201, 0.15, 0.049], 0.8, 3) == [[0, 1, 2]]
    assert choices([0.6, 0.151, 0.15, 0.099], 0.7, 2) == [[0, 1], [0, 2]]


@pytest.mark.parametrize(
    ("quantities", "particle_change", "model_change"),
    [
        (
            ["share of other poses", "share of other orientations"],
            lambda p: {"angles": p.angles + (0, 0, 1)},
            None,
        ),
        (["share of other poses"], lambda p: {"origin": p.origin + 0.1}, None),
        (["share of other poses"], lambda p: {"class_index": 1 - p.class_index}, None),
        (["noise spectra"], None, lambda m: {"noise": m.noise * 1.0002}),
        (["noise spectra"], None, lambda m: {"noise": m.noise * np.nan}),
        (
            ["maps"],
            None,
            lambda m: {"classes": [replace(c, volume=c.volume * 1.002) for c in m.classes]},
        ),
    ],
)
def test_a_small_fault_is_a_violation(quantities, particle_change, model_change):
    state = comparison.read_iteration(jobs.Outcome(recorded.FOLDER, "relion", 0, "", ""), 1)
    faulty = state
    if particle_change:
        changed = [replace(p, **particle_change(p)) for p in state.particles[:2]]
        faulty = replace(state, particles=changed + state.particles[2:])
    if model_change:
        faulty = replace(state, models=[replace(m, **model_change(m)) for m in state.models])
    assert not comparison.violations(comparison.errors(state, state, "c2"))
    assert list(comparison.violations(comparison.errors(faulty, state, "c2"))) == quantities
