"""Disks that fill, fail or hang, signals and rival jobs, in every program."""

import gzip
import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from functools import cache

import numpy as np
import pytest

from support import commands, jobs, machines
from support.commands import MISHAP_COUNT, PROGRAMS, REFINEMENTS, having
from support.edits import edit_text

# The files round to six decimals, and a resumed job's later iterations magnify that.
FILE_PRECISION = 1e-3
OUTPUTS = "*.tmp"


def companions(*traits):
    return [name for name in having(*traits) if PROGRAMS[name].executable != "firn_refine"]


MPI_COMPANIONS = [name for name in companions() if PROGRAMS[name].mpi]


def assert_whole(run, usual):
    """Whatever has a final name is complete."""
    for key, values in commands.results(run.folder).items():
        assert values.shape == usual[key].shape, key


def assert_recovers(project, name, usual, flags=""):
    """A refinement goes on from its newest optimiser file, and passes over none."""
    resumes = PROGRAMS[name].executable == "firn_refine"
    newest = max(project.glob("job/run_it*_optimiser.star"), default=None)
    run = commands.run(project, name, flags + " --resume" * resumes).succeeded()
    assert "passes over" not in run.stderr
    assert not newest or newest.name in run.stdout or "finished already" in run.stdout
    commands.assert_same(commands.results(run.folder), usual, FILE_PRECISION * resumes)


@pytest.fixture(scope="module")
def moments(common_project, tmp_path_factory):
    """Gives the numbers of a command's calls on its outputs, in a seeded order."""

    @cache
    def moments_of(name):
        project = shutil.copytree(common_project, tmp_path_factory.mktemp(name) / "project")
        commands.run(project, name, mishap=f"note 1 100000 {OUTPUTS}").succeeded()
        count = len(commands.mishaps(project))
        return random.Random(name).sample(range(1, count + 1), count)

    return moments_of


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_full_disk_at_any_call_is_an_error_and_loses_nothing(
    workplace, undisturbed, moments, name
):
    """Only the one call fails, so a later one cannot cover for an error that went unnoticed."""
    tally = Counter()
    for number in moments(name):
        if sum(count for (_, status), count in tally.items() if status) >= MISHAP_COUNT:
            break
        run = commands.run_afresh(workplace, name, mishap=f"full {number} 1 {OUTPUTS}")
        assert not list(run.folder.rglob(".*"))
        assert_whole(run, undisturbed(name))
        # The page of a running job is written as often as time allows, so the count may vary.
        for call, file in commands.mishaps(workplace):
            tally[call, run.status] += 1
            if run.status == 0:  # a trial of the folder, or the job's page
                assert file.endswith("_*") or (file == "report.html" and name != "report")
                commands.assert_same(commands.results(run.folder), undisturbed(name))
                continue
            assert (run.status, run.markers) == (1, ["FAILURE"])
            assert run.stderr.count("ERROR:") == 1
            assert f"{file}': No space left on device" in run.stderr
            newest = max(run.folder.glob("run_it*_optimiser.star"), default=None)
            assert not newest or f"checkpoint is job/{newest.name}" in run.stderr
            assert_recovers(workplace, name, undisturbed(name))
    print(name, "calls and statuses:", dict(tally))
    assert any(status for _, status in tally)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_kill_between_writes_leaves_only_whole_files(workplace, undisturbed, moments, name):
    for number in moments(name)[:MISHAP_COUNT]:
        run = commands.run_afresh(workplace, name, mishap=f"kill {number} 1 {OUTPUTS}")
        assert (run.status, run.markers) == (-signal.SIGKILL, []) or not commands.mishaps(workplace)
        assert_whole(run, undisturbed(name))
        assert_recovers(workplace, name, undisturbed(name))


def processor_seconds(process):
    """Of the main thread. A busy machine does not bend this clock."""
    with open(f"/proc/{process.pid}/schedstat") as file:
        return int(file.read().split()[0]) * 1e-9


