"""An installation, after it has been moved."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import jobs, machines


def output(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    build = Path(jobs.firn_program("firn_refine")).parents[1]
    if not (build / "cmake_install.cmake").exists():
        pytest.skip("the programs are not in a build folder")
    folder = tmp_path_factory.mktemp("install")
    # Naming the component spares the manifest of a real installation.
    output("cmake", "--install", build, "--component", "Unspecified", "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved here")
    shutil.rmtree(folder)


def names(folder, pattern="*"):
    return sorted(path.stem for path in folder.glob(pattern))


def test_every_program_has_its_pages(prefix):
    programs = names(prefix / "bin")
    assert "firn_refine" in programs
    assert names(prefix / "share/man/man1") == programs
    assert names(prefix / "share/bash-completion/completions") == programs
    assert names(prefix / "share/firn/queue") == ["pbs", "slurm"]


def test_the_links_lead_to_the_programs(prefix):
    links = list((prefix / "libexec/firn/relion-compat").iterdir())
    assert "relion_refine" in [link.name for link in links]
    for link in links:
        assert link.samefile(prefix / "bin" / link.name.replace("relion_", "firn_"))


def test_the_version_names_the_commit_and_the_backends(prefix):
    lines = output(prefix / "bin/firn_refine", "--version").splitlines()
    assert re.fullmatch(r"firn_refine: firn version \d+\.\d+\.\d+", lines[0])
    assert re.fullmatch(r"Commit: ([0-9a-f]{12,}(-modified)?|unknown)", lines[1])
    has_cuda = "libcufft" in output("ldd", prefix / "bin/firn_refine")
    assert lines[2].startswith("Backends: CPU") and ("CUDA" in lines[2]) == has_cuda
    assert (lines[3] != "MPI: none") == (prefix / "bin/firn_refine_mpi").exists()


def test_the_manual_pages_format_cleanly_and_hold_every_option(prefix):
    machines.require("groff")
    for page in (prefix / "share/man/man1").iterdir():
        command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        assert result.stderr == ""
        usage = output(prefix / "bin" / page.stem, "--help")
        options = set(re.findall(r"^  (--\w+)", usage, re.MULTILINE)) - {"--help", "--version"}
        assert options and options <= set(re.findall(r"--\w+", result.stdout))


@pytest.mark.parametrize(
    ("previous", "word", "offers"),
    [
        ("firn_refine", "--healp", ["--healpix_order"]),
        ("--ctf", "--zero", ["--zero_mask"]),
        ("firn_refine", "--blu", []),  # not supported
        ("--iter", "", []),
        ("--i", "", ["files"]),
    ],
)
def test_completion(prefix, previous, word, offers):
    script = 'compopt() { files=files; }; . "$0"; _firn_refine firn_refine "$1" "$2"; '
    script += 'echo "${COMPREPLY[@]}"; [[ $1 ]] || echo "$files"'
    page = prefix / "share/bash-completion/completions/firn_refine"
    assert output("bash", "-c", script, os.fspath(page), word, previous).split() == offers
