"""firn_stack_create against RELION 3.1's."""

import numpy as np
import pytest

from support import jobs, mrc, star
from support.cases import TINY


@pytest.fixture
def project(tmp_path):
    """rows.star draws on two stacks in no order, and old.star is that in RELION 3.0's layout."""
    blocks = star.read(TINY.write(tmp_path) / "truth.star")
    order = np.random.default_rng(1).permutation(blocks["particles"].row_count)[:17]
    rows = {label: np.array(column)[order] for label, column in blocks["particles"].items()}
    rows["MicrographName"] = [f"Movies/film{i % 3}.mrc" for i in range(len(order))]
    star.write(tmp_path / "rows.star", blocks | {"particles": rows})
    origins = {f"Origin{axis}": rows.pop(f"Origin{axis}Angst") for axis in "XY"}
    del rows["OpticsGroup"]
    star.write(tmp_path / "old.star", {"": rows | origins})
    return tmp_path


def run(project, who, line):
    words = ["--o", f"{who}/all", *line.split()]
    return jobs.run_companion(project, who, f"{who}_stack_create", words)


@pytest.mark.parametrize(
    "line",
    [
        "--i rows.star --one_by_one",
        "--i rows.star --split_per_micrograph",
        "--i rows.star --apply_rounded_offsets_only",
        "--i rows.star --apply_transformation",
        "--i old.star --ignore_optics",
    ],
)
def test_stacks_and_tables_agree_with_relions(project, line):
    relion, firn = run(project, "relion", line), run(project, "firn", line).succeeded()
    ours, theirs = (list(star.read(r.folder / "all.star").values())[-1] for r in (firn, relion))
    assert ours["ImageName"] == [name.replace("relion/", "firn/") for name in theirs["ImageName"]]
    assert list(ours) == list(theirs)
    for label in set(theirs) - {"ImageName", "MicrographName"}:
        assert ours.reals(label) == pytest.approx(theirs.reals(label), abs=1e-4), label
    stacks = list(relion.folder.rglob("*.mrcs"))
    assert len(stacks) == (3 if "split" in line else 1)
    for path in stacks:
        own = firn.folder / path.relative_to(relion.folder)
        np.testing.assert_allclose(mrc.read(own), mrc.read(path), 0, 1e-5)
        assert mrc.pixel_angstrom(own) == 6


def test_old_origins_are_in_pixels(project):
    run(project, "firn", "--i old.star --apply_rounded_offsets_only").succeeded()
    rows, left = (star.read(project / name)[""] for name in ("old.star", "firn/all.star"))
    index, stack = rows["ImageName"][0].split("@")
    shift = [round(rows.reals(f"Origin{axis}")[0]) for axis in "YX"]
    padded = np.pad(mrc.read(project / stack)[int(index) - 1], 16)
    expected = np.roll(padded, shift, (0, 1))[16:32, 16:32]
    assert any(shift)
    np.testing.assert_array_equal(mrc.read(project / "firn/all.mrcs")[0], expected)
    assert np.abs(left.reals("OriginX")).max() <= 0.5


def test_a_micrographs_name_stays_within_the_output(project):
    blocks = star.read(project / "rows.star")
    blocks["particles"]["MicrographName"] = ["a/../../../b.mrc"] * 17
    star.write(project / "rows.star", blocks)
    folder = (
        run(project, "firn", "--i rows.star --split_per_micrograph --float16").succeeded().folder
    )
    assert mrc.read(folder / "all_a/__/__/__/b.mrcs").shape == (17, 16, 16)


def test_inputs_are_spared_and_two_boxes_refused(project):
    assert "would replace an input" in run(project, "firn", "--i rows.star --o stack00").stderr
    mrc.write(project / "stack01.mrcs", np.ones((12, 18, 18)), 6)
    outcome = run(project, "firn", "--i rows.star")
    assert "has another box" in outcome.stderr
    assert not list(outcome.folder.glob("all*"))
