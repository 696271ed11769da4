"""RELION's pipeliner runs firn through the links, which hand over what firn cannot do."""

import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support import bodies, jobs, machines, star
from support.cases import TINY

SHARED = {
    "fn_img": "particles.star",
    "fn_ref": "class1.mrc",
    "particle_diameter": 70,
    "ini_high": 20,
    "sym_name": "D2",
    "sampling": "15 degrees",
    "offset_range": 2,
    "nr_threads": 1,
    "do_queue": "No",
    "other_args": "--random_seed 1 --dont_check_norm --maxsig 20",
}
SUCCEEDED, ABORTED = 2, 4
LINE = ["--i", "particles.star", "--o", "job/run", "--pipeline_control", "job/"]
REFERENCE = ["--ref", "class1.mrc"]


def links():
    return Path(jobs.firn_program("firn_refine")).parents[1] / "relion-compat"


# ---- The pipeliner ----


def start_job(project, kind, write=TINY.write, shared=SHARED, **options):
    if not shutil.which("relion_pipeliner"):
        pytest.skip("relion_pipeliner is not on PATH")
    jobs.relion_program("relion_refine")
    jobs.firn_program("firn_refine_mpi")
    write(project)
    environment = os.environ | {
        "PATH": f"{links()}:{os.environ['PATH']}",
        "RELION_MPIRUN": " ".join(jobs.LAUNCHER[:-1]),
    }
    (project / "default_pipeline.star").write_text(
        "data_pipeline_general\n\n_rlnPipeLineJobCounter 1\n"
    )
    text = ";".join(f"{name} == {value}" for name, value in (shared | options).items())
    common = {"cwd": project, "env": environment, "stdout": subprocess.DEVNULL}
    adding = ["--addJob", kind]
    if kind == "MultiBody":  # which the pipeliner knows only by its number
        values = {"JobOptionVariable": ["fn_bodies"], "JobOptionValue": ["bodies.star"]}
        job = {"JobType": [19], "JobIsContinue": [0]}
        star.write(project / "job.star", {"job": job, "joboptions_values": values})
        adding = ["--addJobFromStar", "job.star"]
    subprocess.run(["relion_pipeliner", *adding, "--addJobOptions", text], check=True, **common)
    command = ["relion_pipeliner", "--RunJobs", f"{kind}/job001/", "--sec_wait_after", "0"]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, **common)


def finish_job(project, kind, pipeliner):
    """The job's state, and the output nodes that the pipeliner expects."""
    try:
        pipeliner.wait(jobs.TIMEOUT_SECONDS)
    finally:
        pipeliner.terminate()
    assert " firn_refine" in (project / kind / "job001" / "run.out").read_text()
    pipeline = star.read(project / "default_pipeline.star")
    state = pipeline["pipeline_processes"].integers("PipeLineProcessStatus")[0]
    return state, pipeline["pipeline_output_edges"]["PipeLineEdgeToNode"]


@pytest.mark.parametrize(
    ("kind", "options", "lines"),
    [
        ("Class3D", {"nr_classes": 2, "nr_iter": 2, "nr_mpi": 1}, ["Expectation iteration 2 of 2"]),
        (
            "Refine3D",
            {"nr_mpi": 3, "auto_local_sampling": "7.5 degrees"},
            [
                "Auto-refine: Iteration= 1",
                "Auto-refine: Resolution=",
                "Auto-refine: Angular step=",
                "Auto-refine: Refinement has converged",
                "Auto-refine: + Final resolution (without masking) is:",
            ],
        ),
    ],
)
def test_the_pipeliner_sees_a_job_succeed(tmp_path, kind, options, lines):
    state, nodes = finish_job(tmp_path, kind, start_job(tmp_path, kind, **options))
    folder = tmp_path / kind / "job001"
    assert (state, (folder / "run.err").read_text()) == (SUCCEEDED, "")
    assert len(nodes) >= 3
    assert [node for node in nodes if not (tmp_path / node).exists()] == []
    log = (folder / "run.out").read_text()
    for line in ["CurrentResolution=", "Auto-refine: Estimated accuracy angles=", *lines]:
        assert f"\n {line}" in log


