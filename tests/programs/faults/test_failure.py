"""Jobs whose ranks fail, die, freeze, disagree or are told to stop."""

import os
import re
import signal
import socket

import pytest

from support import jobs, machines
from support.cases import TINY


@pytest.fixture
def project(tmp_path):
    return TINY.write(tmp_path)


def start_endless_job(project, *words):
    job = jobs.start_firn(project, "job", [*TINY.words, *machines.ENDLESS, *words], ranks=3)
    return machines.wait_for_first_iteration(job)


def only_message(run, marker):
    assert run.status != 0 and run.markers == [marker], run.stderr
    assert not machines.ranks_in(run.project)
    [message] = machines.messages(run.stderr)
    return message


def check_resumes(project, *words):
    with machines.resuming(project / "job"):
        job = jobs.start_firn(project, "job", [*TINY.words, *machines.ENDLESS, *words, "--resume"])
    assert job.wait().markers == ["ABORTED"]


@pytest.mark.parametrize(
    ("rank", "number", "finding"),
    [
        (2, signal.SIGKILL, "has died"),
        (0, signal.SIGKILL, "has died"),
        (2, signal.SIGSTOP, "has not responded"),
    ],
)
def test_a_lost_rank_is_named_and_the_job_resumes(project, rank, number, finding):
    job = start_endless_job(project, "--rank_timeout", "3")
    os.kill(machines.ranks_in(project)[rank], number)
    message = only_message(job.wait(), "FAILURE")
    place = re.escape(f"rank {rank} on {socket.gethostname()}")
    assert re.match(rf"ERROR: iteration \d+, [a-z ]+: {place} {finding}", message)
    check_resumes(project, "--rank_timeout", "3")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_one_follower_stops_all(project, number):
    job = start_endless_job(project)
    os.kill(machines.ranks_in(project)[2], number)
    run = job.wait()
    assert number.name in only_message(run, "ABORTED")
    assert f"run_it{machines.newest_iteration(job.folder):03}_optimiser.star" in run.stderr


def test_a_signal_to_the_launcher_leaves_a_job_that_resumes(project):
    job = start_endless_job(project)
    job.process.terminate()
    run = job.wait()
    assert run.status != 0 and run.markers == ["ABORTED"], run.stderr
    machines.wait_until(lambda: not machines.ranks_in(project))
    check_resumes(project)


def run_with_odd_follower(project, *odd_words):
    """The last of three ranks gets these words too."""
    program = [jobs.firn_program("firn_refine_mpi"), "--o", "job/run", *TINY.words]
    command = [*jobs.LAUNCHER, "2", *program, "--pipeline_control", "job/"]
    return jobs.Job(project, "job", [*command, ":", "-n", "1", *program, *odd_words], {}).wait()


def test_an_error_of_one_follower_is_reported_once(project):
    message = only_message(run_with_odd_follower(project, "--i", "absent.star"), "FAILURE")
    assert "rank 2 on" in message and "absent.star" in message


def test_ranks_with_different_samplings_exchange_no_sums(project):
    message = only_message(run_with_odd_follower(project, "--offset_range", "3.5"), "FAILURE")
    assert "disagree on the sampling" in message
    assert len(set(re.findall(r"offsets to ([\d.]+)", message))) == 2
    assert machines.newest_iteration(project / "job") < 1


def test_a_corrupted_collective_stops_the_job_before_it_reads(tmp_path):
    program = [jobs.faulty_program("firn_refine_mpi"), "--o", "job/run", *TINY.words]
    command = [*jobs.LAUNCHER, "3", *program]
    run = jobs.Job(tmp_path, "job", command, {"FIRN_MPI_FAULT": "volumes"}).wait()
    assert "MPI has corrupted a reduce" in only_message(run, "FAILURE")


def test_the_installed_program_cannot_be_made_to_corrupt_a_sum(project):
    jobs.run_firn(project, "job", TINY.words, 3, {"FIRN_MPI_FAULT": "sum"}).succeeded()


def test_the_launcher_of_another_mpi_is_refused_before_any_write(project):
    machines.require("mpirun.mpich")
    program = [jobs.firn_program("firn_refine_mpi"), "--o", "job/run", *TINY.words]
    run = jobs.Job(project, "job", ["mpirun.mpich", "-n", "3", *program], {}).wait()
    message = only_message(run, "FAILURE")
    assert "MPICH" in message and "3 independent copies" in message and "Open MPI" in message
    assert not list(run.folder.glob("run_*"))
