"""Placement, unequal followers, scratch folders and dry runs."""

import re
from dataclasses import replace

import pytest

from support import comparison, jobs
from support.cases import CASES, TINY


def check_same_job(case, run, other):
    assert not comparison.job_violations(case, run.succeeded(), other.succeeded())


def devices(run):
    """From the table of ranks."""
    table = run.stdout.split("Threads  Device\n")[1]
    return re.findall(r"^ +\d+  \S+ +\d+  ((?:none|CPU|GPU).*)$", table, re.MULTILINE)


@pytest.fixture
def tiny(tmp_path):
    return TINY.write(tmp_path)


def test_followers_add_sums_of_many_pieces(tmp_path):
    """A box of 56 fills many pieces."""
    case = TINY.with_specimen(box=56, pixel=2.0, count=6)
    project, words = case.write(tmp_path), [*case.words, "--ini_high", "4", "--oversampling", "0"]
    alone = jobs.run_firn(project, "alone", words)
    assert "current= 56" in alone.stdout
    for route in ("memory", "messages", "hosts=2"):
        run = jobs.run_firn(project, route, words, 4, {"FIRN_EXCHANGE": route})
        check_same_job(case, run, alone)


@pytest.mark.parametrize(
    ("name", "flags"), [("classes", "--pad 1"), ("classes", ""), ("halves", "")]
)
def test_hosts_do_not_change_the_result(projects, name, flags):
    """The first host owns both classes. It sends small references, or else the maps that it has
    withheld. Each host owns one half."""
    case, project = CASES[name], projects(name)
    words = [*case.words, *flags.split()]
    run = jobs.run_firn(project, f"two_hosts{len(words)}", words, 5, {"FIRN_EXCHANGE": "hosts=2"})
    check_same_job(case, run, jobs.run_firn(project, f"one_host{len(words)}", words))


def test_followers_send_less_than_half_of_their_cubes(projects):
    """That holds even if each has helped with the other half."""
    case = CASES["halves"]
    words = [*case.words, "--low_resol_join_halves", "0"]
    run = jobs.run_firn(projects("halves"), "two", words, 3, {"FIRN_EXCHANGE": "all"}).succeeded()
    size = int(re.findall(r"current= (\d+)", run.stdout)[0])
    cubes = 2 * 16 * (size + 2) * (2 * size + 3) ** 2
    assert 0 < float(re.findall(r"exchange.bytes=(\S+)", run.stdout)[0]) < 0.5 * cubes


def test_cpu_entries_need_no_device(tiny):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    run = jobs.run_firn(tiny, "job", [*TINY.words, "--gpu", "cpu:cpu"], 3, hidden).succeeded()
    assert devices(run) == ["none (leader)", "CPU", "CPU"]


def test_scratch_changes_nothing_and_leaves_only_what_is_kept(tiny):
    alone = jobs.run_firn(tiny, "alone", TINY.words)
    words = [*TINY.words, "--scratch_dir", "ssd", "--keep_free_scratch", "0", "--max_memory", "0"]
    passing = jobs.run_firn(tiny, "passing", words, ranks=3)
    check_same_job(TINY, passing, alone)
    assert "copied= 0 B" not in passing.stdout
    assert not list((tiny / "ssd").iterdir())

    jobs.run_firn(tiny, "keeping", [*words, "--keep_scratch"]).succeeded()
    reusing = jobs.run_firn(tiny, "reusing", [*words, "--reuse_scratch"])
    check_same_job(TINY, reusing, alone)
    assert "copied= 0 B" in reusing.stdout and "found there= 0 B" not in reusing.stdout
    assert len(list((tiny / "ssd").iterdir())) == 1


def test_a_full_or_unusable_scratch_is_no_failure(tiny):
    words = [*TINY.words, "--keep_scratch", "--scratch_dir"]
    full = jobs.run_firn(tiny, "full", [*words, "ssd", "--keep_free_scratch", "1e9"]).succeeded()
    assert "found no room on scratch" in full.stdout
    unusable = jobs.run_firn(tiny, "unusable", [*words, "particles.star/ssd"]).succeeded()
    assert unusable.stderr.count("WARNING: --scratch_dir particles.star/ssd") == 1


@pytest.mark.parametrize("ranks", [0, 3])
def test_a_dry_run_prints_the_plan_and_writes_nothing(tiny, ranks):
    (tiny / "job").mkdir()
    (tiny / "job" / "RELION_JOB_EXIT_ABORTED").touch()
    run = jobs.run_firn(tiny, "job", [*TINY.words, "--dry_run"], ranks)
    assert (run.status, run.stderr, run.markers) == (0, "", ["ABORTED"])
    assert not list(run.folder.glob("run_*"))
    assert len(devices(run)) == max(ranks, 1)
    assert "Host memory at rank 0: peak= " in run.stdout and "Disk: " in run.stdout


def test_a_dry_run_reads_every_image(tiny):
    stack = sorted(tiny.rglob("*.mrcs"))[-1]
    stack.write_bytes(stack.read_bytes()[:-4] + b"\xff" * 4)
    run = jobs.run_firn(tiny, "job", [*TINY.words, "--dry_run"])
    assert run.status != 0 and stack.name in run.stderr and "finite" in run.stderr


@pytest.mark.parametrize(("value", "ranks"), [("0,0", 0), ("0:0", 3), ("0:cpu", 3), ("0", 5)])
def test_gpu_layouts_do_not_change_the_result(device, projects, value, ranks):
    case, project = CASES["halves"], projects("halves")
    alone = jobs.run_firn(project, "one_device", [*case.words, *device, "0"])
    words = [*case.words, *device, value]
    run = jobs.run_firn(project, "layout", words, ranks, {"FIRN_EXCHANGE": "all"})
    check_same_job(case, run, alone)
    assert "peak device memory= " in run.stdout
    if value == "0:cpu":
        assert devices(run)[2] == "CPU"
    else:
        assert f"shared by {max(ranks - 1, 2)}" in devices(run)[-1]
        assert run.stdout.count("sums go through the host") == (ranks > 0)


def test_gpu_followers_share_small_references(device, tiny):
    """Two followers share a host, and the third gets the references of iteration 2 from it."""
    case = replace(TINY.with_flags("--pad 1 --K 2"), iterations=2)
    words = [*case.words, *device, "0"]
    run = jobs.run_firn(tiny, "shared", words, 4, {"FIRN_EXCHANGE": "hosts=2"})
    check_same_job(case, run, jobs.run_firn(tiny, "alone", words))


def test_gpu_that_does_not_exist_is_refused_with_those_that_do(device, tiny):
    run = jobs.run_firn(tiny, "job", [*TINY.words, *device, "0:63"], ranks=3)
    assert run.markers == ["FAILURE"]
    assert run.stderr.count("there is no device 63; this host has 0 (") == 1


def test_gpu_dry_run_gives_the_device_memory(device, tiny):
    run = jobs.run_firn(tiny, "job", [*TINY.words, "--dry_run", *device, "0"])
    assert run.status == 0 and "Device memory of rank 0: peak= " in run.stdout
