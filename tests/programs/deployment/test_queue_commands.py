"""The queue templates with commands of several lines, and --resume of a job handed to RELION."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support import jobs
from support.cases import TINY

SUCCESS = "job/RELION_JOB_EXIT_SUCCESS"
# Each stops the refinement at its first checkpoint, as the time limit would.
AWAIT = "until [ -e job/run_it001_optimiser.star ]; do sleep 0.05; done"
STAND_INS = {
    "scontrol": 'echo "$@" >requeued',
    "qsub": 'echo "$@" >requeued',
    "timeout": f'shift 2; [ "$LIMIT" ] || exec "$@"; "$@" & {AWAIT}; kill $!; wait; exit 124',
}


def links():
    return Path(jobs.firn_program("firn_refine")).parents[1] / "relion-compat"


def run_template(project, name, command, out_of_time=False):
    (project / "bin").mkdir()
    for program, text in STAND_INS.items():
        (project / "bin" / program).write_text(f"#!/bin/sh\n{text}\n")
        (project / "bin" / program).chmod(0o755)
    words = {"command": command, "outfile": "run.out", "errfile": "run.err"}
    template = (jobs.SOURCE_ROOT / "scripts" / "queue" / name).read_text()
    script = re.sub(r"XXX([a-z]+)XXX", lambda found: words.get(found[1], "1"), template)
    (project / "script").write_text(script)
    variables = {"PATH": f"{project}/bin:{os.environ['PATH']}", "LIMIT": "1" * out_of_time}
    variables |= {"PBS_O_WORKDIR": str(project), "PBS_JOBID": "1", "SLURM_JOB_ID": "1"}
    job = subprocess.Popen(["bash", "script"], cwd=project, env=os.environ | variables)
    if out_of_time and name == "slurm.sh":
        warn = ["sh", "-c", f"{AWAIT}; kill -USR1 {job.pid}"]
        subprocess.run(warn, cwd=project, timeout=jobs.TIMEOUT_SECONDS)
    return job.wait(jobs.TIMEOUT_SECONDS)


@pytest.mark.parametrize("name", ["slurm.sh", "pbs.sh"])
@pytest.mark.parametrize("joint", ["\n", " && "], ids=["lines", "chain"])
@pytest.mark.parametrize(
    ("event", "flags", "middle"),
    [
        ("none", "", "true"),
        ("time limit", "--iter 100000", "true"),
        ("first line fails", "--ref absent.mrc", "true"),
        ("later line fails", "", "false"),
    ],
)
def test_a_line_runs_only_after_those_before_it(tmp_path, name, joint, event, flags, middle):
    TINY.write(tmp_path)
    program = [jobs.firn_program("firn_refine"), "--o", "job/run", "--pipeline_control", "job/"]
    first = f"{shlex.join([*program, *TINY.words])} {flags}"
    command = joint.join([first, f"rm -f {SUCCESS}", middle, f"touch {SUCCESS} last"])
    status = run_template(tmp_path, name, command, event == "time limit")
    found = [status == 0, (tmp_path / SUCCESS).exists(), (tmp_path / "last").exists()]
    assert found == [event == "none"] * 3
    if event == "time limit":
        assert (tmp_path / "requeued").exists()
        assert not list(tmp_path.glob("job/RELION_JOB_EXIT_*"))


# ---- Jobs that RELION runs ----


def hand_over(project, *flags):
    link = links() / jobs.relion_program("relion_refine")
    command = [str(link), "--o", "job/run", *TINY.words, "--NN", "--iter", "3", *flags]
    return jobs.Job(project, "job", command, {}).wait()


def expectations(run):
    return re.findall(r"Expectation iteration (\d)", run.stdout)


def test_a_job_that_was_handed_over_resumes_from_its_own_newest_checkpoint(tmp_path):
    earlier = jobs.run_firn(TINY.write(tmp_path), "job", [*TINY.words, "--iter", "5"]).succeeded()
    refused = hand_over(tmp_path, "--resume")
    assert refused.markers == ["FAILURE"] and "not written for this command line" in refused.stderr
    (earlier.folder / "RELION_JOB_EXIT_FAILURE").unlink()

    assert expectations(hand_over(tmp_path).succeeded()) == ["1", "2", "3"]
    assert (earlier.folder / "earlier_1/run_it005_optimiser.star").exists()
    os.truncate(earlier.folder / "run_it003_class001.mrc", 2000)
    assert expectations(hand_over(tmp_path, "--resume").succeeded()) == ["3"]

    for path in earlier.folder.glob("run_it*_sampling.star"):
        path.unlink()
    refused = hand_over(tmp_path, "--resume")
    assert refused.status == 1 and "no complete checkpoint" in refused.stderr


def test_without_a_checkpoint_relion_starts_and_is_not_told_of_resume(tmp_path):
    run = hand_over(TINY.write(tmp_path), "--resume", "--iter", "1").succeeded()
    assert expectations(run) == ["1"] and "--resume" not in run.stderr


def test_an_option_that_relion_would_pass_over_is_an_error(tmp_path):
    run = hand_over(TINY.write(tmp_path), "--dry_run")
    assert run.status == 1 and "RELION does not know --dry_run" in run.stderr