def test_the_pipeliner_runs_a_multi_body_job(tmp_path):
    options = {
        "fn_in": bodies.CONSENSUS,
        "sampling": "7.5 degrees",
        "nr_movies": 1,
        "do_select": "Yes",
        "eigenval_min": -1,
        "nr_mpi": 3,
        "nr_threads": 1,
        "do_queue": "No",
    }
    pipeliner = start_job(
        tmp_path, "MultiBody", lambda folder: bodies.write_project(folder, 24), options
    )
    state, nodes = finish_job(tmp_path, "MultiBody", pipeliner)
    folder = tmp_path / "MultiBody" / "job001"
    # The pipeliner takes the first command's marker for the end of the job.
    machines.wait_until((folder / "analyse_report.html").exists, (folder / "run.err").read_text)
    machines.wait_until((folder / "RELION_JOB_EXIT_SUCCESS").exists)
    assert (state, (folder / "run.err").read_text()) == (SUCCEEDED, "")
    assert len(nodes) >= 4
    assert [node for node in nodes if not (tmp_path / node).exists()] == []


def test_the_pipeliner_sees_a_job_abort(tmp_path):
    pipeliner = start_job(tmp_path, "Class3D", nr_iter=100000, nr_mpi=2)
    folder = tmp_path / "Class3D" / "job001"
    while not (folder / "run_it001_optimiser.star").exists() and pipeliner.poll() is None:
        time.sleep(0.05)
    (folder / "RELION_JOB_ABORT_NOW").touch()
    assert finish_job(tmp_path, "Class3D", pipeliner)[0] == ABORTED
    assert [path.name for path in folder.glob("RELION_JOB_EXIT_*")] == ["RELION_JOB_EXIT_ABORTED"]
    assert "The last complete checkpoint is Class3D/job001/" in (folder / "run.err").read_text()


# ---- Handing over ----


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = TINY.write(tmp_path_factory.mktemp("links"))
    (folder / "tomo.star").write_text("data_particles\nloop_\n_rlnTomoName #1\nTS_01\n")
    return folder


def stand_in(folder, name, script='printf "%s\\n" "$@"; exit 7'):
    """A program of RELION's name, in a folder for PATH."""
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder


def call(project, command, *folders):
    path = ":".join(str(folder) for folder in (links(), *folders))
    shutil.rmtree(project / "job", ignore_errors=True)
    return subprocess.run(
        command,
        cwd=project,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=jobs.TIMEOUT_SECONDS,
    )


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([*REFERENCE, "--som", "--gpu", "", "--a_flag_of_relion_6"], "--som"),
        (["--continue", "x.star", "--sgd_stepsize", "two words"], "--sgd_stepsize"),
        ([*REFERENCE, "--i", "tomo.star"], "3D subtomograms"),
        ([*REFERENCE, "--minres_map", "2"], "--minres_map"),
        ([*REFERENCE, "--offset_range_z", "8", "--ctf", "True"], "--offset_range_z"),
        ([*REFERENCE, "--sycl", "0:1"], "--sycl"),
        (["--split_random_halves"], "a refinement of half sets without a 3D reference"),
        ([*REFERENCE, "--split_random_halves", "--grad"], "a gradient refinement of half sets"),
    ],
)
def test_a_job_that_firn_cannot_do_goes_to_the_next_program(project, tmp_path, words, reason):
    (tmp_path / "older").mkdir()
    (tmp_path / "older" / "relion_refine").symlink_to(links() / "relion_refine")
    folders = tmp_path / "older", stand_in(tmp_path, "relion_refine")
    run = call(project, ["relion_refine", *LINE, *words], *folders)
    note, *received = run.stdout.splitlines()
    assert f"not support {reason}, so it hands this job over to {tmp_path}/relion_refine" in note
    assert (run.returncode, run.stderr, received) == (7, "", LINE + words)
    assert not (project / "job").exists()


@pytest.mark.parametrize(
    "line",
    [
        "relion_image_handler --i a.mrc --cos_dphi b.mrc",
        "relion_helix_toolbox --cut_out --i a.mrc --ang 30",
        "relion_stack_create --i a.star --spider_format",
    ],
)
def test_a_companion_hands_over_too(project, tmp_path, line):
    command = line.split()
    run = call(project, command, stand_in(tmp_path, command[0]))
    assert (run.returncode, run.stdout.splitlines()[1:]) == (7, command[1:])


