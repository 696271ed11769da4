"""An installation, after it has been moved, and the regression runs that accept it."""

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
        ("firn_refine", "--pad_c", []),  # not supported
        ("--iter", "", []),
        ("--i", "", ["files"]),
    ],
)
def test_completion(prefix, previous, word, offers):
    script = 'compopt() { files=files; }; . "$0"; _firn_refine firn_refine "$1" "$2"; '
    script += 'echo "${COMPREPLY[@]}"; [[ $1 ]] || echo "$files"'
    page = prefix / "share/bash-completion/completions/firn_refine"
    assert output("bash", "-c", script, os.fspath(page), word, previous).split() == offers


# ---- The regression runs ----


def regress(prefix, folder, flags, **variables):
    """The installed copy, which must find the programs by itself."""
    environment = {name: value for name, value in os.environ.items() if name != "FIRN_BIN"}
    return subprocess.run(
        [prefix / "share/firn/scripts/regress", *flags.split()],
        cwd=folder,
        env=environment | {"TMPDIR": str(folder)} | variables,
        capture_output=True,
        text=True,
    )


def failures(result):
    """The job, the layout and the figure of each failed check."""
    assert result.returncode == 1 and "\nFAILED: " in result.stdout, result.stdout + result.stderr
    return [line.split()[1:4] for line in result.stdout.splitlines() if line.startswith("FAIL ")]


def with_wrapper(prefix, folder, name, script):
    """A folder of the programs, in which a script stands for one of them, which it calls $real."""
    programs = folder / "bin"
    programs.mkdir()
    for program in (prefix / "bin").iterdir():
        if program.name != name:
            (programs / program.name).symlink_to(program)
    (programs / name).write_text(f"#!/bin/sh\nreal='{prefix / 'bin' / name}'\n{script}\n")
    (programs / name).chmod(0o755)
    return str(programs)


def test_the_installation_is_accepted(prefix, tmp_path):
    quick = "simulate project preprocess image_handler star_handler reconstruct class2d checkpoint"
    result = regress(prefix, tmp_path, quick)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith(f"Programs: {prefix / 'bin'}\n")
    assert re.search(r"\nPASSED: \d+ checks of 8 of \d+ jobs; layouts: serial.*\n$", result.stdout)
    assert re.search(r"^(ok +checkpoint|skip +every job) +mpi ", result.stdout, re.MULTILINE)
    assert not list(tmp_path.glob("firn-regress-*"))


def test_every_program_has_a_job_with_expected_figures(prefix):
    usage = output(prefix / "share/firn/scripts/regress", "--help")
    known = set(re.findall(r"\w+", re.search(r"(?s)any of (.*?)\(default", usage)[1]))
    programs = {name[len("firn_") :].removesuffix("_mpi") for name in names(prefix / "bin")}
    assert programs - known == {"refine"}
    lines = (prefix / "share/firn/data/regression.txt").read_text().splitlines()
    assert known ^ {line.split()[0] for line in lines} == {"#", "doctor"}


def test_a_wrong_result_fails_and_its_files_are_kept(prefix, tmp_path):
    programs = with_wrapper(prefix, tmp_path, "firn_reconstruct", '"$real" "$@" --only_flip_phases')
    result = regress(prefix, tmp_path, "project reconstruct --layouts serial", FIRN_BIN=programs)
    assert ["reconstruct", "serial", "map_error"] in failures(result)
    assert {job for job, _, _ in failures(result)} == {"reconstruct"}
    assert list(tmp_path.glob("firn-regress-*/*/reconstruct-*/map.mrc"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [("exit 0", "FileNotFoundError:"), ("exit 3", "exit"), ("exec sleep 600", "no")],
)
def test_a_program_without_a_result_fails(prefix, tmp_path, script, cause):
    programs = with_wrapper(prefix, tmp_path, "firn_project", script)
    flags = "project --timeout 3" if "sleep" in script else "project"
    result = regress(prefix, tmp_path, flags, FIRN_BIN=programs)
    assert failures(result) == [["project", "serial", cause]]


def test_a_layout_that_is_asked_for_is_never_skipped(prefix, tmp_path):
    result = regress(prefix, tmp_path, "checkpoint --layouts serial,mpi --launcher absent")
    assert result.returncode == 2 and "ERROR: the layout mpi cannot run" in result.stderr


def test_a_card_that_cannot_be_used_fails(prefix, tmp_path):
    script = '[ "$1" = --version ] && echo "CUDA, MPI: none" || exec "$real" "$@"'
    programs = with_wrapper(prefix, tmp_path, "firn_refine", script)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: a card\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    result = regress(prefix, tmp_path, "checkpoint", FIRN_BIN=programs, **variables)
    assert failures(result) == [["checkpoint", "gpu", "exit"]]


def test_recorded_figures_are_met_and_a_missing_one_fails(prefix, tmp_path):
    flags = "--layouts serial --expected table.txt"
    assert regress(prefix, tmp_path, f"simulate {flags} --record").returncode == 0
    result = regress(prefix, tmp_path, f"simulate project {flags}")
    assert failures(result) == [["project", "serial", "image_error"]]
