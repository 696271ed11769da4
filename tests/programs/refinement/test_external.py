"""--external_reconstruct against RELION 3.1, and --blush with a stand-in for the network."""

import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from support import bodies, comparison, jobs, mrc, star
from support.cases import CASES, HALVES, TINY
from support.planar import add_views

ARRAYS = ("data_real", "data_imag", "weight")
# Waits for the call of the other half or class, which so must run at the same time.
MEETING = """
request.with_suffix('.here').touch()
pattern, end = request.name[:9] + '*.here', time.time() + 60
while len(list(request.parent.glob(pattern))) < 2:
    assert time.time() < end
    time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The environment in which both programs are the stand-in."""
    folder = tmp_path_factory.mktemp("bin")
    tests = Path(jobs.__file__).parents[1]
    command = f'PYTHONPATH="{tests}:$PYTHONPATH" "{sys.executable}" -B -m support.stand_in "$@"'
    for name in ("relion_python_blush", "relion_external_reconstruct"):
        (folder / name).write_text(f"#!/bin/sh\n{command}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.fixture
def project(tmp_path):
    return TINY.write(tmp_path)


def words(flags, case=TINY):
    return case.with_flags(flags).words


def calls(run):
    logs = sorted(run.folder.glob("*external_reconstruct.log"))
    return {log.name.split("_ext")[0]: json.loads(log.read_text())["words"] for log in logs}


def assert_close(ours, theirs, what, tolerance=1e-4):
    np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max(), err_msg=what)


@pytest.mark.parametrize(
    ("name", "flags"), [("halves", ""), ("classes", "--pad 1"), ("global", "--ref views.star")]
)
def test_the_program_gets_relions_files_and_its_maps_are_used(tmp_path, name, flags):
    case = CASES[name].with_flags(f"{flags} --perturb 0 --external_reconstruct")
    line = [*case.words, "--auto_iter_max" if name == "halves" else "--iter", "1"]
    add_views(case.write(tmp_path))
    relion = jobs.run_relion(tmp_path, "relion", line)
    firn = jobs.run_firn(tmp_path, "firn", line).succeeded()
    requests = sorted(path.name for path in relion.folder.glob("*_reconstruct.star"))
    assert len(requests) >= 2
    assert requests == sorted(path.name for path in firn.folder.glob("*_reconstruct.star"))
    for request in requests:
        for array in ARRAYS:
            file = request.replace(".star", f"_{array}.mrc")
            ours, theirs = (mrc.read(run.folder / file).ravel() for run in (firn, relion))
            first = array == "data_imag"  # at the origin it has no meaning, and no effect
            assert_close(ours[first:], theirs[first:], file)
        ours, theirs = (star.read(run.folder / request) for run in (firn, relion))
        assert list(ours) == list(theirs)
        for block, table in theirs.items():
            for label, column in table.items():
                if label.startswith("ExtRecons"):
                    assert ours[block][label] == [column[0].replace("relion/", "firn/")]
                else:  # RELION has six decimals from 0.001 on
                    expected = pytest.approx(table.reals(label), rel=1e-4, abs=1e-6)
                    assert ours[block].reals(label) == expected, label
    for path in [*relion.folder.glob("*it001*class00?.mrc"), *relion.folder.glob("*it001*.mrcs")]:
        assert_close(mrc.read(firn.folder / path.name), mrc.read(path), path.name, 1e-3)


