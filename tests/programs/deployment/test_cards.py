"""Old cards, old drivers and exclusive cards, with tests/faults/pretended_gpus.c in their place."""

import os
import subprocess
from pathlib import Path

import pytest

from support import comparison, jobs
from support.cases import TINY

USUAL = "12040 12040;75-real 80-real 90"


def run(folder, program, host, *words, ranks=0):
    path = Path(jobs.firn_program("firn_refine_mpi")).parents[1] / "tests/mpi"
    launcher = [*jobs.LAUNCHER, str(ranks)] if ranks else []
    result = subprocess.run(
        [*launcher, path / f"pretending_{program}", *words],
        cwd=folder,
        env={**os.environ, "FIRN_PRETEND": host},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=jobs.TIMEOUT_SECONDS,
    )
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def examine(folder, host, ranks=0):
    return run(folder, "firn_doctor", host, "--gpu", "--megabytes", "1", ranks=ranks)


def refine(folder, host, gpu, ranks=0):
    TINY.write(folder)
    words = ["--o", "run", *TINY.words, "--gpu", gpu, "--dry_run"]
    return run(folder, "firn_refine_mpi", host, *words, ranks=ranks)


@pytest.mark.parametrize(
    ("host", "complaint"),
    [
        ("12020 12080;75-real 80-real 90;89", None),
        ("12020 12080;75-real 80-real 90;90", None),
        ("12080 12080;75-real 80-real 90;120", None),
        ("12020 12080;native;120", None),
        ("12040 12080;75-real 80-real 90;120", "supports CUDA 12.4 and that code is from 12.8"),
        ("12040 12080;80-virtual;86", "supports CUDA 12.4 and that code is from 12.8"),
        ("12080 12080;86-real 90a;80", "built only for 86-real 90a"),
        (f"{USUAL};61", "needs 7.5 (Turing) or later"),
    ],
)
def test_a_card_needs_machine_code_or_a_driver_that_can_compile(tmp_path, host, complaint):
    for status, text in (examine(tmp_path, host), refine(tmp_path, host, "")):
        assert status == (1 if complaint else 0), text
        assert not complaint or complaint in text


def test_the_doctor_opens_each_card_from_one_rank(tmp_path):
    status, text = examine(tmp_path, f"{USUAL};80 80", ranks=3)
    assert (status, text.count("the test kernel is right")) == (0, 2), text


def test_an_old_display_card_is_left_out_with_a_note(tmp_path):
    host = f"{USUAL};61 86"
    status, text = examine(tmp_path, host)
    assert status == 0 and "note GPU device 0: Card 61 has compute capability 6.1" in text
    status, text = refine(tmp_path, host, "", ranks=3)
    assert (status, text.count("GPU 1 (Card 86"), text.count("is left out: Card 61")) == (0, 2, 1)
    status, text = refine(tmp_path, host, "0")
    assert status == 1 and "needs 7.5" in text


def test_gpu_images_give_way_to_a_transform_that_finds_no_memory(device, tmp_path):
    project = TINY.write(tmp_path)
    words, environment = [*TINY.words, *device], {"FIRN_GPU_PATHS": "small"}
    usual = jobs.run_firn(project, "usual", words, environment=environment).succeeded()
    if "emulated" in usual.stdout:
        pytest.skip("the emulator has no cuFFT to stand in for")
    library = Path(jobs.firn_program("firn_refine")).parents[1] / "tests/faults/libfull_card.so"
    environment |= {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    short = jobs.run_firn(project, "short", words, environment=environment).succeeded()
    assert short.stderr == "no memory for a plan\n"
    assert not comparison.job_violations(TINY, short, usual)