def kill_after(job, seconds):
    """Gives the processor time of the job, which is dead afterwards but has not been waited for."""
    while not os.waitid(os.P_PID, job.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if processor_seconds(job.process) >= seconds:
            os.kill(job.process.pid, signal.SIGKILL)
        time.sleep(0.0005)
    return processor_seconds(job.process)


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="no scheduler statistics")
@pytest.mark.parametrize("name", REFINEMENTS)
def test_a_job_killed_at_a_random_moment_resumes_to_the_unbroken_result(workplace, name):
    """A kill counts if it lands between the job's first line and its marker."""
    flags = "--iter 8"
    whole = commands.start(workplace, name, flags)
    seconds, draws, survivors = kill_after(whole, float("inf")), random.Random(name), []
    usual = commands.results(whole.wait().succeeded().folder)
    for _ in range(20 * MISHAP_COUNT):
        shutil.rmtree(workplace / "job")
        job = commands.start(workplace, name, flags)
        kill_after(job, draws.uniform(0, seconds))
        run = job.wait()
        if run.stdout and not run.markers:
            assert run.status == -signal.SIGKILL
            survivors.append(len(list(run.folder.glob("run_*optimiser.star"))))
            assert_whole(run, usual)
            assert_recovers(workplace, name, usual, flags)
        if len(survivors) == MISHAP_COUNT:
            break
    print(name, "checkpoints at each kill:", sorted(survivors))
    assert len(survivors) == MISHAP_COUNT


@pytest.mark.parametrize("name", ["initial_model", *companions("images"), "extract", "operate"])
def test_a_failed_read_is_tried_again(workplace, undisturbed, name):
    file = "film.mrc" if name == "extract" else "stack01.mrcs"
    run = commands.run(workplace, name, mishap=f"read 1 2 */{file}").succeeded()
    assert len(commands.mishaps(workplace)) == 2
    commands.assert_same(commands.results(run.folder), undisturbed(name))
    run = commands.run_afresh(workplace, name, mishap=f"read 1 1000 */{file}")
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.search(f"{file}.*Input/output error", run.stderr)


@pytest.mark.parametrize("file", ["particles.star", "class1.mrc", "map.mrc.gz", "film.tif"])
def test_so_is_a_failed_read_of_any_other_input(workplace, file):
    (workplace / "map.mrc.gz").write_bytes(gzip.compress((workplace / "class1.mrc").read_bytes()))
    commands.run(workplace, "edit_map", "--i stack01.mrcs --o film.tif").succeeded()
    name = "edit_map" if "mrc" in file else "edit_images"
    usual = commands.results(commands.run_afresh(workplace, name, f"--i {file}").succeeded().folder)
    run = commands.run_afresh(workplace, name, f"--i {file}", f"read 1 2 */{file}").succeeded()
    assert len(commands.mishaps(workplace)) == 2
    commands.assert_same(commands.results(run.folder), usual)
    run = commands.run_afresh(workplace, name, f"--i {file}", f"read 1 1000 */{file}")
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.search(f"{file}.*Input/output error", run.stderr)


@pytest.mark.parametrize("name", ["class3d", "gradient2d"])
def test_a_refinement_outlives_a_scratch_that_fills_but_not_the_loss_of_a_stack(
    workplace, undisturbed, name
):
    flags = "--max_memory 0 --scratch_dir scratch --keep_free_scratch 0"
    run = commands.run(workplace, name, flags, mishap="full 9 1000 */scratch/*").succeeded()
    assert commands.mishaps(workplace)[0][0] == "write"
    commands.assert_same(commands.results(run.folder), undisturbed(name))

    commands.run_afresh(workplace, name, "--max_memory 0", "look 1 1000 */stack01.mrcs").succeeded()
    last = len(commands.mishaps(workplace))
    run = commands.run_afresh(workplace, name, "--max_memory 0", f"read {last} 1000 */stack01.mrcs")
    assert re.search("stack01.mrcs.*\nThe last complete checkpoint is job/", run.stderr)
    assert_recovers(workplace, name, undisturbed(name))


@pytest.mark.parametrize("name", ["class3d", "mask_create"])
def test_a_silent_stage_says_that_the_job_goes_on(workplace, name):
    job = commands.start(workplace, name, mishap="doze 2 1 *.mrc.*.tmp")
    try:
        log = job.folder / "run.out"
        machines.wait_until(lambda: log.read_text().count("Still at work") >= 2, log.read_text)
    finally:
        job.process.kill()
    assert job.wait().status == -signal.SIGKILL