def test_without_relion_an_option_that_changes_no_result_draws_a_note(project):
    run = call(project, ["relion_refine", *LINE[2:], *TINY.words, "--sycl"])
    assert run.returncode == 0 and "Note: --sycl is ignored" in run.stdout


# What the programs of 3.1 look for on the line, beyond their --help.
UNDOCUMENTED = {
    "refine": """accuracy_current_size always_join_random_halves asymmetric_padding bfactor debug1
        debug2 debug3 debug_split_random_half gridding_iter maximum_angular_sampling model no_map
        minimum_angular_sampling minres_map only_sample_tilt sampling sequential_halves_recons
        sigma sigma2_fudge use_all_data""",
    "image_handler": "cos_dphi",
    **dict.fromkeys(("helix_toolbox", "stack_create"), ""),
    **dict.fromkeys(("align_symmetry", "project", "reconstruct"), "r_min_nn"),
    **dict.fromkeys(("ctf_refine", "mask_create", "particle_subtract", "postprocess"), ""),
    **dict.fromkeys(("particle_symmetry_expand", "preprocess", "star_handler"), ""),
}


@pytest.mark.parametrize("name", UNDOCUMENTED)
def test_every_option_of_relion_is_known_by_name(name):
    def options(program):
        text = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
        return set(re.findall(r"(?m)^ *--([\w-]+)", text))

    known = options(jobs.firn_program(f"firn_{name}"))
    assert set(UNDOCUMENTED[name].split()) <= known
    assert options(jobs.relion_program(f"relion_{name}")) - known == set()


def test_every_rank_hands_over_and_one_says_so(project, tmp_path):
    jobs.firn_program("firn_refine_mpi")
    stand_in(tmp_path, "relion_refine_mpi", "echo rank $OMPI_COMM_WORLD_RANK")
    command = [*jobs.LAUNCHER, "2", str(links() / "relion_refine_mpi"), *LINE, "--som"]
    run = call(project, command, tmp_path, os.environ["PATH"])
    assert run.returncode == 0
    assert [run.stdout.count(text) for text in ("hands this", "rank 0", "rank 1")] == [1, 1, 1]


@pytest.mark.parametrize("phrase", ["no other relion_refine on PATH", "called firn again"])
def test_without_another_program_the_job_fails_clearly(project, tmp_path, phrase):
    if "again" in phrase:
        link = shlex.quote(str(links() / "relion_refine"))
        stand_in(tmp_path, "relion_refine", f'exec {link} "$@"')
    run = call(project, ["relion_refine", *LINE, *REFERENCE, "--som"], tmp_path)
    assert run.returncode == 1
    assert "does not support --som" in run.stderr
    assert phrase in run.stderr
    assert (project / "job" / "RELION_JOB_EXIT_FAILURE").exists()


def test_a_mistake_and_firns_own_name_are_not_handed_over(project, tmp_path):
    stand_in(tmp_path, "relion_refine")
    for command in (
        ["relion_refine", "--itr", "1"],
        ["relion_refine", "--som", "--ctf", "False"],
        [jobs.firn_program("firn_refine"), "--som"],
    ):
        run = call(project, [*command, *LINE, *REFERENCE], tmp_path)
        assert (run.returncode, run.stdout) == (1, "")


@pytest.mark.parametrize(
    ("member", "label", "value", "reason"),
    [
        ("model", "DataDimensionality", 3, "3D subtomograms"),
        ("optimiser", "DoStochasticGradientDescent", 1, "--sgd"),
    ],
)
def test_a_checkpoint_of_such_a_job_is_handed_over(project, tmp_path, member, label, value, reason):
    """Without its format line, a checkpoint of firn counts as RELION's."""
    stem = jobs.run_firn(project, "other", TINY.words).succeeded().stem(1)
    edits = [("optimiser", "# firn format 1", ""), (member, rf"(_rln{label} ).*", rf"\1 {value}")]
    for name, old, new in edits:
        path = project / f"{stem}_{name}.star"
        path.write_text(re.sub(old, new, path.read_text()))
    words = ["--continue", f"{stem}_optimiser.star", "--iter", "2"]
    run = call(project, ["relion_refine", *LINE[2:], *words], stand_in(tmp_path, "relion_refine"))
    assert run.returncode == 7
    assert reason in run.stdout
    assert reason in jobs.run_firn(project, "own", words).stderr
