"""firn_doctor passes a sound installation, and names each fault with its remedy."""

import os
import shutil
import subprocess

import pytest

from support import jobs, machines


def examine(*words, launcher=(), **environment):
    """Gives the exit status, and the texts by verdict and topic."""
    find = jobs.faulty_program if "FIRN_MPI_FAULT" in environment else jobs.firn_program
    result = subprocess.run(
        [*launcher, find("firn_doctor"), "--megabytes", "1", *words],
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=jobs.TIMEOUT_SECONDS,
    )
    findings = {}
    for line in result.stdout.splitlines()[1:-1]:
        verdict, topic, text = line.split(maxsplit=2)
        findings.setdefault((verdict, topic), []).append(text)
    assert findings, result.stderr
    return result.returncode, findings


def failures(findings):
    return {topic: texts for (verdict, topic), texts in findings.items() if verdict == "FAILED"}


@pytest.fixture
def mpirun():
    jobs.firn_program("firn_refine_mpi")
    return (*jobs.LAUNCHER, "3")


def test_alone_it_checks_the_library_and_the_mpirun_on_path(mpirun):
    status, findings = examine(CUDA_VISIBLE_DEVICES="")
    assert (status, failures(findings)) == (0, {})
    assert "runs with Open MPI" in findings["ok", "MPI"][0]
    assert "belongs to Open MPI" in findings["ok", "launcher"][0]


def test_all_transfers_pass_even_if_cuda_support_is_demanded(mpirun):
    status, findings = examine(launcher=(*mpirun, "--mca", "opal_cuda_support", "1"))
    assert (status, failures(findings)) == (0, {})
    assert "3 ranks on 1 host" in findings["ok", "launcher"][0]
    for topic in ("broadcast", "sum", "reduce", "gather"):
        assert findings["ok", topic][0].endswith("B/s")


@pytest.mark.parametrize(
    ("fault", "topic"),
    [("broadcast", "broadcast"), ("sum", "sum"), ("volumes", "reduce"), ("message", "gather")],
)
def test_corruption_of_large_transfers_is_found(mpirun, fault, topic):
    status, findings = examine(launcher=mpirun, FIRN_MPI_FAULT=f"{fault}:1000000")
    assert (status, list(failures(findings))) == (1, [topic])
    [text] = failures(findings)[topic]
    assert f"corrupted a {topic} of 1.0 MiB" in text and "another transport" in text


def test_bound_threads_and_unshared_memory_get_warnings(mpirun):
    machines.require("taskset")
    if os.cpu_count() < 2:
        pytest.skip("one core cannot be narrowed")
    launcher = (*mpirun, "taskset", "-c", str(min(os.sched_getaffinity(0))))
    status, findings = examine("--j", "2", launcher=launcher, FIRN_MPI_FAULT="unshared")
    assert status == 0 and ("WARNING", "memory") in findings
    assert ["--bind-to none" in text for text in findings["WARNING", "binding"]] == [True, True]


def test_the_launcher_of_another_mpi_is_named(mpirun, tmp_path):
    machines.require("mpirun.mpich")
    status, findings = examine(launcher=("mpirun.mpich", "-n", "2"))
    [text] = failures(findings)["launcher"]
    assert status != 0 and "MPICH" in text and "2 independent copies" in text

    (tmp_path / "mpirun").symlink_to(shutil.which("mpirun.mpich"))
    status, findings = examine(PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert status == 1 and "belongs to MPICH" in failures(findings)["launcher"][0]


def test_a_missing_device_fails_if_one_is_needed():
    status, findings = examine("--gpu", CUDA_VISIBLE_DEVICES="")
    assert status == 1 and set(failures(findings)) in ({"GPU"}, {"driver"})


def test_gpu_passes_its_test_kernel(device):
    status, findings = examine(*device)
    assert (status, failures(findings)) == (0, {})
    assert "GPU-" in findings["ok", "GPU"][0] and ("ok", "driver") in findings
