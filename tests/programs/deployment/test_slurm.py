"""The queue templates: under a real Slurm on a private host, and with a stand-in for PBS."""

import os
import re
import shlex
import subprocess

import pytest

from support import jobs, machines
from support.cases import TINY

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost CPUs=4
PartitionName=main Nodes=localhost Default=YES State=UP
"""
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


class Slurm:
    def __init__(self, host, folder):
        self.host, self.folder = host, folder

    def run(self, *words, folder="/"):
        variables = {"SLURM_CONF": self.folder / "slurm.conf", **AS_ROOT}
        settings = [f"{name}={value}" for name, value in variables.items()]
        return self.host.run(*settings, *words, folder=folder).strip()

    def logs(self):
        return "\n".join(path.read_text()[-2000:] for path in self.folder.glob("*.log"))

    def describe(self, job):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", job)))

    def wait_for(self, job, *states):
        machines.wait_until(lambda: self.describe(job)["JobState"] in states, self.logs)
        return self.describe(job)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its daemons, ports and key exist only on the private host."""
    machines.require("munged", "slurmctld", "slurmd", "sbatch")
    jobs.firn_program("firn_refine_mpi")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    with machines.private_host("localhost", True) as host:
        # mpirun wants an interface besides loopback. Both ends of this one stay on the host.
        host.run("ip", "link", "add", "one", "up", "type", "veth", "peer", "name", "other")
        host.run("sh", "-c", "ip link set other up && ip address add 192.0.2.1/24 dev one")
        cluster = Slurm(host, folder)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "log", "pid", "seed")]
        cluster.run("munged", "--force", f"--socket={folder}/munge.socket", *files)
        cluster.run("slurmctld")
        cluster.run("slurmd")
        machines.wait_until(lambda: cluster.run("sinfo", "-h", "-o", "%T") == "idle", cluster.logs)
        yield cluster


@pytest.fixture
def slurm(cluster):
    """A test that fails leaves the queue empty and open for the next."""
    yield cluster
    cluster.run("scancel", "--user=root")
    cluster.run("scontrol", "update", "PartitionName=main", "State=UP")


def fill_template(project, name, ranks):
    """As RELION does, with an endless job."""
    TINY.write(project)
    (project / "job").mkdir()
    program = jobs.firn_program("firn_refine_mpi" if ranks > 1 else "firn_refine")
    command = shlex.join([program, "--o", "job/run", *TINY.words, "--pipeline_control", "job/"])
    words = {"name": "job/", "queue": "main", "mpinodes": ranks, "threads": 1}
    words |= {"outfile": "job/run.out", "errfile": "job/run.err"}
    words["command"] = f"{command} {shlex.join(machines.ENDLESS)}"
    template = (jobs.SOURCE_ROOT / "scripts" / "queue" / name).read_text()
    script = project / "run_submit.script"
    script.write_text(re.sub(r"XXX([a-z]+)XXX", lambda found: str(words[found[1]]), template))
    return script


def markers(folder):
    return [path.name.split("_")[-1] for path in folder.glob("RELION_JOB_EXIT_*")]


@pytest.mark.parametrize("cause", ["time limit", "preemption"])
def test_a_requeued_job_resumes(slurm, tmp_path, cause):
    script = fill_template(tmp_path, "slurm.sh", ranks=3)
    job = slurm.run("sbatch", "--parsable", script, folder=tmp_path)
    errors = tmp_path / "job" / "run.err"
    machines.wait_until(lambda: machines.newest_iteration(errors.parent) >= 1, errors.read_text)

    slurm.run("scontrol", "update", "PartitionName=main", "State=DOWN")  # holds the restart
    if cause == "time limit":
        slurm.run("scancel", "--batch", "--signal=USR1", job)
    else:
        slurm.run("scontrol", "requeue", job)
    assert slurm.wait_for(job, "PENDING", "FAILED")["Restarts"] == "1"
    assert markers(errors.parent) == [], errors.read_text()
    with machines.resuming(errors.parent):
        slurm.run("scontrol", "update", "PartitionName=main", "State=UP")
    assert slurm.wait_for(job, "COMPLETED", "FAILED")["ExitCode"] == "2:0", errors.read_text()
    assert markers(errors.parent) == ["ABORTED"]


def test_a_cancelled_job_is_marked_as_aborted(slurm, tmp_path):
    script = fill_template(tmp_path, "slurm.sh", ranks=1)
    job = slurm.run("sbatch", "--parsable", script, folder=tmp_path)
    machines.wait_until(lambda: machines.newest_iteration(tmp_path / "job") >= 1, slurm.logs)
    slurm.run("scancel", job)
    slurm.wait_for(job, "CANCELLED")
    assert markers(tmp_path / "job") == ["ABORTED"]


def test_the_template_asks_for_one_node_and_srun_for_all_threads(slurm, tmp_path):
    template = fill_template(tmp_path, "slurm.sh", 1).read_text()
    template = template.replace("--cpus-per-task=1", "--cpus-per-task=2")
    head = template[: template.index("restart_limit=")].replace("# launcher=(", "launcher=(")
    probe = '"${launcher[@]/--mpi=pmix/--mpi=none}" printenv SLURM_CPUS_PER_TASK\n'
    probe += 'echo "on $SLURM_JOB_NUM_NODES node"\n'
    (tmp_path / "probe").write_text(head + probe)
    slurm.run("sbatch", "probe", folder=tmp_path)
    output = tmp_path / "job" / "run.out"
    machines.wait_until(lambda: output.exists() and "node" in output.read_text(), slurm.logs)
    assert "#SBATCH --nodes=1" in head
    assert output.read_text().split("\n")[:2] == ["2", "on 1 node"]


def test_srun_without_pmi_is_named(slurm):
    doctor = jobs.firn_program("firn_doctor")
    output = slurm.run("sh", "-c", f"! srun -n 2 {shlex.quote(doctor)}")
    assert output.count("srun started 2 independent copies") == 1 and "--mpi=pmix" in output


def test_the_pbs_template_submits_itself_again_and_resumes(tmp_path):
    script = fill_template(tmp_path, "pbs.sh", ranks=1)
    # These two stand-ins run the job until its first iteration, and record the submission.
    stand_ins = {
        "timeout": 'shift 2; "$@" & until [ -e job/run_it001_optimiser.star ] || ! kill -0 $!; '
        "do sleep 0.05; done; kill $!; wait; exit 124",
        "qsub": 'echo "$@" >submitted',
    }
    (tmp_path / "bin").mkdir()
    for name, text in stand_ins.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    def start(**variables):
        environment = {**os.environ, "PBS_O_WORKDIR": str(tmp_path), **variables}
        return subprocess.Popen(["bash", script], env=environment)

    start(PBS_JOBID="1.server", PATH=f"{tmp_path}/bin:{os.environ['PATH']}").wait()
    assert (tmp_path / "submitted").read_text() == f"-v FIRN_RESTARTS=1 {script}\n"
    assert markers(tmp_path / "job") == []
    with machines.resuming(tmp_path / "job"):
        second = start(PBS_JOBID="2.server", FIRN_RESTARTS="1")
    assert (second.wait(jobs.TIMEOUT_SECONDS), markers(tmp_path / "job")) == (2, ["ABORTED"])
