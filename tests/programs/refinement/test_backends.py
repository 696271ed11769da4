"""Every path of both backends against the reference, iteration by iteration."""

import pytest

from support import comparison, convergence, jobs, recorded
from support.cases import CASES

CPU_PATHS = {name: {"FIRN_CPU_KERNELS": name} for name in ("portable", "avx2", "avx512")}
CPU_PATHS["small"] = {"FIRN_CPU_PATHS": "small"}
# Each kernel set gets the cases that differ in the kernels that they reach. The rest differ in what
# surrounds the kernels, and run on the best set alone.
KERNEL_CASES = ("global", "local", "correlation", "single_pass", "oversampling_2", "odd_box")
HOST_PATHS = [(case, "default") for case in CASES]
HOST_PATHS += [(case, path) for case in KERNEL_CASES for path in CPU_PATHS]
HOST_PATHS += [(case, "small") for case in ("classes", "halves", "mixed_sizes")]
# Starting a GPU takes longer than these jobs, so its other paths get only the cases that bear on
# them.
DEVICE_PATHS = [(case, "default") for case in CASES]
DEVICE_PATHS += [
    (case, path)
    for case in ("global", "classes", "local", "halves")
    for path in ("cached", "uncached", "stream", "page", "small", "slabs")
]
DEVICE_PATHS += [
    (case, path)
    for case in ("correlation", "single_pass", "oversampling_2", "narrowed_search")
    for path in ("cached", "uncached")
]
DEVICE_PATHS += [(case, "fresh") for case in ("global", "aberrations")]


@pytest.fixture(scope="module")
def check():
    """Compares a run with the reference. Runs of one case share the reference's results, until one
    takes the other side of a near tie; the reference then starts from that run's own files."""
    known = {}

    def check_iteration(case, run, number, actual, tolerances):
        def violations(expected):
            errors = comparison.errors(actual, expected, case.settings.sym)
            return comparison.violations(errors, tolerances=tolerances)

        directions = actual.models[0].classes[0].direction_weights
        key = case.name, number, len(actual.models), len(directions)
        if key not in known or violations(known[key]):
            known[key] = comparison.reference_step(case.settings, run, number, actual)
        assert not violations(known[key]), f"iteration {number}: {violations(known[key])}"

    def check_run(case, run, tolerances=comparison.TOLERANCES):
        run.succeeded()
        assert not comparison.violations(comparison.start_errors(case.settings, run))
        for number, actual in comparison.iterations(run, case.iterations):
            check_iteration(case, run, number, actual, tolerances)
        if not case.iterations:
            assert len(set(convergence.check_schedule(case.settings, run))) > 1

    return check_run


def run_on_cpu(project, words, path):
    run = jobs.run_firn(project, path, words, environment=CPU_PATHS.get(path))
    if "this processor has no kernels called" in run.stderr:
        pytest.skip(f"this processor cannot run the {path} kernels")
    return run


@pytest.mark.parametrize(("name", "path"), HOST_PATHS)
def test_cpu_agrees_with_the_reference(projects, check, name, path):
    threads = "1" if path == "portable" else "2"
    check(CASES[name], run_on_cpu(projects(name), [*CASES[name].words, "--j", threads], path))


@pytest.mark.parametrize(("name", "path"), DEVICE_PATHS)
def test_gpu_agrees_with_the_reference(device, projects, check, name, path):
    environment = {"FIRN_GPU_PATHS": "" if path == "default" else path}
    words = [*CASES[name].words, *device]
    run = jobs.run_firn(projects(name), path, words, environment=environment)
    rounded = (name, path) == ("aberrations", "default")  # only its particles are strong enough
    check(CASES[name], run, comparison.WITH_KEPT_TRANSFORMS if rounded else comparison.TOLERANCES)


@pytest.mark.parametrize("path", CPU_PATHS)
def test_cpu_agrees_with_the_recorded_relion_run(tmp_path, path):
    recorded.check(run_on_cpu(recorded.copy(tmp_path), recorded.CASE.words, path))


def test_gpu_agrees_with_the_recorded_relion_run(device, tmp_path):
    recorded.check(jobs.run_firn(recorded.copy(tmp_path), "firn", recorded.CASE.words + device))
