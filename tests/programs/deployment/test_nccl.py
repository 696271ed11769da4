"""Followers with a GPU each, and a stand-in for NCCL: see tests/faults/nccl_stand_in.c."""

from pathlib import Path

import pytest

from support import comparison, jobs, machines
from support.cases import TINY


@pytest.fixture(scope="module")
def run_linked(device, tmp_path_factory):
    """Only the emulator has three devices, whose memory the stand-in can read."""
    project = TINY.write(tmp_path_factory.mktemp("nccl"))
    alone = jobs.run_firn(project, "alone", [*TINY.words, *device]).succeeded()
    if "emulated" not in alone.stdout:
        pytest.skip("needs a build with -DFIRN_CUDA=emulated")
    library = Path(jobs.firn_program("firn_refine")).parents[1] / "tests/faults/libnccl_stand_in.so"

    def run(fault, *words):
        environment = {
            "CUDA_VISIBLE_DEVICES": "0,1,2",
            "FIRN_NCCL": str(library),
            "FIRN_NCCL_FAULT": fault,
        }
        words = [*TINY.words, *device, "0:1:2", *words]
        return jobs.run_firn(project, f"linked_{fault}", words, 4, environment), alone

    return run


def test_gpu_sums_go_through_nccl(run_linked):
    run, alone = run_linked("")
    assert "through NCCL, which has passed its check" in run.succeeded().stdout
    assert not comparison.job_violations(TINY, run, alone)


@pytest.mark.parametrize(("fault", "step"), [("start", "connect"), ("first", "reach the other")])
def test_gpu_sums_go_through_the_host_if_nccl_cannot_connect(run_linked, fault, step):
    run, alone = run_linked(fault, "--rank_timeout", "4")
    assert "sums go through the host" in run.succeeded().stdout
    assert f"NCCL did not {step}" in run.stdout
    assert not comparison.job_violations(TINY, run, alone)


def test_gpu_job_ends_if_nccl_hangs_later(run_linked):
    run, _ = run_linked("later", "--rank_timeout", "4")
    assert run.status != 0 and run.markers == ["FAILURE"]
    [message] = machines.messages(run.stderr)
    assert "iteration 1" in message and "NCCL did not" in message and "FIRN_NCCL=off" in message
