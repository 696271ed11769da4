"""Starting firn's programs, and finding the layouts in which this machine can run them."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

LAYOUTS = ("serial", "mpi", "gpu", "gpu-mpi")


class Failure(Exception):
    """A job that gave no figures."""


@dataclass(frozen=True)
class Machine:
    programs: Path
    launcher: list[str]
    threads: int
    timeout_seconds: float

    def command(self, name: str, flags: str, layout: str = "serial") -> list[str]:
        ranks = "mpi" in layout
        # firn_doctor is one program for all layouts.
        program = f"firn_{name}_mpi" if ranks and name != "doctor" else f"firn_{name}"
        words = [str(self.programs / program), *flags.split(), "--j", str(self.threads)]
        return (self.launcher if ranks else []) + words + (["--gpu"] if "gpu" in layout else [])

    def execute(self, command: list[str], folder: Path, log: Path) -> None:
        """Runs a command in the folder, and appends it and its output to the log."""
        with log.open("a") as output:
            print("$", *command, file=output, flush=True)
            process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            try:
                status = process.wait(self.timeout_seconds)
            except subprocess.TimeoutExpired:
                raise Failure(f"no end after {self.timeout_seconds:g} s; see {log}") from None
            finally:
                stop(process)
        if status:
            lines = log.read_text(errors="replace").splitlines()
            cause = next((line for line in lines if "ERROR" in line), lines[-1]).strip()
            raise Failure(f"exit status {status}: {cause}; see {log}")

    def version(self) -> str:
        result = subprocess.run(
            [self.programs / "firn_refine", "--version"], capture_output=True, text=True
        )
        if result.returncode:
            raise Failure(f"firn_refine does not start: {result.stderr.strip()}")
        return result.stdout.strip()

    def obstacle(self, layout: str) -> str | None:
        """Why the layout cannot be tried. A GPU or launcher that is there but broken is no such
        reason: its jobs must fail."""
        version = self.version()
        if "gpu" in layout and "CUDA" not in version:
            return "firn was built without CUDA"
        if "gpu" in layout and not has_gpu():
            return "this machine has no NVIDIA GPU"
        if "mpi" in layout and "MPI: none" in version:
            return "firn was built without MPI"
        if "mpi" in layout and not shutil.which(self.launcher[0]):
            return f"{self.launcher[0]} was not found"
        return None


def stop(process: subprocess.Popen[bytes]) -> None:
    """Gently at first, so that a launcher takes its ranks along."""
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


def has_gpu() -> bool:
    if any(Path("/dev").glob("nvidia[0-9]*")):
        return True
    if not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")