def test_blush_gets_both_halves_at_once_and_then_the_joined_sums(project, programs, backend):
    environment = programs | {"STAND_IN": MEETING, "RELION_BLUSH_ARGS": "--batch_size 2"}
    line = words(f"{HALVES} --blush --blush_skip_spectral_trailing --external_reconstruct")
    run = jobs.run_firn(project, "job", [*line, *backend], 0, environment).succeeded()
    tail = ["--batch_size", "2", "--skip-spectral-trailing", "--gpu", "0," if backend else "-1"]
    stems = [f"run_it001_half{half}_class001" for half in (1, 2)]
    assert calls(run) == {s: [f"job/{s}_external_reconstruct.star", *tail] for s in stems}
    options = star.read(run.folder / "run_it001_optimiser.star")["optimiser_general"]
    labels = "DoBlush", "BlushNoSpectralTrailing", "DoExternalReconstruct"
    assert [options.real(label) for label in labels] == [1, 1, 0]

    line = ["--continue", "job/run_it001_optimiser.star", "--force_converge", *backend]
    last = jobs.run_firn(project, "last", line, 0, programs).succeeded()
    assert list(calls(last)) == ["run_it002_class001"]
    answer = mrc.read(last.folder / "run_it002_class001_external_reconstruct.mrc")
    np.testing.assert_array_equal(mrc.read(last.folder / "run_class001.mrc"), answer)
    assert (last.folder / "run_half2_class001_unfil.mrc").exists()


@pytest.mark.parametrize("paths", ["", "page"])
def test_a_program_that_follows_the_rules_gives_firns_own_job(project, programs, backend, paths):
    """With `page`, a GPU gives up its images for the program too."""
    if paths and not backend:
        pytest.skip("only a GPU makes room")
    line = [*words("--exhaustive --perturb 0"), "--iter", "2", *backend]
    environment = programs | {"FIRN_GPU_PATHS": paths}
    own = jobs.run_firn(project, "own", line).succeeded()
    run = jobs.run_firn(project, "job", [*line, "--blush"], 0, environment).succeeded()
    ours, usual = (mrc.read(r.folder / "run_it002_class001.mrc") for r in (run, own))
    assert np.corrcoef(ours.ravel(), usual.ravel())[0, 1] > 0.995
    assert ours.std() == pytest.approx(usual.std(), rel=0.02)


@pytest.mark.parametrize("flags", [HALVES, "--K 2"])
def test_ranks_share_the_calls(project, programs, flags):
    line, environment = words(f"{flags} --external_reconstruct"), programs | {"STAND_IN": MEETING}
    runs = [jobs.run_firn(project, f"on{n}", line, n, environment).succeeded() for n in (0, 3)]
    assert runs[1].stdout.count("success") == 2
    actual, expected = (comparison.read_iteration(run, 1) for run in runs)
    assert not comparison.violations(comparison.errors(actual, expected, "d2"))


