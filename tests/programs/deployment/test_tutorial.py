"""The commands of docs/tutorial.md, as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import jobs, maps, mrc, star

sys.path.append(str(jobs.SOURCE_ROOT / "scripts"))
from bench.alignment import aligned  # noqa: E402

PAGE = (jobs.SOURCE_ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newcomer")
    programs = Path(jobs.firn_program("firn_refine")).parent
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGE))],
        cwd=folder,
        env=os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=jobs.TIMEOUT_SECONDS,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    return folder / "tutorial"


def true_classes(project, name):
    """How many of a file's particles are empty, of the first kind and of the second."""

    def images(table):
        return [re.sub(r"^0*|@.*/", " ", image) for image in table["ImageName"]]

    truth, chosen = (star.read(project / path)["particles"] for path in ("truth.star", name))
    classes = dict(zip(images(truth), truth.integers("ClassNumber"), strict=True))
    return np.bincount([classes[image] for image in images(chosen)], minlength=3)


def test_every_file_that_the_text_names_is_there(project):
    prose = re.sub(r"(?s)```.*?```", "", PAGE)
    names = set(re.findall(r"`([A-Za-z][\w/]*\.(?:html|star|mrc|png))`", prose)) - {"report.html"}
    assert len(names) > 10 and [name for name in names if not (project / name).exists()] == []


def test_2d_classes_remove_the_empty_picks(project):
    kept = true_classes(project, "Select/good.star") / true_classes(project, "truth.star")
    assert kept[0] < 0.3 and kept[1:].min() > 0.9


@pytest.mark.parametrize("particles", ["Auto/particles.star", "Select/best.star"])
def test_3d_classes_give_one_kind(project, particles):
    counts = true_classes(project, particles)
    assert counts[1:].max() > max(250, 0.85 * counts.sum())


@pytest.mark.parametrize(
    ("particles", "result", "folder"),
    [
        ("Auto/particles.star", "Auto/map.mrc", "Auto/PostProcess"),
        ("Select/best.star", "PostProcess/postprocess.mrc", "PostProcess"),
    ],
)
def test_the_sharpened_map_is_the_truth_in_either_hand(project, particles, result, folder):
    """Of 16 shells."""
    kind = 1 + true_classes(project, particles)[1:].argmax()
    truth = mrc.read(project / f"truth_{kind}.mrc")
    fsc = maps.fsc(aligned(mrc.read(project / result), truth), truth)
    assert fsc[1:9].min() > 0.8 and fsc[9:15].mean() > 0.55, fsc
    general = star.read(project / folder / "postprocess.star")["general"]
    assert general.reals("FinalResolution")[0] < 8
    assert general.reals("BfactorUsedForSharpening")[0] < -200
