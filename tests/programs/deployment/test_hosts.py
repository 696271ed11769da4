"""Eight ranks, and jobs across two hosts: namespaces joined by a private cable, over TCP."""

import os
import shlex
import signal
import subprocess

import pytest

from support import comparison, jobs, machines
from support.cases import CASES, TINY

ADDRESSES = ("192.0.2.1", "192.0.2.2")


class Cluster:
    """Ranks 0 and 1 run on the host 'near', and the others on 'far'."""

    def __init__(self, near, far, agent):
        self.near, self.far, self.agent = near, far, agent

    def start(self, project, name, words, far_ranks):
        options = ["--host", f"{ADDRESSES[0]}:2,{ADDRESSES[1]}:{far_ranks}"]
        options += ["--mca", "plm_rsh_agent", self.agent, "--mca", "pml", "ob1"]
        options += ["--mca", "btl", "self,vader,tcp", "--mca", "btl_tcp_if_include", "cable"]
        program = [jobs.firn_program("firn_refine_mpi"), "--o", f"{name}/run", *words]
        command = self.near.command(project, *jobs.LAUNCHER, 2 + far_ranks, *options, *program)
        return jobs.Job(project, name, command, {})

    def bytes_sent_by_far(self):
        lines = self.far.run("cat", "/proc/net/dev").splitlines()
        return int(next(line for line in lines if "cable:" in line).split()[9])


@pytest.fixture
def cluster(tmp_path):
    jobs.firn_program("firn_refine_mpi")
    with machines.private_host("near", False) as near, machines.private_host("far", True) as far:
        link = f"ip link add cable type veth peer name cable netns {far.holder}"
        made = subprocess.run(near.command("/", *link.split()), capture_output=True, text=True)
        if made.returncode != 0:
            pytest.skip(f"cannot make a veth pair: {made.stderr.strip()}")
        for host, address in zip((near, far), ADDRESSES, strict=True):
            host.run("sh", "-c", f"ip address add {address}/24 dev cable && ip link set cable up")
        agent = tmp_path / "agent"  # stands in for ssh
        agent.write_text(f'#!/bin/sh\nshift\nexec {shlex.join(far.enter)} sh -c "$*"\n')
        agent.chmod(0o755)
        yield Cluster(near, far, agent)


def test_eight_ranks_do_not_change_the_result(projects, usual_run):
    case = CASES["halves"]
    run = jobs.run_firn(projects("halves"), "eight", case.words, ranks=8).succeeded()
    assert not comparison.job_violations(case, run, usual_run("halves"))


def test_two_hosts_do_not_change_the_result(cluster, projects, usual_run):
    case = CASES["halves"]
    run = cluster.start(projects("halves"), "hosts", case.words, far_ranks=2).wait().succeeded()
    assert not comparison.job_violations(case, run, usual_run("halves"))
    assert "near" in run.stdout and "far" in run.stdout
    assert cluster.bytes_sent_by_far() > case.specimen.box**3 * 4


@pytest.mark.parametrize("fault", ["killed", "unplugged"])
def test_a_rank_that_is_lost_alone_on_its_host_is_named(cluster, tmp_path, fault):
    project = TINY.write(tmp_path)
    words = [*TINY.words, *machines.ENDLESS, "--rank_timeout", "4"]
    job = machines.wait_for_first_iteration(cluster.start(project, "job", words, far_ranks=1))
    if fault == "killed":
        os.kill(machines.ranks_in(project)[2], signal.SIGKILL)
    else:
        cluster.far.run("ip", "link", "set", "cable", "down")
        machines.wait_until(lambda: not machines.ranks_in(project))
        job.process.kill()  # mpirun would wait for its daemon on the other host
    run = job.wait()
    assert run.status != 0 and run.markers == ["FAILURE"], run.stderr
    [message] = machines.messages(run.stderr)
    assert "iteration" in message and "rank 2 on far" in message