def test_blush_makes_the_bodies_that_move(tmp_path, programs):
    bodies.write_project(tmp_path, 24)
    bodies.write_bodies(tmp_path, BodySigmaAngles=[0, 15], BodySigmaOffsetAngst=[0, 4])
    own = bodies.refine(tmp_path, "own", "--auto_iter_max 1").succeeded()
    run = bodies.refine(tmp_path, "job", "--auto_iter_max 1 --blush", ranks=3, environment=programs)
    assert list(calls(run.succeeded())) == [f"run_it001_half{half}_body002" for half in (1, 2)]
    for body in (1, 2):
        ours, usual = (mrc.read(r.folder / f"run_it001_half2_body00{body}.mrc") for r in (run, own))
        assert np.corrcoef(ours.ravel(), usual.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("label", ["FourierShellCorrelation", "ReferenceTau2"])
def test_the_program_may_replace_a_spectrum(project, programs, label):
    code = f"star.write(answer, {{'x': {{'SpectralIndex': [2, 4], '{label}': [0.6, 0.6]}}}})"
    line, environment = words(f"{HALVES} --external_reconstruct"), programs | {"STAND_IN": code}
    first = jobs.run_firn(project, "job", line, 0, environment).succeeded()
    shells = star.read(first.folder / "run_it001_half2_model.star")["model_class_1"]
    sent = star.read(first.folder / "run_it001_half2_class001_external_reconstruct.star")
    tau2, ssnr = shells.reals("ReferenceTau2"), shells.reals("SsnrMap")
    assert tau2[3] == pytest.approx(sent["external_reconstruct_tau2"].reals("ReferenceTau2")[3])
    assert ssnr[[2, 4]] == pytest.approx((tau2 / shells.reals("ReferenceSigma2"))[[2, 4]], 1e-5)
    if label == "ReferenceTau2":
        assert tau2[[2, 4]] == pytest.approx(0.6)
        return
    assert ssnr[[2, 4]] == pytest.approx(1.5)
    line = ["--continue", "job/run_it001_optimiser.star", "--force_converge"]
    last = jobs.run_firn(project, "last", line, 0, environment).succeeded()
    shells = star.read(last.folder / "run_model.star")["model_class_1"]
    assert shells.reals("SsnrMap")[2] == pytest.approx(6.464102)


FAULTS = {
    "status": ("--external_reconstruct", "sys.exit('no licence')", ["status 1", "no licence"]),
    "signal": ("--external_reconstruct", "os.kill(os.getppid(), 9)", ["status 137|signal 9"]),
    "chatter": ("--blush", "print('out of memory')", ["not just 'success'", "out of memory"]),
    "no_map": ("--blush", "print('success'); sys.exit()", ["wrote no map"]),
    "box": ("--blush", "volume = volume[2:, 2:, 2:]", ["_reconstruct.mrc", "box 14"]),
    "nan": ("--blush", "volume[3, 3, 3] = np.nan", ["_reconstruct.mrc", "finite"]),
    "spectrum": ("--blush", "answer.write_text('data_\\n_rlnSpectralIndex 1')", ["_out.star"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_program_leaves_a_checkpoint(project, programs, fault):
    flag, code, phrases = FAULTS[fault]
    line = [*words(flag), "--resume"]
    run = jobs.run_firn(project, "job", line, 0, programs | {"STAND_IN": code})
    assert (run.status, run.markers) == (1, ["FAILURE"])
    for phrase in [flag, "job/run_it000_optimiser.star", *phrases]:
        assert re.search(phrase, run.stderr), run.stderr
    if fault == "spectrum":  # whose files must not pass for the next answer
        jobs.run_firn(project, "job", line, 0, programs).succeeded()


def test_a_missing_program_is_found_out_at_the_start(project):
    variable = {"RELION_EXTERNAL_RECONSTRUCT_EXECUTABLE": "./absent --fast"}
    cases = [("--external_reconstruct", "./absent", variable)]
    cases += [] if shutil.which("relion_python_blush") else [("--blush", "relion_python_blush", {})]
    for flag, name, environment in cases:
        run = jobs.run_firn(project, "job", words(flag), 0, environment)
        assert (run.status, run.markers) == (1, ["FAILURE"])
        assert f"{flag}: cannot run '{name}" in run.stderr
        assert not list(run.folder.glob("*.star"))


def test_the_output_root_stays_text(project, programs):
    line = [*words("--external_reconstruct"), "--o", "job/a b;$(touch c)"]
    jobs.run_firn(project, "job", line, 0, programs).succeeded()
    assert not (project / "c").exists()
    run = jobs.run_firn(project, "half1", words("--blush"), 0, programs)
    assert "Blush misreads" in run.stderr


def is_alive(pid):
    status = Path(f"/proc/{pid}/status")
    try:
        return "zombie" not in status.read_text()
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_program_ends_with_the_job(project, programs, how):
    code = "Path('new').write_text(str(os.getpid())); os.rename('new', 'pid'); time.sleep(100)"
    job = jobs.start_firn(project, "job", words("--blush"), 0, programs | {"STAND_IN": code})
    while not (project / "pid").exists():
        assert job.process.poll() is None
        time.sleep(0.02)
    job.process.send_signal(how)
    assert job.wait().markers == (["ABORTED"] if how == signal.SIGTERM else [])
    end = time.time() + 20
    while is_alive((project / "pid").read_text()):
        assert time.time() < end
        time.sleep(0.02)
