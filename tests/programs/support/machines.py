"""Ranks of a running job, and private hosts made of namespaces."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from support import jobs

SYSTEM_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])
ENDLESS = ["--iter", "100000"]


def require(*programs: str) -> None:
    missing = [name for name in programs if not shutil.which(name, path=SYSTEM_PATH)]
    if missing:
        pytest.skip(f"not installed: {', '.join(missing)}")


def wait_until(condition: Callable[[], object], explain: Callable[[], str] = str) -> None:
    deadline = time.monotonic() + jobs.TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.05)


def newest_iteration(folder: Path) -> int:
    names = [path.name for path in folder.glob("run_it*_optimiser.star")]
    return max((int(name.split("_")[1][2:]) for name in names), default=-1)


def wait_for_first_iteration(job: jobs.Job) -> jobs.Job:
    wait_until(lambda: newest_iteration(job.folder) >= 1 or job.process.poll() is not None)
    assert job.process.poll() is None, job.wait().stderr
    return job


@contextlib.contextmanager
def resuming(folder: Path) -> Iterator[None]:
    """Around the restart of an endless job. Checks that it goes on from its newest checkpoint, and
    then asks it to stop."""
    last = newest_iteration(folder)
    checkpoint = folder / f"run_it{last:03}_optimiser.star"
    written = checkpoint.stat().st_mtime_ns
    try:
        yield
        wait_until(lambda: newest_iteration(folder) > last + 1, (folder / "run.err").read_text)
    finally:
        (folder / "RELION_JOB_ABORT_NOW").touch()
    assert checkpoint.stat().st_mtime_ns == written


def ranks_in(project: Path) -> dict[int, int]:
    """The process of each rank that Open MPI has started in this folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").samefile(project):
                for entry in (process / "environ").read_bytes().split(b"\0"):
                    if entry.startswith(b"OMPI_COMM_WORLD_RANK="):
                        found[int(entry.split(b"=")[1])] = int(process.name)
    return found


def messages(text: str) -> list[str]:
    """firn's own, without the launcher's."""
    return [line for line in text.splitlines() if line.startswith(("ERROR: ", "ABORTED: "))]


class Host:
    """A host name and a network that reaches nothing."""

    def __init__(self, holder: int, own_processes: bool) -> None:
        self.holder = holder
        self.enter = ["nsenter", f"--target={holder}", "--net", "--uts"]
        if own_processes:
            self.enter += ["--mount", f"--pid=/proc/{holder}/ns/pid_for_children"]

    def command(self, folder: Path | str, *words: object) -> list[str]:
        return [*self.enter, "env", f"--chdir={folder}", f"PATH={SYSTEM_PATH}", *map(str, words)]

    def run(self, *words: object, folder: Path | str = "/") -> str:
        result = subprocess.run(
            self.command(folder, *words),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=jobs.TIMEOUT_SECONDS,
        )
        assert result.returncode == 0, f"{words}: {result.stderr}"
        return result.stdout


@contextlib.contextmanager
def private_host(name: str, own_processes: bool) -> Iterator[Host]:
    """The namespaces have no names, and go when a pipe closes: so also if the test is killed. With
    own_processes, everything that runs on the host ends then too."""
    require("unshare", "nsenter", "ip")
    kinds = ["--net", "--uts"] + (["--pid", "--fork", "--mount-proc"] if own_processes else [])
    script = f"hostname {name} && ip link set lo up && echo ready && cat; exit"
    with subprocess.Popen(
        ["unshare", *kinds, "bash", "-c", script],
        env={"PATH": SYSTEM_PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as holder:
        answer = holder.stdout.readline().strip()
        if answer != "ready":
            pytest.skip(f"cannot make namespaces, which needs root: {answer}")
        yield Host(holder.pid, own_processes)
