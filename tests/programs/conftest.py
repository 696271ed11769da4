"""Fixtures shared by the whole-program tests. data/README.md says how to run them."""

import os
import shutil
from functools import cache

# The matrices are small, and CTest runs several of these files at once.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

pytest.register_assert_rewrite("support")

from support import commands, jobs  # noqa: E402
from support.cases import CASES, TINY  # noqa: E402
from support.options import OPTIONS  # noqa: E402


@pytest.fixture(scope="session")
def projects(tmp_path_factory):
    """Gives the folder that holds a case's input, made at the first request."""
    return cache(lambda name: (CASES | OPTIONS)[name].write(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def usual_run(projects):
    """Gives a case's run on the CPU, made at the first request."""

    @cache
    def run_of(name):
        return jobs.run_firn(projects(name), "usual", (CASES | OPTIONS)[name].words).succeeded()

    return run_of


@pytest.fixture(scope="session")
def device(tmp_path_factory):
    """The flags that choose a GPU. Skips only if firn itself finds none."""
    project = TINY.write(tmp_path_factory.mktemp("device"))
    probe = jobs.run_firn(project, "probe", [*TINY.words, "--iter", "0", "--gpu"])
    if "built without CUDA" in probe.stderr or "no usable GPU" in probe.stderr:
        pytest.skip(probe.stderr.strip().splitlines()[-1])
    return ["--gpu"]


@pytest.fixture(params=["cpu", "gpu"])
def backend(request):
    """The flags that choose each backend in turn."""
    return request.getfixturevalue("device") if request.param == "gpu" else []


@pytest.fixture(scope="session")
def common_project(tmp_path_factory):
    """The input of every command in commands.PROGRAMS."""
    return commands.write_project(tmp_path_factory.mktemp("common"))


@pytest.fixture
def workplace(common_project, tmp_path):
    """A copy of that."""
    return shutil.copytree(common_project, tmp_path / "project")


@pytest.fixture(scope="session")
def undisturbed(common_project, tmp_path_factory):
    """Gives the results of a command on that input, made at the first request."""

    @cache
    def results_of(name, flags=""):
        project = shutil.copytree(common_project, tmp_path_factory.mktemp(name) / "project")
        return commands.results(commands.run(project, name, flags).succeeded().folder)

    return results_of