def test_a_hung_job_keeps_its_output_and_ends_on_request(common_project, tmp_path):
    """All programs at once, since each takes seconds to give up on its work."""
    hung = {}
    for name, row in PROGRAMS.items():
        project = shutil.copytree(common_project, tmp_path / name)
        file = "run_it002_data.star" if row.executable == "firn_refine" else "*[!*]"
        hung[name] = commands.start(project, name, mishap=f"hang 2 1 */.{file}.[0-9]*-*.tmp")
    try:
        for number, (name, job) in enumerate(hung.items()):
            while not commands.mishaps(job.project):
                assert job.process.poll() is None, job.wait().stderr
                time.sleep(0.01)
            same_folder = "--o job" if name in ("subtract", "ctf_refine") else ""
            words = [*commands.command(name, same_folder), "--pipeline_control", "job/"]
            rival = subprocess.run(words, cwd=job.project, capture_output=True, text=True)
            assert (rival.returncode, "a running job" in rival.stderr) == (1, True), name
            assert not list(job.folder.glob("RELION_JOB_EXIT_*"))
            if number % 3:
                job.process.send_signal(signal.SIGINT if number % 3 == 1 else signal.SIGTERM)
            else:
                (job.folder / "RELION_JOB_ABORT_NOW").touch()
        for name, job in hung.items():
            run = job.wait()
            assert (run.status, run.markers) == (2, ["ABORTED"]), name
            assert "cut short" in run.stderr
            assert name not in REFINEMENTS or "checkpoint is job/run_it00" in run.stderr
            assert not list(run.folder.rglob("*.tmp"))
    finally:
        for job in hung.values():
            job.process.kill()


@pytest.mark.parametrize(
    "name", ["refine3d", "class2d", *dict.fromkeys(companions("ctf") + companions("map"))]
)
def test_too_little_memory_is_an_error_with_both_amounts(workplace, name):
    run = commands.run(workplace, name, mishap="tiny 1 0 none")
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.search(r"needs? [\d.]+ .iB of memory, but there are [\d.]+ .iB", run.stderr)


def test_memory_that_may_run_short_later_draws_a_warning(workplace):
    run = commands.run(workplace, "class3d", mishap="tiny 1000 0 none").succeeded()
    assert run.stderr.count("may run out of memory") == 1


def test_a_disk_that_looks_too_small_draws_a_warning(workplace):
    for iterations, warns in (2, False), (2_000_000_000, True):
        run = commands.run_afresh(workplace, "class3d", f"--iter {iterations} --dry_run")
        assert run.status == 0 and ("the disk looks too small" in run.stderr) == warns


@pytest.mark.parametrize("name", ["class3d", *MPI_COMPANIONS])
def test_independent_copies_are_refused_before_any_write(workplace, name):
    launcher = {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"}
    run = jobs.Job(workplace, "job", commands.command(name), launcher).wait()
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert re.search(f"2 independent copies.*{PROGRAMS[name].executable}_mpi", run.stderr)
    assert not commands.results(run.folder)


@pytest.mark.parametrize(
    "name", ["gradient2d", *(name for name in MPI_COMPANIONS if name != "variability")]
)
def test_more_ranks_than_work_change_nothing(workplace, name):
    def results(run):
        """Each rank of a subtraction writes a stack of its own."""
        found = commands.results(run.succeeded().folder)
        stacks = [found.pop(key) for key in sorted(found) if "Particles/subtracted" in key[0]]
        return found | {("stacks",): np.concatenate(stacks or [[]])}

    edit_text(lambda text: text.split("000003@")[0])(workplace)
    alone = results(commands.run(workplace, name))
    shutil.rmtree(workplace / "job")
    commands.assert_same(results(commands.run(workplace, name, ranks=4)), alone, FILE_PRECISION)


@pytest.mark.parametrize("name", MPI_COMPANIONS)
def test_a_lost_rank_ends_every_program(workplace, name):
    """The job is held up at a write, so that it cannot finish first."""
    hang = "hang 2 1 */.*[!*].[0-9]*-*.tmp"
    job = commands.start(workplace, name, "--rank_timeout 10", hang, ranks=2)
    machines.wait_until(lambda: commands.mishaps(workplace) or job.process.poll() is not None)
    os.kill(machines.ranks_in(workplace)[1], signal.SIGKILL)
    run = job.wait()
    assert run.status != 0 and run.markers == ["FAILURE"], run.stderr
    [message] = machines.messages(run.stderr)
    assert re.search("rank 1 on .* has died", message)


@pytest.mark.parametrize("name", ["initial_model", "subtract", "extract"])
def test_a_full_disk_under_mpi_is_one_error(workplace, name):
    run = commands.run(workplace, name, mishap="full 2 1000 *.mrc*.tmp", ranks=2)
    assert (run.status, run.markers) == (1, ["FAILURE"])
    assert run.stderr.count("ERROR:") == run.stderr.count("No space left") == 1
